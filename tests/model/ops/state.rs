//! The store, one process, a node and a clock.

use sandkeeper::api::keys::finalizer;
use sandkeeper::api::upgrade::Outcome;
use sandkeeper::api::{Kind, Op, Sandbox, Time};
use sandkeeper::fleet::Item;
use sandkeeper::plan::op::{Notes, OpPlanner};
use sandkeeper::plan::sandbox::SandboxPlanner;
use sandkeeper::plan::{self, Action, Answer, Ledger, Patch, Planner, Settings, Step, World};
use serde_json::{Value, json};

use super::{OPS, Rollout, SANDBOXES};
use crate::process::{Cache, Fate, Pending, Worker};
use crate::store::{EPOCH, Id, Reply, Store, key, subject};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Op(usize),
    Sandbox(usize),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State {
    pub store: Store,
    pub cache: Cache,
    op_workers: [Worker<Notes>; 3],
    sandbox_workers: [Worker<()>; 2],
    pub now: Time,
    pub troubles_left: u8,
    pub collided: bool,
    pub asleep_for_good: bool,
}

/// Runs `$body` with `$worker` as the worker of `$actor`, whose type depends on the kind.
macro_rules! with_worker {
    ($actor:expr, [$($state:tt)+], |$worker:ident| $body:expr) => {
        match $actor {
            Actor::Op(index) => { let $worker = $($state)+.op_workers[index]; $body }
            Actor::Sandbox(index) => { let $worker = $($state)+.sandbox_workers[index]; $body }
        }
    };
}

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

impl State {
    /// The Sandboxes run, and the ops have just been created.
    pub fn new(rollout: &Rollout) -> Self {
        let mut store = Store::default();
        for (name, team) in SANDBOXES {
            let sandbox = json!({"metadata": {"labels": {"team": team}}, "spec": {"template": template("app:1")}});
            store.create(Kind::Sandbox, name, sandbox);
        }
        let mut state = Self::started(store, EPOCH.parse().unwrap(), rollout.at_most);
        for actor in [Actor::Sandbox(0), Actor::Sandbox(1)] {
            while state.has_work(actor) {
                state.run(actor, Fate::Answered);
            }
        }
        for (name, image) in OPS.into_iter().zip(rollout.images) {
            let labels = if name == "whole" { json!({}) } else { json!({"team": name}) };
            let hook = json!({"exec": {"command": ["true"]}, "timeoutSeconds": 10});
            let hooks = (rollout.hooks && name == "red").then(|| json!({"preUpgrade": hook, "postUpgrade": hook}));
            let spec = json!({"selector": {"matchLabels": labels}, "patch": template(image), "lifecycle": hooks});
            state.store.create(Kind::Op, name, json!({"metadata": {"finalizers": [finalizer::OP]}, "spec": spec}));
        }
        state.store.unguarded = rollout.unguarded;
        state.crash();
        state
    }

    fn started(store: Store, now: Time, troubles_left: u8) -> Self {
        Self {
            cache: Cache::listed(&store),
            store,
            op_workers: OPS.map(|name| Worker::new(key(name))),
            sandbox_workers: SANDBOXES.map(|(name, _)| Worker::new(key(name))),
            now,
            troubles_left,
            collided: false,
            asleep_for_good: false,
        }
    }

    pub fn crash(&mut self) {
        *self = Self { collided: self.collided, ..Self::started(self.store.clone(), self.now, self.troubles_left) };
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.store.iter().filter_map(|(_, it)| if let Item::Op(op) = &it.item { Some(&**op) } else { None })
    }

    pub fn sandboxes(&self) -> impl Iterator<Item = &Sandbox> {
        self.store.iter().filter_map(|(_, it)| if let Item::Sandbox(it) = &it.item { Some(&**it) } else { None })
    }

    pub fn failing_pods(&self) -> impl Iterator<Item = Id> {
        let is_failing = |item: &Item| matches!(item, Item::Pod(pod) if pod.start_failure().is_some());
        self.store.iter().filter(move |(_, it)| is_failing(&it.item)).map(|(id, _)| id.clone())
    }

    /// Those that may move. Ops that have yet to start decide one at a time, as in the controller.
    pub fn actors(&self) -> impl Iterator<Item = Actor> {
        let takes_turns = |index: usize| {
            self.cache.fleet.ops.get(&self.op_workers[index].key).is_some_and(|op| OpPlanner::takes_turns(op))
        };
        let turn = (0..OPS.len()).find(|index| !self.is_idle(Actor::Op(*index)) && takes_turns(*index));
        let ops = (0..OPS.len()).filter(move |index| turn.is_none_or(|turn| turn == *index || !takes_turns(*index)));
        ops.map(Actor::Op).chain((0..SANDBOXES.len()).map(Actor::Sandbox))
    }

    fn steps(&self, actor: Actor) -> &[Pending] {
        with_worker!(actor, [&self], |worker| &worker.steps)
    }

    pub fn is_idle(&self, actor: Actor) -> bool {
        self.steps(actor).is_empty()
    }

