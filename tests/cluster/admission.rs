//! Admission as callers of a real API server meet it.

use crate::support::*;

const LOCK: &str = "agents.kruise.io/upgrade-lock";

async fn dry_run(ns: &Namespace, object: &Value) -> Result<Vec<String>, ApiError> {
    Ok(ns.api.post(&format!("{}?dryRun=All", Kind::of(object).path(&ns.name)), object).await?.warnings)
}

/// A paused op with a candidate stays active for as long as a test needs it.
fn waiting_op(name: &str, labels: &str) -> Value {
    op(name, labels, "app:2").with_spec(json!({"paused": true}))
}

#[tokio::test]
async fn an_op_is_refused_straight_after_an_overlapping_one_and_admitted_straight_after_its_deletion() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("private").labelled("app", "web").labelled("team", "red")]).await;
    for round in 0..5 {
        let (first, second) = (format!("first-{round}"), format!("second-{round}"));
        ns.create(waiting_op(&first, "app=web")).await;
        let refusal = ns.try_create(waiting_op(&second, "team=red")).await.unwrap_err();
        assert_eq!(refusal.code, 422);
        for part in [&first, "labelled app=web,team=red", "1 Sandbox matches both now", "NotIn", "Queue"] {
            assert!(refusal.message.contains(part), "{part:?} is not in {refusal}");
        }
        assert!(!refusal.message.contains("private"));
        ns.delete(OP, &first).await;
        ns.create(waiting_op(&second, "team=red")).await;
        ns.delete(OP, &second).await;
    }
}

#[tokio::test]
async fn a_disjoint_op_is_admitted_and_a_queued_one_is_told_whom_it_waits_for() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a").labelled("app", "web")]).await;
    ns.create(waiting_op("web", "app=web")).await;
    assert_eq!(ns.try_create(waiting_op("db", "app=db")).await.unwrap().1, [""; 0]);
    let queued = waiting_op("next", "app=web").annotated("agents.kruise.io/on-conflict", "Queue");
    let (_, warnings) = ns.try_create(queued).await.unwrap();
    assert!(matches!(&warnings[..], [only] if only.contains("web") && only.contains("queued")), "{warnings:?}");
    assert_eq!(ns.try_create(waiting_op("db", "app=db")).await.unwrap_err().code, 409);
}

#[tokio::test]
async fn a_dry_run_gets_the_real_answer_and_reserves_nothing() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a").labelled("app", "web")]).await;
    dry_run(&ns, &waiting_op("tried", "app=web")).await.unwrap();
    ns.create(waiting_op("real", "app=web")).await;
    ns.wait_for_phase(OP, "real", "Updating").await;
    let rival = waiting_op("rival", "app=web");
    assert_eq!(dry_run(&ns, &rival).await.unwrap_err().message, ns.refusal(rival).await);

    dry_run(&ns, &set("pool", 1)).await.unwrap();
    assert!(ns.list(SET, "").await.is_empty() && ns.list(Kind("v1", "PodTemplate"), "").await.is_empty());
}

#[tokio::test]
async fn kubectl_shows_every_fault_of_a_pool_at_once_and_the_denial_is_counted() {
    let cluster = shared_cluster().await;
    let ns = cluster.namespace().await;
    let pod = json!({"securityContext": {"seccompProfile": {"type": "Localhost"}}, "containers": [{"name": "main"}]});
    let pool = set("pool", 0).with_spec(json!({"scaleStrategy": {"maxUnavailable": "ten"}, "template": {"spec": pod}}));
    let output = ns.kubectl_with_input(&["create", "-f", "-"], &pool.to_string()).await;
    for part in ["maxUnavailable is invalid", "containers[0].image: Required", "seccompProfile.localhostProfile"] {
        assert_eq!(output.stderr.matches(part).count(), 1, "{part:?} in {output:?}");
    }
    let series = r#"sandkeeper_admission_verdicts_total{verdict="denied",webhook="/validate-sandboxset"}"#;
    let metrics = cluster.services[0].metrics().await;
    assert!(metrics.0.lines().any(|line| line.starts_with(series) && !line.ends_with(" 0")));
}

