//! A real Prometheus against the service.

use sandkeeper::dev::Process;
use sandkeeper::dev::programs::{Packages, find};

use crate::support::*;

#[tokio::test]
async fn a_real_prometheus_scrapes_the_service_and_sees_the_denial_counted() {
    let program = find("prometheus", Packages { folder: "prometheus", specs: &["prometheus"] }).unwrap();
    let (cluster, ns, folder) = (shared_cluster().await, shared().await, tempfile::tempdir().unwrap());
    let (service, port) = (&cluster.services[0], cluster.plane.addresses().port().unwrap());
    let denial = [("webhook", "/validate-sandboxupdateops"), ("verdict", "denied")];
    let before = service.metrics().await.sum("sandkeeper_admission_verdicts_total", &denial);

    ns.run_sandboxes([sandbox("a").labelled("app", "web")]).await;
    ns.create(op("first", "app=web", "app:2").with_spec(json!({"paused": true}))).await;
    assert!(ns.refusal(op("second", "app=web", "app:3")).await.contains("first"));

    let target = json!({"targets": [format!("127.0.0.1:{}", service.metrics_port)]});
    let config =
        json!({"scrape_configs": [{"job_name": "sandkeeper", "scrape_interval": "2s", "static_configs": [target]}]});
    std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = std::process::Command::new(program);
    command.arg("--config.file").arg(folder.path().join("prometheus.yml"));
    command
        .arg("--storage.tsdb.path")
        .arg(folder.path().join("data"))
        .arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let _prometheus = Process::spawn(&command, &folder.path().join("log")).unwrap();

    for query in [
        format!(
            "sandkeeper_admission_verdicts_total{{webhook='/validate-sandboxupdateops',verdict='denied'}}>{before}"
        ),
        format!("sandbox_status_ready{{namespace='{}',name='a'}}==1", ns.name),
        format!("sandbox_creation_total{{namespace='{}',result='success'}}==1", ns.name),
    ] {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        eventually(&query, async || {
            let (_, reply) =
                http_get(port, &format!("/api/v1/query?query={encoded}")).await.map_err(|error| error.to_string())?;
            let found = serde_json::from_str::<Value>(&reply).is_ok_and(|reply| reply["data"]["result"][0].is_object());
            if found { Ok(()) } else { Err(reply) }
        })
        .await;
    }
}
