//! The controllers: a queue for each kind, the leader Lease, Events, and carrying out plans.

mod carry;
mod events;
pub mod lease;
mod pass;
mod queue;
mod worker;
mod write;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Kind, Meta, Spec, Time};
use crate::client::{ApiError, Cluster, Request};
use crate::fleet::{Fleet, Priority, Wake};
use crate::metrics::Controller;
use crate::plan::claim::ClaimPlanner;
use crate::plan::op::OpPlanner;
use crate::plan::pool::PoolPlanner;
use crate::plan::sandbox::SandboxPlanner;
use crate::plan::{Planner, Settings};
use crate::runtime::Runtime;
use lease::Leadership;
use queue::Queue;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub workers: Workers,
    pub settings: Settings,
}

/// How many passes of each kind may run at once. With 0 that controller is off.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    pub sandbox: usize,
    pub set: usize,
    pub claim: usize,
    pub op: usize,
}

impl Default for Workers {
    fn default() -> Self {
        Self { sandbox: 500, set: 3, claim: 500, op: 8 }
    }
}

/// What every pass of one term of leading shares.
struct Shared {
    cluster: Cluster,
    runtime: Arc<Runtime>,
    settings: Settings,
    leadership: Leadership,
    leading_since: Time,
    events: events::Events,
    /// Namespaces share these by hash, so their number does not grow.
    turns: [tokio::sync::Mutex<()>; 16],
}

impl Shared {
    fn new(cluster: Cluster, runtime: Arc<Runtime>, settings: Settings, leadership: Leadership) -> Arc<Self> {
        let (events, turns) = Default::default();
        Arc::new(Self { cluster, runtime, settings, leadership, leading_since: now(), events, turns })
    }

    /// The way out for every write.
    async fn send(&self, request: Request, priority: Priority) -> Result<Bytes, ApiError> {
        self.cluster.send_if(request, priority, || self.leadership.is_leading()).await
    }

    fn turn(&self, namespace: &str) -> &tokio::sync::Mutex<()> {
        let mut hasher = DefaultHasher::new();
        namespace.hash(&mut hasher);
        &self.turns[hasher.finish() as usize % self.turns.len()]
    }
}

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// Bits from the operating system.
pub fn random() -> u128 {
    // A UUID fixes six of its bits, and two of them rotated apart leave none fixed.
    uuid::Uuid::new_v4().as_u128() ^ uuid::Uuid::new_v4().as_u128().rotate_left(32)
}

/// The controllers of one term.
struct Crew {
    shared: Arc<Shared>,
    queues: Vec<(Kind, Arc<Queue>)>,
    workers: JoinSet<()>,
}

impl Crew {
    fn add<P: Planner>(&mut self, controller: Controller, limit: usize) {
        if limit > 0 {
            let queue = Arc::new(Queue::new(self.shared.cluster.metrics().clone(), controller));
            self.workers.spawn(worker::work::<P>(self.shared.clone(), queue.clone(), controller, limit));
            self.queues.push((P::Spec::KIND, queue));
        }
    }
}

/// Every object once. Only what somebody may be waiting for goes ahead of new work.
fn first_passes(fleet: &Fleet) -> impl Iterator<Item = Wake> {
    let wake = |kind, meta: &Meta, waited_for: bool| Wake {
        kind,
        key: meta.key(),
        priority: if waited_for { Priority::Claim } else { Priority::Background },
    };
    let mut claims: Vec<_> = fleet.claims.iter().collect();
    claims.sort_by_key(|claim| claim.metadata.created());
    let claims = claims.into_iter().map(move |it| wake(Kind::Claim, &it.metadata, it.status.completion_time.is_none()));
    let ops = fleet.ops.iter().map(move |it| wake(Kind::Op, &it.metadata, it.is_active()));
    let sets = fleet.sets.iter().map(move |it| wake(Kind::Set, &it.metadata, false));
    claims.chain(ops).chain(sets).chain(fleet.sandboxes.iter().map(move |it| wake(Kind::Sandbox, &it.metadata, false)))
}

/// Runs the controllers until leading ends, and returns once they have stopped writing. [`Cluster::watch`] must run
/// beside it.
pub async fn run(cluster: Cluster, runtime: Arc<Runtime>, options: Options, leadership: Leadership) {
    // A standby's watches may lag behind the last leader's writes.
    tokio::select! {
        () = cluster.list_afresh() => {}
        () = leadership.ended() => return,
    }
    let Options { workers, settings } = options;
    let shared = Shared::new(cluster, runtime, settings, leadership);
    let mut crew = Crew { shared: shared.clone(), queues: Vec::new(), workers: JoinSet::new() };
    crew.add::<SandboxPlanner>(Controller::Sandbox, workers.sandbox);
    crew.add::<OpPlanner>(Controller::Op, workers.op);
    crew.add::<ClaimPlanner>(Controller::Claim, workers.claim);
    crew.add::<PoolPlanner>(Controller::Set, workers.set);

    let queues = crew.queues;
    let route = Arc::new(move |Wake { kind, key, priority }| {
        queues.iter().find(|(own, _)| *own == kind).inspect(|(_, queue)| queue.add(key, priority));
    });
    let sink = route.clone();
    shared.cluster.on_wake(Some(Box::new(move |wake| sink(wake))));
    shared.cluster.read(|fleet| first_passes(fleet).for_each(&*route));
    tracing::info!("the controllers are running");
    let _events = AbortOnDropHandle::new(tokio::spawn(events::send(shared.clone())));
    crew.workers.join_all().await;
    shared.leadership.ended().await;
    shared.cluster.on_wake(None);
}
