//! The manifests in deploy/examples/, against a real PostgreSQL and a real etcd.

use borg_e2e::{Sandbox, eventually, project_file, setting};
use serde_json::{Value, json};

fn database_pod(t: &Sandbox, volume: &Value, script: &str) -> Value {
    let mut spec = t.pod_spec(1000, volume, script);
    spec["containers"][0]["image"] = json!(setting("BORG_E2E_DATABASE_IMAGE"));
    spec
}

fn serve(t: &Sandbox, name: &str, port: u16, volume: &Value, script: &str) {
    let metadata = json!({"name": name, "labels": {"app": name}});
    t.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": database_pod(t, volume, script)}));
    t.kubectl(&format!("expose pod {name} --port {port}")).ok();
}

/// Applies the example, runs it, restores its archive, and returns what `script` prints in the restored PVC.
fn round_trip(t: &Sandbox, file: &str, script: &str) -> String {
    let mut example: Value = serde_saphyr::from_str(&project_file(file)).unwrap();
    example["spec"]["source"]["dump"]["image"] = json!(setting("BORG_E2E_DATABASE_IMAGE"));
    example["spec"]["suspend"] = json!(true);
    t.apply(&example);
    let name = example["metadata"]["name"].as_str().unwrap();
    t.plugin("schedule run").arg(name).ok();
    assert!(t.get(&format!("cronjob {name}")).to_string().contains(r#""emptyDir":{"sizeLimit":"10Gi"}"#));
    t.plugin("restore").arg(name).ok();
    t.run_pod(database_pod(t, &json!({"persistentVolumeClaim": {"claimName": format!("{name}-restored")}}), script))
}

#[test]
fn postgresql_and_etcd_are_dumped_restored_and_queried() {
    let t = Sandbox::new();
    t.plugin("create main --storage 256Mi").ok();
    t.kubectl("create secret generic borg-passphrase --from-literal=passphrase=horse").ok();

    let start = "initdb -N -A trust -U shop -D /tmp/db >/dev/null; echo 'host all all all trust' >> /tmp/db/pg_hba.conf
        pg_ctl -s -w -D /tmp/db -l /tmp/log -o '-k /tmp -h 0.0.0.0' start; export PGHOST=/tmp PGUSER=shop PGDATABASE=postgres";
    let fill = "psql -c 'create table orders as select generate_series(1, 1000) as n'; exec sleep 9999";
    serve(&t, "postgres", 5432, &json!({"emptyDir": {}}), &format!("{start}; {fill}"));
    let login = "--from-literal=PGHOST=postgres --from-literal=PGUSER=shop --from-literal=PGDATABASE=postgres";
    t.kubectl("create secret generic postgres-login").words(login).ok();

    let subject = "-subj /CN=etcd -addext subjectAltName=DNS:etcd,DNS:localhost";
    t.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt")
        .words(subject)
        .ok();
    t.kubectl("create secret generic etcd-client --from-file=tls.key --from-file=tls.crt --from-file=ca.crt=tls.crt")
        .ok();
    let etcd =
        "etcd --data-dir /tmp/db --listen-client-urls https://0.0.0.0:2379 --advertise-client-urls https://etcd:2379 \
        --cert-file /mnt/tls.crt --key-file /mnt/tls.key --client-cert-auth --trusted-ca-file /mnt/ca.crt 2>/dev/null &
        until etcdctl --endpoints https://localhost:2379 --cacert /mnt/ca.crt --cert /mnt/tls.crt --key /mnt/tls.key \
        put greeting hello; do sleep 1; done; exec sleep 9999";
    serve(&t, "etcd", 2379, &json!({"secret": {"secretName": "etcd-client"}}), etcd);
    for (pod, sign) in [("postgres", "SELECT 1000"), ("etcd", "OK\n")] {
        eventually("the database is filled", || t.kubectl("logs").arg(pod).output().stdout.contains(sign));
    }

    let query =
        format!("{start}; pg_restore --dbname postgres /mnt/database.dump; psql -tAc 'select sum(n) from orders'");
    assert_eq!(round_trip(&t, "deploy/examples/postgresql.yaml", &query), "500500\n");
    let query =
        "{ etcdutl snapshot restore /mnt/snapshot.db --data-dir /tmp/db; etcd --data-dir /tmp/db & } >/dev/null 2>&1
        etcdctl --command-timeout 60s get greeting --print-value-only 2>/dev/null";
    assert_eq!(round_trip(&t, "deploy/examples/etcd.yaml", query), "hello\n");
}
