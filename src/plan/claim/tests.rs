use serde_json::{Value, json};

use super::{ClaimPlanner, Notes};
use crate::api::keys::{annotation, label};
use crate::api::{ConditionType, Kind, Reason, Sandbox, SandboxClaimStatus};
use crate::plan::pool::scene::{Scene, condition, key, ready, template};
use crate::plan::{Action, Answer, Plan, Step};

fn claim(scene: &mut Scene, name: &str, replicas: usize, spec: Value) {
    let base = json!({"spec": {"templateName": "pool", "replicas": replicas, "createOnNoStock": false}});
    [base, json!({"spec": spec})].into_iter().for_each(|patch| scene.put(Kind::Claim, name, patch));
}

fn run(scene: &mut Scene, notes: &mut Notes) -> Plan<SandboxClaimStatus> {
    scene.run::<ClaimPlanner>("job", notes).1
}

fn taken(scene: &Scene) -> Vec<String> {
    scene.sandboxes(|sandbox| sandbox.claimant().is_some())
}

fn outcome(status: &SandboxClaimStatus) -> (i32, Option<Reason>) {
    (status.claimed_replicas, status.conditions.reason(ConditionType::Completed).cloned())
}

fn new_image() -> Value {
    json!({"inplaceUpdate": {"image": "app:2"}})
}

/// The Sandbox controller has dealt with the claim's edit, with this result.
fn observe(scene: &mut Scene, name: &str, conditions: &[Value]) {
    let generation = scene.json(Kind::Sandbox, name)["metadata"]["generation"].clone();
    scene.put(Kind::Pod, name, json!({}));
    scene.put(Kind::Sandbox, name, json!({"status": {"observedGeneration": generation, "conditions": conditions}}));
}

fn is_ready() -> Value {
    condition("Ready", "True", "PodReady", "")
}

fn pod_ready(status: &str) -> Value {
    json!({"status": {"conditions": [condition("Ready", status, "", "")]}})
}

#[test]
fn a_large_claim_takes_in_growing_waves() {
    let mut scene = Scene::with_pool(140, json!({}));
    claim(&mut scene, "job", 135, json!({}));
    let (waves, last) = scene.run::<ClaimPlanner>("job", &mut Notes::default());
    assert_eq!(waves.iter().map(Vec::len).collect::<Vec<_>>(), [5, 10, 20, 40, 50, 10]);
    assert_eq!(outcome(&last.status), (135, Some(Reason::AllReplicasClaimed)));
}

#[test]
fn only_a_free_ready_member_is_picked_and_the_newest_revision_first() {
    let mut scene = Scene::with_pool(7, json!({}));
    let names = scene.members();
    for (name, change) in names.iter().zip([
        json!({"metadata": {"annotations": {annotation::LOCK: "lock"}}}),
        json!({"status": {"conditions": null}}),
        json!({"status": {"podInfo": null}}),
        json!({"spec": {"shutdownTime": "1970-01-01T00:00:00Z"}}),
        json!({"metadata": {"labels": {label::TEMPLATE_HASH: "old"}}}),
    ]) {
        scene.put(Kind::Sandbox, name, change);
    }
    scene.fleet.reserve(key(&names[5]));
    claim(&mut scene, "job", 5, json!({}));
    let steps = scene.plan::<ClaimPlanner>("job", &mut Notes::default()).steps;
    assert_eq!(
        steps.iter().filter_map(|step| step.action.sandbox()).collect::<Vec<_>>(),
        [&key(&names[6]), &key(&names[4])]
    );
}

#[test]
fn a_member_whose_take_is_refused_does_not_block_the_claim() {
    let mut scene = Scene::with_pool(2, json!({}));
    claim(&mut scene, "job", 1, json!({}));
    let first = scene.plan::<ClaimPlanner>("job", &mut Notes::default()).steps.remove(0);
    scene.ledger.failed(&first.id, "denied".into(), false, scene.now);
    scene.pass(1);
    let second = scene.plan::<ClaimPlanner>("job", &mut Notes::default()).steps.remove(0);
    assert_ne!(first.action.sandbox(), second.action.sandbox());
}

