//! The counters and histograms that follow from our own writes.
//!
//! Only the leader writes, so each change is counted once, by one replica, and never again after a restart.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus::{Histogram, HistogramVec, IntCounterVec};

use super::registry::{Registry, buckets};
use crate::api::keys::{finalizer, label};
use crate::api::upgrade::{FailureRecord, Outcome};
use crate::api::{ClaimPhase, ConditionType, Key, Op, OpPhase, Reason, Sandbox, SandboxClaim, SandboxPhase, Time, Uid};
use crate::fleet::Item;

/// Namespaces beyond these share one series, since nothing tells us when a namespace is gone.
pub const MOST_NAMESPACES: usize = 500;
const OTHER_NAMESPACES: &str = "_other";
/// Entries for objects that vanished unseen would otherwise pile up.
const MOST_REMEMBERED: usize = 10_000;
const K8S: &str = "k8s";

/// A counter by result, and how long the successes took.
struct Step {
    results: IntCounterVec,
    durations: HistogramVec,
}

impl Step {
    fn count(&self, namespace: &str, result: &str) {
        self.results.with_label_values(&[namespace, result, K8S]).inc();
    }

    fn succeeded(&self, namespace: &str, began: Time, now: Time) {
        self.count(namespace, "success");
        self.durations.with_label_values(&[namespace, K8S]).observe(seconds(began, now));
    }
}

#[derive(Default)]
struct Memory {
    namespaces: HashSet<Box<str>>,
    pools: HashSet<Key>,
    /// When a step began that the status does not date: a start past `Pending`, or a recycle.
    began: HashMap<(Uid, ConditionType), Time>,
}

pub(super) struct Changes {
    creations: Step,
    pauses: Step,
    resumes: Step,
    recycles: Step,
    claims: Step,
    deletions: HistogramVec,
    inplace_updates: HistogramVec,
    expired_claims: IntCounterVec,
    pool_creations: IntCounterVec,
    pool_claims: IntCounterVec,
    op_waits: Histogram,
    windows: IntCounterVec,
    memory: Mutex<Memory>,
}

impl Changes {
    pub fn register(r: &Registry) -> Self {
        let (place, usual) = (&["namespace", "source"], || buckets(0.02, 2.0, 12));
        let step = |counter: &str, histogram: &str, what: &str, buckets| Step {
            results: r.counters(counter, &format!("{what} by result."), &["namespace", "result", "source"]),
            durations: r.histograms(histogram, &format!("{what}: how long they took."), place, buckets),
        };
        let windows = r.counters(
            "sandkeeper_recovery_windows_total",
            "Recovery windows by event: entered, recovered or expired.",
            &["event"],
        );
        ["entered", "recovered", "expired"].iter().for_each(|event| windows.with_label_values(&[event]).reset());
        let op_waits =
            r.histograms("sandkeeper_op_queued_seconds", "Time that an op waited its turn.", &[], buckets(1.0, 4.0, 9));
        Self {
            creations: step("sandbox_creation_total", "sandbox_creation_duration_seconds", "Sandbox starts", usual()),
            pauses: step("sandbox_pause_total", "sandbox_pause_duration_seconds", "Pauses", usual()),
            resumes: step("sandbox_resume_total", "sandbox_resume_duration_seconds", "Resumes", usual()),
            recycles: step(
                "sandbox_recycle_total",
                "sandbox_recycle_duration_seconds",
                "Recycles",
                buckets(0.1, 2.0, 13),
            ),
            claims: step("sandboxset_claims_total", "sandbox_claim_duration_seconds", "Claims", buckets(0.01, 2.0, 10)),
            deletions: r.histograms(
                "sandbox_deletion_duration_seconds",
                "Time until our finalizer went.",
                place,
                usual(),
            ),
            inplace_updates: r.histograms(
                "sandbox_inplace_update_duration_seconds",
                "Length of an in-place update.",
                &["namespace"],
                usual(),
            ),
            expired_claims: r.counters("sandboxclaim_expired_total", "Claims deleted at the end of their TTL.", place),
            pool_creations: r.counters(
                "sandboxset_sandboxes_created_total",
                "Members that a pool created.",
                &["namespace", "name"],
            ),
            pool_claims: r.counters(
                "sandboxset_sandboxes_claimed_total",
                "Sandboxes claimed from a pool.",
                &["namespace", "name", "source"],
            ),
            op_waits: op_waits.with_label_values::<&str>(&[]),
            windows,
            memory: Mutex::default(),
        }
    }

