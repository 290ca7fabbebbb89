//! The flag `--expose` of `create` and `set`.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use borg_cluster::client;
use borg_contract::{names::RepositoryId, reason::Reason};
use borg_crds::repository::{ServiceSettings, ServiceType, StoredRepository, condition};
use clap::{Args, ValueEnum};
use ipnet::IpNet;

use crate::{
    cluster::{Cluster, waiting::Waiter},
    terminal::{UsageError, output},
};

/// The wait is short, because a load balancer may take minutes or never appear, and the repository works without it.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct ExposureFlags {
    /// Also serve clients outside the cluster; a load balancer listens on port 2222
    #[arg(long, value_name = "HOW", ignore_case = true)]
    expose: Option<Exposure>,
    /// A network that may connect through the load balancer, such as 192.0.2.0/24; can be repeated
    #[arg(long, value_name = "CIDR", requires = "expose", value_delimiter = ',', value_parser = network)]
    source_range: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "lower")]
enum Exposure {
    LoadBalancer,
    NodePort,
}

impl ExposureFlags {
    pub fn settings(&self) -> Result<Option<ServiceSettings>> {
        let ranges = Some(self.source_range.clone()).filter(|ranges| !ranges.is_empty());
        let r#type = match self.expose {
            None => return Ok(None),
            Some(Exposure::NodePort) if ranges.is_some() => bail!(UsageError(
                "a NodePort Service cannot enforce --source-range. Use --expose loadbalancer, or a firewall."
                    .to_owned()
            )),
            Some(Exposure::NodePort) => ServiceType::NodePort,
            Some(Exposure::LoadBalancer) => ServiceType::LoadBalancer,
        };
        Ok(Some(ServiceSettings { r#type, load_balancer_source_ranges: ranges, ..ServiceSettings::default() }))
    }
}

/// An address without a prefix length stands for a single host.
fn network(text: &str) -> Result<String> {
    let text = text.trim();
    let network = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    let network = network.context("that is not a network. Use CIDR notation, such as 192.0.2.0/24")?;
    if network != network.trunc() {
        bail!(
            "that is an address within a network. Use {} for the whole network, or {} for the single host",
            network.trunc(),
            IpNet::from(network.addr())
        );
    }
    Ok(network.to_string())
}

/// Waits for the external address. Returns a line that announces it, or an empty string if there is none.
pub async fn until_exposed(
    cluster: &Cluster,
    id: &RepositoryId,
    resource: &mut StoredRepository,
    waiter: &mut Waiter,
) -> Result<String> {
    let started = Instant::now();
    loop {
        let status = resource.status().cloned().unwrap_or_default();
        let Some(exposed) = status.condition(condition::EXPOSED) else { return Ok(String::new()) };
        if let Some(endpoint) = status.external.as_ref()
            && exposed.status == "True"
        {
            let client_config = cluster.command("client-config", &id.name);
            return Ok(format!(
                "\nIts address from outside the cluster is {endpoint}. To set up a client, run `{client_config}`."
            ));
        }
        if exposed.reason != Reason::AddressPending {
            bail!("{} has its settings, but is not exposed outside the cluster. {}", id.name, exposed.message);
        }
        if started.elapsed() > ADDRESS_PATIENCE {
            output::warning(&exposed.message);
            return Ok(String::new());
        }
        waiter.pause(&exposed.message).await?;
        let current: Option<StoredRepository> = cluster.call(client::resource(&cluster.client, id)).await?;
        *resource = current.with_context(|| {
            format!("the BorgBackupRepository {} was deleted before it got an external address.", id.name)
        })?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn networks_are_read_or_refused() {
        let read = ["192.0.2.0/24", " 192.0.2.7 ", "0.0.0.0/0", "2001:DB8::/32"].map(|text| network(text).unwrap());
        assert_eq!(read, ["192.0.2.0/24", "192.0.2.7/32", "0.0.0.0/0", "2001:db8::/32"]);
        for text in ["192.0.2.7/24", "192.0.2.0/33", "192.0.2/24", "office", ""] {
            assert!(network(text).is_err(), "{text}");
        }
    }
}
