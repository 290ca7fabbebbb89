//! The rules of retention. The comments on [`Retention`] become descriptions in the CRD.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long to keep an archive that may have the only copy of a file.
pub const HOLD: Duration = Duration::from_hours(30 * 24);

/// Each archive stores the rules that it was made under, with the defaults of its time filled in.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    pub keep: u32,
    pub retention: Retention,
    /// Keeps the last archive of this many days. Unlike a daily rule, it also counts the days that `keep` covers.
    pub recent_days: u32,
    /// Absent for UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// For how many periods the last archive is kept, in addition to the newest `keep` archives.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Retention {
    /// Keeps the last archive of this many hours, in addition to the newest spec.keep archives (20 by default).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub hourly: Option<u32>,
    /// Keeps the last archive of this many days, in addition to the newest spec.keep archives (20 by default).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub daily: Option<u32>,
    /// Keeps the last archive of this many weeks, in addition to the newest spec.keep archives (20 by default).
    /// A week starts on Monday.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub weekly: Option<u32>,
    /// Keeps the last archive of this many months, in addition to the newest spec.keep archives (20 by default).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub monthly: Option<u32>,
    /// Keeps the last archive of this many years, in addition to the newest spec.keep archives (20 by default).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub yearly: Option<u32>,
}

/// What the drills say about a schedule's archives.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Drills {
    #[default]
    Unknown,
    Passing,
    Failing {
        last_passed: Option<String>,
    },
}
