//! kubectl's connection flags. kubectl passes none of its own to a plugin, so they are all read here.

use std::{
    env,
    ffi::OsString,
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::{Error, Result, anyhow, bail};
use borg_cluster::client;
use borg_contract::values::{
    period::{PeriodError, parse_timeout},
    text::{is_plain_name, printable},
};
use clap::Args;
use kube::{
    Config,
    config::{AuthInfo, KubeConfigOptions},
};

use super::{
    Cluster, Environment, Transport,
    connection::{self, CONNECT_TIMEOUT},
    error::cause,
    kubeconfig,
    selection::{Selection, select},
};

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The namespace to use [default: the context's namespace]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    impersonate_groups: Vec<String>,
    /// How long one request may take; 0 means no limit [default: 30s]
    #[arg(long, global = true, value_name = "DURATION")]
    request_timeout: Option<String>,
    /// How to tunnel to a repository through the API server [default: port-forward]
    #[arg(long, global = true, env = "KUBECTL_BORG_TRANSPORT", hide_env_values = true)]
    pub transport: Option<Transport>,
    /// The recovery kit, which has passphrases and the addresses of off-site copies [default: ~/.config/kubectl-borg/recovery-kit.yaml]
    #[arg(long, global = true, value_name = "FILE", env = "KUBECTL_BORG_KIT", hide_env_values = true)]
    pub kit: Option<PathBuf>,
    /// The flags as the user gave them, before the context and namespace were filled in.
    #[arg(skip)]
    pub(super) as_given: Vec<String>,
}

enum Source {
    Kubeconfig(Box<Selection>),
    /// The service account of the pod that this runs in.
    Pod(Box<Config>),
}

impl ConnectionFlags {
    pub(super) fn context_name(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// What kubectl needs to reach the same namespace. It does not know the plugin's own flags.
    pub(super) fn for_kubectl(&self) -> Vec<String> {
        let is_given = |flag: &str| self.as_given.iter().any(|word| word.starts_with(flag));
        let context = if is_given("--context") { self.context.clone() } else { None };
        let kubeconfig = if is_given("--kubeconfig") { self.kubeconfig.clone() } else { None };
        Self { transport: None, context, kubeconfig, ..self.clone() }.arguments()
    }

    /// The same flags, for another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    /// Reads the kubeconfig, and runs its credential plugin. Nothing is sent to the cluster yet.
    pub async fn connect(&self) -> Result<Cluster> {
        let unusable = |error: Error| {
            anyhow!("the kubeconfig cannot be used: {error:#}. Check --kubeconfig, --context and KUBECONFIG.")
        };
        let mut pinned = Self { as_given: self.arguments(), ..self.clone() };
        pinned.kubeconfig = self.kubeconfig.as_ref().map(path::absolute).transpose()?;
        let source = pinned.source().map_err(unusable)?;
        let (server, usual_namespace, selection) = match &source {
            Source::Kubeconfig(found) => (&found.server, found.namespace.as_deref(), Some(found.as_ref())),
            Source::Pod(config) => (&config.cluster_url, Some(config.default_namespace.as_str()), None),
        };
        let usual_namespace = || valid_namespace(usual_namespace.unwrap_or("default"));
        let namespace = self.named_namespace()?.map_or_else(usual_namespace, Ok)?.to_owned();
        pinned.namespace = Some(namespace.clone());
        let mut environment = Environment::of(selection, |name| env::var(name).ok());
        if let Some(selection) = selection {
            pinned.context.clone_from(&selection.context);
            pinned.pin_files(&mut environment)?;
        }
        Ok(Cluster {
            server: server.to_string(),
            request_timeout: self.request_timeout.as_deref().map_or(Ok(DEFAULT_REQUEST_TIMEOUT), request_timeout)?,
            client: match source {
                Source::Kubeconfig(selection) => connection::connect(*selection).await.map_err(unusable)?,
                Source::Pod(config) => client::connect(*config).map_err(|error| unusable(anyhow!(cause(&error))))?,
            },
            namespace,
            pinned,
            environment,
        })
    }

    fn source(&self) -> Result<Source> {
        let read = kubeconfig::read(self.kubeconfig.as_deref());
        let has_clusters = read.as_ref().is_ok_and(|kubeconfig| !kubeconfig.clusters.is_empty());
        let Self { context, cluster, user, .. } = self.clone();
        match read.and_then(|kubeconfig| select(kubeconfig, KubeConfigOptions { context, cluster, user })) {
            Ok(mut selection) => {
                self.impersonate(&mut selection.user);
                Ok(Source::Kubeconfig(Box::new(selection)))
            }
            // Never fall back to the in-cluster configuration when the user has selected a cluster.
            Err(error) if has_clusters || self.names_a_cluster() => Err(error),
            Err(error) => {
                let mut config = Config::incluster().map_err(|_| error)?;
                config.connect_timeout = Some(CONNECT_TIMEOUT);
                self.impersonate(&mut config.auth_info);
                Ok(Source::Pod(Box::new(config)))
            }
        }
    }

    fn impersonate(&self, user: &mut AuthInfo) {
        if self.impersonate.as_ref().is_some_and(|name| !name.is_empty()) {
            user.impersonate.clone_from(&self.impersonate);
        }
        if !self.impersonate_groups.is_empty() {
            user.impersonate_groups = Some(self.impersonate_groups.clone());
        }
    }

    /// Names the kubeconfig's files for a process with another HOME or KUBECONFIG. The flag can name only one.
    fn pin_files(&mut self, environment: &mut Environment) -> Result<()> {
        if let Some(paths) = self.absolute_kubeconfigs()? {
            environment.variables.push(("KUBECONFIG", paths.to_string_lossy().into_owned()));
        } else {
            self.kubeconfig.get_or_insert_with(kubeconfig::usual);
        }
        Ok(())
    }

    /// KUBECONFIG with absolute paths, for a program that starts in another directory. `None` if it is not in use.
    pub fn absolute_kubeconfigs(&self) -> Result<Option<OsString>> {
        let paths = Some(kubeconfig::listed()).filter(|paths| !paths.is_empty() && self.kubeconfig.is_none());
        Ok(paths.map(env::join_paths).transpose()?)
    }

    pub fn named_namespace(&self) -> Result<Option<&str>> {
        self.namespace.as_deref().filter(|name| !name.is_empty()).map(valid_namespace).transpose()
    }

    pub fn contexts(&self) -> Result<Vec<String>> {
        Ok(kubeconfig::read(self.kubeconfig.as_deref())?.contexts.into_iter().map(|named| named.name).collect())
    }

    /// The flags as words of a command line.
    pub fn arguments(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        let transport = self.transport.map(|transport| transport.to_string());
        let flags = [
            ("--kubeconfig", &kubeconfig),
            ("--context", &self.context),
            ("--cluster", &self.cluster),
            ("--user", &self.user),
            ("--as", &self.impersonate),
            ("--request-timeout", &self.request_timeout),
            ("--transport", &transport),
            ("-n", &self.namespace),
        ];
        let single = flags.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let groups = self.impersonate_groups.iter().map(|group| ("--as-group", group));
        single.chain(groups).flat_map(|(flag, value)| [flag.to_owned(), value.clone()]).collect()
    }

    fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || self.cluster.is_some()
            || !kubeconfig::listed().is_empty()
    }
}

fn valid_namespace(name: &str) -> Result<&str> {
    if !is_plain_name(name) {
        bail!("\"{}\" is not a valid namespace name. Use lower-case letters, digits and hyphens.", printable(name));
    }
    Ok(name)
}

/// As in kubectl, a bare number is seconds and zero is no limit.
fn request_timeout(text: &str) -> Result<Duration, PeriodError> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse();
    match (seconds, text.strip_suffix("ms").map(str::parse)) {
        (Ok(0), _) => Ok(Duration::MAX),
        (Ok(seconds), _) => Ok(Duration::from_secs(seconds)),
        (_, Some(Ok(milliseconds))) => Ok(Duration::from_millis(milliseconds)),
        _ => parse_timeout(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_timeouts_are_read_as_kubectl_reads_them() {
        let read = ["0", "5", "5s", "250ms", "2m"].map(|text| request_timeout(text).unwrap());
        let seconds = Duration::from_secs;
        assert_eq!(read, [Duration::MAX, seconds(5), seconds(5), Duration::from_millis(250), seconds(120)]);
    }
}
