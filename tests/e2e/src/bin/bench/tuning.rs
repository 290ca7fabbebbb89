//! What each of borg's settings gains, and borg's own profile of what is left.

use crate::{
    measure::Samples,
    restic::{Bench, ROUNDS},
};

const PROFILED: &str = "--debug-profile /tmp/borg.pyprof";
const KEEP_FREED_MEMORY: &str = "export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=67108864";
/// Encryption modes and compressions. The first is what a schedule uses.
const SETTINGS: [(&str, &str); 4] =
    [("repokey", "lz4"), ("repokey-blake2", "lz4"), ("repokey", "none"), ("repokey", "zstd,1")];

pub fn run() {
    for (what, files) in [("1 GiB in 4 files", (4, 256 << 20)), ("20,000 files of 2 kB", (20_000, 2048))] {
        println!("{what}");
        let bench = Bench::new(files);
        first_backups(&bench);
        unchanged_backups(&bench);
        extractions(&bench);
    }
}

/// Leaves the archive `a` in the repository.
fn first_backups(bench: &Bench) {
    let mut samples = <[Samples; SETTINGS.len()]>::default();
    for _ in 0..ROUNDS {
        for ((encryption, compression), samples) in SETTINGS.iter().zip(&mut samples) {
            let script = format!(
                "borg init --encryption={encryption}; borg create --compression={compression} ::a source; \
                 BORG_DELETE_I_KNOW_WHAT_I_AM_DOING=YES borg delete"
            );
            samples.0.push(bench.bare(&script).seconds("borg create"));
        }
    }
    for ((encryption, compression), own) in SETTINGS.iter().zip(&samples) {
        own.print_beside(&format!("the first backup, {encryption} and {compression}"), &samples[0], "a schedule's");
    }
    bench.bare(&format!("borg init --encryption=repokey; borg create {PROFILED} ::a source"));
    print_profile(bench);
}

fn unchanged_backups(bench: &Bench) {
    let create =
        |flags: &str| bench.bare(&format!("borg create {flags} ::{{now:%s.%f}} source")).seconds("borg create");
    let [mut cached, mut uncached] = <[Samples; 2]>::default();
    for _ in 0..ROUNDS {
        uncached.0.push(create("--files-cache=disabled"));
        cached.0.push(create(""));
    }
    uncached.print("unchanged, without the files cache");
    cached.print_beside("with it", &uncached, "that");
    create(PROFILED);
    print_profile(bench);
}

fn extractions(bench: &Bench) {
    let in_two = "borg extract ::a 're:[02468]$' & borg extract ::a 're:[13579]$'; wait $!";
    let scripts = [
        ("a bare extract", "borg extract ::a".to_owned()),
        ("keeping freed memory", format!("{KEEP_FREED_MEMORY}; borg extract ::a")),
        ("and two processes", format!("{KEEP_FREED_MEMORY}; {in_two}")),
    ];
    let extract = |script: &str| {
        let prepare = "rm -rf restored; find source -type d | xargs -I{} mkdir -p restored/{}; cd restored";
        bench.bare(&format!("{prepare}; {script}")).seconds("borg extract")
    };
    let mut samples = <[Samples; 3]>::default();
    for _ in 0..ROUNDS {
        scripts.iter().zip(&mut samples).for_each(|((_, script), samples)| samples.0.push(extract(script)));
    }
    samples[0].print(scripts[0].0);
    (1..3).for_each(|step| samples[step].print_beside(scripts[step].0, &samples[step - 1], "that"));
    extract(&format!("{KEEP_FREED_MEMORY}; borg extract {PROFILED} ::a"));
    print_profile(bench);
}

/// The functions that took the most time by themselves in the last command with [`PROFILED`].
fn print_profile(bench: &Bench) {
    let print = "import pstats; pstats.Stats('/tmp/borg.pyprof').strip_dirs().sort_stats('tottime').print_stats(6)";
    print!("{}", bench.t.in_app(&format!("python3 -c \"{print}\"")).ok().stdout);
}
