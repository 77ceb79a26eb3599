//! Checks by `promtool`. They are here because conda-forge lacks it, and `tests/node/run` takes it from Debian.

use tokio::process::Command;

use crate::harness::*;
use crate::support::*;

#[tokio::test]
async fn each_alert_fires_when_it_should_and_not_before() {
    let (source, folder) = (std::path::Path::new("manifests/optional/alerts"), tempfile::tempdir().unwrap());
    let rules = yaml(&std::fs::read_to_string(source.join("alerts.yaml")).unwrap())["spec"].take();
    std::fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    std::fs::copy(source.join("tests.yaml"), folder.path().join("tests.yaml")).unwrap();

    let mut promtool = Command::new("promtool");
    Output::of(promtool.args(["test", "rules", "tests.yaml"]).current_dir(&folder), "").await.success();
}

#[tokio::test]
async fn every_query_of_the_dashboard_parses() {
    let dashboard = std::fs::read_to_string("manifests/optional/dashboard/sandkeeper.json").unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let rules: Value = panels
        .iter()
        .map(|panel| json!({"record": format!("panel_{}", panel["id"]), "expr": panel["targets"][0]["expr"]}))
        .collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules).unwrap();

    let report = Output::of(Command::new("promtool").args(["check", "rules"]).arg(file.path()), "").await.success();
    assert!(report.contains(&format!("{} rules found", panels.len())), "{report}");
}

#[tokio::test]
async fn promtool_faults_nothing_in_a_live_scrape() {
    let node = node_without_service().await;
    let service = node.serve(&Serve::default().flag("--metric-labels-allowlist=example.com/tier")).await;
    node.create(set("pool", 1).with_spec(json!({"template": template(APP[0])}))).await;
    node.create(claim("job", "pool", 1).with_spec(json!({"skipInitRuntime": true}))).await;
    node.create(op("roll", "app=none", APP[1])).await;
    node.wait_for_phase(CLAIM, "job", "Completed").await;

    let scrape = service.metrics().await;
    for series in ["sandbox_labels", "sandbox_claim_info", "sandboxset_claims_total", "sandkeeper_op_status_phase"] {
        assert!(scrape.sum(series, &[("namespace", &node.name)]) > 0.0, "no {series} in:\n{}", scrape.0);
    }
    Output::of(Command::new("promtool").args(["check", "metrics"]), &scrape.0).await.success();
    node.delete(OP, "roll").await;
    node.wait_gone(OP, "roll").await;
}
