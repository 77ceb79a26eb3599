//! Sandbox `box`, with an API server, a kubelet and a runtime that do as a test tells them.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::SandboxPlanner;
use crate::api::{Condition, ConditionType, Kind, Reason, Sandbox, SandboxStatus};
use crate::fleet::Pod;
use crate::plan::pool::scene::{self as pool, key};
pub use crate::plan::pool::scene::{condition, template};
use crate::plan::{Action, Answer, Event, Ledger, Signal, Step};

pub const NAME: &str = "box";

#[derive(Default)]
pub struct Scene {
    inner: pool::Scene,
    /// Objects of the kinds that the fleet does not hold.
    pub unwatched: BTreeMap<(Kind, String), Value>,
    /// By how a step's name begins: its answer, or the cause of its failure. Such a step is not carried out.
    pub replies: BTreeMap<&'static str, Result<Answer, &'static str>>,
    /// Each step that was tried, with the status that was stored at the time.
    pub tried: Vec<(Step, SandboxStatus)>,
    /// Each status that was written.
    pub statuses: Vec<SandboxStatus>,
    pub events: Vec<Event>,
}

impl Deref for Scene {
    type Target = pool::Scene;

    fn deref(&self) -> &pool::Scene {
        &self.inner
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut pool::Scene {
        &mut self.inner
    }
}

impl Scene {
    /// Before its first pass. `patch` is merged over a Sandbox that runs `app:1`.
    pub fn new(patch: Value) -> Self {
        let mut scene = Self::default();
        scene.pass(1_000_000);
        scene.change(json!({"spec": {"template": template("app:1")}}));
        scene.change(patch);
        scene
    }

    /// Ready, with nothing in its records.
    pub fn running(patch: Value) -> Self {
        let mut scene = Self::new(patch);
        scene.start();
        scene
    }

    /// Brings the first Pod up, and clears the records.
    pub fn start(&mut self) {
        self.settle();
        self.start_pod();
        assert!(self.sandbox().is_ready(), "{:?}", self.sandbox().status);
        (self.tried, self.statuses, self.events) = Default::default();
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.fleet.sandboxes.get(&key(NAME)).expect("the Sandbox exists")
    }

    pub fn exists(&self) -> bool {
        self.fleet.sandboxes.get(&key(NAME)).is_some()
    }

    pub fn pod(&self) -> Option<Pod> {
        self.fleet.pods.get(&key(NAME)).map(|pod| Pod::clone(pod))
    }

    pub fn phase(&self) -> &str {
        self.sandbox().status.phase.as_ref().map_or("", |phase| phase.as_str())
    }