#[test]
fn what_was_delivered_counts_for_good() {
    let mut scene = Scene::with_pool(2, json!({}));
    claim(&mut scene, "job", 4, json!({}));
    let notes = &mut Notes::default();
    // Gone again before the claim has looked, as with a shutdownTime in the past.
    scene.plan::<ClaimPlanner>("job", notes).steps.iter().for_each(|step| scene.carry_out(step));
    scene.remove(Kind::Sandbox, &taken(&scene)[0]);
    scene.put(Kind::Sandbox, &taken(&scene)[0], json!({"status": {"conditions": null}}));
    assert_eq!(outcome(&run(&mut scene, notes).status), (2, None));

    scene.put(Kind::Claim, "job", json!({"status": {"claimedReplicas": 3}}));
    scene.run_pool();
    scene.start_members();
    assert_eq!(outcome(&run(&mut scene, &mut Notes::default()).status), (4, Some(Reason::AllReplicasClaimed)));
    assert_eq!(taken(&scene).len(), 2);
}

#[test]
fn a_claim_that_is_past_its_deadline_after_a_crash_still_counts_what_it_took() {
    for (replicas, reason) in [(2, Reason::AllReplicasClaimed), (3, Reason::TimeoutReached)] {
        let mut scene = Scene::with_pool(2, json!({}));
        claim(&mut scene, "job", replicas, json!({}));
        scene.put(Kind::Claim, "job", json!({"status": {"phase": "Claiming", "claimStartTime": scene.now}}));
        scene.plan::<ClaimPlanner>("job", &mut Notes::default()).steps.iter().for_each(|step| scene.carry_out(step));
        scene.pass(600);
        assert_eq!(outcome(&run(&mut scene, &mut Notes::default()).status), (2, Some(reason)));
    }
}

