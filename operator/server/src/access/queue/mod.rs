//! Gives clients and maintenance the repository in the order in which they came. Borg's own lock has no order: those
//! who wait for it sleep for up to a minute between tries.
//!
//! The queue only orders them. The gate and borg's lock still keep them apart. Each ticket is a file that its owner
//! locks, so it ends however the owner does, and its time is that of the owner's last activity.

mod order;

use std::{
    fs,
    fs::{File, TryLockError},
    io,
    io::BufReader,
    os::unix::fs::FileExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use borg_contract::{problem::Problem, reason::Reason};
use borg_storage::format::disk;
use order::Stage;
pub use order::{Need, Ticket};

use super::{sessions, sessions::inheritable};
use crate::volume::Volume;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Place {
    volume: Volume,
    file: File,
    ticket: Ticket,
}

/// Why a place cannot advance.
pub struct Wait {
    pub in_the_way: Vec<Ticket>,
    /// The idle session that holds up the queue, if there is one.
    pub idle: Option<Ticket>,
    /// When it is worth trying again.
    pub pause: Duration,
}

impl Place {
    pub fn take(volume: &Volume, need: Need, key: &str, run: Option<String>) -> io::Result<Self> {
        let (_lock, all) = lock_and_read(volume)?;
        let number = all.last().map_or(0, |last| last.number + 1);
        let (stage, key) = (Stage::BehindMaintenance, key.to_owned());
        let place = Self::open(volume, Ticket { number, need, stage, key, run, silent_for: Duration::ZERO })?;
        place.store()?;
        Ok(place)
    }

    /// The place of the run that is being served on this ssh connection.
    pub fn of_run(volume: &Volume, key: &str, connection: &str) -> io::Result<Option<Self>> {
        let (_lock, all) = lock_and_read(volume)?;
        let is_own = |ticket: &Ticket| {
            ticket.stage == Stage::Served && ticket.key == key && ticket.run.as_deref() == Some(connection)
        };
        all.into_iter().find(is_own).map(|ticket| Self::open(volume, ticket)).transpose()
    }

    /// The caller must have the queue's lock.
    fn open(volume: &Volume, ticket: Ticket) -> io::Result<Self> {
        let path = directory(volume).join(ticket.number.to_string());
        let file = inheritable(File::options().read(true).write(true).create(true).truncate(false).open(path)?)?;
        file.lock_shared().map(|()| Self { volume: volume.clone(), file, ticket })
    }

    pub fn is_served(&self) -> bool {
        self.ticket.stage == Stage::Served
    }

    pub fn declare(&mut self, need: Need) -> io::Result<()> {
        let _lock = lock(&self.volume)?;
        self.ticket.need = need;
        self.store()
    }

    /// For a client that leaves it to borg whether it gets the lock.
    pub fn stop_waiting(&mut self) -> io::Result<()> {
        let _lock = lock(&self.volume)?;
        self.ticket.stage = Stage::Served;
        self.store()
    }

    /// Moves on to the next stage, unless somebody is in the way.
    pub fn advance(&mut self) -> io::Result<Option<Wait>> {
        let (_lock, all) = lock_and_read(&self.volume)?;
        let own = &mut self.ticket;
        let in_the_way: Vec<Ticket> = all.iter().filter(|other| own.waits_for(other, &all)).cloned().collect();
        if in_the_way.is_empty() {
            let is_next = own.need == Need::Maintenance || own.stage == Stage::BehindClients;
            own.stage = if is_next { Stage::Served } else { Stage::BehindClients };
            return self.store().map(|()| None);
        }
        let delays = |idle: &&Ticket| in_the_way.iter().any(|next| next == *idle || next.waits_for(idle, &all));
        let idle = all.iter().filter(|other| other.is_idle()).find(delays).cloned();
        // Those who are further back look less often, so that a long queue costs little.
        let ahead = u32::try_from(all.partition_point(|other| other.number < own.number)).unwrap_or(u32::MAX).max(1);
        let pause = SHORTEST_PAUSE.saturating_mul(ahead.saturating_mul(ahead)).min(LONGEST_PAUSE);
        Ok(Some(Wait { in_the_way, idle, pause }))
    }

    /// Returns a function that records that the owner is not idle.
    pub fn activity(&self) -> io::Result<impl Fn() + Send + use<>> {
        let file = self.file.try_clone()?;
        Ok(move || drop(file.set_modified(SystemTime::now())))
    }

    fn store(&self) -> io::Result<()> {
        let json = serde_json::to_vec(&self.ticket)?;
        self.file.write_all_at(&json, 0)?;
        self.file.set_len(json.len() as u64)
    }
}

impl Wait {
    pub fn idle_session(&self) -> Option<Problem> {
        let Ticket { key, need, .. } = self.idle.as_ref()?;
        let example = if *need == Need::Write {
            "`borg with-lock`, or a backup that has stalled or has nothing to send"
        } else {
            "a `borg mount`"
        };
        let finding =
            format!("An idle session of the ssh key {key} has the repository, such as {example}. It has to end first.");
        Some(Problem::new(Reason::IdleSession, finding).remedy("To see whose key that is", &[("keys", "")]))
    }
}

pub fn directory(volume: &Volume) -> PathBuf {
    volume.runtime("queue")
}

fn lock(volume: &Volume) -> io::Result<File> {
    sessions::lock(volume, "queue")
}

/// The tickets in order, and the lock that keeps them from changing.
fn lock_and_read(volume: &Volume) -> io::Result<(File, Vec<Ticket>)> {
    let (lock, mut all) = (lock(volume)?, Vec::new());
    for entry in disk::entries(&directory(volume))? {
        let file = File::open(entry.path())?;
        match file.try_lock() {
            Ok(()) => fs::remove_file(entry.path())?,
            Err(TryLockError::WouldBlock) => {
                let silent_for = file.metadata()?.modified()?.elapsed().unwrap_or_default();
                all.push(Ticket { silent_for, ..serde_json::from_reader(BufReader::new(file))? });
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    all.sort_by_key(|ticket| ticket.number);
    Ok((lock, all))
}
