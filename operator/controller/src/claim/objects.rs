//! Renders the Jobs and the staging PVC. The user's PVC owns them, so they are deleted with it.

use borg_cluster::workloads::{
    job::JobBuilder,
    placement,
    placement::SELECTED_NODE,
    pods::{DefaultUser, run_as_reader},
};
use borg_contract::{
    job::{
        ArchiveChoice, DATA_DIR, ExtractRequest, JobRequest, RestoreWish,
        description::{Continuation, User},
    },
    values::{period::parse_past, text::sha256},
};
use borg_crds::{
    names::{ARCHIVE, BEFORE, FILL_TASK, GENERATION, IF_NO_ARCHIVE, MetadataExt, RUN_AS, ScheduleMarks},
    repository::PodSettings,
    schedule::ScheduleSpec,
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec},
};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::observe::{Observed, lookup_name, staging_name};

/// An annotation on each object: a hash of the PVC's annotations that it was made for.
const WISHES: &str = "borg.kopf.dev/fill-wishes";
/// An annotation on the staging PVC: its [`Content`] as JSON.
const CONTENT: &str = "borg.kopf.dev/fill-content";

/// What the lookup has found. It is fixed once the staging PVC exists, so that two archives are never mixed.
#[derive(Default, Deserialize, Serialize)]
pub struct Content {
    pub version: u32,
    /// `None` for an empty volume.
    pub archive: Option<String>,
    pub reader: Option<User>,
    /// Why the archive may not be the one that is wanted.
    #[serde(default)]
    pub warning: String,
    pub continuation: Option<Continuation>,
}

impl Content {
    pub const VERSION: u32 = 1;

    pub fn of(staging: &PersistentVolumeClaim) -> Option<Self> {
        serde_json::from_str(staging.annotation(CONTENT)?)
            .ok()
            .filter(|content: &Self| content.version == Self::VERSION)
    }
}

/// Whether the PVC's annotations have changed since `object` was made.
pub fn is_outdated(observed: &Observed, object: &impl Resource) -> bool {
    object.annotation(WISHES) != Some(&wishes(observed))
}

pub fn is_of_earlier_schedule(observed: &Observed, job: &Job) -> bool {
    job.annotation(GENERATION) != Some(&generation(observed))
}

/// The archive that the PVC asks for, or what is wrong with its annotations.
pub fn choice(observed: &Observed, spec: &ScheduleSpec) -> Result<ArchiveChoice, String> {
    let claim = &observed.claim;
    if let Some(other) = claim.annotation(IF_NO_ARCHIVE).filter(|value| *value != "Empty") {
        return Err(format!("The annotation {IF_NO_ARCHIVE} is \"{other}\", but can only be Empty."));
    }
    let created = claim.metadata.creation_timestamp.as_ref().map_or(observed.now, |time| time.0);
    let before = claim.annotation(BEFORE).map(|text| parse_past(text, created)).transpose();
    let before = before.map_err(|cause| format!("The annotation {BEFORE} is invalid: {cause}."))?;
    let archive = claim.annotation(ARCHIVE).map(str::to_owned);
    if archive.is_some() && before.is_some() {
        return Err(format!("The PVC has both of the annotations {ARCHIVE} and {BEFORE}. Remove one."));
    }
    let maker = spec.claim_selector().map_or(observed.key_owner(), |_| observed.id.child(claim.name_str()));
    let (into, of) = (Some(claim.name_str().to_owned()), spec.claim_name().map(str::to_owned));
    let restore = Some(RestoreWish { into, of, is_unfinished: false });
    // Where the cluster assigns users, no owner can be chosen.
    let expects_own_files = run_as(claim)?.is_none() && observed.user == DefaultUser::Fixed;
    Ok(ArchiveChoice {
        series: Some(maker.series()),
        namespace: Some(maker.namespace),
        expects_own_files,
        archive,
        before,
        restore,
        ..ArchiveChoice::default()
    })
}

