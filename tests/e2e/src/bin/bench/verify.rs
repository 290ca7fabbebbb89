//! `verify` beside borg's own check, and a backup beside the background verify.

use std::{thread, time::Duration};

use borg_e2e::{Sandbox, eventually, random_bytes};

use crate::measure::{ROUNDS, Samples, peak_memory, seconds};

pub fn speed() {
    let t = Sandbox::new();
    t.plugin("create photos --storage 6Gi --ssh-key .ssh/id_ed25519.pub").ok();
    (0..8).for_each(|number| t.write(&format!("source/{number}"), random_bytes(number, 256 << 20)));
    let borg = |arguments: &str| t.plugin("connect photos --transport proxy -- borg").words(arguments).ok();
    borg("init --encryption=repokey");
    borg("create --compression none ::first source");

    // Both run in the server's pod, and are timed from outside.
    let [mut verify, mut check] = <[Samples; 2]>::default();
    for _ in 0..ROUNDS {
        verify.0.push(seconds(|| t.plugin("verify photos").ok()));
        check.0.push(seconds(|| t.on_server("borg check --repository-only /data/photos").ok()));
    }
    check.print("borg check --repository-only on 2 GiB");
    verify.print_beside("verify", &check, "borg check");

    let (running, mut peak) = (t.plugin("verify photos").spawn(), None);
    let process = || t.run("pgrep -f").arg("^borg-server upkeep .* verify").output().stdout.trim().to_owned();
    let pid = (0..).map(|_| process()).find(|pid| !pid.is_empty()).unwrap();
    while let Some(now) = peak_memory(&pid) {
        peak = Some(now);
        thread::sleep(Duration::from_millis(2));
    }
    running.wait().exited(0);
    println!("the peak memory of verify: {:.1} MiB", peak.unwrap());

    let [mut alone, mut beside] = <[Samples; 2]>::default();
    let is_verifying = || t.run("pgrep -f").arg("borg-server chore verify").succeeds();
    for round in 0..ROUNDS as u64 {
        for (samples, every) in [(&mut alone, "Never"), (&mut beside, "1s")] {
            t.write("next", random_bytes(100 + 2 * round + u64::from(every == "1s"), 256 << 20));
            t.plugin("set photos --verify-every").arg(every).ok();
            // Only a verify that has just begun is sure to outlast the backup.
            eventually("no verify is running", || !is_verifying());
            eventually("a verify has begun", || every == "Never" || is_verifying());
            samples.0.push(seconds(|| borg(&format!("create ::{round}-{every} next"))));
            assert_eq!(is_verifying(), every == "1s", "the verify has ended before the backup");
        }
    }
    alone.print("a backup of 256 MiB");
    beside.print("the same beside the background verify");
    println!("  {:.2} times as long", beside.median() / alone.median());
}
