//! The interactive prompts, in a terminal of 80 columns. The prompts of `rollback` are tested in `rollback.rs`.

use borg_e2e::{Sandbox, Terminal};

#[test]
fn each_question_takes_its_answer_and_ctrl_c_changes_nothing() {
    let t = Sandbox::new();
    t.new_key(".ssh/work", &format!("me@work{}", ".example".repeat(12)));
    let terminal = Terminal::new(&t);
    let start = |command: &str, question: &str| terminal.start(&format!("kubectl-borg {command}"), question);
    let interrupt = |command: &str, question: &str| {
        start(command, question);
        terminal.press("C-c");
        terminal.expect_exit(130);
    };
    let answer = |command: &str, question: &str, answer: &str, code| {
        start(command, question);
        terminal.enter(answer);
        terminal.expect_exit(code);
    };

    interrupt("install --dry-run", "borg-server images:");
    answer("install --dry-run -o name", "borg-server images:", "registry.example", 0);
    interrupt("create", "Name:");
    interrupt("create photos --storage 128Mi", "me@work");
    assert!(!t.has("borgrepo photos"));
    start("create", "Name:");
    terminal.enter("photos");
    terminal.until_shown("Size");
    terminal.enter("128");
    terminal.until_shown("Did you mean 128Gi?");
    terminal.enter("128Mi");
    terminal.until_shown("me@work");
    terminal.press("Down Space Down Space Enter");
    terminal.expect_exit(0);
    t.plugin("keys photos").ok().prints("me@work").never_shows("me@laptop");

    let generation = || t.resource()["metadata"]["generation"].take();
    let (last_key, name) = ("remove-key photos .ssh/work.pub", "Type \"photos\" to go ahead:");
    interrupt("resize photos", "New size");
    interrupt("add-key photos", "Public key, or the path of its file:");
    interrupt(last_key, "Go ahead? [y/N]");
    answer(last_key, "Go ahead? [y/N]", "", 1);
    interrupt("delete photos", name);
    answer("delete photos", name, "yes", 1);
    assert_eq!(generation(), 1);

    answer(last_key, "Go ahead? [y/N]", "y", 0);
    // A pasted key is wider than the terminal.
    answer("add-key photos", "Public key, or the path of its file:", &t.own_key(), 0);
    t.plugin("keys photos").ok().prints("me@laptop").never_shows("me@work");
    answer("resize photos", "New size", "+128Mi", 0);
    assert_eq!(t.row()["storage"], "256Mi");
    answer("delete photos", name, "photos", 0);
    interrupt("purge photos", name);
    assert_eq!(t.row()["state"], "Deleted");
    answer("purge photos", name, "photos", 0);
    assert!(t.find_row().is_none());

    // Ctrl-C works again once the list of keys has been answered.
    start("create other --storage 128Mi --image localhost:1/absent:1", "me@work");
    terminal.press("Enter");
    terminal.until_shown("waiting:");
    terminal.press("C-c");
    terminal.expect_exit(130);
}

#[test]
fn the_help_is_grouped_and_has_no_colour_where_none_is_wanted() {
    let t = Sandbox::new();
    let terminal = Terminal::new(&t);
    for (setting, has_colour) in [("-u NO_COLOR", true), ("NO_COLOR=1", false)] {
        terminal.start(&format!("env {setting} kubectl borg --help"), "for a command's flags");
        terminal.until_shown("Set-up:");
        assert_eq!(terminal.has_colour(), has_colour);
        assert!(terminal.screen().lines().all(|line| line.trim_end().len() <= 80));
    }
}