fn run_as(claim: &PersistentVolumeClaim) -> Result<Option<User>, String> {
    let parse = |text| {
        User::parse(text)
            .ok_or(format!("The annotation {RUN_AS} must be a user's number, or have a group too, as in 999:999."))
    };
    claim.annotation(RUN_AS).map(parse).transpose()
}

pub fn lookup(observed: &Observed, spec: &ScheduleSpec, choice: ArchiveChoice) -> Job {
    let request = JobRequest::Inspect { url: observed.destination.id.url(), choice };
    job(observed, lookup_name(&observed.claim), builder(observed, spec, spec.pod.clone().unwrap_or_default(), &request))
}

pub fn staging(observed: &Observed, content: &Content) -> PersistentVolumeClaim {
    let wanted = observed.claim.spec.clone().unwrap_or_default();
    let spec = PersistentVolumeClaimSpec { data_source: None, data_source_ref: None, ..wanted };
    let mut staging = PersistentVolumeClaim {
        metadata: metadata(observed, staging_name(&observed.claim)),
        spec: Some(spec),
        status: None,
    };
    staging.annotate(CONTENT, json!(content).to_string());
    if let Some(node) = observed.claim.annotation(SELECTED_NODE) {
        staging.annotate(SELECTED_NODE, node);
    }
    staging
}

pub fn extraction(observed: &Observed, spec: &ScheduleSpec, archive: &str, reader: Option<&User>) -> Job {
    let mut settings = spec.pod.clone().unwrap_or_default();
    match run_as(&observed.claim).ok().flatten() {
        Some(user) => run_as_reader(&mut settings, Some(&user), DefaultUser::Fixed),
        None => run_as_reader(&mut settings, reader, observed.user),
    }
    if let Some(node) = observed.claim.annotation(SELECTED_NODE) {
        placement::only_on_node(&mut settings, node);
    }
    let (name, url) = (staging_name(&observed.claim), observed.destination.id.url());
    let request = ExtractRequest { archive: archive.to_owned(), ..ExtractRequest::default() };
    let builder = builder(observed, spec, settings, &JobRequest::Extract { url, request });
    job(observed, name.clone(), builder.with_claim(&name, DATA_DIR, false).owning_its_volumes())
}

fn builder(observed: &Observed, spec: &ScheduleSpec, settings: PodSettings, request: &JobRequest) -> JobBuilder {
    JobBuilder::new(&observed.image, settings, observed.user, request)
        .with_access(&observed.key_owner(), &spec.passphrase_secret_ref)
        .with_service_account(spec.service_account_name.as_deref())
}

/// The Job has no retries, because the operator replaces a failed one for as long as the PVC waits.
fn job(observed: &Observed, name: String, builder: JobBuilder) -> Job {
    let spec = Some(builder.job(observed.id.task_labels(FILL_TASK), 0));
    let mut job = Job { metadata: metadata(observed, name), spec, status: None };
    job.annotate(GENERATION, generation(observed));
    job
}

fn metadata(observed: &Observed, name: String) -> ObjectMeta {
    let mut metadata = ObjectMeta {
        name: Some(name),
        namespace: Some(observed.id.namespace.clone()),
        labels: Some(observed.id.task_labels(FILL_TASK)),
        owner_references: Some(Vec::from_iter(observed.claim.owner_ref(&()))),
        ..observed.id.marks()
    };
    metadata.annotations.get_or_insert_default().insert(WISHES.to_owned(), wishes(observed));
    metadata
}

fn wishes(observed: &Observed) -> String {
    let mut wishes =
        Vec::from([ARCHIVE, BEFORE, IF_NO_ARCHIVE, SELECTED_NODE].map(|name| observed.claim.annotation(name)));
    wishes.extend(observed.claim.annotation(RUN_AS).map(Some));
    sha256(&json!(wishes).to_string())
}

fn generation(observed: &Observed) -> String {
    observed.schedule.as_ref().and_then(|schedule| schedule.metadata.generation).unwrap_or_default().to_string()
}
