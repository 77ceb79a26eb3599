//! The webhooks that we serve, as the API server is told of them.

use serde_json::{Value, json};

use crate::api::keys::label;
use crate::api::{GROUP, VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Configuration {
    Mutating,
    Validating,
}

impl Configuration {
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Mutating => "MutatingWebhookConfiguration",
            Self::Validating => "ValidatingWebhookConfiguration",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mutating => "sandbox-controller-mutating-webhook-configuration",
            Self::Validating => "sandbox-controller-validating-webhook-configuration",
        }
    }

    pub fn entries(self) -> &'static [Entry] {
        match self {
            Self::Mutating => &MUTATING,
            Self::Validating => &VALIDATING,
        }
    }
}

pub struct Entry {
    pub name: &'static str,
    pub path: &'static str,
    /// False for the entries that an installation of OpenKruise's controller lacks.
    pub inherited: bool,
    resource: &'static str,
    operations: &'static [&'static str],
    fails_closed: bool,
    scope: Scope,
}

enum Scope {
    Everything,
    SandboxPods,
    /// An Eviction does not carry its Pod's labels, so only its namespace can narrow the rule.
    OutsideKubeSystem,
    Locked,
}

const fn entry(
    name: &'static str,
    path: &'static str,
    resource: &'static str,
    operations: &'static [&'static str],
) -> Entry {
    Entry { name, path, inherited: true, resource, operations, fails_closed: false, scope: Scope::Everything }
}

const WRITES: &[&str] = &["CREATE", "UPDATE"];

const MUTATING: [Entry; 2] = [
    Entry { fails_closed: true, ..entry("md-sbs.kb.io", "/default-sandboxset", "sandboxsets", WRITES) },
    Entry { fails_closed: true, ..entry("md-sbt.kb.io", "/default-sandboxtemplate", "sandboxtemplates", &["CREATE"]) },
];

const VALIDATING: [Entry; 7] = [
    Entry { fails_closed: true, ..entry("v-sbs.kb.io", "/validate-sandboxset", "sandboxsets", WRITES) },
    entry("v-sbt.kb.io", "/validate-sandboxtemplate", "sandboxtemplates", &["CREATE"]),
    Entry { scope: Scope::SandboxPods, ..entry("v-pod-delete.kb.io", "/validate-pod-delete", "pods", &["DELETE"]) },
    Entry {
        scope: Scope::OutsideKubeSystem,
        ..entry("v-pod-eviction.kb.io", "/validate-pod-delete", "pods/eviction", &["CREATE"])
    },
    Entry { fails_closed: true, ..entry("v-suo.kb.io", "/validate-sandboxupdateops", "sandboxupdateops", WRITES) },
    Entry { inherited: false, ..entry("v-sbc.kb.io", "/validate-sandboxclaim", "sandboxclaims", WRITES) },
    Entry {
        inherited: false,
        scope: Scope::Locked,
        ..entry("v-sbx.kb.io", "/validate-sandbox", "sandboxes", &["UPDATE"])
    },
];

impl Entry {
    /// An item of a configuration's `webhooks`.
    pub fn to_json(&self, client_config: Value) -> Value {
        let (group, version) = if self.resource.starts_with("pods") { ("", "v1") } else { (GROUP, VERSION) };
        let mut entry = json!({
            "name": self.name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": client_config,
            "failurePolicy": if self.fails_closed { "Fail" } else { "Ignore" },
            "sideEffects": "None",
            // Where a silent webhook is ignored, its timeout is only a delay for the caller.
            "timeoutSeconds": if self.fails_closed { 10 } else { 5 },
            "rules": [{
                "apiGroups": [group],
                "apiVersions": [version],
                "operations": self.operations,
                "resources": [self.resource],
            }],
        });
        if self.fails_closed && self.operations == WRITES {
            // Removing a finalizer must work while we are down, or a namespace would hang on it.
            let expression = "!has(object.metadata.deletionTimestamp)";
            entry["matchConditions"] = json!([{"name": "not-being-deleted", "expression": expression}]);
        }
        let (selector, term) = match self.scope {
            Scope::Everything => return entry,
            Scope::SandboxPods => (
                "objectSelector",
                json!({"key": label::CREATED_BY, "operator": "In", "values": [label::CREATED_BY_SANDBOX]}),
            ),
            Scope::OutsideKubeSystem => (
                "namespaceSelector",
                json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}),
            ),
            Scope::Locked => ("objectSelector", json!({"key": label::UPGRADE_LOCK, "operator": "Exists"})),
        };
        entry[selector] = json!({"matchExpressions": [term]});
        entry
    }
}