#[test]
fn a_waiting_claim_sleeps_until_its_deadline_which_is_never_early() {
    let mut scene = Scene::with_pool(0, json!({}));
    scene.now = scene.now + jiff::SignedDuration::from_millis(900);
    claim(&mut scene, "job", 1, json!({}));
    let deadline = run(&mut scene, &mut Notes::default()).wake.unwrap();
    assert_eq!((deadline - scene.now).as_millis(), 60_100);
    scene.now = deadline;
    let status = run(&mut scene, &mut Notes::default()).status;
    let told: Vec<_> =
        status.conditions.iter().map(|it| format!("{} {}: {}", it.r#type, it.reason, it.message)).collect();
    assert_eq!(
        told,
        [
            "TimedOut ClaimTimeoutReached: Timeout after 1m1s, claimed 0/1",
            "Completed TimeoutReached: Timeout reached after 1m1s, claimed 0/1 sandboxes",
        ]
    );
}

#[test]
fn new_stock_wakes_the_oldest_claims_and_only_as_many_as_it_can_serve() {
    let mut scene = Scene::with_pool(0, json!({}));
    for (name, replicas) in [("z", 2), ("y", 1), ("x", 1)] {
        claim(&mut scene, name, replicas, json!({}));
    }
    for name in ["x", "y", "z"] {
        scene.run::<ClaimPlanner>(name, &mut Notes::default());
    }
    scene.put(Kind::Set, "pool", json!({"spec": {"replicas": 3}}));
    scene.run_pool();
    scene.woken(Kind::Claim);
    for (member, woken) in scene.members().iter().zip([&["z"][..], &["z"], &["z", "y"]]) {
        scene.put(Kind::Sandbox, member, ready());
        assert_eq!(scene.woken(Kind::Claim), woken);
    }
    scene.remove(Kind::Claim, "z");
    assert_eq!(scene.woken(Kind::Claim), ["z", "y", "x"]);
    scene.remove(Kind::Set, "pool");
    assert_eq!(scene.woken(Kind::Claim), ["y", "x"]);
}

#[test]
fn a_changed_sandbox_is_delivered_only_when_the_change_is_done() {
    let updating = condition("InplaceUpdate", "False", "InplaceUpdating", "");
    let infeasible = condition("InplaceUpdate", "False", "Failed", "pod resize is infeasible");
    let broken = condition("Ready", "False", "StartContainerFailed", "no such file");
    for (conditions, claimed, reported) in [
        (None, 0, None),
        (Some(vec![is_ready(), updating]), 0, None),
        (Some(vec![is_ready()]), 1, None),
        (Some(vec![is_ready(), infeasible]), 1, Some(ConditionType::InplaceUpdateFailed)),
        (Some(vec![broken]), 0, Some(ConditionType::SandboxesFailed)),
    ] {
        let (mut scene, notes) = (Scene::with_pool(1, json!({})), &mut Notes::default());
        claim(&mut scene, "job", 1, new_image());
        run(&mut scene, notes);
        let name = taken(&scene).remove(0);
        scene.put(Kind::Pod, &name, json!({}));
        conditions.iter().for_each(|conditions| observe(&mut scene, &name, conditions));
        let status = run(&mut scene, notes).status;
        let found = [ConditionType::InplaceUpdateFailed, ConditionType::SandboxesFailed];
        let found = found.into_iter().find(|it| status.conditions.is_true(it.clone()));
        assert_eq!((status.claimed_replicas, found), (claimed, reported), "{conditions:?}");
    }
}

#[test]
fn a_claim_whose_sandboxes_all_fail_loses_four_in_a_minute_and_says_why() {
    for reserve in [false, true] {
        let (mut scene, notes) = (Scene::with_pool(20, json!({})), &mut Notes::default());
        claim(&mut scene, "job", 1, new_image());
        scene.put(Kind::Claim, "job", json!({"spec": {"reserveFailedSandbox": reserve}}));
        for _ in 0..62 {
            run(&mut scene, notes);
            for name in scene.sandboxes(Sandbox::is_preparing) {
                observe(&mut scene, &name, &[condition("Ready", "False", "StartContainerFailed", "no such file")]);
            }
            run(&mut scene, notes);
            scene.pass(1);
        }
        let status = run(&mut scene, notes).status;
        assert_eq!((outcome(&status), scene.members().len()), ((0, Some(Reason::TimeoutReached)), 16));
        assert!(status.conditions.get(ConditionType::SandboxesFailed).unwrap().message.ends_with("no such file"));
        let kept = scene.sandboxes(|sandbox| sandbox.metadata.labels.is_true(label::RESERVED_FAILED));
        assert_eq!((kept.len(), taken(&scene)), (if reserve { 4 } else { 0 }, kept));
    }
}

#[test]
fn a_sandbox_that_others_delete_unprepared_slows_the_claim_too() {
    let (mut scene, notes) = (Scene::with_pool(3, json!({})), &mut Notes::default());
    claim(&mut scene, "job", 1, new_image());
    run(&mut scene, notes);
    scene.woken(Kind::Claim);
    scene.remove(Kind::Sandbox, &taken(&scene)[0]);
    assert_eq!(scene.woken(Kind::Claim), ["job"]);
    assert_eq!(((run(&mut scene, notes).wake.unwrap() - scene.now).as_secs(), scene.members().len()), (2, 2));
}

#[test]
fn calls_wait_for_the_stored_start_and_end_by_the_claims_deadline() {
    let (mut scene, notes) =
        (Scene::with_pool(1, json!({"runtimes": [{"name": "agent-runtime"}]})), &mut Notes::default());
    claim(&mut scene, "job", 1, json!({}));
    scene.put(Kind::Pod, &scene.members()[0], pod_ready("True"));
    scene.carry_out(&scene.plan::<ClaimPlanner>("job", notes).steps[0]);
    let first = scene.plan::<ClaimPlanner>("job", notes);
    assert!(first.steps.is_empty());
    scene.put(Kind::Claim, "job", json!({"status": first.status}));
    let init = scene.plan::<ClaimPlanner>("job", notes).steps.remove(0);
    assert!(matches!(init.action, Action::Init { request: Some(_), .. }) && init.deadline == first.wake);

    scene.ledger.answered(&init, Answer::Refused("the runtime holds another access token".into()));
    assert_eq!((run(&mut scene, notes).status.claimed_replicas, taken(&scene).len()), (0, 0));
}

#[test]
fn a_created_sandbox_has_the_same_name_in_every_plan_and_no_secret_in_its_template() {
    let mut pod = template("app:1");
    pod["metadata"] = json!({"annotations": {"note": "x"}});
    let mut scene = Scene::with_pool(0, json!({"template": pod, "runtimes": [{"name": "agent-runtime"}]}));
    claim(&mut scene, "job", 2, json!({"createOnNoStock": true, "envVars": {"KEY": "secret"}}));
    let name =
        |step: &Step| if let Action::Create { key, .. } = &step.action { key.name.to_string() } else { panic!() };
    let plan = |scene: &Scene| scene.plan::<ClaimPlanner>("job", &mut Notes::default()).steps;
    let first = plan(&scene);
    scene.carry_out(&first[1]);
    assert_eq!(plan(&scene).iter().map(name).collect::<Vec<_>>(), [name(&first[0])]);

    let Value::Object(created) = scene.json(Kind::Sandbox, &name(&first[1])) else { panic!() };
    assert_eq!(created["spec"]["template"]["metadata"]["annotations"], json!({"note": "x"}));
    let revision = &scene.json(Kind::Set, "pool")["status"]["updateRevision"];
    assert_eq!(created["metadata"]["labels"][label::TEMPLATE_HASH], *revision);
    assert_eq!(created["metadata"]["annotations"][annotation::PRIORITY], "100");
}

#[test]
fn a_member_with_a_legacy_revision_is_delivered_with_the_name_that_recycling_expects() {
    let mut scene = Scene::with_pool(1, json!({"template": template("nginx:1.27")}));
    let name = scene.members().remove(0);
    scene.put(Kind::Sandbox, &name, json!({"metadata": {"labels": {label::TEMPLATE_HASH: "9d9f9cc4"}}}));
    claim(&mut scene, "job", 1, json!({}));
    run(&mut scene, &mut Notes::default());
    assert_eq!(scene.json(Kind::Sandbox, &name)["metadata"]["labels"][label::TEMPLATE_HASH], "6b4c8876b5");
}

#[test]
fn a_claim_that_can_never_be_met_ends_at_once_with_the_cause_and_takes_nothing() {
    let resize = |cpu| json!({"inplaceUpdate": {"resources": {"limits": {"cpu": cpu}}}});
    for (spec, reason, told) in [
        (
            json!({"inplaceUpdate": {}}),
            Reason::InvalidClaimSpec,
            "requires at least one of image or resources to be set",
        ),
        (resize("0"), Reason::InvalidClaimSpec, "target cpu must be a positive value"),
        (json!({"labels": {"a b": "c"}}), Reason::InvalidClaimSpec, "spec.labels"),
        (json!({"labels": {label::CLAIM_NAME: "other"}}), Reason::InvalidClaimSpec, "is reserved"),
        (json!({"annotations": {annotation::RUNTIME_URL: "x"}}), Reason::InvalidClaimSpec, "is reserved"),
        (json!({"claimTimeout": "soon"}), Reason::InvalidClaimSpec, "spec.claimTimeout"),
        (
            json!({"dynamicVolumesMount": [{"pvName": "a", "mountPath": "/a"}]}),
            Reason::InvalidClaimSpec,
            "init runtime",
        ),
        (json!({"templateName": "No/Name"}), Reason::SandboxSetNotFound, "SandboxSet No/Name not found"),
        (resize("2"), Reason::FeatureGateDisabled, "SandboxInPlaceResourceResize"),
    ] {
        let mut scene = Scene::with_pool(1, json!({}));
        scene.settings.resize_allowed = false;
        claim(&mut scene, "job", 1, spec);
        let plan = scene.plan::<ClaimPlanner>("job", &mut Notes::default());
        assert_eq!((plan.steps.len(), outcome(&plan.status)), (0, (0, Some(reason))), "{told}");
        assert!(plan.status.message.contains(told), "{}", plan.status.message);
    }
}

#[test]
fn a_claim_that_is_being_deleted_or_has_an_unknown_phase_takes_nothing() {
    for change in
        [json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), json!({"status": {"phase": "Odd"}})]
    {
        let mut scene = Scene::with_pool(1, json!({}));
        claim(&mut scene, "job", 1, json!({}));
        scene.put(Kind::Claim, "job", change);
        assert!(scene.run::<ClaimPlanner>("job", &mut Notes::default()).0.is_empty());
    }
}

#[test]
fn a_result_outlives_its_pool_and_goes_by_its_ttl_alone() {
    for (ttl, seconds, stays) in [("0s", 0, false), ("10s", 10, true), ("10s", 11, false), ("-1s", 1 << 30, true)] {
        let mut scene = Scene::with_pool(1, json!({}));
        claim(&mut scene, "job", 1, json!({}));
        let result = run(&mut scene, &mut Notes::default()).status;
        scene.remove(Kind::Set, "pool");
        scene.put(Kind::Claim, "job", json!({"spec": {"ttlAfterCompleted": ttl}}));
        scene.pass(seconds);
        let last = run(&mut scene, &mut Notes::default()).status;
        assert_eq!((outcome(&last), last.completion_time), (outcome(&result), result.completion_time));
        assert_eq!((!scene.fleet.claims.is_empty(), taken(&scene).len()), (stays, 1), "{ttl} after {seconds} s");
    }
}

#[test]
fn a_claim_that_waits_for_its_pools_template_wakes_when_that_comes() {
    let inline = json!({"spec": {"template": template("app:1"), "templateRef": null}});
    for (kind, name, mend) in [(Kind::Template, "base", inline.clone()), (Kind::Set, "pool", inline)] {
        let mut scene = Scene::with_pool(0, json!({"template": null, "templateRef": {"name": "base"}}));
        scene.remove(Kind::Template, "base");
        claim(&mut scene, "job", 1, json!({"createOnNoStock": true}));
        let waiting = run(&mut scene, &mut Notes::default()).status;
        assert!(waiting.conditions.get(ConditionType::Stalled).unwrap().message.contains("base not found"));
        scene.woken(Kind::Claim);
        scene.put(kind, name, mend);
        assert_eq!(scene.woken(Kind::Claim), ["job"]);
        run(&mut scene, &mut Notes::default());
        assert_eq!(taken(&scene).len(), 1);
    }
}

#[test]
fn a_timeout_discards_what_was_not_prepared_and_says_what_it_waited_for() {
    let (mut scene, notes) = (Scene::with_pool(1, json!({})), &mut Notes::default());
    claim(&mut scene, "job", 1, new_image());
    run(&mut scene, notes);
    let name = taken(&scene).remove(0);
    observe(&mut scene, &name, &[condition("Stalled", "True", "StepFailed", "denied by policy")]);
    let (cause, waiting) = (format!("Sandbox {name}: denied by policy"), run(&mut scene, notes).status);
    assert_eq!(*waiting.conditions.get(ConditionType::Stalled).unwrap().message, cause);
    scene.pass(61);
    let status = run(&mut scene, notes).status;
    assert_eq!((outcome(&status), taken(&scene).len()), ((0, Some(Reason::TimeoutReached)), 0));
    let told = &status.conditions.get(ConditionType::SandboxesFailed).unwrap().message;
    assert_eq!((&**told, status.conditions.get(ConditionType::Stalled)), (&*cause, None));
}

#[test]
fn a_sandbox_that_is_not_ready_in_time_is_given_up_and_one_whose_claim_is_deleted_is_left_alone() {
    for (change, left) in [(json!({}), 0), (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), 1)] {
        let (mut scene, notes) = (Scene::with_pool(1, json!({})), &mut Notes::default());
        claim(&mut scene, "job", 1, new_image());
        scene.now = run(&mut scene, notes).wake.unwrap();
        scene.put(Kind::Claim, "job", change);
        let status = run(&mut scene, notes).status;
        let told = status.conditions.get(ConditionType::SandboxesFailed);
        let told = told.is_some_and(|it| it.message.ends_with("not ready within spec.waitReadyTimeout (30s)"));
        assert_eq!((taken(&scene).len(), told), (left, left == 0));
    }
}

