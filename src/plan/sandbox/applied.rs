//! What a Pod's template asked for when it was last applied.
//!
//! The Pod's spec cannot tell: webhooks rewrite images, and a LimitRange or an autoscaler changes resources. Comparing
//! a new template with it would restart containers that nobody asked to restart.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::keys::annotation;
use crate::api::{Container, Revision, Sandbox, Template, digest};
use crate::fleet::Pod;
use crate::kubernetes::StringMap;

/// Stored on the Pod as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Applied {
    pub revision: Revision,
    pub immutable: Revision,
    pub containers: Vec<Container>,
    /// A digest of the init containers' images and resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init: Option<Revision>,
    /// The resources that the last update meant to change. They go in a second write, which can fail alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resize: Vec<Container>,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        json!(self).fmt(f)
    }
}

impl Applied {
    /// `template` is resolved, so a Sandbox can trade a reference for a copy of what it names.
    pub fn of(template: &Template, revision: &Revision) -> Self {
        let init = template.init_containers();
        Self {
            revision: revision.clone(),
            immutable: template.immutable_hash(),
            containers: template.containers().to_vec(),
            init: (!init.is_empty()).then(|| digest(&[&json!(init).to_string()])),
            resize: Vec::new(),
        }
    }

    /// What we recorded, unless another controller has updated the Pod since.
    pub fn recorded(pod: &Pod) -> Option<Self> {
        let applied: Self = serde_json::from_str(pod.metadata.annotations.get(annotation::APPLIED_TEMPLATE)?).ok()?;
        pod.runs(&applied.revision).then_some(applied)
    }

    /// The record, or the best guess at one for a Pod that another controller made. `wanted` describes `template`.
    pub fn recall(sandbox: &Sandbox, pod: &Pod, template: &Template, wanted: &Self) -> Self {
        if let Some(recorded) = Self::recorded(pod) {
            return recorded;
        }
        let immutable = immutable_baseline(sandbox, pod).map_or_else(|| wanted.immutable.clone(), Revision::from);
        // If the template with the Pod's own metadata has the Pod's revision, only metadata has changed, as in a claim.
        let as_on_pod = |wanted: &StringMap, on_pod: &StringMap| -> StringMap {
            wanted.keys().filter_map(|key| Some((key, on_pod.get(key)?))).collect()
        };
        let labels = as_on_pod(&template.labels(), &pod.metadata.labels);
        let earlier = template.with_metadata(&labels, &as_on_pod(&template.annotations(), &pod.metadata.annotations));
        let earlier = earlier.revision();
        let adopted = sandbox.adopted_revision().filter(|(ours, _)| *ours == earlier.as_str());
        if pod.revision() == Some(adopted.map_or(earlier.as_str(), |(_, theirs)| theirs)) {
            return wanted.clone();
        }
        let moved = |wanted: &Container| {
            pod.containers.init.iter().any(|on_pod| on_pod.name == wanted.name && on_pod.image != wanted.image)
        };
        let init = if template.init_containers().iter().any(moved) { None } else { wanted.init.clone() };
        Self { immutable, containers: pod.containers.regular.clone(), init, ..Self::default() }
    }
}

/// The hash of the immutable part of a Pod that carries no record of ours.
pub(super) fn immutable_baseline<'a>(sandbox: &'a Sandbox, pod: &Pod) -> Option<&'a str> {
    let annotations = &sandbox.metadata.annotations;
    let adopted = annotations.get(annotation::POD_BASELINE).and_then(|text| text.split_once('/'));
    let adopted = adopted.filter(|(uid, _)| *uid == pod.metadata.uid.as_str()).map(|(_, hash)| hash);
    adopted.or_else(|| annotations.non_empty(annotation::IMMUTABLE_HASH))
}
