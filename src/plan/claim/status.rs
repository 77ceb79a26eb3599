//! What a claim tells its author. Scripts match these messages.

use crate::api::{ClaimPhase, ConditionType, Reason, Sandbox, SandboxClaim, SandboxClaimStatus, Time};
use crate::kubernetes::{Quantity, duration};
use crate::plan::{Draft, EventReason};

pub enum Ending {
    Filled,
    TimedOut,
    NoPool,
    ResizeDisabled,
    Invalid(String),
}

/// A claim's next status, in the making.
pub struct Report<'a> {
    claim: &'a SandboxClaim,
    status: SandboxClaimStatus,
    count: usize,
    has_worked: bool,
    now: Time,
}

impl<'a> Report<'a> {
    pub fn new(claim: &'a SandboxClaim, count: usize, has_worked: bool, now: Time) -> Self {
        let mut status = SandboxClaimStatus {
            observed_generation: claim.metadata.generation,
            phase: Some(ClaimPhase::Claiming),
            message: format!("Claiming sandboxes: {count}/{} claimed", claim.replicas()).into(),
            claimed_replicas: i32::try_from(count).unwrap_or(i32::MAX),
            claim_start_time: claim.status.claim_start_time.or(Some(now.whole_seconds())),
            completion_time: None,
            conditions: claim.status.conditions.clone(),
        };
        // Left over when somebody sets a completed claim back.
        [ConditionType::Completed, ConditionType::TimedOut].into_iter().for_each(|it| status.conditions.remove(it));
        Self { claim, status, count, has_worked, now }
    }

    pub fn started(&self) -> Time {
        self.status.claim_start_time.unwrap_or(self.now)
    }

    /// Says so if a delivered Sandbox runs without the change that the claim asked for.
    pub fn note_shortfalls(&mut self, delivered: &[&Sandbox], draft: &Draft<'_>) {
        let Some(update) = &self.claim.spec.inplace_update else { return };
        let shortfall = delivered.iter().find_map(|sandbox| {
            let name = &sandbox.metadata.name;
            let outcome = sandbox.status.conditions.get(ConditionType::InplaceUpdate);
            if let Some(failed) = outcome.filter(|outcome| outcome.reason == Reason::Failed) {
                return Some((Reason::Failed, format!("Sandbox {name}: {}", failed.message)));
            }
            let has = &sandbox.spec.template.as_ref()?.containers().first()?.resources;
            let (field, _) = update.cpu().find(|(field, cpu)| {
                let present = if *field == "requests" { &has.requests } else { &has.limits };
                present.get("cpu").and_then(|text| text.parse::<Quantity>().ok()).as_ref() != Some(cpu)
            })?;
            Some((Reason::NotApplicable, format!("Sandbox {name}: its first container has no cpu {field} to resize")))
        });
        if let Some((reason, message)) = shortfall {
            self.set(ConditionType::InplaceUpdateFailed, reason, &draft.cut(&message));
        }
    }

    /// `failure` is why the latest Sandbox could not be prepared.
    pub fn finish(
        mut self,
        ending: Option<Ending>,
        failure: Option<&str>,
        draft: &mut Draft<'_>,
    ) -> SandboxClaimStatus {
        let (count, wanted) = (self.count, self.claim.replicas());
        if let Some(cause) = failure.map(|cause| draft.cut(cause)) {
            if self.status.conditions.get(ConditionType::SandboxesFailed).is_none_or(|it| *it.message != *cause) {
                draft.warn(EventReason::PreparationFailed, &cause);
            }
            self.set(ConditionType::SandboxesFailed, Reason::PreparationFailed, &cause);
        }
        let gained = count.saturating_sub(self.claim.claimed());
        if gained > 0 && self.has_worked {
            draft.normal(EventReason::SandboxClaimed, format!("Claimed {gained} sandbox(es), total: {count}/{wanted}"));
        }
        if let Some(ending) = ending {
            self.complete(ending, draft);
        }
        self.status
    }

    fn complete(&mut self, ending: Ending, draft: &mut Draft<'_>) {
        let (count, wanted) = (self.count, self.claim.replicas());
        let (reason, message) = match ending {
            Ending::Filled => {
                let message = format!("Successfully claimed {count}/{wanted} sandboxes");
                if !self.has_worked {
                    draft.normal(EventReason::ClaimCompleted, &message);
                }
                self.status.conditions.remove(ConditionType::SandboxesFailed);
                (Reason::AllReplicasClaimed, message)
            }
            Ending::TimedOut => {
                let after = format!("after {}, claimed {count}/{wanted}", duration::format(self.now - self.started()));
                self.set(ConditionType::TimedOut, Reason::ClaimTimeoutReached, &format!("Timeout {after}"));
                (Reason::TimeoutReached, format!("Timeout reached {after} sandboxes"))
            }
            Ending::NoPool => (
                Reason::SandboxSetNotFound,
                draft.cut(&format!("SandboxSet {} not found", self.claim.spec.template_name)),
            ),
            Ending::ResizeDisabled => {
                let message = "in-place resource resize is disabled by feature gate SandboxInPlaceResourceResize";
                draft.warn(EventReason::FeatureGateDisabled, message);
                (Reason::FeatureGateDisabled, message.to_owned())
            }
            Ending::Invalid(faults) => {
                draft.warn(EventReason::InvalidClaimSpec, &faults);
                (Reason::InvalidClaimSpec, draft.cut(&faults))
            }
        };
        match reason {
            Reason::AllReplicasClaimed => {
                self.set(ConditionType::Completed, reason, &format!("Successfully claimed all {count} sandboxes"));
            }
            _ => self.set(ConditionType::Completed, reason, &message),
        }
        self.status.phase = Some(ClaimPhase::Completed);
        self.status.completion_time = Some(self.now.whole_seconds());
        self.status.message = message.into();
    }

    fn set(&mut self, condition: ConditionType, reason: Reason, message: &str) {
        self.status.conditions.set(condition, true, reason, message, self.now);
    }
}
