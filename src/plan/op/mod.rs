//! What an op does next. It only writes to Sandboxes; their own plans replace the Pods.

mod change;
mod report;
pub mod survey;
#[cfg(test)]
mod tests;
pub mod turn;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use change::{Changes, checked, claim_volumes, merged, new_faults};

use super::{Action, Draft, EventReason, Planner, Progress, Step};
use crate::api::keys::finalizer;
use crate::api::upgrade::describe_limits;
use crate::api::{ConditionType, Key, Op, OpPhase, OpSpec, OpStatus, Reason, Time, Uid};
use crate::fleet::{Fleet, Priority, Selection};
use crate::kubernetes::FieldError;
use crate::kubernetes::names::MAX_LABEL_VALUE;
use survey::{Rules, Standing, Survey};

pub struct OpPlanner;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notes {
    changes: Changes,
    /// The Sandboxes that existed at the start and are dated in its very second, which dates alone cannot tell from
    /// late arrivals.
    last_second: Option<Arc<BTreeSet<Uid>>>,
    /// Templates that the API server has accepted, so that a start need not wait a round for the same answer.
    accepted: BTreeSet<String>,
    /// What is under way, and whether its recovery window has been announced, to tell what is news.
    under_way: BTreeMap<Key, bool>,
}

impl Planner for OpPlanner {
    type Spec = OpSpec;
    type Notes = Notes;

    fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<Op>> {
        fleet.ops.get(key)
    }

    fn priority(_: &Fleet, _: &Op) -> Priority {
        Priority::InUse
    }

    /// Two ops deciding at once could each miss that the other is about to start.
    fn takes_turns(op: &Op) -> bool {
        op.is_active() && !op.is_updating()
    }

    fn plan(op: &Op, draft: &mut Draft<'_>, notes: &mut Notes) -> OpStatus {
        let Some(selection) = draft.world.fleet.selection(&op.key()) else {
            *notes = Notes::default();
            return op.status.clone();
        };
        let mut work = Work { op, selection, status: op.status.clone(), now: draft.world.now, draft, notes };
        if op.metadata.is_deleting() {
            work.deleting();
        } else {
            work.active();
            work.announce_phase();
        }
        work.status
    }
}

/// One plan of one op.
struct Work<'a, 'w> {
    op: &'a Op,
    selection: &'w Selection,
    /// The status to store. `op.status` is the one that is stored.
    status: OpStatus,
    now: Time,
    draft: &'a mut Draft<'w>,
    notes: &'a mut Notes,
}

impl Work<'_, '_> {
    fn active(&mut self) {
        let op = self.op;
        if !op.metadata.has_finalizer(finalizer::OP) {
            self.draft
                .write(Step::edit("add the finalizer", op, |next| next.metadata.finalizers.push(finalizer::OP.into())));
            if self.draft.has_steps() {
                return;
            }
        }
        self.status.observed_generation = op.metadata.generation;
        if let Some(fault) = self.fault() {
            return self.end(
                OpPhase::Failed,
                Reason::InvalidSpec,
                &format!("{fault}: delete the op and create it again"),
            );
        }
        let rival = turn::rival(self.draft.world.fleet, op, self.selection);
        if !op.is_updating() {
            if let Some(rival) = rival {
                self.status.phase = Some(OpPhase::Pending);
                return self.wait_for(rival);
            }
            // The watch may not have shown a sibling yet. After the read this is planned again, with that sibling.
            let read = Action::ReadOps { namespace: op.metadata.namespace.clone() };
            if !matches!(self.draft.ask(Step::new("read the other ops", read)), Progress::Answered(_)) {
                return;
            }
        }
        self.status.phase = Some(OpPhase::Updating);
        let started = self.start_clock();
        let last_second = self.notes.last_second.clone();
        let rules = Rules::new(op, self.draft.world, started, last_second.as_deref());
        let survey = Survey::new(&rules, self.selection, &mut self.notes.changes);
        let observed = self.observe(&rules, rival.is_some());
        let deadline = rules.fires(survey.last_progress.max(observed) + rules.deadline);
        for fault in [op.recovery_window().err(), op.progress_deadline().err()].into_iter().flatten() {
            self.draft.remark(
                Reason::InvalidSpec,
                format!("a window or deadline annotation {fault}; the flag's value is used"),
            );
        }
        self.count(&survey);

        // Nothing is touched until the start is stored, for siblings and a later leader to see.
        let stored = op.is_updating() && op.status.conditions.is_true(ConditionType::Started);
        if stored {
            self.follow_started(&survey);
            if rival.is_none() && !op.spec.paused {
                self.start_some(&survey);
            }
        }
        self.report(&survey);
        self.conclude(&survey, rival, stored.then_some(deadline));
        self.announce_changes(&survey);
    }

