//! A simulated scheduler and kubelet. Pods get a node, an address and a status, but no container runs.
//!
//! A Pod costs two writes, its binding and its status, and a third when it is deleted. Annotations steer the node:
//!
//! ```text
//! kubectl annotate namespace default --overwrite simulated-node/images=app:2=fail:30s,app:3=fail
//! kubectl annotate pod web-0 simulated-node/ready=false
//! ```

mod images;
mod pod;
mod status;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use self::images::{Fate, Images};
use self::pod::{Metadata, Pod};
use super::{Addresses, Api, ApiError, Change};

pub const NAME: &str = "simulated-node";

/// On a Namespace: `IMAGE=fail|crash|unready|ok`, separated by commas. `fail:30s` heals 30 s after the first pull.
pub const IMAGES: &str = "simulated-node/images";
/// On a Namespace, written by the node: the rules that it now follows, or why it cannot read them.
pub const IMAGES_SEEN: &str = "simulated-node/images-seen";
/// On a Pod: `false` keeps it from being ready.
pub const READY: &str = "simulated-node/ready";
/// On a Pod: `Infeasible` or `Deferred` refuses resizes with that reason.
pub const RESIZE: &str = "simulated-node/resize";
/// On a Pod: with any value, the node neither starts it, reports on it nor finishes its deletion.
pub const IGNORE: &str = "simulated-node/ignore";

const LABELS: [(&str, &str); 3] = [
    ("kubernetes.io/hostname", NAME),
    ("kubernetes.io/os", "linux"),
    ("node.kubernetes.io/instance-type", "simulated"),
];
const WRITES_AT_ONCE: usize = 16;
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Bind,
    /// Pods run without a node name. Each costs one write, and the API server deletes it at once.
    Skip,
}

/// Runs on the tokio runtime that started it, until dropped.
pub struct Node {
    _task: AbortOnDropHandle<()>,
}

impl Node {
    pub async fn start(api: Api, addresses: Arc<Addresses>, binding: Binding) -> Result<Self> {
        let node = json!({
            "metadata": {"name": NAME, "labels": HashMap::from(LABELS)},
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "message": "no container runs here"}],
                "nodeInfo": {"kubeletVersion": "simulated", "containerRuntimeVersion": "simulated://none"},
            },
        });
        match api.post("/api/v1/nodes", &node).await {
            Ok(_) | Err(ApiError { code: 409, .. }) => {}
            Err(error) => return Err(error).context("cannot register the simulated node"),
        }
        let simulation = Simulation {
            api,
            binding,
            addresses,
            pods: HashMap::new(),
            images: HashMap::new(),
            queue: VecDeque::new(),
            timers: BTreeSet::new(),
            writes: JoinSet::new(),
        };
        Ok(Self { _task: AbortOnDropHandle::new(tokio::spawn(simulation.run())) })
    }
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

type Uid = String;

struct Tracked {
    pod: Pod,
    /// We have written on top of this version, so the next one is on its way.
    written: bool,
}

enum Write {
    Bind,
    Status(Value),
    Delete,
}

struct Simulation {
    api: Api,
    binding: Binding,
    addresses: Arc<Addresses>,
    pods: HashMap<Uid, Tracked>,
    /// By namespace.
    images: HashMap<String, Images>,
    queue: VecDeque<Uid>,
    timers: BTreeSet<(Instant, Uid)>,
    /// Each ends with the Pod to try again, if any.
    writes: JoinSet<Option<Uid>>,
}

