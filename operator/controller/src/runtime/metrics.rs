//! Prometheus metrics.

use std::{
    collections::HashMap,
    fmt,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use borg_crds::{api::schedule::StoredSchedule, contract::server::ServerStatus, names::RepositoryId, plan::Snapshot};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use crate::repository::{apply::Error, report::metrics::Figures};

pub type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    passes: Counter,
    errors: Family<Labels, Counter>,
    durations: Histogram,
    /// Kept here, because a deleted repository can be written to with no resource to report it.
    servers: Mutex<HashMap<RepositoryId, Figures>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let errors: Family<Labels, Counter> = Family::default();
        // A series that appears only with its first error has no rate until its second.
        for step in Error::STEPS {
            errors.get_or_create(&vec![("step", step.to_owned())]).inc_by(0);
        }
        Self {
            passes: Counter::default(),
            errors,
            durations: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            servers: Mutex::default(),
        }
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

    pub fn record_server(&self, id: &RepositoryId, server: Option<&ServerStatus>) {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        match server {
            Some(server) => servers.insert(id.clone(), Figures::from(server)),
            None => servers.remove(id),
        };
    }

    pub fn render(&self, repositories: &[Snapshot], schedules: &[StoredSchedule]) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("borg");
        registry.register("operator_reconciles", "Passes over a repository or a schedule", self.passes.clone());
        registry.register("operator_reconcile_errors", "Passes that failed, by step", self.errors.clone());
        let durations = self.durations.clone();
        registry.register_with_unit("operator_reconcile_duration", "How long a pass took", Unit::Seconds, durations);
        let servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        crate::repository::report::metrics::register(&mut registry, repositories, &servers);
        crate::schedule::report::metrics::register(&mut registry, schedules);
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}
