//! Ops whose hooks run in real containers.

use crate::harness::*;
use crate::support::*;

/// Runs Sandbox `a` with a volume at `/data`.
async fn run_with_volume(node: &Node, mut template: Value) {
    template["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let spec = json!({"template": template, "volumeClaimTemplates": [node.volume("data").await.claim]});
    node.run_sandboxes([sandbox("a").with_spec(spec)]).await;
}

#[tokio::test]
async fn a_hook_that_exits_seven_shows_its_stderr_and_leaves_the_pod_untouched() {
    let node = node().await;
    let through_runtime = sandbox("runtime").with_spec(json!({"template": runtime_template(0).await}));
    node.run_sandboxes([sandbox("exec").with_spec(json!({"template": template(APP[0])})), through_runtime]).await;
    let before = node.list(POD, "").await;
    let hooks = upgrade_hooks("echo no space left >&2; exit 7", "true");
    node.create(op("roll", "", APP[1]).with_spec(hooks).with_spec(json!({"updateStrategy": {"maxUnavailable": 2}})))
        .await;

    let failed = node.wait_for_phase(OP, "roll", "Failed").await;
    assert_eq!(failed.message("SandboxesFailed").matches("stderr: no space left").count(), 2, "{failed}");
    for before in before {
        let (sandbox, after) = (node.get(SANDBOX, before.name()).await, node.get(POD, before.name()).await);
        assert_eq!([sandbox.reason("Ready"), sandbox.reason("Upgrading")], ["Upgrading", "PreUpgradeFailed"]);
        assert!(sandbox.message("Upgrading").contains(" 7, stderr: no space left"), "{}", sandbox["status"]);
        let container = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].clone();
        assert_eq!((after.uid(), container(&after), after.is("Ready")), (before.uid(), container(&before), true));
    }
}

#[tokio::test]
async fn a_pair_of_hooks_carries_a_file_across_the_replacement() {
    let node = node().await;
    run_with_volume(&node, template(APP[0])).await;
    node.shell("a", "echo precious > /tmp/work; touch /tmp/scratch").await.success();
    node.create(op("roll", "", APP[1]).with_spec(upgrade_hooks("cp /tmp/work /data/", "cp /data/work /tmp/"))).await;

    assert_eq!(node.wait_for_phase(OP, "roll", "Completed").await["status"]["updatedReplicas"], 1);
    assert_eq!(node.get(POD, "a").await.image(), APP[1]);
    assert_eq!(node.shell("a", "cat /tmp/work; test ! -e /tmp/scratch").await.success(), "precious\n");
}

#[tokio::test]
async fn an_op_with_hooks_upgrades_a_paused_sandbox_and_it_pauses_again() {
    let node = node().await;
    let pods = node.record(POD).await;
    run_with_volume(&node, runtime_template(0).await).await;
    node.patch(SANDBOX, "a", json!({"spec": {"paused": true}})).await;
    node.wait_for(SANDBOX, "a", |it| it.is("SandboxPaused")).await;

    let new = runtime_template(1).await;
    let hooks = upgrade_hooks("echo pre >> /data/log", "echo post >> /data/log");
    node.create(op("roll", "", new.image()).with_spec(hooks).with_spec(json!({"stateFilter": {"states": ["Paused"]}})))
        .await;
    assert_eq!(node.wait_for_phase(OP, "roll", "Completed").await["status"]["updatedReplicas"], 1);
    node.wait_for(SANDBOX, "a", |it| it.phase() == "Paused" && it.is("SandboxPaused")).await;
    assert_eq!((node.find(POD, "a").await, pods.uids("a").len()), (None, 3));

    node.patch(SANDBOX, "a", json!({"spec": {"paused": false}})).await;
    assert_eq!(node.wait_ready(SANDBOX, "a").await.image(), new.image());
    assert_eq!(node.shell("a", "cat /data/log").await.success(), "pre\npost\n");
}
