//! Runs a maintenance task (`borg-server upkeep`) in the server's pod, and exchanges messages with it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use borg_contract::{
    names::RepositoryId,
    notice::in_namespace,
    server::CONTAINER,
    upkeep::{
        channel::{Channel, Closed, Notice},
        outcome::Outcome,
        task::Task,
    },
    values::period::parse_timeout,
};
use borg_crds::names::MetadataExt;
use clap::Args;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use serde::Serialize;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt},
    task::spawn_blocking,
};
use tokio_util::io::SyncIoBridge;

use super::serving;
use crate::{
    cluster::Cluster,
    terminal::{
        output::{self, Format},
        progress::Progress,
    },
};

const BUFFER_BYTES: usize = 1 << 20;
const MAX_COMPLAINT_BYTES: u64 = 1 << 20;
const SERVER_START: Duration = Duration::from_mins(5);

#[derive(Args)]
pub struct UpkeepFlags {
    /// How long to wait for a running backup to finish, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

impl UpkeepFlags {
    /// Runs a task that needs no further input from the plugin, and returns its outcome.
    pub async fn perform(&self, cluster: &Cluster, id: &RepositoryId, task: Task) -> Result<Outcome> {
        self.converse(cluster, id, task, Channel::outcome).await
    }

    /// Starts `task`, and runs `conversation` on a blocking thread to exchange messages with it.
    pub async fn converse<T: Send + 'static>(
        &self,
        cluster: &Cluster,
        id: &RepositoryId,
        task: Task,
        conversation: impl FnOnce(&mut Channel) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pod = serving::until_serving(cluster, id, self.timeout.unwrap_or(SERVER_START)).await?.pod;
        let path = id.path();
        let command =
            ["borg-server", "upkeep", "--repository", &path].map(str::to_owned).into_iter().chain(task.arguments());
        let command: Vec<String> = command.collect();
        let params = AttachParams::default().container(CONTAINER).stdin(true);
        let params = params.max_stdin_buf_size(BUFFER_BYTES).max_stdout_buf_size(BUFFER_BYTES);
        let pods: Api<Pod> = Api::namespaced(cluster.client.clone(), &id.namespace);
        let mut process = cluster.call(pods.exec(pod.name_str(), command, &params)).await?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) = (process.stdin(), process.stdout(), process.stderr())
        else {
            return Err(anyhow!("the exec connection to the server's pod has no input or output stream"));
        };

        // A write to kube's own pipe blocks forever once the server has exited. A write to this pipe fails instead.
        let (input, mut relayed) = io::duplex(BUFFER_BYTES);
        let relay = tokio::spawn(async move { io::copy(&mut relayed, &mut stdin).await });
        let complaint = tokio::spawn(async move {
            let complaint = read_complaint(stderr).await;
            relay.abort();
            complaint
        });
        let (mut progress, namespace) = (Progress::new(self.timeout), id.namespace.clone());
        let show = move |notice| {
            progress.show(match notice {
                Notice::Waiting(cause) => Notice::Waiting(in_namespace(&cause, &namespace)),
                Notice::Log(text) => Notice::Log(in_namespace(&text, &namespace)),
                progress @ Notice::Progress { .. } => progress,
            })
        };
        let mut channel = Channel::new(SyncIoBridge::new(stdout), SyncIoBridge::new(input), show);
        match spawn_blocking(move || conversation(&mut channel)).await? {
            Err(error) if error.is::<Closed>() => Err(explain(id, &with_own_flags(cluster, id, complaint.await?))),
            outcome => outcome,
        }
    }

    /// Prints `sentences`, or `facts` if `-o` asks for structured output.
    pub fn report(&self, id: &RepositoryId, facts: &impl Serialize, sentences: &str) -> Result<()> {
        if output::print_structured(self.output, facts, [output::resource_name(&id.name)])? {
            return Ok(());
        }
        output::result(sentences)
    }
}

/// The last transaction that the user saw when confirming. The server refuses the task if a client has written since.
pub fn confirmed_at(seen: &Outcome) -> Option<u64> {
    seen.transactions.last().map(|last| last.number)
}

async fn read_complaint(mut stderr: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    // A failed read ends the text, as the end of the stream does.
    let _ = (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut bytes).await;
    let _ = io::copy(&mut stderr, &mut io::sink()).await;
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

/// Adds the user's connection flags to commands that the server suggests. It knows neither namespace nor context.
pub fn with_own_flags(cluster: &Cluster, id: &RepositoryId, complaint: String) -> String {
    ["check", "compact", "connect", "import", "repair", "resize"].into_iter().fold(complaint, |text, verb| {
        text.replace(&format!("`kubectl borg {verb} {}", id.name), &format!("`{}", cluster.command(verb, &id.name)))
    })
}

fn explain(id: &RepositoryId, complaint: &str) -> anyhow::Error {
    match complaint.lines().find_map(|line| line.strip_prefix("borg-server: ")) {
        Some(cause) => anyhow!("{}: {cause}", id.name),
        None if complaint.contains("unrecognized subcommand") || complaint.contains("unexpected argument") => {
            anyhow!(
                "the server of {} is too old for this command. Remove spec.image from the BorgBackupRepository, or \
                 set it to a newer image.",
                id.name
            )
        }
        None => anyhow!("the connection to the server of {} was lost. Run this command again. {complaint}", id.name),
    }
}
