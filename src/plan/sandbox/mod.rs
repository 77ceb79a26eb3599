//! What a Sandbox needs next.
//!
//! One method for each phase. A phase that is done hands on to the next within the same plan, so steps that need no
//! waiting are never stored. Methods that return `Option` give `None` while they wait.

mod applied;
mod checkpoint;
mod init;
pub mod inject;
mod inplace;
pub(super) mod leftovers;
mod pause;
mod pod;
mod recycle;
mod running;
#[cfg(test)]
mod scene;
mod takeover;
#[cfg(test)]
mod tests;
mod timers;
mod upgrade;

use std::sync::Arc;

use super::{Draft, EventReason, Planner, Step};
use crate::api::keys::{annotation, finalizer};
use crate::api::{
    ConditionType, Key, Reason, Revision, Sandbox, SandboxPhase, SandboxSpec, SandboxStatus, Time, Truth,
};
use crate::fleet::{Fleet, Pod, Priority};

pub struct SandboxPlanner;

impl Planner for SandboxPlanner {
    type Spec = SandboxSpec;
    type Notes = ();

    fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<Sandbox>> {
        fleet.sandboxes.get(key)
    }

    fn priority(fleet: &Fleet, sandbox: &Sandbox) -> Priority {
        fleet.sandbox_priority(sandbox)
    }

    fn plan(sandbox: &Sandbox, draft: &mut Draft<'_>, (): &mut ()) -> SandboxStatus {
        let pod = draft.world.fleet.pods.get(&sandbox.key()).filter(|pod| !pod.belongs_elsewhere(sandbox));
        let (status, revision, now) = (sandbox.status.clone(), sandbox.revision(), draft.world.now);
        let mut work = Work { sandbox, pod: pod.map(|pod| &**pod), revision: Revision::default(), status, now, draft };
        if sandbox.metadata.is_deleting() {
            work.deleting();
        } else if let Some(revision) = revision {
            work.revision = revision;
            work.living();
        } else {
            work.draft.stall(Reason::InvalidSpec, "spec.template: Required value: set it, or spec.templateRef");
        }
        work.status
    }
}

/// One plan of one Sandbox.
struct Work<'a, 'w> {
    sandbox: &'a Sandbox,
    /// Its own Pod, if the fleet has it. It may be terminating.
    pod: Option<&'w Pod>,
    /// Of the template in the spec.
    revision: Revision,
    /// The status to store. `sandbox.status` is the one that is stored.
    status: SandboxStatus,
    now: Time,
    draft: &'a mut Draft<'w>,
}

