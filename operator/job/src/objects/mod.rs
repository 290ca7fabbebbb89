//! Writes the objects of a namespace into files, a page at a time.

mod api;
mod choice;

use std::{
    fs::{DirBuilder, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::objects::{self, SavedObjects, text_at},
    names::ScheduleId,
};
use serde_json::Value;

use self::{
    api::{Api, Reply, Resource},
    choice::Choice,
};
use crate::{borg::failure::PermanentError, container::tell};

/// Each Secret and ConfigMap can have a MiB.
const PAGE_SIZE: usize = 20;

pub fn save(schedule: &ScheduleId, asked: &SavedObjects, root: &Path) -> Result<SavedObjects> {
    let api = Api::of_pod(&schedule.namespace)?;
    let (mut choice, mut filled, mut left_out) = (Choice::default(), Vec::new(), Vec::new());
    // Whether an object is needed depends on whether its owner's kind can be read.
    for resource in api.resources()?.into_iter().filter(|resource| !objects::is_transient(&resource.kind)) {
        match api.list(&resource, 1, "")? {
            Reply::Found(page) => {
                choice.saved_kinds.insert(resource.kind.clone());
                filled.extend((!page.items.is_empty() || !page.metadata.r#continue.is_empty()).then_some(resource));
            }
            Reply::Forbidden if choice::holds_data(&resource.kind) => bail!(PermanentError(format!(
                "The schedule's ServiceAccount may not list the kind {}, without which no application comes back. To give \
                 it the permissions, run {}.",
                resource.kind,
                schedule.command("set", " --objects")
            ))),
            Reply::Forbidden => left_out.push(resource.kind.to_string()),
            Reply::Gone => {}
        }
    }
    filled.sort_by_key(|resource| resource.kind.pair() != ("", "Service"));
    let count = filled.iter().map(|resource| save_kind(&api, resource, &mut choice, root)).sum::<Result<usize>>()?;
    tell(&format!("Read {count} objects of the namespace {}", schedule.namespace));
    Ok(SavedObjects { left_out, uid: choice.witness_uid, ..asked.clone() })
}

fn save_kind(api: &Api, resource: &Resource, choice: &mut Choice, root: &Path) -> Result<usize> {
    let (mut after, mut count) = (String::new(), 0);
    loop {
        let Reply::Found(page) = api.list(resource, PAGE_SIZE, &after)? else {
            bail!("The kind {} could no longer be listed while it was being read.", resource.kind);
        };
        for mut object in page.items {
            let fields = object.as_object_mut().context("The API server has listed something that is not an object")?;
            fields.insert("apiVersion".to_owned(), resource.api_version.as_str().into());
            fields.insert("kind".to_owned(), resource.kind.kind.as_str().into());
            if choice.takes(&object) {
                choice::strip(&mut object);
                let path = resource.kind.path_of(text_at(&object, "/metadata/name"));
                write(&root.join(&path), &to_yaml(&object)?)
                    .with_context(|| format!("The file {path} could not be written"))?;
                count += 1;
            }
        }
        after = page.metadata.r#continue;
        if after.is_empty() {
            return Ok(count);
        }
    }
}

/// With quotes around all text, every version of YAML reads the same.
fn to_yaml(object: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { quote_all: true };
    serde_saphyr::to_string_with_options(object, options).ok().context("An object could not be written as YAML")
}

/// The modes keep a Secret private when it is restored into a directory.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PIECES: [&str; 36] = [
        "",
        " ",
        "\n",
        "\r\n",
        "\t",
        "yes",
        "No",
        "null",
        "~",
        "1",
        "0x1F",
        "1e3",
        "010",
        ".inf",
        ".",
        "-",
        "- ",
        ": ",
        " #",
        "'",
        "\"",
        "\\",
        "<<",
        "---",
        "*a",
        "&a",
        "!",
        "{",
        "|",
        "é",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\0",
        "\u{7f}",
        "2027-01-01",
    ];

    fn text(random: &mut fastrand::Rng) -> String {
        let repeats = if random.u8(..20) == 0 { 700 } else { 1 };
        (0..random.usize(1..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>().repeat(repeats)
    }

    fn value(random: &mut fastrand::Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => random.choice([json!(null), json!(true), json!(i64::MIN), json!(0.5), json!(1e21), json!(7)]).unwrap(),
            1 | 2 => text(random).into(),
            3 => (0..random.u8(..3)).map(|_| value(random, depth - 1)).collect(),
            _ => Value::Object((0..random.u8(..4)).map(|_| (text(random), value(random, depth - 1))).collect()),
        }
    }

    #[test]
    fn any_object_reads_back_as_it_was() {
        for seed in 0..3000 {
            let object = json!({"spec": value(&mut fastrand::Rng::with_seed(seed), 3)});
            let yaml = to_yaml(&object).unwrap();
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).ok(), Some(object), "seed {seed}: {yaml}");
        }
    }
}
