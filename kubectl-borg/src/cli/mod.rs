//! The command line and its help.

mod command;
mod complete;
mod flag_groups;
#[cfg(test)]
mod tests;

use clap::{CommandFactory, Parser};
use command::Command;

use crate::cluster::ConnectionFlags;

/// Host BorgBackup repositories on Kubernetes
#[derive(Parser)]
#[command(name = "kubectl-borg", bin_name = "kubectl borg", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

const EXAMPLES: &str = "Examples:
  kubectl borg install --registry registry.example/team
  kubectl borg create photos --storage 100Gi --ssh-key ~/.ssh/id_ed25519.pub
  kubectl borg connect photos -- borg init --encryption=repokey
  kubectl borg connect photos -- borg create ::first ~/Pictures
  kubectl borg protect shop

Run `kubectl borg COMMAND --help` for a command's flags and examples.";

const GROUPS: [(&str, &[&str]); 7] = [
    ("Repositories", &["create", "list", "status", "resize", "set"]),
    ("Keys", &["add-key", "remove-key", "keys"]),
    ("Using a repository", &["connect", "client-config"]),
    ("Deleting", &["delete", "undelete", "purge"]),
    (
        "Maintenance",
        &["compact", "verify", "repair", "check", "unlock", "rollback", "import", "export", "offsite", "doctor"],
    ),
    (
        "Backups inside the cluster",
        &["protect", "recover", "schedule", "coverage", "archives", "ls", "find", "diff", "cat", "restore"],
    ),
    ("Set-up", &["install", "uninstall", "version", "completion"]),
];

/// clap cannot group subcommands under headings, so the grouped list is built into the help template.
pub fn command() -> clap::Command {
    let command = flag_groups::apply(Cli::command());
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut listing = String::new();
    for (title, names) in GROUPS {
        listing.push_str(&format!("{heading}{title}:{heading:#}\n"));
        for (name, about) in names.iter().filter_map(|name| Some((name, command.find_subcommand(name)?.get_about()?))) {
            listing.push_str(&format!("  {literal}{name:<15}{literal:#}{about}\n"));
        }
        listing.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{options}{{after-help}}"))
}
