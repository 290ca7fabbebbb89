//! The ssh keys of servers and schedules.

use borg_cluster::plan::RepositoryObjects;
use borg_contract::server::{HOST_KEY_FILE, public_host_key};
use ssh_key::{LineEnding, PrivateKey, getrandom, private::Ed25519Keypair};

/// The public host key.
pub fn host_key(objects: &RepositoryObjects) -> Option<String> {
    public_host_key(secret_file(objects, HOST_KEY_FILE)?)
}

pub fn secret_file<'a>(objects: &'a RepositoryObjects, name: &str) -> Option<&'a [u8]> {
    Some(&objects.own(&objects.secret)?.data.as_ref()?.get(name)?.0)
}

/// Generates a private key. It uses randomness, which makes it the only impure function that `decide` calls.
pub fn new_key() -> Option<Vec<u8>> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).ok()?;
    Some(PrivateKey::from(Ed25519Keypair::from_seed(&seed)).to_openssh(LineEnding::LF).ok()?.as_bytes().to_vec())
}
