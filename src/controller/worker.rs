//! Runs the passes of one kind.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::pass::{Ending, Memory, Pass};
use super::queue::Queue;
use super::{Shared, now};
use crate::api::{Key, Spec};
use crate::client::lock;
use crate::fleet::Priority;
use crate::metrics::{Controller, PassResult};
use crate::plan::{Ledger, Planner};

/// How long passes get to hear back about writes that they have sent, once leading has ended.
const DRAIN: Duration = Duration::from_secs(1);
/// Keeps an object that always has more to do from taking a core.
const YIELD: Duration = Duration::from_millis(5);

struct Worker<P: Planner> {
    shared: Arc<Shared>,
    queue: Arc<Queue>,
    controller: Controller,
    memories: Mutex<HashMap<Key, Box<Memory<P>>>>,
}

/// Runs up to `limit` passes at once until leading ends.
pub(super) async fn work<P: Planner>(shared: Arc<Shared>, queue: Arc<Queue>, controller: Controller, limit: usize) {
    shared.cluster.metrics().controller(controller).set_workers(limit);
    let worker = Arc::new(Worker::<P> { shared, queue, controller, memories: Mutex::default() });
    let mut passes = JoinSet::new();
    let mut ended = std::pin::pin!(worker.shared.leadership.ended());
    loop {
        tokio::select! {
            biased;
            () = &mut ended => break,
            Some(_) = passes.join_next() => {}
            key = worker.queue.next(), if passes.len() < limit => drop(passes.spawn(worker.clone().pass(key))),
        }
    }
    timeout(DRAIN, async { while passes.join_next().await.is_some() {} }).await.ok();
    passes.shutdown().await;
}

impl<P: Planner> Worker<P> {
    async fn pass(self: Arc<Self>, key: Key) {
        let (metrics, began) = (self.shared.cluster.metrics().controller(self.controller), Instant::now());
        metrics.started();
        let mut memory = lock(&self.memories).remove(&key).unwrap_or_default();
        let mut pass = Pass { shared: &self.shared, key: &key, memory: &mut memory, priority: Priority::InUse };
        let ending = AssertUnwindSafe(pass.run()).catch_unwind().await;
        let priority = pass.priority;

        let until = |time| Duration::try_from(time - now()).unwrap_or_default();
        let set_back = !matches!(ending, Ok(Ending::Settled { .. } | Ending::Yielded));
        memory.setbacks = if set_back { memory.setbacks.saturating_add(1) } else { 0 };
        let pause = Ledger::pause(memory.setbacks).unsigned_abs();
        let (result, wake) = match ending {
            Ok(Ending::Settled { wake, failing: true }) => (PassResult::Error, wake.map(until)),
            Ok(Ending::Settled { wake: None, .. }) => (PassResult::Success, None),
            Ok(Ending::Settled { wake, .. }) => (PassResult::RequeueAfter, wake.map(until)),
            Ok(Ending::Yielded) => (PassResult::RequeueAfter, Some(YIELD)),
            Ok(Ending::SetBack { wake }) => {
                (PassResult::Error, Some(wake.map_or(pause, |wake| pause.min(until(wake)))))
            }
            Err(_) => {
                tracing::error!(kind = %P::Spec::KIND, object = %key, "the pass panicked, and will be tried again");
                (PassResult::Panic, Some(pause))
            }
        };
        if matches!(result, PassResult::Error | PassResult::Panic) {
            metrics.retried();
        }
        metrics.finished(result, began.elapsed());
        if !memory.is_empty() {
            lock(&self.memories).insert(key.clone(), memory);
        }
        self.queue.done(key, wake.map(|after| (after, priority)));
    }
}
