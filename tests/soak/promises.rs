//! The seven promises, judged from outside.

use std::collections::{HashMap, HashSet};

use crate::history::Version;
use crate::support::*;
use crate::workload::{INVALID, POOL_SIZE, UNPULLABLE, has_ended};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    OneOpAtATime,
    ExactClaims,
    EverythingEnds,
    ErrorsShow,
    NoUnaskedReplacement,
    UnknownFieldsSurvive,
    QuietAtRest,
}
use Promise::*;

pub struct Breach(pub Promise, pub String);

/// Prints a line for each promise, and says whether all held.
pub fn report(breaches: &[Breach]) -> bool {
    for (promise, words) in [
        (OneOpAtATime, "at most one op works on a Sandbox at a time"),
        (ExactClaims, "no Sandbox has two claimants, and no claim takes too many"),
        (EverythingEnds, "every op ends, as does every claim, pause and refill"),
        (ErrorsShow, "every error that holds an object up shows in its status"),
        (NoUnaskedReplacement, "no Pod is replaced or restarted unless its Sandbox asked"),
        (UnknownFieldsSurvive, "unknown fields pass through"),
        (QuietAtRest, "at rest nothing is written but the Lease"),
    ] {
        let broken: Vec<_> = breaches.iter().filter(|breach| breach.0 == promise).collect();
        println!(
            "{:<10} {words}",
            if broken.is_empty() { "kept".to_owned() } else { format!("BROKEN x{}", broken.len()) }
        );
        broken.iter().take(5).for_each(|breach| println!("    {}", breach.1));
    }
    breaches.is_empty()
}

/// What has neither ended nor explained itself yet.
pub async fn unsettled(ns: &Namespace) -> Vec<Breach> {
    let breach =
        |promise, object: &Value| Breach(promise, format!("{} is left with {}", object.name(), object["status"]));
    let mut breaches = Vec::new();
    breaches.extend(ns.list(OP, "").await.iter().filter(|op| !has_ended(op)).map(|op| breach(EverythingEnds, op)));
    let claims = ns.list(CLAIM, "").await;
    breaches
        .extend(claims.iter().filter(|claim| claim.phase() != "Completed").map(|claim| breach(EverythingEnds, claim)));
    let pool = ns.get(SET, "pool").await;
    if pool["status"]["availableReplicas"] != POOL_SIZE || pool["status"]["replicas"] != POOL_SIZE {
        breaches.push(breach(EverythingEnds, &pool));
    }
    for sandbox in ns.list(SANDBOX, "").await {
        let says = |cause| sandbox["status"]["conditions"].to_string().contains(cause);
        let as_asked = sandbox.is(if sandbox["spec"]["paused"] == true { "SandboxPaused" } else { "Ready" });
        let (promise, kept) = if sandbox.name() == INVALID {
            (ErrorsShow, says("restartPolicy"))
        } else if sandbox.image() == UNPULLABLE {
            (ErrorsShow, as_asked || says(UNPULLABLE))
        } else {
            (EverythingEnds, as_asked)
        };
        let locked = sandbox.label(sandkeeper::api::keys::label::UPGRADE_LOCK).is_some();
        if !kept || locked || sandbox["metadata"]["deletionTimestamp"].is_string() {
            breaches.push(breach(promise, &sandbox));
        }
    }
    breaches
}

/// Walks through the history in the order in which etcd stored it.
pub fn replay(versions: &[Version], deleted_by_users: &HashSet<String>) -> Vec<Breach> {
    let mut replay = Replay { deleted_by_users: deleted_by_users.clone(), ..Replay::default() };
    for version in versions {
        let before = replay.latest.get(version.uid.as_str()).copied();
        match (version.kind, before) {
            ("Sandbox", _) => replay.sandbox(before.unwrap_or(version), version),
            ("Pod", _) => replay.pod(before, version),
            ("SandboxClaim", Some(before)) if before.phase != "Completed" => replay.claim(version),
            _ => {}
        }
        replay.latest.insert(&version.uid, version);
    }
    replay.breaches
}

#[derive(Default)]
struct Replay<'a> {
    deleted_by_users: HashSet<String>,
    /// By UID.
    latest: HashMap<&'a str, &'a Version>,
    /// By name, which a Sandbox shares with its Pod.
    sandboxes: HashMap<&'a str, &'a Version>,
    /// The op that last locked each Sandbox.
    last_lock: HashMap<&'a str, &'a str>,
    /// The Sandboxes that each claim holds.
    taken: HashMap<&'a str, HashSet<&'a str>>,
    /// The Sandboxes that have asked for their present Pod to go.
    asked: HashSet<&'a str>,
    breaches: Vec<Breach>,
}

impl<'a> Replay<'a> {
    fn require(&mut self, holds: bool, promise: Promise, at: &Version, otherwise: &str) {
        if !holds {
            let Version { kind, name, revision, conditions, .. } = at;
            self.breaches
                .push(Breach(promise, format!("{kind} {name} at revision {revision} {otherwise}; {conditions}")));
        }
    }

