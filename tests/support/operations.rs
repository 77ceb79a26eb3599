//! For tests of the service as an operator meets it: its TLS ports, its webhook configurations and its rights.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandkeeper::server::certificates::certificates_in;
use sandkeeper::server::registration::Configuration;

use super::*;

pub const SYSTEM: &str = "sandbox-system";
pub const ACCOUNT: &str = "sandbox-controller-manager";
pub const CERTIFICATES: &str = "sandbox-controller-webhook-certs";
pub const LEASE_NAME: &str = "f57b9a68.kruise.io";

pub fn configuration_path(which: Configuration) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}s/{}", which.kind().to_lowercase(), which.name())
}

/// The entries of both webhook configurations.
pub async fn webhook_entries(api: &Api) -> Vec<Value> {
    let mut entries = Vec::new();
    for which in Configuration::ALL {
        entries.extend(api.get(&configuration_path(which)).await.unwrap()["webhooks"].as_array().unwrap().clone());
    }
    entries
}

/// Waits until every entry trusts exactly these PEM certificates, in this order.
pub async fn wait_for_bundle(api: &Api, authorities: &[&str]) {
    let expected = certificates_in(authorities.concat().as_bytes());
    assert_eq!(expected.len(), authorities.len());
    eventually("the trust bundle", async || {
        let entries = webhook_entries(api).await;
        let wrong = entries
            .iter()
            .find(|entry| certificates_in(decoded(entry, "/clientConfig/caBundle").as_bytes()) != expected);
        wrong.map_or(Ok(()), |entry| Err(entry.to_string()))
    })
    .await;
}

/// The base64 text at a JSON pointer.
pub fn decoded(object: &Value, pointer: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(object.text(pointer)).unwrap()).unwrap()
}

/// A client for one of the service's TLS ports, with a new connection for each request.
pub struct Https(kube::Config);

impl Https {
    pub fn trusting(port: u16, authority: &str) -> Self {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        config.root_cert = Some(certificates_in(authority.as_bytes()).iter().map(|der| der.to_vec()).collect());
        config.default_retry = false;
        Self(config)
    }

    pub fn trusting_anyone(port: u16) -> Self {
        let mut client = Self::trusting(port, "");
        client.0.accept_invalid_certs = true;
        client
    }

    pub fn expecting(mut self, name: &str) -> Self {
        self.0.tls_server_name = Some(name.to_owned());
        self
    }

    pub async fn get(&self, path: &str, token: Option<&str>) -> Result<(u16, String), String> {
        let mut request = http::Request::get(path).body(kube::client::Body::empty()).unwrap();
        request
            .headers_mut()
            .extend(token.map(|token| (http::header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap())));
        let client = kube::Client::try_from(self.0.clone()).unwrap();
        let (head, body) = client.send(request).await.map_err(|error| format!("{error:?}"))?.into_parts();
        Ok((head.status.as_u16(), String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap()))
    }

    pub async fn handshake(&self) -> Result<(), String> {
        self.get("/", None).await.map(drop)
    }
}

/// Every document of a YAML stream.
pub fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple::<Value>(text).unwrap().into_iter().filter(|document| !document.is_null()).collect()
}

/// Has each controller make each kind of write, on the simulated node. Leaves a pool, a claim, an op and Sandboxes.
pub async fn exercise_every_controller(ns: &Namespace) {
    let template = |image: &str| {
        let resources = json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "1"}});
        json!({"template": {"spec": {"containers": [{"name": "main", "image": image, "resources": resources}]}}})
    };
    ns.create(set("pool", 2).with_spec(template("app:1"))).await;
    ns.wait_for(SET, "pool", |set| set.number("/status/availableReplicas") == 2).await;
    let change = json!({"inplaceUpdate": {"image": "app:2", "resources": {"requests": {"cpu": "200m"}}}});
    ns.create(claim("job", "pool", 1).with_spec(change).with_spec(json!({"skipInitRuntime": true}))).await;
    assert_eq!(ns.wait_for_phase(CLAIM, "job", "Completed").await.number("/status/claimedReplicas"), 1);
    ns.create(claim("brief", "pool", 1).with_spec(json!({"skipInitRuntime": true, "ttlAfterCompleted": "1s"}))).await;
    ns.wait_gone(CLAIM, "brief").await;
    ns.patch(SET, "pool", json!({}).with_spec(template("app:3")).with_spec(json!({"replicas": 1}))).await;
    let counts = |set: &Value| {
        ["/status/observedGeneration", "/status/replicas", "/status/updatedAvailableReplicas"]
            .map(|count| set.number(count))
    };
    ns.wait_for(SET, "pool", |set| counts(set) == [2, 1, 1]).await;

    let volume = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    ns.run_sandboxes([sandbox("a").labelled("app", "web").with_spec(json!({"volumeClaimTemplates": [volume]}))]).await;
    ns.create(op("roll", "app=web", "app:2")).await;
    assert_eq!(ns.wait_for_phase(OP, "roll", "Completed").await.number("/status/updatedReplicas"), 1);
    ns.patch(SANDBOX, "a", json!({"spec": {"paused": true}})).await;
    ns.wait_for(SANDBOX, "a", |sandbox| sandbox.is("SandboxPaused")).await;
}

/// Each write of the service's account that RBAC refused, as `verb resource`.
pub fn forbidden_writes(cluster: &Cluster) -> std::collections::BTreeSet<String> {
    let writes: Vec<_> = cluster.writes().into_iter().filter(|write| write.user.ends_with(ACCOUNT)).collect();
    assert!(!writes.is_empty(), "the service did not run under its own account");
    writes.iter().filter(|write| write.code == 403).map(|write| format!("{} {}", write.verb, write.resource)).collect()
}