#[test]
fn a_name_that_cannot_be_a_label_ends_the_claim() {
    let (mut scene, name) = (Scene::with_pool(1, json!({})), "a".repeat(64));
    claim(&mut scene, &name, 1, json!({}));
    let plan = scene.plan::<ClaimPlanner>(&name, &mut Notes::default());
    assert_eq!((plan.steps.len(), outcome(&plan.status)), (0, (0, Some(Reason::InvalidClaimSpec))));
    assert!(plan.status.message.starts_with("metadata.name"), "{}", plan.status.message);
}

#[test]
fn a_member_is_passed_over_while_its_pod_is_down_whatever_its_own_status_says() {
    let (mut scene, notes) = (Scene::with_pool(2, json!({})), &mut Notes::default());
    let names = scene.members();
    scene.put(Kind::Pod, &names[0], pod_ready("False"));
    scene.put(Kind::Pod, &names[1], pod_ready("True"));
    scene.put(Kind::Pod, &names[1], json!({"metadata": {"deletionTimestamp": scene.now}}));
    claim(&mut scene, "job", 2, json!({}));
    assert_eq!(outcome(&run(&mut scene, notes).status), (0, None));

    scene.woken(Kind::Claim);
    scene.put(Kind::Pod, &names[0], pod_ready("True"));
    assert_eq!(scene.woken(Kind::Claim), ["job"]);
    run(&mut scene, notes);
    assert_eq!(taken(&scene), names[..1]);
}

