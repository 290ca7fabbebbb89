//! Timing, and figures from the kernel.

use std::{fs, time::Instant};

pub const ROUNDS: usize = 5;
const TICKS_A_SECOND: f64 = 100.0;

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// The minimum, the median and the maximum.
    fn spread(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [sorted[0], sorted[sorted.len() / 2], sorted[sorted.len() - 1]]
    }

    pub fn median(&self) -> f64 {
        self.spread()[1]
    }

    pub fn print(&self, what: &str) {
        let [least, median, most] = self.spread();
        println!("{what}: {median:.2} s ({least:.2} to {most:.2})");
    }

    /// Prints these samples, and their speed relative to `other`.
    pub fn print_beside(&self, what: &str, other: &Self, other_name: &str) {
        self.print(what);
        println!("  {:.2} times as fast as {other_name}", other.median() / self.median());
    }
}

/// The most memory that the process has had, in MiB. `None` once it has ended.
pub fn peak_memory(pid: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kib / 1024.0)
}

/// The processor time that the running programs of these names have used.
pub fn processor_seconds(names: &[&str]) -> Vec<f64> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let stats: Vec<String> = processes.filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok()).collect();
    let used = |name: &&str| {
        let own = stats.iter().filter_map(|stat| Some(stat.split_once(&format!(" ({name}) "))?.1));
        own.map(|fields| sum_of_ticks(fields, &[11, 12])).sum()
    };
    names.iter().map(used).collect()
}

/// The processor time of the commands that this benchmark has run to their end.
pub fn processor_seconds_of_commands() -> f64 {
    sum_of_ticks(fs::read_to_string("/proc/self/stat").unwrap().rsplit_once(") ").unwrap().1, &[13, 14])
}

/// The time for which the machine's processors have not been idle.
pub fn processor_seconds_in_all() -> f64 {
    sum_of_ticks(&fs::read_to_string("/proc/stat").unwrap(), &[1, 2, 3, 6, 7])
}

fn sum_of_ticks(fields: &str, positions: &[usize]) -> f64 {
    let fields = Vec::from_iter(fields.split_whitespace());
    positions.iter().map(|position| fields[*position].parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}
