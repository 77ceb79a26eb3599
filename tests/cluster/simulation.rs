//! The simulated node and the fault proxy, on which the other tests rely.

use sandkeeper::dev::Change;

use crate::support::*;

#[tokio::test]
async fn the_node_runs_changes_resizes_and_deletes_a_pod_with_one_write_each() {
    let ns = shared().await;
    let with_cpu = |cpu| json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]}});
    let status = |pod: &Value| pod["status"]["containerStatuses"][0].clone();
    ns.create(pod("a", "app:1").with(with_cpu("1"))).await;
    let first = ns.wait_ready(POD, "a").await;
    assert_eq!(first["spec"]["nodeName"], node::NAME);
    assert!(first.text("/status/podIP").starts_with("127."));

    ns.strategic_patch(POD, "a/resize", with_cpu("1500m")).await;
    ns.wait_for(POD, "a", |pod| status(pod)["resources"]["requests"]["cpu"] == "1500m").await;
    ns.strategic_patch(POD, "a", pod_template("app:2")).await;
    let changed = ns.wait_for(POD, "a", |pod| status(pod)["restartCount"] == 1).await;
    assert_ne!(status(&changed)["imageID"], status(&first)["imageID"]);
    assert_eq!(changed["status"]["podIP"], first["status"]["podIP"]);
    ns.delete(POD, "a").await;
    ns.wait_gone(POD, "a").await;

    let writes = eventually("the deletion in the audit log", async || {
        let all = shared_cluster().await.writes().into_iter();
        let ours = all.filter(|write| write.user == node::NAME && write.namespace == ns.name);
        let ours: Vec<_> = ours.map(|write| write.resource).collect();
        if ours.contains(&"pods".to_owned()) { Ok(ours) } else { Err(ours.join(" ")) }
    });
    assert_eq!(writes.await, ["pods/binding", "pods/status", "pods/status", "pods/status", "pods"]);
}

#[tokio::test]
async fn the_node_fails_an_image_for_a_while_or_until_healed_and_leaves_other_nodes_pods() {
    let ns = shared().await;
    let pods = ns.record(POD).await;
    ns.images("late=fail:1s,never=fail").await;
    ns.create(pod("late", "late")).await;
    ns.create(pod("never", "never")).await;
    ns.create(pod("elsewhere", "app:1").with_spec(json!({"nodeSelector": {"gpu": "yes"}}))).await;
    ns.create(pod("gated", "app:1").with_spec(json!({"schedulingGates": [{"name": "later"}]}))).await;

    let failing = |pod: &Value| pod.text("/status/containerStatuses/0/state/waiting/reason") == "ImagePullBackOff";
    pods.wait_for("late", failing).await;
    ns.wait_ready(POD, "late").await;
    ns.wait_for(POD, "never", failing).await;
    ns.wait_for(POD, "elsewhere", |pod| pod.reason("PodScheduled") == "Unschedulable").await;
    assert_eq!(ns.get(POD, "gated").await.text("/spec/nodeName"), "");

    ns.kubectl(&["annotate", "namespace", &ns.name, "simulated-node/images-"]).await.success();
    ns.patch(POD, "gated", json!({"spec": {"schedulingGates": null}})).await;
    ns.wait_ready(POD, "never").await;
    ns.wait_ready(POD, "gated").await;
}

#[tokio::test]
async fn the_garbage_collector_knows_our_kinds() {
    let ns = shared().await;
    let owner = ns.create(TEMPLATE.named("owner").with_spec(json!({"template": pod_template("app:1")}))).await;
    let reference = json!({"apiVersion": TEMPLATE.0, "kind": TEMPLATE.1, "name": "owner", "uid": owner.uid()});
    ns.create(CONFIG_MAP.named("owned").with(json!({"metadata": {"ownerReferences": [reference]}}))).await;
    ns.delete(TEMPLATE, "owner").await;
    ns.wait_gone(CONFIG_MAP, "owned").await;
}

#[tokio::test]
async fn the_proxy_refuses_loses_stalls_and_expires_as_told() {
    let cluster = Cluster::builder().no_service().no_node().proxy().start().await;
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());
    let (proxied, path) = (Api::connect(&proxy.kubeconfig()).await.unwrap(), CONFIG_MAP.path(&ns.name));
    let mut watch = proxied.follow::<Value>(&path);
    assert!(matches!(watch.next().await, Change::Listed));

    proxy.add(Rule::new("POST", "configmaps", Fault::Status(429)).times(1));
    proxy.add(Rule::new("POST", "configmaps", Fault::LoseReply).times(1));
    for code in [429, 0, 409] {
        assert_eq!(proxied.post(&path, &CONFIG_MAP.named("a")).await.unwrap_err().code, code);
    }
    assert!(matches!(watch.next().await, Change::Applied(_)));

    assert_eq!(proxy.stall_watches("configmaps"), 1);
    ns.delete(CONFIG_MAP, "a").await;
    assert_eq!(proxy.expire_watches("configmaps"), 1);
    // Only a relist reports a deletion without the object's last version.
    assert!(matches!(watch.next().await, Change::Deleted(gone) if gone.text("/metadata/resourceVersion").is_empty()));
    assert!(matches!(watch.next().await, Change::Listed));
}
