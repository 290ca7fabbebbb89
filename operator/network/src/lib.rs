//! Which certificates to trust and which proxy to use. The API server and buckets follow the same rules.

mod agent;
mod certificate;
pub mod proxy;
mod trust;

pub use agent::agent;
pub use trust::{Authorities, certificates};
