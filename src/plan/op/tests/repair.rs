//! What an op leaves behind when it ends or goes, and how the next takes over.

use super::*;

#[test]
fn a_new_op_resumes_at_the_failed_step_and_keeps_the_backup() {
    for (image, post, earlier) in [("bad:2", "load", vec![]), ("app:2", "fail", vec!["fail in app:2"])] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.start("roll", image, &[hooks("save", post)]);
        fleet.wait(300);
        fleet.start("repair", "app:3", &[hooks("save", "load")]);
        assert_eq!((fleet.tally("repair"), fleet.marks("a")), ((OpPhase::Completed, [1, 1, 0, 0]), vec![]));
        assert_eq!(fleet.hooks, [vec!["save in app:1"], earlier, vec!["load in app:3"]].concat());
    }
}

#[test]
fn a_repair_of_the_hook_alone_keeps_the_new_pod() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[hooks("save", "fail")]);
    let pod = fleet.pod("a");
    fleet.start("repair", "app:2", &[hooks("save", "load")]);
    assert_eq!((fleet.tally("repair").0, fleet.pod("a")), (OpPhase::Completed, pod));
    assert_eq!(fleet.hooks, ["save in app:1", "fail in app:2", "load in app:2"]);
}

#[test]
fn a_repair_that_drops_the_hook_still_waits_for_a_ready_pod() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[hooks("", "fail")]);
    fleet.behave("a", "slow");
    fleet.start("repair", "app:2", &[]);
    assert_eq!(fleet.tally("repair"), (OpPhase::Updating, [1, 0, 1, 0]));
    fleet.heal("a");
    assert_eq!(fleet.tally("repair").0, OpPhase::Completed);
}

#[test]
fn a_takeover_that_changes_nothing_gets_a_new_window() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "bad:2", &[]);
    fleet.wait(3600);
    fleet.start("repair", "bad:2", &[]);
    fleet.wait(299);
    assert_eq!((fleet.tally("repair"), fleet.marks("a")), ((OpPhase::Updating, [1, 0, 1, 0]), vec!["lock", "policy"]));
    fleet.wait(1);
    assert_eq!(fleet.tally("repair").0, OpPhase::Failed);
}

#[test]
fn deletion_waits_for_no_upgrade_and_its_marks_go_when_the_sandbox_recovers() {
    for (seconds, left) in [(0, vec!["policy"]), (300, vec!["failed", "policy"])] {
        let mut fleet = Rollout::of(&["a", "b"]);
        fleet.start("roll", "bad:2", &[]);
        fleet.wait(seconds);
        fleet.delete_op("roll");
        assert_eq!(fleet.marks("a"), left);
        fleet.heal("a");
        let metadata = &fleet.sandbox("a").metadata;
        assert!(metadata.labels.is_empty() && !metadata.annotations.contains(annotation::UPGRADE_RECORD));
        assert_eq!(
            (fleet.marks("a"), [fleet.image("a"), fleet.image("b")]),
            (vec![], ["bad:2".into(), "app:1".into()])
        );
    }
}

#[test]
fn a_repair_with_an_invalid_patch_does_not_orphan_the_earlier_ops_policy() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "bad:2", &[]);
    fleet.wait(300);
    fleet.start("repair", "", &[]);
    assert_has(&fleet.says("repair", ConditionType::SandboxesFailed), "the patched template is invalid");
    fleet.heal("a");
    assert_eq!(fleet.marks("a"), [""; 0]);
}

#[test]
fn an_op_that_goes_without_its_finalizer_leaves_no_lock() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "slow:2", &[]);
    fleet.remove(Kind::Op, "roll");
    fleet.settle();
    assert_eq!(fleet.marks("a"), ["policy"]);
    fleet.heal("a");
    assert_eq!(fleet.marks("a"), [""; 0]);
}
