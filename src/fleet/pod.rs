//! The little of a Pod that plans read.

use std::sync::Arc;

use serde::Deserialize;

use super::View;
use crate::api::keys::{annotation, label};
use crate::api::runtime::{AGENT_RUNTIME, Target};
use crate::api::{Container, Kind, Meta, Resources, Revision, Sandbox, Time, tight};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pod {
    pub metadata: Meta,
    pub node_name: Arc<str>,
    pub containers: Arc<PodContainers>,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodContainers {
    pub regular: Vec<Container>,
    pub init: Vec<Container>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    /// 0 before Kubernetes 1.34.
    pub observed_generation: i64,
    pub phase: PodPhase,
    pub message: Box<str>,
    #[serde(rename = "podIP")]
    pub pod_ip: Box<str>,
    /// Only those that say something: see [`Pod::decode`].
    pub conditions: Vec<PodCondition>,
    #[serde(deserialize_with = "tight")]
    pub container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "tight")]
    pub init_container_statuses: Vec<ContainerStatus>,
    /// How Kubernetes reported a resize before 1.33.
    pub resize: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum PodConditionType {
    Ready,
    PodScheduled,
    PodResizePending,
    PodResizeInProgress,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodCondition {
    pub r#type: PodConditionType,
    #[serde(default, deserialize_with = "is_true")]
    pub status: bool,
    #[serde(default)]
    pub reason: Box<str>,
    #[serde(default)]
    pub message: Box<str>,
    pub last_transition_time: Option<Time>,
}

/// The API server does not check the status of a Pod's conditions.
fn is_true<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    String::deserialize(deserializer).map(|status| status == "True")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Arc<str>,
    pub image: Arc<str>,
    #[serde(rename = "imageID")]
    pub image_id: Arc<str>,
    pub ready: bool,
    pub restart_count: i32,
    pub state: ContainerState,
    pub resources: Option<Arc<Resources>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Running>,
    pub waiting: Option<Box<Stopped>>,
    pub terminated: Option<Box<Stopped>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stopped {
    pub reason: Box<str>,
    pub message: Box<str>,
    pub exit_code: i32,
}

impl ContainerStatus {
    /// Why the container cannot start, as opposed to not having started yet.
    pub fn blocked(&self) -> Option<&Stopped> {
        self.state
            .waiting
            .as_deref()
            .filter(|why| !matches!(&*why.reason, "" | "PodInitializing" | "ContainerCreating"))
    }
}

impl View for Pod {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl Pod {
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: Arc<str>,
            containers: Vec<Container>,
            init_containers: Vec<Container>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Whole {
            metadata: Meta,
            spec: Spec,
            status: PodStatus,
        }
        let Whole { metadata, spec, mut status } = serde_json::from_str(json)?;
        status.conditions.retain(|condition| match condition.r#type {
            PodConditionType::Other => false,
            PodConditionType::PodScheduled => !condition.status,
            _ => true,
        });
        status.conditions.shrink_to_fit();
        let containers = Arc::new(PodContainers { regular: spec.containers, init: spec.init_containers });
        Ok(Self { metadata, node_name: spec.node_name, containers, status })
    }

    pub fn condition(&self, r#type: PodConditionType) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_ready(&self) -> bool {
        !self.has_ended() && self.condition(PodConditionType::Ready).is_some_and(|ready| ready.status)
    }

    pub fn is_usable(&self) -> bool {
        self.is_ready() && !self.metadata.is_deleting()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    pub fn revision(&self) -> Option<&str> {
        self.metadata.labels.get(label::POD_TEMPLATE_HASH)
    }

    pub fn runs(&self, revision: &Revision) -> bool {
        self.revision() == Some(revision.as_str())
    }

    /// Whether it is left over from another Sandbox of the same name.
    pub fn belongs_elsewhere(&self, sandbox: &Sandbox) -> bool {
        self.metadata.owner(Kind::Sandbox).is_some_and(|owner| owner.uid != sandbox.metadata.uid)
    }

    pub fn container_status(&self, name: &str) -> Option<&ContainerStatus> {
        self.status.container_statuses.iter().find(|status| &*status.name == name)
    }

    /// The first container, init containers included, that cannot start or has died, in words.
    pub fn start_failure(&self) -> Option<String> {
        let init = self.status.init_container_statuses.iter().map(|status| (status, true));
        let mut all = init.chain(self.status.container_statuses.iter().map(|status| (status, false)));
        let container = all.find_map(|(status, is_init)| {
            let name = &status.name;
            let ended = status.state.terminated.as_ref().filter(|end| !is_init || end.exit_code != 0);
            let blocked = status.blocked().map(|why| format!("container {name}: {} - {}", why.reason, why.message));
            blocked.or_else(|| {
                ended.map(|end| {
                    format!("container {name}: terminated with exit code {} - {}", end.exit_code, end.reason)
                })
            })
        });
        let ended = || format!("Pod status phase is {:?}: {}", self.status.phase, self.status.message);
        container.or_else(|| self.has_ended().then(ended))
    }

    /// Of the first container, where the agent runtime runs.
    pub fn main_status(&self) -> Option<&ContainerStatus> {
        self.container_status(&self.containers.regular.first()?.name)
    }

    /// Names one life of the agent runtime, which forgets everything when its container restarts.
    pub fn runtime_instance(&self) -> String {
        format!("{}/{}", self.metadata.uid, self.main_status().map_or(0, |main| main.restart_count))
    }

    /// The address comes from the Pod, never from the Sandbox's status: that may be of an earlier Pod.
    pub fn target(&self, sandbox: &Sandbox) -> Target {
        let token = sandbox.runtime_token();
        Target {
            namespace: self.metadata.namespace.to_string(),
            pod: self.metadata.name.to_string(),
            pod_uid: self.metadata.uid.to_string(),
            container: self.containers.regular.first().map(|main| main.name.to_string()).unwrap_or_default(),
            ip: self.status.pod_ip.to_string(),
            tls_port: sandbox.metadata.annotations.get(annotation::RUNTIME_TLS_PORT).map(str::to_owned),
            url: sandbox.runtime_url().map(str::to_owned),
            expects_runtime: token.is_some() || sandbox.lists_runtime(AGENT_RUNTIME),
            token,
        }
    }

    /// Why the scheduler has not placed it.
    pub fn unscheduled(&self) -> Option<&PodCondition> {
        self.condition(PodConditionType::PodScheduled)
    }
}
