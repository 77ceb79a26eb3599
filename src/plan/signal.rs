//! What a plan tells the outside besides its status: Events, and what the metrics cannot read from objects.

use crate::api::{Key, Kind, Object, Spec, Uid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Signal {
    Event(Event),
    LockConflict,
}

/// The object that an Event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: Kind,
    pub key: Key,
    pub uid: Uid,
}

impl Subject {
    pub fn of<S: Spec>(object: &Object<S>) -> Self {
        Self { kind: S::KIND, key: object.key(), uid: object.metadata.uid.clone() }
    }

    pub fn normal(&self, reason: EventReason, message: impl Into<String>) -> Signal {
        Signal::Event(Event { about: self.clone(), warning: false, reason, message: message.into() })
    }

    pub fn warning(&self, reason: EventReason, message: impl Into<String>) -> Signal {
        Signal::Event(Event { about: self.clone(), warning: true, reason, message: message.into() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub about: Subject,
    pub warning: bool,
    pub reason: EventReason,
    pub message: String,
}

/// Each is sent as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventReason {
    // On a Sandbox.
    SandboxPending,
    SandboxRunning,
    SandboxPaused,
    SandboxResuming,
    SandboxUpgrading,
    SandboxRecycling,
    SandboxSucceeded,
    SandboxFailed,
    SandboxTerminating,
    PodCreateFailed,
    PodOwnerMismatch,
    InvalidRetention,
    RuntimeInitialized,
    RuntimeTokenMismatch,
    RuntimeTLSStampFailed,
    InplaceUpdateForbidden,
    InplaceUpdateFailed,
    UpgradeResuming,
    UpgradeResumed,
    PreUpgradeFailed,
    CheckpointStarted,
    CheckpointSucceeded,
    CheckpointFailed,
    UpgradePodReplaced,
    UpgradePodFailed,
    PostUpgradeFailed,
    UpgradeSucceeded,
    RecyclingStarted,
    RecyclingSucceeded,
    RecyclingFailed,
    RecyclingTimeout,
    RecyclingRejected,
    // On an op, beside SandboxUpgrading.
    SandboxUpdateOpsPhaseChanged,
    PatchFailed,
    WaitingForOp,
    RecoveryWindowEntered,
    SandboxUpgradeFailed,
    SandboxDeleted,
    BudgetExhausted,
    SandboxesSkipped,
    // On a pool or its members.
    SandboxCreated,
    CreateSandboxFailed,
    RollingUpdate,
    SandboxScaledDown,
    FailedSandboxDeleted,
    TemplateNameTaken,
    // On a claim.
    SandboxClaimed,
    NoAvailableSandboxes,
    ClaimCompleted,
    FeatureGateDisabled,
    SandboxClaimTTLDelete,
    UnknownPhase,
    InvalidClaimSpec,
    PreparationFailed,
}
