//! Prometheus metrics. Those about repositories come from the caches at each scrape, so they vanish with them.

use std::{fmt, time::Duration};

use borg_crds::{lifecycle::Standing, repository::State, snapshot::Snapshot};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use crate::reconcile::Error;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    passes: Counter,
    errors: Family<Labels, Counter>,
    durations: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let errors: Family<Labels, Counter> = Family::default();
        // A series that appears only with its first error has no rate until its second.
        for step in Error::STEPS {
            errors.get_or_create(&vec![("step", step.to_owned())]).inc_by(0);
        }
        Self { passes: Counter::default(), errors, durations: Histogram::new(exponential_buckets(0.001, 4.0, 9)) }
    }
}

impl Metrics {
    pub fn record_pass(&self, duration: Duration, failed_step: Option<&str>) {
        self.passes.inc();
        self.durations.observe(duration.as_secs_f64());
        if let Some(step) = failed_step {
            self.errors.get_or_create(&vec![("step", step.to_owned())]).inc();
        }
    }

    pub fn render(&self, repositories: &[Snapshot]) -> Result<String, fmt::Error> {
        let states: Family<Labels, Gauge> = Family::default();
        let purges: Family<Labels, Gauge> = Family::default();
        let in_state = |state: State| states.get_or_create_owned(&vec![("state", state.to_string())]);
        for state in State::ALL {
            in_state(state).set(0);
        }
        for snapshot in repositories {
            let lines = Standing::all(snapshot);
            for line in &lines {
                in_state(line.state).inc();
            }
            if let Some(time) = lines.iter().filter_map(|line| line.purge_at).min() {
                let labels = vec![("namespace", snapshot.id.namespace.clone()), ("name", snapshot.id.name.clone())];
                purges.get_or_create(&labels).set(time.as_second());
            }
        }

        let mut registry = Registry::with_prefix("borg");
        registry.register("operator_reconciles", "Passes over a repository", self.passes.clone());
        registry.register("operator_reconcile_errors", "Passes that failed, by step", self.errors.clone());
        let durations = self.durations.clone();
        registry.register_with_unit("operator_reconcile_duration", "How long a pass took", Unit::Seconds, durations);
        registry.register("repositories", "Repositories by state", states);
        registry.register_with_unit(
            "repository_purge_timestamp",
            "When a deleted one is purged",
            Unit::Seconds,
            purges,
        );
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}
