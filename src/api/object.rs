//! What the five kinds have in common.

use std::fmt::{self, Debug};
use std::hash::Hash;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{API_VERSION, Conditions, Key, Meta, Template, drop_nulls, merge_diff};

/// Every kind that we read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Sandbox,
    Set,
    Template,
    Claim,
    Op,
    Checkpoint,
    Pod,
    VolumeClaim,
    ConfigMap,
    PodTemplate,
    Event,
}

impl Kind {
    const fn facts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Sandbox => (API_VERSION, "Sandbox", "sandboxes"),
            Self::Set => (API_VERSION, "SandboxSet", "sandboxsets"),
            Self::Template => (API_VERSION, "SandboxTemplate", "sandboxtemplates"),
            Self::Claim => (API_VERSION, "SandboxClaim", "sandboxclaims"),
            Self::Op => (API_VERSION, "SandboxUpdateOps", "sandboxupdateops"),
            Self::Checkpoint => (API_VERSION, "Checkpoint", "checkpoints"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::VolumeClaim => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::ConfigMap => ("v1", "ConfigMap", "configmaps"),
            Self::PodTemplate => ("v1", "PodTemplate", "podtemplates"),
            Self::Event => ("v1", "Event", "events"),
        }
    }

    pub const fn api_version(self) -> &'static str {
        self.facts().0
    }

    pub const fn name(self) -> &'static str {
        self.facts().1
    }

    pub const fn plural(self) -> &'static str {
        self.facts().2
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Plain data that crosses the wire.
pub trait Wire: Clone + Debug + Default + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Debug + Default + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static> Wire for T {}

/// The spec of one of the five kinds.
pub trait Spec: Wire {
    const KIND: Kind;
    type Status: Wire;

    fn template_mut(&mut self) -> Option<&mut Option<Template>> {
        None
    }
}

/// A status that can say what holds its object up.
pub trait HasConditions {
    fn conditions_mut(&mut self) -> &mut Conditions;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, bound = "")]
pub struct Object<S: Spec> {
    pub metadata: Meta,
    pub spec: S,
    pub status: S::Status,
    /// Why the stored object did not decode. Its spec is then empty and must not be acted on.
    #[serde(skip)]
    pub undecodable: Option<Box<str>>,
}

impl<S: Spec> Object<S> {
    pub fn key(&self) -> Key {
        self.metadata.key()
    }

    /// Decodes a stored object. One that is malformed keeps its metadata, so it can be reported and deleted.
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Identity {
            metadata: Meta,
        }
        #[derive(Deserialize)]
        struct Stored<T> {
            status: T,
        }
        serde_json::from_str(json).or_else(|error| {
            let located = serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_str(json));
            let cause = located.err().map_or_else(|| error.to_string(), |error| error.to_string());
            // A position moves with every write, and the message would then be written again without end.
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            Ok(Self {
                metadata: serde_json::from_str::<Identity>(json)?.metadata,
                spec: S::default(),
                status: serde_json::from_str::<Stored<_>>(json).map(|stored| stored.status).unwrap_or_default(),
                undecodable: Some(cause.into()),
            })
        })
    }

    /// The merge patch that gives this object the metadata and spec of `next`, and only while it is at this version.
    pub fn patch_to(&self, next: &Self) -> Value {
        let split = |object: &Self| {
            let mut spec = object.spec.clone();
            let template = spec.template_mut().and_then(Option::take);
            let body = serde_json::to_value(spec).unwrap_or_default();
            (json!({"metadata": object.metadata, "spec": body}), template)
        };
        let ((old, old_template), (new, new_template)) = (split(self), split(next));
        let mut patch = merge_diff(&old, &new).unwrap_or_else(|| json!({}));
        if old_template != new_template {
            patch["spec"]["template"] = new_template.map_or(Value::Null, |new| new.patch_from(old_template.as_ref()));
        }
        self.guarded(patch)
    }

    /// Like [`Self::patch_to`], for the status subresource.
    pub fn status_patch(&self, next: &S::Status) -> Value {
        let (old, mut new) = (json!(self.status), json!(next));
        let Some(Value::Object(mut patch)) = merge_diff(&old, &new) else { return self.guarded(json!({})) };
        // A counter that the schema requires reads as 0 while it is absent, so no difference would ever write it.
        let counters = new.as_object_mut().into_iter().flatten().filter(|(_, value)| value.is_number());
        patch.extend(counters.map(|(key, value)| (key.clone(), value.take())));
        self.guarded(json!({"status": patch}))
    }

    /// The body that creates this object.
    pub fn to_manifest(&self) -> Value {
        let mut whole = json!({"apiVersion": API_VERSION, "kind": S::KIND.name(), "metadata": self.metadata});
        whole["spec"] = serde_json::to_value(&self.spec).unwrap_or_default();
        drop_nulls(&mut whole);
        whole
    }

    fn guarded(&self, mut patch: Value) -> Value {
        patch["metadata"]["resourceVersion"] = json!(self.metadata.version);
        patch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Sandbox;

    #[test]
    fn a_patch_is_guarded_and_names_only_what_changed() {
        let stored = r#"{"metadata":{"name":"a","resourceVersion":"7","labels":{"x":"1"}},
            "spec":{"future":1,"paused":true,"template":{"spec":{"future":2,"containers":[]}}}}"#;
        let seen = Sandbox::decode(stored).unwrap();
        let mut next = seen.clone();
        next.metadata.labels.remove("x");
        let labels = [("y", "2")].into_iter().collect();
        next.spec.template = seen.spec.template.as_ref().map(|old| old.with_metadata(&labels, &old.annotations()));
        let expected = json!({
            "metadata": {"resourceVersion": "7", "labels": {"x": null}},
            "spec": {"template": {"metadata": {"labels": {"y": "2"}}}},
        });
        assert_eq!(seen.patch_to(&next), expected);
    }

    #[test]
    fn a_malformed_object_keeps_its_identity_and_names_the_field() {
        let sandbox = Sandbox::decode(r#"{"metadata":{"name":"a"},"spec":{"paused":"yes"}}"#).unwrap();
        assert_eq!(&*sandbox.metadata.name, "a");
        assert_eq!(
            sandbox.undecodable.as_deref(),
            Some(r#"spec.paused: invalid type: string "yes", expected a boolean"#)
        );
    }
}
