//! SandboxUpdateOps, "op" for short: one change to the templates of many Sandboxes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, HasConditions, Kind, Lifecycle, Object, RawJson, Replacement, Spec, is_default};
use crate::kubernetes::{IntOrPercent, LabelSelector};

pub type Op = Object<OpSpec>;

/// Which Sandboxes to change, how, and how many at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["selector"]))]
pub struct OpSpec {
    /// Selects Sandboxes in this namespace. Immutable.
    pub selector: Option<LabelSelector>,
    /// A strategic merge patch whose root is the Pod template. Immutable.
    pub patch: Option<RawJson>,
    /// Commands to run around the replacement of each Pod. Immutable.
    pub lifecycle: Option<Box<Lifecycle>>,
    /// How Pods are replaced, and how many at a time.
    #[serde(skip_serializing_if = "is_default")]
    pub update_strategy: OpStrategy,
    /// While true no further Sandbox is started.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The phases from which a Sandbox may be started.
    #[serde(skip_serializing_if = "is_default")]
    pub state_filter: StateFilter,
}

impl Spec for OpSpec {
    const KIND: Kind = Kind::Op;
    type Status = OpStatus;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OpStrategy {
    /// Recreate, the default, or CheckpointRestore.
    pub r#type: Option<Replacement>,
    /// How many Sandboxes may be updating or failed at once: a number, or a percentage that is rounded up. 1 by default.
    pub max_unavailable: Option<IntOrPercent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StateFilter {
    /// Running alone by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub states: Vec<StartState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum StartState {
    Running,
    Paused,
}

open_enum! {
    OpPhase { Pending, Updating, Completed, Failed }
}

/// How far an op has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["failedReplicas", "replicas", "updatedReplicas", "updatingReplicas"]))]
pub struct OpStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Pending, Updating, Completed or Failed. The last two are final.
    pub phase: Option<OpPhase>,
    /// Sandboxes that the op has started or has yet to start.
    pub replicas: i32,
    /// Sandboxes that run the new template.
    pub updated_replicas: i32,
    /// Sandboxes under way, those in their recovery window included.
    pub updating_replicas: i32,
    /// Sandboxes that failed.
    pub failed_replicas: i32,
    /// What the op is doing or waiting for.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl HasConditions for OpStatus {
    fn conditions_mut(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}
