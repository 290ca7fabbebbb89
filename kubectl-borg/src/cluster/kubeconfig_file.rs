//! Reads one kubeconfig file. kubectl accepts repeated keys and missing fields, for which kube refuses a whole file.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow};
use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::error::without_excerpt;

/// The paths in the result are absolute if `path` is.
pub fn read(path: &Path) -> Result<Kubeconfig> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // A byte order mark selects UTF-16, which PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut kubeconfig = parse(&text).with_context(|| path.display().to_string())?;
    resolve_paths(&mut kubeconfig, path.parent().unwrap_or(path));
    Ok(kubeconfig)
}

/// kube's reader goes first, because its errors name the line.
fn parse(text: &str) -> Result<Kubeconfig> {
    Kubeconfig::from_yaml(text).or_else(|error| {
        parse_leniently(text).ok_or_else(|| match &error {
            KubeconfigError::Parse(fault) => anyhow!("{}", without_excerpt(fault).trim_start_matches("error: ")),
            other => anyhow!(without_excerpt(other)),
        })
    })
}

/// As in kubectl, only the first document counts, and the last of two equal keys.
fn parse_leniently(text: &str) -> Option<Kubeconfig> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let mut document = serde_saphyr::from_multiple_with_options(text, options).ok()?.into_iter().next()?;
    tidy("", &mut document);
    serde_json::from_value(document).ok()
}

/// Removes empty fields, and fills in those that kube requires. `field` is the name that `value` has in its parent.
fn tidy(field: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(field, item)),
        // An extension belongs to another program.
        Value::Object(fields) if field != "extension" => {
            fields.retain(|_, value| !value.is_null() && value != "");
            fields.iter_mut().for_each(|(name, value)| tidy(name, value));
            let required: &[&str] = match field {
                "clusters" | "contexts" | "users" | "auth-provider" => &["name"],
                "extensions" => &["name", "extension"],
                "context" => &["cluster"],
                _ => &[],
            };
            for name in required {
                fields.entry(*name).or_insert_with(|| json!(""));
            }
        }
        _ => {}
    }
}

fn resolve_paths(kubeconfig: &mut Kubeconfig, directory: &Path) {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<&mut Option<String>> = clusters.map(|cluster| &mut cluster.certificate_authority).collect();
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        // A command without a slash is looked up on PATH.
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/'))));
    }
    for path in paths.into_iter().flatten().filter(|path| !path.is_empty()) {
        *path = directory.join(&path).to_string_lossy().into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_kubectl_overlooks_does_not_spoil_the_file() {
        for rest in [
            "current-context: a",
            "contexts: [{context: {namespace: x}}, {name: b, context: {cluster: null}}]",
            "clusters: [{name: c, cluster: {server: a, server: b, extensions: [{name: x}]}}]",
            "users: [{name: u, user: {auth-provider: {name: oidc, config: null}}}]",
            "users: [{name: u, user: {exec: {interactiveMode: '', env: [{name: a, value: null}]}}}]",
            "---\nnotes",
        ] {
            let kubeconfig = parse(&format!("current-context: a\n{rest}\n")).unwrap();
            assert_eq!(kubeconfig.current_context.as_deref(), Some("a"), "{rest}");
        }
        assert_eq!(parse("current-context: a\ncurrent-context: b").unwrap().current_context.as_deref(), Some("b"));
        assert!(parse("users: hush").is_err());
    }

    #[test]
    fn paths_start_at_the_file_whatever_its_encoding() {
        let directory = tempfile::tempdir().unwrap();
        let text = "\u{feff}users:
- {name: a, user: {tokenFile: token, client-key: '', client-certificate: /a.crt, exec: {command: aws}}}
- {name: b, user: {exec: {command: bin/login}}}";
        let path = directory.path().join("config");
        fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
        let users = json!(read(&path).unwrap())["users"].take();
        let (first, inside) = (&users[0]["user"], |name| json!(directory.path().join(name)));
        assert_eq!(
            (&first["tokenFile"], &users[1]["user"]["exec"]["command"]),
            (&inside("token"), &inside("bin/login"))
        );
        assert_eq!(
            [&first["client-key"], &first["client-certificate"], &first["exec"]["command"]],
            ["", "/a.crt", "aws"]
        );
    }
}
