//! The `Verified` condition.

use borg_crds::{
    api::repository::{RepositoryStatus, reason},
    names::RepositoryId,
};

use super::ConditionValue;
use crate::repository::observe::Observed;

const DAMAGE: [&str; 5] = [
    reason::REPOSITORY_MISSING,
    reason::CONFIG_MISSING,
    reason::COMMIT_LOST,
    reason::SEGMENTS_DAMAGED,
    reason::HISTORY_LOST,
];

pub(super) fn finding(observed: &Observed, previous: &RepositoryStatus) -> ConditionValue {
    let command = |verb: &str| command(&observed.objects.id, verb);
    let Some(server) = &observed.server else {
        // Damage does not go away while the server restarts.
        let known = previous.damage().and_then(|known| {
            Some(ConditionValue::new(false, DAMAGE.into_iter().find(|reason| *reason == known.reason)?, &known.message))
        });
        return known.unwrap_or_else(ConditionValue::server_not_reached);
    };
    let Some(integrity) = &server.integrity else {
        return ConditionValue::new(
            None,
            "ServerTooOld",
            "The server's image is too old to record the result of a check.",
        );
    };
    match (integrity.trouble(command), integrity.checked_at) {
        (Some(trouble), _) => ConditionValue::new(false, trouble.reason, trouble.message),
        (None, Some(time)) => ConditionValue::new(true, "CheckPassed", format!("A check found no damage at {time}.")),
        (None, None) => ConditionValue::new(
            None,
            "NotChecked",
            format!("The repository has not been checked for damage yet. To check it, run `{}`.", command("check")),
        ),
    }
}

pub(super) fn command(RepositoryId { name, namespace }: &RepositoryId, verb: &str) -> String {
    format!("kubectl borg {verb} {name} -n {namespace}")
}
