//! Tests that keep to their own namespace, and so run side by side.

mod access;
mod clients;
mod connect;
mod crashes;
mod create;
mod deletion;
mod doctor;
mod dumps;
mod errors;
mod keys;
mod manifests;
mod mistakes;
mod monitoring;
mod moving;
mod restore;
mod restrictions;
mod rollback;
mod runs;
mod schedules;
mod space;
mod story;
mod takeover;
mod transports;
mod upkeep;
