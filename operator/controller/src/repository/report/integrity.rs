//! The conditions `Verified` and `UndoWindow`.

use borg_contract::reason::Reason;
use borg_crds::repository::{RepositorySpec, RepositoryStatus, condition};

use crate::{repository::observe::Observed, runtime::conditions::ConditionValue};

pub(super) fn finding(observed: &Observed, previous: &RepositoryStatus) -> ConditionValue {
    let spell = |verb: &str| observed.objects.id.command(verb);
    let care = match observed.server.as_ref().map(|server| server.care.gate()) {
        None => return unreached(previous, condition::VERIFIED),
        Some(Err(too_old)) => return ConditionValue::new(None, too_old.reason, too_old.render(&spell)),
        Some(Ok(care)) => care,
    };
    match (
        care.integrity.trouble(),
        care.safeguards.verify_trouble().or_else(|| care.integrity.doubt()),
        care.integrity.checked_at,
    ) {
        (Some(trouble), ..) => trouble.verdict(&spell).into(),
        (_, Some(failure), _) => ConditionValue::new(None, failure.reason, failure.render(&spell)),
        (.., Some(time)) => ConditionValue::new(true, "CheckPassed", format!("A check found no damage at {time}.")),
        (.., None) => ConditionValue::new(
            None,
            Reason::NotChecked,
            format!("The repository has not been checked for damage yet. To do that now, run `{}`.", spell("verify")),
        ),
    }
}

pub(super) fn undo_window(
    observed: &Observed,
    spec: &RepositorySpec,
    previous: &RepositoryStatus,
) -> Option<ConditionValue> {
    spec.undo_window.as_ref()?.length()?;
    let spell = |verb: &str| observed.objects.id.command(verb);
    Some(match observed.server.as_ref().map(|server| server.care.gate()) {
        None => unreached(previous, condition::UNDO_WINDOW),
        Some(Err(too_old)) => too_old.verdict(&spell).into(),
        Some(Ok(care)) => care.safeguards.undo_verdict(&spell, observed.now).into(),
    })
}

fn unreached(previous: &RepositoryStatus, kind: &str) -> ConditionValue {
    ConditionValue::still_false(previous.condition(kind)).unwrap_or_else(ConditionValue::server_not_reached)
}
