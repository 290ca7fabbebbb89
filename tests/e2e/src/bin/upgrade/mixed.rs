//! Components of the released version running together with components built from the checkout.

use borg_e2e::{Harm, Sandbox};

use crate::{
    Proof,
    versions::{self, is_too_old, until_schedule_is_new, until_server_is_new, until_server_runs},
    workload::{archive_of, create_dump, expect_dump_in, expect_export, expect_replaced},
};

/// The plugin is replaced before it installs the operator, and must not take the old CRD or image for the new ones.
pub fn new_plugin_first() -> Proof {
    let t = Sandbox::with_data("");
    let archive = schedule_and_export(&t);
    let new = |arguments: &str| versions::new_plugin(&t, arguments);
    new("connect photos -- borg list").ok().prints("first");
    let archive = expect_replaced(&new("schedule run db").json(), &archive);
    if is_too_old() {
        new("set photos --undo-window 7d").exits(1).notes("CRD is too old for spec.undoWindow");
        new("check photos").exits(1).notes("image is too old");
    } else {
        new("restore db --to-claim early").ok().prints(&archive);
        expect_dump_in(&t, "early");
    }
    Box::new(move || {
        until_server_is_new(&t);
        expect_backups_and_restores(&t, &archive);
        expect_maintenance(&t);
    })
}

pub fn pinned_server() -> Proof {
    let t = Sandbox::new();
    let old_image = t.server_image();
    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub --image").arg(&old_image).ok();
    t.store_data();
    let archive = schedule_and_export(&t);
    Box::new(move || {
        until_server_runs(&t, &old_image);
        expect_backups_and_restores(&t, &archive);
        if is_too_old() {
            expect_no_safeguard(&t)
        } else {
            expect_maintenance(&t)
        }
        until_server_runs(&t, &old_image);
        t.plugin("set photos --unset image").ok();
        until_server_is_new(&t);
        t.plugin("verify photos").ok();
        t.plugin("status photos").ok();
        t.expect_data();
    })
}

/// Returns the schedule's archive.
fn schedule_and_export(t: &Sandbox) -> String {
    create_dump(t, "--to photos --keep 1 --passphrase-file -");
    let archive = archive_of(&t.plugin("schedule run db").json());
    t.plugin("export photos copy").ok();
    archive
}

fn expect_backups_and_restores(t: &Sandbox, old_archive: &str) {
    until_schedule_is_new(t);
    let archive = expect_replaced(&t.plugin("schedule run db").json(), old_archive);
    t.plugin("schedule status db").ok().prints(&archive);
    t.plugin("schedule list").ok().prints("Completed");
    t.plugin("restore db").ok().prints(&archive);
    expect_dump_in(t, "db-restored");

    t.new_key("other", "other");
    t.plugin("add-key photos other.pub").ok();
    t.plugin("connect photos -i other -- borg create ::later -").input("later").ok();
    t.plugin("list").ok().prints("Ready");
    t.plugin("delete photos --yes").ok();
    t.plugin("undelete photos").ok();
    t.expect_data();
}

fn expect_maintenance(t: &Sandbox) {
    for command in ["status", "keys", "doctor", "rollback", "compact", "check", "verify", "unlock"] {
        t.plugin(command).arg("photos").ok();
    }
    t.plugin("export photos copy").ok();
    expect_export(t, &[("first", &Sandbox::data()), ("later", b"later")]);
    t.plugin("set photos --undo-window 7d").ok();
    t.until("UndoWindow", "Undoable");

    let largest = t.segments().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap().0;
    t.harm(&Harm::Flip(50_000).script(largest));
    t.plugin("verify photos").exits(3).prints("fails its checksum");
    let own_flag = format!("-n {}", t.namespace);
    let check = t.plugin("check photos").words(&own_flag).exits(1);
    check.notes("borg has found damage").notes(&own_flag).never_shows("connection");
    t.plugin("repair photos --from copy").ok().prints("Put back");
    t.plugin("check photos").ok();
}

fn expect_no_safeguard(t: &Sandbox) {
    t.until("Verified", "ServerTooOld");
    for command in ["verify photos", "check photos", "compact photos", "rollback photos", "export photos copy"] {
        t.plugin(command).exits(1).notes("image is too old").notes("--unset image");
    }
    t.plugin("status photos").exits(3).prints("image is too old").never_shows("Verify:");
    t.plugin("doctor photos").exits(3).prints("image is too old");
    t.plugin("list").ok().prints("server too old");
    t.plugin("schedule prune db").ok().prints("has not confirmed the compaction");
    for safeguard in ["--undo-window 7d", "--verify-every 1d"] {
        t.plugin("set photos").words(safeguard).exits(1).notes("has no effect");
    }
    t.until("UndoWindow", "ServerTooOld");
}
