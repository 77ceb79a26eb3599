//! Declares series in one line each.

use prometheus::core::Collector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, TextEncoder};

/// Names and labels are literals of ours, so a refusal here is a bug that any test of [`super::Metrics`] shows.
const WELL_FORMED: &str = "a metric's name, labels and buckets are well formed and unique";

#[derive(Default)]
pub(super) struct Registry(prometheus::Registry);

impl Registry {
    pub fn add<C: Collector + Clone + 'static>(&self, collector: prometheus::Result<C>) -> C {
        let collector = collector.expect(WELL_FORMED);
        self.0.register(Box::new(collector.clone())).expect(WELL_FORMED);
        collector
    }

    pub fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.add(IntCounter::new(name, help))
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.add(IntGaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn float_gauges(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn histograms(&self, name: &str, help: &str, labels: &[&str], buckets: Vec<f64>) -> HistogramVec {
        self.add(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels))
    }

    /// Adds the `process_*` series, where the system has `/proc`.
    pub fn add_process(&self) {
        #[cfg(target_os = "linux")]
        self.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self())).expect(WELL_FORMED);
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0.gather()).expect(WELL_FORMED)
    }
}

/// `count` bucket bounds from `first`, each `factor` times the one before.
pub(super) fn buckets(first: f64, factor: f64, count: usize) -> Vec<f64> {
    prometheus::exponential_buckets(first, factor, count).expect(WELL_FORMED)
}