    pub fn written(&self, old: Option<&Item>, new: Option<&Item>, now: Time) {
        match (old, new) {
            (None, Some(Item::Sandbox(new))) => self.pool_changed(None, new),
            (Some(Item::Sandbox(old)), Some(Item::Sandbox(new))) => {
                self.pool_changed(Some(old), new);
                self.sandbox_changed(old, new, now);
                self.window_changed(old, new);
            }
            (Some(Item::Claim(old)), Some(Item::Claim(new))) => self.claim_changed(old, new, now),
            (Some(Item::Claim(old)), None) => {
                self.expired_claims.with_label_values(&[self.namespace(&old.metadata.namespace), K8S]).inc();
            }
            (Some(Item::Op(old)), Some(Item::Op(new))) => self.op_changed(old, new, now),
            _ => {}
        }
    }

    /// Drops the series of the pools that are gone.
    pub fn keep_pools(&self, exists: impl Fn(&Key) -> bool) {
        for pool in self.memory().pools.extract_if(|pool| !exists(pool)) {
            // A pool need not have both.
            let _ = self.pool_creations.remove_label_values(&[&*pool.namespace, &*pool.name]);
            let _ = self.pool_claims.remove_label_values(&[&*pool.namespace, &*pool.name, K8S]);
        }
    }

    fn pool_changed(&self, old: Option<&Sandbox>, new: &Sandbox) {
        let is_claimed = |sandbox: &Sandbox| sandbox.metadata.labels.is_true(label::CLAIMED);
        let claimed = is_claimed(new) && !old.is_some_and(is_claimed);
        let Some(name) = new.metadata.labels.get(label::POOL).filter(|_| claimed || old.is_none()) else { return };
        if self.memory().pools.len() >= MOST_REMEMBERED {
            self.keep_pools(|_| false);
        }
        let pool = new.key().sibling(name);
        if claimed {
            self.pool_claims.with_label_values(&[&*pool.namespace, name, K8S]).inc();
        } else {
            self.pool_creations.with_label_values(&[&*pool.namespace, name]).inc();
        }
        self.memory().pools.insert(pool);
    }

    fn sandbox_changed(&self, old: &Sandbox, new: &Sandbox, now: Time) {
        let namespace = self.namespace(&new.metadata.namespace);
        let (before, after) = (&old.status.conditions, &new.status.conditions);
        // When a condition that has just come true was last false.
        let completed = |r#type: ConditionType| {
            let began = before.get(r#type.clone()).map_or(now, |condition| condition.last_transition_time);
            (after.is_true(r#type.clone()) && !before.is_true(r#type)).then_some(began)
        };

        let is_new = |sandbox: &Sandbox| matches!(sandbox.status.phase, None | Some(SandboxPhase::Pending));
        if new.is_in(SandboxPhase::Failed) && !old.is_in(SandboxPhase::Failed) {
            self.recall(new, ConditionType::Ready);
            self.creations.count(namespace, "failure");
        } else if completed(ConditionType::Ready).is_some() {
            if is_new(old) || self.recall(new, ConditionType::Ready).is_some() {
                self.creations.succeeded(namespace, new.metadata.created(), now);
            }
        } else if is_new(old) && !is_new(new) {
            self.remember(new, ConditionType::Ready, now);
        }

        completed(ConditionType::SandboxPaused).inspect(|began| self.pauses.succeeded(namespace, *began, now));
        completed(ConditionType::SandboxResumed).inspect(|began| self.resumes.succeeded(namespace, *began, now));
        if let Some(began) = completed(ConditionType::InplaceUpdate) {
            self.inplace_updates.with_label_values(&[namespace]).observe(seconds(began, now));
        }

        let recycling = after.reason(ConditionType::Recycling);
        if recycling != before.reason(ConditionType::Recycling) {
            let began = self.recall(new, ConditionType::Recycling).unwrap_or(now);
            match recycling {
                Some(Reason::RecyclingStarted | Reason::RecyclingCompleted) => {
                    self.remember(new, ConditionType::Recycling, began)
                }
                Some(Reason::RecyclingSucceeded) => self.recycles.succeeded(namespace, began, now),
                Some(Reason::RecyclingFailed) => self.recycles.count(namespace, "failed"),
                Some(Reason::RecyclingTimeout) => self.recycles.count(namespace, "timeout"),
                _ => {}
            }
        }

        let released =
            old.metadata.has_finalizer(finalizer::SANDBOX) && !new.metadata.has_finalizer(finalizer::SANDBOX);
        if let Some(asked) = old.metadata.deletion_timestamp.filter(|_| released) {
            self.deletions.with_label_values(&[namespace, K8S]).observe(seconds(asked, now));
        }
    }

    fn window_changed(&self, old: &Sandbox, new: &Sandbox) {
        // The op whose recovery window the Sandbox is in.
        let window = |sandbox: &Sandbox| {
            let lock = FailureRecord::read(&sandbox.status.conditions).filter(|failure| !failure.terminal)?.lock?;
            (sandbox.lock().as_ref() == Some(&lock) && !has_failed(sandbox)).then_some(lock)
        };
        let event = match (window(old), window(new)) {
            (before, Some(after)) if before.as_ref() != Some(&after) => "entered",
            (Some(_), None) if has_failed(new) => "expired",
            (Some(_), None) if new.upgrade_step() == Some(&Reason::Succeeded) => "recovered",
            _ => return,
        };
        self.windows.with_label_values(&[event]).inc();
    }

    fn claim_changed(&self, old: &SandboxClaim, new: &SandboxClaim, now: Time) {
        if new.status.phase != Some(ClaimPhase::Completed) || old.status.phase == new.status.phase {
            return;
        }
        let namespace = self.namespace(&new.metadata.namespace);
        let result = if new.status.claimed_replicas >= new.spec.replicas { "success" } else { "failed" };
        self.claims.count(namespace, result);
        let began = new.status.claim_start_time.unwrap_or(now);
        self.claims.durations.with_label_values(&[namespace, K8S]).observe(seconds(began, now));
    }

    fn op_changed(&self, old: &Op, new: &Op, now: Time) {
        let waited = old.status.conditions.iter().any(|condition| condition.reason == Reason::WaitingForOp);
        if waited && old.status.phase == Some(OpPhase::Pending) && new.status.phase != old.status.phase {
            self.op_waits.observe(seconds(new.metadata.created(), now));
        }
    }

    fn namespace<'a>(&self, namespace: &'a str) -> &'a str {
        let namespaces = &mut self.memory().namespaces;
        if namespaces.len() < MOST_NAMESPACES && !namespaces.contains(namespace) {
            namespaces.insert(namespace.into());
        }
        if namespaces.contains(namespace) { namespace } else { OTHER_NAMESPACES }
    }

