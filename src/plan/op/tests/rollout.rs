//! The control loop and a node, in small: time passes only from one wake-up to the next.
//!
//! An image called `bad:*` cannot be pulled, `slow:*` never gets ready and `huge:*` is never scheduled. A hook called
//! `fail` runs and fails, and `unreachable` is not reached.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use jiff::SignedDuration;

use super::*;
use crate::api::{Conditions, Op, Sandbox, Spec, Time};
use crate::fleet::Pod;
use crate::plan::op::{Notes, OpPlanner};
use crate::plan::pool::scene::{Scene, condition, key};
use crate::plan::sandbox::SandboxPlanner;
use crate::plan::{self, Action, Answer, Event, Ledger, Planner, Signal, Step, World};

#[derive(Default)]
pub struct Rollout {
    scene: Scene,
    leading_since: Time,
    notes: BTreeMap<String, Notes>,
    ledgers: BTreeMap<(Kind, String), Ledger>,
    wakes: BTreeMap<(Kind, String), Option<Time>>,
    /// Steps whose name has this in it are refused.
    pub refused: Option<&'static str>,
    /// Each step that was tried, status writes included.
    pub steps: Vec<Step>,
    /// Each hook that was tried, as `COMMAND in IMAGE`.
    pub hooks: Vec<String>,
    events: Vec<Event>,
}

impl Deref for Rollout {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl DerefMut for Rollout {
    fn deref_mut(&mut self) -> &mut Scene {
        &mut self.scene
    }
}

pub fn hook(command: &str) -> Value {
    if command.is_empty() { Value::Null } else { json!({"exec": {"command": [command]}, "timeoutSeconds": 10}) }
}

fn pod_status(image: &str) -> Value {
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}}]);
    let (phase, condition, containers) = match image.split(':').next() {
        Some("bad") => ("Pending", condition("Ready", "False", "", ""), waiting),
        Some("slow") => ("Running", condition("Ready", "False", "", ""), json!([])),
        Some("huge") => ("Pending", condition("PodScheduled", "False", "Unschedulable", "no room"), json!([])),
        _ => ("Running", condition("Ready", "True", "", ""), json!([])),
    };
    json!({"phase": phase, "conditions": [condition], "containerStatuses": containers})
}

impl Rollout {
    /// With a running Sandbox of `app:1` for each name.
    pub fn of(names: &[&str]) -> Self {
        let mut this = Self::default();
        this.pass(1_000_000);
        names.iter().for_each(|name| this.put(Kind::Sandbox, name, json!({"spec": {"template": template("app:1")}})));
        this.settle();
        (this.steps, this.events) = Default::default();
        this
    }

    /// Stores an op that moves every Sandbox to `image`, unless `patches` say otherwise.
    pub fn create(&mut self, name: &str, image: &str, patches: &[Value]) {
        let mut op = json!({"spec": {"selector": {}, "patch": template(image)}});
        patches.iter().for_each(|patch| json_patch::merge(&mut op, patch));
        self.put(Kind::Op, name, op);
    }

    pub fn start(&mut self, name: &str, image: &str, patches: &[Value]) {
        self.create(name, image, patches);
        self.settle();
    }