    pub fn has_work(&self, actor: Actor) -> bool {
        !self.is_idle(actor) || {
            let mut trial = self.clone();
            trial.plan(actor);
            !trial.is_idle(actor)
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.cache.stale(&self.store).is_empty() && !self.actors().any(|actor| self.has_work(actor))
    }

    /// Plans until there is something to write or to run, or nothing to do. Reads are answered on the way.
    pub fn plan(&mut self, actor: Actor) {
        let settings = Settings::default();
        loop {
            match actor {
                Actor::Op(index) => self.op_workers[index].plan::<OpPlanner>(&mut self.cache, &settings, self.now),
                Actor::Sandbox(index) => {
                    self.sandbox_workers[index].plan::<SandboxPlanner>(&mut self.cache, &settings, self.now);
                }
            }
            if matches!(self.steps(actor), [only] if only_reports(&only.0)) {
                return self.finish(actor, 0, None);
            }
            let is_read = |step: &Pending| !step.0.action.is_write() && !step.0.action.is_call();
            let only_reads = !self.is_idle(actor) && self.steps(actor).iter().all(is_read);
            while let Some(index) = self.steps(actor).iter().position(is_read) {
                self.read(actor, index);
            }
            if !only_reads {
                return;
            }
        }
    }

    fn read(&mut self, actor: Actor, index: usize) {
        match self.steps(actor)[index].0.action {
            Action::Read { .. } => return self.send(actor, index, Fate::Answered),
            // A list shows no deletion.
            Action::ReadOps { .. } => {
                for (id, _) in self.store.iter().filter(|(id, _)| id.0 == Kind::Op) {
                    self.cache.catch_up(&self.store, id);
                }
            }
            _ => {}
        }
        self.finish(actor, index, Some(Answer::Done));
    }

    /// Carries out one step. A hook takes two turns, its start and its end.
    pub fn run(&mut self, actor: Actor, fate: Fate) {
        if self.is_idle(actor) {
            self.plan(actor);
        }
        let step = self.steps(actor)[0].0.clone();
        if let Some((sandbox, version)) = &step.confirm {
            if self.cache.fleet.runs_hook(sandbox) {
                self.cache.update(|fleet| fleet.set_runs_hook(sandbox, false));
                return self.finish(actor, 0, Some(Answer::Done));
            }
            self.cache.catch_up(&self.store, &(Kind::Sandbox, sandbox.clone()));
            if self.cache.fleet.meta(Kind::Sandbox, sandbox).is_none_or(|stored| stored.version != *version) {
                return self.finish(actor, 0, None);
            } else if step.action.is_call() {
                return self.cache.update(|fleet| fleet.set_runs_hook(sandbox, true));
            }
        }
        self.send(actor, 0, fate);
        // The pass ends, and what it was told goes with it.
        if self.is_idle(actor) {
            with_worker!(actor, [&mut self], |worker| worker.ledger = Ledger::default());
        }
    }

    fn send(&mut self, actor: Actor, index: usize, fate: Fate) {
        let action = &self.steps(actor)[index].0.clone().action;
        let (id, writer) = (subject(action).unwrap(), if let Actor::Op(op) = actor { Some(OPS[op]) } else { None });
        let taken = writer.is_some_and(|writer| id.0 == Kind::Sandbox && self.is_taken_from(&id, writer, action));
        let reply =
            with_worker!(actor, [&mut self], |worker| worker.send(index, fate, &mut self.store, &mut self.cache));
        self.collided |= taken && reply == Some(Reply::Done);
        if let (Action::Create { body, .. }, Some(Reply::Done)) = (action, reply) {
            let pod: Value = body.parse().unwrap();
            self.report(&id, pod["spec"]["containers"][0]["image"].as_str().unwrap());
        }
    }

    /// Whether another op works on the Sandbox: it has the lock, it runs and has started the Sandbox without having
    /// updated it, or the write would change the template under its hook.
    fn is_taken_from(&self, id: &Id, writer: &str, action: &Action) -> bool {
        let Some(Item::Sandbox(sandbox)) = self.store.get(id).map(|it| &it.item) else { return false };
        let unfinished = sandbox.op_record().filter(|it| !matches!(it.outcome, Some(Outcome::Updated(_))));
        let mut others = self.ops().filter(|op| &*op.metadata.name != writer && op.is_updating());
        let is_theirs = |op: &Op| {
            sandbox.lock().as_ref() == Some(&op.metadata.uid)
                || unfinished.as_ref().is_some_and(|it| it.op == op.metadata.uid)
        };
        let gives_template = matches!(action, Action::Edit { patch, .. } if patch.text().contains(r#""template""#));
        others.any(is_theirs) || (gives_template && self.cache.fleet.runs_hook(&id.1))
    }

    fn finish(&mut self, actor: Actor, index: usize, answer: Option<Answer>) {
        with_worker!(actor, [&mut self], |worker| worker.finish(index, answer, &mut self.cache));
    }

    /// The node's word on a Pod, as on one of `image`. Its lag would look like that of the Sandbox's next plan.
    pub fn report(&mut self, pod: &Id, image: &str) {
        let ready = json!({"type": "Ready", "status": if image.starts_with("app") { "True" } else { "False" }});
        let waiting = image.starts_with("bad").then(|| json!([{"state": {"waiting": {"reason": "ErrImagePull"}}}]));
        let status = json!({"phase": "Running", "conditions": [ready], "containerStatuses": waiting});
        self.store.patch(pod, &json!({"status": status}));
        if self.cache.fleet.pods.get(&pod.1).is_some() {
            self.cache.catch_up(&self.store, pod);
        }
    }

    pub fn wait(&mut self) {
        let (fleet, settings) = (&*self.cache.fleet, &Settings::default());
        let world = World { fleet, settings, now: self.now, leading_since: Time::default(), random: &|| 0 };
        let wake = |op| plan::plan::<OpPlanner>(op, world, &Ledger::default(), &mut Notes::default()).wake;
        match self.ops().filter_map(wake).min().filter(|wake| *wake > self.now) {
            Some(wake) => self.now = wake,
            None => self.asleep_for_good = true,
        }
    }
}

/// Whether it is an op's status with no new phase. No promise reads its counters and messages, and each write of them
/// would double the states.
fn only_reports(step: &Step) -> bool {
    matches!(&step.action, Action::Edit { kind: Kind::Op, how: Patch::Status, patch, .. } if !patch.text().contains(r#""phase""#))
}
