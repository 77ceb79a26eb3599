//! The one loop that every kind shares: snapshot, plan, carry out, write status.
//!
//! The status is written also when a step failed. The step's error is then the one that is retried, and a failed
//! status write is logged beside it.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::carry::Outcome;
use super::queue::Queue;
use super::{Shared, now};
use crate::api::{Key, Kind, Object, Spec, Time, Uid, Version};
use crate::fleet::{Fleet, Priority};
use crate::plan::{self, Answer, Ledger, Plan, Planner, Status, Step, Subject, World};

/// A pass that still has work after this many plans goes to the back of the queue.
const MAX_ROUNDS: usize = 24;
const STEPS_AT_ONCE: usize = 64;
/// A long pass shows its progress this often.
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

/// What is remembered of one object between passes.
pub(super) struct Memory<P: Planner> {
    uid: Uid,
    generation: i64,
    ledger: Ledger,
    notes: P::Notes,
    /// Passes in a row that could not finish.
    pub setbacks: u32,
}

impl<P: Planner> Default for Memory<P> {
    fn default() -> Self {
        Self { uid: Uid::default(), generation: 0, ledger: Ledger::default(), notes: P::Notes::default(), setbacks: 0 }
    }
}

impl<P: Planner> Memory<P> {
    pub fn is_empty(&self) -> bool {
        self.setbacks == 0 && self.ledger.is_empty() && self.notes == P::Notes::default()
    }

    fn follow(&mut self, object: &Object<P::Spec>) {
        if self.uid != object.metadata.uid {
            *self = Self { uid: object.metadata.uid.clone(), setbacks: self.setbacks, ..Self::default() };
        } else if self.generation != object.metadata.generation {
            self.ledger.forget_failures();
        }
        self.generation = object.metadata.generation;
    }
}

pub(super) enum Ending {
    /// The status is stored. `failing` says that a step waits for its retry.
    Settled { wake: Option<Time>, failing: bool },
    /// There is more to do at once.
    Yielded,
    /// The status could not be stored, or a write's fate is unknown. `wake` is when the plan wanted to be woken.
    SetBack { wake: Option<Time> },
}

/// A plan, and its hold on the Sandboxes that it writes to.
struct Snapshot<'a, P: Planner> {
    shared: &'a Shared,
    object: Arc<Object<P::Spec>>,
    plan: Plan<Status<P>>,
    reserved: Vec<Key>,
}

impl<P: Planner> Drop for Snapshot<'_, P> {
    fn drop(&mut self) {
        if !self.reserved.is_empty() {
            self.shared.cluster.update(|fleet| self.reserved.iter().for_each(|sandbox| fleet.release(sandbox)));
        }
    }
}

pub(super) struct Pass<'a, P: Planner> {
    pub shared: &'a Shared,
    pub queue: &'a Queue,
    pub key: &'a Key,
    pub memory: &'a mut Memory<P>,
    pub priority: Priority,
}

impl<'a, P: Planner> Pass<'a, P> {
    pub async fn run(&mut self) -> Ending {
        let standing = |fleet: &Fleet| P::find(fleet, self.key).map(|it| (P::takes_turns(it), P::priority(fleet, it)));
        let takes_turns;
        (takes_turns, self.priority) = self.shared.cluster.read(standing).unwrap_or((false, self.priority));
        let _turn = if takes_turns { Some(self.shared.turn(&self.key.namespace).lock().await) } else { None };
        let ending = self.rounds(takes_turns).await;
        if !matches!(ending, Ending::Settled { .. }) {
            self.memory.ledger.close(None);
        }
        ending
    }

    async fn rounds(&mut self, has_turn: bool) -> Ending {
        let (mut published, mut confirmed, mut just_done) = (Instant::now(), None, Vec::new());
        for _ in 0..MAX_ROUNDS {
            // A completed claim must not keep a worker from the next one.
            let can_wait = self.priority != Priority::Claim && P::Spec::KIND != Kind::Claim;
            if can_wait && self.shared.cluster.give_way().await {
                (confirmed, published) = (None, Instant::now());
            }
            if !self.settle().await {
                return Ending::SetBack { wake: None };
            }
            let Some(mut snapshot) = self.snapshot() else {
                *self.memory = Memory::default();
                return Ending::Settled { wake: None, failing: false };
            };
            if P::takes_turns(&snapshot.object) != has_turn {
                return Ending::Yielded;
            }
            let Snapshot { object, plan, .. } = &mut snapshot;
            let changed = plan.status != object.status;
            if changed && (plan.steps.is_empty() || published.elapsed() > PUBLISH_EVERY) {
                published = Instant::now();
                match self.publish(object, plan).await {
                    Ok(version) => confirmed = version,
                    Err(()) if plan.steps.is_empty() => return Ending::SetBack { wake: plan.wake },
                    Err(()) => {}
                }
            } else if plan.steps.is_empty() {
                self.memory.ledger.close(Some(&plan.withheld));
                return Ending::Settled { wake: plan.wake, failing: !plan.withheld.is_empty() };
            } else {
                let steps = std::mem::take(&mut plan.steps);
                just_done = self.carry_out(&Subject::of(object), steps, confirmed.take(), &just_done).await;
            }
        }
        Ending::Yielded
    }

