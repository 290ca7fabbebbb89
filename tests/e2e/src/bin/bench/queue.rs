//! Runs of several schedules that start together on one repository.

use borg_e2e::{NEVER_SOON, Sandbox};
use serde_json::json;

use crate::{
    measure::{Samples, seconds},
    processes::{JOB, Watched},
};

const SCHEDULES: usize = 20;

pub fn runs() {
    let t = Sandbox::new();
    t.plugin("create photos --storage 4Gi").ok();
    let dump = json!({"image": t.server_image(), "command": ["sh", "-c", "head -c 32M /dev/urandom > /dump/data"]});
    let mut manifest = t.schedule_manifest(&json!({"schedule": NEVER_SOON, "source": {"dump": dump}}));
    for number in 0..SCHEDULES {
        manifest["metadata"]["name"] = json!(format!("s{number}"));
        t.apply(&manifest);
    }
    let together = |numbers: std::ops::Range<usize>| {
        seconds(|| {
            let running = Vec::from_iter(numbers.map(|number| t.plugin(&format!("schedule run s{number}")).spawn()));
            running.into_iter().for_each(|run| drop(run.wait().exited(0)));
        })
    };
    // The first runs wait for their caches.
    together(0..SCHEDULES);
    let [mut one, mut work, mut four, mut twenty] = <[Samples; 4]>::default();
    for round in 0..3 {
        let alone = Watched::during(&[JOB], || one.0.push(together(10 + round..11 + round)));
        work.0.push(alone.seconds(JOB));
        four.0.push(together(0..4));
        twenty.0.push(together(0..SCHEDULES));
    }
    one.print("one run, with the start of its pod");
    work.print("its work, without that");
    four.print("four together");
    println!("  {:.2} times as long as one", four.median() / one.median());
    twenty.print("twenty together");
    for (what, alone) in [("twenty in a row", one), ("that without their pods' starts", work)] {
        println!("  {:.2} times as long as {what}", twenty.median() / (SCHEDULES as f64 * alone.median()));
    }
}
