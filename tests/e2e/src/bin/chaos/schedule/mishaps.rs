//! Faults of the source, of a run, of the cache and of an export. Each comes with one run.

use std::{path::PathBuf, thread, time::Duration};

use borg_e2e::eventually;
use fastrand::Rng;

use super::{
    shop::{Shop, Survival},
    source::{self, LATIN_1, PLAIN, Source, USUAL_BYTES, USUAL_FILES},
};
use crate::{clients::kill_server, export::Export};

fn pause(random: &mut Rng, most_millis: u64) {
    thread::sleep(Duration::from_millis(random.u64(..most_millis)));
}

pub fn shrink(shop: &mut Shop, random: &mut Rng) -> Survival {
    // The source shrinks in both file count and size, only in file count, or only in size.
    let shapes = [(1, 0), (2, USUAL_FILES * USUAL_BYTES / 2), (USUAL_FILES, 10)];
    let (count, bytes_each) = shapes[random.usize(..shapes.len())];
    shop.change_source(Source::of(count, bytes_each, random));
    shop.good_run()
}

pub fn vanish(shop: &mut Shop, _: &mut Rng) -> Survival {
    partial_run(shop, Source::default())
}

pub fn lock_file(shop: &mut Shop, _: &mut Rng) -> Survival {
    let file = shop.source.files.keys().find(|path| path.starts_with(source::directory(PLAIN)));
    lock(shop, file.unwrap().clone())
}

pub fn lock_latin_1(shop: &mut Shop, _: &mut Rng) -> Survival {
    lock(shop, source::directory(LATIN_1))
}

fn lock(shop: &mut Shop, path: PathBuf) -> Survival {
    partial_run(shop, Source { locked: Some(path), ..shop.source.clone() })
}

fn partial_run(shop: &mut Shop, source: Source) -> Survival {
    shop.change_source(source);
    let run = shop.run();
    if shop.expect_phase(&run, "Failed") {
        let is_partial = run["archive"].as_str().is_some_and(|archive| archive.ends_with(".partial"));
        shop.oracle.expect(is_partial, format!("the run has left no partial archive: {}", run["message"]));
    }
    shop.judge(&run)
}

pub fn kill_run(shop: &mut Shop, random: &mut Rng) -> Survival {
    let run = shop.disturbed_run(|pod| {
        pause(random, 2000);
        // Wait until the pod has really ended, so that it cannot read the next source.
        shop.t.kubectl("delete --ignore-not-found --grace-period=1").arg(pod).ok();
    });
    shop.judge(&run)
}

pub fn kill_server_in_run(shop: &mut Shop, random: &mut Rng) -> Survival {
    let run = shop.disturbed_run(|_| {
        pause(random, 2000);
        kill_server(&shop.t);
    });
    eventually("the server is back", || shop.t.server()["initialized"] == true);
    shop.judge(&run)
}

pub fn delete_cache(shop: &mut Shop, _: &mut Rng) -> Survival {
    shop.t.kubectl("delete pvc db-borg-cache").ok();
    shop.good_run()
}

pub fn kill_export(shop: &mut Shop, random: &mut Rng) -> Survival {
    let run = shop.run();
    shop.expect_phase(&run, "Completed");
    let export = Export(&shop.t);
    let doomed = export.update().spawn();
    pause(random, 800);
    drop(doomed);
    // While an export switches to its new state it has no config file, so that it is not mistaken for a repository.
    let is_honest = !export.path().join("config").exists() || export.is_intact();
    shop.oracle.expect(is_honest, "a killed export has left a damaged copy");
    shop.judge(&run)
}

/// Not a fault, but the only way in which a held archive may be deleted.
pub fn release_holds(shop: &mut Shop, _: &mut Rng) -> Survival {
    shop.oracle.judge_all(Export(&shop.t));
    let mut output = None;
    // The command is refused while the operator is down. Retry, to tell that from a real failure.
    for _ in 0..5 {
        if output.insert(shop.t.plugin("schedule prune db --held --yes").output()).status.success() {
            break;
        }
        shop.t.kubectl("rollout status -n borg-system deployment/borg-operator").ok();
    }
    let output = output.unwrap();
    let words = output.stderr.lines().find(|line| line.contains("error")).unwrap_or_default();
    if shop.oracle.expect(output.status.success(), format!("schedule prune has failed: {words}")) {
        shop.oracle.release_holds();
    }
    let listed = shop.export()?;
    shop.oracle.observe(listed);
    shop.oracle.judge_latest(Export(&shop.t));
    Ok(())
}