#[tokio::test]
async fn a_pool_is_stored_with_its_defaults_and_with_fields_that_we_do_not_know() {
    let ns = shared().await;
    let pool = set("pool", 0).with_spec(json!({"template": {"spec": {"futureField": {"a": 1}}}}));
    let (stored, warnings) = ns.try_create(pool).await.unwrap();
    assert_eq!(stored["spec"]["template"]["spec"]["futureField"], json!({"a": 1}));
    assert_eq!(stored["spec"]["template"]["spec"]["automountServiceAccountToken"], false);
    assert_eq!(stored.text("/spec/updateStrategy/maxUnavailable"), "20%");
    assert_eq!(warnings, ["spec.template.spec.futureField: unknown field"]);
}

#[tokio::test]
async fn a_locked_sandbox_refuses_a_new_template_until_its_op_is_deleted() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    ns.run_sandboxes([sandbox("a").labelled("app", "web")]).await;
    ns.create(op("holder", "app=web", "app:2")).await;
    ns.wait_for(SANDBOX, "a", |sandbox| sandbox.label(LOCK).is_some()).await;

    let edit = json!({"spec": {"template": pod_template("app:3")}});
    for edit in [edit.clone(), json!({"metadata": {"labels": {LOCK: null}}})] {
        let refusal = ns.try_patch(SANDBOX, "a", edit).await.unwrap_err();
        assert!(refusal.code == 403 && refusal.message.contains("\"holder\" is upgrading"), "{refusal}");
    }
    ns.patch(SANDBOX, "a", json!({"spec": {"shutdownTime": "2999-01-01T00:00:00Z"}}).labelled("team", "red")).await;
    ns.delete(OP, "holder").await;
    ns.patch(SANDBOX, "a", edit).await;
}

