//! A fleet with one pool, for the tests of pools, claims and updates in place.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::PoolPlanner;
use crate::api::{API_VERSION, Key, Kind, Sandbox, SandboxSetStatus, Spec, Time};
use crate::fleet::{Fleet, Item, Source};
use crate::kubernetes::strategic_merge;
use crate::plan::{self, Action, Ledger, Patch, Plan, Planner, Settings, Status, Step, World};

#[derive(Default)]
pub struct Scene {
    pub fleet: Fleet,
    pub settings: Settings,
    pub now: Time,
    pub ledger: Ledger,
    pub pool_notes: super::Notes,
    stored: BTreeMap<(Kind, String), Value>,
    counter: Cell<u64>,
}

pub fn key(name: &str) -> Key {
    Key::new("team", name)
}

pub fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let time = Time::default();
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
}

/// The patch that makes a Sandbox ready.
pub fn ready() -> Value {
    let conditions = [condition("Ready", "True", "PodReady", "")];
    json!({"status": {"phase": "Running", "conditions": conditions, "podInfo": {"podIP": "10.0.0.1"}}})
}

impl Scene {
    /// With SandboxSet `pool`, whose members are all ready. `spec` is merged over an inline template of `app:1`.
    pub fn with_pool(replicas: usize, spec: Value) -> Self {
        let mut scene = Self { now: Time::from_seconds(1_000_000), ..Self::default() };
        scene.put(Kind::Template, "base", json!({"spec": {"template": template("app:1")}}));
        scene.put(Kind::Set, "pool", json!({"spec": {"replicas": replicas, "template": template("app:1")}}));
        scene.put(Kind::Set, "pool", json!({"spec": spec}));
        scene.run_pool();
        scene.start_members();
        scene.run_pool();
        scene
    }

    /// Creates the object, or merges `patch` into it.
    pub fn put(&mut self, kind: Kind, name: &str, patch: Value) {
        let version = self.counter.replace(self.counter.get() + 1) + 1;
        let meta =
            json!({"name": name, "namespace": "team", "uid": format!("uid-{version}"), "creationTimestamp": self.now});
        let new = || json!({"apiVersion": API_VERSION, "metadata": meta});
        let object = self.stored.entry((kind, name.to_owned())).or_insert_with(new);
        let (spec, generation) = (object["spec"].clone(), object["metadata"]["generation"].as_i64().unwrap_or(0));
        json_patch::merge(object, &patch);
        object["metadata"]["generation"] = json!(generation + i64::from(spec != object["spec"]));
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        self.fleet.apply(Item::decode(kind, &object.to_string()).unwrap().unwrap(), Source::Watch);
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        let object = self.stored.remove(&(kind, name.to_owned())).unwrap();
        self.fleet.remove(kind, &key(name), &object["metadata"]["uid"].as_str().unwrap().into(), Source::Watch);
    }

    pub fn json(&self, kind: Kind, name: &str) -> &Value {
        &self.stored[&(kind, name.to_owned())]
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now = self.now + SignedDuration::from_secs(seconds);
    }

    pub fn sandboxes(&self, fits: impl Fn(&Sandbox) -> bool) -> Vec<String> {
        self.fleet.sandboxes.iter().filter(|it| fits(it)).map(|it| it.metadata.name.to_string()).collect()
    }

    pub fn members(&self) -> Vec<String> {
        self.sandboxes(|sandbox| sandbox.pool().is_some())
    }

    pub fn start_members(&mut self) {
        for name in self.sandboxes(|sandbox| sandbox.pool().is_some() && sandbox.status.phase.is_none()) {
            self.put(Kind::Sandbox, &name, ready());
        }
    }

    pub fn plan<P: Planner>(&self, name: &str, notes: &mut P::Notes) -> Plan<Status<P>> {
        let random = || u128::from(self.counter.replace(self.counter.get() + 1));
        let (fleet, settings) = (&self.fleet, &self.settings);
        let world = World { fleet, settings, now: self.now, leading_since: Time::default(), random: &random };
        plan::plan::<P>(P::find(fleet, &key(name)).unwrap(), world, &self.ledger, notes)
    }

    pub fn carry_out(&mut self, step: &Step) {
        match &step.action {
            Action::Edit { kind, key, how: Patch::Pod | Patch::Resize, patch, .. } => {
                let merged = strategic_merge(self.json(*kind, &key.name), &patch.parse().unwrap()).unwrap();
                self.put(*kind, &key.name, merged);
            }
            Action::Create { kind, key, body } | Action::Edit { kind, key, patch: body, .. } => {
                self.put(*kind, &key.name, body.parse().unwrap());
            }
            Action::Delete { kind, key, .. } => self.remove(*kind, &key.name),
            other => panic!("{other:?} is no write"),
        }
    }

    /// Plans and writes until nothing is left to do. Returns each plan's steps, and the last plan.
    pub fn run<P: Planner>(&mut self, name: &str, notes: &mut P::Notes) -> (Vec<Vec<Step>>, Plan<Status<P>>) {
        let mut waves = Vec::new();
        for _ in 0..1000 {
            let plan = self.plan::<P>(name, notes);
            let Some(object) = P::find(&self.fleet, &key(name)).cloned() else { break };
            if !plan.steps.is_empty() {
                plan.steps.iter().for_each(|step| self.carry_out(step));
                waves.push(plan.steps.clone());
            } else if plan.status != object.status {
                self.carry_out(&Step::status(&object, &plan.status));
                continue;
            }
            if plan.steps.is_empty() || self.fleet.meta(P::Spec::KIND, &key(name)).is_none() {
                return (waves, plan);
            }
        }
        panic!("{name} never comes to rest");
    }

    /// Like [`Self::run`], and the status is the one after any coalescing.
    pub fn run_pool(&mut self) -> (Vec<Vec<Step>>, SandboxSetStatus) {
        let mut notes = std::mem::take(&mut self.pool_notes);
        let (waves, _) = self.run::<PoolPlanner>("pool", &mut notes);
        let now = self.now;
        self.pass(5);
        let status = self.plan::<PoolPlanner>("pool", &mut notes.clone()).status;
        (self.now, self.pool_notes) = (now, notes);
        (waves, status)
    }

    /// The objects of a kind that were woken since the last call, each once.
    pub fn woken(&mut self, kind: Kind) -> Vec<String> {
        let mut names = Vec::new();
        for wake in self.fleet.take_wakes().filter(|wake| wake.kind == kind) {
            if !names.contains(&wake.key.name.to_string()) {
                names.push(wake.key.name.to_string());
            }
        }
        names
    }
}