    /// What admission would have refused, and no Sandbox could get past.
    fn fault(&self) -> Option<String> {
        if self.op.metadata.name.len() > MAX_LABEL_VALUE {
            return Some(format!(
                "metadata.name: must be at most {MAX_LABEL_VALUE} characters, since it becomes a label"
            ));
        }
        let Some(selector) = &self.op.spec.selector else { return Some("spec.selector: Required value".into()) };
        let faults = self.selection.selector.is_none().then(|| selector.compile().err())??;
        Some(FieldError::join(&faults.into_iter().map(|fault| fault.under("spec.selector")).collect::<Vec<_>>()))
    }

    /// Returns when the op started.
    fn start_clock(&mut self) -> Time {
        let (op, fleet) = (self.op, self.draft.world.fleet);
        let stored = op.status.conditions.get(ConditionType::Started).filter(|_| op.is_updating());
        // Sandboxes are dated by the API server's clock, which may be ahead of ours.
        let started = stored.map_or(self.now.max(op.metadata.created()).whole_seconds(), |it| it.last_transition_time);
        if stored.is_none() {
            self.status.conditions.remove(ConditionType::Started);
            let message = "Sandboxes created after this time do not join";
            self.status.conditions.set(ConditionType::Started, true, Reason::NoConflict, message, started);
            let recent = fleet.sandboxes.within(&op.metadata.namespace).filter(|it| it.metadata.created() == started);
            self.notes.last_second = Some(Arc::new(recent.map(|sandbox| sandbox.metadata.uid.clone()).collect()));
        }
        started
    }

    /// Returns when the op was last edited, or last got its turn. Either counts as progress.
    fn observe(&mut self, rules: &Rules<'_, '_>, waiting: bool) -> Time {
        let (op, conditions) = (self.op, &mut self.status.conditions);
        let waited = op.status.conditions.reason(ConditionType::Progressing) == Some(&Reason::WaitingForOp);
        let limits = describe_limits(rules.window, rules.deadline);
        conditions.set(ConditionType::Observed, true, Reason::SpecChanged, &limits, self.now);
        if op.status.observed_generation != op.metadata.generation || (waited && !waiting) {
            conditions.touch(ConditionType::Observed, self.now);
        }
        conditions.get(ConditionType::Observed).map_or(self.now, |it| it.last_transition_time.end_of_second())
    }

    /// Ends the op, or says what it waits for. `deadline` is `None` until the start is stored.
    fn conclude(&mut self, survey: &Survey<'_>, rival: Option<&Op>, deadline: Option<Time>) {
        let (waiting, OpStatus { updating_replicas: updating, failed_replicas: failed, .. }) =
            (survey.count(Standing::is_candidate), self.status.clone());
        let idle = updating == 0 && !self.draft.has_steps();
        let stuck = idle && (waiting == 0 || (rival.is_none() && !self.op.spec.paused));
        let Some(deadline) = deadline.filter(|_| stuck) else { return self.report_progress(survey, rival) };
        // A release that keeps being refused is left to the Sandbox's own pass, rather than hold the op for ever.
        if waiting == 0 && (!self.draft.has_work() || self.draft.is_due(deadline)) {
            let updated = self.status.updated_replicas;
            return match failed {
                0 => self.end(OpPhase::Completed, Reason::Completed, &format!("{updated} updated")),
                _ => self.end(
                    OpPhase::Failed,
                    Reason::SandboxesFailed,
                    &format!("{updated} updated and {failed} failed: {}", report::REPAIR),
                ),
            };
        }
        let (reason, why) = self.why_stuck(survey);
        let at = deadline.whole_seconds();
        if self.draft.is_due(deadline) {
            let message =
                format!("no progress by {at}, because {why}: create a new op for the {waiting} left untouched");
            return self.end(OpPhase::Failed, Reason::ProgressDeadlineExceeded, &message);
        }
        let why = match reason {
            Reason::BudgetExhausted => format!("{why}: {}", report::FREE_THE_BUDGET),
            _ => format!("waiting, because {why}"),
        };
        let message = format!("{why}; without progress the op fails at {at}");
        if reason == Reason::BudgetExhausted && self.is_news(&reason) {
            self.draft.warn(EventReason::BudgetExhausted, &message);
        }
        self.progress(false, reason, &message);
    }

    fn end(&mut self, phase: OpPhase, reason: Reason, message: &str) {
        self.status.phase = Some(phase);
        self.progress(false, reason, message);
    }

    fn announce_phase(&mut self) {
        let (old, new) = (&self.op.status.phase, &self.status);
        let Some(phase) = new.phase.as_ref().filter(|_| new.phase != *old) else { return };
        let message = format!(
            "SandboxUpdateOps phase changed from {} to {phase}: total={}, updated={}, updating={}, failed={}",
            old.as_ref().map_or("<empty>", OpPhase::as_str),
            new.replicas,
            new.updated_replicas,
            new.updating_replicas,
            new.failed_replicas,
        );
        match phase {
            OpPhase::Failed => self.draft.warn(EventReason::SandboxUpdateOpsPhaseChanged, message),
            _ => self.draft.normal(EventReason::SandboxUpdateOpsPhaseChanged, message),
        }
    }
}
