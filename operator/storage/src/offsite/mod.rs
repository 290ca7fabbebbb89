//! Checkpoints in a bucket.
//!
//! A [`Writer`] adds them, renews their locks and deletes them, going only by the [`Ledger`] on its own volume. A
//! reader has no ledger: it starts from the [`Catalog`], and trusts nothing but hashes and the bucket's clock.

mod audit;
pub mod bucket;
mod catalog;
mod choice;
mod fetch;
mod forget;
mod ledger;
mod names;
mod packer;
mod probe;
mod read_back;
mod retention;
mod rivals;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

pub use audit::Intrusion;
pub use catalog::{Catalog, Listed};
pub use choice::{Choice, NoChoice};
pub use fetch::download;
pub use ledger::{Kept, Ledger};
pub use read_back::ReadBack;
pub use retention::Policy;
pub use writer::{Batch, Host, Refusal, SegmentChanged, Writer};

/// How many small requests run at once.
const SMALL_REQUESTS: usize = 8;
