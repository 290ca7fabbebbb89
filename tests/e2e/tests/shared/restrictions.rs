//! Keys that are append-only or expire, and what becomes of their sessions.

use borg_e2e::{Sandbox, eventually};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

fn key_row(t: &Sandbox, comment: &str) -> Value {
    t.plugin("keys photos").json()["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["comment"] == comment)
        .unwrap()
        .clone()
}

#[test]
fn a_session_ends_when_its_key_is_narrowed_removed_or_expired() {
    let t = Sandbox::with_data("");
    t.new_key("web", "web");
    t.plugin("add-key photos web.pub").ok();
    for change in ["add-key photos web.pub --append-only", "remove-key photos web"] {
        let backup = t.begin_backup(&["-i", "web"], "cut");
        t.plugin(change).ok();
        eventually("the session has ended", || t.server()["sessions"] == 0);
        backup.finish().0.exited(2);
    }

    let expiry = Timestamp::now() + SignedDuration::from_secs(30);
    t.plugin(&format!("add-key photos web.pub --expires {expiry}")).ok();
    let env = t.plugin("client-config photos -i web").ok().stdout;
    let backup = t.begin_backup(&["-i", "web"], "cut");
    eventually("the session has ended", || t.server()["sessions"] == 0);
    assert!(Timestamp::now().as_second() >= expiry.as_second());
    backup.finish().0.exited(2).notes("This ssh key expires at");

    let login = format!("{env}\neval \"$BORG_RSH borg@photos.{}.svc borg serve\"", t.namespace);
    t.run("sh -c").arg(login).exits(255).notes("Permission denied (publickey)");
    t.borg_as("web", "list").exits(1).notes("expired at").notes("--expires");
    t.plugin("keys photos").ok().prints("expired");
    t.back_up("next", b"no lock is left").ok();
}

#[test]
fn a_borg_servers_lines_carry_over_and_a_key_listed_twice_gets_the_narrower_access() {
    let t = Sandbox::with_data("");
    let [web, guest] = ["web", "guest"].map(|name| t.new_key(name, name));
    let lines = format!(
        "command=\"cd /srv; borg serve --append-only --restrict-to-path /srv/web\",restrict {web}\n\
         expiry-time=\"20990601\",command=\"borg serve\" {guest}\n"
    );
    t.plugin("add-key photos -")
        .input(format!("{lines}from=\"192.0.2.1\" {}", t.own_key()))
        .exits(1)
        .notes("line 3")
        .notes("(from)");
    assert_eq!(t.row()["keyCount"], 1);
    t.plugin("add-key photos -").input(&lines).ok().prints("web (append-only)").notes("confined to a path");
    t.plugin("add-key photos web.pub").ok().prints("Already authorized").prints("remove it first");
    t.patch("borgrepo photos", &json!({"spec": {"authorizedKeys": [t.own_key(), web, guest]}}));
    t.until_ready();

    let before = Timestamp::now().as_second();
    assert_eq!(key_row(&t, "web")["lastUsed"], Value::Null);
    t.borg_as("web", "delete").env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES").exits(2).notes("append-only");
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    t.expect_data();
    let (web, guest) = (key_row(&t, "web"), key_row(&t, "guest"));
    assert!(web["lastUsed"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second() >= before);
    assert_eq!((&web["access"], &guest["access"]), (&json!("AppendOnly"), &json!("Full")));
    assert_eq!((&guest["expires"], &guest["lastUsed"]), (&json!("2099-06-01T00:00:00Z"), &Value::Null));

    t.plugin("remove-key photos -").input(&lines).ok();
    assert_eq!(t.row()["keyCount"], 1);
}

#[test]
fn the_connect_role_can_connect_and_change_nothing() {
    let t = Sandbox::with_data("");
    let kubeconfig = t.account("borg-connect");
    let plugin = |line: &str| t.plugin(line).env("KUBECONFIG", &kubeconfig);
    plugin("connect photos -- list").ok().prints("first");
    plugin("doctor photos").ok();
    for change in ["remove-key photos me@laptop -y", "resize photos 1Gi", "delete photos -y"] {
        plugin(change).exits(1).notes("permission denied");
    }
    for upkeep in ["compact photos -y", "rollback photos", "export photos copy"] {
        plugin(upkeep).exits(1).notes("pods/exec");
    }
}