impl Simulation {
    async fn run(mut self) {
        let mut namespaces = self.api.follow("/api/v1/namespaces");
        // The rules come first, or a Pod could start on an image that should fail.
        while let change @ (Change::Applied(_) | Change::Deleted(_)) = namespaces.next().await {
            self.namespace_changed(change);
        }
        let mut pods = self.api.follow::<Pod>("/api/v1/pods");
        loop {
            let timer = self.timers.first().map(|(at, _)| *at);
            tokio::select! {
                change = namespaces.next() => self.namespace_changed(change),
                change = pods.next() => match change {
                    Change::Applied(pod) => {
                        self.queue.push_back(pod.metadata.uid.clone());
                        self.pods.insert(pod.metadata.uid.clone(), Tracked { pod, written: false });
                    }
                    Change::Deleted(pod) => drop(self.pods.remove(&pod.metadata.uid)),
                    Change::Listed => {}
                },
                Some(ended) = self.writes.join_next() => if let Ok(Some(uid)) = ended {
                    self.pods.entry(uid.clone()).and_modify(|tracked| tracked.written = false);
                    self.timers.insert((Instant::now() + RETRY_AFTER, uid));
                },
                () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now).into()), if timer.is_some() => {
                    self.queue.extend(self.timers.pop_first().map(|(_, uid)| uid));
                }
            }
            while self.writes.len() < WRITES_AT_ONCE
                && let Some(uid) = self.queue.pop_front()
            {
                self.attend(uid);
            }
        }
    }

    fn namespace_changed(&mut self, change: Change<Namespace>) {
        let Metadata { name, annotations, .. } = match change {
            Change::Applied(namespace) => namespace.metadata,
            Change::Deleted(namespace) => return drop(self.images.remove(&namespace.metadata.name)),
            Change::Listed => return,
        };
        let rules = annotations.get(IMAGES);
        let problem = self.images.entry(name.clone()).or_default().set(rules.map_or("", String::as_str)).err();
        let inside = self.pods.iter().filter(|(_, tracked)| tracked.pod.metadata.namespace == name);
        self.queue.extend(inside.map(|(uid, _)| uid.clone()));

        let seen = problem.as_ref().or(rules);
        if seen != annotations.get(IMAGES_SEEN) {
            let (api, patch) = (self.api.clone(), json!({"metadata": {"annotations": {IMAGES_SEEN: seen}}}));
            self.writes.spawn(async move {
                let _ = api.patch(&format!("/api/v1/namespaces/{name}"), &patch).await;
                None
            });
        }
    }

    fn attend(&mut self, uid: Uid) {
        let Some(write) = self.decide(&uid) else { return };
        let Some(tracked) = self.pods.get_mut(&uid) else { return };
        tracked.written = true;
        let Metadata { namespace, name, resource_version, .. } = &tracked.pod.metadata;
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let guard = json!({"name": name, "uid": uid, "resourceVersion": resource_version});
        let api = self.api.clone();
        self.writes.spawn(async move {
            let outcome = match write {
                Write::Bind => {
                    api.post(&format!("{path}/binding"), &json!({"metadata": guard, "target": {"name": NAME}})).await
                }
                Write::Status(status) => {
                    api.patch(&format!("{path}/status"), &json!({"metadata": guard, "status": status})).await
                }
                Write::Delete => {
                    api.delete(&path, &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})).await
                }
            };
            match outcome {
                // The watch will bring the change that beat us.
                Ok(_) | Err(ApiError { code: 404 | 409, .. }) => None,
                Err(error) => {
                    tracing::debug!(path, "the simulated node will try again: {error}");
                    Some(uid)
                }
            }
        });
    }

    fn decide(&mut self, uid: &Uid) -> Option<Write> {
        let pod = &self.pods.get(uid).filter(|tracked| !tracked.written)?.pod;
        if pod.annotation(IGNORE).is_some() || !pod.spec.scheduling_gates.is_empty() {
            return None;
        }
        if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
            return (grace > 0).then_some(Write::Delete);
        }
        let now = Time(jiff::Timestamp::now());
        if pod.spec.node_name.is_none() && !pod.has_started() {
            if !pod.spec.node_selector.iter().all(|(key, value)| LABELS.contains(&(key, value))) {
                let status = status::unschedulable(pod, &now);
                return (status != pod.status).then(|| Write::Status(json!(status)));
            }
            if self.binding == Binding::Bind {
                return Some(Write::Bind);
            }
        }
        let mut images = self.images.get_mut(&pod.metadata.namespace);
        let mut fate = |image: &str| {
            let (fate, ends) = images.as_mut().map_or((Fate::Unspecified, None), |all| all.fate(image, Instant::now()));
            self.timers.extend(ends.map(|at| (at, uid.clone())));
            fate
        };
        let status = status::next(pod, &mut fate, &now);
        if status == pod.status {
            return None;
        }
        let mut patch = json!(status);
        if status.pod_ip.is_none() {
            let ip = self.addresses.pod_ip();
            (patch["podIP"], patch["podIPs"], patch["hostIP"]) = (json!(ip), json!([{"ip": ip}]), json!("127.0.0.1"));
        }
        Some(Write::Status(patch))
    }
}
