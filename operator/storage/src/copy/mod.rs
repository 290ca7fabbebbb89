//! Copies a repository over a [`crate::protocol::channel::Channel`], in constant memory, for `import` and `export`.
//!
//! The sender offers an [`Inventory`], and the receiver asks for what it lacks. Files wait in a [`Staging`] directory
//! until all have arrived, so an interrupted copy changes nothing and the next one goes on from there. The sender holds
//! no lock meanwhile: committed segments never change, and if one goes, it makes a new offer.

mod aside;
mod export;
mod hold;
mod staging;
mod transfer;

pub use aside::SetAside;
pub use export::{ExportDirectory, Exported};
pub use hold::Hold;
pub use staging::Staging;
pub use transfer::{Totals, receive, receive_offer, send};

/// The names of format version 1, whose module has kept its path.
#[doc(hidden)]
pub use {
    crate::protocol::inventory::{Entry, Inventory},
    ExportDirectory as Mirror,
};
