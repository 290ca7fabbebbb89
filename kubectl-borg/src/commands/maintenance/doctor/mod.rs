mod in_cluster;
mod to_server;
mod warnings;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow, bail};
use borg_contract::{names::validate_name, values::text::printable};
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{ConnectionFlags, installation::VERSION, repository::safeguards},
    local::tools,
    server::offsite::state::State as OffsiteState,
    terminal::{NEEDS_ATTENTION, output, output::Format},
};

#[derive(Args)]
#[command(after_help = "Checks each step from this machine to a repository. At the first check that fails, it stops, \
says what to do, and exits with 3. If all pass, it warns about a resize that is stuck, and about \
schedules in the namespace that cannot back up.

Examples:
  kubectl borg doctor
  kubectl borg doctor photos")]
pub struct Doctor {
    /// The repository to check; without one, only this machine and the cluster are checked
    name: Option<String>,
    /// The private key to log in with [default: an authorized key in ~/.ssh or the agent]
    #[arg(short, long, value_name = "FILE", requires = "name")]
    identity: Option<PathBuf>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// The result of a check that did not fail.
enum CheckResult {
    Ok(String),
    /// The user lacks the permission that the check needs.
    Unchecked(String),
    /// Something needs attention, but backups from this machine work.
    Warning(String),
}

#[derive(Serialize)]
struct Link {
    link: &'static str,
    result: &'static str,
    message: String,
}

/// The results of the checks so far. Each check is one link in the chain from this machine to the repository.
#[derive(Serialize)]
struct Chain {
    links: Vec<Link>,
    #[serde(skip)]
    is_printed: bool,
}

impl Chain {
    /// Records a check's result. Returns `None` if it failed, so that `?` skips the remaining checks.
    fn add(&mut self, link: &'static str, finding: Result<CheckResult>) -> Option<()> {
        self.add_with(link, finding.map(|finding| (finding, ())))
    }

    /// Like [`Self::add`], for a check that returns a value which later checks need.
    fn add_with<T>(&mut self, link: &'static str, finding: Result<(CheckResult, T)>) -> Option<T> {
        let (result, message, value) = match finding {
            Ok((CheckResult::Ok(message), value)) => ("ok", message, Some(value)),
            Ok((CheckResult::Unchecked(message), value)) => ("unchecked", message, Some(value)),
            Ok((CheckResult::Warning(message), value)) => ("warning", message, Some(value)),
            Err(error) => ("broken", format!("{error:#}"), None),
        };
        if self.is_printed {
            output::verbatim(&format!("{result:<10}{link:<13}{}\n", printable(&message))).ok()?;
        }
        self.links.push(Link { link, result, message });
        value
    }
}

impl Doctor {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        self.name.as_deref().map(validate_name).transpose()?;
        let mut chain = Chain { links: Vec::new(), is_printed: matches!(self.output, None | Some(Format::Wide)) };
        let has_passed = self.walk(connection, &mut chain).await.is_some();
        let broken = if has_passed { None } else { chain.links.last().map(|last| last.link.to_owned()) };
        output::print_structured(self.output, &chain, broken)?;
        Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
    }

    async fn walk(&self, connection: &ConnectionFlags, chain: &mut Chain) -> Option<()> {
        chain.add("tools", local_tools().await)?;
        let cluster = chain.add_with("cluster", in_cluster::connection(connection).await)?;
        chain.add("CRD", in_cluster::definition(&cluster).await)?;
        chain.add("permissions", in_cluster::permissions(&cluster).await)?;
        chain.add("operator", in_cluster::operator(&cluster).await)?;
        let Some(name) = &self.name else { return chain.add("class", in_cluster::class(&cluster, None).await) };

        let objects = chain.add_with("repository", in_cluster::repository(&cluster, name).await)?;
        chain.add("class", in_cluster::class(&cluster, Some(&objects)).await)?;
        chain.add("claim", in_cluster::claim(&objects))?;
        chain.add("pod", in_cluster::pod(&cluster, &objects).await)?;
        let server = chain.add_with("tunnel", to_server::tunnel(&cluster, &objects.id).await)?;
        let host_key = chain.add_with("host key", to_server::host_key(&objects, &server))?;
        let login = to_server::identity(&cluster, &objects, &host_key, self.identity.as_deref()).await;
        let answer = chain.add_with("identity", login)?;
        chain.add("borg", to_server::borg(&cluster, &objects.id, &server, &answer))?;
        chain.add("free space", to_server::space(&cluster, &objects.id, &server))?;
        chain.add("locks", to_server::locks(&cluster, &objects.id, &server))?;
        if let Some(problem) = safeguards::problems(&cluster, &objects, &server).pop() {
            chain.add("safeguards", Err(anyhow!(problem)))?;
        }
        if let Some(state) = OffsiteState::of(&cluster, &objects, Some(&server)) {
            let finding = match state.healthy {
                Some(true) => Ok(CheckResult::Ok(state.message)),
                Some(false) => Err(anyhow!(state.message)),
                None => Ok(CheckResult::Warning(state.message)),
            };
            chain.add("off-site", finding)?;
        }
        if let Some(warning) = warnings::of_neighbours(&cluster).await.transpose() {
            chain.add("neighbours", warning.map(CheckResult::Warning))?;
        }
        if let Some(warning) = warnings::of_volume(&objects) {
            chain.add("size", Ok(CheckResult::Warning(warning)))?;
        }
        match warnings::of_schedules(&cluster, &objects).await {
            Ok(found) => {
                found.into_iter().try_for_each(|warning| chain.add("schedule", Ok(CheckResult::Warning(warning))))
            }
            Err(error) => chain.add("schedule", Err(error)),
        }
    }
}

async fn local_tools() -> Result<CheckResult> {
    tools::ensure_ssh()?;
    let (ssh, borg) = tokio::join!(tools::version_of("ssh", "-V"), tools::borg_version("borg".as_ref()));
    let (ssh, borg) = (ssh.unwrap_or_default(), borg?);
    let version = borg.split_whitespace().nth(1).unwrap_or_default();
    if !version.starts_with("1.") || ["1.0.", "1.1."].iter().any(|old| version.starts_with(old)) {
        bail!(
            "this borg is not supported: `borg --version` prints \"{borg}\". Install Borg 1.2 or 1.4, such as the \
            package borgbackup."
        );
    }
    let ssh = ssh.split([' ', ',']).next().unwrap_or_default();
    Ok(CheckResult::Ok(format!("kubectl-borg {VERSION}, {borg}, {ssh}")))
}
