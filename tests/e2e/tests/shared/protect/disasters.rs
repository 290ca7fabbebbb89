//! A whole application comes back with one command.

use std::{thread, time::Duration};

use borg_e2e::{ACCESS_KEY, S3, SECRET_KEY, Sandbox, eventually, never_soon, shell_blocks};
use jiff::Timestamp;
use serde_json::json;

use super::{
    InUsualPlace,
    application::{Application, identities},
    named,
};

#[test]
fn an_application_is_rehearsed_and_then_survives_the_loss_of_everything() {
    let (home, t, copy, s3) = (Sandbox::new(), Sandbox::new(), Sandbox::new(), S3::minio_with_tls());
    let (application, name) = (Application::install(&t), &t.namespace);
    let before = application.state();
    t.write(
        "s3.env",
        format!("export AWS_ACCESS_KEY_ID={ACCESS_KEY}\r\nexport AWS_SECRET_ACCESS_KEY='{SECRET_KEY}'\r\n"),
    );
    let bucket = format!("--endpoint {} --credentials-file s3.env --ca-file {}", s3.endpoint, s3.authority().display());
    let protected = t.protect(&home, &format!("{name} --storage 128Mi --offsite s3://locked/prod {bucket}")).ok();
    protected.prints("its objects and 3 PVCs").notes("Role.rbac.authorization.k8s.io").never_shows(SECRET_KEY);
    t.plugin("offsite list s3://locked").words(&bucket).ok().notes(&format!("s3://locked/prod/{name}"));
    eventually("an auditor sees the lock", || {
        let report: serde_json::Value = serde_json::from_str(&t.plugin("coverage -o json").output().stdout).unwrap();
        let row = named(&report["items"], "uploads");
        row["schedule"] == "volumes/uploads" && row["lastSuccess"].is_string() && row["lockedUntil"].is_string()
    });

    let traces = || {
        let commits = home.plugin("rollback").arg(name).json()["items"].as_array().unwrap().len();
        (commits, s3.versions("locked").len(), home.get(&format!("borgrepo {name}"))["spec"].take())
    };
    let untouched = traces();
    t.recover("--into").arg(&copy.namespace).ok().prints("--start");
    assert_eq!(traces(), untouched);
    let outward = copy.kubectl("get -o name ingress,cronjob,borgschedule").arg("--ignore-not-found").ok().stdout;
    assert_eq!(outward + &copy.kubectl("get -o jsonpath={..nodePort} service").ok().stdout, "");
    assert_eq!(copy.kubectl("get -o jsonpath={.items[*].spec.replicas} deployment,statefulset").ok().stdout, "0 0");
    assert!(!copy.has("secret borg-passphrase"));
    t.recover("--start --into").arg(&copy.namespace).ok();
    assert_eq!(json!(identities(&copy)), before["identities"]);
    drop(copy);

    let archives = t.plugin("archives").json()["items"].as_array().unwrap().len();
    t.delete_namespace();
    home.plugin(&format!("delete {name} --yes")).ok();
    home.plugin(&format!("purge {name} --yes")).ok();
    home.delete_namespace();
    t.kubectl(&format!("delete secret -n borg-system -l borg.kopf.dev/passphrase-copy={name}")).ok();
    t.recover("").exits(2).notes("--credentials-file");
    t.write("wrong.env", format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY=wrong\n"));
    t.recover("--credentials-file wrong.env")
        .exits(1)
        .notes("does not accept the credentials")
        .never_shows("--storage");
    t.recover("--credentials-file wrong.env --storage 128Mi").exits(1).notes("does not accept the credentials");
    t.recover("--credentials-file s3.env").ok().prints("Recovered the namespace").never_shows("hush-hush");
    assert_eq!(application.state(), before);
    application.helm("upgrade").words("--set history=2").ok();
    assert_eq!(t.get("secret web")["data"], before["secrets"][0]);

    t.plugin("protect").arg(name).ok();
    let after = t.plugin("archives").json()["items"].take();
    assert_eq!(after.as_array().unwrap().len(), 2 * archives);
    assert!(after.as_array().unwrap().iter().all(|archive| archive["heldUntil"].is_null()), "{after}");
    t.plugin("coverage").ok().prints("has an off-site copy");
}

#[test]
fn an_earlier_state_comes_back_however_often_recover_is_killed() {
    let t = Sandbox::new();
    let guide = shell_blocks("docs/guides/back-up-applications.md", "## Protect a namespace")
        + &shell_blocks("docs/guides/restore.md", "## Recover a namespace");
    let guide = guide.replace("shop", &t.namespace);
    let [protect, coverage, recover] = Vec::from_iter(guide.lines())[..] else { panic!("{guide}") };
    assert_eq!(
        shell_blocks("README.md", "## Back up a namespace").replace("shop", &t.namespace),
        format!("{protect}\n{recover}\n")
    );
    let pod = t.pod_spec(
        1000,
        &json!({"persistentVolumeClaim": {"claimName": "data"}}),
        "cp /mnt/name /tmp/seen; exec sleep 9999",
    );
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    t.fill_claims(&["data".to_owned()]);
    t.apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}}));
    t.kubectl("create secret generic key --from-literal=key=first").ok();
    t.kubectl("rollout status deployment/web").ok();
    let _repository = InUsualPlace(&t);
    t.as_printed(protect).ok().prints("no off-site copy");
    t.as_printed(&format!("{protect} --cron '{}'", never_soon())).ok();
    assert_eq!(t.get("borgschedule volumes")["spec"]["schedule"], never_soon());
    eventually("everything is covered", || t.as_printed(coverage).succeeds());
    let (first, key) = (Timestamp::now(), t.get("secret key")["data"].take());
    t.kubectl("exec deployment/web -- sh -c").arg("echo later > /mnt/name").ok();
    t.patch("secret key", &json!({"stringData": {"key": "later"}}));
    t.plugin("schedule run data").ok().never_shows("schedule volumes-data-");
    t.plugin("schedule run objects").ok();
    t.delete_namespace();
    t.plugin(&format!("delete {} -n borg-backups --yes", t.namespace)).ok();

    let flags = format!("--before {first}");
    t.recover(&flags).arg("--dry-run").ok().prints("would be undeleted");
    let seed = fastrand::u64(..);
    let mut random = fastrand::Rng::with_seed(seed);
    println!("seed {seed}");
    for moment in ["Undeleted", "To bring back", "Created the PVC"] {
        let attempt = t.recover(&flags).spawn();
        attempt.note_with(moment);
        // Only the last attempt may get as far as to create the PVC.
        thread::sleep(Duration::from_millis(random.u64(..if moment == "Created the PVC" { 4000 } else { 700 })));
    }
    t.as_printed(&format!("{recover} {flags}")).ok();
    t.kubectl("rollout status deployment/web").ok();
    eventually("the pod has seen its data", || {
        t.kubectl("exec deployment/web -- cat /tmp/seen").output().stdout == "data\n"
    });
    assert_eq!(t.get("secret key")["data"], key);
    assert!(t.get("borgschedule objects")["spec"]["suspend"].is_null() && !t.has("borgschedule borg-recover"));

    // Someone makes the namespace again, with another key, and backs that up in place of recovering it.
    t.delete_namespace();
    t.create_namespace();
    t.kubectl("create secret generic key --from-literal=key=generated").ok();
    t.as_printed(protect).exits(1).notes(recover);
    t.as_printed(&format!("{protect} --start-empty --cron '{}'", never_soon())).ok().notes("is held");
    let doubt = t.as_printed(recover).exits(1).notes("Choose one yourself").stderr;
    let earlier = doubt.split_whitespace().skip_while(|word| *word != "--archive").nth(1).unwrap();
    let recovered = t.recover("--archive").arg(earlier).exits(1).prints("other values than in the backup");
    t.advised(&recovered.stdout, "replace").ok();
    t.kubectl("get secret key -o").arg("go-template={{.data.key | base64decode}}").ok().prints("later");
}
