//! From the first Pod to a Sandbox at rest.

use jiff::SignedDuration;

use super::{Work, pod};
use crate::api::{ConditionType, PodInfo, Reason, SandboxPhase};
use crate::fleet::{Pod, PodConditionType, PodPhase};
use crate::plan::{Action, PodRateLimit};

/// Nothing wakes a Sandbox when others finish starting.
const RATE_LIMIT_POLL: SignedDuration = SignedDuration::from_secs(3);
const BRIEF: SignedDuration = SignedDuration::from_secs(1);

impl<'w> Work<'_, 'w> {
    pub(super) fn pending(&mut self) -> Option<()> {
        self.status.phase = Some(SandboxPhase::Pending);
        if self.pod.is_none() && self.is_rate_limited() {
            self.draft.stall(Reason::RateLimited, "the Pod waits while many Sandboxes with a priority are starting");
            self.draft.wake_at(self.now + RATE_LIMIT_POLL);
            return None;
        }
        // The Pod exists, so its creation no longer fails.
        if self.pod.is_some_and(|pod| pod.start_failure().is_none()) {
            self.status.conditions.remove(ConditionType::Ready);
        }
        let pod = self.started_pod()?;
        self.sync_address(pod);
        self.running()
    }

    /// A member whose Pod starts at once goes straight to `Running`, which saves a fifth of a pool's writes.
    pub(super) fn skip_brief_pending(&mut self) {
        let stored = &self.sandbox.status;
        let says_nothing = self.status.phase == Some(SandboxPhase::Pending)
            && self.status.conditions.is_empty()
            && self.draft.stalled.is_none();
        if let Some(pod) = self.pod.filter(|_| says_nothing && stored.phase.is_none() && self.sandbox.pool().is_some())
            && !self.draft.is_due(pod.metadata.created().end_of_second() + BRIEF)
        {
            self.status = stored.clone();
        }
    }

    /// Brings up a Pod where there is none, and returns it once it runs.
    pub(super) fn started_pod(&mut self) -> Option<&'w Pod> {
        if self.pod.is_none() {
            self.create_pod();
        }
        let pod = self.live_pod()?;
        self.outlives(pod)?;
        if pod.status.phase == PodPhase::Running {
            return Some(pod);
        }
        self.report_unscheduled(pod);
        let failure = pod.start_failure();
        if failure.is_some() {
            self.sync_ready(pod);
        }
        // A Pod that cannot start would never reach the phase in which an edit is applied, even the one that mends it.
        if (failure.is_some() || pod.unscheduled().is_some()) && self.wants_change(pod) {
            self.mend(pod);
        }
        None
    }

    /// Applies an edit to a Pod that nobody could use yet, so no hook has anything to save.
    pub(super) fn mend(&mut self, pod: &Pod) {
        if self.sandbox.replacement().is_none() {
            self.update_in_place(pod);
            return;
        }
        let mut step = pod::deletion(pod, None).confirming(self.sandbox);
        if let Action::Delete { version, .. } = &mut step.action {
            // If it has started since, it may hold work, and goes through the hooks instead.
            *version = Some(pod.metadata.version);
        }
        self.draft.write(step);
    }

    pub(super) fn running(&mut self) -> Option<()> {
        self.status.phase = Some(SandboxPhase::Running);
        if self.wants_recycling() {
            return self.begin_recycling();
        }
        let Some(located) = self.locate_pod() else {
            // An edit that showed as observed would never be acted on.
            self.status.observed_generation = self.sandbox.status.observed_generation;
            self.status.update_revision.clone_from(&self.sandbox.status.update_revision);
            return None;
        };
        let Some(pod) = located.filter(|pod| !pod.metadata.is_deleting()) else {
            // Another controller may have deleted it for one of these, and stopped before it stored the phase.
            return if self.upgrade_is_due() {
                self.begin_upgrade(Reason::UpgradePod)
            } else if self.sandbox.spec.paused {
                self.begin_pause()
            } else {
                self.end(SandboxPhase::Failed, "Pod Not Found")
            };
        };
        self.outlives(pod)?;
        if self.upgrade_is_due() {
            return self.begin_upgrade(Reason::PreUpgrade);
        } else if self.sandbox.spec.paused {
            return self.begin_pause();
        }
        self.sync_address(pod);
        if self.sandbox.replacement().is_none() {
            self.update_in_place(pod)?;
        }
        self.initialise(pod)?;
        self.sync_ready(pod);
        if self.sandbox.is_in(SandboxPhase::Running) && !self.draft.has_steps() {
            self.drop_finalizer();
        }
        Some(())
    }

    /// Ends the Sandbox if its Pod has ended.
    fn outlives(&mut self, pod: &Pod) -> Option<()> {
        match pod.status.phase {
            PodPhase::Succeeded => self.end(SandboxPhase::Succeeded, "Pod status phase is Succeeded"),
            PodPhase::Failed => self.end(SandboxPhase::Failed, "Pod status phase is Failed"),
            _ => Some(()),
        }
    }

    pub(super) fn report_unscheduled(&mut self, pod: &Pod) {
        if let Some(why) = pod.unscheduled() {
            self.draft
                .stall(Reason::Unscheduled, format!("the Pod is not scheduled: {} - {}", why.reason, why.message));
        }
    }

    pub(super) fn sync_address(&mut self, pod: &Pod) {
        let (node_name, pod_ip) = (pod.node_name.clone(), pod.status.pod_ip.clone());
        (self.status.node_name, self.status.sandbox_ip) = (node_name.clone(), pod_ip.clone());
        let pod_uid = Some(pod.metadata.uid.clone());
        self.status.pod_info = PodInfo { node_name, pod_ip, pod_uid, ..std::mem::take(&mut self.status.pod_info) };
    }

    pub(super) fn sync_ready(&mut self, pod: &Pod) {
        let containers = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
        let blocked = containers.filter_map(|container| container.blocked()).next_back().filter(|_| !pod.is_ready());
        let (reason, message) = match blocked {
            Some(why) if why.message.is_empty() => (Reason::StartContainerFailed, self.draft.cut(&why.reason)),
            Some(why) => (Reason::StartContainerFailed, self.draft.cut(&why.message)),
            None => (Reason::PodReady, String::new()),
        };
        // The Pod's time, unless we held the condition back beyond it.
        let held_since = self.status.conditions.get(ConditionType::Ready).map(|ready| ready.last_transition_time);
        let flipped = pod.condition(PodConditionType::Ready).and_then(|ready| ready.last_transition_time);
        let time = flipped.filter(|flipped| Some(*flipped) >= held_since).unwrap_or(self.now);
        self.status.conditions.set(ConditionType::Ready, pod.is_ready(), reason, &message, time);
    }

    /// Makes `Ready` false, and keeps what it says if it already is.
    pub(super) fn lower_ready(&mut self) {
        if !self.status.conditions.is_false(ConditionType::Ready) {
            self.set(ConditionType::Ready, false, Reason::PodReady, "");
        }
    }

    fn is_rate_limited(&self) -> bool {
        let Some(PodRateLimit { threshold, max_delay }) = self.draft.world.settings.pod_rate_limit else {
            return false;
        };
        let is_young = |created| self.now < created + max_delay;
        let mut starting = self.draft.world.fleet.starting_with_priority().filter(|it| is_young(it.metadata.created()));
        !self.sandbox.has_priority() && is_young(self.sandbox.metadata.created()) && starting.nth(threshold).is_some()
    }
}
