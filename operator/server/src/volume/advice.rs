//! Words a problem for a reader who has no plugin to do that: a Borg client, or the log.

use std::path::Path;

use borg_contract::{names::RepositoryId, problem::Problem};

use super::secret;

pub fn render(repository: &Path, problem: &Problem) -> String {
    let name = repository.file_name().unwrap_or_default().to_string_lossy();
    let id = secret::namespace().map(|namespace| RepositoryId::new(&namespace, &name));
    problem.render(&|verb| id.as_ref().map_or_else(|| format!("kubectl borg {verb} {name}"), |id| id.command(verb)))
}
