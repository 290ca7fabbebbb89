//! A schedule with a selector does not run. It has a child schedule for each selected PVC, and passes its settings and
//! its requests for a run on to them.

use borg_cluster::{
    plan::{Action, Step, merge_patch},
    workloads::placement,
};
use borg_contract::reason::Reason;
use borg_crds::{
    Lenient,
    names::{
        MetadataExt, PARENT_SCHEDULE, PINNED_REPOSITORY, RUN_REQUESTED, RUN_STARTED, RUN_WITHDRAWN, ScheduleMarks,
    },
    repository::condition,
    schedule::{BACKED_UP, ChildSettings, Phase, ScheduleSpec, StoredSchedule},
};
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PersistentVolumeClaim, PodSecurityContext},
};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    obstacle,
    owned::delete,
    selected::{child_for, selected},
};
use crate::schedule::observe::Observed;

/// An annotation on a child: an [`Inheritance`] as JSON.
pub const INHERITED: &str = "borg.kopf.dev/inherited";

/// What the operator last gave a child. Only what has changed since is written again, so a setting that a user has
/// changed for one PVC stays until the same setting changes in the parent.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Inheritance {
    version: u32,
    /// How many minutes after the parent's cron schedule the child starts.
    delay_minutes: u32,
    /// The user of the pod that last used the PVC.
    reader: Option<PodSecurityContext>,
    /// The parent's last request for a run that the child has been given.
    request: Option<String>,
    spec: Value,
}

