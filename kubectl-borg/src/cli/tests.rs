use std::{cmp::Reverse, collections::BTreeMap, env, fs};

use clap::{Arg, Command};

use super::{GROUPS, command};

/// Every command that users see, in the order of the help, with the words that lead to it.
fn commands() -> Vec<(String, Command)> {
    let root = command();
    let mut all = Vec::new();
    for name in GROUPS.iter().flat_map(|(_, names)| *names) {
        let found = root.find_subcommand(name).unwrap();
        all.push(((*name).to_owned(), found.clone()));
        all.extend(found.get_subcommands().map(|inner| (format!("{name} {}", inner.get_name()), inner.clone())));
    }
    all
}

/// What the help says after the flags: some prose, and the examples.
fn epilogue(command: &Command) -> (String, String) {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (prose, examples) = text.split_once("Examples:\n").unwrap_or((&text, ""));
    (prose.trim().to_owned(), examples.split("\n\n").next().unwrap().to_owned())
}

#[test]
fn the_command_line_is_consistent_and_every_command_has_its_group() {
    command().debug_assert();
    let root = command();
    let mut visible: Vec<&str> =
        root.get_subcommands().filter(|one| !one.is_hide_set()).map(Command::get_name).collect();
    let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
    visible.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(visible, grouped);
}

#[test]
fn every_command_has_examples_that_parse_and_fit_80_columns() {
    for (path, one) in commands().into_iter().chain([(String::new(), command())]) {
        let (prose, examples) = epilogue(&one);
        assert!(!prose.contains('\n'), "{path}: the terminal's width decides where prose breaks");
        assert!(examples.contains(&format!("kubectl borg {path}")), "{path} has no example");
        assert!(examples.lines().all(|line| line.len() <= 80), "{examples}");
        for example in examples.replace("\\\n", "").lines().filter_map(|line| line.split_once("kubectl borg")) {
            let words = shlex::split(example.1.split([')', '>']).next().unwrap()).unwrap();
            let words = [String::new()].into_iter().chain(words);
            command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example:?}: {error}"));
        }
    }
    let help = command().term_width(80).render_help().to_string();
    assert!(help.lines().all(|line| line.len() <= 80), "{help}");
}

#[test]
fn a_command_with_over_15_flags_has_them_in_groups_after_the_usual_ones() {
    for (path, one) in commands() {
        let headings =
            Vec::from_iter(one.get_arguments().filter(|flag| !flag.is_positional()).map(Arg::get_help_heading));
        let count = |heading: Option<&str>| headings.iter().filter(|own| **own == heading).count();
        if headings.len() > 15 {
            assert!((1..=9).contains(&count(None)) && headings.iter().all(|heading| count(*heading) <= 16), "{path}");
        }
    }
}

fn row(argument: &Arg) -> String {
    let values: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let takes_value = argument.get_action().takes_values();
    let mut meaning = argument.get_help().unwrap_or_else(|| panic!("{} has no help", argument.get_id())).to_string();
    if takes_value && !values.is_empty() && !argument.is_hide_possible_values_set() {
        meaning.push_str(&format!(" [one of: {}]", values.join(", ")));
    }
    if let Some(default) = argument.get_default_values().first()
        && takes_value
    {
        meaning.push_str(&format!(" [default: {}]", default.display()));
    }
    meaning.extend(argument.get_env().map(|name| format!(" [env: {}]", name.display())));
    let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    format!("| `{short}{argument}` | {} |\n", meaning.replace('*', "\\*"))
}

/// Each argument's name with its row.
fn rows(mut command: Command) -> Vec<(String, String)> {
    command.build();
    let is_shown =
        |argument: &&Arg| !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str());
    let name = |argument: &Arg| argument.get_long().map_or_else(|| argument.to_string(), |long| format!("--{long}"));
    command.get_arguments().filter(is_shown).map(|argument| (name(argument), row(argument))).collect()
}

fn table<'a>(rows: impl IntoIterator<Item = &'a (String, String)>) -> String {
    let rows: String = rows.into_iter().map(|(_, row)| row.as_str()).collect();
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n| --- | --- |\n{rows}\n") }
}

/// For each name, the row that the most commands have, if that is more than one.
fn shared_rows() -> Vec<(String, String)> {
    let mut counts = BTreeMap::<(String, String), usize>::new();
    commands().into_iter().flat_map(|(_, one)| rows(one)).for_each(|row| *counts.entry(row).or_default() += 1);
    let mut shared = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 1));
    shared.sort_by_key(|((name, _), count)| (name.clone(), Reverse(*count)));
    shared.dedup_by_key(|((name, _), _)| name.clone());
    shared.into_iter().map(|(row, _)| row).collect()
}

#[test]
fn the_reference_matches_the_help() {
    let shared = shared_rows();
    let mut page = format!(
        "# Commands\n\n<!-- Generated from the help by `BLESS=1 cargo test`. Do not edit. -->\n\n\
         [Repositories](repositories.md#in-scripts) has the exit codes, and the [glossary](glossary.md) explains the terms. \
         Every command takes these after the word `borg`:\n\n{}\
         ## Shared arguments\n\nEach command below names those of these that it takes.\n\n{}",
        table(&rows(command())),
        table(&shared)
    );
    for (path, one) in commands() {
        let (prose, examples) = epilogue(&one);
        let about = format!("{}. {prose}", one.get_about().unwrap());
        let examples: String = examples.lines().map(|line| format!("{}\n", line.replacen("  ", "", 1))).collect();
        let (common, own): (Vec<_>, Vec<_>) = rows(one).into_iter().partition(|row| shared.contains(row));
        page.push_str(&format!("## {path}\n\n{}\n\n```sh\n{examples}```\n\n{}", about.trim(), table(&own)));
        if !common.is_empty() {
            let names = Vec::from_iter(common.iter().map(|(name, _)| format!("`{name}`")));
            page.push_str(&format!("[Shared arguments](#shared-arguments): {}\n\n", names.join(", ")));
        }
    }
    let (path, page) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/commands.md"), format!("{}\n", page.trim_end()));
    if env::var_os("BLESS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/reference/commands.md is out of date; run `BLESS=1 cargo test`"
    );
}
