//! A Sandbox from its first Pod to its deletion.

mod options;
mod pause;
mod pod;
mod recycle;
mod runtime;

use crate::support::*;

const FINALIZER: &str = "agents.kruise.io/sandbox";
const TOKEN: &str = "agents.kruise.io/runtime-access-token";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn with_volume(object: Value) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object.with_spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}))
}

async fn edit(ns: &Namespace, name: &str, spec: Value) {
    ns.patch(SANDBOX, name, json!({"spec": spec})).await;
}

async fn pause(ns: &Namespace, name: &str) -> Value {
    edit(ns, name, json!({"paused": true})).await;
    ns.wait_for(SANDBOX, name, |sandbox| sandbox.is("SandboxPaused")).await
}

async fn resume(ns: &Namespace, name: &str) -> Value {
    edit(ns, name, json!({"paused": false})).await;
    ns.wait_ready(SANDBOX, name).await
}

async fn says(ns: &Namespace, name: &str, condition: &str, text: &str) -> Value {
    ns.wait_for(SANDBOX, name, |sandbox| sandbox.message(condition).contains(text)).await
}

fn pod_uid(sandbox: &Value) -> &str {
    sandbox.text("/status/podInfo/podUID")
}
