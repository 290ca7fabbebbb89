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
    /// For how long `rollback` can undo anything that any client has done; 7d is recommended [default: none]
    #[arg(long, value_name = "DURATION", value_parser = undo_window)]
    undo_window: Option<Period>,
}

fn undo_window(text: &str) -> Result<Period, String> {
    match text.parse::<Period>().map_err(|cause| cause.to_string())? {
        never if never.length().is_none() => {
            Err("an undo window needs a length, such as 7d. To turn it off, use `set --unset undo-window`.".to_owned())
        }
        window => Ok(window),
    }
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
    pub fn expect_in_force(&self, ready: &StoredRepository) -> Result<()> {
        let is_asked = self.undo_window.is_some() || self.verify_every.as_ref().and_then(Period::length).is_some();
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
    let window = objects.declared().and_then(|saved| saved.spec.undo_window);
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
    let mut window = match &status.settings.undo_window {
        Some(length) => length.to_string(),
        None => format!("none; to be able to undo whatever a client does, run `{set} --undo-window 7d`"),
    };
    if status.settings.undo_window.is_some() || status.undo_bytes > 0 {
        window += &format!("; takes {}", Size(status.undo_bytes).approximate());
    }
    window.extend(status.undo_until.map(|time| format!(" until {time:.0}")));
    window.extend(status.compaction_due.map(|due| format!("; the next compaction is {}", when(due))));
    [("Verify", verify), ("Undo window", window)]
}
