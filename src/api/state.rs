//! What pools, claims, sandbox-manager and the gateway all derive from a Sandbox, and must agree on.

use super::keys::annotation;
use super::{ConditionType, Kind, OwnerRef, Revision, Sandbox, SandboxPhase, Template, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SandboxState {
    Creating,
    Available,
    Running,
    Paused,
    Dead,
}

impl Sandbox {
    pub fn state(&self, now: Time) -> SandboxState {
        if self.metadata.is_deleting() || self.spec.shutdown_time.is_some_and(|time| now > time) || self.has_ended() {
            return SandboxState::Dead;
        }
        match self.status.phase {
            Some(SandboxPhase::Pending) => SandboxState::Creating,
            _ if self.pool().is_some() && self.is_ready() => SandboxState::Available,
            _ if self.pool().is_some() => SandboxState::Creating,
            Some(SandboxPhase::Running) if self.spec.paused => SandboxState::Paused,
            Some(SandboxPhase::Running) if self.is_ready() => SandboxState::Running,
            Some(SandboxPhase::Running) => SandboxState::Dead,
            _ => SandboxState::Paused,
        }
    }

    /// The SandboxSet that still owns it. A claim removes the reference.
    pub fn pool(&self) -> Option<&OwnerRef> {
        self.metadata.controller(Kind::Set)
    }

    pub fn is_in(&self, phase: SandboxPhase) -> bool {
        self.status.phase == Some(phase)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Some(SandboxPhase::Succeeded | SandboxPhase::Failed | SandboxPhase::Terminating))
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true(ConditionType::Ready)
    }

    /// Whether the status describes the spec as it is now.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    /// Whether somebody waits for this Sandbox's first Pod.
    pub fn has_priority(&self) -> bool {
        let priority = self.metadata.annotations.get(annotation::PRIORITY);
        priority.and_then(|text| text.parse::<i64>().ok()).is_some_and(|priority| priority > 0)
    }

    /// The revision that we compute. `None` with neither a template nor a reference.
    pub fn own_revision(&self) -> Option<Revision> {
        self.hash_with(Template::revision)
    }

    pub fn immutable_hash(&self) -> Option<Revision> {
        self.hash_with(Template::immutable_hash)
    }

    /// The revision that the status and the Pod carry: ours, unless another controller's name for it was adopted.
    pub fn revision(&self) -> Option<Revision> {
        let own = self.own_revision()?;
        Some(self.adopted_revision().filter(|(ours, _)| *ours == own.as_str()).map_or(own, |(_, theirs)| theirs.into()))
    }

    /// Our name for a template, and the one that was stored for it.
    pub fn adopted_revision(&self) -> Option<(&str, &str)> {
        self.metadata.annotations.get(annotation::ADOPTED_REVISION)?.split_once('=')
    }

    fn hash_with(&self, hash: fn(&Template) -> Revision) -> Option<Revision> {
        self.spec.template.as_ref().map(hash).or_else(|| Some(self.spec.template_ref.as_ref()?.revision()))
    }
}
