//! Pausing, which deletes the Pod, and resuming, which makes a new one.

use super::{Work, pod};
use crate::api::keys::finalizer;
use crate::api::{ConditionType, Reason, SandboxPhase};
use crate::fleet::Pod;

/// Somebody waits for a pause or a recycle, and nothing in the Pod is kept anyway.
pub(super) const SHORT_GRACE: Option<i64> = Some(5);

impl<'w> Work<'_, 'w> {
    pub(super) fn begin_pause(&mut self) -> Option<()> {
        self.status.phase = Some(SandboxPhase::Paused);
        self.set(ConditionType::SandboxPaused, false, Reason::Pending, "");
        self.status.conditions.remove(ConditionType::SandboxResumed);
        self.lower_ready();
        None
    }

    pub(super) fn paused(&mut self) -> Option<()> {
        let sandbox = self.sandbox;
        self.wants_recycling();
        if !self.status.conditions.is_true(ConditionType::SandboxPaused) {
            self.status.update_revision.clone_from(&sandbox.status.update_revision);
            if !sandbox.metadata.has_finalizer(finalizer::SANDBOX) {
                self.edit("add the finalizer", |next| next.metadata.finalizers.push(finalizer::SANDBOX.into()));
                return None;
            }
            if let Some(pod) = self.locate_pod()? {
                if !pod.metadata.is_deleting() {
                    self.draft.write(pod::deletion(pod, SHORT_GRACE));
                }
                return None;
            }
            self.status.update_revision = Some(self.revision.clone());
            // Stored by itself even if a resume follows at once, since whoever paused is waiting to see it.
            self.set(ConditionType::SandboxPaused, true, Reason::StopPauseSucceed, "");
            return None;
        }
        if !sandbox.spec.paused {
            self.status.phase = Some(SandboxPhase::Resuming);
            self.set(ConditionType::SandboxResumed, false, Reason::CreatePod, "");
        } else if sandbox.has_resume_trigger() {
            self.set(ConditionType::SandboxResumed, false, Reason::CreatePod, "");
            self.begin_upgrade(Reason::Resuming);
        }
        None
    }

    /// Stays here until the Sandbox can be used: `Running` without `Ready` reads as dead to other programs.
    pub(super) fn resuming(&mut self) -> Option<()> {
        if self.sandbox.spec.paused {
            return self.begin_pause();
        }
        if let Some(pod) = self.live_pod().filter(|pod| !pod.is_ready()) {
            self.sync_ready(pod);
        }
        let pod = self.started_pod()?;
        self.adopt_pod(pod);
        // The edit may be what mends a Pod that crashes, or whose runtime does not answer.
        let refuses = self.status.conditions.reason(ConditionType::RuntimeInitialized) == Some(&Reason::Failed);
        if (refuses || !pod.is_ready()) && self.wants_change(pod) {
            self.mend(pod);
            (!self.draft.has_steps()).then_some(())?;
        }
        self.initialise(pod)?;
        pod.is_ready().then(|| self.finish_resume())?;
        self.running()
    }

    pub(super) fn finish_resume(&mut self) {
        self.set(ConditionType::SandboxResumed, true, Reason::ResumePod, "");
        self.status.conditions.remove(ConditionType::SandboxPaused);
    }

    /// Makes a new Pod the Sandbox's own. Its runtime knows nothing yet.
    pub(super) fn adopt_pod(&mut self, pod: &'w Pod) {
        if !self.is_known(pod) {
            self.expect_initialisation();
        }
        self.sync_address(pod);
    }
}
