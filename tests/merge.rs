//! Strategic merge, held against `kubectl patch --local`.

use std::path::Path;
use std::process::Command;

use sandkeeper::dev::programs::{self, KUBERNETES};
use sandkeeper::kubernetes::{Root, canonical_json, strategic_merge};
use serde_json::{Value, json};

fn original() -> Value {
    let container = |name: &str| {
        json!({
            "name": name,
            "image": "app:1",
            "command": ["run", "it"],
            "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
            "envFrom": [{"configMapRef": {"name": "old"}}],
            "ports": [{"containerPort": 53, "protocol": "TCP"}, {"containerPort": 80}, {"containerPort": 53, "protocol": "UDP"}],
            "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
            "volumeMounts": [{"name": "work", "mountPath": "/work"}],
            "volumeDevices": [{"name": "disk", "devicePath": "/dev/a"}],
        })
    };
    json!({
        "metadata": {
            "labels": {"a": "1", "b": "2"},
            "finalizers": ["x/a", "x/b"],
            "ownerReferences": [{"uid": "1", "name": "one"}],
        },
        "spec": {
            "containers": [container("a"), container("b"), container("c")],
            "initContainers": [container("init")],
            "ephemeralContainers": [container("debug")],
            "volumes": [{"name": "work", "emptyDir": {}}],
            "imagePullSecrets": [{"name": "old"}],
            "schedulingGates": [{"name": "old"}],
            "resourceClaims": [{"name": "old"}],
            "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["old"]}],
            "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1}],
            "tolerations": [{"key": "old"}],
            "securityContext": {"runAsUser": 1, "fsGroup": 2},
        },
    })
}

fn spec(patch: Value) -> Value {
    json!({"spec": patch})
}

fn in_container(mut patch: Value) -> Value {
    patch["name"] = json!("b");
    spec(json!({"containers": [patch]}))
}

fn containers(names: &[&str]) -> Value {
    spec(json!({"containers": names.iter().map(|name| json!({"name": name, "image": "app:2"})).collect::<Value>()}))
}

fn patches_that_merge() -> Vec<Value> {
    let named = json!([{"name": "new"}]);
    vec![
        // Merge keys.
        spec(json!({"initContainers": named, "ephemeralContainers": named, "volumes": named})),
        spec(json!({"imagePullSecrets": named, "schedulingGates": named, "resourceClaims": named})),
        spec(json!({"hostAliases": [{"ip": "192.0.2.2"}, {"ip": "192.0.2.1", "hostnames": ["new"]}]})),
        spec(json!({"topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 2}, {"topologyKey": "host"}]})),
        in_container(json!({"env": [{"name": "B", "value": "3"}, {"name": "C"}, {"name": "C", "value": "twice"}]})),
        in_container(json!({"ports": [{"containerPort": 53, "protocol": "UDP", "name": "dns"}]})),
        in_container(json!({"ports": [{"containerPort": 443}]})),
        in_container(json!({"volumeMounts": [{"name": "other", "mountPath": "/work"}, {"mountPath": "/more"}]})),
        in_container(json!({"volumeDevices": [{"name": "disk", "devicePath": "/dev/b"}]})),
        json!({"metadata": {"ownerReferences": [{"uid": "1", "kind": "K"}, {"uid": "2"}], "finalizers": ["x/c", "x/a"]}}),
        // Lists without one.
        in_container(json!({"command": ["other"], "envFrom": [{"secretRef": {"name": "new"}}]})),
        spec(json!({"tolerations": [{"key": "new"}]})),
        spec(json!({"tolerations": []})),
        // Objects, nulls and what changes nothing.
        json!({"metadata": {"labels": {"a": null, "c": "3"}, "annotations": {"new": "1", "never": null}}}),
        spec(json!({"securityContext": {}, "volumes": [], "hostname": null})),
        spec(json!({"securityContext": {"runAsUser": null}, "volumes": null})),
        in_container(json!({"resources": {"limits": {"cpu": "2"}}})),
        // Nothing is cleared implicitly.
        spec(json!({"volumes": [{"name": "work", "configMap": {"name": "c"}}]})),
        in_container(json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]})),
        // Directives.
        spec(json!({"containers": [{"$patch": "delete", "name": "b"}, {"$patch": "delete", "name": "missing"}]})),
        in_container(json!({"ports": [{"$patch": "delete", "containerPort": 53}]})),
        in_container(json!({"env": [{"$patch": "delete", "name": "B"}, {"name": "B", "value": "again"}]})),
        in_container(json!({"env": [{"name": "Z"}, {"$patch": "replace", "name": "discarded"}, {"name": "A"}]})),
        spec(json!({"securityContext": {"$patch": "replace", "runAsGroup": 3}})),
        spec(json!({"securityContext": {"$patch": "delete", "runAsGroup": 3}})),
        json!({"metadata": {"labels": {"$patch": "replace", "only": "this"}}}),
        spec(json!({"volumes": [{"name": "work", "$retainKeys": ["name", "configMap"], "configMap": {"name": "c"}}]})),
        spec(json!({"$setElementOrder/containers": [{"name": "c"}, {"name": "a"}]})),
        in_container(
            json!({"$setElementOrder/env": [{"name": "B"}, {"name": "N"}, {"name": "A"}], "env": [{"name": "N"}]}),
        ),
        json!({"metadata": {"$setElementOrder/finalizers": ["x/b", "x/a"]}}),
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["x/a", "x/missing"]}}),
        in_container(json!({"$deleteFromPrimitiveList/command": ["it"], "$deleteFromPrimitiveList/args": ["none"]})),
        // Under a key that the original lacks.
        spec(json!({"dnsConfig": {"$patch": "replace", "searches": ["a"]}})),
        spec(json!({"readinessGates": [{"$patch": "replace"}, {"conditionType": "kept"}]})),
        // Order.
        containers(&["n"]),
        containers(&["a", "n"]),
        containers(&["c", "n"]),
        containers(&["n", "b"]),
        containers(&["c", "a"]),
        containers(&["c", "n", "b", "m", "a"]),
    ]
}