    fn sandbox(&mut self, before: &'a Version, now: &'a Version) {
        self.require(now.has_unknown_field, UnknownFieldsSurvive, now, "lacks the unknown field");
        self.require(now.phase != "Failed" || before.phase == "Failed", NoUnaskedReplacement, now, "died");
        if now.going && !before.going {
            let allowed = self.deleted_by_users.contains(&now.uid) || before.preparing;
            self.require(allowed, NoUnaskedReplacement, now, "was deleted, but by no user");
        }
        if now.paused || now.going || now.image != before.image {
            self.asked.insert(&now.name);
        }
        self.sandboxes.insert(&now.name, now);
        self.locks(before, now);
        self.claimants(before, now);
    }

    fn locks(&mut self, before: &Version, now: &'a Version) {
        let op = |uid: &str| self.latest.get(uid).copied();
        let holder = now.lock.as_deref().and_then(op);
        let earlier = self.last_lock.get(now.name.as_str()).and_then(|uid| op(uid));
        if now.image != before.image {
            let by_holder = holder.is_some_and(|op| op.image == now.image);
            self.require(by_holder, OneOpAtATime, now, "got an image from an op that does not hold its lock");
        }
        let Some(lock) = &now.lock else { return };
        if let Some(earlier) = earlier.filter(|op| op.uid != *lock && op.phase == "Updating" && !op.going) {
            let busy = before.phase == "Upgrading" || (before.lock.is_some() && !before.observed);
            self.require(!busy, OneOpAtATime, now, &format!("was taken while {} worked on it", earlier.name));
        }
        self.last_lock.insert(&now.name, lock);
    }

    fn claimants(&mut self, before: &Version, now: &'a Version) {
        let kept = before.claimant.is_none() || before.claimant == now.claimant;
        self.require(kept, ExactClaims, now, "changed hands");
        let Some(uid) = now.claimant.as_deref() else { return };
        let taken = self.taken.entry(uid).or_default();
        // One that is discarded while it is being prepared never reached the user.
        if now.going && now.preparing {
            taken.remove(now.uid.as_str());
        } else if taken.insert(&now.uid) {
            let fits = self.latest.get(uid).is_some_and(|claim| taken.len() <= claim.replicas);
            self.require(fits, ExactClaims, now, "is one more than its claim asked for");
        }
    }

    fn claim(&mut self, now: &Version) {
        if now.conditions.contains("Completed=True/AllReplicasClaimed") {
            let taken = self.taken.get(now.uid.as_str()).map_or(0, HashSet::len);
            self.require(
                taken == now.replicas,
                ExactClaims,
                now,
                &format!("completed with {taken} of {}", now.replicas),
            );
        }
    }

    fn pod(&mut self, before: Option<&Version>, now: &'a Version) {
        let Some(before) = before else {
            let sandbox = self.sandboxes.get(now.name.as_str());
            match sandbox.is_some_and(|sandbox| sandbox.paused || sandbox.going || sandbox.image != now.image) {
                true => self.asked.insert(&now.name),
                false => self.asked.remove(now.name.as_str()),
            };
            return;
        };
        // Nothing in the workload changes a Pod in place.
        self.require(now.restarts == before.restarts, NoUnaskedReplacement, now, "was restarted");
        if now.going && !before.going {
            self.require(self.asked.contains(now.name.as_str()), NoUnaskedReplacement, now, "was deleted unasked");
        }
    }
}

/// Panics unless [`replay`] objects to a made-up breach of each kind, so that a pass means something.
pub fn check_the_checker() {
    let object = |kind, name: &str| Version {
        kind,
        name: name.into(),
        uid: format!("{kind}/{name}"),
        has_unknown_field: true,
        ..Version::default()
    };
    let op = |name| Version { phase: "Updating".into(), ..object(OP.1, name) };
    let locked = |by| Version { lock: Some(op(by).uid), phase: "Upgrading".into(), ..object(SANDBOX.1, "s") };
    let claim = |name| Version { replicas: 1, ..object(CLAIM.1, name) };
    let taken = |name, by| Version { claimant: Some(claim(by).uid), ..object(SANDBOX.1, name) };
    let (sandbox, pod) = (object(SANDBOX.1, "s"), object(POD.1, "s"));
    for (promise, history) in [
        (OneOpAtATime, vec![op("a"), op("b"), locked("a"), locked("b")]),
        (OneOpAtATime, vec![op("a"), locked("a"), Version { image: "other".into(), ..locked("a") }]),
        (ExactClaims, vec![claim("a"), claim("b"), taken("s", "a"), taken("s", "b")]),
        (ExactClaims, vec![claim("a"), taken("s", "a"), taken("t", "a")]),
        (NoUnaskedReplacement, vec![sandbox.clone(), pod.clone(), Version { going: true, ..pod }]),
        (NoUnaskedReplacement, vec![sandbox.clone(), Version { going: true, ..sandbox.clone() }]),
        (UnknownFieldsSurvive, vec![Version { has_unknown_field: false, ..sandbox }]),
    ] {
        let found: Vec<_> = replay(&history, &HashSet::new()).iter().map(|breach| breach.0).collect();
        assert_eq!(found, [promise], "in {history:#?}");
    }
}
