use super::*;
use crate::support::runtime::{Fault, Runtimes};

/// As a claimant leaves it.
fn claimed(name: &str) -> Value {
    let request = json!({"accessToken": "s3cret", "envVars": {"KEY": "hunter2"}}).to_string();
    sandbox(name).annotated(TOKEN, "s3cret").annotated("agents.kruise.io/init-runtime-request", &request)
}

#[tokio::test]
async fn a_runtime_has_its_token_by_the_time_a_resume_a_restart_or_an_upgrade_shows_ready() {
    let ns = shared().await;
    let runtimes = Runtimes::follow(&ns);
    let assert_initialised = async |nth| {
        let runtime = runtimes.nth("a", nth).await;
        let state = runtime.state();
        assert_eq!((state.token.as_deref(), &*state.variables["KEY"]), (Some("s3cret"), "hunter2"));
    };
    ns.run_sandboxes([claimed("a")]).await;
    let first = runtimes.nth("a", 0).await;
    pause(&ns, "a").await;
    resume(&ns, "a").await;
    assert_initialised(1).await;

    let history = ns.record(SANDBOX).await;
    runtimes.nth("a", 1).await.stop().await;
    let mut containers = ns.get(POD, "a").await["status"]["containerStatuses"].take();
    containers[0]["restartCount"] = json!(1);
    ns.patch(POD, "a/status", json!({"status": {"containerStatuses": containers}})).await;
    history.wait_for("a", |sandbox| !sandbox.is("Ready")).await;
    ns.wait_ready(SANDBOX, "a").await;
    assert_initialised(2).await;

    edit(&ns, "a", json!({"upgradePolicy": {"type": "Recreate"}, "template": pod_template("app:2")})).await;
    ns.wait_for(SANDBOX, "a", |sandbox| sandbox.is("Upgrading") && sandbox.is("Ready")).await;
    assert_initialised(3).await;
    assert!(first.paths().is_empty(), "the first call is the claimant's");
}

#[tokio::test]
async fn a_resume_whose_runtime_refuses_or_is_silent_says_so_without_secrets_and_ends_when_it_answers() {
    let ns = shared().await;
    let cases = [("refuses", Fault::Echo(400), "returned status 400"), ("silent", Fault::Silence, "no answer")];
    let runtimes = Runtimes::follow_with(&ns, None, faulty(&cases));
    futures::future::join_all(cases.iter().map(async |(name, _, cause)| {
        ns.run_sandboxes([claimed(name)]).await;
        pause(&ns, name).await;
        edit(&ns, name, json!({"paused": false})).await;
        let stuck = says(&ns, name, "RuntimeInitialized", cause).await;
        assert_eq!((stuck.phase(), stuck.is("Ready")), ("Resuming", false));
        let told = format!("{}{:?}", stuck["status"], ns.events(name).await);
        assert!(!told.contains("s3cret") && !told.contains("hunter2"), "{told}");

        runtimes.nth(name, 1).await.state().fault = None;
        assert_eq!(pod_uid(&ns.wait_ready(SANDBOX, name).await), pod_uid(&stuck));
    }))
    .await;
}

#[tokio::test]
async fn a_backup_that_is_answered_with_rubbish_without_end_or_not_at_all_costs_no_pod() {
    let ns = shared().await;
    let cases = [
        ("rubbish", Fault::Rubbish, "cannot read the agent runtime's reply"),
        ("unfinished", Fault::NoEndEvent, "half way"),
        ("endless", Fault::EndlessOutput, "timed out"),
        ("silent", Fault::Silence, "timed out"),
    ];
    let runtimes = Runtimes::follow_with(&ns, None, faulty(&cases));
    futures::future::join_all(cases.iter().map(async |(name, _, cause)| {
        let before = ns.run_sandboxes([claimed(name)]).await.remove(0);
        runtimes.nth(name, 0).await;
        let hook =
            json!({"exec": {"command": ["true"]}, "timeoutSeconds": if *cause == "timed out" { 1 } else { 600 }});
        let policy = json!({"upgradePolicy": {"type": "Recreate"}, "lifecycle": {"preUpgrade": hook}});
        edit(&ns, name, policy.with(json!({"template": pod_template("app:2")}))).await;
        assert_eq!(says(&ns, name, "Upgrading", cause).await.reason("Upgrading"), "PreUpgradeFailed");
        let pod = ns.get(POD, name).await;
        assert_eq!((pod.uid(), &pod["metadata"]["deletionTimestamp"]), (pod_uid(&before), &Value::Null));
    }))
    .await;
}

/// Gives the runtime of each Pod the fault of the case of its name.
fn faulty(
    cases: &[(&'static str, Fault, &'static str)],
) -> impl Fn(&k8s_openapi::api::core::v1::Pod, &mut crate::support::runtime::State) + use<> {
    let cases = cases.to_vec();
    move |pod, state| {
        state.fault = cases.iter().find(|case| Some(case.0) == pod.metadata.name.as_deref()).map(|case| case.1.clone());
    }
}
