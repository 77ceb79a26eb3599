//! Events, sent behind all other work through a queue that drops Normal ones first.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Shared, now};
use crate::api::{Kind, Time, truncate};
use crate::client::{Request, lock};
use crate::fleet::Priority;
use crate::plan::{Event, Signal};

const CAPACITY: usize = 4096;
const BATCH: usize = 12;
const TRICKLE: Duration = Duration::from_millis(100);
/// A step that keeps failing warns once in this long, not at every retry.
const QUIET: Duration = Duration::from_secs(600);

struct Queued {
    event: Event,
    source: Kind,
    at: Time,
}

#[derive(Default)]
struct State {
    warnings: VecDeque<Queued>,
    normal: VecDeque<Queued>,
    warned: HashMap<u64, Instant>,
}

#[derive(Default)]
pub(super) struct Events {
    state: Mutex<State>,
    added: Notify,
    hasher: RandomState,
}

impl Events {
    /// Queues an Event from the controller of `source`. Returns whether one had to be dropped.
    pub fn add(&self, mut event: Event, source: Kind, at: Time) -> bool {
        event.message = truncate(&event.message, 1024);
        let state = &mut *lock(&self.state);
        if event.warning {
            if state.warned.len() >= CAPACITY {
                state.warned.clear();
            }
            let content = self.hasher.hash_one(&event);
            if state.warned.get(&content).is_some_and(|last| last.elapsed() < QUIET) {
                return false;
            }
            state.warned.insert(content, Instant::now());
        }
        let lane = if event.warning { &mut state.warnings } else { &mut state.normal };
        lane.push_back(Queued { event, source, at });
        self.added.notify_one();
        let full = state.warnings.len() + state.normal.len() > CAPACITY;
        full && state.normal.pop_front().or_else(|| state.warnings.pop_front()).is_some()
    }

    fn has_room(&self) -> bool {
        let state = lock(&self.state);
        state.warnings.len() + state.normal.len() < CAPACITY / 2
    }

    fn pop(&self) -> Option<Queued> {
        let mut state = lock(&self.state);
        state.warnings.pop_front().or_else(|| state.normal.pop_front())
    }
}

impl Shared {
    /// `source` is the kind whose controller speaks.
    pub(super) fn signal(&self, source: Kind, signal: Signal) {
        let Signal::Event(event) = signal else { return self.cluster.metrics().lock_conflict() };
        if source == Kind::Op || event.warning {
            let (kind, object) = (event.about.kind, &event.about.key);
            tracing::info!(%kind, %object, reason = ?event.reason, detail = event.message, "event");
        }
        if self.events.add(event, source, now()) {
            self.cluster.metrics().event_dropped();
        }
    }
}

fn component(controller: Kind) -> &'static str {
    match controller {
        Kind::Set => "sandboxset-controller",
        Kind::Claim => "sandboxclaim",
        Kind::Op => "sandboxupdateops",
        _ => "sandbox",
    }
}

/// Sends Events one at a time beside other requests, and a backlog in batches when there are none. Never returns.
pub(super) async fn send(shared: Arc<Shared>) {
    loop {
        shared.cluster.give_way().await;
        // Beside a rollout they would take a tenth of the API server, so they trickle while the queue has room.
        if shared.cluster.load().is_busy() && shared.events.has_room() {
            tokio::time::sleep(TRICKLE).await;
        }
        let most = if shared.cluster.load().requests == 0 { BATCH } else { 1 };
        let batch: Vec<_> = std::iter::from_fn(|| shared.events.pop()).take(most).collect();
        if batch.is_empty() {
            shared.events.added.notified().await;
        }
        join_all(batch.into_iter().map(|queued| send_one(&shared, queued))).await;
    }
}

async fn send_one(shared: &Shared, Queued { event, source, at }: Queued) {
    let Event { about, warning, reason, message } = event;
    let stem = about.key.name.get(..200).unwrap_or(&about.key.name).trim_end_matches(['.', '-']);
    let name = format!("{stem}.{:x}", jiff::Timestamp::now().as_nanosecond());
    let body = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": about.kind.api_version(),
            "kind": about.kind.name(),
            "namespace": about.key.namespace,
            "name": about.key.name,
            "uid": about.uid,
        },
        "type": if warning { "Warning" } else { "Normal" },
        "reason": format!("{reason:?}"),
        "message": message,
        "source": {"component": component(source)},
        "firstTimestamp": at.whole_seconds(),
        "lastTimestamp": at.whole_seconds(),
        "count": 1,
    });
    let request = Request::create(Kind::Event, &about.key.namespace, body.to_string());
    if let Err(error) = shared.send(request, Priority::Background).await {
        tracing::debug!(%error, object = %about.key, ?reason, "dropping an Event");
        shared.cluster.metrics().event_dropped();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Sandbox;
    use crate::plan::{EventReason, Subject};

    #[test]
    fn a_full_queue_drops_normal_events_and_a_repeated_warning_is_sent_once() {
        let events = Events::default();
        let add = |warning| {
            let about = Subject::of(&Sandbox::default());
            let event = Event { about, warning, reason: EventReason::SandboxFailed, message: String::new() };
            events.add(event, Kind::Sandbox, Time::default())
        };
        assert_eq!([add(true), add(true)], [false, false]);
        assert_eq!((0..CAPACITY + 9).filter(|_| add(false)).count(), 10);

        let sent: Vec<_> = std::iter::from_fn(|| events.pop()).map(|queued| queued.event.warning).collect();
        assert_eq!((sent.len(), sent[0], sent[1]), (CAPACITY, true, false));
    }
}
