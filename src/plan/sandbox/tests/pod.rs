use super::*;
use crate::api::API_VERSION;
use crate::plan::PodRateLimit;

fn owned_by_a_predecessor() -> Value {
    let owner =
        json!({"apiVersion": API_VERSION, "kind": "Sandbox", "name": NAME, "uid": "earlier", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

#[test]
fn the_pod_is_the_template_with_our_marks_and_the_claim_volumes() {
    let mut scene = Scene::new(volume_claim());
    let labels = json!({"app": "web", label::POD_TEMPLATE_HASH: "mine"});
    let pod = json!({"metadata": {"labels": labels, "finalizers": ["x"]}, "spec": {"future": {"field": 1}}});
    scene.edit(json!({"metadata": {"labels": {"own": "1"}}, "spec": {"template": pod}}));

    let (pod, sandbox) = (scene.json(Kind::Pod, NAME), scene.sandbox());
    let revision = &sandbox.status.update_revision;
    let labels = json!({"app": "web", label::CREATED_BY: "sandbox", label::POD_TEMPLATE_HASH: revision});
    assert_eq!((&pod["metadata"]["labels"], &pod["metadata"]["finalizers"]), (&labels, &Value::Null));
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-box"}});
    let containers = &template("app:1")["spec"]["containers"];
    assert_eq!(pod["spec"], json!({"containers": containers, "future": {"field": 1}, "volumes": [volume]}));

    let claim = &scene.unwatched[&(Kind::VolumeClaim, "data-box".into())];
    assert_eq!((&claim["spec"], &claim["metadata"]["labels"]), (&json!({"x": 1}), &Value::Null));
    for owned in [pod, claim] {
        let owner = &owned["metadata"]["ownerReferences"][0];
        assert_eq!((&owner["uid"], &owner["controller"]), (&json!(sandbox.metadata.uid), &json!(true)));
    }
    assert_eq!((scene.phase(), scene.condition(Type::Ready)), ("Pending", None));
}

#[test]
fn a_template_that_is_missing_or_malformed_is_named_once_and_used_when_it_is_mended() {
    let mut scene = Scene::new(spec(json!({"template": null, "templateRef": {"name": "base"}})));
    scene.settle();
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "SandboxTemplate base not found");
    assert_eq!(scene.wake(), Some(scene.in_seconds(1)));
    scene.wait(600);
    assert_eq!((scene.wake(), scene.count(EventReason::PodCreateFailed)), (Some(scene.in_seconds(10)), 1));

    scene.put(Kind::Template, "base", spec(json!({"template": {"spec": {"containers": "none"}}})));
    scene.settle();
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "spec.containers");

    scene.put(Kind::Template, "base", image("app:7"));
    scene.settle();
    assert_eq!((scene.pod_image(), scene.condition(Type::Ready)), (&json!("app:7"), None));
}

#[test]
fn a_referenced_template_is_read_for_each_new_pod_and_at_no_other_time() {
    let mut scene = Scene::new(spec(json!({"template": null, "templateRef": {"name": "base"}})));
    scene.put(Kind::Template, "base", image("app:1"));
    scene.start();
    scene.put(Kind::Template, "base", image("app:2"));
    scene.assert_at_rest();
    scene.assert_pod_untouched();

    scene.pause();
    scene.resume();
    assert_eq!(scene.pod_image(), "app:2");
}

#[test]
fn a_sandbox_without_a_template_or_with_an_unnamed_volume_claim_says_which_field() {
    let mut scene = Scene::new(spec(json!({"template": null})));
    scene.settle();
    scene.assert_says(Type::Stalled, Reason::InvalidSpec, "spec.template: Required value");

    scene.edit(spec(json!({"template": template("app:1"), "volumeClaimTemplates": [{"spec": {}}]})));
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "spec.volumeClaimTemplates[0].metadata.name");
    assert_eq!((scene.pod(), scene.condition(Type::Stalled)), (None, None));
}

#[test]
fn a_refused_pod_shows_the_reason_and_is_tried_again_after_a_pause() {
    let mut scene = Scene::new(json!({}));
    scene.replies.insert("create the Pod", Err("exceeded quota"));
    scene.settle();
    scene.settle();
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "exceeded quota");
    assert_eq!(scene.steps("create the Pod").len(), 1);
    scene.wait(1);
    assert_eq!((scene.steps("create the Pod").len(), scene.count(EventReason::PodCreateFailed)), (2, 1));

    scene.replies.clear();
    scene.wait(1);
    assert!(scene.pod().is_some() && scene.sandbox().status.conditions.is_empty());
}

#[test]
fn a_long_cause_is_cut_between_characters_at_the_operators_limit() {
    let mut scene = Scene::new(json!({}));
    scene.settings.max_message_len = 5;
    scene.replies.insert("create the Pod", Err("ééééé"));
    scene.settle();
    assert_eq!(&*scene.condition(Type::Ready).unwrap().message, "éé...");
}

