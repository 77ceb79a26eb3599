//! The control loop's series, under controller-runtime's names so that existing dashboards keep working.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::{Gauge, Histogram, IntCounter, IntGauge};

use super::registry::{Registry, buckets};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Controller {
    Sandbox,
    Set,
    Claim,
    Op,
}

impl Controller {
    pub const ALL: [Self; 4] = [Self::Sandbox, Self::Set, Self::Claim, Self::Op];

    /// The value of label `controller`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox-controller",
            Self::Set => "sandboxset-controller",
            Self::Claim => "sandboxclaim-controller",
            Self::Op => "sandboxupdateops-controller",
        }
    }
}

/// How one pass over an object ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassResult {
    Success,
    RequeueAfter,
    Error,
    Panic,
}

/// One controller's series.
pub struct ControllerMetrics {
    successes: IntCounter,
    requeues: IntCounter,
    failures: IntCounter,
    errors: IntCounter,
    panics: IntCounter,
    pass_time: Histogram,
    active: IntGauge,
    workers: IntGauge,
    depth: IntGauge,
    adds: IntCounter,
    retries: IntCounter,
    queue_time: Histogram,
    work_time: Histogram,
    unfinished: Gauge,
    longest: Gauge,
    /// When each pass under way began. As long as there are workers.
    running: Mutex<Vec<Instant>>,
}

impl ControllerMetrics {
    /// One for each of [`Controller::ALL`], in that order.
    pub(super) fn register(r: &Registry) -> [Self; 4] {
        let (pass, queue) = (&["controller"], &["controller", "name"]);
        let results = r.counters("controller_runtime_reconcile_total", "Passes by result.", &["controller", "result"]);
        let errors = r.counters("controller_runtime_reconcile_errors_total", "Passes that failed.", pass);
        let terminal = r.counters(
            "controller_runtime_terminal_reconcile_errors_total",
            "Always 0: an error that retrying cannot heal goes to the object's status.",
            pass,
        );
        let panics = r.counters("controller_runtime_reconcile_panics_total", "Passes that panicked.", pass);
        let pass_time = r.histograms(
            "controller_runtime_reconcile_time_seconds",
            "Length of a pass.",
            pass,
            buckets(0.001, 2.0, 17),
        );
        let active = r.gauges("controller_runtime_active_workers", "Passes under way.", pass);
        let workers = r.gauges("controller_runtime_max_concurrent_reconciles", "Most passes at once.", pass);
        let depth = r.gauges("workqueue_depth", "Objects that wait for a pass.", queue);
        let adds = r.counters("workqueue_adds_total", "Objects queued.", queue);
        let retries = r.counters("workqueue_retries_total", "Objects queued again after a failure.", queue);
        let queue_time =
            r.histograms("workqueue_queue_duration_seconds", "Wait for a pass.", queue, buckets(0.0001, 10.0, 8));
        let work_time =
            r.histograms("workqueue_work_duration_seconds", "Length of a pass.", queue, buckets(0.0001, 10.0, 8));
        let unfinished = r.float_gauges("workqueue_unfinished_work_seconds", "Summed age of passes under way.", queue);
        let longest =
            r.float_gauges("workqueue_longest_running_processor_seconds", "Age of the oldest pass under way.", queue);

        Controller::ALL.map(|controller| {
            let name = controller.name();
            let (pass, queue) = (&[name], &[name, name]);
            terminal.with_label_values(pass).reset();
            Self {
                successes: results.with_label_values(&[name, "success"]),
                requeues: results.with_label_values(&[name, "requeue_after"]),
                failures: results.with_label_values(&[name, "error"]),
                errors: errors.with_label_values(pass),
                panics: panics.with_label_values(pass),
                pass_time: pass_time.with_label_values(pass),
                active: active.with_label_values(pass),
                workers: workers.with_label_values(pass),
                depth: depth.with_label_values(queue),
                adds: adds.with_label_values(queue),
                retries: retries.with_label_values(queue),
                queue_time: queue_time.with_label_values(queue),
                work_time: work_time.with_label_values(queue),
                unfinished: unfinished.with_label_values(queue),
                longest: longest.with_label_values(queue),
                running: Mutex::default(),
            }
        })
    }

    pub fn set_workers(&self, workers: usize) {
        self.workers.set(workers.try_into().unwrap_or(i64::MAX));
    }

    /// An object that was not waiting for a pass now is.
    pub fn queued(&self) {
        self.adds.inc();
        self.depth.inc();
    }

    pub fn dequeued(&self, waited: Duration) {
        self.depth.dec();
        self.queue_time.observe(waited.as_secs_f64());
    }

    pub fn retried(&self) {
        self.retries.inc();
    }

    pub fn started(&self) {
        self.running().push(Instant::now());
    }

    pub fn finished(&self, result: PassResult, took: Duration) {
        match result {
            PassResult::Success => self.successes.inc(),
            PassResult::RequeueAfter => self.requeues.inc(),
            PassResult::Error | PassResult::Panic => {
                self.failures.inc();
                self.errors.inc();
            }
        }
        if result == PassResult::Panic {
            self.panics.inc();
        }
        self.pass_time.observe(took.as_secs_f64());
        self.work_time.observe(took.as_secs_f64());

        // Passes have no identity here, and need none: two of the same age are interchangeable.
        let now = Instant::now();
        let mut running = self.running();
        if let Some(ended) = (0..running.len()).min_by_key(|&i| (now - running[i]).abs_diff(took)) {
            running.swap_remove(ended);
        }
    }

    /// Brings the gauges that change with time alone up to date.
    pub(super) fn refresh(&self) {
        let running = self.running();
        let ages = || running.iter().map(|began| began.elapsed().as_secs_f64());
        self.active.set(running.len().try_into().unwrap_or(i64::MAX));
        self.unfinished.set(ages().fold(0.0, |sum, age| sum + age));
        self.longest.set(ages().fold(0.0, f64::max));
    }

    fn running(&self) -> MutexGuard<'_, Vec<Instant>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
