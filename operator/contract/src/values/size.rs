//! Sizes in bytes, read exactly: as Kubernetes writes them, and as people type them.

use std::{fmt, str::FromStr};

use super::text::printable;

/// From the largest down, so that the first unit that divides a size gives its shortest form.
const UNITS: [(&str, u64); 12] = [
    ("Ei", 1 << 60),
    ("E", 1_000_000_000_000_000_000),
    ("Pi", 1 << 50),
    ("P", 1_000_000_000_000_000),
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1_000),
];

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Size(pub u64);

/// Why a string is not a valid size.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SizeError {
    #[error("\"{0}\" is not a size. Write a number and a unit, such as 100Gi or 1.5Ti.")]
    Malformed(String),
    #[error("{0} has no unit. Did you mean {1}?")]
    NoUnit(String, String),
    #[error("{0}m means thousandths of a byte in Kubernetes. Did you mean {0}Mi?")]
    Milli(String),
    #[error("{0} is too small for a repository. Use {min} or more.", min = Size::MIN)]
    TooSmall(Size),
    #[error("{0} is too large for a repository. Use {max} or less.", max = Size::MAX)]
    TooLarge(String),
}

impl Size {
    /// Below this size, the free space that borg needs for a commit leaves no room for data.
    pub const MIN: Self = Self(128 << 20);
    pub const MAX: Self = Self(1 << 60);

    /// Reads a Kubernetes quantity. A fraction of a byte is rounded up.
    pub fn from_quantity(text: &str) -> Option<Self> {
        let (number, suffix) = split_number(text);
        let (multiplier, divisor) = match suffix {
            "" => (1, 1),
            "m" => (1, 1000),
            _ => (unit_bytes(suffix).or_else(|| power_of_ten(suffix))?, 1),
        };
        scale(number, multiplier, divisor)
    }

    /// Rejects a size outside the range that a repository can have.
    pub fn for_repository(self) -> Result<Self, SizeError> {
        match self {
            size if size < Self::MIN => Err(SizeError::TooSmall(size)),
            size if size > Self::MAX => Err(SizeError::TooLarge(size.to_string())),
            size => Ok(size),
        }
    }

    /// A size for a repository that holds that many bytes, with room for the server's reserve and for some growth.
    pub fn to_hold(bytes: u64) -> Self {
        Self((bytes.min(Self::MAX.0) / 4 * 5 + (64 << 20)).next_multiple_of(64 << 20)).clamp(Self::MIN, Self::MAX)
    }

    /// The size to one decimal place, for measured figures.
    pub fn approximate(self) -> String {
        match UNITS.iter().find(|(name, bytes)| name.ends_with('i') && self.0 >= *bytes) {
            Some((name, bytes)) => format!("{:.1}{name}", self.0 as f64 / *bytes as f64),
            None => format!("{}B", self.0),
        }
    }
}

/// Reads a size as people type it: in upper or lower case, with an optional space and an optional `B`.
impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        let malformed = || SizeError::Malformed(printable(text));
        let (number, unit) = split_number(text.trim());
        let as_bytes = scale(number, 1, 1).ok_or_else(malformed)?;
        let unit = match unit.trim_start() {
            "" => return Err(SizeError::NoUnit(number.to_owned(), likely_meaning(number, as_bytes))),
            "m" => return Err(SizeError::Milli(number.to_owned())),
            unit => unit.strip_suffix(['b', 'B']).unwrap_or(unit),
        };
        let (_, bytes) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).ok_or_else(malformed)?;
        scale(number, *bytes, 1).ok_or_else(|| SizeError::TooLarge(printable(text)))
    }
}

/// Writes the size exactly, as a Kubernetes quantity.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, bytes)| self.0 > 0 && self.0.is_multiple_of(*bytes)) {
            Some((name, bytes)) => write!(f, "{}{name}", self.0 / bytes),
            None => write!(f, "{}", self.0),
        }
    }
}

fn likely_meaning(number: &str, as_bytes: Size) -> String {
    if as_bytes >= Size::MIN { as_bytes.approximate().replace(".0", "") } else { format!("{number}Gi") }
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

fn unit_bytes(suffix: &str) -> Option<u64> {
    UNITS.iter().find(|(name, _)| *name == suffix).map(|(_, bytes)| *bytes)
}

fn power_of_ten(suffix: &str) -> Option<u64> {
    10u64.checked_pow(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
}

fn scale(number: &str, multiplier: u64, divisor: u128) -> Option<Size> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?.checked_mul(divisor)?;
    digits.checked_mul(multiplier.into())?.div_ceil(divisor).try_into().ok().map(Size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_sizes_become_quantities() {
        for (typed, quantity) in [
            ("100Gi", "100Gi"),
            ("1.5Ti", "1536Gi"),
            ("100G", "100G"),
            ("100GB", "100G"),
            ("100GiB", "100Gi"),
            ("100 gi", "100Gi"),
            (" 500mb ", "500M"),
            ("2\u{a0}TiB", "2Ti"),
            (".5Gi", "512Mi"),
        ] {
            assert_eq!(typed.parse::<Size>().unwrap().to_string(), quantity, "{typed}");
        }
    }

    #[test]
    fn doubtful_sizes_get_a_question() {
        let question = |typed: &str| typed.parse::<Size>().unwrap_err().to_string();
        assert!(question("100").ends_with("Did you mean 100Gi?"));
        assert!(question("100m").ends_with("Did you mean 100Mi?"));
        assert!(question("1073741824").ends_with("Did you mean 1Gi?"));
    }

    #[test]
    fn nonsense_is_refused() {
        for typed in ["", "Gi", "-1Gi", "1,5Ti", "1.2.3Gi", "1Gx", "1B", "1e9", "١Gi"] {
            assert!(matches!(typed.parse::<Size>(), Err(SizeError::Malformed(_))), "{typed}");
        }
        assert!(matches!("99Ei".parse::<Size>(), Err(SizeError::TooLarge(_))));
        assert_eq!(Size(1 << 20).for_repository(), Err(SizeError::TooSmall(Size(1 << 20))));
    }

    #[test]
    fn quantities_are_read_exactly() {
        for (quantity, bytes) in
            [("1Gi", 1 << 30), ("1500", 1500), ("1e9", 1_000_000_000), ("1181116006400m", 1_181_116_007)]
        {
            assert_eq!(Size::from_quantity(quantity), Some(Size(bytes)), "{quantity}");
        }
        assert_eq!(Size::from_quantity("1gi"), None);
    }

    #[test]
    fn every_size_reads_back_from_its_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let size = Size(random.u64(1..5000) << random.u32(0..48));
            assert_eq!(Size::from_quantity(&size.to_string()), Some(size));
        }
    }
}
