//! The manual's links and quoted messages. Other tests run its commands.

use std::{fs, path::Path};

use borg_e2e::{project_file, project_path};

/// The text of every file below `directory` whose name ends in `.EXTENSION`, by path.
fn files(directory: &Path, extension: &str) -> Vec<(String, String)> {
    let below = |path: std::path::PathBuf| match path.extension() {
        _ if path.is_dir() => files(&path, extension),
        Some(found) if found == extension => vec![(path.display().to_string(), fs::read_to_string(&path).unwrap())],
        _ => Vec::new(),
    };
    fs::read_dir(directory).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

#[test]
fn every_message_in_troubleshooting_is_one_that_is_printed() {
    let sources = ["crds/src", "kubectl-borg/src", "operator"].map(|directory| files(&project_path(directory), "rs"));
    let source: String = sources.concat().into_iter().map(|(_, text)| text).collect();
    let page = project_file("docs/guides/troubleshooting.md");
    // Messages of other programs are followed by the program's name, so this pattern skips them.
    let quoted: Vec<&str> =
        page.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` |")).map(|(own, _)| own).collect();
    let unknown: Vec<&&str> =
        quoted.iter().filter(|message| !message.contains('`') && !source.contains(**message)).collect();
    assert!(quoted.len() > 20 && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading_and_every_page_is_listed() {
    let mut pages = files(&project_path("docs"), "md");
    let indexes =
        project_file("README.md") + &project_file("docs/reference/README.md").replace("](", "](docs/reference/");
    for (path, _) in &pages {
        assert!(indexes.contains(&format!("(docs/{})", path.rsplit_once("/docs/").unwrap().1)), "{path}");
    }
    pages.extend(
        ["README.md", "CHANGELOG.md"].map(|name| (project_path(name).display().to_string(), project_file(name))),
    );
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "").trim().replace(' ', "-")
    };
    for (path, text) in &pages {
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                Ok(text.clone())
            } else {
                fs::read_to_string(Path::new(path).with_file_name(file))
            };
            let target = target.unwrap_or_else(|_| panic!("{path} links to {link}"));
            let mut anchors = target.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(heading.is_empty() || anchors.any(|found| found == heading), "{path} links to {link}");
        }
    }
}

#[test]
fn every_page_that_a_message_or_a_comment_names_exists() {
    let sources = ["crds", "kubectl-borg", "operator", "tests"].map(|directory| files(&project_path(directory), "rs"));
    let scripts = ["tests/run", "tests/bench", "tests/chaos", "tests/cluster/install"].map(project_file);
    let text: String = sources.concat().into_iter().map(|(_, text)| text).chain(scripts).collect();
    let words = text.split(|c: char| !c.is_alphanumeric() && !"/-.".contains(c)).map(|word| word.trim_end_matches('.'));
    let named = Vec::from_iter(words.filter(|word| word.starts_with("docs/") && word.ends_with(".md")));
    let missing = Vec::from_iter(named.iter().filter(|page| !project_path(page).exists()));
    assert!(named.len() > 10 && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_readme_and_the_guides_stay_short_and_the_demo_shows_the_readmes_commands() {
    let (readme, demo) = (project_file("README.md"), project_file("tests/demo"));
    let guides: String = files(&project_path("docs/guides"), "md").into_iter().map(|(_, text)| text).collect();
    assert!(readme.split_whitespace().count() <= 600 && guides.split_whitespace().count() <= 15_000);
    let commands = Vec::from_iter(readme.lines().filter(|line| line.starts_with("kubectl borg ")));
    assert!(commands.len() > 4 && commands.iter().all(|line| demo.contains(&format!("show {line}"))), "{commands:?}");
}
