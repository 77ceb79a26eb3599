use super::*;
use crate::api::runtime::AGENT_RUNTIME;

fn calls(scene: &Scene) -> Vec<&str> {
    scene.tried.iter().filter(|(step, _)| step.action.is_call()).map(|(step, _)| &*step.id.what).collect()
}

fn resumed(scene: &mut Scene) {
    scene.resume();
    scene.start_pod();
}

#[test]
fn a_first_start_and_a_resume_with_nothing_to_replay_call_nothing() {
    let mut scene = Scene::new(token());
    scene.settle();
    scene.start_pod();
    assert_eq!((calls(&scene).len(), scene.condition(Type::RuntimeInitialized)), (0, None));

    let mut scene = Scene::paused(json!({}));
    resumed(&mut scene);
    scene.assert_says(Type::RuntimeInitialized, Reason::Succeeded, "");
    assert!(calls(&scene).is_empty());
}

#[test]
fn the_token_goes_before_the_mounts_and_a_failure_is_shown_and_retried_alone() {
    let mut scene = Scene::paused(token());
    scene.change(mounts());
    scene.change(annotations(json!({annotation::AGENT_NAME: "agent"})));
    scene.replies.insert("mount", Err("no such bucket"));
    resumed(&mut scene);
    scene.wait(1);
    scene.assert_says(Type::RuntimeInitialized, Reason::Failed, "Runtime initialization failed: no such bucket");
    assert_eq!((scene.phase(), scene.count(EventReason::RuntimeInitialized)), ("Resuming", 1));

    scene.replies.clear();
    scene.wait(1);
    assert_eq!(
        calls(&scene),
        ["initialise the runtime", "mount the volumes", "mount the volumes", "mount the volumes"]
    );
    assert!(scene.sandbox().is_ready() && scene.sandbox().metadata.annotations.contains(annotation::TOKEN_STATUS));
}

#[test]
fn a_malformed_list_of_mounts_is_named_and_the_pod_kept() {
    let mut scene = Scene::paused(annotations(json!({annotation::CSI_VOLUME_CONFIG: "{"})));
    resumed(&mut scene);
    scene.assert_says(Type::RuntimeInitialized, Reason::Failed, annotation::CSI_VOLUME_CONFIG);
    scene.edit(mounts());
    assert_eq!((scene.sandbox().is_ready(), scene.steps("create the Pod").len()), (true, 1));
}

#[test]
fn a_runtime_that_holds_another_token_passes_with_a_warning() {
    let mut scene = Scene::paused(token());
    scene.replies.insert("initialise", Ok(Answer::Refused("it holds another".into())));
    resumed(&mut scene);
    assert_eq!((scene.sandbox().is_ready(), scene.count(EventReason::RuntimeTokenMismatch)), (true, 1));
}

#[test]
fn each_restart_of_the_container_is_replayed_once_while_ready_is_stored_false() {
    for given in [token(), mounts()] {
        let mut scene = Scene::running(given);
        for restarts in 1..=2 {
            scene.run_container(restarts);
            scene.assert_at_rest();
            assert_eq!((calls(&scene).len(), scene.sandbox().is_ready()), (restarts as usize, true));
        }
        let mut called = scene.tried.iter().filter(|(step, _)| step.action.is_call());
        assert!(called.all(|(_, stored)| stored.conditions.is_false(Type::Ready)));
        scene.assert_pod_untouched();
    }
}

#[test]
fn a_restart_before_the_claim_or_with_nothing_to_replay_leaves_ready_alone() {
    let mut scene = Scene::running(json!({}));
    scene.run_container(1);
    scene.pass(5);
    scene.change(annotations(json!({annotation::CLAIM_TIMESTAMP: scene.now})));
    scene.edit(token());
    assert!(calls(&scene).is_empty() && scene.statuses.iter().all(|it| it.conditions.is_true(Type::Ready)));
}

#[test]
fn the_new_pod_of_an_upgrade_is_initialised_before_its_hook() {
    let mut scene = Scene::running(token());
    scene.change(recreating());
    scene.change(spec(json!({"lifecycle": {"postUpgrade": {"exec": {"command": ["restore"]}}}})));
    scene.edit(image("app:2"));
    scene.stop_pod();
    scene.start_pod();
    assert_eq!(calls(&scene), ["initialise the runtime", "reach the postUpgrade hook"]);
}

#[test]
fn tls_is_advertised_before_a_first_or_an_upgraded_pod_but_not_on_resume() {
    let with_runtime = |tls| {
        let mut scene = Scene::new(spec(json!({"runtimes": [{"name": AGENT_RUNTIME}]})));
        let config = json!({"data": {AGENT_RUNTIME: "{}"}});
        scene.unwatched.insert((Kind::ConfigMap, "sandbox-injection-config".into()), config);
        scene.settings.runtime_tls = tls;
        scene
    };
    let port = |scene: &Scene| scene.sandbox().metadata.annotations.get(annotation::RUNTIME_TLS_PORT).map(String::from);

    let mut scene = with_runtime(true);
    scene.replies.insert("annotate", Err("denied"));
    scene.settle();
    assert_eq!(scene.pod(), None);
    scene.replies.clear();
    scene.wait(1);
    assert_eq!((port(&scene).as_deref(), scene.pod().is_some()), (Some("49984"), true));

    let mut scene = with_runtime(false);
    scene.start();
    scene.settings.runtime_tls = true;
    scene.pause();
    resumed(&mut scene);
    assert_eq!(port(&scene), None);
    scene.change(recreating());
    scene.edit(image("app:2"));
    scene.stop_pod();
    assert_eq!(port(&scene).as_deref(), Some("49984"));
}

#[test]
fn a_restart_shows_as_initialised_also_when_the_crash_was_seen_first() {
    let mut scene = Scene::running(token());
    scene.block_pod("Running", "CrashLoopBackOff");
    scene.run_container(1);
    scene.assert_says(Type::RuntimeInitialized, Reason::Succeeded, "completed");
    assert_eq!((calls(&scene).len(), scene.sandbox().is_ready()), (1, true));
}
