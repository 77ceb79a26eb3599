//! Ops on Sandboxes that are paused, or on their way in or out of a pause.

use super::*;
use crate::plan::Action;

fn from_paused() -> Value {
    json!({"spec": {"stateFilter": {"states": ["Paused"]}}})
}

/// Sandbox `a` is paused, and still shows the success of an earlier upgrade to `app:2`.
fn asleep() -> Rollout {
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("earlier", "app:2", &[]);
    fleet.edit(Kind::Sandbox, "a", paused(true));
    fleet.wait(10);
    fleet
}

/// Op `roll` has woken Sandbox `a`, and has yet to give it its template.
fn woken(patches: &[Value]) -> Rollout {
    let mut fleet = asleep();
    fleet.create("roll", "app:3", &[&[from_paused()], patches].concat());
    fleet.run_op("roll");
    fleet.run_sandbox("a");
    assert_eq!(fleet.sandbox("a").upgrade_step(), Some(&Reason::ResumeSucceed));
    fleet
}

#[test]
fn a_paused_sandbox_is_skipped_unless_the_filter_names_it() {
    let mut fleet = asleep();
    fleet.start("roll", "app:3", &[]);
    assert_eq!(fleet.tally("roll"), (OpPhase::Completed, [0; 4]));
    assert_has(&fleet.says("roll", ConditionType::SandboxesSkipped), "a: its phase is not in spec.stateFilter");
}

#[test]
fn it_is_woken_on_its_old_template_called_at_its_new_address_and_paused_again() {
    let mut fleet = woken(&[hooks("save", "load")]);
    let address = fleet.pod("a").unwrap().status.pod_ip;
    fleet.settle();
    assert_eq!(fleet.hooks, ["save in app:2", "load in app:3"]);
    let called = fleet.steps.iter().find_map(|step| match &step.action {
        Action::Hook { target, .. } => Some(&*target.ip),
        _ => None,
    });
    assert_eq!(called, Some(&*address));
    assert_eq!((fleet.tally("roll"), fleet.marks("a")), ((OpPhase::Completed, [1, 1, 0, 0]), vec![]));
    assert!(fleet.sandbox("a").is_in(SandboxPhase::Paused) && fleet.pod("a").is_none());
}

#[test]
fn an_old_success_does_not_count_when_its_user_resumes_it_first() {
    let mut fleet = asleep();
    fleet.create("roll", "slow:3", &[from_paused()]);
    fleet.run_op("roll");
    fleet.edit(Kind::Sandbox, "a", paused(false));
    assert_eq!((fleet.tally("roll"), &*fleet.image("a")), ((OpPhase::Updating, [1, 0, 1, 0]), "slow:3"));
}

#[test]
fn pausing_the_op_does_not_leave_a_woken_sandbox_waiting() {
    let mut fleet = woken(&[]);
    fleet.edit(Kind::Op, "roll", paused(true));
    assert_eq!(fleet.tally("roll"), (OpPhase::Completed, [1, 1, 0, 0]));
}

#[test]
fn deleting_the_op_puts_a_woken_sandbox_back_to_sleep_on_its_old_template() {
    let mut fleet = woken(&[]);
    let template = fleet.sandbox("a").spec.template.clone();
    fleet.delete_op("roll");
    assert!(fleet.sandbox("a").is_in(SandboxPhase::Paused) && fleet.pod("a").is_none());
    assert_eq!((&fleet.sandbox("a").spec.template, fleet.marks("a")), (&template, vec![]));
}

#[test]
fn a_woken_sandbox_that_is_let_go_is_not_ready_before_its_runtime_is() {
    let mut fleet = woken(&[]);
    fleet.remove(Kind::Op, "roll");
    fleet.put(Kind::Sandbox, "a", json!({"metadata": {"annotations": {annotation::INIT_RUNTIME_REQUEST: "{}"}}}));
    fleet.put(Kind::Sandbox, "a", paused(false));
    while fleet.step_sandbox("a") {
        assert!(!fleet.sandbox("a").is_ready() || fleet.tries("initialise the runtime") == 1);
    }
    assert!(fleet.sandbox("a").is_ready());
}

#[test]
fn a_woken_sandbox_that_has_the_next_ops_patch_is_no_case_for_repair() {
    let mut fleet = woken(&[]);
    fleet.remove(Kind::Op, "roll");
    fleet.step_sandbox("a");
    fleet.start("next", "app:2", &[from_paused()]);
    assert_eq!(fleet.tally("next"), (OpPhase::Completed, [0; 4]));
}

#[test]
fn one_that_cannot_be_woken_fails_with_the_cause_and_pauses_again() {
    let mut fleet = asleep();
    fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": template("bad:2")}}));
    fleet.start("roll", "app:3", &[from_paused()]);
    fleet.wait(600);
    assert_has(&fleet.says("roll", ConditionType::SandboxesFailed), "passed at Resuming: not found");
    assert!(fleet.sandbox("a").is_in(SandboxPhase::Paused) && fleet.marks("a").is_empty());
}

#[test]
fn an_op_waits_within_its_deadline_for_a_sandbox_that_is_resuming() {
    for (seconds, end) in [(600, (OpPhase::Completed, [1, 1, 0, 0])), (601, (OpPhase::Failed, [1, 0, 0, 0]))] {
        let mut fleet = asleep();
        fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": template("slow:2"), "paused": false}}));
        fleet.start("roll", "app:3", &[]);
        assert_has(&fleet.says("roll", ConditionType::Progressing), "a is pausing, resuming or being changed");
        fleet.wait(seconds);
        fleet.heal("a");
        assert_eq!(fleet.tally("roll"), end);
    }
}

#[test]
fn an_op_for_paused_sandboxes_waits_for_one_that_is_pausing() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.put(Kind::Sandbox, "a", paused(true));
    fleet.start("roll", "app:2", &[from_paused()]);
    assert_eq!(fleet.tally("roll"), (OpPhase::Completed, [1, 1, 0, 0]));
}

#[test]
fn a_woken_pod_is_judged_by_its_readiness_however_the_node_names_its_images() {
    let dead = json!({"phase": "Failed"});
    let by_digest = json!({"initContainerStatuses": [{"name": "fetch", "image": "sha256:0f3a"}]});
    for (status, end) in [(by_digest, OpPhase::Completed), (dead, OpPhase::Failed)] {
        let mut fleet = asleep();
        let mut slow = template("slow:2");
        slow["spec"]["initContainers"] = json!([{"name": "fetch", "image": "fetch:1"}]);
        fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": slow}}));
        fleet.start("roll", "app:3", &[from_paused()]);
        fleet.edit(Kind::Pod, "a", json!({"status": status}));
        fleet.heal("a");
        assert_eq!(fleet.tally("roll").0, end);
    }
}
