//! The key that a printed configuration logs in with.

use std::path::{self, Path, PathBuf};

use anyhow::Result;
use borg_contract::{names::RepositoryId, values::keys::KeyList};

use crate::{
    local::{
        files::expand_home,
        identity::{Identity, choose_identity, file_keys, key_in},
        ssh_config::{Settings, SshConfig},
    },
    server::ssh::{self, SshOption},
    terminal::output,
};

/// If there is no key file to name, ssh tries its default keys and those in the agent.
pub fn options(
    given: Option<&Path>,
    authorized: &KeyList,
    add_key: &str,
    config: &SshConfig,
) -> Result<Vec<SshOption>> {
    if let Some(given) = given {
        let path = if given.starts_with("~") { given.to_owned() } else { path::absolute(given)? };
        return ssh::identity_options(&Identity::File(path));
    }
    let Ok(chosen) = choose_identity(None, authorized, add_key, config) else {
        output::note(&format!("The client needs an authorized key. Add one with `{add_key} FILE.pub`."));
        return Ok(Vec::new());
    };
    // cron has no agent, so a key that is also in a file is taken from there.
    let files = file_keys(config).filter(|file| match &chosen {
        Identity::Agent { key, .. } => file.key.is_same(key),
        Identity::File(_) => file.identity == chosen,
    });
    let file = files.min_by_key(|file| file.needs_passphrase);
    if file.as_ref().is_none_or(|file| file.needs_passphrase) {
        output::note(&format!(
            "Your key needs its passphrase or your ssh agent, which cron and systemd may not have. For them, make a \
             key without a passphrase, run `{add_key} FILE.pub --append-only`, and pass that key with -i."
        ));
    }
    let Some(file) = file else {
        let is_inherited = matches!(&chosen, Identity::Agent { socket, .. } if config.agent.as_ref() != Some(socket));
        let is_hidden = is_inherited && config.settings.get("IdentityAgent").is_some();
        return Ok(is_hidden.then(|| ("IdentityAgent", "SSH_AUTH_SOCK".to_owned())).into_iter().collect());
    };
    output::note(
        "This configuration uses your private key on this machine. For another machine, pass the path of its key with \
         -i.",
    );
    ssh::identity_options(&file.identity)
}

/// In an ssh configuration every IdentityFile counts, so a key from `Host *` can take the place of the one given.
pub fn warn_of_rivals(id: &RepositoryId, given: &Path, authorized: &KeyList, config: &SshConfig) {
    let Some(own) = key_in(&expand_home(given)) else { return };
    // ssh lists its default files only while no file is named, and the block names one.
    let defaults = Settings::ask(&id.host(), &["-F", "/dev/null"]).unwrap_or_default();
    if defaults.all("IdentityFile").eq(config.settings.all("IdentityFile")) {
        return;
    }
    let is_rival =
        |path: &&PathBuf| key_in(path).is_some_and(|key| !key.is_same(&own) && authorized.grant(&key).is_some());
    if let Some(rival) = config.identity_files.iter().find(is_rival) {
        output::warning(&format!(
            "ssh may log in with {} instead of {}, because your ssh configuration names it too, and it is also \
             authorized. Add !{} to the Host line above that IdentityFile, or use --for env.",
            rival.display(),
            given.display(),
            id.host()
        ));
    }
}
