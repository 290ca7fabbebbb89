//! The keys of a spec, from its two lists to the server's `authorized_keys` and back.

use borg_contract::{
    names::RepositoryId,
    server::{authorized_grants, authorized_keys, authorized_keys_digest},
    values::keys::{Access, KeyError},
};
use borg_crds::repository::{RestrictedKey, key_list};

#[test]
fn a_key_that_is_listed_twice_gets_the_narrower_access() {
    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAKnQg/cYkB7njjqdRwUJLiUVWZpeWIJQOybmKatkf80".to_owned();
    let entry = |access, expires: &str| RestrictedKey { key: key.clone(), access, expires: Some(expires.to_owned()) };
    let entries = [entry(Some(Access::AppendOnly), "2030-01-01"), entry(None, "2027-06-01T02:00:00.5+02:00")];
    let list = key_list(std::slice::from_ref(&key), &entries);
    assert!(list.valid[0].to_string().ends_with("(append-only, until 2027-06-01T00:00:00Z)") && list.valid.len() == 1);

    let file = authorized_keys(&RepositoryId::new("home", "photos"), &list.valid);
    assert_eq!((authorized_grants(&file), authorized_keys_digest(&file)), (list.valid.clone(), list.digest()));
    assert_ne!(list.digest(), key_list(&[], &entries[..1]).digest());

    let unreadable = key_list(std::slice::from_ref(&key), &[entry(None, "next week")]);
    assert_eq!((unreadable.valid.len(), &unreadable.rejected[0].cause), (0, &KeyError::Expiry));
}
