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
#[command(after_help = "kubectl asks a program named kubectl_complete-borg on PATH, which this prints or installs. \
kubectl's own completion must be on; see `kubectl completion --help`.

Examples:
  kubectl borg completion --install
  kubectl borg completion --install ~/.local/bin")]
pub struct Completion {
    /// Write it into this directory, or without one beside the plugin
    #[arg(long, value_name = "DIR")]
    install: Option<Option<PathBuf>>,
    /// Other programs take one, and its user is told why this one does not
    #[arg(hide = true)]
    shell: Option<String>,
}

impl Completion {
    pub fn run(self) -> Result<()> {
        if self.shell.is_some() {
            bail!(UsageError(
                "kubectl completes its plugins in every shell. Run `kubectl borg completion --install`.".into()
            ));
        }
        let directory = match self.install {
            None => return output::verbatim(SCRIPT),
            Some(Some(directory)) => expand_home(directory),
            // krew keeps the program itself elsewhere, so its link is meant.
            Some(None) => which::which("kubectl-borg")
                .context("kubectl-borg is not on PATH. Put it there first")?
                .with_file_name(""),
        };
        let path = directory.join(NAME);
        write(&path).with_context(|| format!("cannot write {}; name another directory on PATH", path.display()))?;
        if which::which(NAME).is_err() {
            output::warning(&format!("{} is not on PATH, where kubectl looks for it.", directory.display()));
        }
        output::result(&format!("Wrote {}.", path.display()))
    }
}

fn write(path: &Path) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, SCRIPT)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}
