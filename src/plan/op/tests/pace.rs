//! Which Sandboxes an op starts, how many at a time, and what it writes.

use super::*;
use crate::api::API_VERSION;
use crate::plan::Action;

#[test]
fn the_budget_is_a_number_or_a_share_rounded_up_and_otherwise_one() {
    for (limit, started) in [(json!(2), 2), (json!("50%"), 3), (json!("1%"), 1), (json!(0), 1), (json!("ten"), 1)] {
        let mut fleet = Rollout::of(&["a", "b", "c", "d", "e"]);
        fleet.start("roll", "slow:2", &[budget(limit)]);
        assert_eq!(fleet.sandboxes(|it| it.lock().is_some()), ["a", "b", "c"][..started]);
    }
}

#[test]
fn a_success_frees_the_slot_and_leaves_no_policy_so_a_later_edit_keeps_the_pod() {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.start("roll", "slow:2", &[]);
    assert_eq!(fleet.says("roll", ConditionType::Progressing), "Updating: 1 under way (a) and 1 to go, 1 at a time");
    fleet.heal("a");
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 1, 1, 0]));
    assert_eq!((fleet.marks("a"), fleet.marks("b")), (vec![], vec!["lock", "policy"]));

    let pod = fleet.pod("a").unwrap().metadata.uid;
    fleet.edit(Kind::Sandbox, "a", json!({"spec": {"template": {"metadata": {"labels": {"user": "u"}}}}}));
    assert_eq!(fleet.pod("a").unwrap().metadata.uid, pod);
}

#[test]
fn lock_and_template_go_in_one_guarded_write_and_the_finalizer_touches_no_spec() {
    let mut fleet = Rollout::of(&["a"]);
    let empty = json!({"spec": {"selector": {"matchLabels": {}, "matchExpressions": []}}});
    let seen = fleet.sandbox("a").metadata.version;
    fleet.start("roll", "app:2", &[empty]);
    let patch = |what: &str| match &fleet.steps.iter().find(|step| &*step.id.what == what).unwrap().action {
        Action::Edit { patch, .. } => patch.parse::<Value>().unwrap(),
        other => panic!("{other:?}"),
    };
    assert!(patch("add the finalizer").get("spec").is_none());
    let start = patch("start Sandbox a");
    assert_eq!(start["metadata"]["resourceVersion"], json!(seen));
    assert_eq!(start["metadata"]["labels"][label::UPGRADE_LOCK], json!(fleet.op("roll").metadata.uid));
    assert_eq!(start["spec"]["template"]["spec"]["containers"][0]["image"], "app:2");
}

#[test]
fn one_template_is_checked_once_however_many_sandboxes_have_it() {
    let mut fleet = Rollout::of(&["a", "b", "c"]);
    fleet.start("roll", "app:2", &[]);
    assert_eq!((fleet.tally("roll"), fleet.tries("check the template")), ((OpPhase::Completed, [3, 3, 0, 0]), 1));
}

#[test]
fn a_pause_stops_new_starts_only_and_no_deadline_runs_in_it() {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.start("roll", "slow:2", &[]);
    fleet.edit(Kind::Op, "roll", paused(true));
    fleet.heal("a");
    fleet.restart(86_400);
    fleet.wait(3600);
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 1, 0, 0]));
    assert_has(&fleet.says("roll", ConditionType::Progressing), "set spec.paused to false");
    fleet.edit(Kind::Op, "roll", paused(false));
    fleet.heal("b");
    assert_eq!(fleet.tally("roll"), (OpPhase::Completed, [2, 2, 0, 0]));
}

#[test]
fn pool_members_late_arrivals_and_sandboxes_that_have_the_patch_are_left_alone() {
    let mut fleet = Rollout::of(&["a", "member"]);
    let pool = json!({"apiVersion": API_VERSION, "kind": "SandboxSet", "name": "pool", "uid": "u", "controller": true});
    fleet.edit(Kind::Sandbox, "member", json!({"metadata": {"ownerReferences": [pool]}}));
    fleet.edit(Kind::Sandbox, "done", json!({"spec": {"template": template("app:2")}}));
    fleet.start("roll", "app:2", &[paused(true)]);
    fleet.edit(Kind::Sandbox, "same-second", json!({"spec": {"template": template("app:1")}}));
    fleet.wait(1);
    fleet.edit(Kind::Sandbox, "later", json!({"spec": {"template": template("app:1")}}));
    fleet.edit(Kind::Op, "roll", paused(false));
    assert_eq!(fleet.tally("roll"), (OpPhase::Completed, [1, 1, 0, 0]));
    assert_eq!(fleet.sandboxes(|it| it.metadata.labels.contains(label::UPDATE_OPS)), ["a"]);
}

#[test]
fn where_no_upgrade_can_start_nothing_is_written_and_the_op_says_why() {
    let by_reference = json!({"spec": {"template": null, "templateRef": {"name": "base"}}});
    let misrooted = json!({"spec": {"patch": {"spec": {"containers": null, "template": template("app:2")}}}});
    for (sandbox, op, why) in [
        (by_reference, json!({}), "a: it uses templateRef"),
        (json!({}), json!({"spec": {"patch": null}}), "a: the op has no patch"),
        (json!({}), misrooted, "a: the patch changes only unknown fields"),
    ] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.put(Kind::Template, "base", json!({"spec": {"template": template("app:1")}}));
        fleet.edit(Kind::Sandbox, "a", sandbox);
        let before = fleet.sandbox("a").clone();
        fleet.start("roll", "app:2", &[op]);
        assert_eq!((fleet.tally("roll"), fleet.sandbox("a")), ((OpPhase::Completed, [0; 4]), &before));
        assert_has(&fleet.says("roll", ConditionType::SandboxesSkipped), why);
        assert_eq!(fleet.events(EventReason::SandboxesSkipped).len(), 1);
    }
}