#[test]
fn only_a_real_failure_to_start_is_reported_and_the_reason_never_lingers() {
    let mut scene = Scene::new(json!({}));
    scene.settle();
    scene.block_pod("Pending", "ContainerCreating");
    assert_eq!(scene.condition(Type::Ready), None);
    scene.block_pod("Pending", "ImagePullBackOff");
    scene.assert_says(Type::Ready, Reason::StartContainerFailed, "in ImagePullBackOff");
    scene.block_pod("Pending", "ContainerCreating");
    assert_eq!(scene.condition(Type::Ready), None);

    scene.start_pod();
    scene.block_pod("Running", "CrashLoopBackOff");
    scene.assert_says(Type::Ready, Reason::StartContainerFailed, "in CrashLoopBackOff");
    scene.block_pod("Running", "ContainerCreating");
    scene.assert_says(Type::Ready, Reason::PodReady, "");
    assert!(!scene.sandbox().is_ready());
}

#[test]
fn a_pod_that_cannot_be_scheduled_is_kept_and_the_cause_shown() {
    let mut scene = Scene::new(json!({}));
    scene.settle();
    scene.report(json!({"conditions": [condition("PodScheduled", "False", "Unschedulable", "no room")]}));
    scene.wait(3600);
    scene.assert_says(Type::Stalled, Reason::Unscheduled, "no room");
    scene.start_pod();
    assert_eq!((scene.steps("create the Pod").len(), scene.condition(Type::Stalled)), (1, None));
}

#[test]
fn an_edit_mends_a_first_pod_that_cannot_start() {
    for (policy, pods) in [(json!({}), 1), (recreating(), 2)] {
        let mut scene = Scene::new(policy);
        scene.settle();
        scene.block_pod("Pending", "ImagePullBackOff");
        scene.edit(image("app:2"));
        if pods == 2 {
            scene.stop_pod();
        }
        scene.start_pod();
        assert_eq!((scene.pod_image(), scene.steps("create the Pod").len()), (&json!("app:2"), pods));
        assert!(scene.sandbox().is_ready(), "{:#?}", scene.sandbox().status);
    }
}

#[test]
fn a_pod_lost_before_it_ran_is_made_again_and_one_lost_later_ends_the_sandbox() {
    let mut scene = Scene::new(json!({}));
    scene.settle();
    scene.remove(Kind::Pod, NAME);
    scene.start();

    scene.remove(Kind::Pod, NAME);
    scene.settle();
    assert_eq!((scene.phase(), &*scene.sandbox().status.message), ("Failed", "Pod Not Found"));
    assert_eq!((scene.sandbox().is_ready(), scene.steps("read Pod").len(), scene.pod()), (false, 1, None));
    assert_eq!(scene.count(EventReason::SandboxFailed), 1);
}

#[test]
fn a_pod_that_ends_ends_the_sandbox_for_good_and_is_left_in_place() {
    for phase in ["Succeeded", "Failed"] {
        let mut scene = Scene::running(recreating());
        scene.report(json!({"phase": phase}));
        scene.edit(spec(json!({"template": template("app:2"), "paused": true})));
        assert_eq!((scene.phase(), scene.sandbox().is_ready()), (phase, false));
        assert_eq!(*scene.sandbox().status.message, format!("Pod status phase is {phase}"));
        scene.assert_pod_untouched();
    }
}

#[test]
fn the_pod_and_the_volume_of_an_earlier_sandbox_of_the_name_are_waited_for() {
    let (mut scene, claim) = (Scene::new(volume_claim()), (Kind::VolumeClaim, "data-box".to_owned()));
    scene.put(Kind::Pod, NAME, owned_by_a_predecessor());
    scene.unwatched.insert(claim.clone(), owned_by_a_predecessor());
    scene.report(json!({"phase": "Running"}));
    scene.wait(60);
    scene.assert_says(Type::Stalled, Reason::PodOwnerMismatch, "belongs to somebody else");
    assert_eq!((scene.phase(), scene.count(EventReason::PodOwnerMismatch)), ("Pending", 1));

    scene.remove(Kind::Pod, NAME);
    scene.settle();
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "data-box belongs to another Sandbox");
    scene.assert_pod_untouched();

    // One that somebody made for the purpose is used as it is.
    scene.unwatched.insert(claim, json!({}));
    scene.start();
}

