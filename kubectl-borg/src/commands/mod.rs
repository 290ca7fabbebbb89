//! A folder for each group in `--help`, and in it a file or a folder for each command. No command uses another.

pub mod backups;
pub mod deleting;
pub mod keys;
pub mod maintenance;
pub mod repositories;
pub mod set_up;
pub mod using;
