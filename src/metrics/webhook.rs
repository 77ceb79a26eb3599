//! Admission's series. Paths are `'static` so that no caller can mint label values.

use std::time::Instant;

use prometheus::{Histogram, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec};

use super::registry::{Registry, buckets};

pub struct WebhookMetrics {
    requests: IntCounterVec,
    latency: HistogramVec,
    in_flight: IntGaugeVec,
    verdicts: IntCounterVec,
}

impl WebhookMetrics {
    pub(super) fn register(r: &Registry) -> Self {
        let path = &["webhook"];
        Self {
            requests: r.counters(
                "controller_runtime_webhook_requests_total",
                "Admission requests by HTTP status.",
                &["webhook", "code"],
            ),
            latency: r.histograms(
                "controller_runtime_webhook_latency_seconds",
                "Time to answer an admission request.",
                path,
                buckets(0.0005, 2.0, 15),
            ),
            in_flight: r.gauges("controller_runtime_webhook_requests_in_flight", "Admission requests under way.", path),
            verdicts: r.counters(
                "sandkeeper_admission_verdicts_total",
                "Admission reviews by verdict: allowed or denied.",
                &["webhook", "verdict"],
            ),
        }
    }

    /// Starts a path's counters at zero, so that `increase()` sees its first denial.
    pub fn declare(&self, path: &'static str) {
        self.requests.with_label_values(&[path, "200"]);
        self.verdicts.with_label_values(&[path, "allowed"]);
        self.verdicts.with_label_values(&[path, "denied"]);
    }

    pub fn verdict(&self, path: &'static str, allowed: bool) {
        self.verdicts.with_label_values(&[path, if allowed { "allowed" } else { "denied" }]).inc();
    }

    /// Counts a request as in flight until the result is dropped.
    pub fn request(&self, path: &'static str) -> WebhookRequest<'_> {
        let in_flight = self.in_flight.with_label_values(&[path]);
        in_flight.inc();
        let latency = self.latency.with_label_values(&[path]);
        WebhookRequest { requests: &self.requests, path, in_flight, latency, began: Instant::now() }
    }
}

pub struct WebhookRequest<'a> {
    requests: &'a IntCounterVec,
    path: &'static str,
    in_flight: IntGauge,
    latency: Histogram,
    began: Instant,
}

impl WebhookRequest<'_> {
    pub fn answered(self, code: &str) {
        self.requests.with_label_values(&[self.path, code]).inc();
    }
}

impl Drop for WebhookRequest<'_> {
    // A request that the API server gave up on is dropped unanswered, and is the slowest kind.
    fn drop(&mut self) {
        self.in_flight.dec();
        self.latency.observe(self.began.elapsed().as_secs_f64());
    }
}
