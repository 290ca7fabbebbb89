use std::collections::BTreeMap;

use anyhow::Result;
use borg_crds::repository::StoredRepository;
use clap::Args;
use kube::{Api, api::ListParams};
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted, Presence,
        installation::{Settings, VERSION, version_of},
    },
    terminal::output::{self, Format},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg version
  kubectl borg version --client")]
pub struct Version {
    /// Show only the plugin's version, without contacting the cluster
    #[arg(long)]
    client: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    plugin: &'static str,
    operator: Option<String>,
    /// The version of the default server image.
    server: Option<String>,
    server_image: Option<String>,
    /// How many servers run each version.
    running_servers: BTreeMap<String, usize>,
}

impl Version {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut versions = Versions { plugin: VERSION, ..Versions::default() };
        // Only warn if the cluster cannot be asked: the plugin's version matters most when nothing else works.
        if !self.client
            && let Err(error) = async { versions.ask(&connection.connect().await?).await }.await
        {
            output::warning(&format!("{error:#}"));
        }
        if !output::print_structured(self.output, &versions, [VERSION.to_owned()])? {
            output::result(&versions.lines().join("\n"))?;
        }
        versions.skew().iter().for_each(|skew| output::warning(skew));
        Ok(())
    }
}

impl Versions {
    async fn ask(&mut self, cluster: &Cluster) -> Result<()> {
        let presence = Presence::look(cluster).await?;
        presence.trouble().inspect(|trouble| output::warning(trouble));
        if matches!(presence, Presence::Absent) {
            return Ok(());
        }
        let settings = presence.deployment().and_then(Settings::of);
        self.operator = presence.deployment().and_then(version_of).map(|version| version.to_string());
        self.server = settings.as_ref().and_then(Settings::server_version).map(|version| version.to_string());
        self.server_image = settings.map(|settings| settings.server_image);

        let (everywhere, all) = (Api::<StoredRepository>::all(cluster.client.clone()), ListParams::default());
        let resources = match cluster.call(everywhere.list(&all)).await.if_permitted()? {
            Some(resources) => Some(resources),
            None => cluster.call(cluster.api().list(&all)).await.if_permitted()?,
        };
        for version in resources.iter().flatten().filter_map(|resource| resource.status()?.server_version.clone()) {
            *self.running_servers.entry(version).or_default() += 1;
        }
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        let server = self.server.as_deref().unwrap_or(output::UNKNOWN);
        let counts: Vec<_> =
            self.running_servers.iter().map(|(version, count)| format!("{count} of {version}")).collect();
        let lines = [
            Some(format!("Plugin: {}", self.plugin)),
            self.operator.as_ref().map(|version| format!("Operator: {version}")),
            self.server_image.as_ref().map(|image| format!("Server: {server} ({image})")),
            (!counts.is_empty()).then(|| format!("Running servers: {}", counts.join(", "))),
        ];
        lines.into_iter().flatten().collect()
    }

    fn skew(&self) -> Vec<String> {
        let (plugin, operator) = (self.plugin, self.operator.as_deref().unwrap_or(self.plugin));
        let mut warnings = Vec::new();
        if operator != plugin {
            let [own, theirs] = [plugin, operator].map(|version| version.parse::<semver::Version>().ok());
            let advice = if own < theirs {
                "Upgrade the plugin"
            } else {
                "Upgrade the operator, for example with `kubectl borg install`"
            };
            warnings.push(format!("the plugin is version {plugin}, but the operator is version {operator}. {advice}."));
        }
        if let Some(server) = self.server.as_deref().filter(|server| *server != operator) {
            warnings.push(format!(
                "the default server image is version {server}, but the operator is version {operator}. Use the same \
                 tag for both images."
            ));
        }
        let expected = self.server.as_deref().unwrap_or(operator);
        let others: usize =
            self.running_servers.iter().filter(|(version, _)| *version != expected).map(|(_, count)| count).sum();
        if others > 0 {
            warnings.push(format!(
                "servers that do not run {expected}: {others}. Each of them either has spec.image set, or is waiting \
                 for its clients to disconnect before it restarts."
            ));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skew(operator: &str, server: &str, running: &str) -> String {
        let [operator, server] = [operator, server].map(|version| Some(version.to_owned()));
        let running_servers = [(running.to_owned(), 2)].into();
        Versions { plugin: "0.9.0", operator, server, running_servers, server_image: None }.skew().join("\n")
    }

    #[test]
    fn each_kind_of_skew_has_its_own_advice() {
        assert_eq!(skew("0.9.0", "0.9.0", "0.9.0"), "");
        assert!(skew("0.10.0", "0.10.0", "0.10.0").ends_with("Upgrade the plugin."));
        assert!(skew("0.8.0", "0.8.0", "0.8.0").ends_with("`kubectl borg install`."));
        assert!(skew("0.9.0", "0.8.0", "0.8.0").ends_with("Use the same tag for both images."));
        assert!(skew("0.9.0", "0.9.0", "0.8.0").starts_with("servers that do not run 0.9.0: 2."));
    }
}
