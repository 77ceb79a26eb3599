use std::collections::HashSet;

use super::*;
use crate::support::runtime::{Fault, Runtimes};

const TOKEN: &str = "agents.kruise.io/runtime-access-token";
const DRIVER: &str = "oss.example.com";

async fn serve_runtimes(ns: &Namespace, members: &[Value]) -> Runtimes {
    let runtimes = Runtimes::follow(ns);
    for member in members {
        runtimes.nth(member.name(), 0).await;
    }
    runtimes
}

#[tokio::test]
async fn each_sandbox_of_a_claim_gets_the_variables_and_a_token_of_its_own() {
    let ns = shared().await;
    let runtimes = serve_runtimes(&ns, &fill(&ns, pool_with_runtime(4)).await).await;
    complete(&ns, patient("skips", 1).with_spec(json!({"skipInitRuntime": true}))).await;
    let skipped = claimed_by(&ns, "skips").await.remove(0);
    assert_eq!((skipped.annotation(TOKEN), runtimes.nth(skipped.name(), 0).await.paths().len()), (None, 0));

    complete(&ns, patient("job", 3).with_spec(json!({"envVars": {"KEY": "hunter2"}}))).await;
    let mut secrets = HashSet::new();
    for sandbox in claimed_by(&ns, "job").await {
        assert!(!ns.get(POD, sandbox.name()).await.to_string().contains("hunter2"));
        let runtime = runtimes.nth(sandbox.name(), 0).await;
        let state = runtime.state();
        assert_eq!((state.token.as_deref(), &*state.variables["KEY"]), (sandbox.annotation(TOKEN), "hunter2"));
        assert_eq!(sandbox.annotation(PREPARING), None);
        secrets.extend([TOKEN, LOCK].map(|key| sandbox.annotation(key).unwrap().to_owned()));
    }
    assert_eq!(secrets.len(), 6);
}

#[tokio::test]
async fn a_claim_whose_runtimes_refuse_backs_off_shows_why_and_times_out_with_the_pool_intact() {
    let ns = shared().await;
    let members = fill(&ns, pool_with_runtime(6)).await;
    let runtimes = Runtimes::follow_with(&ns, None, |_, state| state.fault = Some(Fault::Echo(400)));
    for member in &members {
        runtimes.nth(member.name(), 0).await;
    }
    let spec = json!({"reserveFailedSandbox": true, "envVars": {"KEY": "hunter2"}});
    ns.create(patient("job", 1).with_spec(spec)).await;
    ns.wait_for_list(SANDBOX, "agents.kruise.io/reserved-failed-sandbox=true", |kept| kept.len() >= 2).await;
    ns.patch(CLAIM, "job", json!({"spec": {"claimTimeout": "1s"}})).await;
    let done = ns.wait_for_phase(CLAIM, "job", "Completed").await;
    assert_eq!((done.reason("Completed"), done.number("/status/claimedReplicas")), ("TimeoutReached", 0));
    assert!(done.message("SandboxesFailed").contains("cannot initialise the runtime"), "{}", done["status"]);

    let kept = claimed_by(&ns, "job").await;
    assert!(kept.len() < members.len(), "{}", kept.len());
    let told = format!("{}{:?}", done["status"], ns.events("job").await);
    for sandbox in kept {
        assert_eq!(sandbox.label("agents.kruise.io/reserved-failed-sandbox"), Some("true"));
        assert!(!told.contains("hunter2") && !told.contains(sandbox.annotation(TOKEN).unwrap()));
    }
}

#[tokio::test]
async fn the_timeout_cuts_a_wait_short_and_discards_what_was_not_prepared() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    let member = fill(&ns, set("pool", 1)).await.remove(0);
    let claims = ns.record(CLAIM).await;
    ns.create(patient("job", 1).with_spec(json!({"inplaceUpdate": {"image": "app:2"}}))).await;
    claims.wait_for("job", |claim| claim.phase() == "Claiming").await;
    ns.wait_for(SANDBOX, member.name(), |it| it.message("InplaceUpdate").contains("app:2")).await;

    ns.patch(CLAIM, "job", json!({"spec": {"claimTimeout": "1s"}})).await;
    let done = ns.wait_for_phase(CLAIM, "job", "Completed").await;
    assert!(done.is("TimedOut") && done.message("SandboxesFailed").contains("app:2"), "{}", done["status"]);
    ns.wait_gone(SANDBOX, member.name()).await;
}

