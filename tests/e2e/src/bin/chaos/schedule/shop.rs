//! An application, its schedule, the repository and its export, with the oracle that watches them.

use std::{collections::BTreeSet, thread};

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

use super::{
    oracle::{KEEP, Oracle},
    source::{ROOT, Source},
};
use crate::export::Export;

pub struct Shop {
    pub t: Sandbox,
    pub source: Source,
    pub oracle: Oracle,
}

/// The repository or its export is unusable. The oracle has recorded why.
pub struct Ruined;
pub type Survival = Result<(), Ruined>;

impl Shop {
    /// The oracle keeps its counts and findings from any earlier `Shop`.
    pub fn open(mut oracle: Oracle) -> Self {
        oracle.forget_archives();
        let t = Sandbox::new();
        // The operator is being killed meanwhile, and the plugin refuses to start while the operator is down.
        let insist = |line: &str| eventually(line, || t.plugin(line).input("correct horse").succeeds());
        insist("create photos --storage 256Mi --ssh-key .ssh/id_ed25519.pub");
        t.start_app("true");
        insist(&format!(
            "schedule create db --claim data --to photos --keep {KEEP} --passphrase-file - --cron @yearly"
        ));
        // A retry would hide what the first attempt left behind, and the oracle would miss runs started by cron.
        t.patch("borgschedule db", &json!({"spec": {"retries": 0, "suspend": true}}));
        t.until_schedule("Suspended");
        Self { t, source: Source::default(), oracle }
    }

    pub fn change_source(&mut self, source: Source) {
        source.replace(&self.source, &self.t);
        self.source = source;
    }

    /// Returns the run's final entry in the schedule's status.
    pub fn run(&self) -> Value {
        let earlier: Vec<Value> = self.t.runs().iter().map(|run| run["job"].clone()).collect();
        eventually("a run is asked for", || self.t.plugin("schedule run db --wait=false --timeout 1m").succeeds());
        let has_ended = |run: &Value| !earlier.contains(&run["job"]) && run["phase"] != "Running";
        eventually("the run has ended", || self.t.runs().iter().any(has_ended));
        self.t.runs().into_iter().find(has_ended).unwrap()
    }

    /// Calls `disturb` with the run's pod once that is running, unless the run is over too soon.
    pub fn disturbed_run(&self, disturb: impl FnOnce(&str)) -> Value {
        let running = "get pods -o name -l borg.kopf.dev/schedule=db --field-selector status.phase=Running";
        thread::scope(|scope| {
            let (run, mut pods) = (scope.spawn(|| self.run()), String::new());
            eventually("the run has a pod", || {
                pods = self.t.kubectl(running).ok().stdout;
                !pods.is_empty() || run.is_finished()
            });
            pods.lines().next().map(disturb);
            run.join().unwrap()
        })
    }

    pub fn expect_phase(&mut self, run: &Value, phase: &str) -> bool {
        let otherwise = format!("the run should have {phase}, and has {}: {}", run["phase"], run["message"]);
        self.oracle.expect(run["phase"] == phase, otherwise)
    }

    /// Returns what the plugin has written to its standard error.
    pub fn expect_success(&mut self, command: &str) -> Result<String, Ruined> {
        let output = self.t.plugin(command).output();
        if output.status.success() {
            return Ok(output.stderr);
        }
        Err(self.ruined(format!("`{command}` fails: {}", output.stderr.trim())))
    }

    pub fn good_run(&mut self) -> Survival {
        let run = self.run();
        self.expect_phase(&run, "Completed");
        self.judge(&run)
    }

    /// Updates the export, and has the oracle check `run` against it.
    pub fn judge(&mut self, run: &Value) -> Survival {
        let listed = self.export()?;
        self.oracle.record(run, &self.source, listed);
        self.oracle.judge_latest(Export(&self.t));
        if run["phase"] == "Completed" {
            self.oracle.judge_retention(&self.t.get("borgschedule db")["status"]);
        }
        Ok(())
    }

    /// Returns the archives in the updated export.
    pub fn export(&mut self) -> Result<BTreeSet<String>, Ruined> {
        let (export, output) = (Export(&self.t), Export(&self.t).update().output());
        self.oracle.figures.exports += 1;
        let listed = if output.status.success() { export.archives() } else { Err(output.stderr) };
        listed.map_err(|error| self.ruined(format!("the export of an intact repository has failed: {}", error.trim())))
    }

    pub fn ruined(&mut self, finding: String) -> Ruined {
        self.oracle.findings.push(finding);
        Ruined
    }

    /// Finishes with a restore through the plugin, and a plain `borg check` of the repository and the export.
    pub fn close(&mut self) -> Survival {
        self.good_run()?;
        self.oracle.judge_all(Export(&self.t));
        let digest = format!("find {ROOT} -type f -exec sha256sum {{}} + | sort | sha256sum");
        eventually("it is restored", || self.t.plugin("restore db --yes").succeeds());
        let is_same = self.t.in_claim("db-restored", &digest) == self.t.in_app(&digest).ok().stdout;
        self.oracle.expect(is_same, "restore gives other files than the source has");
        self.oracle.expect(self.t.borg("check --verify-data").succeeds(), "the repository fails borg check");
        self.oracle.expect(Export(&self.t).is_intact(), "the export fails borg check");
        Ok(())
    }
}
