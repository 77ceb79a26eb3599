//! Status conditions, and every type and reason that we write.

use serde::{Deserialize, Serialize};

use super::{Time, tight};

open_enum! {
    ConditionType {
        // On any kind.
        Stalled,
        // On a Sandbox.
        Ready, SandboxPaused, SandboxResumed, RuntimeInitialized, InplaceUpdate, Upgrading, Recycling,
        UpgradeFailure, PodOutdated,
        // On an op.
        Started, Observed, Progressing, Recovering, SandboxesFailed, SandboxesSkipped,
        // On a claim.
        Completed, TimedOut, InplaceUpdateFailed,
        // On a pool.
        Stocked, Outdated,
    }
}

open_enum! {
    Reason {
        // Of several types.
        Pending, Succeeded, Failed, InvalidSpec,
        // Stalled.
        StepFailed, PodOwnerMismatch, InvalidRetention, Unscheduled, RateLimited,
        // Ready.
        PodReady, StartContainerFailed, PodCreateFailed, InplaceUpdating, Upgrading, PodEnded,
        // SandboxPaused and SandboxResumed.
        StopPauseSucceed, CreatePod, ResumePod,
        // Upgrading.
        Resuming, ResumeSucceed, PreUpgrade, PreUpgradeFailed, Checkpointing, CheckpointFailed, UpgradePod,
        UpgradePodFailed, PostUpgrade, PostUpgradeFailed,
        // UpgradeFailure and PodOutdated.
        Recoverable, Terminal, SpecChanged, Inherited,
        // Recycling.
        RecyclingStarted, RecyclingCompleted, RecyclingSucceeded, RecyclingFailed, RecyclingTimeout, RecyclingRejected,
        // Of an op.
        NoConflict, Updating, Paused, WaitingForOp, SandboxesHeld, BudgetExhausted, Completed, SandboxesFailed,
        ProgressDeadlineExceeded, InRecoveryWindow, NotApplicable,
        // Of a claim.
        AllReplicasClaimed, TimeoutReached, ClaimTimeoutReached, SandboxSetNotFound, FeatureGateDisabled,
        InvalidClaimSpec, NoAvailableSandboxes, PreparationFailed, SandboxNotReady, UnknownPhase,
        // Of a pool.
        AllAvailable, MembersMissing, MembersStarting, MembersWaiting, MembersFailing, TemplateNameTaken,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: ConditionType,
    pub status: Truth,
    pub reason: Reason,
    pub message: Box<str>,
    pub last_transition_time: Time,
    /// We never set it, but keep it on other programs' conditions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "tight")] Vec<Condition>);

impl Conditions {
    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, r#type: ConditionType) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_true(&self, r#type: ConditionType) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == Truth::True)
    }

    pub fn is_false(&self, r#type: ConditionType) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == Truth::False)
    }

    pub fn reason(&self, r#type: ConditionType) -> Option<&Reason> {
        self.get(r#type).map(|condition| &condition.reason)
    }

    /// Sets a condition. Its time moves only when its status does.
    pub fn set(&mut self, r#type: ConditionType, status: impl Into<Truth>, reason: Reason, message: &str, now: Time) {
        let (status, message, last_transition_time) = (status.into(), message.into(), now.whole_seconds());
        let mut new = Condition { r#type, status, reason, message, last_transition_time, observed_generation: None };
        match self.0.iter_mut().find(|old| old.r#type == new.r#type) {
            None => self.0.push(new),
            Some(old) => {
                if old.status == status {
                    new.last_transition_time = old.last_transition_time;
                }
                *old = new;
            }
        }
    }

    /// Sets a condition that is `True` while there is something to say, and absent otherwise.
    pub fn report(&mut self, r#type: ConditionType, reason: Reason, message: Option<&str>, now: Time) {
        match message {
            Some(message) => self.set(r#type, true, reason, message, now),
            None => self.remove(r#type),
        }
    }

    /// Restarts the clock of a condition that times something.
    pub fn touch(&mut self, r#type: ConditionType, now: Time) {
        for condition in self.0.iter_mut().filter(|condition| condition.r#type == r#type) {
            condition.last_transition_time = now.whole_seconds();
        }
    }

    pub fn remove(&mut self, r#type: ConditionType) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}

/// Cuts `text` to at most `limit` bytes, between characters, and marks the cut.
pub fn truncate(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(limit)]) }
}
