//! The maintenance tasks of `borg-server upkeep`. They are passed on its command line, which every version can parse.

use clap::Subcommand;

#[derive(Clone, Copy, Debug, PartialEq, Subcommand)]
pub enum Task {
    /// Report the transactions, and change nothing
    Inspect,
    /// Read every segment, and record the result
    Check {
        /// First restore a missing config or a lost commit
        #[arg(long)]
        put_back: bool,
        /// Stop reporting a lost commit, history or repository
        #[arg(long)]
        accept_loss: bool,
    },
    /// Free the space of deleted archives
    Compact {
        #[arg(long)]
        threshold: u8,
        /// Refuse unless this is still the last transaction
        #[arg(long)]
        confirmed_at: Option<u64>,
    },
    /// Remove a lock that no running session holds
    Unlock,
    /// Roll back to an earlier transaction
    Rollback {
        transaction: u64,
        /// Refuse unless this is still the last transaction
        #[arg(long)]
        confirmed_at: Option<u64>,
    },
    /// Erase the data that rollbacks have set aside
    Discard,
    /// Receive a repository
    Import,
    /// Send the repository
    Export,
}

impl Task {
    /// A flag that is not needed is left out, because an older server may not know it.
    pub fn arguments(self) -> Vec<String> {
        let flag = |is_set: bool, flag: &str| is_set.then(|| flag.to_owned());
        let confirmed = |number: Option<u64>| number.map(|number| format!("--confirmed-at={number}"));
        let (name, rest) = match self {
            Self::Inspect => ("inspect", [None, None]),
            Self::Check { put_back, accept_loss } => {
                ("check", [flag(put_back, "--put-back"), flag(accept_loss, "--accept-loss")])
            }
            Self::Compact { threshold, confirmed_at } => {
                ("compact", [Some(format!("--threshold={threshold}")), confirmed(confirmed_at)])
            }
            Self::Unlock => ("unlock", [None, None]),
            Self::Rollback { transaction, confirmed_at } => {
                ("rollback", [Some(transaction.to_string()), confirmed(confirmed_at)])
            }
            Self::Discard => ("discard", [None, None]),
            Self::Import => ("import", [None, None]),
            Self::Export => ("export", [None, None]),
        };
        [name.to_owned()].into_iter().chain(rest.into_iter().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::{Task::*, *};

    #[test]
    fn the_server_reads_each_task_as_the_plugin_wrote_it() {
        let with_flags = [
            Check { put_back: true, accept_loss: false },
            Check { put_back: false, accept_loss: true },
            Compact { threshold: 10, confirmed_at: Some(7) },
            Rollback { transaction: 3, confirmed_at: None },
        ];
        for task in [Inspect, Unlock, Discard, Import, Export].into_iter().chain(with_flags) {
            let server = Task::augment_subcommands(Command::new("upkeep").no_binary_name(true));
            assert_eq!(Task::from_arg_matches(&server.get_matches_from(task.arguments())).unwrap(), task);
        }
        assert_eq!(Check { put_back: false, accept_loss: false }.arguments(), ["check"]);
    }
}
