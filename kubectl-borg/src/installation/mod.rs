//! The operator's installation: what it is made of, and what an existing one says of itself.

pub mod doctor;
pub mod install;
mod manifests;
mod objects;
mod settings;
pub mod uninstall;
pub mod version;

pub use manifests::{Manifest, Manifests};
pub use objects::{exists, locate, remove};
pub use settings::{Settings, image_in, manifest_version, version_of};

pub const SERVER: &str = "borg-server";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
