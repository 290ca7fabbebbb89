//! A client's wait in the queue, and what it is told meanwhile.

use std::{
    fs,
    fs::File,
    io, thread,
    time::{Duration, Instant},
};

use borg_job::container::tell;
use rustix::event::PollFlags;

use super::{REFUSAL_LINGER, request::Request};
use crate::{
    access::{
        queue::{Need, Place, Ticket, Wait},
        sessions,
    },
    history,
    history::As,
    poll::is_ready,
    upkeep::repair::commit,
    volume::Volume,
};

const MAINTENANCE: &str = "Waiting for maintenance on the repository (such as a check or a compaction) to finish.";
const CLIENTS: &str = "Waiting for the clients that came earlier to finish with the repository.";
/// A shorter wait is not worth a notice.
const TELL_AFTER: Duration = Duration::from_secs(1);
const LOOK_FOR_ACTIVITY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Admission {
    Served {
        is_damaged: bool,
    },
    /// The client has waited for as long as it wanted to.
    GivesUp,
}

pub struct Turn {
    place: Place,
    volume: Volume,
    told: Vec<String>,
    has_waited_for_maintenance: bool,
}

impl Turn {
    pub fn new(place: Place, volume: &Volume) -> Self {
        Self { place, volume: volume.clone(), told: Vec::new(), has_waited_for_maintenance: false }
    }

    /// No maintenance starts for as long as the returned file is open.
    pub fn pass_gate(&mut self) -> io::Result<File> {
        self.wait(MAINTENANCE, Duration::ZERO, |_, _| false)?;
        let gate = sessions::gate(&self.volume)?;
        if gate.try_lock_shared().is_err() {
            self.tell_once(MAINTENANCE);
            gate.lock_shared()?;
            self.place.activity()?();
        }
        self.has_waited_for_maintenance = !self.told.is_empty();
        Ok(gate)
    }

    pub fn wait_as_run(&mut self) -> io::Result<()> {
        self.wait(MAINTENANCE, Duration::ZERO, |_, _| false)?;
        self.wait(CLIENTS, TELL_AFTER, |_, _| false).map(drop)
    }

    /// Waits until borg can have the lock that `open` asks for.
    pub fn wait_to(&mut self, open: &Request) -> io::Result<Admission> {
        if !self.place.is_served() {
            self.place.declare(open.need())?;
        }
        let patience =
            Patience { lock_wait: open.lock_wait(), came_after_maintenance: self.has_waited_for_maintenance };
        let gives_up = |wait: &Wait, waited| wait.in_the_way.iter().any(|other| patience.ends_behind(other, waited));
        if !self.wait(CLIENTS, TELL_AFTER, gives_up)? {
            return Ok(Admission::GivesUp);
        }
        // Those who came earlier may have found damage meanwhile.
        let stored = || history::read(&self.volume, As::Stored);
        if stored().is_ok_and(|history| history.integrity.lost_commit().is_some())
            && let Err(error) = commit::write_again(&self.volume)
        {
            tell(&format!("The server cannot put the lost commit back: {error:#}"));
        }
        Ok(Admission::Served { is_damaged: !stored().is_ok_and(|history| !history.integrity.is_damaged()) })
    }

    fn wait(
        &mut self,
        cause: &str,
        tell_after: Duration,
        gives_up: impl Fn(&Wait, Duration) -> bool,
    ) -> io::Result<bool> {
        let started = Instant::now();
        while !self.place.is_served()
            && let Some(wait) = self.place.advance()?
        {
            let waited = started.elapsed();
            let is_over = gives_up(&wait, waited);
            if waited >= tell_after || is_over {
                self.tell_once(cause);
                if let Some(idle) = wait.idle_session() {
                    self.tell_once(&self.volume.render(&idle));
                }
            }
            if is_over {
                // Borg's refusal could otherwise overtake the notice that explains it.
                thread::sleep(REFUSAL_LINGER);
                return self.place.stop_waiting().map(|()| false);
            }
            pause_unless_client_leaves(wait.pause)?;
        }
        Ok(true)
    }

    fn tell_once(&mut self, notice: &str) {
        if !self.told.iter().any(|told| told == notice) {
            tell(notice);
            self.told.push(notice.to_owned());
        }
    }

    /// Tells the queue whenever the process `borg` has read or written something. Where the kernel does not count that,
    /// the session is never idle.
    pub fn watch(&self, borg: u32) -> io::Result<()> {
        let (note_activity, mut last) = (self.place.activity()?, None);
        thread::spawn(move || {
            loop {
                let counters = fs::read(format!("/proc/{borg}/io")).ok();
                if counters.is_none() || counters != last {
                    note_activity();
                }
                last = counters;
                thread::sleep(LOOK_FOR_ACTIVITY);
            }
        });
        Ok(())
    }
}

fn pause_unless_client_leaves(pause: Duration) -> io::Result<()> {
    if is_ready(io::stdin(), PollFlags::RDHUP, pause)? {
        return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the client has stopped waiting"));
    }
    Ok(())
}

/// A client waits for as long as those ahead of it are working. Its `--lock-wait` counts only behind an idle session.
#[derive(Clone, Copy)]
struct Patience {
    lock_wait: Option<Duration>,
    came_after_maintenance: bool,
}

impl Patience {
    fn ends_behind(self, other: &Ticket, waited: Duration) -> bool {
        let Some(limit) = self.lock_wait else { return false };
        // It is not the clients' fault that they have piled up, and a backup can be silent while it reads files.
        let is_excused = self.came_after_maintenance && other.need == Need::Write;
        limit.is_zero() || (other.is_idle() && !is_excused && waited.min(other.silent_for) >= limit)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lock_wait_counts_only_behind_an_idle_session() {
        let ends = |lock_wait: Option<u64>, came_after_maintenance, need: &str, silence, waited| {
            let ticket = serde_json::from_value(json!({"number": 0, "need": need, "stage": "Served", "key": ""}));
            let other = Ticket { silent_for: Duration::from_secs(silence), ..ticket.unwrap() };
            let patience = Patience { lock_wait: lock_wait.map(Duration::from_secs), came_after_maintenance };
            patience.ends_behind(&other, Duration::from_secs(waited))
        };
        assert!(!ends(Some(1), false, "Write", 2, 3600));
        assert!(ends(Some(1), false, "Write", 10, 1));
        assert!(!ends(Some(30), false, "Read", 3600, 29) && !ends(Some(30), false, "Read", 29, 3600));
        assert!(!ends(Some(1), true, "Write", 3600, 3600) && ends(Some(1), true, "Read", 10, 1));
        assert!(ends(Some(0), false, "Write", 0, 0) && !ends(None, false, "Read", 3600, 3600));
    }
}
