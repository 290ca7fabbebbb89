//! The maintenance tasks of `borg-server upkeep`. They are passed on its command line.

use clap::Subcommand;

#[derive(Clone, Copy, Debug, PartialEq, Subcommand)]
pub enum Task {
    /// Report the transactions, and change nothing
    Inspect,
    /// Read every segment, and record the result
    Check {
        /// First do what `repair` does
        #[arg(long)]
        put_back: bool,
        /// Give up the data that is known to be damaged or lost
        #[arg(long)]
        accept_loss: bool,
        /// Record that someone with the passphrase has found every archive whole
        #[arg(long)]
        archives_checked: bool,
    },
    /// Record that the plugin has received a damaged segment, which makes a verify due
    ReportDamage,
    /// Read every segment without locking the repository, and record the result
    Verify,
    /// Verify, and put back what is damaged or missing
    Repair {
        /// The plugin offers the files of a copy
        #[arg(long)]
        from_copy: bool,
    },
    /// Free the space of deleted archives
    Compact {
        #[arg(long)]
        threshold: u8,
        /// Erase what the undo window has kept, and keep nothing of this compaction
        #[arg(long)]
        drop_undo: bool,
        /// Refuse unless this is still the last transaction
        #[arg(long)]
        confirmed_at: Option<u64>,
    },
    /// Remove a lock that no running session holds
    Unlock,
    /// Roll back to an earlier transaction
    Rollback {
        transaction: u64,
        /// The transaction is one of the repository that a client has deleted
        #[arg(long)]
        of_deleted: bool,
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
    pub fn arguments(self) -> Vec<String> {
        let flag = |is_set: bool, flag: &str| is_set.then(|| flag.to_owned());
        let confirmed = |number: Option<u64>| number.map(|number| format!("--confirmed-at={number}"));
        let (name, rest) = match self {
            Self::Inspect => ("inspect", vec![]),
            Self::Check { put_back, accept_loss, archives_checked } => {
                let checked = flag(archives_checked, "--archives-checked");
                ("check", vec![flag(put_back, "--put-back"), flag(accept_loss, "--accept-loss"), checked])
            }
            Self::ReportDamage => ("report-damage", vec![]),
            Self::Verify => ("verify", vec![]),
            Self::Repair { from_copy } => ("repair", vec![flag(from_copy, "--from-copy")]),
            Self::Compact { threshold, drop_undo, confirmed_at } => {
                let threshold = Some(format!("--threshold={threshold}"));
                ("compact", vec![threshold, flag(drop_undo, "--drop-undo"), confirmed(confirmed_at)])
            }
            Self::Unlock => ("unlock", vec![]),
            Self::Rollback { transaction, of_deleted, confirmed_at } => (
                "rollback",
                vec![Some(transaction.to_string()), flag(of_deleted, "--of-deleted"), confirmed(confirmed_at)],
            ),
            Self::Discard => ("discard", vec![]),
            Self::Import => ("import", vec![]),
            Self::Export => ("export", vec![]),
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
            Check { put_back: true, accept_loss: false, archives_checked: true },
            Check { put_back: false, accept_loss: true, archives_checked: false },
            Compact { threshold: 10, drop_undo: true, confirmed_at: Some(7) },
            Repair { from_copy: true },
            Rollback { transaction: 3, of_deleted: true, confirmed_at: None },
        ];
        for task in [Inspect, ReportDamage, Verify, Unlock, Discard, Import, Export].into_iter().chain(with_flags) {
            let server = Task::augment_subcommands(Command::new("upkeep").no_binary_name(true));
            assert_eq!(Task::from_arg_matches(&server.get_matches_from(task.arguments())).unwrap(), task);
        }
    }
}
