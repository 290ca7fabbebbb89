//! Reads kubeconfigs the way kubectl does, in the cases where the kube crate behaves differently.

use std::{
    env,
    io::{self, IsTerminal},
    path::{self, Path, PathBuf},
};

use anyhow::{Result, anyhow};
use kube::config::{ExecConfig, Kubeconfig, KubeconfigError};

use super::error::without_excerpt;

/// The files that KUBECONFIG names.
pub fn listed() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).flat_map(path::absolute).collect()
}

pub fn read(given: Option<&Path>) -> Result<Kubeconfig> {
    let mut paths = given.map_or_else(listed, |given| vec![given.to_owned()]);
    // Skip missing files, unless all of them are missing.
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    let mut merged = if paths.is_empty() {
        Kubeconfig::read().map_err(|error| explain(&error, Path::new("~/.kube/config")))?
    } else {
        Kubeconfig::default()
    };
    for path in paths {
        // kubectl writes an empty current-context into a file that has none. It must not hide the next file's.
        merged.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(Kubeconfig::read_from(&path).map_err(|error| explain(&error, &path))?)?;
    }
    if !io::stdin().is_terminal() {
        merged.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()?.exec.as_mut()).for_each(shield_input);
    }
    Ok(merged)
}

fn explain(error: &KubeconfigError, path: &Path) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(fault) => {
            anyhow!("{}: {}", path.display(), without_excerpt(fault).trim_start_matches("error: "))
        }
        other => anyhow!(without_excerpt(other)),
    }
}

/// Keeps a credential plugin from reading standard input, which carries ssh's stream or backup data when piped.
/// kube's non-interactive mode would also hide the credential plugin's messages, such as where to log in.
fn shield_input(plugin: &mut ExecConfig) {
    let Some(program) = plugin.command.take() else { return };
    let start = ["-c".to_owned(), r#"exec "$0" "$@" </dev/null"#.to_owned(), program];
    plugin.args = Some(start.into_iter().chain(plugin.args.take().into_iter().flatten()).collect());
    plugin.command = Some("/bin/sh".to_owned());
}
