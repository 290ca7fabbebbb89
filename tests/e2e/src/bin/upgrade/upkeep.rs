//! State that the released version has recorded on a volume and in an export.

use borg_e2e::{Harm, Sandbox, random_bytes};

use crate::{Proof, versions::until_server_is_new, workload::expect_export};

fn rollback_to_now(t: &Sandbox) -> String {
    format!("rollback photos --yes --to {}", t.last_transaction())
}

/// An attack made before the upgrade can be rolled back after it.
pub fn append_only_key() -> Proof {
    let t = Sandbox::with_data("");
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub --append-only").ok();
    let rollback = rollback_to_now(&t);
    t.borg_as("web", "delete ::first").ok();
    Box::new(move || {
        until_server_is_new(&t);
        t.borg_as("web", "list --short").ok().never_shows("first");
        t.plugin("keys photos").ok().prints("AppendOnly");
        t.borg_as("web", "compact").ok();
        t.plugin("remove-key photos web").ok();
        t.plugin("compact photos").exits(1).notes("append-only");
        t.plugin("set photos --undo-window 7d").ok();
        t.plugin("compact photos").ok().prints("The undo window keeps");
        t.plugin(&rollback).ok();
        t.expect_data();
    })
}

/// The default undo window takes no room that the nightly backup needs.
pub fn nearly_full(has_append_only_key: bool) -> Proof {
    let t = Sandbox::with_data("");
    if has_append_only_key {
        t.new_key("web", "web");
        t.plugin("add-key photos web.pub --append-only").ok();
    }
    let quota = t.server()["quotaBytes"].as_u64().unwrap() as usize;
    let night = move |t: &Sandbox, number: u64| {
        let bytes = random_bytes(10 + number, quota / 20);
        if has_append_only_key {
            t.borg_as("web", &format!("create ::web-{number} -")).input("small").ok();
        }
        t.back_up(&format!("night-{number}"), &bytes).ok();
        t.borg("prune --glob-archives night-* --keep-last 1").ok();
        t.borg("compact").ok();
        bytes
    };
    t.back_up("bulk", &random_bytes(2, quota / 100 * 85)).ok();
    night(&t, 0);
    Box::new(move || {
        until_server_is_new(&t);
        let nights = Vec::from_iter((1..6).map(|number| night(&t, number)));
        t.expect_archive("night-5", &nights[4]);
        t.borg("check --verify-data").ok();
    })
}

pub fn export() -> Proof {
    let t = Sandbox::with_data("");
    let rollback = rollback_to_now(&t);
    // The usual client must not see this archive, or it would take the rollback for an attack.
    t.borg_as(".ssh/id_ed25519", "create ::undone -").input(random_bytes(2, 100_000)).ok();
    t.plugin("export photos copy").ok();
    t.plugin(&rollback).ok();
    t.plugin("export photos copy").ok();
    let set_aside =
        t.run("find copy/.kubectl-borg/set-aside -type f -exec sha256sum {} +").ok().prints("/data/").stdout;
    Box::new(move || {
        until_server_is_new(&t);
        let largest = t.segments().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap().0;
        t.harm(&Harm::Flip(50_000).script(largest));
        t.plugin("repair photos --from copy").ok().prints("Put back");
        let later = random_bytes(3, 50_000);
        t.back_up("later", &later).ok();
        let sent = t.plugin("export photos copy").json()["sentBytes"].as_u64().unwrap() as usize;
        assert!((later.len()..Sandbox::data().len()).contains(&sent), "{sent} bytes are not just what has changed");
        expect_export(&t, &[("first", &Sandbox::data()), ("later", &later)]);
        t.run("sha256sum --check").input(set_aside).ok();
    })
}
