//! The public paths and names of format version 1. Programs that import them keep compiling; new code does not use them.

pub use crate::format::{config, disk, hints, locks, manifest, segments};

pub mod upkeep {
    pub use crate::protocol::upkeep::{Attribution as Act, Outcome, Transaction, replay_remedy};
}

pub mod wire {
    pub use crate::protocol::channel::{Channel as Wire, Closed, Message, Notice, OUT_OF_STEP};
}
