//! What keeps a Sandbox from being ready, for the pool or the claim that waits for it.

use crate::api::{ConditionType, Reason, Sandbox};
use crate::fleet::{Fleet, Pod, PodCondition};

impl Sandbox {
    pub(super) fn unscheduled<'a>(&self, fleet: &'a Fleet) -> Option<&'a PodCondition> {
        fleet.pods.get(&self.key())?.unscheduled()
    }

    /// `None` while it only needs time.
    pub(super) fn obstacle(&self, fleet: &Fleet) -> Option<String> {
        let conditions = &self.status.conditions;
        let failed = |reason: &Reason| matches!(reason, Reason::PodCreateFailed | Reason::StartContainerFailed);
        let ready = conditions.get(ConditionType::Ready).filter(|ready| failed(&ready.reason));
        let reported = ready.or(conditions.get(ConditionType::Stalled)).map(|it| it.message.to_string());
        let unscheduled = || self.unscheduled(fleet).map(|it| format!("its Pod is {}: {}", it.reason, it.message));
        reported.or_else(unscheduled).or_else(|| Pod::start_failure(fleet.pods.get(&self.key())?))
    }
}
