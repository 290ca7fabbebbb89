//! A schedule with retention and an export, under one fault at a time. After each the oracle reads the export.

mod damage;
mod mishaps;
mod oracle;
mod shop;
mod source;

use fastrand::Rng;

use self::{
    oracle::{Figures, Oracle},
    shop::{Shop, Survival},
};
use super::{
    Outcome,
    faults::{self, Fault},
};

type Cause = fn(&mut Shop, &mut Rng) -> Survival;

const FAULTS: [Fault<Cause>; 14] = [
    ("source shrunk", 6, mishaps::shrink),
    ("source vanished", 3, mishaps::vanish),
    ("file unreadable", 2, mishaps::lock_file),
    ("Latin-1 directory unreadable", 3, mishaps::lock_latin_1),
    ("run killed", 5, mishaps::kill_run),
    ("server killed in a run", 2, mishaps::kill_server_in_run),
    ("cache deleted", 3, mishaps::delete_cache),
    ("export killed", 5, mishaps::kill_export),
    ("holds released", 1, mishaps::release_holds),
    ("byte flipped", 2, damage::flip_byte),
    ("segment cut short", 2, damage::cut_short),
    ("segment deleted", 2, damage::delete),
    ("loss accepted", 2, damage::accept_loss),
    ("salvaged and imported", 2, damage::salvage),
];

/// Returns whether the shop is still usable. The oracle's findings during this step are prefixed with `name`.
fn step(shop: &mut Shop, name: &str, cause: Cause, mut random: Rng) -> bool {
    let known = shop.oracle.findings.len();
    shop.change_source(shop.source.next(&mut random));
    let survival = cause(shop, &mut random);
    for finding in &mut shop.oracle.findings[known..] {
        *finding = format!("{name}: {finding}");
        eprintln!("BROKEN: {finding}");
    }
    survival.is_ok()
}

fn open(oracle: Oracle, random: &mut Rng) -> Shop {
    let mut shop = Shop::open(oracle);
    assert!(step(&mut shop, "the first run", |shop, _| shop.good_run(), random.fork()));
    shop
}

pub fn run(count: usize, mut random: Rng) -> Outcome {
    let faults = faults::draw(&FAULTS, count, &mut random);
    let mut shop = open(Oracle::default(), &mut random);
    for (position, (name, _, cause)) in faults.iter().enumerate() {
        let name = format!("the schedule's fault {} of {count}, {name}", position + 1);
        eprintln!("{name}");
        // Each fault has its own random generator, because how many numbers it draws depends on timing.
        if !step(&mut shop, &name, *cause, random.fork()) {
            shop = open(shop.oracle, &mut random);
        }
    }
    step(&mut shop, "the last run", |shop, _| shop.close(), random.fork());

    let Figures { runs, completed, partial, held, removed, exports, compared, lost, given_up } = shop.oracle.figures;
    let figures = vec![
        faults::tally(&faults),
        format!("{runs} runs, {completed} reported as Completed, {lost} promised archives lost"),
        format!("{partial} partial archives, {held} held after a shrinking, {removed} removed by retention"),
        format!("{given_up} archives named as lost or damaged by a repair"),
        format!("{exports} exports, {compared} archives extracted from them and compared"),
    ];
    Outcome { figures, findings: shop.oracle.findings }
}
