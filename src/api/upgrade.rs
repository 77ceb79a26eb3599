//! What an op and a Sandbox tell each other during an upgrade, and an op's settings.
//!
//! Each side has one record and never writes the other's. The op's is an annotation, written with the lock. The
//! Sandbox's is a condition, written with the failure. So no crash can part either from the fact that it dates.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::{annotation, label};
use super::{
    ConditionType, Conditions, Hook, Lifecycle, Op, OpPhase, Reason, Replacement, Revision, Sandbox, StartState, Time,
    Uid, digest,
};
use crate::kubernetes::duration;

/// An op's account of one Sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpRecord {
    pub op: Uid,
    /// When the progress deadline began to run.
    pub started: Time,
    /// The template that the op wants. Absent when the op left the spec alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Ops that had updated the Sandbox, and were still running, when this one took it. They go on counting it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub updated_by: Vec<Uid>,
    /// The op left the spec alone, and an earlier op's policy is still in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_policy: bool,
}

impl OpRecord {
    pub fn new(op: &Uid, started: Time) -> Self {
        Self { op: op.clone(), started, revision: None, outcome: None, updated_by: Vec::new(), inherits_policy: false }
    }

    /// Whether the Sandbox's upgrade policy is an op's, and must go when the upgrade is over.
    pub fn holds_policy(&self) -> bool {
        self.inherits_policy || (self.revision.is_some() && !matches!(self.outcome, Some(Outcome::Updated(_))))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// When the op saw it succeed.
    Updated(Time),
    /// What it failed of.
    Failed(String),
}

/// A Sandbox's account of the failure that holds up its upgrade.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureRecord {
    /// The lock that the failure happened under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Uid>,
    /// The [`Sandbox::attempt`] that failed.
    pub attempt: Revision,
    /// The first failure under this lock, from which the recovery window runs.
    pub since: Time,
    /// Whether trying again cannot help, as when a hook ran and failed. Stored as the condition's reason.
    #[serde(skip)]
    pub terminal: bool,
}

impl FailureRecord {
    pub fn read(conditions: &Conditions) -> Option<Self> {
        let condition = conditions.get(ConditionType::UpgradeFailure)?;
        Some(Self { terminal: condition.reason == Reason::Terminal, ..serde_json::from_str(&condition.message).ok()? })
    }

    pub fn write(&self, conditions: &mut Conditions, now: Time) {
        let reason = if self.terminal { Reason::Terminal } else { Reason::Recoverable };
        conditions.set(ConditionType::UpgradeFailure, true, reason, &json!(self).to_string(), now);
    }
}

