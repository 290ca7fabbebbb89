//! The metrics about reconciles themselves.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use super::apply::Error;

pub type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    reconciles: Counter,
    errors: Family<Labels, Counter>,
    durations: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let errors: Family<Labels, Counter> = Family::default();
        // Start each series at 0. Otherwise Prometheus shows no rate until the second error.
        for step in Error::STEPS {
            errors.get_or_create(&vec![("step", step.to_owned())]).inc_by(0);
        }
        Self { reconciles: Counter::default(), errors, durations: Histogram::new(exponential_buckets(0.001, 4.0, 9)) }
    }
}

impl Metrics {
    pub fn record_reconcile(&self, duration: Duration, failed_step: Option<&str>) {
        self.reconciles.inc();
        self.durations.observe(duration.as_secs_f64());
        if let Some(step) = failed_step {
            self.errors.get_or_create(&vec![("step", step.to_owned())]).inc();
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("operator_reconciles", "Reconciles of a repository or a schedule", self.reconciles.clone());
        registry.register("operator_reconcile_errors", "Reconciles that failed, by step", self.errors.clone());
        let durations = self.durations.clone();
        registry.register_with_unit(
            "operator_reconcile_duration",
            "How long a reconcile took",
            Unit::Seconds,
            durations,
        );
    }
}
