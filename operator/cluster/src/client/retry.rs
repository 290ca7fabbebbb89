//! Retries a change when another client has changed the object first.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error(
    "timed out after {}s: something else keeps changing the same object, so this change is not saved. \
     Run the command again.",
    .0.as_secs()
)]
pub struct TooManyConflicts(Duration);

/// Calls `attempt` until it returns a value. `attempt` returns `None` on a conflict, and must read the object again on
/// every call.
pub async fn retry_on_conflict<T, E: From<TooManyConflicts>>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        if let Some(value) = attempt().await? {
            return Ok(value);
        }
        if started.elapsed() >= timeout {
            return Err(TooManyConflicts(timeout).into());
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
