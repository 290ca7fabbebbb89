//! Clients that do not go through `connect`, with their set-up as `client-config` prints it.

use std::env;

use borg_e2e::{Run, Sandbox, eventually, setting};
use serde_json::json;

/// As cron would run it: with neither the plugin on PATH nor a kubeconfig.
fn pasted(t: &Sandbox, setup: &str, script: &str) -> Run {
    t.run("sh -ec")
        .arg(format!("{setup}\n{script}"))
        .env("KUBECONFIG", "/absent")
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
}

fn login(t: &Sandbox, ssh: &str) -> String {
    format!("eval \"{ssh} borg@photos.{}.svc borg --version serve\"", t.namespace)
}

#[test]
fn every_set_up_works_as_pasted() {
    let t = Sandbox::with_data("");
    let config = |client: &str| t.plugin("client-config photos --for").arg(client).ok().stdout;
    let env = config("env");
    pasted(&t, &env, "borg list").ok().prints("first");
    let forged = env.replace(t.host_key().split(' ').nth(1).unwrap(), t.own_key().split(' ').nth(1).unwrap());
    pasted(&t, &forged, &login(&t, "$BORG_RSH")).exits(255).notes("Host key verification failed");

    for client in ["ssh", "vorta"] {
        t.write("ssh_config", format!("Host other\n  User nobody{}", config(client)));
        let url = config(client).split_whitespace().find(|word| word.starts_with("ssh://")).unwrap().to_owned();
        pasted(&t, "", &format!("BORG_RSH='ssh -F ssh_config' borg list {url}")).ok().prints("first");
    }

    let pod = config("pod");
    let steps: Vec<&str> = pod.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
    t.run("sh -ec").arg(steps.join("\n")).ok();
    t.kubectl("apply -f -").input(&pod).ok();
    eventually("the pod has ended", || {
        ["Succeeded", "Failed"].contains(&t.get("pod photos-client")["status"]["phase"].as_str().unwrap())
    });
    assert_eq!(t.kubectl("logs photos-client").ok().prints("first").stdout.lines().count(), 1);
}

#[test]
fn plain_borgmatic_works_from_cron_in_old_and_new_versions_and_prunes_only_its_own() {
    let t = Sandbox::with_data("");
    // Vorta names its archives so, and borgmatic would too by default.
    t.back_up("{hostname}-2020", b"another client's").ok();
    let (usual, newer) = (env::var("PATH").unwrap(), setting("BORG_E2E_NEWER_CLIENTS"));
    for path in [usual.clone(), format!("{newer}:{usual}")] {
        let printed = t.plugin("client-config photos --for borgmatic -i .ssh/id_ed25519").env("PATH", &path);
        t.write(".config/borgmatic/config.yaml", printed.ok().stdout);
        let borgmatic = t.run("sh -c").arg("command -v borgmatic").env("PATH", &path).ok().stdout;
        pasted(&t, "", &borgmatic).ok();
    }
    t.borg("list --short").ok().prints("first").prints("-2020").prints("borgmatic-");
    assert!(t.read(".config/borgmatic/config.yaml").contains(&format!("{newer}/borg")));

    // Borg 1.4 and 1.2 read each other's archives.
    let with_newer = |line: &str| t.borg(line).env("PATH", format!("{newer}:{usual}"));
    with_newer("--version").ok().prints("borg 1.4");
    with_newer("create ::newer -").input("from 1.4").ok();
    t.expect_archive("newer", b"from 1.4");
    with_newer("extract --dry-run ::first").ok();
}

#[test]
fn an_exposed_repository_is_reached_from_outside_and_never_on_port_22() {
    let t = Sandbox::with_data("--expose loadbalancer --source-range 0.0.0.0/0");
    let service = || t.get("service photos-external");
    let outside = || {
        t.until("Exposed", "HasAddress");
        let env = t.plugin("client-config photos").ok().never_shows("ProxyCommand").stdout;
        eventually("the route is in place", || {
            pasted(&t, &env, &login(&t, "$BORG_RSH -o ConnectTimeout=2")).succeeds()
        });
        pasted(&t, &env, "borg list").ok().prints("first").never_shows("previously located");
    };
    outside();
    let spec = service()["spec"].take();
    // A node port would let in what the source ranges keep out.
    assert!(spec["ports"][0]["nodePort"].is_null());
    assert_eq!((spec["ports"].as_array().unwrap().len(), &spec["ports"][0]["port"]), (1, &json!(2222)));
    assert_eq!(
        (&spec["loadBalancerSourceRanges"], &t.get("service photos")["spec"]["type"]),
        (&json!(["0.0.0.0/0"]), &json!("ClusterIP"))
    );

    let change = |settings| t.patch("borgrepo photos", &json!({"spec": {"service": settings}}));
    change(json!({"type": "NodePort", "loadBalancerSourceRanges": null, "annotations": {"mine": "yes"}}));
    outside();
    assert_eq!(t.resource()["status"]["external"]["port"], service()["spec"]["ports"][0]["nodePort"]);
    assert_eq!(service()["metadata"]["annotations"]["mine"], "yes");

    change(json!({"nodePort": 22}));
    assert!(t.until("Exposed", "WriteRefused").contains("valid range"));
    t.until_ready();
    change(json!({"nodePort": null, "annotations": null, "externalHost": "backup.example"}));
    assert!(t.until("Exposed", "HasAddress").contains("backup.example:"));
    assert!(service()["metadata"]["annotations"]["mine"].is_null());

    change(json!(null));
    t.until_gone("service photos-external");
    change(json!({"type": "NodePort"}));
    t.until("Exposed", "HasAddress");
    t.plugin("delete photos --yes").ok();
    t.plugin("purge photos --yes").ok();
    assert!(!t.has("service photos-external"));
}
