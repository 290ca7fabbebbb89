//! What `status` shows of the things that use a repository's space.

use borg_contract::{problem::Spell, server::ServerStatus, values::size::Size};

/// Every commit leaves a little deleted data behind.
const WORTH_A_ROW: u64 = 1 << 20;

/// Each row has the command that frees its space.
pub fn rows(server: &ServerStatus, spell: Spell<'_>) -> Vec<(&'static str, String)> {
    let space = server.used_space();
    let (verb, arguments) = space.compaction();
    let compact = format!("`{} {arguments}`", spell(verb));
    let unfinished = if server.sessions == 0 { server.unfinished_bytes } else { 0 };
    let parts = [
        (
            "Archives",
            space.archive_bytes,
            1,
            format!("to free some, run `borg prune` or `kubectl borg schedule prune`, and then {compact}"),
        ),
        ("Deleted data", space.deleted_bytes, WORTH_A_ROW, format!("to free it, run {compact}")),
        ("Kept for undo", space.undo_bytes, 1, format!("to free it, run `{} --drop-undo`", spell("compact"))),
        ("Set aside", space.set_aside_bytes, 1, format!("to erase it, run `{} --discard`", spell("rollback"))),
        ("Failed backup", unfinished, WORTH_A_ROW, "the next backup frees it".to_owned()),
    ];
    let shown = parts.into_iter().filter(|(_, bytes, least, _)| bytes >= least);
    shown.map(|(label, bytes, _, remedy)| (label, format!("{}; {remedy}", Size(bytes).approximate()))).collect()
}
