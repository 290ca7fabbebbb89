//! The flags for retention.

use borg_contract::job::Retention;
use borg_crds::schedule::ScheduleSpec;
use clap::{Args, value_parser};

use super::replace;

#[derive(Args)]
pub struct KeepFlags {
    /// The time zone of the cron schedule and of retention, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// How many of the newest archives to keep, also when other --keep flags are given [default: 20]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    keep: Option<u32>,
    /// Keep the last archive of this many hours, in addition to the newest ones (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_hourly: Option<u16>,
    /// Keep the last archive of this many days, in addition to the newest ones (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_daily: Option<u16>,
    /// Keep the last archive of this many weeks, in addition to the newest ones (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_weekly: Option<u16>,
    /// Keep the last archive of this many months, in addition to the newest ones (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_monthly: Option<u16>,
    /// Keep the last archive of this many years, in addition to the newest ones (see --keep)
    #[arg(long, value_name = "COUNT")]
    keep_yearly: Option<u16>,
}

impl KeepFlags {
    /// Changes only what a flag names.
    pub fn apply(&self, spec: &mut ScheduleSpec) {
        replace(&mut spec.time_zone, self.time_zone.clone());
        replace(&mut spec.keep, self.keep);
        let mut retention = spec.retention.take().unwrap_or_default();
        let Retention { hourly, daily, weekly, monthly, yearly } = &mut retention;
        let counts = [self.keep_hourly, self.keep_daily, self.keep_weekly, self.keep_monthly, self.keep_yearly];
        for (rule, count) in [hourly, daily, weekly, monthly, yearly].into_iter().zip(counts) {
            replace(rule, count.map(u32::from));
        }
        spec.retention = (retention != Retention::default()).then_some(retention);
    }
}
