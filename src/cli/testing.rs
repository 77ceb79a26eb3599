//! Fleets for the tests of `plan` and `status`, fed directly.

use serde_json::{Value, json};

use crate::api::{API_VERSION, Kind, Time};
use crate::fleet::{Fleet, Item, Source};

pub const NOW: Time = ago(0);

pub const fn ago(seconds: i64) -> Time {
    Time::from_seconds(1_800_000_000 - seconds)
}

pub fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

/// From `Type=Status/Reason`, and since 90 seconds.
pub fn condition(head: &str, message: &str) -> Value {
    let parts: Vec<_> = head.split(['=', '/']).collect();
    json!({"type": parts[0], "status": parts[1], "reason": parts[2], "message": message, "lastTransitionTime": ago(90)})
}

pub fn member_of(pool: &str) -> Value {
    let owner = json!({"apiVersion": API_VERSION, "kind": "SandboxSet", "name": pool, "uid": pool, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// An hour old, in namespace `team`, with its name for a UID. Each of `patches` is merged over the one before.
pub fn object(name: &str, patches: &[Value]) -> Value {
    let mut object = json!({"metadata": {
        "name": name, "namespace": "team", "uid": name, "resourceVersion": "1", "creationTimestamp": ago(3600),
    }});
    patches.iter().for_each(|patch| json_patch::merge(&mut object, patch));
    object
}

pub fn put(fleet: &mut Fleet, kind: Kind, name: &str, patches: &[Value]) {
    fleet.apply(Item::decode(kind, &object(name, patches).to_string()).unwrap().unwrap(), Source::Watch);
}

/// Labelled `app=web`, and ready on `app:1`, unless `patches` say otherwise.
pub fn put_sandbox(fleet: &mut Fleet, name: &str, patches: &[Value]) {
    let running = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"template": template("app:1")},
        "status": {
            "phase": "Running", "conditions": [condition("Ready=True/PodReady", "")],
            "sandboxIp": "10.0.0.1", "nodeName": "node-1", "podInfo": {"podIP": "10.0.0.1"},
        },
    });
    put(fleet, Kind::Sandbox, name, &[&[running], patches].concat());
}

/// Moves `app=web` to `app:2`.
pub fn op_spec() -> Value {
    json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "patch": template("app:2")}})
}
