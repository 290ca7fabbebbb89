//! The background verify and the undo window: their flags, and what `status` shows of them.

use anyhow::{Result, bail};
use borg_cluster::plan::RepositoryObjects;
use borg_contract::{
    reason::Reason,
    safeguards::SafeguardStatus,
    server::ServerStatus,
    values::{period::Period, size::Size},
};
use borg_crds::repository::{RepositorySpec, StoredRepository, condition};
use clap::Args;
use jiff::Timestamp;

use crate::{cluster::Cluster, terminal::output};

#[derive(Args)]
pub struct SafeguardFlags {
    /// How often the server reads every segment in the background to find damage, or Never [default: 30d]
    #[arg(long, value_name = "DURATION")]
    verify_every: Option<Period>,
    /// For how long `rollback` can undo anything that any client has done, or Never [default: 7d, against mistakes only]
    #[arg(long, value_name = "DURATION")]
    undo_window: Option<Period>,
}

impl SafeguardFlags {
    pub fn apply(&self, spec: &mut RepositorySpec) {
        spec.verify_every = self.verify_every.clone().or(spec.verify_every.take());
        spec.undo_window = self.undo_window.clone().or(spec.undo_window.take());
    }

    pub fn warn_if_short(&self) {
        if let Some(short) = self.undo_window.as_ref().filter(|window| window.is_under_a_day()) {
            output::warning(&format!(
                "an undo window of {short} leaves little time to notice that archives were deleted."
            ));
        }
    }

    /// Fails if a safeguard was asked for, and the server cannot keep it.
    pub fn ensure_in_force(&self, ready: &StoredRepository) -> Result<()> {
        let is_asked =
            [&self.undo_window, &self.verify_every].into_iter().flatten().any(|period| period.length().is_some());
        let found = ready.status().and_then(|status| status.condition(condition::VERIFIED));
        match found.filter(|found| is_asked && found.reason == Reason::ServerTooOld) {
            Some(found) => bail!("the setting is saved, but has no effect. {}", found.message),
            None => Ok(()),
        }
    }
}

pub fn problems(cluster: &Cluster, objects: &RepositoryObjects, server: &ServerStatus) -> Vec<String> {
    let spell = |verb: &str| cluster.command(verb, &objects.id.name);
    let status = match server.care.gate() {
        Ok(care) => care.safeguards,
        Err(too_old) => return vec![too_old.render(&spell)],
    };
    let window = objects.declared().and_then(|saved| saved.spec.undo_window?.length());
    let verdict = window.map(|_| status.undo_verdict(&spell, Timestamp::now()));
    let of_window = verdict.filter(|verdict| verdict.holds == Some(false)).map(|verdict| verdict.message);
    of_window.into_iter().chain(status.verify_trouble().map(|trouble| trouble.render(&spell))).collect()
}

pub fn rows(status: &SafeguardStatus, set: &str) -> [(&'static str, String); 2] {
    let when = |due: Timestamp| if due > Timestamp::now() { format!("at {due:.0}") } else { "due now".to_owned() };
    let every = status.settings.verify_every.as_ref().map_or("30d".to_owned(), ToString::to_string);
    let verify = match (status.settings.verify_interval(), status.verify_progress, status.verify_due) {
        (None, ..) => "never".to_owned(),
        (_, Some((done, total)), _) => {
            format!("every {every}; {}% read so far", done.saturating_mul(100) / total.max(1))
        }
        (_, _, Some(due)) => format!("every {every}; the next is {}", when(due)),
        _ => format!("every {every}"),
    };
    let mut window = match (&status.settings.undo_window, &status.obstacle) {
        (Some(length), _) if status.settings.window().is_some() => length.to_string(),
        (Some(_), _) => format!("off; to turn it on, run `{set} --unset undo-window`"),
        (None, _) if status.undoes_mistakes => "7d, against mistakes, and gives way to backups".to_owned(),
        (None, Some(_)) => "none, because the volume cannot make hard links".to_owned(),
        (None, None) => "none, because the server's image is too old for the default window".to_owned(),
    };
    if status.settings.window().is_some() || status.undo_bytes > 0 {
        window += &format!("; takes {}", Size(status.undo_bytes).approximate());
    }
    window.extend(status.undo_until.map(|time| format!(" until {time:.0}")));
    window.extend(status.compaction_due.map(|due| format!("; the next compaction is {}", when(due))));
    [("Verify", verify), ("Undo window", window)]
}
