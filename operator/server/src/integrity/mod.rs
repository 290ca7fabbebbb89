//! What the server knows about damage, as one state machine. Borg keeps no such record: it falls back to an earlier
//! commit, builds a new index without a lost segment, and takes every chunk that an archive names for stored.
//!
//! Nothing here touches a file. [`step`] takes a [`State`] and an [`Observation`] to the next state. The chores that
//! follow, what is allowed and what is reported all depend on the state alone, so a crash loses none of them.
//!
//! ```text
//!            somebody meets damage          a verify finds a fault
//!   Sound  ------------------------>  Suspect  ------------------>  Damaged
//!     ^  <-- a verify finds none ---'                                 |
//!     '------ everything is put back, or the loss is accepted --------'
//! ```
//!
//! The server can judge only the files. Whether the [`Archives`] have all their data is known only for as long as no
//! byte has gone missing for good. After that, only someone with the passphrase can prove it.

mod consequences;
mod files;
mod observation;
mod report;
mod state;
mod step;
mod version_1;

pub use consequences::{Chore, RollbackObstacle};
pub use observation::{Files, Observation, Segment, Sign};
pub use state::{Archives, Commit, Extent, LostCommit, State};
pub use step::step;
pub use version_1::Version1;
