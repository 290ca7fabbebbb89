//! `connect`: the command's streams and signals, identities, flags, and `--port`.

use std::{
    env, fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::ExitStatusExt,
    },
};

use borg_e2e::{Sandbox, Terminal, eventually};
use serde_json::json;

#[test]
fn streams_signals_exit_codes_and_the_terminal_pass_through() {
    let t = Sandbox::with_data("");
    let output = t.plugin("connect photos -- sh -c").arg("cat; echo err >&2; exit 42").input("in\x1b[0m").exits(42);
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("in\x1b[0m", "err\n"));
    t.plugin("connect photos -- list --short").ok().prints("first");
    t.plugin("connect photos -- info ::absent").exits(2);
    t.plugin("connect photos").env("SHELL", "sh").input("borg list --short; exit 7").exits(7).prints("first");

    let sleeper = t.plugin("connect photos -- sh -c").arg("echo started; exec sleep 600").spawn();
    sleeper.line_with("started");
    sleeper.signal("TERM");
    assert_eq!(sleeper.wait().status.signal(), Some(15));

    let terminal = Terminal::new(&t);
    terminal.enter("env -u BORG_PASSPHRASE kubectl borg connect photos -- list; echo code=$?");
    terminal.until_shown("Enter passphrase");
    terminal.enter("correct horse");
    terminal.until_shown("code=0");
    assert!(terminal.screen().contains("first") && !terminal.screen().contains("horse"));
}

#[test]
fn the_authorized_identity_is_found_among_many() {
    let t = Sandbox::with_data("");
    let socket = env::temp_dir().join(format!("{}.agent", t.namespace));
    let agent = t.run("ssh-agent -D -a").arg(&socket).spawn();
    eventually("the agent listens", || socket.exists());
    // Without this, the keys of whoever runs the tests would be counted too.
    let path = t.configure_ssh("IdentityFile /absent\n");
    let list = || t.plugin("connect photos -- list").env("PATH", &path).env("SSH_AUTH_SOCK", &socket);
    for number in 0..40 {
        t.new_key(&format!("other{number}"), "other");
        t.run(&format!("ssh-add other{number}")).env("SSH_AUTH_SOCK", &socket).ok();
    }

    fs::rename(t.path(".ssh/id_ed25519"), t.path(".ssh/an \"odd\" name")).unwrap();
    fs::remove_file(t.path(".ssh/id_ed25519.pub")).unwrap();
    list().ok().prints("first");

    fs::rename(t.path(".ssh/an \"odd\" name"), t.path("away")).unwrap();
    list().exits(1).notes("none of your 40 keys").notes("kubectl borg add-key photos");
    t.plugin("connect photos -i other1 -- list").exits(1).notes("is not authorized");
    t.plugin("connect photos -- list").env("PATH", &path).exits(1).notes("ssh-keygen");

    t.run("ssh-add away").env("SSH_AUTH_SOCK", &socket).ok();
    fs::remove_file(t.path("away")).unwrap();
    list().ok().prints("first");
    agent.signal("TERM");
    agent.wait();
}

#[test]
fn missing_and_unsuitable_programs_are_named() {
    let t = Sandbox::with_repository("");
    let plugin = t.locate("kubectl-borg");
    let connect = |command: &str| t.run(&format!("{plugin} connect photos -- {command}")).env("PATH", t.path("bin"));
    fs::create_dir(t.path("bin")).unwrap();

    connect("list").exits(1).notes("ssh is not installed");
    symlink(t.locate("ssh"), t.path("bin/ssh")).unwrap();
    connect("list").exits(1).notes("borg is not installed");
    connect("borgmatic").exits(1).notes("borgmatic is neither a program");
    t.write("bin/borg", "#!/bin/sh\necho borg 2.0.0b22\n");
    fs::set_permissions(t.path("bin/borg"), fs::Permissions::from_mode(0o755)).unwrap();
    connect("borg list").exits(1).notes("Borg 2 uses a different repository format");
}

#[test]
fn connection_flags_reach_the_tunnel() {
    let t = Sandbox::with_data("");
    let context = "my 'other' context $HOME 100%";
    t.kubeconfig_with("a folder/kube config", |kubeconfig| {
        let mut real = kubeconfig["contexts"][0].clone();
        real["name"] = json!(context);
        real["context"]["namespace"] = json!("default");
        kubeconfig["contexts"] = json!([real]);
        kubeconfig["current-context"] = json!("absent");
    });
    let connect = || {
        let plugin = t.plugin("connect photos -n").arg(&t.namespace).env("KUBECONFIG", "/absent");
        plugin.arg("--kubeconfig").arg("a folder/kube config").arg("--context").arg(context)
    };
    connect().words("-- sh -c").arg("cd / && borg list").ok().prints("first");

    // `view` may read everything that connect needs, but may not open the tunnel.
    t.kubectl("create rolebinding viewer --clusterrole=view --user=viewer").ok();
    connect()
        .words("--as viewer --transport port-forward -- list")
        .exits(1)
        .notes("\"viewer\" cannot")
        .notes("pods/portforward");
}

#[test]
fn a_local_port_outlives_the_pod() {
    let t = Sandbox::with_repository("");
    let tunnel = t.plugin("connect photos --port 0").spawn();
    let url = tunnel.line_with("ssh://");
    let port = url.split([':', '/']).nth(4).unwrap();
    t.write("known_hosts", format!("[localhost]:{port} {}", t.host_key()));
    let ssh = "ssh -F /dev/null -i .ssh/id_ed25519 -o UserKnownHostsFile=known_hosts -o StrictHostKeyChecking=yes";
    let borg = |line: &str| t.run("borg").words(line).env("BORG_REPO", &url).env("BORG_RSH", ssh);

    borg("init --encryption=repokey").ok();
    t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
    borg("info").ok().prints("Encrypted: Yes");
    t.plugin(&format!("connect photos --port {port}")).exits(1).notes("cannot listen");
}
