//! Sends the kubelet's probes through the traffic proxy, which would otherwise intercept and refuse them.

use serde_json::{Value, json};

use super::{InjectError, Object, has, list, object};

const ENABLED: &str = "networking.agents.kruise.io/health-probe-rewrite";
const PROXY_NAME: &str = "networking.agents.kruise.io/sidecar-proxy";
const DEFAULT_PROXY: &str = "istio-proxy";
const PROXY_PORT: u16 = 15020;
const ORIGINALS: &str = "ISTIO_KUBE_APP_PROBERS";

/// Where a handler is in its container, and the first and last parts of its path on the proxy.
const HANDLERS: [(&str, &str, &str); 5] = [
    ("/readinessProbe", "app-health", "readyz"),
    ("/livenessProbe", "app-health", "livez"),
    ("/startupProbe", "app-health", "startupz"),
    ("/lifecycle/preStop", "app-lifecycle", "prestopz"),
    ("/lifecycle/postStart", "app-lifecycle", "poststartz"),
];

pub fn rewrite(pod: &mut Object) -> Result<(), InjectError> {
    let annotation = |key: &str| pod.get("metadata")?["annotations"][key].as_str().filter(|text| !text.is_empty());
    let enabled = annotation(ENABLED) == Some("true");
    let proxy_name = annotation(PROXY_NAME).unwrap_or(DEFAULT_PROXY).to_owned();
    let spec = object(pod, "spec")?;
    if !enabled || !(has(spec, "containers", &proxy_name) || has(spec, "initContainers", &proxy_name)) {
        return Ok(());
    }
    let lists = spec.iter_mut().filter(|(field, _)| matches!(field.as_str(), "containers" | "initContainers"));
    let (mut originals, mut proxy) = (Object::new(), None);
    for container in lists.filter_map(|(_, containers)| containers.as_array_mut()).flatten() {
        if container["name"] == proxy_name.as_str() {
            proxy = container.as_object_mut();
        } else {
            redirect(container, &mut originals);
        }
    }
    if let Some(proxy) = proxy.filter(|_| !originals.is_empty()) {
        let env = list(proxy, "env")?;
        env.retain(|variable| variable["name"] != ORIGINALS);
        env.push(json!({ "name": ORIGINALS, "value": Value::from(originals).to_string() }));
    }
    Ok(())
}

fn redirect(container: &mut Value, originals: &mut Object) {
    let name = container["name"].as_str().unwrap_or_default().to_owned();
    let ports = container["ports"].as_array().cloned().unwrap_or_default();
    for (pointer, group, leaf) in HANDLERS {
        let Some(handler) = container.pointer_mut(pointer).and_then(Value::as_object_mut) else { continue };
        let mut kinds = ["httpGet", "tcpSocket", "grpc"].into_iter();
        let Some(kind) = kinds.find(|kind| handler.get(*kind).is_some_and(Value::is_object)) else { continue };
        let mut action = handler.remove(kind).unwrap_or_default();

        let path = format!("/{group}/{name}/{leaf}");
        let mut get = if kind == "httpGet" { action.clone() } else { json!({}) };
        (get["path"], get["port"]) = (json!(path), json!(PROXY_PORT));
        if get["scheme"] == "HTTPS" {
            get["scheme"] = json!("HTTP");
        }
        handler.insert("httpGet".into(), get);

        if action["port"].is_string() {
            let named = ports.iter().find(|port| port["name"] == action["port"]);
            action["port"] = named.map(|port| port["containerPort"].clone()).unwrap_or_default();
        }
        // A target on the proxy's own port would make it call itself.
        if action["port"].is_number() && (kind == "grpc" || action["port"] != PROXY_PORT) {
            let mut original = json!({ kind: action });
            if let Some(timeout) = handler.get("timeoutSeconds").and_then(Value::as_i64).filter(|timeout| *timeout != 0)
            {
                original["timeoutSeconds"] = json!(timeout);
            }
            originals.insert(path, original);
        }
    }
}
