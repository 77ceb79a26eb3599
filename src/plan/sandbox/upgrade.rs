//! Upgrade by replacing the Pod.
//!
//! The step is the reason of the `Upgrading` condition. It is stored before a hook runs or the Pod is deleted, and it
//! never goes back from `UpgradePod`: a second `preUpgrade` would overwrite the backup with an empty Pod's state.

use super::Work;
use super::pod::{self, Blocked};
use crate::api::upgrade::{FailureRecord, Stage};
use crate::api::{ConditionType, Reason, SandboxPhase};
use crate::fleet::Pod;
use crate::plan::{Action, Answer, EventReason, Step};

/// A step that can fail: its reason, the reason of its failure, and the Event for that.
pub(super) struct UpgradeStep(Reason, Reason, EventReason);

const PRE: UpgradeStep = UpgradeStep(Reason::PreUpgrade, Reason::PreUpgradeFailed, EventReason::PreUpgradeFailed);
pub(super) const CHECKPOINT: UpgradeStep =
    UpgradeStep(Reason::Checkpointing, Reason::CheckpointFailed, EventReason::CheckpointFailed);
const REPLACE: UpgradeStep = UpgradeStep(Reason::UpgradePod, Reason::UpgradePodFailed, EventReason::UpgradePodFailed);
const POST: UpgradeStep = UpgradeStep(Reason::PostUpgrade, Reason::PostUpgradeFailed, EventReason::PostUpgradeFailed);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Severity {
    Recoverable,
    Terminal,
}

