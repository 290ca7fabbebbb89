//! How much borg's cache speeds up a schedule's runs.

use borg_e2e::Sandbox;
use jiff::Timestamp;

use crate::measure::{ROUNDS, Samples};

pub fn cache() {
    let t = Sandbox::new();
    t.start_app("head -c 1G /dev/urandom > data");
    let (mut first, mut second) = (Samples::default(), Samples::default());
    for round in 0..ROUNDS {
        t.plugin(&format!("create empty-{round} --storage 2Gi")).ok();
        let create =
            format!("schedule create round-{round} --claim data --to empty-{round} --passphrase-file - --cron @yearly");
        t.plugin(&create).input("horse").ok();
        for samples in [&mut first, &mut second] {
            let job = t.plugin(&format!("schedule run round-{round}")).json()["job"].take();
            let pods = t.list(&format!("pods -l job-name={}", job.as_str().unwrap()));
            let ended = &pods["items"][0]["status"]["containerStatuses"][0]["state"]["terminated"];
            let [start, end] =
                ["startedAt", "finishedAt"].map(|at| ended[at].as_str().unwrap().parse::<Timestamp>().unwrap());
            samples.0.push(end.duration_since(start).as_secs_f64());
        }
        t.plugin(&format!("schedule delete round-{round}")).ok();
    }
    first.print("the first run over 1 GiB, as its container reports it in whole seconds");
    second.print_beside("the second", &first, "the first");
}

pub fn sqlite() {
    borg_e2e::back_up_sqlite_under_load(50);
    println!("50 backups with WAL and with a rollback journal were consistent, and no write failed");
}