    /// Plans under the fleet's lock, so that two plans never count on one Sandbox.
    fn snapshot(&mut self) -> Option<Snapshot<'a, P>> {
        let shared = self.shared;
        shared.cluster.update(|fleet| {
            let object = P::find(fleet, self.key)?.clone();
            self.memory.follow(&object);
            self.priority = P::priority(fleet, &object);
            let (settings, leading_since) = (&shared.settings, shared.leading_since);
            let world = World { fleet, settings, now: now(), leading_since, random: &super::random };
            let plan = plan::plan::<P>(&object, world, &self.memory.ledger, &mut self.memory.notes);
            // Wake-ups are sent under this lock too, so a fresh pass would come to the same end.
            if plan.steps.is_empty() && plan.status == object.status && !plan.recalls {
                self.queue.caught_up(self.key);
            }
            let written = plan.steps.iter().filter_map(|step| step.action.sandbox());
            let reserved: Vec<_> = written.filter(|sandbox| !fleet.is_reserved(sandbox)).cloned().collect();
            reserved.iter().for_each(|sandbox| fleet.reserve(sandbox.clone()));
            Some(Snapshot { shared, object, plan, reserved })
        })
    }

    /// Returns the writes that went through.
    async fn carry_out(
        &mut self,
        subject: &Subject,
        steps: Vec<Step>,
        confirmed: Option<Version>,
        just_done: &[Step],
    ) -> Vec<Step> {
        let (shared, priority) = (self.shared, self.priority);
        let carry = |step: Step| async move {
            // Planned again unchanged, it did nothing, and we would send it without end.
            let outcome = if just_done.contains(&step) {
                let cause = "the API server accepted the write, but it had no effect; a webhook may be undoing it";
                Outcome::Failed { cause: cause.into(), permanent: false }
            } else {
                shared.carry_out(&step, priority, confirmed).await
            };
            (step, outcome)
        };
        let mut outcomes: Vec<_> = stream::iter(steps).map(carry).buffer_unordered(STEPS_AT_ONCE).collect().await;
        // Among steps that share a name, a failure outweighs a success.
        outcomes.sort_by_key(|(_, outcome)| !matches!(outcome, Outcome::Done(..)));
        outcomes.into_iter().filter_map(|(step, outcome)| self.record(Some(subject), step, outcome)).collect()
    }

    /// Returns the step if it is a write that went through.
    fn record(&mut self, subject: Option<&Subject>, step: Step, outcome: Outcome) -> Option<Step> {
        let (kind, ledger) = (P::Spec::KIND, &mut self.memory.ledger);
        match outcome {
            Outcome::Done(answer, _) => {
                tracing::debug!(%kind, object = %self.key, "{}", step.id.what);
                if answer == Answer::Done {
                    step.on_success.iter().for_each(|signal| self.shared.signal(kind, signal.clone()));
                }
                ledger.answered(&step, answer);
                return step.action.is_write().then_some(step);
            }
            Outcome::Raced => step.on_race.into_iter().for_each(|signal| self.shared.signal(kind, signal)),
            Outcome::Failed { cause, permanent } => {
                tracing::warn!(%kind, object = %self.key, error = cause, "cannot {}", step.id.what);
                if let Some((subject, (reason, prefix))) = subject.zip(step.on_failure) {
                    self.shared.signal(kind, subject.warning(reason, prefix + &cause));
                }
                ledger.failed(&step.id, cause, permanent, now());
            }
            Outcome::Unsettled(cause) => {
                tracing::warn!(%kind, object = %self.key, error = cause, "no reply to the write to {}", step.id.what);
                ledger.unsettled.push(step);
            }
        }
        None
    }

    /// Finds out what became of the writes that got no reply. Returns whether all are known.
    async fn settle(&mut self) -> bool {
        while let Some(step) = self.memory.ledger.unsettled.pop() {
            // Settling repeats the write, and an object that has gone no longer asks for it.
            let lives = |fleet: &Fleet| P::find(fleet, self.key).is_some_and(|it| it.metadata.uid == self.memory.uid);
            if !self.shared.cluster.read(lives) {
                continue;
            }
            let outcome = self.shared.settle(&step, self.priority).await;
            let known = !matches!(outcome, Outcome::Unsettled(_));
            self.record(None, step, outcome);
            if !known {
                return false;
            }
        }
        true
    }

    /// Writes the status. Returns the object's new version, or `None` when somebody else wrote first.
    async fn publish(&self, object: &Arc<Object<P::Spec>>, plan: &mut Plan<Status<P>>) -> Result<Option<Version>, ()> {
        let kind = P::Spec::KIND;
        let cause = match self.shared.write(&Step::status(object, &plan.status).action, self.priority, false).await {
            Outcome::Done(_, Some(stored)) if stored.meta().version != object.metadata.version => {
                plan.signals.drain(..).for_each(|signal| self.shared.signal(kind, signal));
                return Ok(Some(stored.meta().version));
            }
            Outcome::Done(..) => "the API server accepted the write, but it had no effect; is the CRD current?".into(),
            Outcome::Raced => return Ok(None),
            Outcome::Failed { cause, .. } | Outcome::Unsettled(cause) => cause,
        };
        tracing::warn!(%kind, object = %self.key, error = cause, "cannot write the status");
        Err(())
    }
}
