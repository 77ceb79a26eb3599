//! What a Sandbox records about the agent runtime in its Pod.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::annotation;
use super::{RuntimeRef, Sandbox, Template, Time, is_default};
use crate::kubernetes::StringMap;

/// The entry of `spec.runtimes` that injects the agent runtime.
pub const AGENT_RUNTIME: &str = "agent-runtime";
pub const TLS_PORT: &str = "49984";

/// Text that must stay out of logs and status.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// The Pod that a call goes to, and what it takes to get in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub namespace: String,
    pub pod: String,
    pub pod_uid: String,
    pub container: String,
    pub ip: String,
    pub token: Option<Secret>,
    /// The annotation as written. A bad one fails the call.
    pub tls_port: Option<String>,
    pub url: Option<String>,
    /// Whether the Sandbox is meant to have a runtime, so that a refused connection is no reason to try `pods/exec`.
    pub expects_runtime: bool,
}

/// A CSI volume that the agent runtime mounts into a running Sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// The PersistentVolume to mount.
    pub pv_name: String,
    /// Where to mount it.
    pub mount_path: String,
    /// The folder of the volume to mount.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub_path: String,
    /// Whether to mount it read-only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Only recorded.
    #[serde(default, rename = "mountID", skip_serializing_if = "is_default")]
    pub mount_id: String,
    /// Only recorded.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub attributes: StringMap,
}

/// Whether a Pod made from these has an agent runtime, injected or as its template's own init container.
pub fn is_present(runtimes: &[RuntimeRef], template: Option<&Template>) -> bool {
    runtimes.iter().any(|runtime| &*runtime.name == AGENT_RUNTIME)
        || template.is_some_and(|it| it.init_containers().iter().any(|container| &*container.name == "runtime"))
}

/// The value of the token status annotation for a token issued now.
pub fn token_status(now: Time) -> String {
    json!({"accessTokenExpiration": (now + jiff::SignedDuration::from_mins(1)).whole_seconds()}).to_string()
}

impl Sandbox {
    pub fn lists_runtime(&self, name: &str) -> bool {
        self.spec.runtimes.iter().any(|runtime| &*runtime.name == name)
    }

    pub fn runtime_token(&self) -> Option<Secret> {
        self.first_annotation([annotation::RUNTIME_TOKEN, annotation::ENVD_TOKEN]).map(Secret::from)
    }

    pub fn runtime_url(&self) -> Option<&str> {
        self.first_annotation([annotation::RUNTIME_URL, annotation::ENVD_URL])
    }

    /// The body of the `/init` call that the claimant made.
    pub fn init_request(&self) -> Option<Secret> {
        self.metadata.annotations.non_empty(annotation::INIT_RUNTIME_REQUEST).map(Secret::from)
    }

    pub fn mounts(&self) -> Result<Vec<Mount>, String> {
        let key = annotation::CSI_VOLUME_CONFIG;
        let Some(text) = self.metadata.annotations.non_empty(key) else { return Ok(Vec::new()) };
        serde_json::from_str(text).map_err(|error| format!("annotation {key} is not a JSON list of mounts: {error}"))
    }

    fn first_annotation(&self, keys: [&str; 2]) -> Option<&str> {
        keys.into_iter().find_map(|key| self.metadata.annotations.non_empty(key))
    }
}
