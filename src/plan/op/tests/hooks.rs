//! When a hook runs, and when it runs again.

use super::*;

#[test]
fn the_sandbox_shows_as_upgrading_before_its_hook_runs() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.create("roll", "app:2", &[hooks("save", "load")]);
    fleet.run_op("roll");
    while fleet.hooks.is_empty() {
        assert!(fleet.step_sandbox("a"));
    }
    assert_eq!(fleet.says("a", ConditionType::Ready), "Upgrading: sandbox is upgrading");
    assert_eq!(fleet.sandbox("a").upgrade_step(), Some(&Reason::PreUpgrade));
    fleet.settle();
    assert_eq!(fleet.hooks, ["save in app:1", "load in app:2"]);
}

#[test]
fn a_hook_that_failed_leaves_the_pod_and_runs_again_only_for_an_edit_or_a_new_op() {
    let mut fleet = Rollout::of(&["a"]);
    let pod = fleet.pod("a");
    fleet.start("roll", "app:2", &[hooks("fail", "")]);
    fleet.edit(Kind::Sandbox, "a", team("red"));
    fleet.restart(60);
    fleet.delete_op("roll");
    fleet.wait(3600);
    assert_eq!(fleet.hooks.len(), 1);
    assert_eq!(fleet.says("a", ConditionType::Ready), "Upgrading: sandbox is upgrading");

    fleet.start("again", "app:2", &[hooks("fail", "")]);
    assert_eq!((fleet.hooks.len(), fleet.tally("again").0), (2, OpPhase::Failed));
    fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": template("app:3")}}));
    assert_eq!((fleet.hooks.len(), fleet.pod("a")), (3, pod));
    fleet.edit(Kind::Sandbox, "a", hooks("save", ""));
    assert_eq!((&*fleet.image("a"), fleet.marks("a")), ("app:3", vec![]));
}

#[test]
fn a_hook_that_was_not_reached_is_retried_with_a_bounded_back_off_and_no_writes() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[hooks("unreachable", "")]);
    let version = fleet.sandbox("a").metadata.version;
    fleet.wait(60);
    let early = fleet.hooks.len();
    fleet.wait(60);
    assert_eq!((early, fleet.hooks.len() - early, fleet.sandbox("a").metadata.version), (10, 4, version));
}

#[test]
fn restoring_the_template_after_a_failed_hook_keeps_the_pod() {
    let mut fleet = Rollout::of(&["a"]);
    let pod = fleet.pod("a");
    fleet.start("roll", "app:2", &[hooks("fail", "")]);
    fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": template("app:1"), "lifecycle": null}}));
    assert!(fleet.sandbox("a").is_ready());
    assert_eq!((fleet.pod("a"), fleet.marks("a")), (pod, vec![]));
}

#[test]
fn a_pod_lost_before_its_backup_is_reported_and_then_replaced_by_the_next_op() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[hooks("unreachable", "")]);
    fleet.remove(Kind::Pod, "a");
    fleet.settle();
    assert_has(&fleet.says("roll", ConditionType::SandboxesFailed), "pod not found, cannot execute hook");
    fleet.hooks.clear();
    fleet.start("repair", "app:2", &[hooks("save", "load")]);
    assert_eq!((fleet.tally("repair").0, fleet.hooks), (OpPhase::Completed, vec!["load in app:2".into()]));
}
