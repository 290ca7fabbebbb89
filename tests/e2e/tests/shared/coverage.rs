//! `coverage` and `schedule create` report success only while a restore would work.

use borg_e2e::{Sandbox, eventually, never_soon};
use serde_json::json;

#[test]
fn a_pvc_is_covered_only_while_its_repository_is_well_and_has_its_backup() {
    let t = Sandbox::with_data("");
    t.start_app("echo one > file");
    t.schedule_data("");
    let before = t.last_transaction();
    t.advised(&t.plugin("coverage").exits(3).prints("NoBackupYet").stderr, "schedule run").ok();
    t.plugin("coverage").ok();

    t.plugin(&format!("rollback photos --yes --to {before}")).ok();
    let message = t.until_condition("borgschedule db", "BackedUp", "NoArchive");
    t.plugin("coverage").exits(3).notes("rollback");
    t.advised(&message, "schedule run").ok();
    t.plugin("coverage").ok();

    t.patch("borgrepo photos", &json!({"spec": {"deletion": {"resource": "Remove"}}}));
    t.plugin("delete photos --yes").ok().prints(&format!("{}/db", t.namespace));
    let (message, purge) =
        (t.until_condition("borgschedule db", "DestinationDeleted", "InGracePeriod"), t.purge_time());
    t.run_schedule();
    t.plugin("coverage").exits(3).notes("is deleted");
    eventually("the backup has postponed the purge", || t.purge_time() > purge);
    t.advised(&message, "undelete").ok();
    eventually("the PVC is covered", || t.plugin("coverage").succeeds());
}

#[test]
fn schedules_in_several_namespaces_generate_one_passphrase() {
    let (owner, tenants) = (Sandbox::with_repository(""), [(); 3].map(|()| Sandbox::new()));
    for tenant in &tenants {
        owner.plugin("set photos --allow-namespace").arg(&tenant.namespace).ok();
    }
    let create = |tenant: &Sandbox| {
        let flags = format!("--to {}/photos --dump-image {} --cron", owner.namespace, owner.server_image());
        tenant.plugin("schedule create db").words(&flags).arg(never_soon()).words("-- true")
    };
    let racing = [&tenants[0], &tenants[1]].map(|tenant| create(tenant).spawn());
    let winners = racing.map(|process| process.wait().stderr.contains("holds a new passphrase"));
    if winners == [false; 2] {
        create(&tenants[0]).ok();
    }
    create(&tenants[2]).exits(1).notes("already chosen its passphrase").notes("--passphrase-file");
    for object in ["secret db-borg", "borgschedule db"] {
        assert_eq!(tenants.iter().filter(|tenant| tenant.has(object)).count(), 1, "{object}");
    }
}
