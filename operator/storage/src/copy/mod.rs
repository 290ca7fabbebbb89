//! Copies a repository over a [`crate::protocol::channel::Channel`], in constant memory, for `import` and `export`.
//!
//! The sender offers an [`Inventory`], and the receiver asks for the files that it lacks. Files wait in a [`Staging`]
//! directory until all have arrived, so an interrupted copy changes nothing and the next copy resumes it. The sender
//! holds no lock while sending: committed segments never change, and if one is deleted, the sender makes a new offer.
//!
//! An [`ExportDirectory`] keeps [`checkpoint`]s of a repository in a directory, and [`offsite`] keeps them in a [`bucket`].

mod aside;
pub mod bucket;
pub mod checkpoint;
mod export;
mod hold;
pub mod offsite;
mod parallel;
mod staging;
mod transfer;

pub use aside::SetAside;
pub use export::{ExportDirectory, Exported};
pub use hold::Hold;
pub use staging::Staging;
pub use transfer::{Totals, receive, receive_offer, send};
