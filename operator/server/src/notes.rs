//! Lines for whoever reads standard error: an ssh client, or a Job's log.

use std::io::{self, Write};

use borg_crds::text::printable;

/// The reader may have gone.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}
