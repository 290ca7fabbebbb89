//! The manifests and the settings of an installation of the operator.

pub mod kubernetes;
mod manifests;
mod objects;
mod settings;

pub use manifests::{Manifest, Manifests};
pub use objects::{exists, locate, remove};
pub use settings::{Settings, image_in, manifest_version, version_of};

pub const SERVER: &str = "borg-server";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
