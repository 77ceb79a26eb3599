use std::collections::BTreeMap;

use super::*;

/// The exit code, and the plan of each op.
async fn plan(ns: &Namespace, ops: &[&Value]) -> (Option<i32>, Value) {
    let input: String = ops.iter().map(|op| format!("---\n{op}\n")).collect();
    let output = sandkeeper(ns, "plan -f - -o json", &input).await;
    let mut report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.code, report["ops"].take())
}

fn names(groups: &Value) -> Vec<&str> {
    let all = groups.as_array().unwrap().iter().flat_map(|group| group["sandboxes"].as_array().unwrap());
    let mut names: Vec<_> = all.map(|name| name.as_str().unwrap()).collect();
    names.sort();
    names
}

async fn pod_uids(ns: &Namespace) -> BTreeMap<String, String> {
    ns.list(POD, "").await.iter().map(|pod| (pod.name().to_owned(), pod.uid().to_owned())).collect()
}

#[tokio::test]
async fn the_op_replaces_skips_and_fails_the_sandboxes_that_the_plan_named() {
    let ns = shared().await;
    let mounts = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    let main = json!({"name": "main", "image": "app:2", "volumeMounts": mounts});
    let patch = json!({"spec": {"shareProcessNamespace": true, "containers": [main]}});
    let fitting = |name: &str, template: Value| {
        let volumes = json!({"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}});
        web(name).with_spec(json!({"template": volumes.with(template)}))
    };
    ns.create(TEMPLATE.named("base").with_spec(json!({"template": pod_template("app:1")}))).await;
    ns.create(set("stock", 1).with_spec(json!({"template": {"metadata": {"labels": {"app": "web"}}}}))).await;
    ns.run_sandboxes([
        fitting("a-plain", json!({})),
        web("b-lacks-volume"),
        fitting("c-older", pod_template("app:0")),
        // Only the API server knows that this does not go with the patch.
        fitting("d-host-pid", json!({"spec": {"hostPID": true}})),
        fitting("e-too-late", json!({})),
        fitting("current", patch.clone()),
        fitting("asleep", json!({})),
        web("referring").with_spec(json!({"template": null, "templateRef": {"name": "base"}})),
        sandbox("unselected"),
    ])
    .await;
    ns.patch(SANDBOX, "asleep", json!({"spec": {"paused": true}})).await;
    ns.wait_for(SANDBOX, "asleep", |sandbox| sandbox.is("SandboxPaused")).await;
    ns.wait_for(SET, "stock", |set| set.number("/status/availableReplicas") == 1).await;
    let before = pod_uids(&ns).await;
    let stock = before.keys().find(|name| name.starts_with("stock")).unwrap();

    let roll = op("roll", "app=web", "").with_spec(json!({"patch": patch, "updateStrategy": {"maxUnavailable": 2}}));
    let (code, plans) = plan(&ns, &[&roll]).await;
    let plan = &plans[0];
    assert_eq!((code, plan.text("/admission"), plan.number("/waves")), (Some(1), "admitted", 2), "{plan:#}");
    assert!(ns.list(OP, "").await.is_empty() && pod_uids(&ns).await == before);

    ns.create(roll).await;
    let done = ns.wait_for(OP, "roll", |op| op.reason("Progressing") == "BudgetExhausted").await;
    let (after, all) = (pod_uids(&ns).await, ns.list(SANDBOX, "app=web").await);
    let (replaced, kept): (Vec<_>, Vec<_>) = all.iter().partition(|it| before.get(it.name()) != after.get(it.name()));
    let (failed, untouched): (Vec<&Value>, Vec<_>) =
        kept.into_iter().partition(|it| it.label("agents.kruise.io/upgrade-failed").is_some());
    let [replaced, failed, untouched] =
        [replaced, failed, untouched].map(|all| all.into_iter().map(Value::name).collect::<Vec<_>>());
    assert_eq!((&replaced, &failed), (&names(&plan["replaced"]), &names(&plan["failed"])));
    assert_eq!((replaced, failed), (vec!["a-plain", "c-older"], vec!["b-lacks-volume", "d-host-pid"]));
    assert_eq!(untouched, ["asleep", "current", "e-too-late", "referring", stock]);
    assert_eq!(names(&plan["skipped"]), ["asleep", "current", "referring", stock]);
    assert_eq!((&plan["notReached"], done.number("/status/replicas")), (&json!(["e-too-late"]), 5));
    for group in plan["failed"].as_array().unwrap() {
        let cause: String = group.text("/reason").chars().take(100).collect();
        assert!(done.message("SandboxesFailed").contains(&cause), "{cause} is not in {done}");
    }
}

#[tokio::test]
async fn a_plan_gives_the_verdict_that_the_cluster_then_gives() {
    let ns = shared().await;
    ns.run_sandboxes([web("a")]).await;
    ns.create(op("first", "app=web", "app:2").with_spec(json!({"paused": true}))).await;
    let queued = |op: Value| op.annotated("agents.kruise.io/on-conflict", "Queue");
    let ops = [
        (op("rival", "app=web", "app:3"), "refused", "op first"),
        (op("first", "app=db", "app:3"), "refused", "an op of that name"),
        (op("invalid", "app=db", "app:3").with_spec(json!({"patch": []})), "refused", "the faults in its file"),
        (queued(op("patient", "app=web", "app:3")), "queued", "op first"),
        (op("apart", "app=db", "app:3"), "admitted", ""),
    ];
    for (op, admission, by) in ops {
        let (code, plans) = plan(&ns, &[&op]).await;
        assert_eq!((plans.text("/0/admission"), plans.text("/0/by")), (admission, by), "{plans:#}");
        let is_admitted = ns.try_create(op).await.is_ok();
        assert_eq!((is_admitted, code == Some(0)), (admission != "refused", admission != "refused"));
    }
    ns.wait_for(OP, "patient", |op| op.message("Progressing").contains("first")).await;

    let (_, plans) = plan(&ns, &[&op("one", "app=ui", "app:2"), &queued(op("two", "app=ui", "app:3"))]).await;
    assert_eq!((plans.text("/0/admission"), plans.text("/1/by")), ("admitted", "op one"));
    let (_, plans) = plan(&ns.sibling("no-such-namespace"), &[&op("lost", "app=web", "app:2")]).await;
    assert!(plans.text("/0/by") == "the API server" && plans.text("/0/faults/0").contains("not found"), "{plans}");
}

#[tokio::test]
async fn what_cannot_be_planned_is_named() {
    let ns = shared().await;
    let elsewhere = op("roll", "app=web", "app:2").with(json!({"metadata": {"namespace": "other"}}));
    for (input, code, said) in [
        (set("pool", 1).to_string(), 2, "the files hold no SandboxUpdateOps"),
        (elsewhere.to_string(), 2, "op roll names namespace other, but -n says"),
        ("kind: SandboxUpdateOps\nspec:\n\tpaused: true\n".to_owned(), 1, "<stdin>:3:"),
    ] {
        let output = sandkeeper(&ns, "plan -f -", &input).await;
        assert!(output.code == Some(code) && [&*output.stdout, &output.stderr].concat().contains(said), "{output:?}");
    }
}
