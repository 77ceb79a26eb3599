//! Every version of every Sandbox, Pod, op and claim, cut down to what the promises speak of.

use std::collections::{BTreeMap, HashSet};

use sandkeeper::api::keys::{annotation, label};
use sandkeeper::dev::Change;
use tokio::sync::mpsc;

use crate::support::*;
use crate::workload::UNKNOWN_FIELD;

#[derive(Clone, Debug, Default)]
pub struct Version {
    /// All kinds share one etcd, so this orders them all.
    pub revision: u64,
    pub kind: &'static str,
    pub name: String,
    pub uid: String,
    /// Deleted, or being deleted.
    pub going: bool,
    pub phase: String,
    /// What it runs or, for an op, what it rolls out.
    pub image: String,
    pub observed: bool,
    pub paused: bool,
    pub lock: Option<String>,
    pub claimant: Option<String>,
    pub preparing: bool,
    pub has_unknown_field: bool,
    pub restarts: i64,
    pub replicas: usize,
    /// Each condition's type, status and reason, as evidence.
    pub conditions: String,
}

impl Version {
    fn of(kind: Kind<'static>, object: &Value, deleted: bool) -> Self {
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        Self {
            revision: object.text("/metadata/resourceVersion").parse().unwrap_or_default(),
            kind: kind.1,
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            going: deleted || object["metadata"]["deletionTimestamp"].is_string(),
            phase: object.phase().to_owned(),
            image: if kind == OP { &object["spec"]["patch"] } else { object }.image().to_owned(),
            observed: object["status"]["observedGeneration"] == object["metadata"]["generation"],
            paused: object["spec"]["paused"] == true,
            lock: object.label(label::UPGRADE_LOCK).map(str::to_owned),
            claimant: object
                .annotation(annotation::OWNER)
                .filter(|_| object.label(label::CLAIMED) == Some("true"))
                .map(str::to_owned),
            preparing: object.annotation(annotation::CLAIM_PREPARING).is_some(),
            has_unknown_field: object["spec"]["template"]["spec"][UNKNOWN_FIELD]["kept"] == true,
            restarts: object.number("/status/containerStatuses/0/restartCount"),
            replicas: object.number("/spec/replicas") as usize,
            conditions: conditions
                .map(|c| format!("{}={}/{} ", c.text("/type"), c.text("/status"), c.text("/reason")))
                .collect(),
        }
    }
}

/// `None` marks a gap.
pub struct History(mpsc::UnboundedReceiver<Option<Version>>);

impl History {
    /// The namespace must be empty.
    pub async fn record(ns: &Namespace) -> Self {
        let (sender, versions) = mpsc::unbounded_channel();
        for kind in [SANDBOX, POD, OP, CLAIM] {
            let (mut follower, sender) = (ns.api.follow::<Value>(&kind.path(&ns.name)), sender.clone());
            assert!(matches!(follower.next().await, Change::Listed));
            tokio::spawn(async move {
                let version = |change| match change {
                    Change::Applied(object) => Some(Version::of(kind, &object, false)),
                    Change::Deleted(object) => Some(Version::of(kind, &object, true)),
                    Change::Listed => None,
                };
                while sender.send(version(follower.next().await)).is_ok() {}
            });
        }
        Self(versions)
    }

    /// Oldest first.
    pub fn finish(mut self) -> Vec<Version> {
        let all: Option<Vec<_>> = std::iter::from_fn(|| self.0.try_recv().ok()).collect();
        let mut all = all.expect("the soak's own watch expired, so its history has a gap and proves nothing");
        all.sort_by_key(|version| version.revision);
        all
    }
}

/// How many objects reached each phase, which shows what the run exercised.
pub fn summary(versions: &[Version]) -> String {
    let reached: HashSet<_> =
        versions.iter().filter(|v| !v.phase.is_empty()).map(|v| (v.kind, &v.phase, &v.uid)).collect();
    let mut counts = BTreeMap::<_, u32>::new();
    for (kind, phase, _) in reached {
        *counts.entry(format!("{kind} {phase}")).or_default() += 1;
    }
    format!("{counts:?}")
}
