//! Ops beside one another: the order of those that overlap, and the lock.

use super::*;
use crate::plan::Action;

fn updating(fleet: &Rollout) -> Vec<&str> {
    fleet.fleet.ops.iter().filter(|op| op.is_updating()).map(|op| &*op.metadata.name).collect()
}

/// Sandbox `a` of team red and `b` of team blue.
fn two_teams() -> Rollout {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.put(Kind::Sandbox, "a", team("red"));
    fleet.put(Kind::Sandbox, "b", team("blue"));
    fleet
}

#[test]
fn the_running_op_goes_first_then_the_older_then_the_smaller_name() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("z-running", "slow:2", &[]);
    fleet.create("y-older", "slow:3", &[]);
    fleet.pass(1);
    fleet.create("x", "slow:4", &[]);
    fleet.start("w", "slow:5", &[]);
    for turn in ["z-running", "y-older", "w"] {
        assert_eq!((updating(&fleet), fleet.tally("x").0), (vec![turn], OpPhase::Pending));
        assert_has(&fleet.says("x", ConditionType::Progressing), &format!("waiting for SandboxUpdateOps {turn},"));
        fleet.heal("a");
    }
    assert_eq!((updating(&fleet), &*fleet.image("a")), (vec!["x"], "slow:4"));
}

#[test]
fn an_op_reads_its_siblings_live_and_stores_its_start_before_it_touches_a_sandbox() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[]);
    let steps: Vec<_> = fleet.steps.iter().map(|step| &*step.id.what).take(5).collect();
    let expected =
        ["add the finalizer", "read the other ops", "write the status", "check the template", "start Sandbox a"];
    assert_eq!(steps, expected);
}

#[test]
fn waiting_for_a_turn_uses_up_no_deadline() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("first", "app:2", &[paused(true)]);
    fleet.start("second", "slow:3", &[]);
    fleet.wait(86_400);
    fleet.delete_op("first");
    fleet.wait(599);
    assert_eq!(fleet.tally("second"), (OpPhase::Updating, [1, 0, 1, 0]));
}

#[test]
fn of_two_overlapping_ops_that_both_run_only_the_older_starts_anything_and_either_can_be_deleted() {
    let mut fleet = Rollout::of(&["a", "b"]);
    let running = [json!({"status": {"phase": "Updating"}})];
    fleet.create("older", "slow:2", &running);
    fleet.pass(1);
    fleet.start("newer", "slow:3", &running);
    assert_eq!([fleet.image("a"), fleet.image("b")], ["slow:2", "app:1"]);
    assert_has(&fleet.says("newer", ConditionType::Progressing), "WaitingForOp");
    fleet.delete_op("newer");
    assert_eq!(fleet.marks("a"), ["lock", "policy"]);
}

#[test]
fn an_op_that_ends_or_goes_wakes_its_siblings_and_any_selected_sandbox_wakes_its_op() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("first", "app:2", &[paused(true)]);
    fleet.start("second", "app:3", &[]);
    let now = fleet.now;
    for (kind, name, change) in [
        (Kind::Sandbox, "a", paused(true)),
        (Kind::Op, "first", json!({"status": {"phase": "Failed"}})),
        (Kind::Op, "first", json!({"status": {"phase": "Updating"}})),
        (Kind::Op, "first", json!({"metadata": {"deletionTimestamp": now}})),
    ] {
        fleet.woken(Kind::Op);
        fleet.put(kind, name, change);
        assert!(fleet.woken(Kind::Op).contains(&"second".into()));
    }
}

#[test]
fn a_sandbox_that_is_locked_or_failed_in_one_op_waits_as_a_candidate_of_the_next() {
    let mut fleet = two_teams();
    fleet.put(Kind::Sandbox, "b", team("red"));
    fleet.start("red", "bad:2", &[for_team("red")]);
    fleet.edit(Kind::Sandbox, "a", team("blue"));
    fleet.wait(100);
    fleet.start("blue", "app:3", &[for_team("blue")]);
    for seconds in [0, 500] {
        fleet.wait(seconds);
        assert_eq!((fleet.tally("blue"), &*fleet.image("a")), ((OpPhase::Updating, [1, 0, 0, 0]), "bad:2"));
        assert_has(&fleet.says("blue", ConditionType::Progressing), "a is held by SandboxUpdateOps red");
    }
    fleet.wait(1);
    assert_eq!((fleet.tally("red").0, fleet.tally("blue")), (OpPhase::Failed, (OpPhase::Completed, [1, 1, 0, 0])));
}

#[test]
fn an_op_never_returns_to_a_sandbox_that_a_later_op_has_changed_even_once_that_op_is_gone() {
    let mut fleet = two_teams();
    fleet.put(Kind::Sandbox, "b", team("red"));
    fleet.start("red", "slow:2", &[for_team("red")]);
    fleet.heal("a");
    fleet.put(Kind::Sandbox, "a", team("blue"));
    fleet.start("blue", "app:3", &[for_team("blue")]);
    fleet.edit(Kind::Sandbox, "a", team("red"));
    fleet.delete_op("blue");
    fleet.heal("b");
    assert_eq!((fleet.tally("red"), &*fleet.image("a")), ((OpPhase::Completed, [2, 2, 0, 0]), "app:3"));
    assert_eq!(fleet.sandbox("a").op_record(), None);
}

#[test]
fn a_hook_that_outlives_its_op_holds_the_sandbox() {
    let mut fleet = Rollout::of(&["a"]);
    let key = fleet.sandbox("a").key();
    fleet.fleet.set_runs_hook(&key, true);
    fleet.start("roll", "app:2", &[]);
    assert_has(&fleet.says("roll", ConditionType::Progressing), "SandboxesHeld: waiting, because a runs a hook");
    fleet.fleet.set_runs_hook(&key, false);
    fleet.settle();
    assert_eq!(fleet.tally("roll").0, OpPhase::Completed);
}

#[test]
fn a_lock_that_names_no_op_or_an_ended_one_is_cleared_and_one_that_was_taken_off_is_put_back() {
    let mut fleet = two_teams();
    fleet.start("ended", "app:2", &[for_team("nobody")]);
    for uid in [json!("no-such-op"), json!(fleet.op("ended").metadata.uid)] {
        fleet.edit(Kind::Sandbox, "a", json!({"metadata": {"labels": {label::UPGRADE_LOCK: uid}}}));
        assert_eq!(fleet.marks("a"), [""; 0]);
    }
    fleet.start("roll", "slow:2", &[]);
    fleet.edit(Kind::Sandbox, "a", json!({"metadata": {"labels": {label::UPGRADE_LOCK: null}}}));
    assert_eq!(fleet.sandbox("a").lock().as_ref(), Some(&fleet.op("roll").metadata.uid));
}

#[test]
fn hooks_and_the_pods_deletion_wait_for_the_api_servers_word_on_the_sandbox() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "app:2", &[hooks("save", "load")]);
    let final_steps = fleet.steps.iter().filter(|it| matches!(it.action, Action::Hook { .. } | Action::Delete { .. }));
    assert_eq!(final_steps.map(|step| step.confirm.is_some()).collect::<Vec<_>>(), [true; 3]);
}
