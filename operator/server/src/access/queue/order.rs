//! Decides who has to wait for whom.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A session counts as idle once its borg has read and written nothing for this long.
pub const IDLE: Duration = Duration::from_secs(10);
/// How long a session keeps its place while it has not said what it needs. Borg says so as soon as it has started.
const TIME_TO_DECLARE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Need {
    /// The client has not asked to open the repository yet.
    Undeclared,
    /// The client does without borg's lock, as with `--bypass-lock`.
    NoLock,
    Read,
    Write,
    Maintenance,
}

/// A client can say what it needs only to a running borg, and none may run during maintenance. So it waits twice.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Stage {
    BehindMaintenance,
    BehindClients,
    Served,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Ticket {
    pub number: u64,
    pub need: Need,
    pub stage: Stage,
    /// The fingerprint of the client's key.
    pub key: String,
    /// For a schedule's run, the ssh connection whose sessions share this ticket.
    pub run: Option<String>,
    #[serde(skip)]
    pub silent_for: Duration,
}

impl Need {
    fn conflicts_with(self, other: Self) -> bool {
        use Need::{Maintenance, Read, Write};
        matches!((self, other), (Maintenance, _) | (_, Maintenance) | (Write, Read | Write) | (Read, Write))
    }
}

impl Ticket {
    /// Whether this is a client that has the repository and does nothing with it, such as a `borg mount`.
    pub fn is_idle(&self) -> bool {
        let has_repository =
            self.stage == Stage::Served || (self.stage, self.need) == (Stage::BehindClients, Need::Undeclared);
        has_repository && self.need != Need::Maintenance && self.silent_for >= IDLE
    }

    pub fn waits_for(&self, other: &Self, all: &[Self]) -> bool {
        let is_ahead = other.number < self.number && !other.is_stuck(all);
        let is_upkeep = other.need == Need::Maintenance;
        match (self.stage, other.stage) {
            _ if other.number == self.number => false,
            _ if self.need == Need::Maintenance => is_ahead || other.stage != Stage::BehindMaintenance,
            (Stage::BehindMaintenance, _) => is_upkeep && (is_ahead || other.stage == Stage::Served),
            (_, Stage::Served) => self.need.conflicts_with(other.need),
            // Maintenance waits for this client, so this client must not wait for anything that waits for maintenance.
            (_, Stage::BehindMaintenance) if is_upkeep || other.follows_maintenance(all) => false,
            _ if other.need == Need::Undeclared => {
                let may_declare = other.stage == Stage::BehindMaintenance || other.silent_for < TIME_TO_DECLARE;
                is_ahead && may_declare && self.need != Need::NoLock
            }
            _ => is_ahead && self.need.conflicts_with(other.need),
        }
    }

    /// Whoever waits for an idle reader lets others pass, or a forgotten mount would hold up every restore.
    fn is_stuck(&self, all: &[Self]) -> bool {
        all.iter().any(|other| other.is_idle() && other.need != Need::Write && self.need.conflicts_with(other.need))
    }

    fn follows_maintenance(&self, all: &[Self]) -> bool {
        all.iter().any(|other| other.need == Need::Maintenance && other.number < self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::{Need::*, Stage::*, *};

    fn queue(members: &[(Need, Stage, u64)]) -> Vec<Ticket> {
        let ticket = |(&(need, stage, silence), number)| Ticket {
            number,
            need,
            stage,
            key: String::new(),
            run: None,
            silent_for: Duration::from_secs(silence),
        };
        members.iter().zip(0..).map(ticket).collect()
    }

    fn may_advance(all: &[Ticket]) -> Vec<u64> {
        let is_free = |own: &&Ticket| own.stage != Served && !all.iter().any(|other| own.waits_for(other, all));
        all.iter().filter(is_free).map(|ticket| ticket.number).collect()
    }

    #[test]
    fn readers_go_together_and_none_overtakes_a_writer_or_maintenance() {
        let (reader, writer) = ((Read, BehindClients, 0), (Write, BehindClients, 0));
        let (newcomer, upkeep) = ((Undeclared, BehindMaintenance, 0), (Maintenance, BehindMaintenance, 0));
        assert_eq!(may_advance(&queue(&[reader, reader, writer, reader])), [0, 1]);
        assert_eq!(may_advance(&queue(&[writer, writer, (NoLock, BehindClients, 0)])), [0, 2]);
        assert_eq!(may_advance(&queue(&[(Read, Served, 0), upkeep, newcomer])), [0; 0]);
        assert_eq!(may_advance(&queue(&[newcomer, upkeep, newcomer, upkeep])), [0]);
        assert_eq!(may_advance(&queue(&[newcomer, writer])), [0]);
    }

    #[test]
    fn those_who_wait_for_an_idle_reader_let_others_pass() {
        let waiting = [(Write, BehindClients, 0), (Read, BehindClients, 0), (Maintenance, BehindMaintenance, 0)];
        let behind =
            |first| may_advance(&queue(&[&[first], &waiting[..], &[(Undeclared, BehindMaintenance, 0)]].concat()));
        assert_eq!(behind((Read, Served, 60)), [2, 4]);
        assert_eq!(behind((Read, Served, 1)), [0; 0]);
        assert_eq!(behind((Write, Served, 60)), [0; 0]);
    }

    #[test]
    fn in_any_order_of_events_nobody_is_served_in_conflict_and_somebody_can_go_on() {
        for seed in 0..300 {
            let (mut random, mut all) = (fastrand::Rng::with_seed(seed), Vec::<Ticket>::new());
            for number in 0..100 {
                let chosen = random.usize(..all.len().max(1));
                let is_free = all.get(chosen).is_some_and(|ticket| may_advance(&all).contains(&ticket.number));
                let is_newcomer = chosen >= all.len() || random.u8(..5) == 0;
                let waiting = if is_newcomer { None } else { all.get_mut(chosen) };
                match waiting {
                    None => {
                        let need = random.choice([Undeclared, Undeclared, Write, Maintenance]).unwrap();
                        all.push(Ticket { number, ..queue(&[(need, BehindMaintenance, 0)]).remove(0) });
                    }
                    Some(ticket) if ticket.stage == Served && random.bool() => ticket.silent_for = IDLE,
                    Some(ticket) if ticket.stage == Served => drop(all.remove(chosen)),
                    Some(ticket) if (ticket.need, ticket.stage) == (Undeclared, BehindClients) => {
                        ticket.need = random.choice([NoLock, Read, Write]).unwrap();
                    }
                    Some(ticket) if is_free && (ticket.need == Maintenance || ticket.stage == BehindClients) => {
                        ticket.stage = Served;
                    }
                    Some(ticket) if is_free => ticket.stage = BehindClients,
                    Some(_) => {}
                }
                let served: Vec<&Ticket> = all.iter().filter(|ticket| ticket.stage == Served).collect();
                let conflicts =
                    |a: &&Ticket| served.iter().any(|b| a.number != b.number && a.need.conflicts_with(b.need));
                assert!(!served.iter().any(conflicts), "{seed}: {all:?}");
                assert!(all.is_empty() || !served.is_empty() || !may_advance(&all).is_empty(), "{seed}: {all:?}");
            }
        }
    }
}
