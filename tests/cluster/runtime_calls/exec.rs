//! What the API server alone decides about `pods/exec`. The node tests run real commands through it.

use super::*;
use crate::support::runtime::Runtimes;
use crate::support::{Api, Kind, Object, POD, Value, json, pod, shared, shared_cluster};

fn target_of(pod: &Value) -> Target {
    Target {
        namespace: pod.text("/metadata/namespace").into(),
        pod_uid: pod.uid().into(),
        token: None,
        expects_runtime: false,
        ..target(pod.text("/status/podIP").parse().unwrap())
    }
}

#[tokio::test]
async fn a_controller_without_the_right_to_exec_says_which_right_it_lacks() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let ns = shared().await;
    let rules = json!({ "rules": [{ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] }] });
    let binding = json!({
        "roleRef": { "kind": "Role", "name": "reader" },
        "subjects": [{ "kind": "ServiceAccount", "name": "reader" }],
    });
    ns.create(Kind("v1", "ServiceAccount").named("reader")).await;
    ns.create(Kind(RBAC, "Role").named("reader").with(rules)).await;
    ns.create(Kind(RBAC, "RoleBinding").named("reader").with(binding)).await;
    ns.create(pod("box", "app:1")).await;
    let target = target_of(&ns.wait_ready(POD, "box").await);

    let reader =
        Api::connect(&shared_cluster().await.service_account_kubeconfig(&ns.name, "reader").await).await.unwrap();
    let path = ns.path(POD, "box");
    crate::support::eventually("the role to count", async || reader.get(&path).await.map_err(|error| error.message))
        .await;
    let runtime = Runtime::new(reader.kube().clone(), Options::default()).unwrap();
    let message = not_reached(runtime.run_hook(&target, &shell("true"), AMPLE).await);
    assert!(message.contains("pods/exec is forbidden: grant the controller get and create on pods/exec"), "{message}");
}

#[tokio::test]
async fn a_hook_for_a_replaced_pod_does_not_run_in_its_successor() {
    let ns = shared().await;
    let (runtimes, runtime) = (Runtimes::follow(&ns), Runtime::new(ns.api.kube().clone(), Options::default()).unwrap());
    ns.create(pod("box", "app:1")).await;
    let target = target_of(&ns.wait_ready(POD, "box").await);
    let first = runtimes.nth("box", 0).await;
    runtime.run_hook(&target, &shell("echo first"), AMPLE).await.unwrap();

    ns.delete(POD, "box").await;
    ns.wait_gone(POD, "box").await;
    ns.create(pod("box", "app:1")).await;
    let second = runtimes.nth("box", 1).await;
    let message = not_reached(runtime.run_hook(&target, &shell("echo second"), AMPLE).await);
    assert_eq!(message, "hook execution error: Pod box was replaced");
    assert_eq!((first.commands(), second.commands()), (vec!["sh -c echo first".to_owned()], vec![]));
}