#[test]
fn a_rollout_ends_under_steady_claiming_and_touches_nothing_that_was_claimed() {
    let mut scene = Scene::with_pool(10, json!({"updateStrategy": {"maxUnavailable": 3}}));
    scene.put(Kind::Set, "pool", json!({"spec": {"template": template("app:2")}}));
    for round in 1..=5 {
        let name = format!("job-{round}");
        claim(&mut scene, &name, 1, json!({}));
        scene.run::<ClaimPlanner>(&name, &mut Notes::default());
        let (_, status) = scene.run_pool();
        assert!(status.available_replicas >= 7 && status.replicas == 10, "{status:?}");
        assert_eq!((taken(&scene).len(), status.updated_replicas == 10), (round, round >= 5), "{status:?}");
        scene.start_members();
    }
}

#[test]
fn an_expired_claims_deletion_cannot_hit_a_namesake() {
    let mut scene = Scene::with_pool(1, json!({}));
    claim(&mut scene, "job", 1, json!({"ttlAfterCompleted": "0s"}));
    let own = scene.fleet.claims.get(&key("job")).unwrap().metadata.uid.clone();
    let last = run(&mut scene, &mut Notes::default()).steps.remove(0).action;
    assert!(matches!(last, Action::Delete { kind: Kind::Claim, uid, version: Some(_), .. } if uid == own));
}

