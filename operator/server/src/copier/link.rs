//! The copier's connection to the server, and the report that it sends over it.

use std::{
    io::BufReader,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use borg_contract::{
    offsite::{CopierReport, OffsiteSettings},
    problem::Problem,
    reason::Reason,
};
use serde::de::DeserializeOwned;

use super::POLL;
use crate::{
    upkeep::offsite::{
        messages,
        messages::{Orders, Request},
    },
    volume::{Volume, offsite},
};

#[derive(Debug, thiserror::Error)]
#[error("the server has closed the connection to the copier")]
pub struct Disconnected;

#[derive(Debug, thiserror::Error)]
#[error("the settings have changed")]
pub struct NewOrders;

pub struct Link {
    stream: BufReader<UnixStream>,
    pub report: CopierReport,
    /// The settings of the running round, and their digest.
    settings: OffsiteSettings,
    pub settings_digest: String,
    reported: Instant,
}

impl Link {
    /// Waits for the server, which listens only once it owns the volume.
    pub fn connect(volume: &Volume, report: CopierReport) -> Self {
        loop {
            if let Ok(stream) = UnixStream::connect(offsite::socket(volume)) {
                let (stream, (settings, settings_digest)) = (BufReader::new(stream), Default::default());
                return Self { stream, report, settings, settings_digest, reported: Instant::now() };
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request, payload: &[u8]) -> Result<T> {
        messages::send(self.stream.get_mut(), request, payload).map_err(|_| Disconnected)?;
        let reply = messages::receive::<Result<T, Problem>>(&mut self.stream).ok().flatten();
        Ok(reply.ok_or(Disconnected)?.0?)
    }

    pub fn report(&mut self) -> Result<Orders> {
        self.reported = Instant::now();
        self.call(&Request::Report(self.report.clone().into()), &[])
    }

    pub fn begin_round(&mut self, settings: &OffsiteSettings, settings_digest: &str) {
        (self.settings, self.settings_digest) = (settings.clone(), settings_digest.to_owned());
        if self.report.url != settings.spec.url {
            let (access, url) = (self.report.access.clone(), settings.spec.url.clone());
            self.report = CopierReport { access, url, ..CopierReport::default() };
        }
    }

    /// Fails with [`NewOrders`] once the round's settings are outdated.
    pub fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        self.report.progress = Some((done, total));
        // A transfer shows that the bucket is back. It does not show that a damaged object has been replaced.
        self.report.problem.take_if(|problem| done > 0 && problem.reason != Reason::ObjectDamaged);
        if self.reported.elapsed() < POLL {
            return Ok(());
        }
        let Orders { settings, settings_digest, .. } = self.report()?;
        let is_same = |new: &OffsiteSettings| {
            (&new.spec, &new.restore_from) == (&self.settings.spec, &self.settings.restore_from)
        };
        if !settings.as_ref().is_some_and(is_same) {
            bail!(NewOrders);
        }
        // A mere request leaves the transfer running, or frequent requests could keep a large segment from ever arriving.
        if self.report.proved == self.settings_digest {
            self.report.proved.clone_from(&settings_digest);
        }
        self.settings_digest = settings_digest;
        Ok(())
    }
}