impl Reason {
    pub fn is_upgrade_failure(&self) -> bool {
        matches!(
            self,
            Self::PreUpgradeFailed | Self::CheckpointFailed | Self::UpgradePodFailed | Self::PostUpgradeFailed
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Stage {
    PreUpgrade,
    PostUpgrade,
}

impl Lifecycle {
    /// The hook of a stage, if it has a command.
    pub fn hook(&self, stage: Stage) -> Option<&Hook> {
        let hook = match stage {
            Stage::PreUpgrade => &self.pre_upgrade,
            Stage::PostUpgrade => &self.post_upgrade,
        };
        hook.as_ref().filter(|hook| !hook.command().is_empty())
    }

    /// The longest that both hooks can run.
    pub fn timeouts(&self) -> SignedDuration {
        [Stage::PreUpgrade, Stage::PostUpgrade]
            .into_iter()
            .filter_map(|stage| self.hook(stage))
            .map(Hook::timeout)
            .sum()
    }
}

impl Hook {
    pub fn command(&self) -> &[String] {
        self.exec.as_ref().map_or(&[], |exec| &exec.command)
    }

    pub fn timeout(&self) -> SignedDuration {
        SignedDuration::from_secs(self.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(60).into())
    }
}

impl Sandbox {
    pub fn lock(&self) -> Option<Uid> {
        self.metadata.labels.get(label::UPGRADE_LOCK).map(Uid::from)
    }

    pub fn op_record(&self) -> Option<OpRecord> {
        serde_json::from_str(self.metadata.annotations.get(annotation::UPGRADE_RECORD)?).ok()
    }

    pub fn set_op_record(&mut self, record: &OpRecord) {
        self.metadata.annotations.insert(annotation::UPGRADE_RECORD, &json!(record).to_string());
    }

    pub fn replacement(&self) -> Option<Replacement> {
        self.spec.upgrade_policy?.r#type
    }

    pub fn hook(&self, stage: Stage) -> Option<&Hook> {
        self.spec.lifecycle.as_ref()?.hook(stage)
    }

    /// The step of the upgrade that is under way, or `Succeeded` after one.
    pub fn upgrade_step(&self) -> Option<&Reason> {
        self.status.conditions.reason(ConditionType::Upgrading)
    }

    /// Whether an op waits for this paused Sandbox to get a Pod.
    pub fn has_resume_trigger(&self) -> bool {
        self.metadata.annotations.is_true(annotation::RESUME_TRIGGER)
    }

    /// Names the template, hooks and policy together, however they are spelled. It is stored, so its input is fixed.
    pub fn attempt(&self) -> Revision {
        let hook = |stage| self.hook(stage).map(|hook| (hook.command(), hook.timeout().as_secs()));
        let parts = json!([self.own_revision(), hook(Stage::PreUpgrade), hook(Stage::PostUpgrade), self.replacement()]);
        digest(&[&parts.to_string()])
    }
}

/// What an op does when its selector overlaps that of an active one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Deny,
    Queue,
}

/// Reads a recovery window, from a flag or an annotation.
pub fn parse_recovery_window(text: &str) -> Result<SignedDuration, String> {
    let window = duration::parse(text).ok().filter(|window| !window.is_negative());
    window.ok_or_else(|| "must be a duration of zero or more, such as 5m, 90s or 0".to_owned())
}

/// Reads a progress deadline, from a flag or an annotation.
pub fn parse_progress_deadline(text: &str) -> Result<SignedDuration, String> {
    let deadline = duration::parse(text).ok().filter(SignedDuration::is_positive);
    deadline.ok_or_else(|| "must be a duration above zero, such as 10m or 1h30m".to_owned())
}

/// The message of an op's `Observed` condition, which [`Op::limits_in_force`] reads.
pub fn describe_limits(window: SignedDuration, deadline: SignedDuration) -> String {
    format!("recovery window {window:#}, progress deadline {deadline:#}")
}

impl Op {
    /// The recovery window and the progress deadline that the controller applies, from annotations or its flags.
    pub fn limits_in_force(&self) -> Option<(SignedDuration, SignedDuration)> {
        let message = &self.status.conditions.get(ConditionType::Observed)?.message;
        let (window, deadline) = message.strip_prefix("recovery window ")?.split_once(", progress deadline ")?;
        Some((window.parse().ok()?, deadline.parse().ok()?))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Some(OpPhase::Completed | OpPhase::Failed))
    }

    pub fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    pub fn is_updating(&self) -> bool {
        self.status.phase == Some(OpPhase::Updating) && !self.metadata.is_deleting()
    }

    pub fn starts_from(&self, state: StartState) -> bool {
        let states = &self.spec.state_filter.states;
        if states.is_empty() { state == StartState::Running } else { states.contains(&state) }
    }

    /// Fails with the annotation's value when that is neither of the two.
    pub fn on_conflict(&self) -> Result<OnConflict, &str> {
        match self.metadata.annotations.get(annotation::ON_CONFLICT) {
            None | Some("Deny") => Ok(OnConflict::Deny),
            Some("Queue") => Ok(OnConflict::Queue),
            Some(other) => Err(other),
        }
    }

    pub fn recovery_window(&self) -> Result<Option<SignedDuration>, String> {
        self.metadata.annotations.get(annotation::RECOVERY_WINDOW).map(parse_recovery_window).transpose()
    }

    pub fn progress_deadline(&self) -> Result<Option<SignedDuration>, String> {
        self.metadata.annotations.get(annotation::PROGRESS_DEADLINE).map(parse_progress_deadline).transpose()
    }
}
