//! An op's counters, conditions and Events: what it is doing or waiting for.

use super::Work;
use super::survey::{Entry, Hold, Skip, Standing, Survey};
use crate::api::{ConditionType, Op, Reason, truncate};
use crate::plan::EventReason;

pub(super) const REPAIR: &str = "see condition SandboxesFailed, and create a new op to repair them";
pub(super) const FREE_THE_BUDGET: &str =
    "mend the cause, raise spec.updateStrategy.maxUnavailable, or delete the op and create a better one";

/// How many Sandboxes a message names.
const NAMED: usize = 3;
const CAUSE_LEN: usize = 240;

/// The first few, and how many more there are.
fn first_few(mut items: impl Iterator<Item = impl FnOnce() -> String>, separator: &str) -> Option<String> {
    let named: Vec<_> = items.by_ref().take(NAMED).map(|item| item()).collect();
    let more = Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    (!named.is_empty()).then(|| named.into_iter().chain(more).collect::<Vec<_>>().join(separator))
}

impl Work<'_, '_> {
    pub(super) fn count(&mut self, survey: &Survey<'_>) {
        let narrow = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
        self.status.replicas = narrow(survey.total());
        self.status.updated_replicas = narrow(survey.count(Standing::is_updated));
        self.status.updating_replicas = narrow(survey.count(Standing::is_updating));
        self.status.failed_replicas = narrow(survey.count(Standing::is_failed));
    }

