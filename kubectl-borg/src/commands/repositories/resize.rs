use anyhow::Result;
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
    },
    server::resize::{Request, resize},
    terminal::{UsageError, prompt},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg resize photos 200Gi
  kubectl borg resize photos +50Gi")]
pub struct Resize {
    /// The repository's name
    name: String,
    /// The new size, such as 200Gi, or the amount to add, such as +50Gi
    #[arg(num_args = 0..=2, allow_negative_numbers = true)]
    size: Vec<String>,
    #[command(flatten)]
    change: ChangeFlags,
}

fn request(text: &str) -> Result<Request, UsageError> {
    let request = match text.trim().strip_prefix('+') {
        Some(more) => more.parse().map(Request::By),
        None => text.parse().map(Request::To),
    };
    request.map_err(|error| UsageError(error.to_string()))
}

impl Resize {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let request = match self.size.as_slice() {
            [] => prompt::ask("New size, such as 200Gi or +50Gi", "SIZE", request)?,
            words => request(&words.join(" "))?,
        };
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut objects = cluster.find(&id).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(objects.live_resource());
        let outcome = resize(&cluster, &mut objects, &self.change, request).await?;
        self.change.report(&id.name, objects.resource.as_ref(), &outcome)
    }
}
