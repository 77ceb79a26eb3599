//! Talking to the API server: watches that feed the fleet, and bounded requests by priority.

mod connect;
mod dry_run;
mod echo;
mod gate;
mod request;
mod rush;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

pub use connect::connect;
pub use gate::Load;
pub use request::{ApiError, Body, Request};

use crate::api::keys::label;
use crate::api::{Key, Kind, Op};
use crate::fleet::{Fleet, Item, Priority, Source, Wake};
use crate::metrics::Metrics;

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to watch only the Pods that carry our label.
    pub labelled_pods_only: bool,
    /// How many requests may be on their way at once. Each takes a connection, and more only queue in the API server,
    /// where our priorities do not apply.
    pub max_requests: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { labelled_pods_only: true, max_requests: 16 }
    }
}

type WakeSink = Box<dyn Fn(Wake) + Send>;

struct Known {
    fleet: Fleet,
    /// Set while this replica leads.
    sink: Option<WakeSink>,
}

struct Inner {
    client: kube::Client,
    metrics: Arc<Metrics>,
    options: Options,
    known: Mutex<Known>,
    gate: gate::Gate,
    rush: rush::Rush,
    echoes: echo::Echoes,
    watches: watch::Watches,
    dry_runs: dry_run::DryRuns,
}

/// The API server and what we know of it. Clones share both.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

/// A panic in one pass must not stop every other.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cluster {
    /// The client must not retry by itself: only a caller knows whether a write can be repeated.
    pub fn new(client: kube::Client, metrics: Arc<Metrics>, options: Options) -> Self {
        Self(Arc::new(Inner {
            gate: gate::Gate::new(options.max_requests),
            known: Mutex::new(Known { fleet: Fleet::default(), sink: None }),
            rush: rush::Rush::default(),
            echoes: echo::Echoes::default(),
            watches: watch::Watches::default(),
            dry_runs: dry_run::DryRuns::default(),
            client,
            metrics,
            options,
        }))
    }

    pub fn client(&self) -> &kube::Client {
        &self.0.client
    }

    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.0.metrics
    }

    /// Everything else waits while `look` runs, so clone the `Arc`s out for long work.
    pub fn read<T>(&self, look: impl FnOnce(&Fleet) -> T) -> T {
        look(&lock(&self.0.known).fleet)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let Known { fleet, sink } = &mut *lock(&self.0.known);
        let result = change(fleet);
        match sink {
            Some(sink) => fleet.take_wakes().for_each(sink),
            None => fleet.take_wakes().for_each(drop),
        }
        result
    }

    /// Sends every later wake-up to `sink`, which runs under the fleet's lock.
    pub fn on_wake(&self, sink: Option<WakeSink>) {
        lock(&self.0.known).sink = sink;
    }

    /// Takes the reply to a write or a read into the fleet.
    pub fn absorb(&self, kind: Kind, reply: &[u8]) -> Result<Option<Item>, ApiError> {
        let json = str::from_utf8(reply).map_err(|error| ApiError::broken(&error))?;
        self.take_in(kind, json.trim_end(), Source::Reply).map_err(ApiError::unreadable)
    }

    /// Returns the object, whether or not it was news to the fleet.
    fn take_in(&self, kind: Kind, json: &str, source: Source) -> serde_json::Result<Option<Item>> {
        let echo = self.0.echoes.recall(kind, json);
        let is_first = echo.is_none();
        let Some(item) = echo.map_or_else(|| Item::decode(kind, json), |echo| Ok(Some(echo)))? else { return Ok(None) };
        // No watch would ever update or remove such a Pod.
        let is_unlabelled = kind == Kind::Pod && !item.meta().labels.contains(label::CREATED_BY);
        if is_unlabelled && self.0.options.labelled_pods_only {
            return Ok(Some(item));
        }
        let item = self.update(|fleet| {
            if !fleet.is_news(&item, source) {
                return Some(item);
            }
            let key = item.meta().key();
            fleet.apply(item, source);
            fleet.item(kind, &key)
        });
        item.iter().filter(|_| is_first).for_each(|item| self.0.echoes.remember(json, item));
        Ok(item)
    }

    /// Waits while a rush of claims is served, for some seconds at most. Returns whether it waited.
    pub async fn give_way(&self) -> bool {
        self.0.rush.give_way().await
    }

    pub fn load(&self) -> Load {
        self.0.gate.load()
    }

    /// Reads an object live. `None` when it does not exist.
    pub async fn get(&self, kind: Kind, key: &Key, priority: Priority) -> Result<Option<Bytes>, ApiError> {
        match self.send(Request::get(kind, key), priority).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Like [`Self::get`], and brings the fleet up to date with what was or was not found.
    pub async fn read_live(&self, kind: Kind, key: &Key, priority: Priority) -> Result<Option<Bytes>, ApiError> {
        // Taken first: one that arrives during the read may be newer than the answer.
        let held = self.read(|fleet| fleet.meta(kind, key).map(|meta| meta.uid.clone()));
        let reply = self.get(kind, key, priority).await?;
        match (&reply, held) {
            (Some(reply), _) => drop(self.absorb(kind, reply)?),
            (None, Some(uid)) => self.update(|fleet| fleet.remove(kind, key, &uid, Source::Reply)),
            (None, None) => {}
        }
        Ok(reply)
    }

    /// [`Self::read_live`] for a kind that the fleet holds.
    pub async fn refresh(&self, kind: Kind, key: &Key, priority: Priority) -> Result<Option<Item>, ApiError> {
        let Some(reply) = self.read_live(kind, key, priority).await? else { return Ok(None) };
        Item::decode(kind, &String::from_utf8_lossy(&reply)).map_err(ApiError::unreadable)
    }

    /// The ops of a namespace as they are now, whatever the watch has shown.
    pub async fn list_ops(&self, namespace: &str) -> Result<Vec<Op>, ApiError> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let reply = self.send(Request::list(Kind::Op, Some(namespace), ""), Priority::Claim).await?;
        let list: List = serde_json::from_slice(&reply).map_err(ApiError::unreadable)?;
        list.items.iter().map(|item| Op::decode(item.get()).map_err(ApiError::unreadable)).collect()
    }
}
