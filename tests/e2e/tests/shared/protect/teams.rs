//! A platform team protects the namespaces of its tenants.

use borg_e2e::{Sandbox, eventually};
use serde_json::Value;

use super::named;

#[test]
fn each_selected_namespace_gets_backups_that_no_other_can_reach() {
    let (home, tenants) = (Sandbox::new(), [(); 4].map(|()| Sandbox::new()));
    let ([first, second, _, last], label) = (&tenants, format!("team={}", home.namespace));
    let select = |tenant: &Sandbox| tenant.kubectl("label namespace").arg(&tenant.namespace).arg(&label).ok();
    for tenant in [first, second, last] {
        tenant.fill_claims(&["data".to_owned()]);
    }
    tenants[..3].iter().for_each(|tenant| drop(select(tenant)));
    let protect = |flags: &str| {
        home.plugin(&format!("protect --namespace-selector {label} --in {} --storage 128Mi {flags}", home.namespace))
    };
    let planned = borg_e2e::documents(&protect("--dry-run -o yaml").ok().stdout);
    let times = std::collections::BTreeSet::from_iter(
        planned.iter().filter_map(|manifest| manifest["spec"]["schedule"].as_str()),
    );
    assert_eq!(times.len(), 3);
    let protect = || protect("--cron").arg(borg_e2e::never_soon()).json()["items"].take();
    let archives = |outcomes: &Value| {
        outcomes.as_array().unwrap().iter().map(|one| one["archives"].as_array().unwrap().len()).sum::<usize>()
    };
    let outcomes = protect();
    assert_eq!(archives(&outcomes), 5);

    let overview = home.plugin("coverage -A").exits(3).stdout;
    let position = |tenant: &Sandbox| overview.lines().position(|line| line.starts_with(&tenant.namespace)).unwrap();
    assert!(position(last) < position(first) && overview.trim_end().ends_with("attention."), "{overview}");
    let report: Value = serde_json::from_str(&home.plugin("coverage -A -o json").exits(3).stdout).unwrap();
    assert_eq!(
        [first, last].map(|tenant| named(&report["namespaces"], &tenant.namespace)["state"].clone()),
        ["Covered", "Uncovered"]
    );
    assert_eq!([first, last].map(|tenant| tenant.metric("borg_claim_scheduled", "data").unwrap()), ["1", "0"]);

    select(last);
    let again = protect();
    assert_eq!(archives(&again), 7);
    assert!(outcomes.as_array().unwrap().iter().all(|earlier| again.as_array().unwrap().contains(earlier)), "{again}");
    tenants[2].plugin("coverage").ok();
    tenants[2].fill_claims(&["late".to_owned()]);
    eventually("a later PVC has a schedule", || {
        tenants[2].metric("borg_claim_scheduled", "late").as_deref() == Some("1")
    });

    assert_ne!(first.get("secret borg-passphrase")["data"], second.get("secret borg-passphrase")["data"]);
    let (admin, foreign) = (first.account("admin"), format!("{}/{}", home.namespace, second.namespace));
    let as_tenant = |arguments: &str| first.plugin(arguments).env("KUBECONFIG", &admin).input("a guess");
    as_tenant(&format!("archives --from {foreign} --passphrase-file -")).exits(1).notes("allowedNamespaces");
    as_tenant(&format!("schedule set objects --to {foreign}")).exits(1).notes("allowedNamespaces");
    // An administrator who runs the command again must not hand the other repository over.
    home.plugin("protect --in").arg(&home.namespace).arg(&first.namespace).exits(1).notes("is not for this namespace");
}
