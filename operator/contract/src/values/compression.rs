//! The values of Borg's `--compression` that a schedule accepts.

use std::ops::RangeInclusive;

const PLAIN: [&str; 2] = ["none", "lz4"];
const WITH_LEVELS: [(&str, RangeInclusive<u8>); 3] = [("zstd", 1..=22), ("zlib", 0..=9), ("lzma", 0..=9)];

pub fn parse(text: &str) -> Result<String, &'static str> {
    let advice = "use none, lz4, zstd[,1-22], zlib[,0-9] or lzma[,0-9], with or without `auto,` before it";
    let method = text.strip_prefix("auto,").unwrap_or(text);
    methods().any(|known| known == method).then(|| text.to_owned()).ok_or(advice)
}

/// The same rule as a regular expression, for the CRD.
pub const PATTERN: &str = "^(auto,)?(none|lz4|zstd(,([1-9]|1[0-9]|2[0-2]))?|(zlib|lzma)(,[0-9])?)$";

fn methods() -> impl Iterator<Item = String> {
    let with_levels = WITH_LEVELS
        .into_iter()
        .flat_map(|(name, levels)| levels.map(move |level| format!("{name},{level}")).chain([name.to_owned()]));
    PLAIN.map(str::to_owned).into_iter().chain(with_levels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_borg_accepts_is_accepted() {
        assert!(["lz4", "zstd", "zstd,22", "auto,lzma,0"].iter().all(|text| parse(text).is_ok()));
        assert!(["", "auto", "zstd,0", "zstd,23", "lz4,1", "gzip", "zstd --x"].iter().all(|text| parse(text).is_err()));
    }
}
