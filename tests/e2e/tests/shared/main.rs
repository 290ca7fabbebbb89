//! Tests that keep to their own namespace, and so run side by side.

mod access;
mod connect;
mod crashes;
mod create;
mod deletion;
mod errors;
mod keys;
mod manifests;
mod mistakes;
mod restore;
mod space;
mod story;
mod takeover;