    pub fn condition(&self, r#type: ConditionType) -> Option<&Condition> {
        self.sandbox().status.conditions.get(r#type)
    }

    /// The condition has this reason, and `text` in its message.
    #[track_caller]
    pub fn assert_says(&self, r#type: ConditionType, reason: Reason, text: &str) {
        let fits = self.condition(r#type).is_some_and(|it| it.reason == reason && it.message.contains(text));
        assert!(fits, "no {reason} with {text:?} in {:#?}", self.sandbox().status);
    }

    /// The steps tried so far whose name begins so.
    pub fn steps(&self, what: &str) -> Vec<&Step> {
        self.tried.iter().map(|(step, _)| step).filter(|step| step.id.what.starts_with(what)).collect()
    }

    /// Patches the Sandbox, with no pass.
    pub fn change(&mut self, patch: Value) {
        self.put(Kind::Sandbox, NAME, patch);
    }

    pub fn edit(&mut self, patch: Value) {
        self.change(patch);
        self.settle();
    }

    pub fn wait(&mut self, seconds: i64) {
        self.pass(seconds);
        self.settle();
    }

    /// The kubelet patches the Pod's status.
    pub fn report(&mut self, status: Value) {
        assert!(self.pod().is_some(), "there is no Pod: {:#?}", self.sandbox().status);
        self.put(Kind::Pod, NAME, json!({"status": status}));
        self.settle();
    }

    /// The Pod becomes ready, at an address that no other has had.
    pub fn start_pod(&mut self) {
        self.run_container(0);
    }

    pub fn run_container(&mut self, restarts: i32) {
        let (pod, started) = (self.json(Kind::Pod, NAME), json!({"running": {"startedAt": self.now}}));
        let address = pod["metadata"]["uid"].as_str().unwrap().replace("uid-", "10.0.0.");
        let image = &pod["spec"]["containers"][0]["image"];
        let main =
            json!({"name": "main", "image": image, "imageID": image, "restartCount": restarts, "state": started});
        let ready = json!({"type": "Ready", "status": "True"});
        self.report(json!({"phase": "Running", "podIP": address, "conditions": [ready], "containerStatuses": [main]}));
    }

    /// The container waits for `reason`, in a Pod of this phase.
    pub fn block_pod(&mut self, phase: &str, reason: &str) {
        let main = json!({"name": "main", "state": {"waiting": {"reason": reason, "message": format!("in {reason}")}}});
        let unready = json!({"type": "Ready", "status": "False"});
        self.report(json!({"phase": phase, "conditions": [unready], "containerStatuses": [main]}));
    }

    /// A deleted Pod lingers until this.
    pub fn stop_pod(&mut self) {
        assert!(self.pod().is_some_and(|pod| pod.metadata.is_deleting()), "{:#?}", self.sandbox().status);
        self.remove(Kind::Pod, NAME);
        self.settle();
    }

    /// Loses all that the controller held in memory.
    pub fn restart_controller(&mut self) {
        self.ledger = Ledger::default();
        self.settle();
    }

    /// Runs one pass to its end.
    pub fn settle(&mut self) {
        let rests = (0..100).any(|_| !self.advance());
        assert!(rests, "it never comes to rest: {:#?}", self.tried.last());
    }

    /// Carries out one plan's steps, or stores its status. Returns false once there is nothing to do.
    pub fn advance(&mut self) -> bool {
        let Some(before) = self.exists().then(|| self.sandbox().clone()) else { return false };
        let plan = self.plan::<SandboxPlanner>(NAME, &mut ());
        if !plan.steps.is_empty() {
            plan.steps.into_iter().for_each(|step| self.attempt(step, &before.status));
        } else if plan.status != before.status {
            self.carry_out(&Step::status(&before, &plan.status));
            self.statuses.push(plan.status);
            self.send(plan.signals);
        } else {
            self.ledger.close(Some(&plan.withheld));
            return false;
        }
        if self.exists() && self.sandbox().metadata.generation != before.metadata.generation {
            self.ledger.forget_failures();
        }
        true
    }

    fn attempt(&mut self, step: Step, stored: &SandboxStatus) {
        let told = self.replies.iter().find(|(what, _)| step.id.what.starts_with(**what)).map(|(_, it)| it.clone());
        let now = self.now;
        match told.unwrap_or_else(|| Ok(self.answer(&step))) {
            Ok(answer) => {
                self.send(step.on_success.clone());
                self.ledger.answered(&step, answer);
            }
            Err(cause) => self.ledger.failed(&step.id, cause.into(), false, now),
        }
        self.tried.push((step, stored.clone()));
    }

    fn answer(&mut self, step: &Step) -> Answer {
        let (now, found) = (self.now, |object: &Value| Answer::Found(object.into()));
        match &step.action {
            Action::Read { kind, key } => {
                return self.unwatched.get(&(*kind, key.name.to_string())).map_or(Answer::Missing, found);
            }
            Action::List { kind, .. } => {
                let items = self.unwatched.iter().filter(|((of, _), _)| of == kind).map(|(_, object)| object);
                return found(&json!({"items": Vec::from_iter(items)}));
            }
            Action::Create { kind, key, body } => {
                let slot = (*kind, key.name.to_string());
                match self.unwatched.get(&slot) {
                    Some(existing) => return found(existing),
                    None if *kind == Kind::Pod => self.carry_out(step),
                    None => drop(self.unwatched.insert(slot, body.parse().unwrap())),
                }
            }
            Action::Delete { kind: Kind::Pod, .. } => {
                self.put(Kind::Pod, NAME, json!({"metadata": {"deletionTimestamp": now}}));
            }
            Action::Delete { kind: Kind::Checkpoint, key, .. } => {
                self.unwatched.remove(&(Kind::Checkpoint, key.name.to_string()));
            }
            action if action.is_write() => self.carry_out(step),
            _ => {}
        }
        Answer::Done
    }

    fn send(&mut self, signals: Vec<Signal>) {
        self.events.extend(signals.into_iter().filter_map(|signal| match signal {
            Signal::Event(event) => Some(event),
            _ => None,
        }));
    }
}