impl Inheritance {
    fn of(child: &StoredSchedule) -> Self {
        child.annotation(INHERITED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    fn write(self, child: &mut StoredSchedule) {
        child.annotate(INHERITED, json!(Self { version: 1, ..self }).to_string());
    }
}

pub fn step(observed: &Observed) -> Option<Step> {
    // A mistake in the spec must not delete the children, or stop their backups.
    observed.schedule.spec().ok()?.timetable().ok()?;
    let claims = selected(observed).ok()?;
    let names: Vec<String> = claims.iter().map(|claim| observed.id.child(claim.name_str()).name).collect();
    let is_unwanted =
        |child: &&StoredSchedule| !child.is_deleting() && !names.iter().any(|name| name == child.name_str());
    let pairs: Vec<_> =
        claims.iter().filter_map(|claim| Some((*claim, observed.own(child_for(observed, claim))?))).collect();
    let is_new = |(claim, name): &(&&PersistentVolumeClaim, &String)| {
        child_for(observed, claim).is_none() && !observed.taken_names.contains(name)
    };
    let missing =
        if pairs.len() < ScheduleSpec::MAX_SELECTED_CLAIMS { claims.iter().zip(&names).find(is_new) } else { None };
    let is_any_busy = pairs.iter().any(|(_, child)| is_busy(child, observed.schedule.open_request()));
    let unwanted = observed.children.iter().find(is_unwanted);
    remember_settings(observed, unwanted, &pairs)
        .or_else(|| delete(unwanted))
        .or_else(|| {
            pairs
                .iter()
                .find_map(|(claim, child)| Action::UpdateChild.edit(*child, |child| bequeath(observed, claim, child)))
        })
        .or_else(|| match missing {
            // A child without a cron schedule runs as soon as it exists.
            Some(_)
                if obstacle::stall_of_any_source(observed).is_some() || (is_any_busy && runs_once(&observed.spec)) =>
            {
                None
            }
            Some((claim, name)) => Some(create(observed, claim, name)),
            None if is_any_busy => None,
            None => pass_on_request(observed, &pairs),
        })
}

/// Saves what a user has changed in a child before that is deleted, and forgets it once there is a child again.
fn remember_settings(
    observed: &Observed,
    leaving: Option<&StoredSchedule>,
    pairs: &[(&PersistentVolumeClaim, &StoredSchedule)],
) -> Option<Step> {
    let mut settings = ChildSettings::of(&observed.schedule);
    settings.claims.retain(|name, _| pairs.iter().all(|(claim, _)| claim.name_str() != name));
    if let Some((child, claim)) = leaving.and_then(|child| Some((child, child.spec().ok()?.claim_name()?))) {
        let own = merge_patch(&Inheritance::of(child).spec, &json!(child.spec));
        settings.claims.extend((own != json!({})).then(|| (claim.to_owned(), own)));
    }
    Action::UpdateRecord.edit(&observed.schedule, |parent| settings.write(parent))
}

fn create(observed: &Observed, claim: &PersistentVolumeClaim, name: &str) -> Step {
    let metadata = ObjectMeta {
        name: Some(name.to_owned()),
        namespace: Some(observed.id.namespace.clone()),
        annotations: observed.id.marks().annotations,
        ..ObjectMeta::default()
    };
    let mut child = StoredSchedule::new(metadata, ScheduleSpec::default());
    let taken: Vec<u32> = observed.children.iter().map(|sibling| Inheritance::of(sibling).delay_minutes).collect();
    let delay_minutes = (0..60).find(|minutes| !taken.contains(minutes)).unwrap_or_default();
    Inheritance { delay_minutes, ..Inheritance::default() }.write(&mut child);
    bequeath(observed, claim, &mut child);
    let former = child.spec().ok().and_then(|spec| ChildSettings::of(&observed.schedule).apply(claim.name_str(), spec));
    child.spec = former.map(Lenient::Valid).or(child.spec);
    // Otherwise a new child would initialise a repository that has been emptied.
    if let Some(pin) = observed.schedule.annotation(PINNED_REPOSITORY) {
        child.annotate(PINNED_REPOSITORY, pin);
    }
    Action::CreateChild.create(child)
}

fn bequeath(observed: &Observed, claim: &PersistentVolumeClaim, child: &mut StoredSchedule) {
    let last = Inheritance::of(child);
    let reader = reader_of(observed, claim).or(last.reader.clone());
    let inherited = json!(spec_for(&observed.spec, claim.name_str(), last.delay_minutes, reader.as_ref()));
    let mut spec = json!(child.spec);
    spec.merge_from(merge_patch(&last.spec, &inherited));
    // The child's archives are named after this PVC, so it must not back up another.
    spec.merge_from(
        json!({"source": {"claimName": claim.name_str(), "claimSelector": null, "dump": null, "objects": null}}),
    );
    child.spec = serde_json::from_value::<Lenient<_>>(spec).ok();
    child.metadata.labels.get_or_insert_default().insert(PARENT_SCHEDULE.to_owned(), observed.id.name.clone());
    child.metadata.owner_references = Some(Vec::from_iter(observed.schedule.owner_ref(&())));
    Inheritance { reader, spec: inherited, ..last }.write(child);
}

fn spec_for(
    parent: &ScheduleSpec,
    claim: &str,
    delay_minutes: u32,
    reader: Option<&PodSecurityContext>,
) -> ScheduleSpec {
    let mut spec = parent.clone();
    let source = spec.source.get_or_insert_default();
    (source.claim_selector, source.claim_name) = (None, Some(claim.to_owned()));
    spec.schedule = parent.timetable().ok().flatten().map(|timetable| timetable.staggered(delay_minutes));
    if let Some((drill, timetable)) = spec.drill.as_mut().zip(parent.drill_timetable().ok().flatten()) {
        drill.schedule = Some(timetable.staggered(delay_minutes));
    }
    if let Some(mut context) = reader.cloned() {
        let own = &mut spec.pod.get_or_insert_default().security_context;
        context.merge_from(own.take().unwrap_or_default());
        *own = Some(context);
    }
    spec
}

/// The user and the groups of the pod that uses the PVC, if there is one and they are known.
fn reader_of(observed: &Observed, claim: &PersistentVolumeClaim) -> Option<PodSecurityContext> {
    let mut found = placement::credentials(claim.name_str(), placement::user_of(claim.name_str(), &observed.pods)?)?;
    let may_be_root = found.run_as_non_root.take() != Some(true);
    found.run_as_user = Some(found.run_as_user.or(may_be_root.then_some(0))?);
    Some(found)
}

/// Gives an open request to the next child. Once all have had it, records it as handled.
fn pass_on_request(observed: &Observed, pairs: &[(&PersistentVolumeClaim, &StoredSchedule)]) -> Option<Step> {
    let request = observed.spec.claim_selector().and(observed.schedule.open_request())?;
    let Some((_, next)) = pairs.iter().find(|(_, child)| Inheritance::of(child).request.as_deref() != Some(request))
    else {
        return Action::StartRun.edit(&observed.schedule, |schedule| schedule.annotate(RUN_STARTED, request));
    };
    // The parent was read before its children, so they can have the later news.
    if next.annotation(RUN_WITHDRAWN) == Some(request) {
        return None;
    }
    Action::StartRun.edit(*next, |child| {
        Inheritance { request: Some(request.to_owned()), ..Inheritance::of(child) }.write(child);
        child.annotate(RUN_REQUESTED, request);
    })
}

/// Whether the child runs or is about to. One that cannot run does not hold up the others.
fn is_busy(child: &StoredSchedule, request: Option<&str>) -> bool {
    let status = child.status().cloned().unwrap_or_default();
    let reason = |kind: &str| status.condition(kind).map(|found| Reason::of(&found.reason));
    let is_starting_up = matches!(reason(condition::READY), None | Some(Reason::AccessPending | Reason::CachePending));
    let can_run = (is_starting_up || status.holds(condition::READY).is_some())
        && reason(BACKED_UP) != Some(Reason::RunNotStarting);
    let runs = &status.current_backups;
    let is_unrecorded = |request: &str| runs.iter().all(|run| run.job != child.job_for(request));
    let is_due = child.open_request().is_some()
        || (request == child.annotation(RUN_STARTED) && request.is_some_and(is_unrecorded))
        || (runs.is_empty() && child.spec().is_ok_and(runs_once));
    can_run && (is_due || runs.iter().any(|run| run.phase == Phase::Running))
}

fn runs_once(spec: &ScheduleSpec) -> bool {
    !spec.suspend && spec.timetable().is_ok_and(|timetable| timetable.is_none())
}
