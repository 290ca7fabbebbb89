//! Runs a credential plugin, by the protocol `client.authentication.k8s.io`.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::pem;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Option<Answer>,
}

pub async fn run(exec: &ExecConfig, cluster: &Cluster) -> Result<Answer> {
    let program = exec.command.as_deref().context("its credential plugin has no command")?;
    let has_terminal = io::stdin().is_terminal();
    let is_interactive = match exec.interactive_mode {
        Some(ExecInteractiveMode::Never) => false,
        // kubectl would refuse without a terminal. A tunnel never has one, but the plugin may open /dev/tty.
        Some(ExecInteractiveMode::Always) => true,
        Some(ExecInteractiveMode::IfAvailable) | None => has_terminal,
    };
    let variables = exec.env.iter().flatten();
    let variables =
        variables.filter_map(|pair| Some((pair.get("name")?, pair.get("value").map_or("", String::as_str))));
    let mut command = Command::new(program);
    // As in kubectl, a PATH among the plugin's own variables is not what finds the plugin.
    if exec.env.iter().flatten().any(|pair| pair.get("name").is_some_and(|name| name == "PATH"))
        && let Ok(found) = which::which(program)
    {
        command = Command::new(found);
    }
    command.args(exec.args.iter().flatten()).envs(variables).kill_on_drop(true);
    command.env("KUBERNETES_EXEC_INFO", request(exec, cluster, is_interactive)?.to_string());
    // Piped input is ssh's stream or backup data. Standard error says where to log in, so it is never held back.
    command.stdin(if is_interactive && has_terminal { Stdio::inherit() } else { Stdio::null() });
    let child = command.stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn().map_err(|error| {
        let hint = exec.install_hint.as_deref().unwrap_or("Install it, or give its full path in the kubeconfig");
        anyhow!("the credential plugin {program} cannot be started: {error}. {}", hint.trim().trim_end_matches('.'))
    })?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        bail!("the credential plugin {program} failed ({})", output.status);
    }
    parse(&output.stdout).with_context(|| format!("the credential plugin {program} gave no credentials"))
}

fn request(exec: &ExecConfig, cluster: &Cluster, is_interactive: bool) -> Result<Value> {
    let mut spec = serde_json::Map::from_iter([("interactive".to_owned(), json!(is_interactive))]);
    if exec.provide_cluster_info {
        let authority = pem::load(
            "certificate-authority",
            cluster.certificate_authority_data.as_deref(),
            &cluster.certificate_authority,
        )?;
        let cluster =
            Cluster { certificate_authority_data: authority.map(|pem| STANDARD.encode(pem)), ..cluster.clone() };
        spec.insert("cluster".to_owned(), serde_json::to_value(ExecAuthCluster::try_from(&cluster)?)?);
    }
    Ok(json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}))
}

/// The parser's own error is left out, because it may quote a token.
fn parse(output: &[u8]) -> Result<Answer> {
    let credential = serde_json::from_slice(output).ok().or_else(|| serde_saphyr::from_slice(output).ok());
    let ExecCredential { status } = credential.context("its output is not a valid ExecCredential")?;
    let mut answer = status.unwrap_or_default();
    for field in [&mut answer.token, &mut answer.client_certificate_data, &mut answer.client_key_data] {
        field.take_if(|text| text.is_empty());
    }
    // Go writes a time that was never set as the year 1.
    answer.expiration_timestamp.take_if(|time| *time < Timestamp::UNIX_EPOCH);
    match (&answer.token, &answer.client_certificate_data, &answer.client_key_data) {
        (Some(_), None, None) | (_, Some(_), Some(_)) => Ok(answer),
        _ => bail!("its output has neither a token nor a certificate with its key"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_as_go_reads_it() {
        let status = json!({"token": "hush", "clientCertificateData": "", "clientKeyData": "",
            "expirationTimestamp": "0001-01-01T00:00:00Z"});
        let answer = parse(json!({"status": status}).to_string().as_bytes()).unwrap();
        assert!(answer.token.is_some() && answer.client_key_data.is_none() && answer.expiration_timestamp.is_none());
        assert!(parse(b"status:\n  token: hush\n  expirationTimestamp: null\n").is_ok());
        for unusable in ["hush", "{}", r#"{"status": {"clientKeyData": "hush"}}"#, r#"{"status": "hush"}"#] {
            assert!(!format!("{:#}", parse(unusable.as_bytes()).err().unwrap()).contains("hush"));
        }
    }
}
