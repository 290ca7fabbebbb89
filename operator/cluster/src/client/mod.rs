//! The API calls that the plugin and the operator share: uncached reads, writes with preconditions, and the request for
//! a server's status.

mod connection;
mod read;
mod retry;
mod status;
mod write;

pub use connection::{connect, connect_over, tcp_connector};
pub use read::{Namespaced, child, named, pods, resource, serving_pod, volumes};
pub use retry::{TooManyConflicts, retry_on_conflict};
pub use status::{StatusError, server_status};
pub use write::{is_stale, perform};
