//! Schedules that were created and run with the released version.

use borg_e2e::Sandbox;
use serde_json::json;

use crate::{
    Proof,
    versions::{until_schedule_is_new, until_server_is_new},
    workload::{DIGEST, archive_of, create_dump, create_schedule, expect_dump_in, expect_replaced},
};

pub fn of_a_claim() -> Proof {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir files; seq 40000 > files/one; seq 7 50000 > files/two");
    create_schedule(&t, "--claim data --to photos --keep 1 --passphrase-file -").input("correct horse").ok();
    let (whole, digest) = (archive_of(&t.plugin("schedule run db").json()), t.in_app(DIGEST).ok().stdout);
    t.in_app("seq 9 > files/three; touch files/secret; chmod 0 files/secret").ok();
    t.plugin("schedule run db").exits(1);
    let partial = archive_of(&t.until_run_ends(1));
    assert!(partial.ends_with(".partial"), "{partial}");
    Box::new(move || {
        until_server_is_new(&t);
        until_schedule_is_new(&t);
        assert_eq!(t.runs().iter().map(archive_of).collect::<Vec<_>>(), [&*whole, &*partial]);
        t.plugin("archives db").ok().prints(&whole).prints(&partial);
        assert!(t.get("borgschedule db")["status"]["lastSuccess"].is_string());
        t.plugin("restore db").ok().prints(&whole).never_shows(&partial);
        assert_eq!(t.in_claim("db-restored", DIGEST), digest);

        let digest = t.in_app(&format!("chmod 600 files/secret; {DIGEST}")).ok().stdout;
        let newest = expect_replaced(&t.plugin("schedule run db").json(), &whole);
        t.borg(&format!("extract ::{newest}")).ok();
        assert_eq!(t.run("sh -ec").arg(DIGEST).ok().stdout, digest);
        assert_eq!(t.archives(), [partial, newest]);
        t.plugin("schedule status db").ok();
    })
}

pub fn in_another_namespace() -> Proof {
    let (owner, shop) = (Sandbox::with_data(""), Sandbox::new());
    owner.patch("borgrepo photos", &json!({"spec": {"allowedNamespaces": [shop.namespace]}}));
    create_dump(&shop, &format!("--to {}/photos --keep 1 --passphrase-file -", owner.namespace));
    let old = archive_of(&shop.plugin("schedule run db").json());
    Box::new(move || {
        until_server_is_new(&owner);
        until_schedule_is_new(&shop);
        shop.until_condition("borgschedule db", "BackedUp", "RunCompleted");
        shop.plugin("restore db").ok().prints(&old);
        expect_dump_in(&shop, "db-restored");

        shop.kubectl("create job by-the-clock --from cronjob/db").ok();
        let newest = expect_replaced(&shop.until_run_ends(1), &old);
        assert_eq!(owner.archives(), ["first", &newest]);
        owner.plugin("keys photos").ok().prints(&format!("schedule {}/db", shop.namespace)).prints("AppendOnly");
    })
}

/// No run follows the upgrade, so the operator has to copy the passphrase from the objects that the release created.
pub fn with_a_generated_passphrase() -> Proof {
    let t = Sandbox::with_repository("");
    create_dump(&t, "--to photos");
    let archive = archive_of(&t.plugin("schedule run db").json());
    Box::new(move || {
        until_server_is_new(&t);
        until_schedule_is_new(&t);
        t.kubectl("delete namespace").arg(&t.namespace).ok();
        t.plugin("undelete photos").ok();
        assert!(!t.has("secret db-borg"));
        t.plugin("restore db --from photos").ok().prints(&archive);
        expect_dump_in(&t, "db-restored");
    })
}