    fn remember(&self, sandbox: &Sandbox, step: ConditionType, at: Time) {
        let began = &mut self.memory().began;
        if began.len() >= MOST_REMEMBERED {
            began.clear();
        }
        began.insert((sandbox.metadata.uid.clone(), step), at);
    }

    fn recall(&self, sandbox: &Sandbox, step: ConditionType) -> Option<Time> {
        self.memory().began.remove(&(sandbox.metadata.uid.clone(), step))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_failed(sandbox: &Sandbox) -> bool {
    sandbox.op_record().is_some_and(|record| matches!(record.outcome, Some(Outcome::Failed(_))))
}

/// Stored times are whole seconds. Rounding both ends alike keeps the average true.
fn seconds(began: Time, ended: Time) -> f64 {
    (ended.whole_seconds() - began.whole_seconds()).as_secs_f64().max(0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Kind;
    use crate::api::keys::annotation;
    use crate::metrics::Metrics;
    use crate::metrics::tests::{assert_has, condition, item};

    /// The series after we wrote each version over the one before, at the given second.
    fn after(kind: Kind, versions: impl IntoIterator<Item = (i64, Value)>) -> String {
        let (metrics, mut old) = (Metrics::new(), None);
        for (second, object) in versions {
            let new = (!object.is_null()).then(|| item(kind, object));
            metrics.written(old.as_ref(), new.as_ref(), Time::from_seconds(second));
            old = new;
        }
        metrics.render()
    }

    fn status(phase: &str, conditions: &[Value]) -> Value {
        json!({"status": {"phase": phase, "conditions": conditions}})
    }

    #[test]
    fn a_start_is_counted_at_the_first_ready_and_not_at_a_flap() {
        let running = |ready| status("Running", &[condition("Ready", ready, "PodReady", 0)]);
        let text = after(
            Kind::Sandbox,
            [(10, json!({})), (11, running(false)), (13, running(true)), (20, running(false)), (21, running(true))],
        );
        assert_has(&text, r#"sandbox_creation_total{namespace="team",result="success",source="k8s"} 1"#);
        assert_has(&text, r#"sandbox_creation_duration_seconds_sum{namespace="team",source="k8s"} 3"#);
    }

    #[test]
    fn pauses_resumes_updates_and_recycles_are_timed_from_their_start() {
        for (r#type, series) in [
            ("SandboxPaused", r#"sandbox_pause_duration_seconds_sum{namespace="team",source="k8s"} 7"#),
            ("SandboxResumed", r#"sandbox_resume_duration_seconds_sum{namespace="team",source="k8s"} 7"#),
            ("InplaceUpdate", r#"sandbox_inplace_update_duration_seconds_sum{namespace="team"} 7"#),
            ("Recycling", r#"sandbox_recycle_duration_seconds_sum{namespace="team",source="k8s"} 7"#),
        ] {
            let step = |done, reason, at| status("Running", &[condition(r#type, done, reason, at)]);
            let steps = [
                (10, status("Running", &[])),
                (20, step(false, "RecyclingStarted", 20)),
                (25, step(false, "RecyclingCompleted", 20)),
                (27, step(true, "RecyclingSucceeded", 27)),
                (99, step(true, "RecyclingSucceeded", 27)),
            ];
            assert_has(&after(Kind::Sandbox, steps), series);
        }
    }

    #[test]
    fn a_claim_is_counted_once_by_whether_it_was_filled_and_again_when_it_expires() {
        let short = json!({"spec": {"replicas": 2}, "status": {"phase": "Completed", "claimedReplicas": 1}});
        let text = after(Kind::Claim, [(10, json!({})), (70, short.clone()), (71, short), (99, Value::Null)]);
        assert_has(&text, r#"sandboxset_claims_total{namespace="team",result="failed",source="k8s"} 1"#);
        assert_has(&text, r#"sandboxclaim_expired_total{namespace="team",source="k8s"} 1"#);
    }

    #[test]
    fn a_pools_counters_go_with_the_pool() {
        let metrics = Metrics::new();
        let member = |claimed| {
            item(Kind::Sandbox, json!({"metadata": {"labels": {label::POOL: "python", label::CLAIMED: claimed}}}))
        };
        metrics.written(None, Some(&member("false")), Time::default());
        metrics.written(Some(&member("false")), Some(&member("true")), Time::default());
        metrics.written(Some(&member("true")), Some(&member("true")), Time::default());
        assert_has(&metrics.render(), r#"sandboxset_sandboxes_created_total{name="python",namespace="team"} 1"#);
        assert_has(
            &metrics.render(),
            r#"sandboxset_sandboxes_claimed_total{name="python",namespace="team",source="k8s"} 1"#,
        );

        metrics.changes.keep_pools(|_| false);
        assert!(!metrics.render().contains("python"));
    }

    #[test]
    fn a_recovery_window_is_entered_once_and_ends_one_way() {
        let locked = |conditions: &[Value], outcome: Value| {
            let record = json!({"op": "op-1", "started": Time::default(), "outcome": outcome}).to_string();
            let metadata =
                json!({"labels": {label::UPGRADE_LOCK: "op-1"}, "annotations": {annotation::UPGRADE_RECORD: record}});
            (0, json!({"metadata": metadata, "status": {"conditions": conditions}}))
        };
        let mut failure = [condition("UpgradeFailure", true, "Recoverable", 0)];
        failure[0]["message"] = json!({"lock": "op-1", "attempt": "a", "since": Time::default()}).to_string().into();
        let (started, failing) = (locked(&[], Value::Null), locked(&failure, Value::Null));
        let healed = locked(&[condition("Upgrading", true, "Succeeded", 0)], Value::Null);
        let given_up = locked(&failure, json!({"failed": "no image"}));

        for (end, recovered, expired) in [(healed, 1, 0), (given_up, 0, 1)] {
            let text = after(Kind::Sandbox, [started.clone(), failing.clone(), failing.clone(), end.clone(), end]);
            for (event, count) in [("entered", 1), ("recovered", recovered), ("expired", expired)] {
                assert_has(&text, &format!(r#"sandkeeper_recovery_windows_total{{event="{event}"}} {count}"#));
            }
        }
    }

    #[test]
    fn only_an_op_that_waited_for_another_is_timed_as_queued() {
        for (reason, waited) in [("WaitingForOp", 32), ("Paused", 0)] {
            let pending = status("Pending", &[condition("Started", false, reason, 10)]);
            let text = after(Kind::Op, [(10, pending), (42, status("Updating", &[]))]);
            assert_has(&text, &format!("sandkeeper_op_queued_seconds_sum {waited}"));
        }
    }

    #[test]
    fn namespaces_past_the_limit_share_one_series() {
        let changes = Changes::register(&Registry::default());
        (0..MOST_NAMESPACES).for_each(|n| assert_eq!(changes.namespace(&n.to_string()), n.to_string()));
        assert_eq!([changes.namespace("late"), changes.namespace("0")], [OTHER_NAMESPACES, "0"]);
    }
}
