use serde_json::{Value, json};

use crate::api::{ConditionType, Kind, Reason, SandboxStatus};
use crate::plan::pool::scene::{Scene, condition, template};
use crate::plan::sandbox::SandboxPlanner;
use crate::plan::{Action, Patch, Step};

fn sized(resources: Value) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": resources}]}})
}

fn cpu(amount: &str) -> Value {
    sized(json!({"requests": {"cpu": amount}}))
}

fn label(value: &str) -> Value {
    json!({"metadata": {"labels": {"user": value}}})
}

/// Sandbox `a`, ready. `admitted` is what the cluster's webhooks made of its Pod.
fn running(pod: Value, admitted: Value) -> Scene {
    let mut scene = Scene::with_pool(0, json!({}));
    scene.put(Kind::Sandbox, "a", json!({"spec": {"template": pod}}));
    settle(&mut scene);
    scene.put(Kind::Pod, "a", admitted);
    kubelet_catches_up(&mut scene);
    scene
}

fn kubelet_catches_up(scene: &mut Scene) -> SandboxStatus {
    let Value::Object(mut main) = scene.json(Kind::Pod, "a")["spec"]["containers"][0].clone() else { panic!() };
    main.extend([("imageID".into(), main["image"].clone()), ("state".into(), json!({"running": {}}))]);
    let conditions = [condition("Ready", "True", "", "")];
    let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [main]});
    scene.put(Kind::Pod, "a", json!({"status": status}));
    settle(scene).1
}

fn settle(scene: &mut Scene) -> (Vec<Step>, SandboxStatus) {
    let (waves, last) = scene.run::<SandboxPlanner>("a", &mut ());
    (waves.concat(), last.status)
}

fn put(scene: &mut Scene, template: Value) {
    scene.put(Kind::Sandbox, "a", json!({"spec": {"template": template}}));
}

fn edit(scene: &mut Scene, template: Value) -> (Vec<Step>, SandboxStatus) {
    put(scene, template);
    settle(scene)
}

fn next_step(scene: &Scene) -> Step {
    scene.plan::<SandboxPlanner>("a", &mut ()).steps.remove(0)
}

/// What the steps change in the Pod's containers.
fn changes(steps: &[Step]) -> Value {
    let containers = |step: &Step| match &step.action {
        Action::Edit { patch, .. } => patch.parse::<Value>().unwrap()["spec"]["containers"].as_array().cloned(),
        other => panic!("{other:?} is no change in place"),
    };
    steps.iter().filter_map(containers).flatten().collect()
}

/// The reason of `InplaceUpdate`, and whether the Sandbox is ready.
fn verdict(status: &SandboxStatus) -> (Reason, bool) {
    let conditions = &status.conditions;
    (conditions.reason(ConditionType::InplaceUpdate).unwrap().clone(), conditions.is_true(ConditionType::Ready))
}

fn told(status: &SandboxStatus) -> &str {
    &status.conditions.get(ConditionType::InplaceUpdate).unwrap().message
}

const DONE: (Reason, bool) = (Reason::Succeeded, true);
const UNDER_WAY: (Reason, bool) = (Reason::InplaceUpdating, false);
const REFUSED: (Reason, bool) = (Reason::Failed, true);