impl<'w> Work<'_, 'w> {
    pub(super) fn upgrade_is_due(&self) -> bool {
        let sandbox = self.sandbox;
        let behind = self.live_pod().is_none_or(|pod| self.is_behind(pod));
        let edited = self.template_changed()
            && sandbox.status.pod_info.pod_uid.is_some()
            && self.live_pod().is_none_or(|pod| self.is_known(pod));
        sandbox.replacement().is_some() && (edited || (behind && self.saw_edit()))
    }

    pub(super) fn begin_upgrade(&mut self, step: Reason) -> Option<()> {
        self.status.phase = Some(SandboxPhase::Upgrading);
        self.status.conditions.remove(ConditionType::Upgrading);
        self.status.conditions.remove(ConditionType::UpgradeFailure);
        if step == Reason::Resuming {
            self.draft.normal(EventReason::UpgradeResuming, "Resuming the paused sandbox to upgrade it");
        }
        self.go_to(step, "");
        self.upgrading()
    }

    pub(super) fn upgrading(&mut self) -> Option<()> {
        self.set(ConditionType::Ready, false, Reason::Upgrading, "sandbox is upgrading");
        // The old lock in the record is what marks a dead Pod for replacement, so it stays until that Pod has gone.
        let dead = self.sandbox.upgrade_step() == Some(&Reason::UpgradePodFailed)
            && self.live_pod().is_some_and(Pod::has_ended);
        if self.has_new_lock() && !dead {
            self.status.conditions.remove(ConditionType::UpgradeFailure);
        }
        let step = self.status.conditions.reason(ConditionType::Upgrading).cloned();
        let untouched = self.live_pod().is_some_and(|pod| self.is_known(pod));
        match step {
            Some(Reason::Resuming | Reason::ResumeSucceed) => self.wake_for_upgrade(),
            Some(Reason::PostUpgrade | Reason::PostUpgradeFailed) => self.post_upgrade(),
            // Whoever took the policy away no longer asks for a new Pod.
            _ if self.sandbox.replacement().is_none() && untouched && !self.awaits_runtime() => self.abandon(),
            Some(Reason::UpgradePod | Reason::UpgradePodFailed) => self.replace_pod(),
            Some(Reason::Checkpointing | Reason::CheckpointFailed) => {
                self.checkpoint().and_then(|()| self.replace_pod())
            }
            _ => self.pre_upgrade(),
        }
    }

    fn awaits_runtime(&self) -> bool {
        matches!(self.sandbox.upgrade_step(), Some(Reason::UpgradePod | Reason::UpgradePodFailed))
            && self.live_pod().is_some_and(|pod| pod.runs(&self.revision))
    }

    /// A paused Sandbox first gets a Pod from its old template, for `preUpgrade` to run in.
    fn wake_for_upgrade(&mut self) -> Option<()> {
        let woken = self.sandbox.upgrade_step() == Some(&Reason::ResumeSucceed);
        if woken && (self.template_changed() || self.live_pod().is_some_and(|pod| !pod.runs(&self.revision))) {
            return self.pre_upgrade();
        } else if !self.sandbox.has_resume_trigger() {
            return self.abandon();
        } else if woken {
            return None;
        }
        self.go_to(Reason::Resuming, "Resume triggered, waiting for pod readiness");
        self.sandbox.is_in(SandboxPhase::Upgrading).then_some(())?;
        let pod = self.started_pod().filter(|pod| pod.is_ready())?;
        self.adopt_pod(pod);
        if self.sandbox.hook(Stage::PreUpgrade).is_some() {
            self.initialise(pod)?;
        }
        self.finish_resume();
        self.draft.normal(EventReason::UpgradeResumed, "The sandbox is running, and waits for its new template");
        self.go_to(Reason::ResumeSucceed, "");
        None
    }

    fn abandon(&mut self) -> Option<()> {
        self.status.conditions.remove(ConditionType::Upgrading);
        self.status.conditions.remove(ConditionType::UpgradeFailure);
        // A Pod whose runtime knows nothing yet must not show as ready.
        let waking = self.status.conditions.get(ConditionType::SandboxPaused).is_some()
            || self.status.conditions.is_false(ConditionType::RuntimeInitialized);
        if waking || (self.sandbox.spec.paused && self.live_pod().is_none()) {
            self.status.phase = Some(SandboxPhase::Resuming);
            return self.resuming();
        }
        self.status.phase = Some(SandboxPhase::Running);
        self.live_pod().inspect(|pod| self.sync_ready(pod));
        None
    }

    fn pre_upgrade(&mut self) -> Option<()> {
        let Some(pod) = self.locate_pod()?.filter(|pod| !pod.metadata.is_deleting() && !pod.has_ended()) else {
            // The loss is reported once. Whoever then edits the Sandbox or starts another op wants it repaired.
            let reported =
                FailureRecord::read(&self.sandbox.status.conditions).is_some() && self.standing_failure(&PRE).is_none();
            if self.sandbox.hook(Stage::PreUpgrade).is_none() || reported {
                return self.replace_pod();
            }
            return self.fail(&PRE, Severity::Terminal, "pod not found, cannot execute hook");
        };
        if self.standing_failure(&PRE).is_some_and(|failure| failure.terminal) {
            return None;
        }
        if !pod.runs(&self.revision) {
            let checked = self.preflight();
            self.unless_blocked(&PRE, checked)?;
        }
        self.run_hook(Stage::PreUpgrade, &PRE, pod)?;
        self.checkpoint()?;
        self.replace_pod()
    }

    fn replace_pod(&mut self) -> Option<()> {
        let stored = self.enter(&REPLACE);
        let Some(pod) = self.pod else {
            let cause = stored.and_then(|()| self.create_pod())?;
            return self.fail(&REPLACE, Severity::Recoverable, &format!("the new Pod cannot be created: {cause}"));
        };
        if pod.metadata.is_deleting() {
            return None;
        }
        // A Pod that has ended never runs again, so an op that comes to repair it needs another.
        let died_new = self.status.conditions.is_false(ConditionType::RuntimeInitialized)
            && self.standing_failure(&REPLACE).is_some();
        let is_old = self.is_known(pod) && !died_new;
        if !pod.runs(&self.revision) || (pod.has_ended() && (self.has_new_lock() || is_old)) {
            stored?;
            let checked = self.preflight();
            self.unless_blocked(&REPLACE, checked)?;
            let refused = self.draft.write(pod::deletion(pod, None).confirming(self.sandbox))?;
            return self.fail(
                &REPLACE,
                Severity::Recoverable,
                &format!("the old Pod cannot be deleted: {}", refused.cause),
            );
        }
        if !pod.is_ready() {
            self.report_unscheduled(pod);
            return self.fail(&REPLACE, Severity::Recoverable, &pod.start_failure()?);
        }
        if !self.is_known(pod) {
            self.draft.normal(EventReason::UpgradePodReplaced, "The new pod is ready");
        }
        self.adopt_pod(pod);
        if self.initialise(pod).is_none() {
            let runtime = self.status.conditions.get(ConditionType::RuntimeInitialized);
            let cause = runtime.filter(|runtime| runtime.reason == Reason::Failed)?.message.clone();
            return self.fail(&REPLACE, Severity::Recoverable, &cause);
        }
        self.finish_upgrade(pod)
    }

    fn post_upgrade(&mut self) -> Option<()> {
        let standing = self.standing_failure(&POST);
        // Only an edit or a new op since the failure asks for another Pod, and the hook once more.
        let mended = self.sandbox.upgrade_step() == Some(&Reason::PostUpgradeFailed) && standing.is_none();
        match self.live_pod().filter(|pod| self.is_known(pod) && pod.runs(&self.revision)) {
            Some(pod) if pod.has_ended() && mended => self.replace_pod(),
            Some(pod) if pod.has_ended() => {
                standing.is_none_or(|failure| !failure.terminal).then_some(())?;
                self.fail(&POST, Severity::Terminal, &pod.start_failure()?)
            }
            // A hook may itself restart what the probe asks, and must not be run again for that.
            Some(pod) if pod.is_ready() || self.sandbox.hook(Stage::PostUpgrade).is_some() => self.finish_upgrade(pod),
            _ => self.replace_pod(),
        }
    }

    fn finish_upgrade(&mut self, pod: &Pod) -> Option<()> {
        self.run_hook(Stage::PostUpgrade, &POST, pod)?;
        self.delete_checkpoints()?;
        self.status.phase = Some(SandboxPhase::Running);
        self.set(ConditionType::Upgrading, true, Reason::Succeeded, "");
        self.status.conditions.remove(ConditionType::UpgradeFailure);
        if self.status.conditions.is_false(ConditionType::InplaceUpdate) {
            self.set(ConditionType::InplaceUpdate, true, Reason::Succeeded, "");
        }
        self.sync_ready(pod);
        self.draft.normal(EventReason::UpgradeSucceeded, "The sandbox runs its new template");
        None
    }

    /// Returns once the stage's hook has succeeded, or at once if there is none.
    fn run_hook(&mut self, stage: Stage, step: &UpgradeStep, pod: &Pod) -> Option<()> {
        let sandbox = self.sandbox;
        let Some(hook) = sandbox.hook(stage) else { return Some(()) };
        if self.standing_failure(step).is_some_and(|failure| failure.terminal) {
            return None;
        }
        // After a failure under another spec or lock, the step is stored afresh, so that the Sandbox shows as busy.
        self.enter(step)?;
        (self.status.conditions.reason(ConditionType::Upgrading) == sandbox.upgrade_step()).then_some(())?;
        let action = Action::Hook {
            target: Box::new(pod.target(sandbox)),
            command: hook.command().to_vec(),
            timeout: hook.timeout(),
        };
        let what = if stage == Stage::PreUpgrade { "reach the preUpgrade hook" } else { "reach the postUpgrade hook" };
        let op = sandbox.op_record().map(|record| record.op).unwrap_or_default();
        let run =
            Step::new(what, action).occasion(format!("{}/{}/{}", pod.metadata.uid, sandbox.attempt(), op.as_str()));
        let answer = self.draft.ask(run.confirming(sandbox)).answer();
        match self.unless_blocked(step, answer)? {
            Answer::Refused(output) => self.fail(step, Severity::Terminal, output),
            _ => Some(()),
        }
    }

    /// Makes this the current step. Returns whether it is stored, so that its work may begin.
    pub(super) fn enter(&mut self, step: &UpgradeStep) -> Option<()> {
        // A failure keeps showing while the same attempt goes on, so that flapping writes nothing.
        if self.standing_failure(step).is_none() {
            self.go_to(step.0.clone(), "");
        }
        let stored = self.sandbox.upgrade_step().filter(|_| self.sandbox.is_in(SandboxPhase::Upgrading))?;
        (*stored == step.0 || *stored == step.1).then_some(())
    }

    pub(super) fn go_to(&mut self, step: Reason, message: &str) {
        self.set(ConditionType::Upgrading, false, step, message);
    }

    pub(super) fn unless_blocked<T>(&mut self, step: &UpgradeStep, result: Result<T, Blocked>) -> Option<T> {
        if let Err(Blocked::Failed(cause)) = &result {
            self.fail(step, Severity::Recoverable, cause);
        }
        result.ok()
    }

    pub(super) fn fail(&mut self, step: &UpgradeStep, severity: Severity, cause: &str) -> Option<()> {
        self.set_failed(ConditionType::Upgrading, step.1.clone(), step.2, cause);
        let (lock, since) = match FailureRecord::read(&self.status.conditions) {
            Some(earlier) => (earlier.lock, earlier.since),
            None => (self.sandbox.lock(), self.now),
        };
        let record =
            FailureRecord { lock, since, attempt: self.sandbox.attempt(), terminal: severity == Severity::Terminal };
        record.write(&mut self.status.conditions, self.now);
        None
    }

    /// The stored failure of this step, if the spec and the lock are still those that it happened under.
    fn standing_failure(&self, step: &UpgradeStep) -> Option<FailureRecord> {
        let record = FailureRecord::read(&self.status.conditions)?;
        (self.sandbox.upgrade_step() == Some(&step.1) && record.attempt == self.sandbox.attempt()).then_some(record)
    }

    /// Whether an op has taken the Sandbox since its stored failure. A lock that was merely released changes nothing.
    fn has_new_lock(&self) -> bool {
        let lock = self.sandbox.lock();
        lock.is_some() && FailureRecord::read(&self.sandbox.status.conditions).is_some_and(|record| record.lock != lock)
    }
}
