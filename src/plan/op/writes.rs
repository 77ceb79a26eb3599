//! An op's writes to Sandboxes. Each is one patch, guarded by the version that it was decided on.

use super::Work;
use super::change::{checked, claim_volumes, merged};
use super::survey::{Entry, Standing, Survey};
use crate::api::keys::{annotation, finalizer, label};
use crate::api::upgrade::{OpRecord, Outcome};
use crate::api::{Reason, Revision, Sandbox, SandboxPhase, Template, UpgradePolicy, truncate};
use crate::plan::sandbox::leftovers;
use crate::plan::{Action, Answer, EventReason, Progress, Signal, Step, StepId};

/// The most writes in one plan, which holds each patch in memory.
const BATCH: usize = 128;
/// Of the cause that is kept on a failed Sandbox.
const CAUSE_LEN: usize = 512;

fn start_of(sandbox: &Sandbox) -> String {
    format!("start Sandbox {}", sandbox.metadata.name)
}

impl Work<'_, '_> {
    /// Rolls nothing back, and waits for no upgrade and no other op.
    pub(super) fn deleting(&mut self) {
        let (op, fleet) = (&self.op.metadata, self.draft.world.fleet);
        let cleared = self.selection.members.iter().filter_map(|key| fleet.sandboxes.get(key)).filter_map(|sandbox| {
            let mut next = Sandbox::clone(sandbox);
            if sandbox.lock().as_ref() == Some(&op.uid) {
                next.metadata.labels.remove(label::UPGRADE_LOCK);
            }
            if sandbox.metadata.labels.get(label::UPDATE_OPS) == Some(&op.name) {
                next.metadata.labels.remove(label::UPDATE_OPS);
                next.metadata.annotations.remove(annotation::RESUME_TRIGGER);
                if sandbox.op_record().is_none()
                    && sandbox.is_observed()
                    && sandbox.upgrade_step() == Some(&Reason::Succeeded)
                {
                    next.spec.upgrade_policy = None;
                }
                leftovers::clear(&mut next);
            }
            (next != **sandbox).then_some((sandbox, next))
        });
        let mut any = false;
        for (sandbox, next) in cleared.take(BATCH) {
            any = true;
            self.patch(
                Step::edit(format!("release Sandbox {}", sandbox.metadata.name), sandbox, |seen| *seen = next),
                sandbox,
            );
        }
        if !any && op.has_finalizer(finalizer::OP) {
            self.draft.write(Step::edit("remove the finalizer", self.op, |next| {
                next.metadata.remove_finalizer(finalizer::OP)
            }));
        }
    }

    /// Brings the marks on started Sandboxes in line with how they stand. A pause of the op does not stop this.
    pub(super) fn follow_started(&mut self, survey: &Survey<'_>) {
        for Entry { sandbox, standing, record } in &survey.entries {
            let Some(record) = record else { continue };
            match (standing, &record.outcome) {
                (Standing::Updated, None | Some(Outcome::Failed(_))) => {
                    self.release(sandbox, record, Outcome::Updated(self.now))
                }
                (Standing::Failed(cause), None) => {
                    self.release(sandbox, record, Outcome::Failed(truncate(cause, CAUSE_LEN)))
                }
                (Standing::Updating { deadline, .. }, _) => {
                    self.draft.wake_at(*deadline);
                    self.carry_on(sandbox, record);
                }
                _ => {}
            }
        }
    }

    pub(super) fn start_some(&mut self, survey: &Survey<'_>) {
        let slots = survey.free_slots(self.op).min(BATCH);
        let ready = survey.entries.iter().filter(|entry| entry.standing == Standing::Ready).map(|entry| entry.sandbox);
        // One whose write is refused must not keep the rest waiting.
        let ledger = self.draft.ledger;
        let refused = |sandbox: &&Sandbox| ledger.failure(&StepId::new(start_of(sandbox))).is_some();
        for sandbox in ready.clone().filter(|it| !refused(it)).chain(ready.filter(refused)).take(slots) {
            self.start(sandbox);
        }
    }

