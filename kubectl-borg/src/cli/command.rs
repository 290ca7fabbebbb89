//! The list of commands. The first line of each comment is its summary in the help.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::complete;
use crate::{
    cluster::ConnectionFlags,
    commands::{
        backups::{archives, cat, coverage, diff, find, ls, protect, recover, restore, schedule},
        deleting::{delete, purge, undelete},
        keys,
        keys::{add_key, remove_key},
        maintenance::{check, compact, doctor, export, import, offsite, repair, rollback, unlock, verify},
        repositories::{create, list, resize, set, status},
        set_up::{completion, install, uninstall, version},
        using::{client_config, connect, tunnel},
    },
};

#[derive(Subcommand)]
pub enum Command {
    /// Create a repository and wait until it is ready
    Create(Box<create::Create>),
    /// List repositories, including deleted ones
    List(list::List),
    /// Show one repository; exits with 3 if it needs attention
    Status(status::Status),
    /// Give a repository more storage, even while it is in use
    Resize(resize::Resize),
    /// Change a repository's settings
    Set(set::Set),
    /// Give ssh keys access to a repository
    AddKey(add_key::AddKey),
    /// Revoke a key's access and end its sessions
    RemoveKey(remove_key::RemoveKey),
    /// List the keys that have access
    Keys(keys::list::Keys),
    /// Run borg, borgmatic or a script against a repository
    Connect(connect::Connect),
    /// Print the configuration for using borg without `connect`
    ClientConfig(client_config::ClientConfig),
    /// Delete a repository; its data stays for the grace period
    Delete(delete::Delete),
    /// Recover a repository after it, its PVC or namespace is deleted
    Undelete(undelete::Undelete),
    /// Permanently erase the data of a deleted repository now
    Purge(purge::Purge),
    /// Free the space of deleted archives
    Compact(compact::Compact),
    /// Find damage while backups go on; exits with 3 if there is any
    Verify(verify::Verify),
    /// Put damaged files back from an export or the off-site copy
    Repair(repair::Repair),
    /// Run borg's own check on the server, while backups wait
    Check(check::Check),
    /// Remove a lock that a crashed borg left behind
    Unlock(unlock::Unlock),
    /// Undo all changes made since an earlier transaction
    Rollback(rollback::Rollback),
    /// Upload an existing borg repository into a new one
    Import(import::Import),
    /// Download a consistent copy, or update an earlier one
    Export(export::Export),
    /// Keep a copy in an S3 bucket, or get a repository back from one
    #[command(subcommand)]
    Offsite(offsite::Offsite),
    /// Diagnose problems with the installation or a repository
    Doctor(doctor::Doctor),
    /// Back up whole namespaces every day, with their PVCs and objects
    Protect(Box<protect::Protect>),
    /// Bring a namespace back, in this cluster or in an empty one
    Recover(Box<recover::Recover>),
    /// Back up PVCs and databases inside the cluster
    #[command(subcommand)]
    Schedule(schedule::Schedule),
    /// Show whether everything is backed up; exits with 3 if not
    Coverage(coverage::Coverage),
    /// List the archives of a schedule or a repository
    Archives(archives::Archives),
    /// List the files in an archive
    Ls(ls::Ls),
    /// Find the versions of files in all archives, also deleted ones
    Find(find::Find),
    /// Show what has changed between two archives
    Diff(diff::Diff),
    /// Print one file from an archive
    Cat(cat::Cat),
    /// Restore an archive into a PVC or a local directory
    Restore(Box<restore::Restore>),
    /// Install or upgrade the operator and the CRDs
    Install(install::Install),
    /// Remove the operator; the CRDs and all data stay
    Uninstall(uninstall::Uninstall),
    /// Show the versions of the plugin, the operator and the servers
    Version(version::Version),
    /// Set up shell completion for this plugin
    Completion(completion::Completion),
    /// Answer kubectl's request to complete the last word
    #[command(hide = true)]
    Complete(complete::Complete),
    /// Relay one ssh connection over standard input and output
    #[command(hide = true)]
    Tunnel(tunnel::Tunnel),
}

impl Command {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        match self {
            Self::Status(command) => return command.run(connection).await,
            Self::Doctor(command) => return command.run(connection).await,
            Self::Schedule(command) => return command.run(connection).await,
            Self::Offsite(command) => return command.run(connection).await,
            Self::Coverage(command) => return command.run(connection).await,
            Self::Verify(command) => return command.run(connection).await,
            Self::Repair(command) => command.run(connection).await,
            Self::Set(command) => command.run(connection).await,
            Self::Archives(command) => command.run(connection).await,
            Self::Ls(command) => command.run(connection).await,
            Self::Find(command) => command.run(connection).await,
            Self::Diff(command) => command.run(connection).await,
            Self::Protect(command) => Box::pin(command.run(connection)).await,
            Self::Recover(command) => Box::pin(command.run(connection)).await,
            Self::Cat(command) => command.run(connection).await,
            Self::Create(command) => command.run(connection).await,
            Self::List(command) => command.run(connection).await,
            Self::Resize(command) => command.run(connection).await,
            Self::AddKey(command) => command.run(connection).await,
            Self::RemoveKey(command) => command.run(connection).await,
            Self::Keys(command) => command.run(connection).await,
            Self::Connect(command) => command.run(connection).await,
            Self::Delete(command) => command.run(connection).await,
            Self::Undelete(command) => command.run(connection).await,
            Self::Purge(command) => command.run(connection).await,
            Self::ClientConfig(command) => command.run(connection).await,
            Self::Compact(command) => command.run(connection).await,
            Self::Check(command) => command.run(connection).await,
            Self::Unlock(command) => command.run(connection).await,
            Self::Rollback(command) => command.run(connection).await,
            Self::Import(command) => command.run(connection).await,
            Self::Export(command) => command.run(connection).await,
            Self::Restore(command) => command.run(connection).await,
            Self::Install(command) => command.run(connection).await,
            Self::Uninstall(command) => command.run(connection).await,
            Self::Completion(command) => command.run(),
            Self::Complete(command) => command.run().await,
            Self::Version(command) => command.run(connection).await,
            Self::Tunnel(command) => command.run(connection).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
