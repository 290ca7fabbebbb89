//! The environment variables that a connection depends on. A tunnel gets them on its command line, because borg may be
//! started by cron, systemd or sudo. Anyone can read a command line, so only variables that hold no secret are listed.

use std::{collections::HashSet, path::Path};

use borg_network::proxy;

use super::selection::Selection;

/// These tell the usual credential plugins where their files are, and which account to use.
const FOR_PLUGINS: [&str; 20] = [
    "HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "KUBECACHEDIR",
    "AWS_CONFIG_FILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AAD_LOGIN_METHOD",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_ACTIVE_CONFIG_NAME",
    "CLOUDSDK_CONFIG",
    "CLOUDSDK_PYTHON",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "DIGITALOCEAN_CONTEXT",
    "OCI_CLI_CONFIG_FILE",
    "OCI_CLI_PROFILE",
    "TELEPORT_HOME",
];
const FOR_SYSTEM_AUTHORITIES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
const FOR_PODS: [&str; 2] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"];

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: Vec<(&'static str, String)>,
    /// The variables that are needed too, but hold a password.
    pub withheld: Vec<&'static str>,
}

impl Environment {
    /// `selection` is `None` for a pod's service account.
    pub(super) fn of(selection: Option<&Selection>, variable: impl Fn(&str) -> Option<String>) -> Self {
        let Some(Selection { server, cluster, user, .. }) = selection else { return Self::with(&FOR_PODS, variable) };
        let has_plugin = user.exec.is_some() || user.auth_provider.is_some();
        let mut names = Vec::new();
        if has_plugin {
            names.push("PATH");
            names.extend(FOR_PLUGINS);
        }
        if has_plugin || (cluster.certificate_authority.is_none() && cluster.certificate_authority_data.is_none()) {
            names.extend(FOR_SYSTEM_AUTHORITIES);
        }
        if has_plugin || (cluster.proxy_url.is_none() && proxy::from_environment(server, &variable).is_some()) {
            names.extend(proxy::VARIABLES.as_flattened());
        }
        Self::with(&names, variable)
    }

    fn with(names: &[&'static str], variable: impl Fn(&str) -> Option<String>) -> Self {
        let mut environment = Self::default();
        for (name, value) in names.iter().filter_map(|name| Some((*name, variable(name)?))) {
            match name {
                "PATH" => environment.variables.push((name, lasting_path(&value))),
                _ if proxy::VARIABLES.as_flattened().contains(&name) && value.contains('@') => {
                    environment.withheld.push(name);
                }
                _ => environment.variables.push((name, value)),
            }
        }
        environment
    }
}

/// All of PATH is kept, since a credential plugin runs other programs. A relative entry would point elsewhere later.
fn lasting_path(path: &str) -> String {
    let mut seen = HashSet::new();
    path.split(':').filter(|entry| Path::new(entry).is_absolute() && seen.insert(*entry)).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn of(user: Value, set: &[(&str, &str)]) -> (Vec<String>, Vec<&'static str>) {
        let selection = Selection {
            context: None,
            namespace: None,
            server: "https://cluster.example".parse().unwrap(),
            cluster: from_value(json!({"certificate-authority": "/ca"})).unwrap(),
            user: from_value(user).unwrap(),
        };
        let variable = |name: &str| set.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned());
        let Environment { variables, withheld } = Environment::of(Some(&selection), variable);
        (variables.iter().map(|(name, value)| format!("{name}={value}")).collect(), withheld)
    }

    #[test]
    fn a_plugin_keeps_its_programs_and_its_profile_but_no_secret() {
        let set = [("PATH", "/a:.:/b::/a"), ("HOME", "/me"), ("AWS_PROFILE", "x"), ("AWS_SECRET_ACCESS_KEY", "hush")];
        assert_eq!(of(json!({"exec": {"command": "aws"}}), &set).0, ["PATH=/a:/b", "HOME=/me", "AWS_PROFILE=x"]);
        assert!(of(json!({"token": "hush"}), &set).0.is_empty());
    }

    #[test]
    fn a_proxy_is_kept_if_it_is_used_and_has_no_password() {
        assert_eq!(of(json!({}), &[("https_proxy", "proxy:3128")]).0, ["https_proxy=proxy:3128"]);
        assert!(of(json!({}), &[("https_proxy", "proxy:3128"), ("NO_PROXY", "example")]).0.is_empty());
        assert_eq!(of(json!({}), &[("HTTPS_PROXY", "http://me:hush@proxy")]), (vec![], vec!["HTTPS_PROXY"]));
    }
}
