//! What the commands share that use a BorgBackupSchedule.

pub mod following;
pub mod jobs;
pub mod lookup;
pub mod new_passphrase;
pub mod origin;
pub mod passphrases;
pub mod route;
pub mod selector;
pub mod settings;
pub mod summary;
