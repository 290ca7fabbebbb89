//! When the backups of a namespace start.

use std::collections::BTreeSet;

use borg_contract::values::text::sha256;

const FIRST_MINUTE: u32 = 60;
const MINUTES: u32 = 240;
/// It has no factor in common with [`MINUTES`], so the steps reach every minute.
const STEP: u32 = 13;

pub struct Start {
    pub daily: String,
    pub drill: String,
}

/// The cron schedules that other namespaces have.
pub struct Taken(pub BTreeSet<String>);

impl Taken {
    /// The time comes from the name, so that manifests stay the same. It moves on only if another namespace has it.
    pub fn start_for(&mut self, namespace: &str) -> Start {
        let seed = u32::from_str_radix(&format!("{:.7}", sha256(namespace)), 16).unwrap_or_default();
        let minute = |step: u32| FIRST_MINUTE + (seed + step * STEP) % MINUTES;
        let daily = |minute: u32| format!("{} {} * * *", minute % 60, minute / 60);
        let minute = (0..MINUTES).map(minute).find(|minute| self.0.insert(daily(*minute))).unwrap_or(minute(0));
        Start { daily: daily(minute), drill: format!("{} {} * * {}", minute % 60, minute / 60 + 6, seed % 7) }
    }
}

#[cfg(test)]
mod tests {
    use borg_contract::values::cron::Timetable;

    use super::*;

    #[test]
    fn namespaces_share_a_time_only_once_every_minute_is_taken() {
        let mut taken = Taken(BTreeSet::new());
        let starts = Vec::from_iter((0..=MINUTES).map(|number| taken.start_for(&format!("team-{number}"))));
        assert_eq!(BTreeSet::from_iter(starts.iter().take(240).map(|start| &start.daily)).len(), 240);
        assert!(
            starts.iter().flat_map(|start| [&start.daily, &start.drill]).all(|line| Timetable::new(line, None).is_ok())
        );
    }
}
