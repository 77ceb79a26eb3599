//! The CustomResourceDefinitions, generated from the types.
//!
//! Their schemas equal those of OpenKruise's controller, so either program runs on either set.

mod schema;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use schemars::JsonSchema;
use serde_json::{Value, json};

pub use self::schema::{AT_LEAST_A_SECOND, QUANTITY};
pub(super) use self::schema::{at_least_a_second, immutable, keyed_by};
use super::{GROUP, Kind, OpSpec, SandboxClaimSpec, SandboxSetSpec, SandboxSpec, SandboxTemplateSpec, Spec, VERSION};

/// A column of `kubectl get`: its heading, its type and where its value is.
type Column = (&'static str, &'static str, &'static str);

const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");
const PHASE: Column = ("Phase", "string", ".status.phase");
const SANDBOX_COLUMNS: &[Column] = &[
    ("Status", "string", ".status.phase"),
    AGE,
    ("Claimed", "string", r".metadata.labels.agents\.kruise\.io/sandbox-claimed"),
    ("shutdown_time", "string", ".spec.shutdownTime"),
    ("pause_time", "string", ".spec.pauseTime"),
    ("RecycledCount", "integer", ".status.recycledCount"),
    ("Message", "string", ".status.message"),
];
const SET_COLUMNS: &[Column] = &[
    ("Replicas", "integer", ".status.replicas"),
    ("Available", "integer", ".status.availableReplicas"),
    ("UpdatedReplicas", "integer", ".status.updatedReplicas"),
    ("UpdatedAvailableReplicas", "integer", ".status.updatedAvailableReplicas"),
    ("UpdateRevision", "string", ".status.updateRevision"),
    AGE,
];
const CLAIM_COLUMNS: &[Column] = &[
    PHASE,
    ("Template", "string", ".spec.templateName"),
    ("Desired", "integer", ".spec.replicas"),
    ("Claimed", "integer", ".status.claimedReplicas"),
    AGE,
];
const OP_COLUMNS: &[Column] = &[
    PHASE,
    ("Total", "integer", ".status.replicas"),
    ("Updated", "integer", ".status.updatedReplicas"),
    ("Updating", "integer", ".status.updatingReplicas"),
    ("Failed", "integer", ".status.failedReplicas"),
    AGE,
];

pub fn all() -> Vec<CustomResourceDefinition> {
    let typed = |(_, definition)| serde_json::from_value(definition).expect("each definition is a valid CRD");
    definitions().into_iter().map(typed).collect()
}

/// The same as JSON, where a limit such as `minimum: 1` stays a whole number.
pub fn definitions() -> [(Kind, Value); 5] {
    [
        definition::<SandboxSpec>("sbx", "One Pod that holds somebody's work.", SANDBOX_COLUMNS),
        definition::<SandboxSetSpec>("sbs", "A pool of running Sandboxes that wait to be claimed.", SET_COLUMNS),
        definition::<SandboxTemplateSpec>("sbt", "A Pod template with a name.", &[]),
        definition::<SandboxClaimSpec>("sbc", "A one-off request for Sandboxes from a pool.", CLAIM_COLUMNS),
        definition::<OpSpec>("suo", "One change to the Pod templates of many Sandboxes.", OP_COLUMNS),
    ]
}

fn definition<S>(short_name: &str, description: &str, columns: &[Column]) -> (Kind, Value)
where
    S: Spec<Status: JsonSchema> + JsonSchema,
{
    let kind = S::KIND;
    let mut version = json!({"name": VERSION, "served": true, "storage": true});
    let mut properties = json!({
        "apiVersion": {"type": "string", "description": "The API group and version of this object."},
        "kind": {"type": "string", "description": "The kind of this object."},
        "metadata": {"type": "object"},
        "spec": schema::of::<S>(),
    });
    if kind != Kind::Template {
        properties["status"] = schema::of::<S::Status>();
        version["subresources"]["status"] = json!({});
        let column = |(name, r#type, path): &Column| json!({"name": name, "type": r#type, "jsonPath": path});
        version["additionalPrinterColumns"] = columns.iter().map(column).collect();
    }
    if kind == Kind::Set {
        version["subresources"]["scale"] = json!({
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        });
    }
    version["schema"]["openAPIV3Schema"] =
        json!({"description": description, "type": "object", "required": ["spec"], "properties": properties});
    let names = json!({
        "kind": kind.name(),
        "listKind": format!("{kind}List"),
        "plural": kind.plural(),
        "singular": kind.name().to_lowercase(),
        "shortNames": [short_name],
    });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural())},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    });
    (kind, definition)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let fields = [schema, &schema["items"]].into_iter().filter_map(|schema| schema["properties"].as_object());
        let within = |(name, field): (&String, &Value)| {
            let path = format!("{path}.{name}");
            let own = (field["description"].is_null() && name != "metadata").then(|| path.clone());
            own.into_iter().chain(undescribed(field, &path))
        };
        fields.flatten().flat_map(within).collect()
    }

    #[test]
    fn kubectl_explain_has_words_for_every_field() {
        for definition in all() {
            let schema = &json!(definition.spec.versions[0].schema)["openAPIV3Schema"];
            assert_eq!(undescribed(schema, &definition.spec.names.kind), [""; 0]);
        }
    }
}
