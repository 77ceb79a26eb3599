//! What an operator switches on: by flags, the injection ConfigMap and the Checkpoint CRD.

use super::*;
use crate::support::operations::SYSTEM;
use crate::support::runtime::Authority;

const CHECKPOINT: Kind = Kind("agents.kruise.io/v1alpha1", "Checkpoint");
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const INJECTION: &str = "sandbox-injection-config";
const RESTORE: &str = "example.com/restore";
const DRIVER: &str = "oss.example.com";

#[tokio::test]
async fn a_missing_crd_is_waited_for_and_the_operator_chooses_which_pods_are_seen_and_who_may_delete_them() {
    let (late, early): (Vec<_>, _) = crds().into_iter().partition(|crd| crd["spec"]["names"]["kind"] == OP.1);
    let cluster = Cluster::builder().crds(early).no_service().start().await;
    let ns = cluster.namespace().await;
    let serve = Serve::default().flag("--feature-gates=CachePodLabelSelector=false");
    let mut service = cluster.spawn_service(&serve.env("SANDBOX_CONTROLLER_USERNAME", User::Admin.name()));
    let unlabelled = ns.create(pod("adopter", "app:1")).await;
    service.wait_for_log(&["sandboxupdateops", "install the CRDs"]).await;
    assert!(!matches!(http_get(service.probe_port, "/readyz").await, Ok((200, _))));
    ns.api.post(CRDS, &late[0]).await.unwrap();
    service.wait_ready().await;

    let sandboxes = ns.run_sandboxes([sandbox("adopter"), sandbox("a")]).await;
    assert_eq!(pod_uid(&sandboxes[0]), unlabelled.uid());
    ns.delete(POD, "a").await;
    let lost = ns.wait_for_phase(SANDBOX, "a", "Failed").await;
    assert_eq!((lost.text("/status/message"), lost.is("Ready")), ("Pod Not Found", false));
}

/// One test, because a cluster with flags of its own costs seconds.
#[tokio::test]
async fn injection_checkpoints_mounts_recycling_and_the_rate_limit_work_once_switched_on() {
    let authority = Authority::generate();
    let others = crds().into_iter().filter(|crd| crd["spec"]["names"]["kind"] != CHECKPOINT.1);
    let cluster = Cluster::builder()
        .crds(others.collect())
        .flag("--recycle-grace-period=1s")
        .flag("--recycle-timeout=10m")
        .flag("--csi-reset-signal-dir=/signals")
        .flag(&format!("--checkpoint-id-annotation-key={RESTORE}"))
        .flag(&format!("--runtime-client-cert-dir={}", authority.dir().display()))
        .flag("--feature-gates=SandboxCreatePodRateLimitGate=true")
        .flag("--priority-sandbox-threshold=1")
        .flag("--max-sandbox-create-delay=600")
        .env("DYNAMIC_STORAGE_DRIVER_LIST", DRIVER)
        .start()
        .await;
    let csi = json!({"driver": DRIVER, "volumeHandle": "data"});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "csi": csi});
    let volume = json!({"metadata": {"name": "data"}, "spec": spec});
    cluster.api().await.post("/api/v1/persistentvolumes", &volume).await.unwrap();

    let mounts = recycle::mounts_follow_a_resume_and_a_kept_pod_is_told_to_drop_them;
    tokio::join!(
        async {
            runtimes_are_injected_once_their_config_map_is_there_and_sound(cluster.namespace().await).await;
            mounts(cluster.namespace().await, Some(&authority)).await;
        },
        mounts(cluster.namespace().await, None),
        recycle::a_replaced_pod_has_nothing_of_the_last_user_and_serves_the_next(cluster.namespace().await),
        a_checkpoint_is_awaited_restored_and_deleted_once_its_crd_is_there(cluster.namespace().await),
    );
    // Last, as it holds back every namespace's Pods.
    ordinary_pods_wait_while_urgent_ones_start(cluster.namespace().await).await;
}

