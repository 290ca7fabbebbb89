//! The conditions `Verified` and `UndoWindow`.

use borg_contract::{names::RepositoryId, offsite::Verdict, reason, safeguards, safeguards::undo_verdict};
use borg_crds::repository::{RepositorySpec, RepositoryStatus, condition};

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
            reason::SERVER_TOO_OLD,
            "The server's image is too old to record the result of a check.",
        );
    };
    let failure = server.safeguards.as_ref().and_then(|status| status.verify_trouble(&command("verify")));
    match (integrity.trouble(command), integrity.checked_at) {
        (Some(trouble), _) => ConditionValue::new(false, trouble.reason, trouble.message),
        _ if let Some(failure) = failure => ConditionValue::new(None, "VerifyFailed", failure),
        (None, Some(time)) => ConditionValue::new(true, "CheckPassed", format!("A check found no damage at {time}.")),
        (None, None) => ConditionValue::new(
            None,
            "NotChecked",
            format!("The repository has not been checked for damage yet. To do that now, run `{}`.", command("verify")),
        ),
    }
}

pub(super) fn undo_window(
    observed: &Observed,
    spec: &RepositorySpec,
    previous: &RepositoryStatus,
) -> Option<ConditionValue> {
    spec.undo_window.as_ref()?;
    let Some(server) = &observed.server else {
        let known = previous.condition(condition::UNDO_WINDOW).and_then(|known| {
            let reason = safeguards::TROUBLE.into_iter().find(|reason| *reason == known.reason)?;
            Some(ConditionValue::new(false, reason, &known.message))
        });
        return Some(known.unwrap_or_else(ConditionValue::server_not_reached));
    };
    let Verdict { holds, reason, message } =
        undo_verdict(server.safeguards.as_ref(), &|verb| command(&observed.objects.id, verb), observed.now);
    Some(ConditionValue::new(holds, reason, message))
}

pub(super) fn command(RepositoryId { name, namespace }: &RepositoryId, verb: &str) -> String {
    format!("kubectl borg {verb} {name} -n {namespace}")
}