#[test]
fn a_label_leaves_alone_what_webhooks_made_of_the_pod_even_under_another_controller() {
    let resources = json!({"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}});
    for record in [json!({}), json!({crate::api::keys::annotation::APPLIED_TEMPLATE: null})] {
        let containers = [json!({"name": "main", "image": "mirror/app:1", "resources": resources})];
        let mut scene =
            running(cpu("500m"), json!({"metadata": {"annotations": record}, "spec": {"containers": containers}}));
        put(&mut scene, cpu("0.5"));
        put(&mut scene, label("u1"));
        assert_eq!(verdict(&scene.plan::<SandboxPlanner>("a", &mut ()).status), DONE);
        let (steps, status) = settle(&mut scene);
        assert_eq!((steps.len(), changes(&steps), verdict(&status)), (1, json!([]), DONE));
        assert_eq!(scene.json(Kind::Pod, "a")["metadata"]["labels"]["user"], "u1");
    }
}

#[test]
fn only_the_values_that_the_template_changed_are_sent() {
    let both = |cpu, memory| sized(json!({"requests": {"cpu": cpu, "memory": memory}}));
    let mut scene = running(both("2", "1Gi"), both("2", "3Gi"));
    let (steps, status) = edit(&mut scene, both("1", "1024Mi"));
    assert_eq!(changes(&steps), json!([{"name": "main", "resources": {"requests": {"cpu": "1"}}}]));
    assert_eq!((verdict(&status), verdict(&kubelet_catches_up(&mut scene))), (UNDER_WAY, DONE));
}

#[test]
fn what_cannot_change_in_place_is_refused_once_and_undoing_it_clears_that() {
    let init = |image| json!({"spec": {"initContainers": [{"name": "setup", "image": image}]}});
    for (change, undo, cause) in [
        (json!({"spec": {"hostname": "h"}}), json!({"spec": {"hostname": null}}), "only support image, resources"),
        (init("setup:2"), init("setup:1"), "an init container cannot be changed"),
        (cpu("1"), template("app:1"), "would change QoS class from BestEffort to Burstable"),
    ] {
        let mut pod = template("app:1");
        json_patch::merge(&mut pod, &init("setup:1"));
        let mut scene = running(pod, json!({}));
        put(&mut scene, change);
        assert_eq!(scene.plan::<SandboxPlanner>("a", &mut ()).signals.len(), 1);
        let (steps, status) = settle(&mut scene);
        assert_eq!((steps.len(), verdict(&status)), (0, REFUSED));
        assert!(told(&status).contains(cause), "{}", told(&status));
        assert!(scene.plan::<SandboxPlanner>("a", &mut ()).signals.is_empty());
        assert_eq!(verdict(&edit(&mut scene, undo).1), DONE);
    }
}

#[test]
fn a_label_straight_after_a_new_image_does_not_hide_that_the_image_is_still_to_come() {
    let mut scene = running(template("app:1"), json!({}));
    put(&mut scene, template("app:2"));
    scene.carry_out(&next_step(&scene));
    assert_eq!(verdict(&edit(&mut scene, label("u1")).1), UNDER_WAY);
    assert_eq!(verdict(&edit(&mut scene, label("u2")).1), UNDER_WAY);
    assert_eq!(verdict(&kubelet_catches_up(&mut scene)), DONE);
}

#[test]
fn a_resize_goes_on_after_a_crash_between_its_two_writes() {
    let mut scene = running(cpu("1"), json!({}));
    put(&mut scene, cpu("2"));
    scene.carry_out(&next_step(&scene));
    let resize = next_step(&scene);
    assert!(matches!(resize.action, Action::Edit { how: Patch::Resize, .. }));

    scene.ledger.failed(&resize.id, "too busy".into(), false, scene.now);
    let (_, status) = settle(&mut scene);
    assert_eq!((verdict(&status), status.conditions.is_true(ConditionType::Stalled)), (UNDER_WAY, true));
    scene.ledger = Default::default();
    assert_eq!(settle(&mut scene).0, [resize]);
    assert_eq!(verdict(&kubelet_catches_up(&mut scene)), DONE);
}

#[test]
fn a_refused_resize_is_not_sent_again_and_can_be_withdrawn() {
    let mut scene = running(cpu("1"), json!({}));
    put(&mut scene, sized(json!({"requests": {"cpu": "1"}, "limits": {"memory": "1Ti"}})));
    scene.carry_out(&next_step(&scene));
    scene.ledger.failed(&next_step(&scene).id, "above the maximum".into(), true, scene.now);
    assert_eq!(told(&settle(&mut scene).1), "in-place pod resize not supported: above the maximum");

    scene.ledger = Default::default();
    let (steps, status) = settle(&mut scene);
    assert_eq!((steps.len(), verdict(&status)), (0, REFUSED));
    let (steps, status) = edit(&mut scene, cpu("1"));
    assert_eq!((changes(&steps), verdict(&status)), (json!([]), DONE));
}

#[test]
fn a_resize_fails_on_the_kubelets_word_about_it_and_not_about_the_one_before() {
    let pending = |reason| json!({"conditions": [condition("PodResizePending", "True", reason, "no room")]});
    for (word, cause) in [
        (pending("Infeasible"), "pod resize is infeasible: no room"),
        (pending("Deferred"), "pod resize is deferred: no room"),
        (json!({"conditions": [condition("PodResizeInProgress", "True", "Error", "busy")]}), "pod resize error: busy"),
        (json!({"resize": "Deferred"}), "pod resize is deferred (status.resize)"),
    ] {
        let mut scene = running(cpu("1"), json!({}));
        edit(&mut scene, cpu("900"));
        let seen = json!({"observedGeneration": scene.json(Kind::Pod, "a")["metadata"]["generation"]});
        [word, seen].into_iter().for_each(|status| scene.put(Kind::Pod, "a", json!({"status": status})));
        assert_eq!(told(&settle(&mut scene).1), format!("in-place resource resize failed: {cause}"));

        assert_eq!(verdict(&edit(&mut scene, cpu("2")).1), UNDER_WAY);
        assert_eq!(verdict(&kubelet_catches_up(&mut scene)), DONE);
    }
}
