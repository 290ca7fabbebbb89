//! What the commands share that reach a repository's off-site copy, through its copier or in its bucket.

pub mod access;
pub mod bucket;
pub mod copier;
pub mod settings;
pub mod source;
pub mod state;