#[tokio::test]
async fn preparation_goes_on_after_a_crash_and_a_mount_that_cannot_work_costs_no_sandbox() {
    let mut cluster = Cluster::builder().no_webhooks().env("DYNAMIC_STORAGE_DRIVER_LIST", DRIVER).start().await;
    let ns = cluster.namespace().await;
    for (name, driver) in [("data", DRIVER), ("foreign", "other.example.com")] {
        let csi = json!({"driver": driver, "volumeHandle": name});
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "csi": csi});
        ns.api.post("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec})).await.unwrap();
    }
    let mounting = |volume| json!({"dynamicVolumesMount": [{"pvName": volume, "mountPath": "/data"}]});
    let members = fill(&ns, pool_with_runtime(1)).await;
    let runtimes = serve_runtimes(&ns, &members).await;
    let runtime = runtimes.nth(members[0].name(), 0).await;

    for (name, spec, told) in [
        ("foreign", mounting("foreign"), "driver other.example.com is not supported in current environment"),
        ("missing", mounting("missing"), "failed to generate csi mount options config for sandbox"),
        ("empty", json!({"inplaceUpdate": {}}), "requires at least one of image or resources to be set"),
    ] {
        let refused = complete(&ns, patient(name, 1).with_spec(spec)).await;
        assert!(
            refused.reason("Completed") == "InvalidClaimSpec" && refused.message("Completed").contains(told),
            "{refused}"
        );
        ns.wait_for_event(name, "InvalidClaimSpec").await;
    }

    runtime.state().hold_mounts = true;
    ns.create(patient("job", 1).with_spec(mounting("data"))).await;
    eventually("the mount", async || (runtime.state().mounts_under_way > 0).then_some(()).ok_or_else(String::new))
        .await;
    cluster.service().kill();
    let halfway = ns.get(CLAIM, "job").await;
    assert_eq!((halfway.phase(), halfway.number("/status/claimedReplicas")), ("Claiming", 0));

    runtime.state().hold_mounts = false;
    cluster.service().restart().await;
    assert_eq!(ns.wait_for_phase(CLAIM, "job", "Completed").await.reason("Completed"), "AllReplicasClaimed");
    assert_eq!(names(&claimed_by(&ns, "job").await), names(&members));
    assert_eq!(runtime.paths().iter().filter(|path| *path == "/init").count(), 2);
    assert_eq!(runtime.state().mounts.last().unwrap().text("/publishRequest/targetPath"), "/data");
}

#[tokio::test]
async fn a_claim_that_changes_the_image_initialises_the_new_container() {
    let ns = shared().await;
    let members = fill(&ns, pool_with_runtime(1)).await;
    let runtimes = serve_runtimes(&ns, &members).await;
    // Held until the new container's runtime listens, as a readiness probe would.
    ns.images("app:2=unready").await;
    ns.create(patient("job", 1).with_spec(json!({"inplaceUpdate": {"image": "app:2"}}))).await;
    let restarted = runtimes.nth(members[0].name(), 1).await;
    ns.images("app:2=ok").await;
    ns.wait_for_phase(CLAIM, "job", "Completed").await;
    let sandbox = claimed_by(&ns, "job").await.remove(0);
    assert_eq!((sandbox.name(), restarted.state().token.as_deref()), (members[0].name(), sandbox.annotation(TOKEN)));
    assert!(runtimes.nth(sandbox.name(), 0).await.paths().is_empty());
}

/// A part of the test that has a proxy.
pub async fn a_failed_sandbox_that_lingers_in_the_watch_is_not_counted(ns: &Namespace, proxy: &Proxy) {
    let members = fill(ns, pool_with_runtime(1)).await;
    let runtimes = serve_runtimes(ns, &members).await;
    runtimes.nth(members[0].name(), 0).await.state().fault = Some(Fault::Echo(400));
    proxy.hold_watches("/sandboxes");
    let claims = ns.record(CLAIM).await;
    ns.create(patient("job", 1)).await;
    let failed = claims.wait_for("job", |claim| claim.is("SandboxesFailed")).await;
    assert_eq!((failed.phase(), failed.number("/status/claimedReplicas")), ("Claiming", 0));
    proxy.heal();

    assert_eq!(ns.wait_for_phase(CLAIM, "job", "Completed").await.reason("Completed"), "AllReplicasClaimed");
    let delivered = claimed_by(ns, "job").await;
    assert!(delivered.len() == 1 && !names(&members).contains(&delivered[0].name()));
}
