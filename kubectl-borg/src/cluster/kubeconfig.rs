//! Finds and merges kubeconfig files the way kubectl does.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::Result;
use kube::config::Kubeconfig;

use super::kubeconfig_file;
use crate::local::files::expand_home;

/// The files that KUBECONFIG names.
pub fn listed() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()).flat_map(path::absolute).collect()
}

/// The file that counts when neither --kubeconfig nor KUBECONFIG names one.
pub fn usual() -> PathBuf {
    let path = expand_home("~/.kube/config");
    path::absolute(&path).unwrap_or(path)
}

pub fn read(given: Option<&Path>) -> Result<Kubeconfig> {
    let mut paths = given.map_or_else(listed, |given| vec![given.to_owned()]);
    if paths.is_empty() {
        paths.push(usual());
    }
    // Skip missing files, unless all of them are missing.
    if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        let mut next = kubeconfig_file::read(&path)?;
        // kubectl writes an empty current-context into a file that has none. It must not hide the next file's.
        for field in [&mut next.current_context, &mut next.kind, &mut next.api_version] {
            field.take_if(|text| text.is_empty());
        }
        merged = merged.merge(next)?;
    }
    Ok(merged)
}