    pub(super) fn report(&mut self, survey: &Survey<'_>) {
        let entries = || survey.entries.iter().map(|entry| (&entry.sandbox.metadata.name, &entry.standing));
        let recovering = entries().filter_map(|(name, standing)| match standing {
            Standing::Updating { deadline, window: Some(cause) } => {
                Some(move || format!("{name} until {} ({})", deadline.whole_seconds(), truncate(cause, CAUSE_LEN)))
            }
            _ => None,
        });
        let failed = entries().filter_map(|(name, standing)| match standing {
            Standing::Failed(cause) => Some(move || format!("{name} ({})", truncate(cause, CAUSE_LEN))),
            _ => None,
        });
        let surprises = [Skip::TemplateRef, Skip::NoPatch, Skip::OutsideRevision, Skip::OtherState].map(|skip| {
            let skipped = entries().filter(|(_, standing)| **standing == Standing::Skipped(skip));
            Some(format!("{}: {}", first_few(skipped.map(|(name, _)| || name.to_string()), ", ")?, skip.explanation()))
        });
        // The last comes and goes with every pause, and is what the filter asked for.
        let warn = surprises[..3].iter().any(Option::is_some);
        let skipped =
            Some(surprises.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty());
        if let Some(skipped) =
            skipped.as_ref().filter(|_| warn && !self.op.status.conditions.is_true(ConditionType::SandboxesSkipped))
        {
            self.draft.warn(EventReason::SandboxesSkipped, format!("Skipping {skipped}"));
        }
        for (r#type, reason, message) in [
            (ConditionType::Recovering, Reason::InRecoveryWindow, first_few(recovering, "; ")),
            (ConditionType::SandboxesFailed, Reason::SandboxesFailed, first_few(failed, "; ")),
            (ConditionType::SandboxesSkipped, Reason::NotApplicable, skipped),
        ] {
            self.status.conditions.report(r#type, reason, message.as_deref(), self.now);
        }
    }

    /// Events go out with a status, whose write can fail. So news is repeated until the stored status shows it.
    pub(super) fn announce_changes(&mut self, survey: &Survey<'_>) {
        let (stored, fleet) = (self.status == self.op.status, self.draft.world.fleet);
        let mut before = std::mem::take(&mut self.notes.under_way);
        for Entry { sandbox, standing, .. } in &survey.entries {
            let Standing::Updating { deadline, window } = standing else { continue };
            let announced = before.remove(&sandbox.key()) == Some(true);
            if let Some(cause) = window.as_ref().filter(|_| !announced) {
                let (name, until) = (&sandbox.metadata.name, deadline.whole_seconds());
                let message = format!("Sandbox {name} has until {until} to recover: {cause}");
                self.draft.warn(EventReason::RecoveryWindowEntered, message);
            }
            self.notes.under_way.insert(sandbox.key(), announced || (stored && window.is_some()));
        }
        for key in before.into_keys().filter(|key| fleet.sandboxes.get(key).is_none_or(|it| it.metadata.is_deleting()))
        {
            let message = format!("Sandbox {} was deleted during its upgrade, and no longer counts", key.name);
            self.draft.warn(EventReason::SandboxDeleted, message);
            self.notes.under_way.extend((!stored).then_some((key, false)));
        }
    }

    /// For an op that is not stuck.
    pub(super) fn report_progress(&mut self, survey: &Survey<'_>, rival: Option<&Op>) {
        let waiting = survey.count(Standing::is_candidate);
        let under_way = survey.entries.iter().filter(|entry| entry.standing.is_updating());
        let names = first_few(under_way.map(|entry| || entry.sandbox.metadata.name.to_string()), ", ");
        let names = names.map(|names| format!(" ({names})")).unwrap_or_default();
        let counts = format!("{} under way{names} and {waiting} to go", self.status.updating_replicas);
        match rival.filter(|_| waiting > 0) {
            Some(rival) => self.wait_for(rival),
            None if self.op.spec.paused => {
                self.progress(false, Reason::Paused, &format!("{counts}; set spec.paused to false to go on"));
            }
            None => self.progress(true, Reason::Updating, &format!("{counts}, {} at a time", survey.limit(self.op))),
        }
    }

    pub(super) fn wait_for(&mut self, rival: &Op) {
        let message = format!(
            "waiting for SandboxUpdateOps {}, whose selector overlaps, to end or be deleted",
            rival.metadata.name
        );
        if self.op.status.conditions.get(ConditionType::Progressing).is_none_or(|old| *old.message != message) {
            self.draft.normal(EventReason::WaitingForOp, &message);
        }
        self.progress(false, Reason::WaitingForOp, &message);
    }

    /// Why an op with nothing under way starts nothing.
    pub(super) fn why_stuck(&self, survey: &Survey<'_>) -> (Reason, String) {
        if survey.free_slots(self.op) == 0 && survey.count(Standing::is_candidate) > 0 {
            let (failed, limit) = (self.status.failed_replicas, survey.limit(self.op));
            return (Reason::BudgetExhausted, format!("{failed} failed, and maxUnavailable is {limit}"));
        } else if self.draft.has_work() {
            return (Reason::StepFailed, "a write to a Sandbox is refused: see condition Stalled".into());
        }
        let held = survey.entries.iter().filter_map(|Entry { sandbox, standing, .. }| {
            let (Standing::Held(hold), name) = (standing, &sandbox.metadata.name) else { return None };
            Some(move || match hold {
                Hold::ByOp(uid) => match self.draft.world.fleet.op_by_uid(&sandbox.metadata.namespace, uid) {
                    Some(other) => format!("{name} is held by SandboxUpdateOps {}", other.metadata.name),
                    None => format!("{name} has a lock that is about to be cleared"),
                },
                Hold::RunsHook => format!("{name} runs a hook"),
                Hold::Changing => format!("{name} is pausing, resuming or being changed"),
            })
        });
        (Reason::SandboxesHeld, first_few(held, "; ").unwrap_or_default())
    }

    pub(super) fn is_news(&self, reason: &Reason) -> bool {
        self.op.status.conditions.reason(ConditionType::Progressing) != Some(reason)
    }

    pub(super) fn progress(&mut self, progressing: bool, reason: Reason, message: &str) {
        self.status.conditions.set(ConditionType::Progressing, progressing, reason, &self.draft.cut(message), self.now);
    }
}
