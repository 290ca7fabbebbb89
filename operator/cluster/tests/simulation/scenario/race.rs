//! Runs `purge` and `undelete` concurrently, interleaving their reads and writes with the operator's.

use borg_cluster::{
    deletion::{Stage, requests, requests::Undelete},
    plan::{Action, Step},
};
use borg_crds::names::MetadataExt;

use super::Scenario;
use crate::{
    actors::Command,
    event::Event,
    oracle::{Verdict, check},
};

#[derive(Clone)]
enum Turn {
    Reads,
    Writes(Box<Step>),
    LooksAgain,
    Withdraws(Box<Step>),
    Ended,
}

impl Scenario {
    /// Without `withdraws`, neither command reads the objects again after its last write.
    pub fn race(&mut self, withdraws: bool) -> Verdict {
        self.happen(Event::ApplyManifest)?;
        self.settle()?;
        let volume = self.cluster.claimed_volume().unwrap().name_str().to_owned();
        let deletion = if self.random.bool() { Event::DeleteResource } else { Event::DeleteNamespace };
        self.happen(deletion)?;
        self.settle()?;

        let commands = [Command::Purge(None), Command::Undelete(Box::<Undelete>::default())];
        let mut turns = [Turn::Reads, Turn::Reads];
        while !matches!(turns, [Turn::Ended, Turn::Ended]) {
            match self.random.usize(..4) {
                2 => self.happen(Event::OperatorReconciles)?,
                3 => self.happen(Event::Kubernetes)?,
                who => turns[who] = self.take_turn(turns[who].clone(), &commands[who], &volume, withdraws)?,
            }
        }
        self.settle()?;
        let is_condemned = self.oracle.disks.get(&volume).is_none_or(|disk| disk.is_condemned);
        let expected = if is_condemned { Stage::Absent } else { Stage::Active };
        check(Stage::of(&self.cluster.objects) == expected, "the race leaves a stalled resource")
    }

    fn take_turn(&mut self, turn: Turn, command: &Command, volume: &str, withdraws: bool) -> Result<Turn, String> {
        let objects = &self.cluster.objects;
        Ok(match turn {
            Turn::Reads => command.decide(objects).map_or(Turn::Ended, |step| Turn::Writes(Box::new(step))),
            Turn::Writes(step) => {
                let has_landed = self.plugin_write(&step)?;
                let is_last = matches!(step.action, Action::BeginPurge | Action::CreateResource | Action::Rebind);
                if has_landed && is_last { Turn::LooksAgain } else { Turn::Reads }
            }
            Turn::LooksAgain => {
                let step = if withdraws { requests::withdraw(objects, volume) } else { None };
                step.map_or(Turn::Ended, |step| Turn::Withdraws(Box::new(step)))
            }
            Turn::Withdraws(step) => self.plugin_write(&step).map(|_| Turn::Ended)?,
            Turn::Ended => Turn::Ended,
        })
    }
}
