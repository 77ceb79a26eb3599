//! SandboxSet, a warm pool, and SandboxTemplate, what one is made from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Conditions, HasConditions, Kind, Object, PauseStrategy, RawJson, Revision, RuntimeRef, Spec, Template, TemplateRef,
    is_default,
};
use crate::kubernetes::IntOrPercent;

pub type SandboxSet = Object<SandboxSetSpec>;
pub type SandboxTemplate = Object<SandboxTemplateSpec>;

/// A pool of Sandboxes that run before anybody asks for one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["replicas"]))]
pub struct SandboxSetSpec {
    /// How many unclaimed Sandboxes to keep.
    pub replicas: i32,
    /// The Pod that each member runs. Excludes templateRef.
    pub template: Option<Template>,
    /// A SandboxTemplate in this namespace. Excludes template.
    pub template_ref: Option<Box<TemplateRef>>,
    /// PersistentVolumeClaims made for each member.
    pub volume_claim_templates: Option<RawJson>,
    /// Runtimes to inject into each member's Pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<RuntimeRef>,
    /// Copied to each member.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub persistent_contents: Vec<Box<str>>,
    /// Copied to each member.
    pub pause_strategy: Option<PauseStrategy>,
    /// Bounds the members that are starting while the pool grows. No bound by default.
    #[serde(skip_serializing_if = "is_default")]
    pub scale_strategy: Budget,
    /// Bounds the stock that a rolling update may take away. 20% by default.
    #[serde(skip_serializing_if = "is_default")]
    pub update_strategy: Budget,
}

impl Spec for SandboxSetSpec {
    const KIND: Kind = Kind::Set;
    type Status = SandboxSetStatus;

    fn template_mut(&mut self) -> Option<&mut Option<Template>> {
        Some(&mut self.template)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Budget {
    /// A number, or a percentage of replicas that is rounded up.
    pub max_unavailable: Option<IntOrPercent>,
}

/// The stock of a pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["availableReplicas", "replicas"]))]
pub struct SandboxSetStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Unclaimed members, ready or not.
    pub replicas: i32,
    /// Members that can be claimed now.
    pub available_replicas: i32,
    /// Members of the newest revision.
    #[serde(skip_serializing_if = "is_default")]
    pub updated_replicas: i32,
    /// Members of the newest revision that can be claimed now.
    #[serde(skip_serializing_if = "is_default")]
    pub updated_available_replicas: i32,
    /// The newest revision.
    pub update_revision: Option<Revision>,
    /// The name of the SandboxTemplate that holds the newest revision.
    pub current_revision: Option<Box<str>>,
    /// Selects the members, for the scale subresource.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Box<str>,
    /// Why the pool is short.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl HasConditions for SandboxSetStatus {
    fn conditions_mut(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

/// A Pod template that pools and Sandboxes can refer to by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxTemplateSpec {
    /// The Pod to run. The only field that a reference reads.
    pub template: Option<Template>,
    /// A record of the pool that this was made from.
    pub volume_claim_templates: Option<RawJson>,
    /// A record of the pool that this was made from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<RuntimeRef>,
    /// A record of the pool that this was made from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub persistent_contents: Vec<Box<str>>,
    /// A record of the pool that this was made from.
    pub pause_strategy: Option<PauseStrategy>,
}

impl Spec for SandboxTemplateSpec {
    const KIND: Kind = Kind::Template;
    type Status = ();

    fn template_mut(&mut self) -> Option<&mut Option<Template>> {
        Some(&mut self.template)
    }
}

/// What becomes of a Sandbox's Pod when the Sandbox returns to its pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecyclePolicy {
    /// The next user gets the last one's files and processes.
    #[default]
    KeepPod,
    ReplacePod,
}

impl Budget {
    /// The count for a pool of `replicas`. Text that is no percentage counts as 1.
    pub fn resolve(&self, replicas: usize) -> Option<usize> {
        let count = self.max_unavailable.as_ref()?.resolve(replicas).unwrap_or(1);
        Some(usize::try_from(count).unwrap_or(0))
    }
}

impl SandboxSet {
    pub fn replicas(&self) -> usize {
        usize::try_from(self.spec.replicas).unwrap_or(0)
    }

    /// Fails with the annotation's value when that names no policy.
    pub fn recycle_policy(&self) -> Result<RecyclePolicy, &str> {
        match self.metadata.annotations.get(super::keys::annotation::RECYCLE_POLICY) {
            None | Some("KeepPod") => Ok(RecyclePolicy::KeepPod),
            Some("ReplacePod") => Ok(RecyclePolicy::ReplacePod),
            Some(other) => Err(other),
        }
    }
}
