//! Chooses the faults of a run.

use std::collections::BTreeMap;

use fastrand::Rng;

/// A fault's name, its weight, and how to cause it.
pub type Fault<Cause> = (&'static str, usize, Cause);

/// Draws every kind once before drawing by weight, so that a short run leaves none out.
pub fn draw<Cause: Copy>(kinds: &[Fault<Cause>], count: usize, random: &mut Rng) -> Vec<Fault<Cause>> {
    let tickets: Vec<Fault<Cause>> = kinds.iter().flat_map(|fault| vec![*fault; fault.1]).collect();
    let mut drawn = kinds.to_vec();
    random.shuffle(&mut drawn);
    drawn.resize_with(count, || tickets[random.usize(..tickets.len())]);
    drawn
}

pub fn tally<Cause>(faults: &[Fault<Cause>]) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (name, ..) in faults {
        *counts.entry(name).or_default() += 1;
    }
    format!("{} faults: {counts:?}", faults.len())
}
