//! Giving a new or restarted runtime what its claimant gave the last one.

use super::Work;
use super::pod::Blocked;
use crate::api::keys::annotation;
use crate::api::runtime::token_status;
use crate::api::{ConditionType, Reason, SandboxPhase};
use crate::fleet::Pod;
use crate::plan::{Action, Answer, EventReason, Step};

impl Work<'_, '_> {
    pub(super) fn expect_initialisation(&mut self) {
        let message = "Waiting for pod ready before initialization";
        self.set(ConditionType::RuntimeInitialized, false, Reason::Pending, message);
    }

    /// Returns once there is nothing to replay. Until then `Ready` is false: a fresh runtime accepts any token.
    pub(super) fn initialise(&mut self, pod: &Pod) -> Option<()> {
        let is_expected = self.status.conditions.is_false(ConditionType::RuntimeInitialized);
        if !is_expected {
            if !self.runtime_restarted(pod) {
                return Some(());
            }
            self.expect_initialisation();
        }
        if !pod.is_ready() && self.sandbox.is_in(SandboxPhase::Running) {
            self.sync_ready(pod);
        }
        self.lower_ready();
        // A restart is stored first: the record that ends the replay also hides that there was one.
        (is_expected && pod.is_ready() && !self.sandbox.is_ready()).then_some(())?;
        match self.replay(pod) {
            Ok(called) => {
                let message = "Runtime initialization completed";
                self.set(ConditionType::RuntimeInitialized, true, Reason::Succeeded, message);
                called.then(|| self.draft.normal(EventReason::RuntimeInitialized, message));
                Some(())
            }
            Err(Blocked::Waiting) => None,
            Err(Blocked::Failed(cause)) => {
                let message = format!("Runtime initialization failed: {cause}");
                self.set_failed(
                    ConditionType::RuntimeInitialized,
                    Reason::Failed,
                    EventReason::RuntimeInitialized,
                    &message,
                );
                None
            }
        }
    }

    /// Whether the first container has restarted since its runtime was last initialised.
    fn runtime_restarted(&self, pod: &Pod) -> bool {
        let annotations = &self.sandbox.metadata.annotations;
        let Some(main) = pod.main_status().filter(|main| main.restart_count > 0) else { return false };
        let started = main.state.running.and_then(|running| running.started_at);
        let given = [annotation::INIT_RUNTIME_REQUEST, annotation::CSI_VOLUME_CONFIG];
        given.iter().any(|key| annotations.non_empty(key).is_some())
            && annotations.get(annotation::RUNTIME_INSTANCE) != Some(&pod.runtime_instance())
            // A restart while it was in its pool came before the claimant's own call.
            && started.is_none_or(|started| Some(started) >= self.claimed_at())
    }

    /// Returns whether there was anything to send.
    fn replay(&mut self, pod: &Pod) -> Result<bool, Blocked> {
        let (sandbox, instance) = (self.sandbox, pod.runtime_instance());
        let (target, request, mounts) = (Box::new(pod.target(sandbox)), sandbox.init_request(), sandbox.mounts()?);
        let (initialises, mounts_any) = (request.is_some(), !mounts.is_empty());
        if initialises || target.tls_port.is_some() {
            let step = Step::new("initialise the runtime", Action::Init { target: target.clone(), request });
            if let Answer::Refused(why) = self.draft.ask(step.occasion(&*instance)).answer()? {
                self.draft.warn(EventReason::RuntimeTokenMismatch, format!("Taken as initialised, although {why}"));
            }
        }
        if mounts_any {
            let step = Step::new("mount the volumes", Action::Mount { target, mounts, instance: instance.clone() });
            self.draft.ask(step.occasion(&*instance)).answer()?;
        }
        let restarted = (initialises || mounts_any) && pod.main_status().is_some_and(|main| main.restart_count > 0);
        let has_identity = sandbox.metadata.annotations.non_empty(annotation::AGENT_NAME).is_some();
        if restarted || has_identity {
            let token = token_status(self.now);
            let marks = [
                (annotation::RUNTIME_INSTANCE, &*instance, restarted),
                (annotation::TOKEN_STATUS, &token, has_identity),
            ];
            let marks = marks.into_iter().filter(|(.., wanted)| *wanted).map(|(key, value, _)| (key, value));
            let step = Step::edit("record the initialisation", sandbox, |next| next.metadata.annotations.merge(marks));
            self.draft.ask(step.occasion(&*instance)).answer()?;
        }
        Ok(initialises || mounts_any || has_identity)
    }
}