#[test]
fn deletion_creates_nothing_and_holds_the_finalizer_until_the_pod_is_gone() {
    let mut scene = Scene::running(volume_claim());
    scene.unwatched.clear();
    scene.edit(json!({"metadata": {"deletionTimestamp": scene.now, "finalizers": [finalizer::SANDBOX]}}));
    assert!(scene.sandbox().metadata.has_finalizer(finalizer::SANDBOX));
    scene.stop_pod();
    assert!(scene.sandbox().metadata.finalizers.is_empty() && scene.unwatched.is_empty() && scene.statuses.is_empty());
    assert_eq!(scene.count(EventReason::SandboxTerminating), 1);
}

#[test]
fn deletion_spares_a_pod_that_is_to_be_orphaned_or_is_anothers() {
    for (finalizers, pod) in [(vec!["orphan"], json!({})), (vec![], owned_by_a_predecessor())] {
        let mut scene = Scene::running(json!({}));
        scene.put(Kind::Pod, NAME, pod);
        let held = [&finalizers[..], &[finalizer::SANDBOX]].concat();
        scene.edit(json!({"metadata": {"deletionTimestamp": scene.now, "finalizers": held}}));
        scene.assert_pod_untouched();
        assert_eq!(json!(scene.sandbox().metadata.finalizers), json!(finalizers));
    }
}

#[test]
fn a_missing_or_malformed_injection_config_holds_back_new_pods_and_costs_no_running_one() {
    let config = |recipe: &str| json!({"data": {"helper": recipe}});
    let source = (Kind::ConfigMap, "sandbox-injection-config".to_owned());
    let mut scene = Scene::new(recreating());
    scene.edit(spec(json!({"runtimes": [{"name": "helper"}]})));
    scene.assert_says(Type::Ready, Reason::PodCreateFailed, "sandbox-system/sandbox-injection-config not found");

    scene.unwatched.insert(source.clone(), config(r#"{"containers": [{"name": "helper", "image": "helper:1"}]}"#));
    scene.start();
    assert_eq!(scene.json(Kind::Pod, NAME)["spec"]["containers"][1]["image"], "helper:1");

    scene.unwatched.insert(source, config("{"));
    scene.edit(image("app:2"));
    scene.assert_says(Type::Upgrading, Reason::PreUpgradeFailed, "is malformed");
    scene.assert_pod_untouched();
}

#[test]
fn ordinary_pods_wait_for_many_urgent_ones_but_only_so_long() {
    let urgent = annotations(json!({annotation::PRIORITY: "1"}));
    let crowded = |own: Value, others: usize| {
        let mut scene = Scene::new(own);
        scene.settings.pod_rate_limit = Some(PodRateLimit { threshold: 2, max_delay: SignedDuration::from_secs(60) });
        (0..others).for_each(|n| scene.put(Kind::Sandbox, &format!("urgent-{n}"), urgent.clone()));
        scene.settle();
        scene
    };
    assert!(crowded(json!({}), 2).pod().is_some() && crowded(urgent.clone(), 3).pod().is_some());

    let mut scene = crowded(json!({}), 3);
    scene.assert_says(Type::Stalled, Reason::RateLimited, "");
    assert_eq!((scene.pod(), scene.wake()), (None, Some(scene.in_seconds(3))));
    scene.put(Kind::Sandbox, "urgent-0", json!({"status": {"phase": "Running"}}));
    scene.settle();
    assert!(scene.pod().is_some() && scene.condition(Type::Stalled).is_none());

    let mut scene = crowded(json!({}), 3);
    scene.wait(59);
    (3..6).for_each(|n| scene.put(Kind::Sandbox, &format!("urgent-{n}"), urgent.clone()));
    assert_eq!(scene.pod(), None);
    scene.wait(1);
    assert!(scene.pod().is_some());
}

#[test]
fn a_plan_says_when_it_rests_on_an_answer_that_may_be_outdated() {
    let mut scene = Scene::new(json!({}));
    let recalls = |scene: &Scene| scene.plan::<super::super::SandboxPlanner>(NAME, &mut ()).recalls;
    while scene.pod().is_none() {
        scene.advance();
    }
    assert!(!recalls(&scene));
    scene.remove(Kind::Pod, NAME);
    assert!(recalls(&scene));
}

#[test]
fn a_member_shows_as_pending_only_if_its_pod_is_slow_or_in_trouble() {
    let pool = json!({"apiVersion": API_VERSION, "kind": "SandboxSet", "name": "pool", "uid": "p", "controller": true});
    let member = || {
        let mut scene = Scene::new(json!({"metadata": {"ownerReferences": [pool]}}));
        scene.settle();
        scene
    };
    let (mut quick, mut slow, mut failing) = (member(), member(), member());
    quick.start_pod();
    assert_eq!((quick.phase(), quick.statuses.len()), ("Running", 1));
    assert_eq!((slow.phase(), slow.wake()), ("", Some(slow.in_seconds(2))));
    slow.wait(2);
    failing.block_pod("Pending", "ErrImagePull");
    assert_eq!([slow.phase(), failing.phase()], ["Pending"; 2]);
}