impl<'w> Work<'_, 'w> {
    fn living(&mut self) -> Option<()> {
        // These edit the Sandbox, and of two guarded writes to one object only one can win. Adoption goes first: after
        // any edit of the spec, nothing would tell which template the stored revision stands for.
        let adopted = !self.sandbox.has_ended() && self.adopt().is_some();
        (!self.draft.has_steps()).then(|| self.run_timers())?;
        (!self.draft.has_steps()).then(|| self.clear_leftovers())?;
        (!self.draft.has_steps() && adopted).then_some(())?;

        self.status.observed_generation = self.sandbox.metadata.generation;
        self.status.update_revision = Some(self.revision.clone());
        match self.status.phase.clone() {
            None | Some(SandboxPhase::Pending) => self.pending(),
            Some(SandboxPhase::Running) => self.running(),
            Some(SandboxPhase::Paused) => self.paused(),
            Some(SandboxPhase::Resuming) => self.resuming(),
            Some(SandboxPhase::Upgrading) => self.upgrading(),
            Some(SandboxPhase::Recycling) => self.recycling(),
            Some(other) => {
                self.draft.stall(Reason::InvalidSpec, format!("status.phase: {other} is not a phase that we know"));
                None
            }
        };
        self.track_outdated_pod();
        self.skip_brief_pending();
        self.announce_phase();
        Some(())
    }

    /// The garbage collector would remove the Pod anyway, but the finalizer is there to wait for it.
    fn deleting(&mut self) {
        let sandbox = self.sandbox;
        match self.pod.filter(|_| !sandbox.metadata.has_finalizer("orphan")) {
            Some(pod) if pod.metadata.is_deleting() => {}
            Some(pod) => {
                let phase = sandbox.status.phase.as_ref().map_or("", SandboxPhase::as_str);
                let message = format!("Sandbox deletion is in progress from phase {phase}");
                let event = self.draft.subject.normal(EventReason::SandboxTerminating, message);
                self.draft.write(pod::deletion(pod, None).then(event));
            }
            None => self.drop_finalizer(),
        }
    }

    fn drop_finalizer(&mut self) {
        if self.sandbox.metadata.has_finalizer(finalizer::SANDBOX) {
            self.edit("remove the finalizer", |next| next.metadata.remove_finalizer(finalizer::SANDBOX));
        }
    }

    fn edit(&mut self, what: &str, change: impl FnOnce(&mut Sandbox)) {
        self.draft.write(Step::edit(what, self.sandbox, change));
    }

    fn set(&mut self, r#type: ConditionType, status: impl Into<Truth>, reason: Reason, message: &str) {
        self.status.conditions.set(r#type, status, reason, &self.draft.cut(message), self.now);
    }

    /// Sets a condition to `False`, with a Warning Event unless the stored one already says the same.
    fn set_failed(&mut self, r#type: ConditionType, reason: Reason, event: EventReason, message: &str) {
        self.set(r#type.clone(), false, reason, message);
        if self.status.conditions.get(r#type.clone()) != self.sandbox.status.conditions.get(r#type) {
            self.draft.warn(event, message);
        }
    }

    fn live_pod(&self) -> Option<&'w Pod> {
        self.pod.filter(|pod| !pod.metadata.is_deleting())
    }

    /// Whether this is the Pod that the stored status describes, as opposed to its successor.
    fn is_known(&self, pod: &Pod) -> bool {
        self.sandbox.status.pod_info.pod_uid.as_ref() == Some(&pod.metadata.uid)
    }

    fn claimed_at(&self) -> Option<Time> {
        self.sandbox.metadata.annotations.get(annotation::CLAIM_TIMESTAMP)?.parse().ok()
    }

    fn end(&mut self, phase: SandboxPhase, message: &str) -> Option<()> {
        self.status.phase = Some(phase);
        self.status.message = message.into();
        self.set(ConditionType::Ready, false, Reason::PodEnded, message);
        None
    }

    fn announce_phase(&mut self) {
        use SandboxPhase::{Failed, Paused, Pending, Recycling, Resuming, Running, Succeeded, Upgrading};
        let (from, Some(to)) = (&self.sandbox.status.phase, &self.status.phase) else { return };
        // A pool's own Event tells of each member, and these two would be a sixth of a refill's writes.
        if from.as_ref() == Some(to)
            || (matches!(from, None | Some(Pending)) && self.sandbox.pool().is_some() && *to != Failed)
        {
            return;
        }
        let (reason, text) = match (from, to) {
            (_, Pending) => (EventReason::SandboxPending, "Start sandbox"),
            (Some(Resuming | Paused), Running) => (EventReason::SandboxRunning, "Sandbox resumed"),
            (Some(Upgrading), Running) => (EventReason::SandboxRunning, "Sandbox upgraded"),
            (Some(Recycling), Running) => (EventReason::SandboxRunning, "Sandbox recycled"),
            (_, Running) => (EventReason::SandboxRunning, "Sandbox started"),
            (_, Paused) => (EventReason::SandboxPaused, "Pause sandbox"),
            (_, Resuming) => (EventReason::SandboxResuming, "Resume sandbox"),
            (Some(Paused), Upgrading) => (EventReason::SandboxUpgrading, "Upgrade paused sandbox"),
            (_, Upgrading) => (EventReason::SandboxUpgrading, "Upgrade sandbox"),
            (_, Recycling) => (EventReason::SandboxRecycling, "Recycle sandbox"),
            (_, Succeeded) => {
                return self
                    .draft
                    .normal(EventReason::SandboxSucceeded, format!("Sandbox succeeded: {}", self.status.message));
            }
            _ => {
                return self.draft.warn(EventReason::SandboxFailed, format!("Sandbox failed: {}", self.status.message));
            }
        };
        self.draft.normal(reason, text);
    }
}
