//! Sandbox: one Pod that holds somebody's work.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, HasConditions, Kind, Object, RawJson, Revision, Spec, Template, Time, Uid, is_default};
use crate::kubernetes::StringMap;

pub type Sandbox = Object<SandboxSpec>;

/// What a Sandbox runs, and when it pauses and ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxSpec {
    /// The Pod to run. Wins over templateRef.
    pub template: Option<Template>,
    /// A SandboxTemplate in this namespace, read each time a Pod is created.
    pub template_ref: Option<Box<TemplateRef>>,
    /// PersistentVolumeClaims made for this Sandbox alone. Their data outlives its Pods.
    pub volume_claim_templates: Option<RawJson>,
    /// Runtimes to inject into each new Pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<RuntimeRef>,
    /// Accepted, with no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub persistent_contents: Vec<Box<str>>,
    /// Accepted, with no effect: every pause deletes the Pod.
    pub pause_strategy: Option<Box<PauseStrategy>>,
    /// While true the Sandbox has no Pod, and keeps only its volumes.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// When to set paused.
    pub pause_time: Option<Time>,
    /// When to delete the Sandbox.
    pub shutdown_time: Option<Time>,
    /// How a template change reaches the Pod. Without a policy it is made in place.
    pub upgrade_policy: Option<UpgradePolicy>,
    /// Commands to run around the replacement of the Pod.
    pub lifecycle: Option<Box<Lifecycle>>,
}

impl Spec for SandboxSpec {
    const KIND: Kind = Kind::Sandbox;
    type Status = SandboxStatus;

    fn template_mut(&mut self) -> Option<&mut Option<Template>> {
        Some(&mut self.template)
    }
}

/// Names a SandboxTemplate. The order of these fields is part of a revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRef {
    /// The name of the SandboxTemplate.
    pub name: Box<str>,
    /// Plays no part in the look-up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Box<str>>,
    /// Plays no part in the look-up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeRef {
    /// A key of the injection ConfigMap, such as agent-runtime.
    pub name: Box<str>,
}

/// How to pause. The order of these fields is part of a revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PauseStrategy {
    /// Stop or Hibernate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<PauseType>,
    /// Settings for Hibernate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hibernate_strategy: Option<HibernateStrategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PauseType {
    Stop,
    Hibernate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HibernateStrategy {
    /// The way to hibernate.
    #[serde(skip_serializing_if = "is_default")]
    pub r#type: Box<str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UpgradePolicy {
    /// Recreate replaces the Pod. CheckpointRestore takes a Checkpoint of it first.
    pub r#type: Option<Replacement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Replacement {
    #[default]
    Recreate,
    CheckpointRestore,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    /// Runs in the old Pod, which is kept unless this succeeds.
    pub pre_upgrade: Option<Hook>,
    /// Runs in the new Pod once that is ready.
    pub post_upgrade: Option<Hook>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    /// What to run.
    pub exec: Option<Exec>,
    /// How long the command may run.
    #[schemars(extend("default" = 60))]
    pub timeout_seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Exec {
    /// The program and its arguments. No shell is involved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
}

open_enum! {
    SandboxPhase { Pending, Running, Paused, Resuming, Upgrading, Recycling, Succeeded, Failed, Terminating }
}

/// What the controller last saw of a Sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Pending, Running, Paused, Resuming, Upgrading, Recycling, Succeeded or Failed.
    pub phase: Option<SandboxPhase>,
    /// Why the Sandbox ended.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Box<str>,
    /// What the Sandbox is doing or waiting for.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The revision of the template in the spec.
    pub update_revision: Option<Revision>,
    /// The node of the latest Pod.
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: Arc<str>,
    /// The address of the latest Pod.
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox_ip: Box<str>,
    /// The latest Pod.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_info: PodInfo,
    /// How often the Sandbox has returned to its pool.
    #[serde(skip_serializing_if = "is_default")]
    pub recycled_count: i32,
}

impl HasConditions for SandboxStatus {
    fn conditions_mut(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodInfo {
    /// The Pod's node.
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: Arc<str>,
    /// The Pod's address.
    #[serde(rename = "podIP", skip_serializing_if = "is_default")]
    pub pod_ip: Box<str>,
    /// The Pod's UID.
    #[serde(rename = "podUID")]
    pub pod_uid: Option<Uid>,
    /// Never written.
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub labels: Option<Box<StringMap>>,
    /// Never written.
    #[schemars(extend("x-kubernetes-map-type" = "granular"))]
    pub annotations: Option<Box<StringMap>>,
}
