//! Damages a segment on the server, and restores it from the export or gives it up.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use super::shop::{Shop, Survival};
use crate::export::{DIRECTORY, Export, files_below};

/// Returns the damaged content of a segment, or `None` to delete the segment.
type Harm = fn(Vec<u8>, &mut Rng) -> Option<Vec<u8>>;

/// Segments that hold only commits or deletions are smaller than this.
const LEAST_DATA_BYTES: usize = 2000;

const FLIP: Harm = |mut bytes, random| {
    let position = random.usize(..bytes.len());
    bytes[position] ^= 0xff;
    Some(bytes)
};
const CUT: Harm = |bytes, random| Some(bytes[..random.usize(..bytes.len())].to_vec());
const DELETE: Harm = |_, _| None;

pub fn flip_byte(shop: &mut Shop, random: &mut Rng) -> Survival {
    strike(shop, random, FLIP)
}

pub fn cut_short(shop: &mut Shop, random: &mut Rng) -> Survival {
    strike(shop, random, CUT)
}

pub fn delete(shop: &mut Shop, random: &mut Rng) -> Survival {
    strike(shop, random, DELETE)
}

pub fn accept_loss(shop: &mut Shop, random: &mut Rng) -> Survival {
    harm_any(shop, random);
    if random.bool() {
        shop.t.harm("rm /data/photos/index.*");
    }
    give_up(shop)
}

/// The volume is lost after all that was left of the repository has been exported.
pub fn salvage(shop: &mut Shop, random: &mut Rng) -> Survival {
    harm_any(shop, random);
    shop.t.run("rm -rf salvaged").ok();
    shop.t.plugin("export photos salvaged").exits(1);
    shop.t.harm("rm -r /data/photos");
    shop.expect_success("check photos --accept-loss")?;
    shop.expect_success("import photos salvaged")?;
    give_up(shop)
}

fn harm_any(shop: &Shop, random: &mut Rng) {
    let harm = [FLIP, CUT, DELETE][random.usize(..3)];
    let (segment, _, bad) = choose(shop, random, harm);
    store(shop, &segment, bad.as_deref());
}

fn give_up(shop: &mut Shop) -> Survival {
    let expect_damage = |shop: &mut Shop| {
        let is_noticed = !shop.t.plugin("verify photos").succeeds();
        shop.oracle.expect(is_noticed, "the repository is verified, although nobody has repaired its archives");
    };
    expect_damage(shop);
    shop.expect_success("check photos --accept-loss")?;
    expect_damage(shop);
    let run = shop.run();
    shop.expect_phase(&run, "Failed");

    let report = shop.expect_success("schedule repair db --yes")?;
    shop.expect_success("verify photos")?;
    let listed = shop.export()?;
    shop.oracle.judge_repair(Export(&shop.t), &report, listed);
    shop.good_run()
}

fn strike(shop: &mut Shop, random: &mut Rng, harm: Harm) -> Survival {
    let (segment, good, bad) = choose(shop, random, harm);
    store(shop, &segment, bad.as_deref());
    // Either command can be the first to find the damage.
    let mut commands = ["check photos".to_owned(), format!("export photos {DIRECTORY}")];
    random.shuffle(&mut commands);
    for command in commands {
        let has_failed = !shop.t.plugin(&command).succeeds();
        shop.oracle.expect(has_failed, format!("`{command}` succeeds although {} is damaged", segment.display()));
    }
    let run = shop.run();
    shop.expect_phase(&run, "Failed");

    let mut copies = files_below(&Export(&shop.t).path()).into_iter();
    let Some((_, copy)) = copies.find(|(path, bytes)| path.ends_with(&segment) && *bytes == good) else {
        return Err(shop.ruined(format!("the export has lost the good {}", segment.display())));
    };
    store(shop, &segment, Some(&copy));
    let check = shop.t.plugin("check photos").output();
    if !check.status.success() {
        let words = check.stderr.lines().last().unwrap_or_default();
        return Err(shop.ruined(format!("check fails although {} is back: {words}", segment.display())));
    }
    shop.judge(&run)?;
    shop.oracle.judge_all(Export(&shop.t));
    Ok(())
}

/// Returns a segment, and its bytes before and after `harm`. Changing data that is no longer needed does no damage,
/// so `harm` is tried on a copy first, which must then fail a plain `borg check`.
fn choose(shop: &Shop, random: &mut Rng, harm: Harm) -> (PathBuf, Vec<u8>, Option<Vec<u8>>) {
    let t = &shop.t;
    let mut segments = Vec::from_iter(files_below(&Export(t).path()));
    segments.retain(|(path, bytes)| path.starts_with("data") && bytes.len() >= LEAST_DATA_BYTES);
    random.shuffle(&mut segments);
    let mut harmed = segments.into_iter().map(|(path, good)| (path, good.clone(), harm(good, random)));
    let found = harmed.find(|(segment, _, bad)| {
        t.run("sh -ec").arg(format!("rm -rf trial; cp -r {DIRECTORY} trial")).ok();
        let path = t.path("trial").join(segment);
        bad.as_ref().map_or_else(|| fs::remove_file(&path), |bad| fs::write(&path, bad)).unwrap();
        !t.run("borg check --repository-only trial").env("BORG_BASE_DIR", t.path("trial/home")).succeeds()
    });
    found.expect("no segment holds anything that is needed")
}

fn store(shop: &Shop, segment: &Path, bytes: Option<&[u8]>) {
    let script = if bytes.is_some() { "cat > \"$0\"" } else { "rm \"$0\"" };
    let exec = shop.t.kubectl("exec -i deployment/photos -- sh -ec").arg(script);
    exec.arg(Path::new("/data/photos").join(segment)).input(bytes.unwrap_or_default()).ok();
}