    /// Takes the lock and gives the template in one write, so that neither can be had without the other.
    fn start(&mut self, sandbox: &Sandbox) -> Option<()> {
        let (op, old) = (self.op, sandbox.spec.template.as_ref()?);
        let template = match checked(op, sandbox, old, |template| self.dry_run(sandbox, template))? {
            Ok(template) => template,
            Err(cause) => {
                let cause = truncate(&format!("the patched template is invalid: {cause}"), CAUSE_LEN);
                self.release(sandbox, &self.new_record(sandbox, None), Outcome::Failed(cause));
                return None;
            }
        };
        let record = self.new_record(sandbox, Some(template.revision()));
        // One that another op woke is still waiting for a template.
        let asleep = sandbox.is_in(SandboxPhase::Paused)
            || (sandbox.is_in(SandboxPhase::Upgrading) && sandbox.upgrade_step() == Some(&Reason::Resuming));
        let step = Step::edit(start_of(sandbox), sandbox, |next| {
            self.lock(next, &record);
            next.spec.upgrade_policy =
                Some(UpgradePolicy { r#type: Some(op.spec.update_strategy.r#type.unwrap_or_default()) });
            next.spec.lifecycle.clone_from(&op.spec.lifecycle);
            if asleep {
                next.metadata.annotations.insert(annotation::RESUME_TRIGGER, "true");
            } else {
                give(next, template);
            }
        });
        let started = self
            .draft
            .subject
            .normal(EventReason::SandboxUpgrading, format!("Upgrading sandbox {}", sandbox.metadata.name));
        self.patch(Step { on_race: Some(Signal::LockConflict), ..step.then(started) }, sandbox);
        Some(())
    }

    /// Gives a woken Sandbox its template, and an upgrade that another controller began its lock.
    fn carry_on(&mut self, sandbox: &Sandbox, record: &OpRecord) -> Option<()> {
        let name = &sandbox.metadata.name;
        if sandbox.lock().is_none() || sandbox.op_record().as_ref() != Some(record) {
            self.patch(Step::edit(format!("lock Sandbox {name}"), sandbox, |next| self.lock(next, record)), sandbox);
            return None;
        }
        let awake = sandbox.upgrade_step() == Some(&Reason::ResumeSucceed) || sandbox.is_in(SandboxPhase::Running);
        (awake && sandbox.has_resume_trigger() && sandbox.lock().as_ref() == Some(&record.op)).then_some(())?;
        let template = match merged(self.op, sandbox.spec.template.as_ref()?) {
            Ok(template) => template,
            Err(cause) => {
                self.release(sandbox, record, Outcome::Failed(truncate(&cause, CAUSE_LEN)));
                return None;
            }
        };
        let step = Step::edit(format!("patch the woken Sandbox {name}"), sandbox, |next| {
            next.set_op_record(&OpRecord { revision: Some(template.revision()), ..record.clone() });
            give(next, template);
        });
        let patched =
            self.draft.subject.normal(EventReason::SandboxUpgrading, format!("Patching sandbox {name} after resuming"));
        self.patch(step.then(patched), sandbox);
        Some(())
    }

    fn lock(&self, sandbox: &mut Sandbox, record: &OpRecord) {
        let op = &self.op.metadata;
        sandbox.metadata.labels.merge([(label::UPDATE_OPS, &*op.name), (label::UPGRADE_LOCK, op.uid.as_str())]);
        sandbox.metadata.labels.remove(label::UPGRADE_FAILED);
        sandbox.set_op_record(record);
    }

    /// Stores the outcome, and gives up the lock.
    fn release(&mut self, sandbox: &Sandbox, record: &OpRecord, outcome: Outcome) {
        let (op, name) = (&self.op.metadata, &sandbox.metadata.name);
        let mut step = Step::edit(format!("release Sandbox {name}"), sandbox, |next| {
            let labels = &mut next.metadata.labels;
            labels.insert(label::UPDATE_OPS, &op.name);
            labels.retain(|key| {
                key != label::UPGRADE_FAILED && (key != label::UPGRADE_LOCK || sandbox.lock().as_ref() != Some(&op.uid))
            });
            match outcome {
                Outcome::Updated(_) => next.spec.upgrade_policy = None,
                Outcome::Failed(_) => labels.insert(label::UPGRADE_FAILED, "true"),
            }
            next.metadata.annotations.remove(annotation::RESUME_TRIGGER);
            next.set_op_record(&OpRecord { outcome: Some(outcome.clone()), ..record.clone() });
        });
        if let Outcome::Failed(cause) = outcome {
            step = step.then(
                self.draft
                    .subject
                    .warning(EventReason::SandboxUpgradeFailed, format!("Sandbox {name} failed: {cause}")),
            );
        }
        self.patch(step, sandbox);
    }

    fn new_record(&self, sandbox: &Sandbox, revision: Option<Revision>) -> OpRecord {
        let (mut updated_by, mut inherits_policy) = (Vec::new(), false);
        if let Some(earlier) = sandbox.op_record() {
            inherits_policy = revision.is_none() && earlier.holds_policy();
            updated_by = earlier.updated_by;
            updated_by.extend(matches!(earlier.outcome, Some(Outcome::Updated(_))).then_some(earlier.op));
        }
        let fleet = self.draft.world.fleet;
        updated_by.retain(|op| fleet.op_by_uid(&sandbox.metadata.namespace, op).is_some_and(|op| op.is_updating()));
        OpRecord { revision, updated_by, inherits_policy, ..OpRecord::new(&self.op.metadata.uid, self.now) }
    }

    fn dry_run(&mut self, sandbox: &Sandbox, template: &Template) -> Option<Vec<String>> {
        let (value, namespace) = (template.to_value(), sandbox.metadata.namespace.clone());
        let claim_volumes = claim_volumes(sandbox, &value);
        let occasion = format!("{}/{}", template.revision(), claim_volumes.join(","));
        if self.notes.accepted.contains(&occasion) {
            return Some(Vec::new());
        }
        let check = Action::CheckTemplate { namespace, template: (&value).into(), claim_volumes };
        match self.draft.ask(Step::new("check the template", check).occasion(&*occasion)) {
            Progress::Answered(Answer::Refused(faults)) => Some(faults.lines().map(str::to_owned).collect()),
            Progress::Answered(_) => {
                if self.notes.accepted.len() >= 2 * BATCH {
                    self.notes.accepted.clear();
                }
                self.notes.accepted.insert(occasion);
                Some(Vec::new())
            }
            Progress::Planned | Progress::Failed(_) => None,
        }
    }

    fn patch(&mut self, step: Step, sandbox: &Sandbox) {
        self.draft.write(
            step.or_warn(EventReason::PatchFailed, format!("Failed to patch sandbox {}: ", sandbox.metadata.name)),
        );
    }
}

fn give(sandbox: &mut Sandbox, template: Template) {
    sandbox.metadata.annotations.remove(annotation::RESUME_TRIGGER);
    // A repair with the same template leaves even its spelling alone.
    if sandbox.own_revision() != Some(template.revision()) {
        sandbox.spec.template = Some(template);
    }
}
