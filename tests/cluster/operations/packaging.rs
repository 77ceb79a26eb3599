//! The manifests, the chart and the code say the same.

use std::collections::BTreeMap;

use clap::Parser;
use sandkeeper::cli::serve::Args;
use sandkeeper::dev::programs::{Packages, Programs, find};
use sandkeeper::server::registration::Configuration;
use tokio::process::Command;

use crate::support::operations::*;
use crate::support::*;

/// By kind and name.
type Objects = BTreeMap<String, Value>;

const DEPLOYMENT: &str = "Deployment/sandbox-controller-manager";
const OPTIONAL: &str =
    "networkPolicy.enabled=true,serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true";

fn objects(text: &str) -> Objects {
    documents(text).into_iter().map(|object| (format!("{}/{}", object.text("/kind"), object.name()), object)).collect()
}

async fn kustomized(folders: &[&str]) -> Objects {
    let mut all = Objects::new();
    for folder in folders {
        let mut kubectl = Command::new(Programs::find().unwrap().kubectl);
        all.extend(objects(&Output::of(kubectl.args(["kustomize", folder]), "").await.success()));
    }
    all
}

async fn helm(args: &[&str]) -> String {
    let helm = find("helm", Packages { folder: "helm", specs: &["kubernetes-helm"] }).unwrap();
    Output::of(Command::new(helm).args(args), "").await.success()
}

async fn chart(namespace: &str, values: &str) -> Objects {
    objects(
        &helm(&["template", "sandkeeper", "manifests", "--include-crds", "--namespace", namespace, "--set", values])
            .await,
    )
}

#[tokio::test]
async fn the_chart_lints_and_gives_the_same_objects_as_the_manifests() {
    helm(&["lint", "--strict", "manifests", "--set", OPTIONAL]).await;

    let optional =
        ["network-policy", "service-monitor", "alerts", "dashboard"].map(|part| format!("manifests/optional/{part}"));
    let everything: Vec<_> = optional.iter().map(String::as_str).chain(["manifests"]).collect();
    for (folders, values) in [
        (&["manifests"][..], "replicas=2"),
        (&["certs/own-secret"], "webhook.certificateSecret=sandkeeper-webhook-tls"),
        (&everything, OPTIONAL),
    ] {
        let (mut plain, chart) = (kustomized(folders).await, chart(SYSTEM, values).await);
        // Helm makes a release's namespace itself.
        plain.remove("Namespace/sandbox-system").unwrap();
        assert_eq!(Vec::from_iter(chart.keys()), Vec::from_iter(plain.keys()));
        plain.iter().for_each(|(name, object)| assert_eq!(&chart[name], object, "{name} with {values}"));
    }
}

#[tokio::test]
async fn the_charts_values_reach_their_objects() {
    let values = format!(
        "{OPTIONAL},replicas=3,image.repository=example.com/sk,image.tag=7,extraArgs={{--log-level=debug}},nodeSelector.pool=infra,\
         podLabels.team=a,networkPolicy.apiServerCidrs={{10.0.0.0/24}},alerts.runbook=https://example.com/t,alerts.labels.release=p"
    );
    let chart = chart("agents", &values).await;
    for (object, pointer, value) in [
        (DEPLOYMENT, "/spec/replicas", json!(3)),
        (DEPLOYMENT, "/spec/template/metadata/labels/team", json!("a")),
        (DEPLOYMENT, "/spec/template/spec/nodeSelector", json!({"pool": "infra"})),
        (DEPLOYMENT, "/spec/template/spec/containers/0/image", json!("example.com/sk:7")),
        (DEPLOYMENT, "/spec/template/spec/containers/0/args/7", json!("--log-level=debug")),
        ("NetworkPolicy/sandkeeper", "/spec/ingress/0/from", json!([{"ipBlock": {"cidr": "10.0.0.0/24"}}])),
        ("PrometheusRule/sandkeeper", "/metadata/labels", json!({"release": "p"})),
        (
            "PrometheusRule/sandkeeper",
            "/spec/groups/0/rules/0/annotations/runbook_url",
            json!("https://example.com/t#sandkeeperdown"),
        ),
    ] {
        assert_eq!(chart[object].pointer(pointer), Some(&value), "{object} {pointer}");
    }
    assert!(!json!(chart).to_string().contains(SYSTEM));
}

#[tokio::test]
async fn the_manifests_agree_with_the_program() {
    let shipped = kustomized(&["certs/cert-manager"]).await;
    let service = "sandbox-controller-manager-webhook-service";
    for which in Configuration::ALL {
        let through_service = |path| json!({"service": {"name": service, "namespace": SYSTEM, "path": path}});
        let served: Value = which.entries().iter().map(|entry| entry.to_json(through_service(entry.path))).collect();
        assert_eq!(shipped[&format!("{}/{}", which.kind(), which.name())]["webhooks"], served);
    }
    assert_eq!(
        shipped["Certificate/sandkeeper-webhook"]["spec"]["dnsNames"],
        json!([format!("{service}.{SYSTEM}.svc")])
    );

    let container = &shipped[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], concat!("sandkeeper:", env!("CARGO_PKG_VERSION")));
    let args = container["args"].as_array().unwrap().iter().map(|arg| arg.text("").replace("$(POD_NAMESPACE)", SYSTEM));
    assert!(Args::try_parse_from(args).unwrap().leader_elect);
    assert_eq!(
        shipped.keys().filter(|name| name.starts_with("CustomResourceDefinition/")).count(),
        sandkeeper::api::crd::all().len()
    );
}
