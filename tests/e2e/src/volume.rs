//! Reaches into the server's volume, as a bad disk or a crash would.

use serde_json::Value;

use crate::{Process, Sandbox, eventually};

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// Inverts the byte at that position. Like a disk, this leaves the file's time as it is.
    Flip(u64),
    CutTo(u64),
    Delete,
}

impl Harm {
    pub fn script(self, segment: u64) -> String {
        let path = format!("/data/photos/data/0/{segment}");
        match self {
            Self::Flip(position) => format!(
                "touch -r {path} /tmp/time; byte=$(od -An -tu1 -j{position} -N1 {path}); \
                 printf \"\\\\$(printf %o $((255 - byte)))\" | dd of={path} bs=1 seek={position} conv=notrunc status=none; \
                 touch -r /tmp/time {path}"
            ),
            Self::CutTo(bytes) => format!("truncate -s {bytes} {path}"),
            Self::Delete => format!("rm {path}"),
        }
    }
}

/// Each commit stores one small object, as a backup of unchanged files stores little but its manifest.
const ADD_COMMITS: &str = r#"
import os, struct, sys, zlib
def entry(tag, data):
    covered = struct.pack("<IB", 9 + len(data), tag) + data
    return struct.pack("<I", zlib.crc32(covered)) + covered
os.umask(0o077)
first = 1 + max(int(name) for _, _, names in os.walk("/data/photos/data") for name in names)
for step in range(2 * int(sys.argv[1])):
    directory = f"/data/photos/data/{(first + step) // 1000}"
    os.makedirs(directory, exist_ok=True)
    with open(f"{directory}/{first + step}", "wb") as segment:
        segment.write(b"BORG_SEG" + (entry(2, b"") if step % 2 else entry(0, os.urandom(2000))))
"#;

impl Sandbox {
    /// Adds that many commits of two segment files each. Borg itself would take hours for the commits of some years.
    pub fn add_commits(&self, count: u64) {
        self.kubectl("exec deployment/photos -- python3 -c").arg(ADD_COMMITS).arg(count.to_string()).ok();
        // Borg brings its index up to date, and the server its history.
        self.borg("list").ok();
    }

    /// Runs `script` on the server once it has recorded the last session, which happens just after the client leaves.
    #[track_caller]
    pub fn harm(&self, script: &str) {
        self.on_server(&format!("while grep -qs 'sessio[n].--key' /proc/*/cmdline; do sleep 0.1; done; {script}")).ok();
    }

    /// Flips a byte in the first of the three largest segments, cuts the second short and deletes the third.
    pub fn harm_three_segments(&self) -> [u64; 3] {
        let mut segments = self.segments();
        segments.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let mut largest = [0, 1, 2].map(|position| segments[position].0);
        largest.sort_unstable();
        let harms = [Harm::Flip(50_000), Harm::CutTo(50_000), Harm::Delete];
        self.harm(&[0, 1, 2].map(|position| harms[position].script(largest[position])).join("; "));
        largest
    }

    /// The number and the size of each segment, in order.
    pub fn segments(&self) -> Vec<(u64, u64)> {
        let listing = self.on_server("find /data/photos/data -type f -printf '%f %s\\n' | sort -n").ok().stdout;
        let pair = |(number, bytes): (&str, &str)| (number.parse().unwrap(), bytes.parse().unwrap());
        listing.lines().map(|line| pair(line.split_once(' ').unwrap())).collect()
    }

    /// A hash of the names and the bytes of all segments, and of the repokey.
    #[track_caller]
    pub fn fingerprint(&self) -> String {
        self.try_fingerprint().expect("the server cannot be reached")
    }

    pub fn try_fingerprint(&self) -> Option<String> {
        let script = "cd /data/photos; { sha256sum data/*/*; sed -n '/^key/,$p' config; } | sha256sum";
        Some(self.on_server(script).output()).filter(|output| output.status.success()).map(|output| output.stdout)
    }

    /// The rows of `rollback`.
    pub fn transactions(&self) -> Vec<Value> {
        self.plugin("rollback photos").json()["items"].as_array().unwrap().clone()
    }

    pub fn last_transaction(&self) -> u64 {
        self.transactions().last().unwrap()["transaction"].as_u64().unwrap()
    }

    /// Makes the server believe that it last compacted long ago.
    pub fn let_a_window_pass(&self) {
        let script = "cd /data/.borg-server; until [ -e compaction.json ]; do sleep 0.1; done; \
            sed 's/\"time\":\"[0-9]*/\"time\":\"2001/' compaction.json > aged; mv aged compaction.json";
        self.on_server(script).ok();
    }

    /// Waits until the server has compacted everything that clients have written.
    pub fn until_compacted(&self) {
        eventually("the server has compacted", || {
            let server = self.server();
            server["sessions"] == 0 && server["safeguards"]["compactionDue"].is_null()
        });
    }

    /// Freezes every process of the server `delay_ms` after the shell's `condition` first holds, or after half a minute.
    pub fn arm_crash(&self, condition: &str, delay_ms: u64) -> Process {
        let script = format!(
            "echo armed; timeout 30 sh -c 'until {condition}; do sleep 0.001; done' 2>/dev/null || true; \
             sleep {}; kill -STOP -1; echo stopped",
            delay_ms as f64 / 1000.0
        );
        let watcher = self.on_server(&script).spawn();
        watcher.line_with("armed");
        watcher
    }

    /// Replaces the pod once its processes are frozen. They never run again.
    #[track_caller]
    pub fn after_crash(&self, watcher: Process) {
        watcher.wait().prints("stopped");
        self.on_server("kill -KILL -1").output();
        self.kubectl("delete pod --force --grace-period=0 -l borg.kopf.dev/repository=photos").ok();
        self.server();
    }

    /// Waits for a repository's condition. Annotating the PVC triggers a reconcile at once, which saves some seconds.
    #[track_caller]
    pub fn soon(&self, kind: &str, reason: &str) -> String {
        self.kubectl("annotate --overwrite pvc photos").arg(format!("look={}", fastrand::u32(..))).ok();
        self.until(kind, reason)
    }

    /// Waits until the server has found the repository free of damage.
    #[track_caller]
    pub fn until_verified(&self) {
        eventually("the repository is verified", || self.server()["integrity"]["checkedAt"].is_string());
    }

    /// Makes the usual client forget the repository, as it has to after a rollback.
    pub fn forget_repository(&self) {
        self.run("rm -rf .cache/borg .config/borg").ok();
    }
}
