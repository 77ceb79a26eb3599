use super::*;

const KEY: &str = "example.com/restore";

fn policy() -> Value {
    spec(json!({"upgradePolicy": {"type": "CheckpointRestore"}}))
}

fn hostname(name: &str) -> Value {
    spec(json!({"template": {"spec": {"hostname": name}}}))
}

fn running() -> Scene {
    let mut scene = Scene::running(policy());
    scene.settings.checkpoint_annotation = Some(KEY.into());
    scene
}

/// Waits for its first Checkpoint.
fn upgrading() -> Scene {
    let mut scene = running();
    scene.edit(hostname("b"));
    scene
}

/// Gives the one unfinished Checkpoint its result.
fn finish(scene: &mut Scene, status: Value) {
    let open: Vec<_> = scene.unwatched.values_mut().filter(|it| it["status"].is_null()).collect();
    let [checkpoint] = <[_; 1]>::try_from(open).expect("one Checkpoint is under way");
    (checkpoint["status"], checkpoint["metadata"]["creationTimestamp"]) = (status, json!(Time::default()));
    scene.wait(2);
}

fn taken(id: &str) -> Value {
    json!({"phase": "Succeeded", "checkpointId": id})
}

#[test]
fn the_pod_goes_only_once_its_checkpoint_is_taken_and_the_next_restores_it() {
    let mut scene = upgrading();
    scene.restart_controller();
    scene.assert_says(Type::Upgrading, Reason::Checkpointing, "Waiting for checkpoint box-");
    scene.assert_pod_untouched();

    finish(&mut scene, taken("id-1"));
    scene.stop_pod();
    assert_eq!(scene.pod().unwrap().metadata.annotations.get(KEY), Some("id-1"));
    scene.start_pod();
    assert!(scene.sandbox().is_ready() && scene.unwatched.is_empty());

    scene.pause();
    scene.resume();
    assert_eq!(scene.pod().unwrap().metadata.annotations.get(KEY), None);
}

#[test]
fn without_the_flag_or_the_crd_the_upgrade_fails_and_keeps_the_pod() {
    let (mut no_flag, mut no_crd) = (Scene::running(policy()), running());
    no_crd.replies.insert("list the Checkpoints", Ok(Answer::Missing));
    for (scene, cause) in [(&mut no_flag, "--checkpoint-id-annotation-key"), (&mut no_crd, "CRD is not installed")] {
        scene.edit(hostname("b"));
        scene.assert_says(Type::Upgrading, Reason::CheckpointFailed, cause);
        scene.edit(spec(json!({"template": {"spec": {"hostname": null}}})));
        assert!(scene.sandbox().is_ready());
        scene.assert_pod_untouched();
    }
}

#[test]
fn a_checkpoint_that_fails_or_has_no_id_keeps_the_pod_and_an_edit_takes_another() {
    let failed = json!({"phase": "Failed", "message": "disk full"});
    for (status, cause) in [(failed, "failed during upgrade: disk full"), (taken(""), "no checkpointId")] {
        let mut scene = upgrading();
        finish(&mut scene, status);
        scene.assert_says(Type::Upgrading, Reason::CheckpointFailed, cause);
        scene.assert_at_rest();
        scene.assert_pod_untouched();

        scene.edit(hostname("c"));
        finish(&mut scene, taken("id-2"));
        scene.stop_pod();
        assert_eq!(scene.pod().unwrap().metadata.annotations.get(KEY), Some("id-2"));
    }
}

#[test]
fn the_checkpoint_of_an_upgrade_that_was_given_up_is_not_used_by_a_later_one() {
    let mut scene = upgrading();
    scene.edit(spec(json!({"upgradePolicy": null})));
    finish(&mut scene, taken("hours-old"));
    scene.edit(policy());
    scene.assert_says(Type::Upgrading, Reason::Checkpointing, "");
    scene.assert_pod_untouched();
}

#[test]
fn an_upgrade_whose_checkpoint_vanishes_says_so_instead_of_starting_an_empty_pod() {
    let mut scene = upgrading();
    finish(&mut scene, taken("id-1"));
    scene.unwatched.clear();
    scene.stop_pod();
    scene.assert_says(Type::Upgrading, Reason::UpgradePodFailed, "no Checkpoint to restore: use Recreate");
    assert_eq!(scene.pod(), None);

    scene.edit(recreating());
    scene.start_pod();
    assert!(scene.sandbox().is_ready());
}
