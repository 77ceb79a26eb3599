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
        let mut pass = Pass {
            shared: &self.shared,
            queue: &self.queue,
            key: &key,
            memory: &mut memory,
            priority: Priority::InUse,
        };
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

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::api::{Meta, Sandbox, SandboxSpec, SandboxStatus, Version};
    use crate::client::{self, Cluster};
    use crate::controller::lease::Leadership;
    use crate::fleet::{Fleet, Item, Source};
    use crate::plan::{Draft, Settings};
    use crate::runtime::Runtime;

    /// Panics at its first plan, under the fleet's lock.
    struct Brittle;

    impl Planner for Brittle {
        type Spec = SandboxSpec;
        type Notes = bool;

        fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<Sandbox>> {
            fleet.sandboxes.get(key)
        }

        fn priority(_: &Fleet, _: &Sandbox) -> Priority {
            Priority::InUse
        }

        fn plan(sandbox: &Sandbox, _: &mut Draft<'_>, has_panicked: &mut bool) -> SandboxStatus {
            assert!(std::mem::replace(has_panicked, true), "the first plan panics");
            sandbox.status.clone()
        }
    }

    #[tokio::test]
    async fn a_pass_that_panics_is_counted_and_tried_again() {
        let unused =
            tower::service_fn(async |_| Err::<http::Response<kube::client::Body>, _>("this planner sends nothing"));
        let client = kube::Client::new(unused, "default");
        let cluster = Cluster::new(client.clone(), Arc::default(), client::Options::default());
        let sandbox = Sandbox { metadata: Meta { version: Version(1), ..Meta::default() }, ..Sandbox::default() };
        let queue = Arc::new(Queue::new(cluster.metrics().clone(), Controller::Sandbox));
        queue.add(sandbox.key(), Priority::InUse);
        cluster.update(|fleet| fleet.apply(Item::Sandbox(sandbox.into()), Source::Watch));
        let runtime = Runtime::new(client, Default::default()).unwrap();
        let leadership = Leadership::always(CancellationToken::new());
        let shared = Shared::new(cluster.clone(), runtime.into(), Settings::default(), leadership);
        tokio::spawn(work::<Brittle>(shared, queue, Controller::Sandbox, 1));

        let counted = |series: &str| cluster.metrics().render().lines().any(|line| line == series);
        let success = r#"controller_runtime_reconcile_total{controller="sandbox-controller",result="success"} 1"#;
        let retried = async {
            while !counted(success) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(60), retried).await.unwrap();
        assert!(counted(r#"controller_runtime_reconcile_panics_total{controller="sandbox-controller"} 1"#));
    }
}