#[test]
fn a_patch_that_gives_no_valid_pod_fails_the_sandbox_with_its_spec_and_pod_untouched() {
    for (containers, why) in [
        (json!([{"name": "mian", "tty": true}]), "image: Required value"),
        (json!([{"image": "app:2"}]), "merge key"),
        (json!([{"name": "main", "tty": "yes"}]), "tty"),
    ] {
        for asleep in [false, true] {
            let mut fleet = Rollout::of(&["a"]);
            fleet.edit(Kind::Sandbox, "a", paused(asleep));
            let before = (fleet.sandbox("a").spec.clone(), fleet.pod("a"));
            let spec = json!({"patch": {"spec": {"containers": containers}}, "stateFilter": {"states": ["Running", "Paused"]}});
            fleet.start("roll", "", &[json!({"spec": spec})]);
            assert_eq!(fleet.tally("roll"), (OpPhase::Failed, [1, 0, 0, 1]));
            assert_has(&fleet.says("roll", ConditionType::SandboxesFailed), why);
            assert_eq!(((fleet.sandbox("a").spec.clone(), fleet.pod("a")), fleet.marks("a")), (before, vec!["failed"]));
            fleet.delete_op("roll");
            assert_eq!((fleet.marks("a"), fleet.sandbox("a").op_record()), (vec![], None));
        }
    }
}

#[test]
fn an_op_that_admission_would_have_refused_fails_at_once_and_can_be_deleted() {
    let selector = json!({"spec": {"selector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}});
    for (name, patch, field) in [(&*"x".repeat(64), json!({}), "metadata.name"), ("roll", selector, "spec.selector")] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.start(name, "app:2", &[patch]);
        assert_eq!((fleet.tally(name).0, &*fleet.image("a")), (OpPhase::Failed, "app:1"));
        assert_has(&fleet.says(name, ConditionType::Progressing), field);
        fleet.delete_op(name);
    }
}

#[test]
fn a_refused_start_holds_up_no_other_and_ends_the_op_at_its_deadline() {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.refused = Some("start Sandbox a");
    fleet.start("roll", "app:2", &[]);
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 1, 0, 0]));
    assert_eq!(fleet.says("roll", ConditionType::Stalled), "StepFailed: cannot start Sandbox a: forbidden");
    fleet.wait(601);
    assert_eq!(fleet.tally("roll"), (OpPhase::Failed, [2, 1, 0, 0]));
}

#[test]
fn a_started_sandbox_counts_when_relabelled_fails_when_it_dies_and_is_dropped_when_deleted() {
    let mut fleet = Rollout::of(&["deleted", "dies", "moves"]);
    ["deleted", "dies", "moves"].iter().for_each(|name| fleet.put(Kind::Sandbox, name, team("red")));
    fleet.start("roll", "slow:2", &[for_team("red"), budget(3)]);
    fleet.remove(Kind::Sandbox, "deleted");
    fleet.edit(Kind::Sandbox, "dies", json!({"status": {"phase": "Failed", "message": "evicted"}}));
    fleet.edit(Kind::Sandbox, "moves", team("blue"));
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 0, 1, 1]));
    fleet.heal("moves");
    assert_eq!(fleet.tally("roll"), (OpPhase::Failed, [2, 1, 0, 1]));
    assert_has(&fleet.says("roll", ConditionType::SandboxesFailed), "dies (the Sandbox died: evicted)");
    let told = ["Sandbox deleted was deleted during its upgrade, and no longer counts"];
    assert_eq!(fleet.events(EventReason::SandboxDeleted), told);
}

#[test]
fn news_outlasts_a_status_write_that_fails() {
    let mut fleet = Rollout::of(&["a", "b"]);
    fleet.start("roll", "slow:2", &[budget(2)]);
    fleet.remove(Kind::Sandbox, "a");
    fleet.plan_op_in_vain("roll");
    fleet.settle();
    assert_eq!(fleet.events(EventReason::SandboxDeleted).len(), 1);
}

#[test]
fn an_upgrade_that_another_controller_began_gets_the_lock_and_fresh_times() {
    let mut fleet = Rollout::of(&["a", "b"]);
    let status = json!({"metadata": {"finalizers": [finalizer::OP]}, "status": {"phase": "Updating"}});
    fleet.create("roll", "slow:2", &[status]);
    let spec = json!({"template": template("slow:2"), "upgradePolicy": {"type": "Recreate"}});
    fleet.put(Kind::Sandbox, "b", json!({"metadata": {"labels": {label::UPDATE_OPS: "roll"}}, "spec": spec}));
    fleet.restart(3600);
    fleet.wait(599);
    assert_eq!((fleet.marks("a"), fleet.marks("b")), (vec![], vec!["lock", "policy"]));
    fleet.heal("b");
    assert_eq!(fleet.tally("roll"), (OpPhase::Updating, [2, 1, 1, 0]));
}
