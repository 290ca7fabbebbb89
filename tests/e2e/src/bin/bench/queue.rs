//! Runs of several schedules that start together on one repository.

use borg_e2e::{Sandbox, never_soon};
use serde_json::json;

use crate::{
    measure::{Samples, processor_seconds, processor_seconds_in_all, processor_seconds_of_commands, seconds},
    processes::{JOB, Watched},
};

const SCHEDULES: usize = 20;
const PROGRAMS: [&str; 6] = ["borg-operator", "kube-apiserver", "etcd", "kube-controller", "kubelet", "containerd"];

pub fn runs() {
    let t = Sandbox::new();
    t.plugin("create photos --storage 4Gi").ok();
    let dump = json!({"image": t.server_image(), "command": ["sh", "-c", "head -c 32M /dev/urandom > /dump/data"]});
    let mut manifest = t.schedule_manifest(&json!({"schedule": never_soon(), "source": {"dump": dump}}));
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
    let mut profile = Profile::default();
    for round in 0..3 {
        let alone = Watched::during(&[JOB], || one.0.push(together(10 + round..11 + round)));
        work.0.push(alone.seconds(JOB));
        four.0.push(together(0..4));
        twenty.0.push(profile.record(|| together(0..SCHEDULES)));
    }
    one.print("one run, with the start of its pod");
    work.print("its work, without that");
    four.print("four together");
    println!("  {:.2} times as long as one", four.median() / one.median());
    twenty.print("twenty together");
    for (what, alone) in [("twenty in a row", one), ("that without their pods' starts", work)] {
        println!("  {:.2} times as long as {what}", twenty.median() / (SCHEDULES as f64 * alone.median()));
    }
    profile.print();
}

/// Who has used the processors: each of [`PROGRAMS`], the plugins, and everything else.
#[derive(Default)]
struct Profile([Samples; PROGRAMS.len() + 2]);

impl Profile {
    fn record<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let used = || {
            let mut named = processor_seconds(&PROGRAMS);
            named.push(processor_seconds_of_commands());
            named.push(processor_seconds_in_all() - named.iter().sum::<f64>());
            named
        };
        let (before, outcome) = (used(), work());
        for (samples, (after, before)) in self.0.iter_mut().zip(used().into_iter().zip(before)) {
            samples.0.push(after - before);
        }
        outcome
    }

    fn print(&self) {
        for (samples, name) in self.0.iter().zip(PROGRAMS.into_iter().chain(["the plugins", "pods and the rest"])) {
            samples.print(&format!("  processor time of {name}"));
        }
    }
}
