//! One run of the service: its fleet, and the control loop cut into moves between which anything can happen.
//!
//! A crash is a new [`Cache::listed`] and new [`Worker`]s.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, Mutex};

use sandkeeper::api::{Key, Kind, Time};
use sandkeeper::fleet::{Fleet, Source};
use sandkeeper::plan::{self, Action, Answer, Ledger, Planner, Settings, Step, World};

use crate::store::{Id, Reply, Store, Stored, fingerprint, subject};

/// The fleet. Each object in it catches up on its own, which allows more disorder than real watches do.
#[derive(Clone, Debug, Default)]
pub struct Cache {
    pub fleet: Arc<Fleet>,
    shown: BTreeMap<Id, Arc<Stored>>,
    print: u64,
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        fingerprint(self) == fingerprint(other)
    }
}

impl Hash for Cache {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.print);
    }
}

impl Cache {
    pub fn listed(store: &Store) -> Self {
        let mut cache = Self::default();
        store.iter().for_each(|(id, _)| cache.catch_up(store, id));
        cache
    }

    /// The objects that differ from the store's.
    pub fn stale(&self, store: &Store) -> Vec<Id> {
        let changed = store.iter().filter(|(id, object)| self.shown.get(id).is_none_or(|it| it.print != object.print));
        let gone = self.shown.keys().filter(|id| store.get(id).is_none());
        changed.map(|(id, _)| id).chain(gone).cloned().collect()
    }

    /// A watch event, a reply or a live read.
    pub fn catch_up(&mut self, store: &Store, id: &Id) {
        let new = store.get(id);
        if self.shown.get(id).map(|old| old.print) == new.map(|new| new.print) {
            return;
        }
        let old = match new {
            Some(new) => self.shown.insert(id.clone(), new.clone()),
            None => self.shown.remove(id),
        };
        self.update(|fleet| {
            let uid = old.as_ref().map(|old| &old.item.meta().uid);
            if let Some(uid) = uid.filter(|uid| new.is_none_or(|new| new.item.meta().uid != **uid)) {
                fleet.remove(id.0, &id.1, uid, Source::Watch);
            }
            new.into_iter().for_each(|new| fleet.apply(new.item.clone(), Source::Watch));
        });
    }

    /// Wake-ups are dropped: any worker may plan at any time.
    pub fn update(&mut self, change: impl FnOnce(&mut Fleet)) {
        let fleet = Arc::make_mut(&mut self.fleet);
        change(fleet);
        fleet.take_wakes().for_each(drop);
        let marks = self.shown.iter().map(|((kind, key), object)| {
            let busy = (*kind == Kind::Sandbox).then(|| (fleet.is_reserved(key), fleet.runs_hook(key)));
            let losses = fleet.claims.get(key).filter(|_| *kind == Kind::Claim).map(|claim| fleet.losses(claim));
            (object.print, busy, losses)
        });
        self.print = fingerprint(marks.collect::<Vec<_>>());
    }
}

/// What becomes of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Answered,
    /// It is carried out, and the reply is lost.
    ReplyLost,
    /// It never arrives, which looks the same to its sender.
    RequestLost,
}

/// A step, hashed once.
#[derive(Clone, Debug)]
pub struct Pending(pub Arc<Step>, u64);

impl PartialEq for Pending {
    fn eq(&self, other: &Self) -> bool {
        fingerprint(self) == fingerprint(other)
    }
}

impl Hash for Pending {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.1);
    }
}

/// The passes over one object.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Worker<N> {
    pub key: Key,
    pub notes: N,
    pub ledger: Ledger,
    /// What is left of the last plan, its status write included. The next plan waits until these are done.
    pub steps: Vec<Pending>,
    /// Leaves the status unwritten, for a kind whose status no promise reads.
    pub mute: bool,
    reserved: Vec<Key>,
}

impl<N: Clone + Default + Hash + Send + 'static> Worker<N> {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            notes: N::default(),
            ledger: Ledger::default(),
            steps: Vec::new(),
            mute: false,
            reserved: Vec::new(),
        }
    }

    /// Makes the next plan, and reserves the Sandboxes that it writes to. Only while `steps` is empty.
    pub fn plan<P: Planner<Notes = N>>(&mut self, cache: &mut Cache, settings: &Settings, now: Time) {
        type Known = HashMap<u64, Box<dyn std::any::Any + Send>>;
        // Many states differ only in what this plan cannot see.
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let input = fingerprint((std::any::type_name::<P>(), &*self, &*cache, now, settings.recovery_window));
        let known = KNOWN.lock().unwrap().get(&input).and_then(|it| it.downcast_ref::<(Self, Cache)>().cloned());
        (*self, *cache) = known.unwrap_or_else(|| {
            self.plan_afresh::<P>(cache, settings, now);
            KNOWN.lock().unwrap().insert(input, Box::new((self.clone(), cache.clone())));
            (self.clone(), cache.clone())
        });
    }

    fn plan_afresh<P: Planner<Notes = N>>(&mut self, cache: &mut Cache, settings: &Settings, now: Time) {
        let fleet = &*cache.fleet;
        let Some(object) = P::find(fleet, &self.key) else { return };
        // The same in every plan, or no two states would be equal.
        let counter = Cell::new(0);
        let random = || counter.replace(counter.get() + 1);
        let world = World { fleet, settings, now, leading_since: Time::default(), random: &random };
        let mut plan = plan::plan::<P>(object, world, &self.ledger, &mut self.notes);
        if plan.steps.is_empty() && plan.status != object.status && !self.mute {
            plan.steps.push(Step::status(object, &plan.status));
        } else if plan.steps.is_empty() {
            self.ledger.close(Some(&plan.withheld));
        }
        let written = plan.steps.iter().filter_map(|step| step.action.sandbox());
        self.reserved = written.filter(|sandbox| !fleet.is_reserved(sandbox)).cloned().collect();
        self.steps = plan
            .steps
            .into_iter()
            .map(|step| (fingerprint(&step), step))
            .map(|it| Pending(it.1.into(), it.0))
            .collect();
        if !self.reserved.is_empty() {
            cache.update(|fleet| self.reserved.iter().for_each(|sandbox| fleet.reserve(sandbox.clone())));
        }
    }

    /// Sends the write or the read at `index`. A write without a reply stays, to be sent again. A step's `confirm` is
    /// the caller's to check, as a move of its own.
    pub fn send(&mut self, index: usize, fate: Fate, store: &mut Store, cache: &mut Cache) -> Option<Reply> {
        let step = self.steps[index].0.clone();
        let id = subject(&step.action).expect("a write or a read");
        let reply = (step.action.is_write() && fate != Fate::RequestLost).then(|| store.write(&step.action));
        if fate == Fate::Answered {
            // The reply shows the object, and after a refusal a live read does.
            cache.catch_up(store, &id);
            let found = || store.get(&id).map_or(Answer::Missing, |object| Answer::Found((&object.json).into()));
            self.finish(index, matches!(step.action, Action::Read { .. }).then(found), cache);
        }
        reply
    }

    /// Ends the step at `index`, with its answer if a plan reads one.
    pub fn finish(&mut self, index: usize, answer: Option<Answer>, cache: &mut Cache) {
        let Pending(step, _) = self.steps.remove(index);
        answer.into_iter().for_each(|answer| self.ledger.answered(&step, answer));
        if self.steps.is_empty() && !self.reserved.is_empty() {
            cache.update(|fleet| self.reserved.drain(..).for_each(|sandbox| fleet.release(&sandbox)));
        }
    }
}