async fn runtimes_are_injected_once_their_config_map_is_there_and_sound(ns: Namespace) {
    let system = ns.sibling(SYSTEM);
    let mut own = sandbox("a").with_spec(json!({"runtimes": [{"name": "traffic-proxy"}, {"name": "agent-runtime"}]}));
    own["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = json!({"httpGet": {"port": 8080}});
    ns.create(own).await;
    says(&ns, "a", "Ready", "sandbox-system/sandbox-injection-config not found").await;

    let agent = json!({
        "mainContainer": {"volumeMounts": [{"name": "envd", "mountPath": "/mnt/envd"}]},
        "csiSidecar": [{"name": "agent-runtime", "image": "runtime:1", "restartPolicy": "Always"}],
        "volume": [{"name": "envd", "emptyDir": {}}],
    });
    let data = json!({"agent-runtime": agent.to_string(), "traffic-proxy": "{"});
    system.create(CONFIG_MAP.named(INJECTION).with(json!({"data": data}))).await;
    says(&ns, "a", "Ready", "\"traffic-proxy\" of ConfigMap sandbox-injection-config is malformed").await;

    let proxy = json!({
        "containers": [{"name": "istio-proxy", "image": "proxy:1"}],
        "annotations": {"networking.agents.kruise.io/health-probe-rewrite": "true"},
    });
    system.patch(CONFIG_MAP, INJECTION, json!({"data": {"traffic-proxy": proxy.to_string()}})).await;
    assert_eq!(ns.wait_ready(SANDBOX, "a").await.annotation("agents.kruise.io/runtime-tls-port"), Some("49984"));
    let spec = ns.get(POD, "a").await["spec"].take();
    assert_eq!(spec.text("/initContainers/0/name"), "agent-runtime");
    assert_eq!(spec.text("/containers/0/volumeMounts/0/mountPath"), "/mnt/envd");
    assert_eq!(spec.text("/containers/0/readinessProbe/httpGet/path"), "/app-health/main/readyz");
    assert!(spec.text("/containers/1/env/0/value").contains("8080"));
}

/// The one among the CRDs under test, or one that takes any fields.
fn checkpoint_crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": CHECKPOINT.1, "plural": "checkpoints"});
    let spec = json!({"group": "agents.kruise.io", "scope": "Namespaced", "names": names, "versions": [version]});
    let lenient = json!({"metadata": {"name": "checkpoints.agents.kruise.io"}, "spec": spec});
    crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == CHECKPOINT.1).unwrap_or(lenient)
}

async fn a_checkpoint_is_awaited_restored_and_deleted_once_its_crd_is_there(ns: Namespace) {
    let before = ns.run_sandboxes([sandbox("a")]).await.remove(0);
    let change = json!({"upgradePolicy": {"type": "CheckpointRestore"}, "template": {"spec": {"hostname": "b"}}});
    edit(&ns, "a", change).await;
    assert_eq!(says(&ns, "a", "Upgrading", "CRD is not installed").await.reason("Upgrading"), "CheckpointFailed");

    ns.api.post(CRDS, &checkpoint_crd()).await.unwrap();
    says(&ns, "a", "Upgrading", "Waiting for checkpoint").await;
    let checkpoint = ns.list(CHECKPOINT, "agents.kruise.io/sandbox-name=a").await.remove(0);
    assert_eq!(checkpoint["spec"], json!({"sandboxName": "a", "persistentContents": ["filesystem"]}));
    assert_eq!(ns.get(POD, "a").await.uid(), pod_uid(&before));

    let taken = json!({"status": {"phase": "Succeeded", "checkpointId": "id-1"}});
    ns.patch(CHECKPOINT, &format!("{}/status", checkpoint.name()), taken).await;
    ns.wait_ready(SANDBOX, "a").await;
    let pod = ns.get(POD, "a").await;
    assert_eq!((pod.annotation(RESTORE), pod.text("/spec/hostname")), (Some("id-1"), "b"));
    assert!(ns.list(CHECKPOINT, "").await.is_empty());
}

async fn ordinary_pods_wait_while_urgent_ones_start(ns: Namespace) {
    ns.images("app:2=fail").await;
    for name in ["urgent-0", "urgent-1"] {
        let urgent = sandbox(name).annotated("agents.kruise.io/sandbox-priority", "1");
        ns.create(urgent.with_spec(json!({"template": pod_template("app:2")}))).await;
        ns.wait_for(POD, name, |_| true).await;
    }
    ns.create(sandbox("ordinary")).await;
    ns.wait_for(SANDBOX, "ordinary", |sandbox| sandbox.reason("Stalled") == "RateLimited").await;
    assert_eq!(ns.find(POD, "ordinary").await, None);
    ns.images("app:2=ok").await;
    ns.wait_ready(SANDBOX, "ordinary").await;
}
