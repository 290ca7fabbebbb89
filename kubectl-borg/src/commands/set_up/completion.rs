use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::{
    local::files::expand_home,
    terminal::{UsageError, output},
};

const NAME: &str = "kubectl_complete-borg";
const SCRIPT: &str = "#!/bin/sh\n# kubectl runs this to complete `kubectl borg`.\nkubectl-borg complete -- \"$@\"\n";

#[derive(Args)]
#[command(after_help = "kubectl completes `kubectl borg` by running a script named kubectl_complete-borg from PATH. \
This command prints or installs that script. kubectl's own completion must be enabled too; \
see `kubectl completion --help`.

Examples:
  kubectl borg completion --install
  kubectl borg completion --install ~/.local/bin")]
pub struct Completion {
    /// Install the script in this directory [default: the plugin's directory]
    #[arg(long, value_name = "DIR")]
    install: Option<Option<PathBuf>>,
    /// A shell name, accepted only so that the error can explain that none is needed
    #[arg(hide = true)]
    shell: Option<String>,
}

impl Completion {
    pub fn run(self) -> Result<()> {
        if self.shell.is_some() {
            bail!(UsageError(
                "this command takes no shell name, because one script works in every shell. Run \
                 `kubectl borg completion --install`."
                    .into()
            ));
        }
        let directory = match self.install {
            None => return output::verbatim(SCRIPT),
            Some(Some(directory)) => expand_home(directory),
            // Use the directory on PATH: krew puts a link there and keeps the real program elsewhere.
            Some(None) => which::which("kubectl-borg")
                .context("kubectl-borg is not on PATH. Move it to a directory on PATH first")?
                .with_file_name(""),
        };
        let path = directory.join(NAME);
        write(&path)
            .with_context(|| format!("cannot write {}; give --install another directory on PATH", path.display()))?;
        if which::which(NAME).is_err() {
            output::warning(&format!(
                "{} is not on PATH, so kubectl will not find the completion script.",
                directory.display()
            ));
        }
        output::result(&format!("Wrote {}.", path.display()))
    }
}

fn write(path: &Path) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, SCRIPT)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}