fn patches_that_fail() -> Vec<Value> {
    vec![
        spec(json!({"containers": [{"image": "app:2"}]})),
        spec(json!({"containers": [{"$patch": "delete"}]})),
        spec(json!({"containers": ["a"]})),
        spec(json!({"containers": [{"$patch": "merge", "name": "a"}]})),
        spec(json!({"securityContext": {"$patch": "merge"}})),
        spec(json!({"securityContext": {"$patch": "remove"}})),
        spec(json!({"securityContext": {"$retainKeys": ["fsGroup"], "runAsUser": 2}})),
        in_container(json!({"$setElementOrder/env": [{"name": "A"}], "env": [{"name": "B"}]})),
        in_container(
            json!({"$setElementOrder/env": [{"name": "A"}, {"name": "B"}], "env": [{"name": "B"}, {"name": "A"}]}),
        ),
    ]
}

struct Kubectl {
    program: std::path::PathBuf,
    folder: tempfile::TempDir,
}

impl Kubectl {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let object =
            json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "t"}, "template": original()});
        std::fs::write(folder.path().join("original.json"), object.to_string()).unwrap();
        Self { program: std::path::absolute(programs::find("kubectl", KUBERNETES).unwrap()).unwrap(), folder }
    }

    fn merge(&self, patch: &Value) -> Result<Value, String> {
        let output = Command::new(&self.program)
            .args(["patch", "--local", "--output=json", "--filename=original.json", "--patch"])
            .arg(json!({"template": patch}).to_string())
            .current_dir(&self.folder)
            .env("KUBECONFIG", Path::new("no-cluster"))
            .output()
            .unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        Ok(serde_json::from_slice::<Value>(&output.stdout).unwrap()["template"].take())
    }
}

#[test]
fn every_merge_rule_gives_what_kubectl_gives() {
    let kubectl = Kubectl::new();
    for patch in patches_that_merge() {
        let ours = strategic_merge(&original(), &patch).unwrap();
        let theirs = kubectl.merge(&patch).unwrap();
        assert!(!ours.to_string().contains('$'), "a directive is left over from {patch}");
        assert_eq!(canonical_json(Root::PodTemplate, &ours), canonical_json(Root::PodTemplate, &theirs), "{patch}");
    }
}

#[test]
fn what_kubectl_cannot_merge_is_refused() {
    let kubectl = Kubectl::new();
    let mut messages = Vec::new();
    for patch in patches_that_fail() {
        assert!(kubectl.merge(&patch).is_err(), "kubectl merges {patch}");
        messages.push(strategic_merge(&original(), &patch).unwrap_err().to_string());
    }
    insta::assert_snapshot!(messages.join("\n"));
}
