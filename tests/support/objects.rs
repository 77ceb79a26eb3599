//! Kinds, the smallest valid object of each, and short ways to read and change JSON objects.

use serde_json::{Map, Value, json};

const AGENTS: &str = "agents.kruise.io/v1alpha1";

/// A namespaced kind: its `apiVersion` and its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const SANDBOX: Kind = Kind(AGENTS, "Sandbox");
pub const SET: Kind = Kind(AGENTS, "SandboxSet");
pub const TEMPLATE: Kind = Kind(AGENTS, "SandboxTemplate");
pub const CLAIM: Kind = Kind(AGENTS, "SandboxClaim");
pub const OP: Kind = Kind(AGENTS, "SandboxUpdateOps");
pub const POD: Kind = Kind("v1", "Pod");
pub const PVC: Kind = Kind("v1", "PersistentVolumeClaim");
pub const EVENT: Kind = Kind("v1", "Event");
pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
pub const SECRET: Kind = Kind("v1", "Secret");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");

impl<'a> Kind<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self(object.text("/apiVersion"), object.text("/kind"))
    }

    pub fn plural(self) -> String {
        let name = self.1.to_lowercase();
        match name.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with('s') => name,
            None if name.ends_with('x') => name + "es",
            None => name + "s",
        }
    }

    pub fn path(self, namespace: &str) -> String {
        let root = if self.0.contains('/') { "apis" } else { "api" };
        format!("/{root}/{}/namespaces/{namespace}/{}", self.0, self.plural())
    }

    pub fn named(self, name: &str) -> Value {
        json!({"apiVersion": self.0, "kind": self.1, "metadata": {"name": name}})
    }
}

/// A Pod template, or a patch for one, with a container `main`.
pub fn pod_template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

/// Runs `app:1`.
pub fn sandbox(name: &str) -> Value {
    SANDBOX.named(name).with_spec(json!({"template": pod_template("app:1")}))
}

/// Runs `app:1`.
pub fn set(name: &str, replicas: usize) -> Value {
    SET.named(name).with_spec(json!({"replicas": replicas, "template": pod_template("app:1")}))
}

pub fn claim(name: &str, set: &str, replicas: usize) -> Value {
    CLAIM.named(name).with_spec(json!({"templateName": set, "replicas": replicas}))
}

/// Moves the Sandboxes with `labels`, such as `app=web,tier=a`, to `image`.
pub fn op(name: &str, labels: &str, image: &str) -> Value {
    let labels: Map<_, _> =
        labels.split(',').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.to_owned(), json!(v))).collect();
    OP.named(name).with_spec(json!({"selector": {"matchLabels": labels}, "patch": pod_template(image)}))
}

/// The part of a spec that runs one shell script before an upgrade and one after it.
pub fn upgrade_hooks(pre: &str, post: &str) -> Value {
    let hook = |script| json!({"exec": {"command": ["sh", "-c", script]}});
    json!({"lifecycle": {"preUpgrade": hook(pre), "postUpgrade": hook(post)}})
}

pub fn pod(name: &str, image: &str) -> Value {
    POD.named(name).with(pod_template(image))
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// What is absent reads as empty.
pub trait Object: Sized {
    /// Applies a JSON merge patch.
    fn with(self, patch: Value) -> Self;
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The whole number at a JSON pointer.
    fn number(&self, pointer: &str) -> i64;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn condition(&self, kind: &str) -> &Value;

    fn with_spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    /// Whether the condition is `True`.
    fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    fn reason(&self, condition: &str) -> &str {
        self.condition(condition).text("/reason")
    }

    fn message(&self, condition: &str) -> &str {
        self.condition(condition).text("/message")
    }

    /// Of a Pod's or a template's first container.
    fn image(&self) -> &str {
        match self.text("/spec/containers/0/image") {
            "" => self.text("/spec/template/spec/containers/0/image"),
            image => image,
        }
    }
}

impl Object for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut all = self["status"]["conditions"].as_array().into_iter().flatten();
        all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }
}
