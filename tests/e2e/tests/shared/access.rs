//! What a key can and cannot do.

use borg_e2e::{Run, Sandbox, eventually};

/// Runs ssh as borg would, with `options` ahead of the plugin's so that they win.
fn ssh(t: &Sandbox, options: &str, command: &str) -> Run {
    let script = format!("eval \"ssh {options} ${{BORG_RSH#ssh}} borg@photos.{}.svc {command}\"", t.namespace);
    t.plugin("connect photos -- sh -c").arg(script)
}

#[test]
fn an_authorized_key_gets_borg_on_its_repository_and_nothing_else() {
    let t = Sandbox::with_data("");
    ssh(&t, "", "").exits(1).notes("`borg serve` and nothing else");
    ssh(&t, "", "id").exits(1).never_shows("uid=");
    assert!(!ssh(&t, "", "'borg serve; id'").output().never_shows("uid=").status.success());
    ssh(&t, "-tt", "").exits(255).notes("PTY allocation request failed");
    ssh(&t, "-s", "sftp").exits(255).notes("subsystem request failed");
    ssh(&t, "-W localhost:8080", "").exits(255).notes("administratively prohibited");
    let remote_forward = "-N -o ClearAllForwardings=no -o ExitOnForwardFailure=yes -R 9999:localhost:9";
    ssh(&t, remote_forward, "").exits(255).notes("remote port forwarding failed");
    ssh(&t, "", "borg serve --rest --backend FILE:/data/photos").exits(1).notes("Borg 2");

    for path in ["/data/other", "/data/photos/inner", "/tmp/other", "/data/photos/../other"] {
        let url = format!("ssh://borg@photos.{}.svc{path}", t.namespace);
        t.borg("init --encryption=none").arg(url).exits(2).notes("not allowed");
    }
    t.expect_data();
}

#[test]
fn an_unknown_key_gets_nothing_and_locks_nobody_out() {
    let t = Sandbox::with_data("");
    t.new_key("stranger", "stranger");
    let tunnel = t.plugin("connect photos --port 0").spawn();
    let url = tunnel.line_with("ssh://");
    let port = url.split([':', '/']).nth(4).unwrap();
    t.write("known_hosts", format!("[localhost]:{port} {}", t.host_key()));
    for _ in 0..10 {
        let ssh = "ssh -F /dev/null -i stranger -o IdentitiesOnly=yes -o UserKnownHostsFile=known_hosts";
        t.run(&format!("{ssh} -p {port} borg@localhost borg serve")).exits(255).notes("Permission denied (publickey)");
    }
    t.expect_data();
}

#[test]
fn a_server_with_another_host_key_is_refused() {
    let t = Sandbox::with_data("");
    let first_key = t.host_key();
    t.plugin("connect photos -- sh -c").arg("printf %s \"$BORG_RSH\" > rsh").ok();

    t.kubectl("delete secret photos").ok();
    eventually("the server has a new host key", || t.server()["hostKey"].as_str().is_some_and(|key| key != first_key));
    t.until_ready();

    let pinned_to_first = format!("{} borg@photos.{}.svc borg serve", t.read("rsh"), t.namespace);
    t.run("sh -c").arg(pinned_to_first).exits(255).notes("Host key verification failed");
    t.expect_data();
}
