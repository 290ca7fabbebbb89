//! The `keep` and the lock that are in force: those of the spec, or else those of a restored repository's original, or
//! else the defaults.

use borg_contract::{
    offsite::{ObjectLock, OffsiteSpec},
    values::period::Period,
};
use borg_storage::offsite::{Ledger, Policy, bucket::LockMode};

use crate::volume::offsite::OriginRecord;

#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub keep: Period,
    /// `None` leaves it to the ledger.
    lock: Option<ObjectLock>,
}

impl Terms {
    pub fn new(spec: &OffsiteSpec, record: Option<&OriginRecord>) -> Self {
        let original = record.filter(|record| record.is_of_bucket(spec));
        // A lock needs an end.
        let is_usable = |keep: &Period| keep.length().is_some() || spec.lock() == ObjectLock::None;
        let keep = spec
            .keep
            .clone()
            .or(original.and_then(|record| record.keep.clone()).filter(is_usable))
            .unwrap_or_else(|| spec.keep());
        let lock =
            keep.length().map_or(Some(ObjectLock::None), |_| spec.lock.or(original.and_then(|record| record.lock)));
        Self { keep, lock }
    }

    pub fn policy(&self, ledger: &Ledger) -> Policy {
        Policy { keep: self.keep.length(), lock: self.lock.map_or(ledger.chosen_lock, LockMode::of) }
    }

    /// Whether the copy is new, and nothing has decided on its lock.
    pub fn leave_the_lock_open(&self, ledger: &Ledger) -> bool {
        self.lock.is_none() && ledger.chosen_lock.is_none() && ledger.checkpoints.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use borg_contract::offsite::Origin;

    use super::*;

    #[test]
    fn the_spec_comes_before_the_original_and_a_lock_always_has_an_end() {
        let period = |text: &str| text.parse::<Period>().ok();
        let (compliance, none) = (Some(ObjectLock::Compliance), Some(ObjectLock::None));
        for (own, original, expected) in [
            (("", None), None, ("30d", None)),
            (("Never", None), None, ("Never", none)),
            (("", None), Some(("90d", compliance)), ("90d", compliance)),
            (("7d", none), Some(("90d", compliance)), ("7d", none)),
            (("Never", None), Some(("90d", compliance)), ("Never", none)),
            (("", compliance), Some(("Never", none)), ("30d", compliance)),
        ] {
            let spec = OffsiteSpec { keep: period(own.0), lock: own.1, ..OffsiteSpec::default() };
            let record = original.map(|(keep, lock)| OriginRecord {
                origin: Origin::nothing_at(&spec),
                keep: period(keep),
                lock,
                ..Default::default()
            });
            assert_eq!(
                Terms::new(&spec, record.as_ref()),
                Terms { keep: period(expected.0).unwrap(), lock: expected.1 }
            );
        }
    }
}
