//! Copies a repository over a channel, in constant memory, for `import`, `export` and `repair`.
//!
//! The sender offers an inventory, and the receiver asks for the files that it lacks. Files wait in a [`Staging`]
//! directory until all have arrived, so an interrupted copy changes nothing and the next copy resumes it. The sender
//! holds no lock while sending: committed segments never change, and if one is deleted, the sender makes a new offer.
//!
//! An [`ExportDirectory`] keeps the newest copy as a plain repository, and the earlier ones beside it.

mod aside;
mod directory;
mod staging;
mod transfer;

pub use aside::SetAside;
pub use directory::{ExportDirectory, Exported};
pub use staging::Staging;
pub use transfer::{Totals, receive, receive_offer, send};
