//! Every version of every object of a kind, in the order of the API server's watch.

use std::sync::{Arc, Mutex};

use sandkeeper::dev::Change;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::namespace::show;
use super::wait::poll;
use super::{Namespace, Object};

#[derive(Clone, Debug)]
pub struct Seen {
    pub object: Value,
    pub deleted: bool,
}

pub struct Recorder {
    namespace: Namespace,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

impl Recorder {
    pub(super) async fn start(namespace: Namespace, path: String) -> Self {
        let mut follower = namespace.api.follow(&path);
        let seen = Arc::new(Mutex::new(Vec::new()));
        let sink = seen.clone();
        let keep = move |change| {
            let (object, deleted) = match change {
                Change::Applied(object) => (object, false),
                Change::Deleted(object) => (object, true),
                Change::Listed => return false,
            };
            sink.lock().unwrap().push(Seen { object, deleted });
            true
        };
        while keep(tokio::time::timeout(super::PATIENCE, follower.next()).await.expect("a list")) {}
        let task = tokio::spawn(async move {
            loop {
                keep(follower.next().await);
            }
        });
        Self { namespace, seen, _task: AbortOnDropHandle::new(task) }
    }

    /// The watch lags behind reads, so [`Self::wait_for`] the last state before judging the history.
    pub fn all(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// How many recorded versions `fit`, without copying them.
    pub fn count(&self, fits: impl Fn(&Value) -> bool) -> usize {
        self.seen.lock().unwrap().iter().filter(|seen| fits(&seen.object)).count()
    }

    /// The versions of the objects called `name`.
    pub fn versions(&self, name: &str) -> Vec<Value> {
        self.all().into_iter().map(|seen| seen.object).filter(|object| object.name() == name).collect()
    }

    /// The UIDs that `name` has had, in order.
    pub fn uids(&self, name: &str) -> Vec<String> {
        let mut uids: Vec<_> = self.versions(name).iter().map(|object| object.uid().to_owned()).collect();
        uids.dedup();
        uids
    }

    /// The first version of `name` that `holds`, however briefly it did.
    pub async fn wait_for(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        poll(async || self.versions(name).into_iter().find(&holds).ok_or(())).await.unwrap_or_else(|()| {
            let history: Vec<_> = self.versions(name).iter().rev().take(8).map(show).collect();
            self.namespace.fail(&format!("no version of {name} fits. Newest first:\n{}", history.join("\n")))
        })
    }
}
