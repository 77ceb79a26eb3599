//! Certificates and the webhook configurations that trust them.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandkeeper::server::registration::Configuration;
use tokio::process::Command;

use crate::support::operations::*;
use crate::support::*;

/// A Secret in the form that OpenKruise's controller leaves: RSA keys in PKCS#1, good for ten years.
async fn inherited_secret(folder: &Path) -> Value {
    let script = "set -e
        for key in ca-key key; do openssl genrsa -traditional -out $key.pem 2048; done
        openssl req -x509 -key ca-key.pem -subj /CN=webhook-cert-ca -days 3650 -out ca-cert.pem
        echo subjectAltName=DNS:localhost,IP:127.0.0.1 >names
        openssl req -new -key key.pem -subj /CN=127.0.0.1 |
            openssl x509 -req -CA ca-cert.pem -CAkey ca-key.pem -set_serial 1 -days 3650 -extfile names -out cert.pem
        cp cert.pem tls.crt; cp key.pem tls.key";
    Output::of(Command::new("sh").args(["-c", script]).current_dir(folder), "").await.success();
    let keys = ["ca-cert.pem", "ca-key.pem", "cert.pem", "key.pem", "tls.crt", "tls.key"];
    let data = keys.map(|key| (key, BASE64_STANDARD.encode(std::fs::read(folder.join(key)).unwrap())));
    SECRET.named(CERTIFICATES).with(json!({"data": Value::from_iter(data)}))
}

async fn edit_entries(api: &Api, edit: impl Fn(&mut Value)) {
    let path = configuration_path(Configuration::Validating);
    let mut entries = api.get(&path).await.unwrap()["webhooks"].take();
    entries.as_array_mut().unwrap().iter_mut().for_each(edit);
    api.patch(&path, &json!({"webhooks": entries})).await.unwrap();
}