#[tokio::test]
async fn a_sandboxes_pod_cannot_be_deleted_or_evicted_but_goes_with_its_sandbox_or_its_namespace() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a"), sandbox("b")]).await;
    ns.create(pod("unrelated", "app:1")).await;
    let evict = async |name: &str| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        ns.api.post(&ns.path(POD, &format!("{name}/eviction")), &eviction).await.map(drop)
    };
    for refusal in [ns.try_delete(POD, "a").await.unwrap_err(), evict("a").await.unwrap_err()] {
        assert!(refusal.code == 403 && refusal.message.ends_with("Please delete the sandbox instead"), "{refusal}");
    }
    evict("unrelated").await.unwrap();

    ns.delete(SANDBOX, "a").await;
    ns.wait_gone(POD, "a").await;
    let path = format!("/api/v1/namespaces/{}", ns.name);
    ns.api.delete(&path, &json!({})).await.unwrap();
    eventually("the namespace to go", async || match ns.api.get(&path).await {
        Err(ApiError { code: 404, .. }) => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
}

#[tokio::test]
async fn what_was_stored_without_admission_can_be_scaled_repaired_and_rid_of_its_finalizer() {
    let mut cluster = Cluster::builder().no_service().no_node().start().await;
    let ns = cluster.namespace().await;
    let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
    let broken = json!({"template": {"spec": {"containers": "none"}}});
    let objects = [
        set("broken", 0).with_spec(broken.clone()),
        op("broken", "a=b", "app:2").with_spec(json!({"patch": [], "updateStrategy": {"maxUnavailable": "ten"}})),
        claim("broken", "missing", 1).with_spec(json!({"inplaceUpdate": {}})),
    ];
    for object in &objects {
        ns.create(object.clone().with(held.clone())).await;
    }
    let sparse = ns.create(set("sparse", 0)).await;
    cluster.serve().await;
    for object in &objects {
        eventually("admission to refuse it", async || {
            match dry_run(&ns, &object.clone().with(json!({"metadata": {"name": "new"}}))).await {
                Err(ApiError { code: 400 | 422, .. }) => Ok(()),
                other => Err(format!("{other:?}")),
            }
        })
        .await;
    }

    let scaled = ns.patch(SET, "sparse", json!({"spec": {"replicas": 1}})).await;
    assert_eq!(scaled["spec"]["template"], sparse["spec"]["template"], "new defaults would rebuild the pool");
    ns.patch(SET, "sparse", json!({"spec": {"template": pod_template("app:2")}})).await;
    assert_eq!(ns.try_patch(SET, "sparse", json!({"spec": broken})).await.unwrap_err().code, 400);
    ns.patch(SET, "broken", json!({"spec": {"replicas": 2}})).await;
    ns.patch(OP, "broken", json!({"spec": {"updateStrategy": {"maxUnavailable": 10}}})).await;
    for kind in [SET, OP, CLAIM] {
        ns.delete(kind, "broken").await;
        ns.patch(kind, "broken", json!({"metadata": {"finalizers": null}})).await;
        ns.wait_gone(kind, "broken").await;
    }
}

/// Each name in the corpus starts with the verdict that it should get.
#[tokio::test]
async fn check_and_the_api_server_agree_on_the_corpus() {
    let cluster = shared_cluster().await;
    let ns = cluster.namespace().await;
    let report: Value =
        serde_json::from_str(&cluster.sandkeeper(&["check", "-ojson", "tests/corpus"], "").await.stdout).unwrap();
    let offline = |object: &Value| {
        let name = format!("{}/{}", object.text("/kind"), object.name());
        let findings: Vec<_> =
            report["findings"].as_array().unwrap().iter().filter(|it| it["object"] == name).collect();
        match findings.iter().any(|finding| finding["severity"] == "error") {
            true => "bad",
            false if findings.is_empty() => "ok",
            false => "warn",
        }
    };
    let mut disagreements = Vec::new();
    let mut judged = 0;
    for file in ["1-pools", "2-claims", "3-ops"] {
        let text = std::fs::read_to_string(format!("tests/corpus/{file}.yaml")).unwrap();
        for document in text.split("---\n").skip(1) {
            let (object, output) = create_with_kubectl(&ns, document).await;
            let live = match &output {
                Output { code: Some(0), stderr, .. } if stderr.contains("Warning") => "warn",
                Output { code: Some(0), .. } => "ok",
                _ => "bad",
            };
            let expected = match object.name().split('-').next().unwrap() {
                "cluster" => ("ok", "bad"),
                // No webhook sees a new Sandbox, so only `check` can warn of one.
                "warn" if Kind::of(&object) == SANDBOX => ("warn", "ok"),
                verdict => (verdict, verdict),
            };
            if (offline(&object), live) != expected {
                disagreements.push(format!("{}: check says {}, but {output:?}", object.name(), offline(&object)));
            }
            judged += 1;
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert_eq!(report["checked"], judged);
}

/// Only the pools that the claims name are really created.
async fn create_with_kubectl(ns: &Namespace, document: &str) -> (Value, Output) {
    let object = yaml(document);
    let is_needed = ["ok-plain", "ok-runtime"].contains(&object.name());
    let mode = if is_needed { "--dry-run=none" } else { "--dry-run=server" };
    let output = ns.kubectl_with_input(&["create", "--validate=warn", mode, "-f", "-"], document).await;
    if is_needed {
        // This resize is warned of only once the service has seen the pool.
        let resize = json!({"inplaceUpdate": {"resources": {"limits": {"cpu": 1}}}});
        let probe = claim("probe", object.name(), 1).with_spec(resize);
        eventually("the service to see the pool", async || match dry_run(ns, &probe).await {
            Ok(warnings) if !warnings.is_empty() => Ok(()),
            other => Err(format!("{other:?}")),
        })
        .await;
    }
    (object, output)
}
