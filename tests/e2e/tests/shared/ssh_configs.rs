//! What people have in `~/.ssh/config`.

use std::{env, fs, path::PathBuf};

use borg_e2e::{Process, Sandbox, eventually};

/// Each of these would break or redirect a connection.
const FOR_OTHER_HOSTS: &str = "
Host *
  ProxyJump 127.0.0.1:2
  StrictHostKeyChecking no
  HostName 127.0.0.1
  Port 1
  User nobody
  HostKeyAlgorithms rsa-sha2-512
  PubkeyAcceptedAlgorithms rsa-sha2-512
  PubkeyAuthentication no
  PreferredAuthentications password
  CertificateFile /absent
  KnownHostsCommand /bin/false
  ProxyUseFdpass yes
  ControlMaster auto
  ControlPath /absent/%C
  PermitLocalCommand yes
  LocalCommand echo hello
  RemoteCommand tmux
  RequestTTY force
Match all
  SessionType none
  StdinNull yes
  ForkAfterAuthentication yes
";

fn start_agent(t: &Sandbox) -> (PathBuf, Process) {
    let socket = env::temp_dir().join(format!("{}.agent", t.namespace));
    let agent = t.run("ssh-agent -D -a").arg(&socket).spawn();
    eventually("the agent listens", || socket.exists());
    (socket, agent)
}

#[test]
fn keys_are_found_where_ssh_finds_them_and_the_given_one_is_used() {
    let t = Sandbox::with_data("");
    let (socket, agent) = start_agent(&t);
    t.run("ssh-add .ssh/id_ed25519").env("SSH_AUTH_SOCK", &socket).ok();
    t.new_key("nightly", "nightly");
    t.plugin("add-key photos nightly.pub --append-only").ok();

    let path = t.configure_ssh("Host *\n  IdentityFile ${HOME}/.ssh/id_ed25519\n");
    let plugin = |line: &str| t.plugin(line).env("PATH", &path);
    let login = format!("eval \"$BORG_RSH -v borg@photos.{}.svc borg --version serve\"", t.namespace);
    let setup = plugin("client-config photos -i nightly").ok().stdout;
    for run in [
        plugin("connect photos -i nightly -- sh -c").arg(&login),
        t.run("sh -c").arg(format!("{setup}{login}")).env("PATH", &path),
    ] {
        let log = run.env("SSH_AUTH_SOCK", &socket).ok().stderr;
        assert!(log.lines().any(|line| line.contains("Server accepts key") && line.contains("nightly")), "{log}");
    }
    plugin("client-config photos --for ssh -i nightly").ok().notes("id_ed25519 instead of nightly");
    // cron has no agent.
    plugin("client-config photos").env("SSH_AUTH_SOCK", &socket).ok().prints("id_ed25519");

    fs::create_dir(t.path("vault")).unwrap();
    fs::rename(t.path(".ssh/id_ed25519"), t.path("vault/borg")).unwrap();
    t.configure_ssh("Match host *.svc\n  IdentityFile ${HOME}/vault/%r\n");
    plugin("connect photos -- list").ok().prints("first");

    fs::remove_file(t.path("vault/borg")).unwrap();
    t.configure_ssh(&format!("Host *\n  IdentityAgent {}\n", socket.display()));
    plugin("connect photos -- list").ok().prints("first");
    plugin("doctor photos -i .ssh/id_ed25519.pub").ok().prints("in the agent");
    let setup = plugin("client-config photos").ok().notes("cron").stdout;
    t.run("sh -c").arg(format!("{setup}borg list")).ok().prints("first");
    agent.signal("TERM");
    agent.wait();
}

#[test]
fn settings_for_other_hosts_never_break_or_redirect_a_connection() {
    let t = Sandbox::with_data("");
    let path = t.configure_ssh(FOR_OTHER_HOSTS);
    let shell = |script: &str| t.run("sh -ec").arg(script).env("PATH", &path);
    shell("kubectl-borg connect photos -- list").ok().prints("first");
    shell("eval \"$(kubectl-borg client-config photos)\"; borg list").ok().prints("first");

    let append = "kubectl-borg client-config photos --for ssh >> .ssh/config";
    let list = format!("borg list ssh://borg@photos.{}.svc/data/photos", t.namespace);
    let warning = shell(append).ok().notes("ProxyJump").notes("StrictHostKeyChecking").stderr;
    t.advised(&warning, "printf").env("PATH", &path).ok();
    shell(&list).ok().prints("first");
    assert!(t.read(".ssh/config").contains(FOR_OTHER_HOSTS));
    shell(append).ok().never_shows("warning");

    // Usual settings do no harm, even above the block.
    t.configure_ssh("ServerAliveInterval 60\nHost *\n  ForwardAgent yes\n  HostKeyAlgorithms +ssh-rsa\n  User me\n");
    shell(append).ok().never_shows("warning");
    shell(&list).ok().prints("first");

    // Debian's ssh refuses this line from a Mac, and `connect` goes on without the file.
    t.configure_ssh("Host *\n  UseKeychain yes\n");
    shell("kubectl-borg connect photos -- list").ok().prints("first");
}