#[tokio::test]
async fn the_shared_secret_is_adopted_mended_and_rotated_and_the_bundle_follows() {
    let mut cluster = Cluster::builder().no_service().no_node().proxy().start().await;
    let (system, folder) = (cluster.existing_namespace(SYSTEM).await, tempfile::tempdir().unwrap());
    let inherited = system.create(inherited_secret(folder.path()).await).await;
    let (api, old) = (&system.api, decoded(&inherited, "/data/ca-cert.pem"));
    let port = cluster.serve().await.webhook_port;

    // An inherited Secret is served as it is.
    Https::trusting(port, &old).handshake().await.unwrap();
    assert_eq!(system.get(SECRET, CERTIFICATES).await, inherited);

    // A blanked or foreign bundle is restored with one write each, and somebody's selector is left alone.
    let writes = cluster.proxy().add(Rule::new("PUT", "webhookconfigurations", Fault::Delay(Duration::ZERO)).times(3));
    let selector = json!({"matchLabels": {"team": "a"}});
    for bundle in [Value::Null, inherited["data"]["cert.pem"].clone()] {
        edit_entries(api, |entry| {
            entry["clientConfig"]["caBundle"] = bundle.clone();
            entry["namespaceSelector"] = selector.clone();
        })
        .await;
        wait_for_bundle(api, &[&old]).await;
    }
    assert_eq!(webhook_entries(api).await.last().unwrap()["namespaceSelector"], selector);

    // A damaged key is replaced under the inherited CA, in both of its places.
    system.patch(SECRET, CERTIFICATES, json!({"stringData": {"key.pem": "rubbish"}})).await;
    let mended = system.wait_for(SECRET, CERTIFICATES, |secret| decoded(secret, "/data/key.pem") != "rubbish").await;
    let data = &mended["data"];
    assert_eq!((&data["tls.crt"], &data["tls.key"]), (&data["cert.pem"], &data["key.pem"]));
    assert_eq!(decoded(&mended, "/data/ca-cert.pem"), old);
    let service = &cluster.services[0];
    eventually("the mended certificate", async || {
        let expires = service.metrics().await.sum("sandkeeper_certificate_expiry_timestamp_seconds", &[]);
        let days = (expires as i64 - jiff::Timestamp::now().as_second()) / 86_400;
        if (728..=730).contains(&days) { Ok(()) } else { Err(format!("{days} days")) }
    })
    .await;
    Https::trusting(port, &old).handshake().await.unwrap();
    assert_eq!(writes.hits(), 2);

    // A new CA is not served for as long as the API server cannot be told of it.
    cluster.proxy().heal();
    let refused = cluster.proxy().add(Rule::new("PUT", "validatingwebhookconfigurations", Fault::Status(500)));
    system.delete(SECRET, CERTIFICATES).await;
    refused.wait_for_hits(4).await;
    Https::trusting(port, &old).handshake().await.unwrap();
    assert!(service.metrics().await.sum("sandkeeper_certificate_errors_total", &[]) > 0.0);

    cluster.proxy().heal();
    let new = decoded(&system.get(SECRET, CERTIFICATES).await, "/data/ca-cert.pem");
    eventually("the new certificate", async || Https::trusting(port, &new).handshake().await).await;
    wait_for_bundle(api, &[&new, &old]).await;
    assert!(!service.log().contains("PRIVATE KEY"));

    // A bundle that cert-manager injects is not ours. Each round looks at the mutating configuration first.
    let injected = configuration_path(Configuration::Mutating);
    let mut theirs = api.get(&injected).await.unwrap().annotated("cert-manager.io/inject-ca-from", "a/b");
    theirs["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    api.patch(&injected, &theirs).await.unwrap();
    for _ in 0..2 {
        edit_entries(api, |entry| entry["clientConfig"]["caBundle"] = Value::Null).await;
        eventually("our bundle", async || {
            let entry = webhook_entries(api).await.pop().unwrap();
            if entry["clientConfig"]["caBundle"].is_string() { Ok(()) } else { Err(entry.to_string()) }
        })
        .await;
    }
    assert_eq!(webhook_entries(api).await[0]["clientConfig"]["caBundle"], Value::Null);
}

#[tokio::test]
async fn a_mounted_certificate_is_reloaded_and_a_dead_webhook_blocks_no_pod_and_no_teardown() {
    let volume = tempfile::tempdir().unwrap();
    let (volume, current) = (volume.path(), volume.path().join("current"));
    let issue = async |version: &str| {
        let mut script = Command::new("certs/private-ca.sh");
        let secret = Output::of(script.arg(volume.join(version)).args([SYSTEM, "127.0.0.1"]), "").await.success();
        decoded(&yaml(&secret), "/data/ca.crt")
    };
    // As the kubelet does it.
    let mount = |version: &str| {
        symlink(version, volume.join("next")).unwrap();
        std::fs::rename(volume.join("next"), &current).unwrap();
    };
    let (old, new) = (issue("old").await, issue("new").await);
    mount("old");
    let flag = format!("--webhook-cert-path={}", current.display());
    let mut cluster = Cluster::builder().flag(&flag).flag("--enable-http2").garbage_collector().start().await;
    let (ns, port) = (cluster.namespace().await, cluster.service().webhook_port);
    ns.create(set("pool", 0)).await;
    assert_eq!(ns.sibling(SYSTEM).find(SECRET, CERTIFICATES).await, None);

    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_version}", "--cacert"]).arg(current.join("ca.crt"));
    assert_eq!(Output::of(curl.arg(format!("https://127.0.0.1:{port}/")), "").await.success(), "2");

    issue("torn").await;
    std::fs::copy(volume.join("new/tls.key"), volume.join("torn/tls.key")).unwrap();
    mount("torn");
    cluster.service().wait_for_log(&["tls.crt", "the key is not the certificate's"]).await;
    Https::trusting(port, &old).handshake().await.unwrap();

    mount("new");
    eventually("the new certificate", async || Https::trusting(port, &new).handshake().await).await;
    wait_for_bundle(&ns.api, &[&new, &old]).await;

    ns.run_sandboxes([sandbox("a")]).await;
    ns.create(op("held", "app=none", "app:2").with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))).await;
    cluster.service().kill();
    assert!(ns.refusal(set("other", 0)).await.contains("failed calling webhook"));
    for name in ["deleted", "evicted"] {
        ns.create(pod(name, "app:1")).await;
    }
    ns.delete(POD, "deleted").await;
    let eviction = Kind("policy/v1", "Eviction").named("evicted");
    ns.api.post(&ns.path(POD, "evicted/eviction"), &eviction).await.unwrap();
    ns.create(claim("job", "pool", 1)).await;

    let namespace = format!("/api/v1/namespaces/{}", ns.name);
    ns.api.delete(&namespace, &json!({})).await.unwrap();
    ns.delete(OP, "held").await;
    ns.patch(OP, "held", json!({"metadata": {"finalizers": null}})).await;
    eventually("the namespace to go", async || {
        ns.api.get(&namespace).await.map_or(Ok(()), |left| Err(left.to_string()))
    })
    .await;
}

#[tokio::test]
async fn a_folder_without_a_certificate_stops_the_start_and_names_the_file() {
    let (cluster, empty) = (shared_cluster().await, tempfile::tempdir().unwrap());
    let mut service =
        cluster.spawn_service(&Serve::default().flag(&format!("--webhook-cert-path={}", empty.path().display())));

    service.wait_for_log(&["error: --webhook-cert-path", "cannot read", "tls.crt"]).await;
    let exit = eventually("the exit", async || service.process.exit_status().ok_or_else(String::new)).await;
    assert_eq!(exit.code(), Some(1));
}