fn by_reference() -> Value {
    json!({"template": null, "templateRef": {"name": "base"}})
}

#[test]
fn members_made_from_a_reference_serve_a_pool_that_now_has_the_same_template_inline() {
    let mut scene = Scene::with_pool(1, by_reference());
    scene.put(Kind::Set, "pool", json!({"spec": {"template": template("app:1"), "templateRef": null}}));
    let members = scene.members();
    claim(&mut scene, "job", 1, json!({"labels": {"user": "a"}}));
    run(&mut scene, &mut Notes::default());
    assert_eq!(taken(&scene), members);
}

#[test]
fn a_member_whose_pod_has_vanished_is_not_taken() {
    let mut scene = Scene::with_pool(1, json!({}));
    scene.put(Kind::Sandbox, &scene.members()[0], json!({"status": {"podInfo": {"podUID": "vanished"}}}));
    claim(&mut scene, "job", 1, json!({}));
    run(&mut scene, &mut Notes::default());
    assert!(taken(&scene).is_empty());
}

#[test]
fn stock_that_the_first_claim_may_not_be_able_to_use_wakes_the_next_too() {
    let mut scene = Scene::with_pool(1, by_reference());
    let member = scene.members().remove(0);
    scene.put(Kind::Sandbox, &member, json!({"status": {"conditions": null}}));
    scene.remove(Kind::Template, "base");
    claim(&mut scene, "first", 1, json!({"labels": {"user": "a"}}));
    claim(&mut scene, "plain", 1, json!({}));
    for name in ["first", "plain"] {
        scene.run::<ClaimPlanner>(name, &mut Notes::default());
    }
    scene.woken(Kind::Claim);
    scene.put(Kind::Sandbox, &member, ready());
    assert_eq!(scene.woken(Kind::Claim), ["first", "plain"]);
}
