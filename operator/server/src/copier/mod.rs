//! The second container of the server's pod. It has the bucket's credentials and can only read the volume.
//!
//! It works in rounds. A round begins when the server's history or the settings change, or when a lock or an expiry is
//! due. A round that finds nothing to do makes no request.

mod access;
mod as_restored;
mod link;
mod recorder;
mod repair;
mod restore;
mod round;
mod terms;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use borg_contract::{
    offsite::{CopierProblem, CopierReport},
    problem::Problem,
    reason::Reason,
};
use borg_storage::offsite::{NoChoice, Refusal, bucket, bucket::ErrorKind};
use jiff::Timestamp;
use link::{Disconnected, Link, NewOrders};
use round::{Ended, Rounds};
use tracing::{info, warn};

use crate::volume::Volume;

const POLL: Duration = Duration::from_millis(250);
/// The longest pauses after a failure. New settings, new credentials and a new backup end any pause.
const DURING_OUTAGE: Duration = Duration::from_mins(1);
const UNTIL_MENDED: Duration = Duration::from_mins(10);

/// `access` says which Secrets the pod was started with. Returns only when the server has gone.
pub fn run(volume: &Volume, access: String) -> Result<()> {
    tracing_subscriber::fmt().json().with_writer(std::io::stderr).init();
    let mut link = Link::connect(volume, CopierReport { access, ..CopierReport::default() });
    let (mut rounds, mut last_inputs, mut due, mut backoff) = (Rounds::default(), None, Instant::now(), POLL);
    loop {
        let orders = link.report()?;
        let settings = orders.settings.clone().filter(|settings| settings.spec.access() == link.report.access);
        let inputs = Some((orders.clone(), access::mounted(volume)));
        let is_due = inputs != last_inputs || Instant::now() >= due;
        let settings = if is_due { settings } else { None };
        let Some(settings) = settings else {
            thread::sleep(POLL);
            continue;
        };
        last_inputs = inputs;
        link.begin_round(&settings, &orders.settings_digest);
        let outcome = match orders.awaits_restore {
            true => restore::run(volume, &mut link, &settings).map(|()| Ended::Finished(Duration::ZERO)),
            false => rounds.run(volume, &mut link, &settings, &orders),
        };
        link.report.progress = None;
        let pause = match outcome {
            Ok(Ended::Overtaken(pause)) => pause,
            Ok(Ended::Finished(pause)) => {
                link.report.problem.take().inspect(|_| info!("the copier works again"));
                backoff = POLL;
                pause
            }
            Err(error) if error.is::<Disconnected>() => return Err(error),
            Err(error) if error.is::<NewOrders>() => Duration::ZERO,
            Err(error) => {
                let Problem { reason, finding: message, .. } = classify(error);
                warn!(%reason, message);
                let longest = if reason == Reason::BucketUnavailable { DURING_OUTAGE } else { UNTIL_MENDED };
                let since = link.report.problem.as_ref().map_or_else(Timestamp::now, |earlier| earlier.since);
                link.report.problem =
                    Some(CopierProblem { reason, message, since, settings_digest: link.settings_digest.clone() });
                backoff = (backoff * 2).min(longest);
                rounds.until_renewal(volume).map_or(backoff, |pause| pause.min(backoff))
            }
        };
        due = Instant::now() + pause.max(POLL);
    }
}

fn classify(error: anyhow::Error) -> Problem {
    let reason = match (error.downcast_ref::<bucket::Error>(), error.downcast_ref::<Refusal>()) {
        (Some(error), _) => match error.kind {
            ErrorKind::CredentialsMissing => Reason::CredentialsMissing,
            ErrorKind::CredentialsRefused => Reason::CredentialsRefused,
            ErrorKind::AccessDenied | ErrorKind::ObjectLocked => Reason::AccessDenied,
            ErrorKind::BucketMissing => Reason::BucketMissing,
            ErrorKind::WrongRegion => Reason::WrongRegion,
            ErrorKind::CannotLock => Reason::CannotLock,
            ErrorKind::UntrustedCertificate => Reason::UntrustedCertificate,
            ErrorKind::WrongClock => Reason::WrongClock,
            ErrorKind::ObjectArchived => Reason::ObjectArchived,
            ErrorKind::Unsuitable | ErrorKind::NotImplemented => Reason::BucketUnsuitable,
            ErrorKind::Unavailable => Reason::BucketUnavailable,
            ErrorKind::ObjectMissing | ErrorKind::Damaged => Reason::ObjectDamaged,
        },
        (_, Some(Refusal::Unencrypted)) => Reason::Unencrypted,
        (_, Some(_)) => Reason::PrefixInUse,
        _ if error.is::<NoChoice>() => Reason::ChoiceNeeded,
        _ => {
            return error.downcast().unwrap_or_else(|other| {
                Problem::new(Reason::CopyFailed, format!("The copier has failed: {other:#}."))
            });
        }
    };
    Problem::new(reason, error.to_string())
}
