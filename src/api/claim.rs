//! SandboxClaim: a one-off request for Sandboxes from a pool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd::{at_least_a_second, immutable, keyed_by};
use super::runtime::Mount;
use super::{Conditions, HasConditions, Key, Kind, Object, RuntimeRef, Spec, Time, is_default};
use crate::kubernetes::{Quantity, StringMap};

pub type SandboxClaim = Object<SandboxClaimSpec>;

/// Which Sandboxes to take, and how to prepare them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["templateName"]))]
pub struct SandboxClaimSpec {
    /// The name of the SandboxSet to take from.
    pub template_name: Box<str>,
    /// How many Sandboxes to take.
    #[schemars(range(min = 1), transform = immutable("replicas"))]
    pub replicas: i32,
    /// How long to try. The claim then completes with what it has.
    #[schemars(transform = at_least_a_second("claimTimeout"))]
    pub claim_timeout: Box<str>,
    /// How long to keep the completed claim; negative keeps it for ever. Its Sandboxes stay either way.
    pub ttl_after_completed: Box<str>,
    /// How long to wait for a Sandbox that was created or changed for this claim.
    #[schemars(transform = at_least_a_second("waitReadyTimeout"))]
    pub wait_ready_timeout: Box<str>,
    /// Whether to create a Sandbox when the pool has none.
    pub create_on_no_stock: bool,
    /// Whether to keep a Sandbox whose preparation failed, for a look at it.
    #[serde(skip_serializing_if = "is_default")]
    pub reserve_failed_sandbox: bool,
    /// When to delete the claimed Sandboxes.
    pub shutdown_time: Option<Time>,
    /// Added to each Sandbox and its Pod.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub labels: StringMap,
    /// Added to each Sandbox and its Pod.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub annotations: StringMap,
    /// Sent to the agent runtime. They never enter the Pod's spec.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub env_vars: StringMap,
    /// Whether to leave the agent runtime uninitialised.
    pub skip_init_runtime: bool,
    /// Changes to the first container, made without a new Pod.
    pub inplace_update: Option<Box<InplaceUpdate>>,
    /// CSI volumes for the agent runtime to mount.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("mountPath"))]
    pub dynamic_volumes_mount: Vec<Mount>,
    /// Accepted, with no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<RuntimeRef>,
}

impl Default for SandboxClaimSpec {
    fn default() -> Self {
        Self {
            template_name: "".into(),
            replicas: 1,
            claim_timeout: "1m".into(),
            ttl_after_completed: "60m".into(),
            wait_ready_timeout: "30s".into(),
            create_on_no_stock: true,
            reserve_failed_sandbox: false,
            shutdown_time: None,
            labels: StringMap::default(),
            annotations: StringMap::default(),
            env_vars: StringMap::default(),
            skip_init_runtime: false,
            inplace_update: None,
            dynamic_volumes_mount: Vec::new(),
            runtimes: Vec::new(),
        }
    }
}

impl Spec for SandboxClaimSpec {
    const KIND: Kind = Kind::Claim;
    type Status = SandboxClaimStatus;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InplaceUpdate {
    /// The image to run instead.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Box<str>,
    /// The resources to have instead. Only cpu is applied, and only where the template sets it.
    pub resources: Option<Resize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resize {
    /// New requests.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// New limits.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

open_enum! {
    ClaimPhase { Claiming, Completed }
}

/// How far a claim has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxClaimStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Claiming or Completed. The condition Completed says with what result.
    pub phase: Option<ClaimPhase>,
    /// The progress or the result, in words.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Box<str>,
    /// How many Sandboxes are taken and prepared.
    #[schemars(skip_serializing_if = "is_default")]
    pub claimed_replicas: i32,
    /// When claimTimeout began to run.
    pub claim_start_time: Option<Time>,
    /// When ttlAfterCompleted began to run.
    pub completion_time: Option<Time>,
    /// The result, or what the claim waits for.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl HasConditions for SandboxClaimStatus {
    fn conditions_mut(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

impl SandboxClaim {
    pub fn is_completed(&self) -> bool {
        self.status.phase == Some(ClaimPhase::Completed)
    }

    /// The SandboxSet that it takes from.
    pub fn pool(&self) -> Key {
        self.key().sibling(&self.spec.template_name)
    }

    pub fn replicas(&self) -> usize {
        usize::try_from(self.spec.replicas).unwrap_or(0)
    }

    /// The count in the stored status.
    pub fn claimed(&self) -> usize {
        usize::try_from(self.status.claimed_replicas).unwrap_or(0)
    }
}

impl InplaceUpdate {
    /// The cpu that it asks for, under `requests` and `limits`.
    pub fn cpu(&self) -> impl Iterator<Item = (&'static str, &Quantity)> {
        let fields = self.resources.iter().flat_map(|it| [("requests", &it.requests), ("limits", &it.limits)]);
        fields.filter_map(|(field, amounts)| Some((field, amounts.get("cpu")?)))
    }
}
