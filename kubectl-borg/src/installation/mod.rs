//! The commands that install, remove and inspect the operator, and the manifests and settings that they share.

pub mod doctor;
pub mod install;
mod kubernetes;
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
