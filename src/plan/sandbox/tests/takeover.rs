use super::*;

/// As left by a controller that names templates differently. Its Pod carries `pod_revision`.
fn inherited(patch: Value, pod_revision: &str) -> Scene {
    let mut scene = Scene::running(patch);
    scene.change(annotations(json!({annotation::IMMUTABLE_HASH: "their-part"})));
    scene.change(json!({"status": {"updateRevision": "theirs"}}));
    scene.put(Kind::Pod, NAME, json!({"metadata": {"labels": {label::POD_TEMPLATE_HASH: pod_revision}}}));
    scene.put(Kind::Pod, NAME, annotations(json!({annotation::APPLIED_TEMPLATE: null})));
    scene
}

fn revision(scene: &Scene) -> &Value {
    &scene.json(Kind::Sandbox, NAME)["status"]["updateRevision"]
}

#[test]
fn an_unknown_revision_is_kept_across_edits_that_leave_the_template_alone() {
    for policy in [json!({}), recreating()] {
        let mut scene = inherited(policy, "theirs");
        scene.settle();
        let respelled = json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": {}}]}});
        scene.edit(spec(json!({"shutdownTime": scene.in_seconds(60), "template": respelled})));
        scene.assert_at_rest();
        scene.assert_pod_untouched();
        assert_eq!((revision(&scene), scene.condition(Type::PodOutdated)), (&json!("theirs"), None));
    }
}

#[test]
fn a_timer_that_is_due_at_takeover_does_not_pass_for_an_edit_of_the_template() {
    let mut scene = inherited(recreating(), "theirs");
    scene.change(spec(json!({"pauseTime": scene.now})));
    scene.change(json!({"status": {"observedGeneration": scene.sandbox().metadata.generation}}));
    scene.settle();
    assert_eq!((scene.phase(), revision(&scene)), ("Paused", &json!("theirs")));
}

#[test]
fn an_adopted_pod_takes_an_update_in_place() {
    let mut scene = inherited(json!({}), "theirs");
    scene.settle();
    scene.edit(image("app:2"));
    assert_eq!((scene.pod_image(), scene.steps("delete").len()), (&json!("app:2"), 0));
}

#[test]
fn a_rollback_to_an_adopted_revision_keeps_the_pod() {
    let mut scene = inherited(recreating(), "theirs");
    scene.settle();
    scene.replies.insert("reach", Ok(Answer::Refused("exit 1".into())));
    scene.change(spec(json!({"lifecycle": {"preUpgrade": {"exec": {"command": ["save"]}}}})));
    scene.edit(image("app:2"));
    scene.edit(spec(json!({"template": template("app:1"), "lifecycle": null})));
    assert_eq!((scene.sandbox().is_ready(), revision(&scene)), (true, &json!("theirs")));
    scene.assert_pod_untouched();
}

#[test]
fn a_pod_that_was_behind_at_takeover_is_kept_until_the_next_edit_of_template_hooks_or_policy() {
    let mut scene = inherited(recreating(), "older");
    scene.settle();
    scene.edit(spec(json!({"shutdownTime": scene.in_seconds(60)})));
    scene.assert_at_rest();
    scene.assert_says(Type::PodOutdated, Reason::Inherited, "behind its template at takeover");
    scene.assert_pod_untouched();

    scene.edit(spec(json!({"lifecycle": {"preUpgrade": {"exec": {"command": ["save"]}}}})));
    assert_eq!((scene.phase(), scene.steps("delete the Pod").len()), ("Upgrading", 1));
}

#[test]
fn the_finalizer_that_old_releases_put_on_every_sandbox_is_taken_off() {
    let mut scene = Scene::running(json!({}));
    scene.edit(json!({"metadata": {"finalizers": [finalizer::SANDBOX, "other"]}}));
    assert_eq!(json!(scene.sandbox().metadata.finalizers), json!(["other"]));
}
