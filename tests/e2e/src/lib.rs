//! Helpers for the end-to-end tests, which drive `kubectl`, the built plugin, ssh and borg as a user would.
//!
//! The tests in `tests/shared` run side by side. Those in `tests/exclusive` stop the operator or remove the CRD.

mod admission;
mod api;
mod archives;
mod failure;
mod namespaces;
mod objects;
mod project;
mod proxy;
mod run;
mod s3;
mod sandbox;
mod schedules;
mod sqlite;
mod terminal;
mod volume;

use std::{
    env, thread,
    time::{Duration, Instant},
};

pub use admission::Admission;
pub use archives::{RunningBackup, random_bytes};
pub use objects::{as_backed_up, condition};
pub use project::{documents, project_file, project_path, shell_blocks};
pub use proxy::{Fault, Proxy, proxy_to};
pub use run::{Output, Process, Run};
pub use s3::{ACCESS_KEY, Front, S3, SECRET_KEY, Stored, Trouble};
pub use sandbox::Sandbox;
pub use schedules::{claim_manifest, never_soon};
pub use sqlite::back_up_sqlite_under_load;
pub use terminal::Terminal;
pub use volume::Harm;

/// The timeout for waits. Only a failing test reaches it: it allows for a loaded machine and is not a speed limit.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A setting that `tests/run` provides. A test that lacks one fails; none is skipped.
pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set. Use tests/run; see docs/contributing.md."))
}

#[track_caller]
pub fn eventually(what: &str, mut is_true: impl FnMut() -> bool) {
    once(what, || is_true().then_some(()));
}

/// Waits until `look` finds something.
#[track_caller]
pub fn once<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(300), Duration::from_secs(3)));
    }
}

pub fn sleep_until(time: jiff::Timestamp) {
    thread::sleep(Duration::try_from(time.duration_since(jiff::Timestamp::now())).unwrap_or_default());
}
