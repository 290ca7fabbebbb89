//! The connection settings in each client's configuration format. YAML values are quoted as JSON strings.

use std::path::PathBuf;

use anyhow::Result;
use borg_contract::names::RepositoryId;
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

/// It ends with `Host *`, so that the lines below it apply to every host when it is put at the top of a file.
fn host_block(id: &RepositoryId, options: &[SshOption]) -> String {
    let lines: String = options.iter().map(|(name, value)| format!("  {name} {value}\n")).collect();
    format!("Host {}\n{lines}Host *\n", id.host())
}

pub struct Borgmatic {
    /// What the local borgmatic prints for `--version`, if anything. Versions before 1.8 need settings in sections.
    pub version: String,
    pub home: PathBuf,
    pub borg: Option<PathBuf>,
}

/// Plain `borgmatic` also prunes. Its default pattern would match the archives of Vorta and of hosts with longer names.
const ARCHIVE_PREFIX: &str = "borgmatic-{hostname}_";
const RETENTION: [&str; 3] = ["keep_daily: 7", "keep_weekly: 4", "keep_monthly: 6"];

pub fn borgmatic(id: &RepositoryId, options: &[SshOption], local: &Borgmatic) -> Result<String> {
    let text = |text: &str| json!(without_variables(text));
    let minor = local.version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    let mut location = vec![format!("source_directories: [{}]", text(&local.home.to_string_lossy()))];
    location.extend(local.borg.as_ref().map(|borg| format!("local_path: {}", text(&borg.to_string_lossy()))));
    let storage = vec![
        format!("ssh_command: {}", text(&ssh::command_line(options)?)),
        format!("archive_name_format: \"{ARCHIVE_PREFIX}{{now:%Y-%m-%dT%H:%M:%S.%f}}\""),
    ];
    let mut retention = Vec::from(RETENTION.map(str::to_owned));
    let settings = if minor.is_some_and(|minor| minor < 8) {
        let prefix = format!("prefix: \"{ARCHIVE_PREFIX}\"");
        location.push(format!("repositories: [\"{}\"]", id.url()));
        retention.push(prefix.clone());
        [("location", location), ("storage", storage), ("retention", retention), ("consistency", vec![prefix])]
            .map(|(section, lines)| format!("{section}:\n  {}", lines.join("\n  ")))
            .join("\n")
    } else {
        location.push(format!("repositories:\n  - path: {}\n    label: \"{}\"", id.url(), id.name));
        [location, storage, retention].concat().join("\n")
    };
    Ok(format!(
        "# Set BORG_PASSPHRASE, or add encryption_passcommand.
# Each run deletes this machine's borgmatic archives that the keep_ settings do not keep.
{settings}
"
    ))
}

/// borgmatic replaces `${NAME}` and `${NAME:-DEFAULT}` in its settings, unless a backslash comes first.
fn without_variables(text: &str) -> String {
    let is_variable = |rest: &str| {
        let end = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        end.len() < rest.len() && end.contains('}') && ["}", "-", ":-"].iter().any(|mark| end.starts_with(mark))
    };
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, rest| format!("{text}{}${{{rest}", if is_variable(rest) { "\\" } else { "" }))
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
#   printf %s \"$BORG_PASSPHRASE\" | kubectl create secret generic {name}-client --from-file=ssh-key={name}-client --from-file=passphrase=/dev/stdin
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

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn borgmatic_prunes_only_its_own_archives_in_both_layouts() {
        let settings = |version: &str| -> Value {
            let local = Borgmatic { version: version.to_owned(), home: "/${HOME} ${ }".into(), borg: None };
            serde_saphyr::from_str(&borgmatic(&RepositoryId::new("home", "photos"), &[], &local).unwrap()).unwrap()
        };
        let (old, new) = (settings("1.7.7"), settings("2.0.1"));
        assert_eq!((&old["retention"]["keep_daily"], &new["keep_daily"]), (&json!(7), &json!(7)));
        assert_eq!(old["storage"]["archive_name_format"], new["archive_name_format"]);
        assert!(new["archive_name_format"].as_str().unwrap().starts_with(old["retention"]["prefix"].as_str().unwrap()));
        assert_eq!(new["source_directories"], json!(["/\\${HOME} ${ }"]));
    }
}
