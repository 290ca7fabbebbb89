//! Runs a maintenance task (`borg-server upkeep`) in the server's pod, and exchanges messages with it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use borg_contract::{
    names::RepositoryId,
    problem::Problem,
    reason::Reason,
    server::{CONTAINER, FAILURE_MARK},
    upkeep::{
        channel::{Channel, Closed, Notice},
        outcome::Outcome,
        task::Task,
    },
    values::period::parse_timeout,
    version,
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

use super::{serving, serving::Serving, tunnel};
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
    pub timeout: Option<Duration>,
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
        let (pod, path) = (self.ensure_server_supports(cluster, id, task).await?, id.path());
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
        let (mut progress, reader, name) = (Progress::new(self.timeout), cluster.clone(), id.name.clone());
        let show = move |notice| match notice {
            Notice::Waiting(cause) => progress.wait(&cause),
            Notice::Blocked(problem) => progress.wait(&reader.render(&name, &problem)),
            Notice::Warning(problem) => progress.note(&format!("warning: {}", reader.render(&name, &problem))),
            Notice::Log(text) => progress.note(&text),
            Notice::Progress { task, done, total, in_bytes } => progress.advance(&task, done, total, in_bytes),
        };
        let mut channel = Channel::new(SyncIoBridge::new(stdout), SyncIoBridge::new(input), show);
        match spawn_blocking(move || conversation(&mut channel)).await? {
            Err(error) if error.is::<Closed>() => Err(explain(cluster, id, &complaint.await?)),
            Err(error) if error.is::<Problem>() => {
                let problem = Problem::of(&error);
                let finding = format!("{}: {}", id.name, cluster.render(&id.name, &problem));
                Err(Problem::new(problem.reason, finding).into())
            }
            outcome => outcome,
        }
    }

    /// Returns the server's pod, unless it is too old for `task`. That is asked of the server itself, or taken from the
    /// operator's last answer if the user cannot reach the server's port.
    pub async fn ensure_server_supports(&self, cluster: &Cluster, id: &RepositoryId, task: Task) -> Result<Pod> {
        let Serving { objects, pod, .. } =
            serving::until_serving(cluster, id, self.timeout.unwrap_or(SERVER_START)).await?;
        let too_old = match tunnel::status_of_pod(cluster, &pod).await {
            Ok(server) => server.gate_for(task).err(),
            Err(_) => objects
                .resource
                .as_ref()
                .and_then(|resource| resource.status()?.outdated_image.as_ref())
                .map(|_| version::too_old()),
        };
        too_old.map_or(Ok(pod), |problem| Err(anyhow!("{}: {}", id.name, cluster.render(&id.name, &problem))))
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

/// A failure that the server could not send as a message is the last thing that it has printed.
fn explain(cluster: &Cluster, id: &RepositoryId, complaint: &str) -> anyhow::Error {
    match complaint.lines().find_map(|line| line.strip_prefix(FAILURE_MARK)) {
        Some(cause) => anyhow!("{}: {}", id.name, cluster.render(&id.name, &Problem::new(Reason::Failed, cause))),
        None => anyhow!("the connection to the server of {} was lost. Run this command again. {complaint}", id.name),
    }
}
