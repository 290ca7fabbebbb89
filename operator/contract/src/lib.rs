//! The values that users write, and everything that the plugin, the operator, the server and the Jobs send each other.
//! This is data only, with no Kubernetes types. The programs' versions can differ, so each ignores unknown fields.
//!
//! Each module uses only those that are listed above it.
//!
//! - [`values`]: sizes, periods, cron schedules, ssh keys and passphrases
//! - [`names`]: the names of repositories and schedules, and what is derived from them
//! - [`reason`]: the reasons that one program gives and another acts on
//! - [`problem`]: a reason, a finding and its remedies, and the one place that turns them into sentences
//! - [`integrity`], [`offsite`] and [`safeguards`]: the parts of a server's settings and status
//! - [`version`]: the gate that decides whether a server is too old
//! - [`server`]: the server's ports, its Secret and its status
//! - [`notice`]: what a server tells a Job's borg
//! - [`upkeep`]: the maintenance tasks that the plugin starts on a server
//! - [`job`]: what a Job is asked, and what it reports

pub mod integrity;
pub mod job;
pub mod names;
pub mod notice;
pub mod offsite;
pub mod problem;
pub mod reason;
pub mod safeguards;
pub mod server;
pub mod space;
pub mod upkeep;
pub mod values;
pub mod version;
