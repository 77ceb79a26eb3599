//! The defaults that Kubernetes gives a workload's Pod template and volume claims.
//!
//! They feed revisions, so there must be no more and no fewer than OpenKruise's controller applies.
//! Parts of the wrong type are left for validation to report.

use serde_json::{Value, json};

use super::Quantity;
use super::image::default_pull_policy;

/// Sets a field of `object` that is absent or null, and returns the field.
pub fn fill<'a>(object: &'a mut Value, field: &str, default: impl Into<Value>) -> Option<&'a mut Value> {
    let value = object.as_object_mut()?.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = default.into();
    }
    Some(value)
}

/// For fields where Go cannot tell the zero value from an absent one.
fn fill_zero(object: &mut Value, field: &str, default: impl Into<Value>) {
    let default = default.into();
    let zero = match default {
        Value::String(_) => json!(""),
        Value::Array(_) => json!([]),
        _ => json!(0),
    };
    if let Some(value) = fill(object, field, default.clone()).filter(|value| **value == zero) {
        *value = default;
    }
}

/// Calls `apply` on what lies at `path`, where `*` stands for each item of a list or value of a map.
fn each(value: &mut Value, path: &[&str], apply: &dyn Fn(&mut Value)) {
    match (path, value) {
        ([], value) => apply(value),
        (["*", rest @ ..], Value::Array(items)) => items.iter_mut().for_each(|item| each(item, rest, apply)),
        (["*", rest @ ..], Value::Object(map)) => map.values_mut().for_each(|item| each(item, rest, apply)),
        ([field, rest @ ..], value) => value.get_mut(field).into_iter().for_each(|inner| each(inner, rest, apply)),
    }
}

pub fn default_pod_template(template: &mut Value) {
    let Some(spec) = fill(template, "spec", json!({})) else { return };
    fill_zero(spec, "dnsPolicy", "ClusterFirst");
    fill_zero(spec, "restartPolicy", "Always");
    fill_zero(spec, "schedulerName", "default-scheduler");
    fill(spec, "securityContext", json!({}));
    fill(spec, "terminationGracePeriodSeconds", 30);
    each(spec, &["initContainers", "*"], &default_container);
    each(spec, &["containers", "*"], &default_container);
    each(spec, &["volumes", "*"], &default_volume);
    each(spec, &["overhead", "*"], &round_to_milli);
}

pub fn default_volume_claim(claim: &mut Value) {
    let Some(spec) = fill(claim, "spec", json!({})) else { return };
    fill_zero(spec, "accessModes", ["ReadWriteOnce"]);
    fill(spec, "volumeMode", "Filesystem");
}

fn default_container(container: &mut Value) {
    fill_pull_policy(container, "imagePullPolicy", "image");
    fill_zero(container, "terminationMessagePath", "/dev/termination-log");
    fill_zero(container, "terminationMessagePolicy", "File");
    each(container, &["ports", "*"], &|port| fill_zero(port, "protocol", "TCP"));
    each(container, &["env", "*", "valueFrom", "fieldRef"], &default_field_ref);
    each(container, &["resources", "limits", "*"], &round_to_milli);
    each(container, &["resources", "requests", "*"], &round_to_milli);
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        each(container, &[probe], &default_probe);
    }
    for hook in ["postStart", "preStop"] {
        each(container, &["lifecycle", hook, "httpGet"], &default_http_get);
    }
}

fn default_probe(probe: &mut Value) {
    fill_zero(probe, "timeoutSeconds", 1);
    fill_zero(probe, "periodSeconds", 10);
    fill_zero(probe, "successThreshold", 1);
    fill_zero(probe, "failureThreshold", 3);
    each(probe, &["httpGet"], &default_http_get);
}

fn default_http_get(action: &mut Value) {
    fill_zero(action, "path", "/");
    fill_zero(action, "scheme", "HTTP");
}

fn default_field_ref(reference: &mut Value) {
    fill_zero(reference, "apiVersion", "v1");
}

fn default_volume(volume: &mut Value) {
    // A source that we do not know may be one of a newer Kubernetes, and a second source would break it.
    if volume.as_object().is_some_and(|fields| fields.iter().all(|(name, value)| name == "name" || value.is_null())) {
        fill(volume, "emptyDir", json!({}));
    }
    for source in ["secret", "configMap", "downwardAPI", "projected"] {
        each(volume, &[source], &|source| _ = fill(source, "defaultMode", 0o644));
    }
    each(volume, &["hostPath"], &|source| _ = fill(source, "type", ""));
    each(volume, &["image"], &|source| fill_pull_policy(source, "pullPolicy", "reference"));
    each(volume, &["downwardAPI", "items", "*", "fieldRef"], &default_field_ref);
    each(volume, &["projected", "sources", "*"], &|source| {
        each(source, &["downwardAPI", "items", "*", "fieldRef"], &default_field_ref);
        each(source, &["serviceAccountToken"], &|token| _ = fill(token, "expirationSeconds", 3600));
    });
}

fn fill_pull_policy(object: &mut Value, field: &str, image_field: &str) {
    let policy = default_pull_policy(object.get(image_field).and_then(Value::as_str).unwrap_or_default());
    fill_zero(object, field, policy);
}

fn round_to_milli(value: &mut Value) {
    if let Ok(quantity) = Quantity::from_json(value)
        && quantity.rounded_to_milli() != quantity
    {
        *value = quantity.rounded_to_milli().to_string().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_fill_what_is_absent_or_zero_and_respell_nothing() {
        let mut template = json!({"spec": {
            "terminationGracePeriodSeconds": 0,
            "restartPolicy": "",
            "containers": [{
                "image": "app",
                "ports": [{"containerPort": 80}],
                "resources": {"requests": {"cpu": "1500u", "memory": "1024Mi"}},
                "readinessProbe": {"httpGet": {"port": 80}, "timeoutSeconds": 0, "periodSeconds": 2},
            }],
            "volumes": [
                {"name": "bare"},
                {"name": "newer", "futureSource": {}},
                {"name": "host", "hostPath": {"path": "/"}},
                {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
            ],
        }});
        default_pod_template(&mut template);
        let token = json!({"serviceAccountToken": {"path": "t", "expirationSeconds": 3600}});
        let expected = json!({"spec": {
            "terminationGracePeriodSeconds": 0,
            "restartPolicy": "Always",
            "dnsPolicy": "ClusterFirst",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "containers": [{
                "image": "app",
                "imagePullPolicy": "Always",
                "terminationMessagePath": "/dev/termination-log",
                "terminationMessagePolicy": "File",
                "ports": [{"containerPort": 80, "protocol": "TCP"}],
                "resources": {"requests": {"cpu": "2m", "memory": "1024Mi"}},
                "readinessProbe": {
                    "httpGet": {"port": 80, "path": "/", "scheme": "HTTP"},
                    "timeoutSeconds": 1, "periodSeconds": 2, "successThreshold": 1, "failureThreshold": 3,
                },
            }],
            "volumes": [
                {"name": "bare", "emptyDir": {}},
                {"name": "newer", "futureSource": {}},
                {"name": "host", "hostPath": {"path": "/", "type": ""}},
                {"name": "token", "projected": {"defaultMode": 420, "sources": [token]}},
            ],
        }});
        assert_eq!(template, expected);
    }
}
