//! The registry and the series.
//!
//! Series that OpenKruise's controller has keep its names. Ours start with `sandkeeper_`.

mod changes;
mod controller;
mod objects;
mod registry;
mod webhook;

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::{IntCounter, IntCounterVec, IntGaugeVec};

use crate::api::Time;
use crate::fleet::Item;
use changes::Changes;
pub use changes::MOST_NAMESPACES;
pub use controller::{Controller, ControllerMetrics, PassResult};
pub use objects::{MAX_LABEL_VALUE, ShownLabels, Snapshot};
use registry::Registry;
pub use webhook::WebhookMetrics;

/// Why a watch had to be opened again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchRestart {
    /// The API server no longer has the version that we watched from.
    Expired,
    /// The connection stayed open and silent past its deadline.
    Stalled,
    Failed,
}

/// Why a listener dropped a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    TooManyConnections,
    Handshake,
}

/// Every series that is kept between scrapes. Share it in an `Arc`.
pub struct Metrics {
    registry: Registry,
    controllers: [ControllerMetrics; 4],
    webhook: WebhookMetrics,
    api_requests: IntCounterVec,
    watch_restarts: IntCounterVec,
    events_dropped: IntCounter,
    changes: Changes,
    lock_conflicts: IntCounter,
    leading: IntGaugeVec,
    is_leading: AtomicBool,
    certificate_expiry: IntGaugeVec,
    certificate_errors: IntCounter,
    refusals: IntCounterVec,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl Metrics {
    pub fn new() -> Self {
        let r = Registry::default();
        r.add_process();
        r.gauges("sandkeeper_build_info", "The running version.", &["version"])
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        Self {
            controllers: ControllerMetrics::register(&r),
            webhook: WebhookMetrics::register(&r),
            api_requests: r.counters("rest_client_requests_total", "Requests to the API server.", &["code", "method"]),
            watch_restarts: r.counters(
                "sandkeeper_watch_restarts_total",
                "Watches opened again, by cause: expired, stalled or failed.",
                &["resource", "cause"],
            ),
            events_dropped: r.counter("sandkeeper_events_dropped_total", "Events dropped from a full queue."),
            changes: Changes::register(&r),
            lock_conflicts: r.counter("sandkeeper_lock_conflicts_total", "Upgrade locks lost to another writer."),
            leading: r.gauges(
                "leader_election_master_status",
                "1 on the replica that runs the controllers.",
                &["name"],
            ),
            is_leading: AtomicBool::default(),
            certificate_expiry: r.gauges(
                "sandkeeper_certificate_expiry_timestamp_seconds",
                "When a served certificate expires.",
                &["listener"],
            ),
            certificate_errors: r.counter(
                "sandkeeper_certificate_errors_total",
                "Failures to load or renew a certificate, or to register the webhooks.",
            ),
            refusals: r.counters(
                "sandkeeper_connections_refused_total",
                "Connections dropped, by cause: limit or handshake.",
                &["listener", "cause"],
            ),
            registry: r,
        }
    }

    pub fn controller(&self, controller: Controller) -> &ControllerMetrics {
        &self.controllers[controller as usize]
    }

    pub fn webhook(&self) -> &WebhookMetrics {
        &self.webhook
    }

    /// `code` is `None` for a request that got no reply.
    pub fn api_request(&self, method: &str, code: Option<u16>) {
        let status = code.and_then(|code| http::StatusCode::from_u16(code).ok());
        let code = status.as_ref().map_or("<error>", http::StatusCode::as_str);
        self.api_requests.with_label_values(&[code, method]).inc();
    }

    pub fn watch_restarted(&self, resource: &str, cause: WatchRestart) {
        let cause = match cause {
            WatchRestart::Expired => "expired",
            WatchRestart::Stalled => "stalled",
            WatchRestart::Failed => "failed",
        };
        self.watch_restarts.with_label_values(&[resource, cause]).inc();
    }

    pub fn event_dropped(&self) {
        self.events_dropped.inc();
    }

    /// Takes in a write of ours that succeeded: `old` is `None` for a create, and `new` for a delete.
    pub fn written(&self, old: Option<&Item>, new: Option<&Item>, now: Time) {
        self.changes.written(old, new, now);
    }

    pub fn lock_conflict(&self) {
        self.lock_conflicts.inc();
    }

    pub fn set_leading(&self, lease: &str, leading: bool) {
        self.is_leading.store(leading, Ordering::Relaxed);
        self.leading.with_label_values(&[lease]).set(leading.into());
    }

    pub fn certificate_loaded(&self, listener: &'static str, expires: jiff::Timestamp) {
        self.certificate_expiry.with_label_values(&[listener]).set(expires.as_second());
    }

    pub fn certificate_error(&self) {
        self.certificate_errors.inc();
    }

    pub fn connection_refused(&self, listener: &'static str, refusal: Refusal) {
        let cause = match refusal {
            Refusal::TooManyConnections => "limit",
            Refusal::Handshake => "handshake",
        };
        self.refusals.with_label_values(&[listener, cause]).inc();
    }

    /// Every series, in pieces that are made as they are asked for.
    pub fn scrape(&self, fleet: Snapshot, shown: ShownLabels) -> impl Iterator<Item = String> + Send + use<> {
        self.changes.keep_pools(|pool| fleet.sets.binary_search_by(|set| set.key().cmp(pool)).is_ok());
        // A sum over all replicas must count each object once.
        let objects = self.is_leading.load(Ordering::Relaxed).then(|| fleet.text(shown));
        std::iter::once(self.render()).chain(objects.into_iter().flatten())
    }

    /// The kept series in Prometheus' text format.
    pub fn render(&self) -> String {
        self.controllers.iter().for_each(ControllerMetrics::refresh);
        self.registry.render()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::api::Kind;

    /// `object`, named `team/a` and created at second 10 unless it says otherwise.
    pub(super) fn item(kind: Kind, object: Value) -> Item {
        let metadata =
            json!({"name": "a", "namespace": "team", "uid": "1", "creationTimestamp": Time::from_seconds(10)});
        let mut whole = json!({"metadata": metadata});
        json_patch::merge(&mut whole, &object);
        Item::decode(kind, &whole.to_string()).unwrap().unwrap()
    }

    pub(super) fn condition(r#type: &str, holds: bool, reason: &str, second: i64) -> Value {
        let status = if holds { "True" } else { "False" };
        json!({"type": r#type, "status": status, "reason": reason, "message": "", "lastTransitionTime": Time::from_seconds(second)})
    }

    #[track_caller]
    pub(super) fn assert_has(text: &str, line: &str) {
        assert!(text.lines().any(|candidate| candidate == line), "no line `{line}` in:\n{text}");
    }

    #[test]
    fn a_panicked_pass_counts_as_an_error_and_frees_its_worker() {
        let metrics = Metrics::new();
        let claims = metrics.controller(Controller::Claim);
        claims.started();
        claims.started();
        claims.finished(PassResult::Panic, Duration::ZERO);

        let text = metrics.render();
        assert_has(&text, r#"controller_runtime_reconcile_panics_total{controller="sandboxclaim-controller"} 1"#);
        assert_has(&text, r#"controller_runtime_reconcile_errors_total{controller="sandboxclaim-controller"} 1"#);
        assert_has(&text, r#"controller_runtime_active_workers{controller="sandboxclaim-controller"} 1"#);
    }

    #[test]
    fn an_abandoned_review_leaves_nothing_in_flight() {
        let metrics = Metrics::new();
        drop(metrics.webhook().request("/validate-sandbox"));

        let text = metrics.render();
        assert_has(&text, r#"controller_runtime_webhook_requests_in_flight{webhook="/validate-sandbox"} 0"#);
        assert_has(&text, r#"controller_runtime_webhook_latency_seconds_count{webhook="/validate-sandbox"} 1"#);
    }
}
