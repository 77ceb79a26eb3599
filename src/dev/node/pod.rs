//! The parts of a Pod that the node reads.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodReadinessGate, PodStatus, ResourceRequirements};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub annotations: BTreeMap<String, String>,
    pub deletion_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub readiness_gates: Vec<PodReadinessGate>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub resources: ResourceRequirements,
    pub restart_policy: Option<String>,
}

impl Pod {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// Whether a kubelet, or someone in its place, has reported on it.
    pub fn has_started(&self) -> bool {
        self.status.container_statuses.is_some() || self.status.phase.as_deref().is_some_and(|phase| phase != "Pending")
    }
}
