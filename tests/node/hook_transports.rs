//! Both ways into a real container.

use std::time::Duration;

use sandkeeper::api::runtime::Target;
use sandkeeper::runtime::{HookError, Initialised, Options, Runtime};

use crate::harness::{APP, Node, node, runtime_template, template};
use crate::support::{Object, PATIENCE, POD, PVC, Value, json};

async fn start(node: &Node, template: Value) -> (Runtime, Target) {
    node.create(POD.named("box").with(template)).await;
    let pod = node.wait_ready(POD, "box").await;
    let target = Target {
        namespace: node.name.clone(),
        pod: "box".into(),
        pod_uid: pod.uid().into(),
        container: "main".into(),
        ip: pod.text("/status/podIP").into(),
        ..Target::default()
    };
    (Runtime::new(node.api.kube().clone(), Options::default()).unwrap(), target)
}

fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

#[tokio::test]
async fn a_pod_without_a_runtime_gets_its_hooks_through_exec() {
    let node = node().await;
    let volume = node.volume("data").await;
    node.create(PVC.named("data").with(volume.claim)).await;
    let mut pod = template(APP[0]);
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let (runtime, target) = start(&node, pod).await;

    runtime.run_hook(&target, &shell("echo 'a b&c=d' >> /data/log"), PATIENCE).await.unwrap();
    assert_eq!(std::fs::read_to_string(volume.folder.join("log")).unwrap(), "a b&c=d\n");

    for (command, limit, told) in [
        (
            shell("echo hi; echo no space >&2; exit 7"),
            PATIENCE,
            "failed with exit code 7, stderr: no space, stdout: hi",
        ),
        (shell("seq 200000; seq 200000 >&2; echo full >&2; exit 1"), PATIENCE, "200000\nfull, stdout: ..."),
        (vec!["/nope".into()], PATIENCE, "no such file or directory"),
        (shell("sleep 600"), Duration::from_secs(1), "timed out after 1s"),
    ] {
        let result = runtime.run_hook(&target, &command, limit).await;
        assert!(
            matches!(&result, Err(HookError::Failed(text)) if text.contains(told) && text.len() <= 1024),
            "{result:?}"
        );
    }

    let result = runtime.run_hook(&Target { container: "absent".into(), ..target }, &shell("true"), PATIENCE).await;
    assert!(matches!(&result, Err(HookError::NotReached(text)) if text.contains("absent")), "{result:?}");
}

#[tokio::test]
async fn a_pod_with_a_runtime_gets_its_hooks_through_it() {
    let node = node().await;
    let (runtime, target) = start(&node, runtime_template(0).await).await;
    let owner = Target { token: Some("owner".into()), ..target.clone() };
    let request = r#"{"envVars":{"FROM_INIT":"yes"},"accessToken":"owner"}"#;
    assert_eq!(runtime.init(&owner, request).await, Ok(Initialised::Done));

    runtime.run_hook(&owner, &shell("echo $FROM_INIT > /tmp/seen"), PATIENCE).await.unwrap();
    assert_eq!(node.shell("box", "cat /tmp/seen").await.success(), "yes\n");

    let result = runtime.run_hook(&target, &shell("true"), PATIENCE).await;
    assert!(matches!(&result, Err(HookError::NotReached(text)) if text.contains("status 401")), "{result:?}");
}
