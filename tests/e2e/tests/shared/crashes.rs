//! Pods that die, clients that vanish, and tunnels that break.

use std::time::Duration;

use borg_e2e::{Fault, Proxy, Sandbox, eventually, sleep_until};

#[test]
fn after_the_server_is_killed_in_mid_backup_the_next_one_needs_no_help() {
    let t = Sandbox::with_data("");
    let mut backup = t.begin_backup(&[], "interrupted");
    backup.feed(20 << 20);
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos --grace-period=1").ok();
    backup.finish().0.exited(2);

    t.back_up("next", b"next").ok();
    t.kubectl("logs deployment/photos").ok().prints("cleared the locks");
    t.borg("check --verify-data").ok();
    t.expect_data();
}

#[test]
fn a_draining_server_finishes_its_backup_while_the_next_one_waits_for_the_volume() {
    let t = Sandbox::with_data("");
    let backup = t.begin_backup(&[], "drained");
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos --wait=false --grace-period=280").ok();
    let logs = || t.kubectl("logs -l borg.kopf.dev/repository=photos --ignore-errors").output().stdout;
    eventually("the replacement runs beside it", || logs().contains("waiting for another server"));

    let (output, bytes) = backup.finish();
    output.exited(0);
    t.expect_archive("drained", &bytes);
    assert!(!logs().contains("cleared the locks"));
}

#[test]
fn a_vanished_client_frees_its_lock() {
    let t = Sandbox::with_data("");
    let proxy = Proxy::new(&t);
    let backup = t.begin_backup(&proxy.flags(), "abandoned");
    proxy.set(Fault::Swallow);
    t.borg("list").exits(2).notes("lock");

    eventually("the server has ended the session", || t.server()["sessions"] == 0);
    // Wait for the disconnected client to exit, because it still locks this machine's borg cache.
    backup.finish().0.exited(2);
    t.back_up("next", b"next").ok();
    t.expect_data();
}

#[test]
fn a_quiet_session_survives_a_proxy_that_cuts_idle_connections() {
    let t = Sandbox::with_data("");
    let proxy = Proxy::new(&t);
    proxy.set(Fault::CutIdle(Duration::from_secs(60)));
    let backup = t.begin_backup(&proxy.flags(), "quiet");
    sleep_until(jiff::Timestamp::now() + Duration::from_secs(75));
    let (output, bytes) = backup.finish();
    output.exited(0);
    t.expect_archive("quiet", &bytes);
}

#[test]
fn a_broken_tunnel_ends_the_command_and_leaves_no_process() {
    let t = Sandbox::with_data("");
    let proxy = Proxy::new(&t);
    let has_processes = || t.run("pgrep -f").arg(format!("tunnel photos.*{}", t.namespace)).succeeds();
    for transport in ["--transport=port-forward", "--transport=proxy"] {
        proxy.set(Fault::None);
        let backup = t.begin_backup(&[&proxy.flags()[..], &[transport]].concat(), "broken");
        assert!(has_processes());

        proxy.set(Fault::CutAll);
        eventually("ssh and the tunnel have ended", || !has_processes());
        backup.finish().0.exited(2);
    }
    t.back_up("next", b"next").ok();
    t.expect_data();
}

#[test]
fn two_servers_never_write_at_once_where_flock_does_not_reach_across_nodes() {
    let t = Sandbox::with_data("");
    let backup = t.begin_backup(&[], "drained");
    // The next server then locks a file of its own, as it would on another node.
    t.on_server("rm /data/.borg-server.lock").ok();
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos --wait=false --grace-period=280").ok();
    let logs = || t.kubectl("logs -l borg.kopf.dev/repository=photos --ignore-errors").output().stdout;
    eventually("the replacement waits", || logs().contains("on another node to release the volume"));
    sleep_until(jiff::Timestamp::now() + Duration::from_secs(25));
    assert!(!logs().contains("did not release"));
    let (output, bytes) = backup.finish();
    output.exited(0);
    t.expect_archive("drained", &bytes);
    assert!(!logs().contains("cleared the locks"));

    // A server that was cut off, and finds that another has taken the lease, ends its sessions at once.
    let backup = t.begin_backup(&[], "fenced");
    t.on_server("cd /data; mv .borg-server.lease-v1.* .borg-server.lease-v1.other").output();
    eventually("it starts again and takes the abandoned lease", || logs().contains("did not release"));
    backup.finish().0.exited(2);
    t.borg("check --verify-data").ok();
}
