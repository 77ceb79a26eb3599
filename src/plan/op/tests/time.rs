//! The recovery window and the progress deadline, at their defaults of 300 and 600 seconds.

use jiff::SignedDuration;

use super::*;

fn limits(window: &str, deadline: &str) -> Value {
    json!({"metadata": {"annotations": {annotation::RECOVERY_WINDOW: window, annotation::PROGRESS_DEADLINE: deadline}}})
}

const UPDATING: (OpPhase, [i32; 4]) = (OpPhase::Updating, [1, 0, 1, 0]);
const FAILED: (OpPhase, [i32; 4]) = (OpPhase::Failed, [1, 0, 0, 1]);

#[test]
fn the_sandbox_reports_a_failure_at_once_and_the_op_waits_for_it_to_heal() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "bad:2", &[]);
    let cause = "UpgradePodFailed: container main: ErrImagePull - not found";
    assert_eq!(fleet.says("a", ConditionType::Upgrading), cause);
    let until = fleet.now + SignedDuration::from_secs(300);
    assert_eq!(fleet.says("roll", ConditionType::Recovering), format!("InRecoveryWindow: a until {until} ({cause})"));
    fleet.wait(299);
    assert_eq!(fleet.tally("roll"), UPDATING);
    fleet.heal("a");
    assert_eq!((fleet.tally("roll"), fleet.marks("a")), ((OpPhase::Completed, [1, 1, 0, 0]), vec![]));
    assert_eq!(fleet.events(EventReason::RecoveryWindowEntered).len(), 1);
    assert_eq!(fleet.says("roll", ConditionType::Recovering), "");
}

#[test]
fn neither_flapping_nor_a_restart_moves_the_end_of_the_window() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "bad:2", &[]);
    for image in ["slow", "bad"] {
        fleet.wait(100);
        fleet.behave("a", image);
    }
    fleet.restart(50);
    fleet.wait(49);
    assert_eq!(fleet.tally("roll"), UPDATING);
    fleet.wait(1);
    assert_eq!((fleet.tally("roll"), fleet.marks("a")), (FAILED, vec!["failed", "policy"]));
    assert_eq!(fleet.events(EventReason::RecoveryWindowEntered).len(), 1);
}

#[test]
fn a_deadline_that_passed_during_an_outage_fires_thirty_seconds_after_it() {
    for image in ["bad:2", "slow:2"] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.start("roll", image, &[]);
        fleet.restart(3600);
        fleet.wait(29);
        assert_eq!(fleet.tally("roll"), UPDATING);
        fleet.wait(1);
        assert_eq!(fleet.tally("roll"), FAILED);
    }
}

#[test]
fn each_kind_of_trouble_is_counted_at_its_time_and_with_its_cause() {
    for (image, patch, refused, seconds, why) in [
        ("bad:2", limits("0", "10m"), None, 0, "ErrImagePull"),
        ("bad:2", limits("1h", "1m"), None, 3600, "ErrImagePull"),
        ("bad:2", limits("soon", "-1s"), None, 300, "ErrImagePull"),
        ("app:2", json!({}), Some("create the Pod"), 300, "the new Pod cannot be created: forbidden"),
        ("app:2", json!({}), Some("delete the Pod"), 300, "the old Pod cannot be deleted: forbidden"),
        ("app:2", hooks("unreachable", ""), None, 300, "PreUpgradeFailed: connection refused"),
        ("app:2", hooks("", "unreachable"), None, 300, "PostUpgradeFailed: connection refused"),
        ("app:2", hooks("fail", ""), None, 0, "PreUpgradeFailed: stderr: no space"),
        ("app:2", hooks("", "fail"), None, 0, "PostUpgradeFailed: stderr: no space"),
        ("huge:2", json!({}), None, 600, "passed at UpgradePod: the Pod is not scheduled: Unschedulable - no room"),
        ("slow:2", limits("5m", "90s"), None, 90, "passed at UpgradePod: its Pod is not ready"),
        ("slow:2", hooks("save", "load"), None, 620, "its Pod is not ready"),
    ] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.refused = refused;
        fleet.start("roll", image, &[patch]);
        if seconds > 0 {
            fleet.wait(seconds - 1);
            assert_eq!(fleet.tally("roll"), UPDATING, "{why}");
            fleet.wait(1);
        }
        assert_eq!(fleet.tally("roll"), FAILED, "{why}");
        assert_has(&fleet.says("roll", ConditionType::SandboxesFailed), why);
        assert_has(fleet.events(EventReason::SandboxUpgradeFailed)[0], why);
    }
}

#[test]
fn the_status_states_the_limits_in_force() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "slow:2", &[limits("0", "1h30m0.5s")]);
    let deadline = SignedDuration::from_millis(5_400_500);
    assert_eq!(fleet.op("roll").limits_in_force(), Some((SignedDuration::ZERO, deadline)));
}

#[test]
fn failures_that_fill_the_budget_are_explained_and_end_the_op_with_the_rest_untouched() {
    let mut fleet = Rollout::of(&["a", "b"]);
    let untouched = fleet.sandbox("b").clone();
    fleet.start("roll", "bad:2", &[]);
    fleet.wait(600);
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 0, 0, 1]));
    assert_has(&fleet.says("roll", ConditionType::Progressing), "BudgetExhausted: 1 failed, and maxUnavailable is 1");
    assert!(matches!(fleet.events(EventReason::BudgetExhausted)[..], [only] if only.contains("raise spec.")));
    fleet.wait(1);
    assert_has(&fleet.says("roll", ConditionType::Progressing), "is 1: create a new op for the 1 left untouched");

    let ended = fleet.op("roll").clone();
    fleet.heal("a");
    assert_eq!((fleet.op("roll"), fleet.sandbox("b"), fleet.marks("a")), (&ended, &untouched, vec![]));
}

#[test]
fn a_late_recovery_or_a_larger_budget_lets_a_stuck_op_go_on() {
    let mut fleet = Rollout::of(&["a", "b", "c"]);
    fleet.start("roll", "bad:2", &[]);
    fleet.wait(500);
    fleet.edit(Kind::Op, "roll", budget(2));
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [3, 0, 1, 1]));
    ["a", "b", "c"].iter().for_each(|name| fleet.heal(name));
    assert_eq!((fleet.tally("roll"), fleet.marks("a")), ((OpPhase::Completed, [3, 3, 0, 0]), vec![]));
}

#[test]
fn a_sandbox_rolled_back_by_hand_stays_failed_and_is_not_patched_again() {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.start("roll", "bad:2", &[]);
    fleet.wait(300);
    fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": template("app:1")}}));
    assert!(fleet.sandbox("a").is_ready());
    assert_eq!((fleet.tally("roll"), &*fleet.image("a")), ((OpPhase::Updating, [2, 0, 0, 1]), "app:1"));
}
