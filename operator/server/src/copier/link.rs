//! The copier's connection to the server, and the report that it sends over it.

use std::{
    io::BufReader,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use borg_crds::contract::offsite::{CopierReport, reason};
use serde::de::DeserializeOwned;

use super::POLL;
use crate::{
    upkeep::offsite::messages::{self, Failure, Orders, Request},
    volume::offsite,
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
    /// Of the settings that the running round has.
    pub settings_digest: String,
    reported: Instant,
}

impl Link {
    /// Waits for the server, which listens only once it owns the volume.
    pub fn connect(report: CopierReport) -> Self {
        loop {
            if let Ok(stream) = UnixStream::connect(offsite::socket()) {
                let (stream, settings_digest) = (BufReader::new(stream), String::new());
                return Self { stream, report, settings_digest, reported: Instant::now() };
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request, payload: &[u8]) -> Result<T> {
        messages::send(self.stream.get_mut(), request, payload).map_err(|_| Disconnected)?;
        let reply = messages::receive::<Result<T, Failure>>(&mut self.stream).ok().flatten();
        Ok(reply.ok_or(Disconnected)?.0?)
    }

    pub fn report(&mut self) -> Result<Orders> {
        self.reported = Instant::now();
        self.call(&Request::Report(self.report.clone().into()), &[])
    }

    pub fn begin_round(&mut self, url: &str, settings_digest: &str) {
        settings_digest.clone_into(&mut self.settings_digest);
        if self.report.url != url {
            self.report =
                CopierReport { access: self.report.access.clone(), url: url.to_owned(), ..CopierReport::default() };
        }
    }

    /// Fails with [`NewOrders`] once the round's settings are outdated.
    pub fn progress(&mut self, done: u64, total: u64) -> Result<()> {
        self.report.progress = Some((done, total));
        // A transfer shows that the bucket is back. It does not show that a damaged object has been mended.
        self.report.problem.take_if(|problem| done > 0 && problem.reason != reason::OBJECT_DAMAGED);
        if self.reported.elapsed() >= POLL && self.report()?.settings_digest != self.settings_digest {
            bail!(NewOrders);
        }
        Ok(())
    }
}
