//! The connection settings in each client's configuration format. YAML values are quoted as JSON strings.

use std::path::Path;

use anyhow::Result;
use borg_crds::names::RepositoryId;
use serde_json::json;

use crate::server::ssh::{self, SshOption};

pub fn env(id: &RepositoryId, options: &[SshOption]) -> Result<String> {
    Ok(format!("export BORG_REPO={}\nexport BORG_RSH={}\n", id.url(), shlex::try_quote(&ssh::command_line(options)?)?))
}

pub fn ssh(id: &RepositoryId, options: &[SshOption]) -> String {
    format!("\n# Add this to ~/.ssh/config. The repository's URL is {}\n{}", id.url(), host_block(id, options))
}

pub fn vorta(id: &RepositoryId, options: &[SshOption]) -> String {
    format!(
        "
# Add this to ~/.ssh/config. In Vorta, keep the option that chooses the SSH key automatically,
# and add a repository with the URL {}
{}",
        id.url(),
        host_block(id, options)
    )
}

fn host_block(id: &RepositoryId, options: &[SshOption]) -> String {
    options.iter().fold(format!("Host {}\n", id.host()), |block, (name, value)| format!("{block}  {name} {value}\n"))
}

/// `version` is the version of the locally installed borgmatic, if any. Versions before 1.8 need settings in sections.
pub fn borgmatic(id: &RepositoryId, options: &[SshOption], home: &Path, version: &str) -> Result<String> {
    let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    let (url, home, ssh) = (id.url(), json!(home.to_string_lossy()), json!(ssh::command_line(options)?));
    let start = "# Set BORG_PASSPHRASE, or add encryption_passcommand.";
    Ok(if minor.is_some_and(|minor| minor < 8) {
        format!(
            "{start}
location:
  source_directories: [{home}]
  repositories: [\"{url}\"]
storage:
  ssh_command: {ssh}
"
        )
    } else {
        format!(
            "{start}
source_directories: [{home}]
repositories:
  - path: {url}
    label: \"{name}\"
ssh_command: {ssh}
",
            name = id.name
        )
    })
}

pub fn pod(id: &RepositoryId, image: &str, mut options: Vec<SshOption>) -> Result<String> {
    options.push(("IdentityFile", "/etc/borg-client/ssh-key".to_owned()));
    // A new pod's network may not be ready at the first attempt.
    options.push(("ConnectionAttempts", "20".to_owned()));
    let RepositoryId { name, namespace } = id;
    Ok(format!(
        "# The pod needs a Secret in its own namespace with an authorized ssh key and the passphrase. To create it:
#   ssh-keygen -t ed25519 -N '' -C {name}-client -f {name}-client
#   kubectl borg add-key {name} -n {namespace} {name}-client.pub --append-only
#   kubectl create secret generic {name}-client --from-file=ssh-key={name}-client --from-literal=passphrase=\"$BORG_PASSPHRASE\"
apiVersion: v1
kind: Pod
metadata:
  name: {name}-client
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {{runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {{type: RuntimeDefault}}}}
  containers:
    - name: borg
      image: {image}
      command: [borg, list]
      env:
        - name: BORG_REPO
          value: {url}
        - name: BORG_RSH
          value: {ssh}
        - name: BORG_PASSPHRASE
          valueFrom: {{secretKeyRef: {{name: {name}-client, key: passphrase}}}}
      volumeMounts:
        - {{name: key, mountPath: /etc/borg-client}}
      securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}
  volumes:
    - name: key
      secret: {{secretName: {name}-client, defaultMode: 288, items: [{{key: ssh-key, path: ssh-key}}]}}
",
        image = json!(image),
        url = id.url(),
        ssh = json!(ssh::command_line(&options)?),
    ))
}
