//! Borg's speed over each way of connecting to the server.

use std::{path::PathBuf, thread, time::Duration};

use borg_e2e::{Fault, Process, Proxy, Run, Sandbox, eventually, random_bytes};

use crate::measure::{ROUNDS, Samples, peak_memory, seconds};

const DELAY: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Service,
    Kubectl,
    Connect,
    Proxy,
}

struct Bench {
    t: Sandbox,
    kubeconfig: PathBuf,
    service: String,
    port: String,
    _forward: Process,
    _proxy: Option<Proxy>,
}

impl Bench {
    fn new(is_delayed: bool, mebibytes: usize) -> Self {
        let t = Sandbox::with_repository("");
        t.plugin("resize photos 4Gi").ok();
        t.write("data", random_bytes(1, mebibytes << 20));
        t.write("known_hosts", format!("repository {}\n", t.host_key()));
        let proxy = is_delayed.then(|| Proxy::new(&t));
        proxy.iter().for_each(|proxy| proxy.set(Fault::Delay(DELAY / 2)));
        let kubeconfig = proxy.as_ref().map_or(t.path("kubeconfig"), |proxy| proxy.kubeconfig.clone());
        let forward =
            t.kubectl("port-forward --address 127.0.0.1 svc/photos :22").env("KUBECONFIG", &kubeconfig).spawn();
        let port = forward.line_with("Forwarding from").split([':', ' ']).nth(3).unwrap().to_owned();
        let service = t.get("service photos")["spec"]["clusterIP"].as_str().unwrap().to_owned();
        Self { t, kubeconfig, service, port, _forward: forward, _proxy: proxy }
    }

    fn borg(&self, way: Way, arguments: &str) -> Run {
        let plain = |host: &str, port: &str| {
            let pinned = "-o HostKeyAlias=repository -o UserKnownHostsFile=known_hosts -i .ssh/id_ed25519";
            let borg = self.t.run("borg").env("BORG_RSH", format!("ssh {pinned} -o HostName={host} -p {port}"));
            borg.env("BORG_REPO", format!("ssh://borg@photos.{}.svc/data/photos", self.t.namespace))
        };
        let borg = match way {
            Way::Service => plain(&self.service, "22"),
            Way::Kubectl => plain("127.0.0.1", &self.port),
            Way::Connect => self.t.kubectl("borg connect photos --transport port-forward -- borg"),
            Way::Proxy => self.t.kubectl("borg connect photos --transport proxy -- borg"),
        };
        borg.env("KUBECONFIG", &self.kubeconfig).words(arguments)
    }

    fn start_over(&self) {
        self.t.on_server("rm -rf /data/photos").ok();
        self.borg(Way::Service, "init --encryption=repokey").ok();
        // The first session after `borg init` sets the segment size.
        self.borg(Way::Service, "list").ok();
    }

    /// Prints how long `work` takes on each way, and compares the plugin's transports with the other ways.
    fn compare<const N: usize>(&self, ways: &[Way], rounds: usize, names: [&str; N], work: impl Fn(Way) -> [f64; N]) {
        let mut samples = vec![vec![Samples::default(); ways.len()]; N];
        for _ in 0..rounds {
            for (position, way) in ways.iter().enumerate() {
                work(*way).into_iter().zip(&mut samples).for_each(|(time, of_task)| of_task[position].0.push(time));
            }
        }
        let is_ours = |way: &Way| matches!(way, Way::Connect | Way::Proxy);
        for (name, samples) in names.iter().zip(&samples) {
            for (way, own) in ways.iter().zip(samples) {
                own.print(&format!("{name}, {way:?}"));
                for (other, theirs) in ways.iter().zip(samples).filter(|(other, _)| is_ours(way) && !is_ours(other)) {
                    println!("  {:.2} times as fast as {other:?}", theirs.median() / own.median());
                }
            }
        }
    }

    fn compare_transfers(&self, ways: &[Way]) {
        self.compare(ways, ROUNDS, ["create", "extract"], |way| {
            self.start_over();
            ["create ::a data", "extract --dry-run ::a"].map(|command| seconds(|| self.borg(way, command).ok()))
        });
    }

    fn compare_lists(&self, ways: &[Way]) {
        self.start_over();
        self.compare(ways, 3 * ROUNDS, ["list"], |way| [seconds(|| self.borg(way, "list").ok())]);
    }
}

pub fn speed() {
    Bench::new(false, 1024).compare_transfers(&[Way::Service, Way::Kubectl, Way::Connect, Way::Proxy]);
}

pub fn cold_start() {
    Bench::new(false, 0).compare_lists(&[Way::Service, Way::Connect, Way::Proxy]);
}

pub fn with_delay() {
    let (bench, ways) = (Bench::new(true, 64), [Way::Kubectl, Way::Connect, Way::Proxy]);
    bench.compare_transfers(&ways);
    bench.compare(&ways, ROUNDS, ["list"], |way| [seconds(|| bench.borg(way, "list").ok())]);
}

pub fn memory() {
    let bench = Bench::new(false, 0);
    bench.start_over();
    for gibibytes in [1, 10] {
        // The same chunk crosses the tunnel again and again, so the volume need not hold it all.
        bench.t.run(&format!("truncate -s {gibibytes}G zeros")).ok();
        bench
            .borg(Way::Service, &format!("create -C none --sparse --chunker-params fixed,4194304 ::{gibibytes} zeros"))
            .ok();
        for way in [Way::Connect, Way::Proxy] {
            let extract = bench.borg(way, &format!("extract --dry-run ::{gibibytes}")).spawn();
            let mut pid = String::new();
            eventually("the tunnel runs", || {
                pid = bench
                    .t
                    .run("pgrep -f")
                    .arg(format!("^[^ ]*kubectl-borg tunnel .*{}", bench.t.namespace))
                    .output()
                    .stdout;
                !pid.is_empty()
            });
            let mut peak = 0.0;
            let time = seconds(|| {
                while let Some(now) = peak_memory(pid.trim()) {
                    peak = now;
                    thread::sleep(Duration::from_millis(100));
                }
            });
            extract.wait().exited(0);
            println!("{way:?}, {gibibytes} GiB in {time:.0} s: {peak:.1} MiB");
        }
    }
}

pub fn parallel() {
    let transfer = |number: usize| {
        let t = Sandbox::with_data("");
        let mut backup = t.begin_backup(&[["--transport=port-forward", "--transport=proxy"][number % 2]], "large");
        move || {
            backup.feed(16 << 20);
            if number == 0 {
                backup.process.signal("KILL");
                return false;
            }
            backup.feed(32 << 20);
            let (output, bytes) = backup.finish();
            output.exited(0);
            t.expect_archive("large", &bytes);
            true
        }
    };
    let begun: Vec<_> = (0..8).map(|number| thread::spawn(move || transfer(number))).collect();
    let begun: Vec<_> = begun.into_iter().map(|thread| thread.join().unwrap()).collect();
    let running: Vec<_> = begun.into_iter().map(thread::spawn).collect();
    let intact = running.into_iter().map(|thread| thread.join().unwrap()).filter(|is_intact| *is_intact).count();
    println!("8 transfers, 1 cancelled, {intact} intact");
}