    pub fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        self.put(kind, name, patch);
        self.settle();
    }

    pub fn delete_op(&mut self, name: &str) {
        let now = self.now;
        self.edit(Kind::Op, name, json!({"metadata": {"deletionTimestamp": now}}));
        assert!(self.fleet.ops.get(&key(name)).is_none(), "{name} keeps its finalizer");
    }

    /// From now on the Pod behaves as one of `image`.
    pub fn behave(&mut self, pod: &str, image: &str) {
        self.edit(Kind::Pod, pod, json!({"status": pod_status(image)}));
    }

    pub fn heal(&mut self, pod: &str) {
        self.behave(pod, "app");
    }

    /// Forgets all that is not stored, after an outage of `seconds`.
    pub fn restart(&mut self, seconds: i64) {
        self.pass(seconds);
        (self.leading_since, self.notes, self.ledgers) = (self.now, BTreeMap::new(), BTreeMap::new());
        self.settle();
    }

    /// Nothing runs in this time unless it asked to be woken.
    pub fn wait(&mut self, seconds: i64) {
        let end = self.now + SignedDuration::from_secs(seconds);
        while let Some(wake) = self.wakes.values().flatten().min().copied().filter(|wake| *wake <= end) {
            assert!(wake > self.now, "a wake-up in the past would spin");
            self.now = wake;
            self.settle();
        }
        self.now = end;
    }

    pub fn settle(&mut self) {
        for _ in 0..200 {
            let before = self.steps.len();
            self.wakes.clear();
            let ops: Vec<_> = self.fleet.ops.iter().map(|op| op.metadata.name.to_string()).collect();
            ops.iter().for_each(|name| self.run_op(name));
            self.sandboxes(|_| true).iter().for_each(|name| self.run_sandbox(name));
            if !self.steps[before..].iter().any(|step| step.action.is_write()) {
                return;
            }
        }
        panic!("never at rest: {:?}", self.steps.last());
    }

    pub fn run_op(&mut self, name: &str) {
        let mut notes = self.notes.remove(name).unwrap_or_default();
        while self.round::<OpPlanner>(name, &mut notes) {}
        self.notes.insert(name.into(), notes);
    }

    /// A plan whose status is never stored.
    pub fn plan_op_in_vain(&mut self, name: &str) {
        self.scene.plan::<OpPlanner>(name, self.notes.get_mut(name).unwrap());
    }

    pub fn run_sandbox(&mut self, name: &str) {
        while self.step_sandbox(name) {}
    }

    /// One plan and its steps. Returns whether there were any.
    pub fn step_sandbox(&mut self, name: &str) -> bool {
        self.round::<SandboxPlanner>(name, &mut ())
    }

    fn round<P: Planner>(&mut self, name: &str, notes: &mut P::Notes) -> bool {
        assert!(self.steps.len() < 5000, "never at rest: {:?}", self.steps.last());
        let Some(object) = P::find(&self.fleet, &key(name)).cloned() else { return false };
        let id = (P::Spec::KIND, name.to_owned());
        let mut ledger = self.ledgers.remove(&id).unwrap_or_default();
        let (fleet, settings) = (&self.fleet, &self.settings);
        let world = World { fleet, settings, now: self.now, leading_since: self.leading_since, random: &|| 0 };
        let mut plan = plan::plan::<P>(&object, world, &ledger, notes);
        if plan.steps.is_empty() && plan.status != object.status {
            plan.steps.push(Step { on_success: plan.signals, ..Step::status(&object, &plan.status) });
        } else if plan.steps.is_empty() {
            ledger.close(Some(&plan.withheld));
            self.wakes.insert(id.clone(), plan.wake);
        }
        plan.steps.iter().for_each(|step| self.try_step(step, &mut ledger));
        self.ledgers.insert(id, ledger);
        !plan.steps.is_empty()
    }

    fn try_step(&mut self, step: &Step, ledger: &mut Ledger) {
        self.steps.push(step.clone());
        let refused = self.refused.is_some_and(|part| step.id.what.contains(part));
        match if refused { Err("forbidden") } else { self.answer(step) } {
            Err(cause) => ledger.failed(&step.id, cause.into(), false, self.now),
            Ok(answer) => {
                let event =
                    |signal: &Signal| if let Signal::Event(event) = signal { Some(event.clone()) } else { None };
                self.events.extend(step.on_success.iter().filter_map(event));
                ledger.answered(step, answer);
            }
        }
    }

    fn answer(&mut self, step: &Step) -> Result<Answer, &'static str> {
        match &step.action {
            Action::ReadOps { .. } | Action::CheckTemplate { .. } | Action::Init { .. } => {}
            Action::Read { .. } => return Ok(Answer::Missing),
            Action::Hook { target, command, .. } => {
                self.hooks.push(format!("{} in {}", command[0], self.image(&target.pod)));
                match &*command[0] {
                    "fail" => return Ok(Answer::Refused("stderr: no space".into())),
                    "unreachable" => return Err("connection refused"),
                    _ => {}
                }
            }
            Action::Create { kind: Kind::Pod, key, .. } => {
                self.carry_out(step);
                let (mut status, address) = (pod_status(&self.image(&key.name)), self.steps.len());
                status["podIP"] = json!(format!("10.0.0.{address}"));
                self.put(Kind::Pod, &key.name, json!({"status": status}));
            }
            Action::Edit { kind, key, .. } => {
                self.carry_out(step);
                if self.fleet.meta(*kind, key).is_some_and(|meta| meta.is_deleting() && meta.finalizers.is_empty()) {
                    self.remove(*kind, &key.name);
                }
            }
            _ => self.carry_out(step),
        }
        Ok(Answer::Done)
    }

    pub fn op(&self, name: &str) -> &Op {
        self.fleet.ops.get(&key(name)).unwrap()
    }

    pub fn sandbox(&self, name: &str) -> &Sandbox {
        self.fleet.sandboxes.get(&key(name)).unwrap()
    }

    pub fn pod(&self, name: &str) -> Option<Pod> {
        self.fleet.pods.get(&key(name)).map(|pod| Pod::clone(pod))
    }

    /// What the Pod runs, or nothing.
    pub fn image(&self, pod: &str) -> String {
        self.pod(pod).map(|pod| pod.containers.regular[0].image.to_string()).unwrap_or_default()
    }

    /// An op's phase, and its counts: all, updated, updating, failed.
    pub fn tally(&self, op: &str) -> (OpPhase, [i32; 4]) {
        let status = &self.op(op).status;
        let counts = [status.replicas, status.updated_replicas, status.updating_replicas, status.failed_replicas];
        (status.phase.clone().unwrap(), counts)
    }

    /// A condition of an op or a Sandbox, as `REASON: MESSAGE`.
    pub fn says(&self, name: &str, r#type: ConditionType) -> String {
        let conditions: &Conditions = match self.fleet.ops.get(&key(name)) {
            Some(op) => &op.status.conditions,
            None => &self.sandbox(name).status.conditions,
        };
        conditions.get(r#type).map(|it| format!("{}: {}", it.reason, it.message)).unwrap_or_default()
    }

    pub fn events(&self, reason: EventReason) -> Vec<&str> {
        self.events.iter().filter(|event| event.reason == reason).map(|event| &*event.message).collect()
    }

    pub fn tries(&self, what: &str) -> usize {
        self.steps.iter().filter(|step| step.id.what.contains(what)).count()
    }

    /// Whatever on a Sandbox would change how a later edit or op is treated.
    pub fn marks(&self, name: &str) -> Vec<&'static str> {
        let sandbox = self.sandbox(name);
        let marks = [
            ("lock", sandbox.lock().is_some()),
            ("failed", sandbox.metadata.labels.contains(label::UPGRADE_FAILED)),
            ("trigger", sandbox.has_resume_trigger()),
            ("policy", sandbox.spec.upgrade_policy.is_some()),
        ];
        marks.into_iter().filter_map(|(mark, present)| present.then_some(mark)).collect()
    }
}
