//! Puts the flags of the larger commands under headings, with the usual ones first.

use clap::Command;

/// The flags that a command's usual case needs.
const USUAL: [(&str, &str); 8] = [
    ("create", "storage ssh-key storage-class undo-window"),
    ("set", "storage ssh-key undo-window unset"),
    ("offsite set", "credentials-file endpoint region lock keep unset"),
    ("protect", "offsite endpoint credentials-file namespace-selector in all-kinds"),
    ("recover", "credentials-file before archive into start all-kinds start-empty"),
    ("restore", "to-claim to-dir all path before archive exact merge backup-first"),
    ("schedule create", "to claim selector objects cron"),
    ("schedule set", "to claim selector objects cron unset"),
];

/// Flags that have a heading of their own, such as those of a bucket, keep it.
const HEADINGS: [(&str, &str); 10] = [
    ("Files", "path exclude exclude-caches method change-detection compression all-kinds"),
    ("Dump", "dump-image dump-env-from dump-storage dump-storage-class service-account"),
    ("Times", "cron time-zone deadline"),
    ("Retention", "keep keep-hourly keep-daily keep-weekly keep-monthly keep-yearly"),
    ("Drills and pings", "drill drill-image drill-command drill-storage ping-secret"),
    ("Safeguards", "grace-period stale-after verify-every"),
    ("Access", "allow-namespace deny-namespace expose source-range"),
    (
        "Repository and passphrase",
        "from from-namespace passphrase-file passphrase-secret save-passphrase allow-unauthenticated",
    ),
    ("Volume and pod", "storage storage-class adopt start-empty image run-as pod"),
    ("For scripts", "dry-run yes wait timeout output"),
];

pub fn apply(root: Command) -> Command {
    USUAL.into_iter().fold(root, |root, (path, usual)| match path.split_once(' ') {
        Some((outer, inner)) => {
            root.mut_subcommand(outer, |outer| outer.mut_subcommand(inner, |one| group(one, usual)))
        }
        None => root.mut_subcommand(path, |one| group(one, usual)),
    })
}

/// The help has its headings in the order of their first flags, and `mut_arg` moves a flag to the end.
fn group(command: Command, usual: &str) -> Command {
    let position = |names: &str, long: &str| names.split(' ').position(|name| name == long);
    let mut places = Vec::from_iter(command.get_arguments().filter_map(|flag| {
        let long = flag.get_long()?;
        let listed = (1..)
            .zip(HEADINGS)
            .find_map(|(rank, (heading, names))| Some((rank, position(names, long)?, Some(heading))));
        let place = match (position(usual, long), flag.get_help_heading(), listed) {
            (Some(position), ..) => (0, position, None),
            (None, None, Some(listed)) => listed,
            _ => return None,
        };
        Some((place, flag.get_id().clone()))
    }));
    places.sort();
    places.into_iter().fold(command, |command, ((_, position, heading), id)| {
        command.mut_arg(id, |flag| flag.help_heading(heading).display_order(position))
    })
}
