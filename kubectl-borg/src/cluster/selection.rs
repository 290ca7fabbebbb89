//! Picks one cluster and one user out of a kubeconfig, by kubectl's rules.

use anyhow::{Context, Result};
use http::Uri;
use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig};
use secrecy::ExposeSecret;

/// No field in here is an empty string, and the user has only the credentials that kubectl would send.
#[derive(Clone)]
pub struct Selection {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub server: Uri,
    pub cluster: Cluster,
    pub user: AuthInfo,
}

pub fn select(kubeconfig: Kubeconfig, wanted: KubeConfigOptions) -> Result<Selection> {
    let Kubeconfig { contexts, clusters, auth_infos, current_context, .. } = kubeconfig;
    let context_name = filled(wanted.context).or(filled(current_context));
    let find_context = |name: &String| {
        let named = contexts.into_iter().find(|named| named.name == *name);
        named.map(|named| named.context.unwrap_or_default()).with_context(|| format!("it has no context \"{name}\""))
    };
    let context = context_name.as_ref().map(find_context).transpose()?.unwrap_or_default();

    let name = filled(wanted.cluster).or(filled(Some(context.cluster))).context("no context selects a cluster")?;
    let cluster = clusters.into_iter().find(|named| named.name == name).and_then(|named| named.cluster);
    let cluster = tidy_cluster(cluster.with_context(|| format!("it has no cluster \"{name}\""))?);
    let server = cluster.server.as_deref().and_then(server_url);
    let server = server.with_context(|| format!("the cluster \"{name}\" has no valid URL in its field server"))?;

    let name = filled(wanted.user).or(context.user).unwrap_or_default();
    let user = auth_infos.into_iter().find(|named| named.name == name).and_then(|named| named.auth_info);
    let mut user = tidy_user(user.unwrap_or_default());
    if server.scheme_str() != Some("https") {
        user = without_credentials(user);
    }
    Ok(Selection { context: context_name, namespace: filled(context.namespace), server, cluster, user })
}

fn server_url(text: &str) -> Option<Uri> {
    let url: Uri = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }.ok()?;
    url.host().is_some().then_some(url)
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn tidy_cluster(cluster: Cluster) -> Cluster {
    Cluster {
        certificate_authority: filled(cluster.certificate_authority),
        certificate_authority_data: filled(cluster.certificate_authority_data),
        proxy_url: filled(cluster.proxy_url),
        tls_server_name: filled(cluster.tls_server_name),
        ..cluster
    }
}

fn tidy_user(mut user: AuthInfo) -> AuthInfo {
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    let files = [&mut user.token_file, &mut user.client_certificate, &mut user.client_key];
    let texts =
        [&mut user.username, &mut user.client_certificate_data, &mut user.impersonate, &mut user.impersonate_uid];
    for text in files.into_iter().chain(texts) {
        text.take_if(|text| text.is_empty());
    }
    if user.username.is_some() {
        user.password.get_or_insert_default();
    }
    // A credential in the kubeconfig itself keeps the credential plugin from running.
    let others = [&user.username, &user.token_file, &user.client_certificate, &user.client_certificate_data];
    if user.token.is_some() || others.iter().any(|other| other.is_some()) {
        user.exec = None;
    }
    user
}

/// kubectl never sends credentials without TLS.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
    AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..AuthInfo::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kubeconfig(cluster: &Value, user: &Value) -> Kubeconfig {
        let file = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "c", "user": "u", "namespace": ""}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        });
        serde_json::from_value(file).unwrap()
    }

    fn selected(cluster: &Value, user: &Value) -> Selection {
        select(kubeconfig(cluster, user), KubeConfigOptions::default()).unwrap()
    }

    #[test]
    fn an_empty_field_is_an_absent_one() {
        let cluster = json!({"server": "https://a", "tls-server-name": "", "certificate-authority": ""});
        let found = selected(&cluster, &json!({"token": "", "as": "", "exec": {"command": "login"}}));
        assert_eq!(json!(found.cluster), json!({"server": "https://a"}));
        assert!(found.namespace.is_none() && found.user.impersonate.is_none() && found.user.token.is_none());
        assert!(found.user.exec.is_some());
    }

    #[test]
    fn a_credential_in_the_file_wins_over_the_plugin() {
        for field in ["token", "tokenFile", "username", "client-certificate", "client-certificate-data"] {
            let found = selected(&json!({"server": "https://a"}), &json!({field: "x", "exec": {"command": "login"}}));
            assert!(found.user.exec.is_none(), "{field}");
        }
    }

    #[test]
    fn no_credential_is_sent_without_tls() {
        for server in ["http://a:8001", "a:8001"] {
            let found = selected(&json!({"server": server}), &json!({"token": "hush", "as": "viewer"}));
            assert_eq!(
                (found.server.to_string(), json!(found.user)),
                ("http://a:8001/".into(), json!({"as": "viewer"}))
            );
        }
    }

    #[test]
    fn flags_can_stand_in_for_a_context() {
        let mut file = kubeconfig(&json!({"server": "https://a"}), &json!({"token": "hush"}));
        file.current_context = None;
        assert!(select(file.clone(), KubeConfigOptions::default()).is_err());
        let wanted = KubeConfigOptions { context: None, cluster: Some("c".into()), user: Some("u".into()) };
        assert!(select(file, wanted).unwrap().user.token.is_some());
    }
}
