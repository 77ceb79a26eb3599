use super::*;

fn timed(pause: i64, shutdown: i64, retention: Option<&str>) -> Scene {
    let mut scene = Scene::running(annotations(json!({annotation::PAUSE_RETENTION: retention})));
    scene.edit(spec(json!({"pauseTime": scene.in_seconds(pause), "shutdownTime": scene.in_seconds(shutdown)})));
    scene
}

#[test]
fn each_timer_wakes_the_sandbox_and_fires_no_sooner() {
    let mut scene = timed(10, 30, None);
    assert_eq!(scene.wake(), Some(scene.in_seconds(10)));
    scene.wait(9);
    assert_eq!(scene.phase(), "Running");
    scene.wait(1);
    assert_eq!((scene.phase(), scene.wake()), ("Paused", Some(scene.in_seconds(20))));

    scene.stop_pod();
    scene.resume();
    assert_eq!((scene.sandbox().spec.paused, scene.pod()), (true, None), "pauseTime was not moved");

    scene.wait(20);
    assert!(!scene.exists());
    assert!(matches!(scene.steps("delete the Sandbox")[0].action, Action::Delete { version: Some(_), .. }));
}

#[test]
fn the_shutdown_time_holds_in_every_phase() {
    let ended = |phase: &str| {
        let mut scene = Scene::running(json!({}));
        scene.report(json!({"phase": phase}));
        scene
    };
    let mut resuming = Scene::paused(json!({}));
    resuming.resume();
    let mut upgrading = Scene::running(recreating());
    upgrading.edit(image("app:2"));
    for mut scene in [Scene::new(json!({})), resuming, upgrading, ended("Failed"), ended("Succeeded")] {
        scene.edit(spec(json!({"shutdownTime": scene.in_seconds(5)})));
        assert_eq!(scene.wake(), Some(scene.in_seconds(5)), "{}", scene.phase());
        scene.wait(5);
        assert!(!scene.exists());
    }
}

#[test]
fn a_retention_moves_both_times_even_past_a_shutdown_that_is_due() {
    for (retention, seconds) in [("1h30m", 5400), ("forever", 876_000 * 3600)] {
        let scene = timed(0, -5, Some(retention));
        let (spec, until) = (&scene.sandbox().spec, Some(scene.in_seconds(seconds)));
        assert_eq!((spec.paused, spec.pause_time, spec.shutdown_time), (true, until, until));
    }
    assert!(!timed(0, -5, None).exists());
}

#[test]
fn a_retention_sets_no_shutdown_time_where_there_was_none() {
    let mut scene = Scene::running(annotations(json!({annotation::PAUSE_RETENTION: "1h"})));
    scene.edit(spec(json!({"pauseTime": scene.now})));
    assert_eq!((scene.phase(), scene.sandbox().spec.shutdown_time), ("Paused", None));
}

#[test]
fn a_mistyped_retention_is_warned_of_at_once_and_the_shutdown_time_stands() {
    for mistyped in ["7d", "90", "-1h", "0s", ""] {
        let mut scene = timed(10, 100, Some(mistyped));
        scene.assert_says(Type::Stalled, Reason::InvalidRetention, annotation::PAUSE_RETENTION);
        assert!(scene.sandbox().is_ready());
        scene.wait(10);
        scene.stop_pod();
        assert_eq!((scene.phase(), scene.sandbox().spec.shutdown_time), ("Paused", Some(scene.in_seconds(90))));
        assert_eq!(scene.count(EventReason::InvalidRetention), 1);
    }
}
