//! A namespace under Pod Security `restricted`, and a user with a home directory and one ssh key.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Run, api, failure};

/// The name of the repository in most tests.
pub const REPO: &str = "photos";

pub struct Sandbox {
    pub namespace: String,
    home: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        failure::remember_from_now_on();
        // Every test has to get these characters through borg, ssh and the shell.
        let home = tempfile::Builder::new().prefix("borg e2e 'home' %h ").tempdir().unwrap();
        let sandbox = Self { namespace: format!("borg-e2e-{:08x}", fastrand::u32(..)), home };
        let mut kubeconfig = api::KUBECONFIG.clone();
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(sandbox.namespace);
        sandbox.write("kubeconfig", kubeconfig.to_string());
        sandbox.create_namespace();
        fs::create_dir(sandbox.path(".ssh")).unwrap();
        sandbox.new_key(".ssh/id_ed25519", "me@laptop");
        sandbox
    }

    /// A sandbox with a ready 128Mi repository that authorizes the user's key.
    pub fn with_repository(flags: &str) -> Self {
        let sandbox = Self::new();
        sandbox.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub").words(flags).ok();
        sandbox
    }

    /// A sandbox whose repository holds the archive that [`Self::expect_data`] checks.
    pub fn with_data(flags: &str) -> Self {
        let sandbox = Self::with_repository(flags);
        sandbox.store_data();
        sandbox
    }

    pub fn create_namespace(&self) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        api::request(Method::POST, "", "namespace", &json!({"metadata": {"name": self.namespace, "labels": labels}}));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_program(&self, name: &str, script: &str) {
        // A file that this process had open for writing can stay busy, through another test's fork.
        self.write(&format!("{name}.text"), format!("#!/bin/sh\n{script}\n"));
        self.run("cp").arg(format!("{name}.text")).arg(name).ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Writes the user's `~/.ssh/config`, and returns a PATH whose ssh reads it. The real ssh ignores HOME.
    pub fn configure_ssh(&self, config: &str) -> String {
        self.write(".ssh/config", config);
        // A later -F wins, as it does over the usual file.
        let script = format!("exec {} -F \"$(dirname \"$0\")/../.ssh/config\" \"$@\"", self.locate("ssh"));
        self.write_program("configured/ssh", &script);
        format!("{}:{}", self.path("configured").display(), env::var("PATH").unwrap())
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes a key pair, and returns the public line.
    pub fn new_key(&self, name: &str, comment: &str) -> String {
        self.run("ssh-keygen -q -t ed25519 -f").arg(name).arg("-N").arg("").arg("-C").arg(comment).ok();
        self.read(&format!("{name}.pub")).trim().to_owned()
    }

    pub fn own_key(&self) -> String {
        self.read(".ssh/id_ed25519.pub").trim().to_owned()
    }

    /// A command line, split at blanks, that runs as the user in their home directory.
    pub fn run(&self, line: &str) -> Run {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = Command::new(program);
        command.current_dir(self.home.path()).stdin(Stdio::null());
        for inherited in ["SSH_AUTH_SOCK", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "BORG_BASE_DIR", "RUST_BACKTRACE"] {
            command.env_remove(inherited);
        }
        let run = Run(command).env("HOME", self.home.path()).env("KUBECONFIG", self.path("kubeconfig"));
        // Without a shared cache, kubectl would spend most of its time on API discovery.
        let run = run.env("KUBECACHEDIR", concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/kubectl-cache"));
        run.env("BORG_PASSPHRASE", "correct horse").env("BORG_SELFTEST", "disabled").words(arguments)
    }

    /// The first command that `message` gives in backticks and that has `word` in it, as a user would paste it.
    #[track_caller]
    pub fn advised(&self, message: &str, word: &str) -> Run {
        let command = message.split('`').skip(1).step_by(2).find(|command| command.contains(word));
        self.run("sh -ec").arg(command.unwrap_or_else(|| panic!("no command with {word} in: {message}")))
    }

    /// The program's path.
    pub fn locate(&self, program: &str) -> String {
        self.run("sh -c").arg(format!("command -v {program}")).ok().stdout.trim().to_owned()
    }

    pub fn kubectl(&self, arguments: &str) -> Run {
        self.run("kubectl").words(arguments)
    }

    /// Runs the plugin directly, because going through kubectl only costs time.
    pub fn plugin(&self, arguments: &str) -> Run {
        self.run("kubectl-borg").words(arguments)
    }

    pub fn borg(&self, arguments: &str) -> Run {
        self.plugin("connect photos -- borg").words(arguments)
    }

    /// Borg on another machine, which has only the key in the file `identity`.
    pub fn borg_as(&self, identity: &str, arguments: &str) -> Run {
        let borg = self.plugin(&format!("connect photos -i {identity} -- borg")).words(arguments);
        borg.env("BORG_BASE_DIR", self.path(&format!("{identity}.home")))
    }

    /// Runs `script` in the server's container.
    pub fn on_server(&self, script: &str) -> Run {
        self.kubectl("exec deployment/photos -- sh -ec").arg(script)
    }

    /// Writes a copy of the user's kubeconfig with `change` made to it, and returns its path.
    pub fn kubeconfig_with(&self, name: &str, change: impl FnOnce(&mut Value)) -> PathBuf {
        let mut kubeconfig: Value = serde_json::from_str(&self.read("kubeconfig")).unwrap();
        change(&mut kubeconfig);
        self.write(name, kubeconfig.to_string());
        self.path(name)
    }

    /// The kubeconfig of an account that has `role` in this namespace, and nothing else.
    pub fn account(&self, role: &str) -> PathBuf {
        self.kubectl("create serviceaccount").arg(role).ok();
        let account = format!("--serviceaccount={}:{role}", self.namespace);
        self.kubectl(&format!("create rolebinding {role} --clusterrole={role} {account}")).ok();
        let token = self.kubectl("create token").arg(role).ok().stdout;
        let with_token = |kubeconfig: &mut Value| kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
        self.kubeconfig_with(&format!("{role} kubeconfig"), with_token)
    }

    fn clean_up(&self) {
        if thread::panicking() {
            // What a failed test has paused would hold up the later ones that delete the CRD.
            self.kubectl("annotate borgrepo,pvc --all borg.kopf.dev/paused-").output();
        }
        let listing = self.plugin("list -o json").output().stdout;
        let rows = serde_json::from_str::<Value>(&listing).ok().and_then(|list| list["items"].as_array().cloned());
        for row in rows.unwrap_or_default() {
            let (name, volume) = (row["name"].as_str().unwrap_or_default(), row["volumeName"].as_str());
            self.plugin(&format!("delete {name} --yes --wait=false")).output();
            if !self.plugin(&format!("purge {name} --yes --timeout 20s")).succeeds() && volume.is_some() {
                self.plugin(&format!("purge {name} --yes --wait=false --volume {}", volume.unwrap_or_default()))
                    .output();
            }
        }
        self.kubectl("delete namespace --wait=false").arg(&self.namespace).output();
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.kubectl("get borg,pvc,pods,events").output().stdout);
            eprintln!("{}", self.kubectl("logs --tail=20 -l borg.kopf.dev/repository").output().stdout);
            eprintln!("{}", self.kubectl("logs --tail=20 --all-containers -l borg.kopf.dev/schedule").output().stdout);
            eprintln!("{}", self.kubectl("get borgschedule -o jsonpath={..status}").output().stdout);
            // A log that is cut to its end must still show the cause.
            eprintln!("{}", failure::last());
        }
        self.clean_up();
    }
}
