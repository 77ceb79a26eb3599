//! Which Pod an upgrade deletes, and which it accepts.

use super::*;
use crate::api::API_VERSION;

/// An upgrade that no op drives.
fn recreate(image: &str) -> Value {
    json!({"spec": {"template": template(image), "upgradePolicy": {"type": "Recreate"}}})
}

#[test]
fn a_crash_after_any_step_loses_no_sandbox_and_makes_one_new_pod() {
    for steps in 0..10 {
        let mut fleet = Rollout::of(&["a"]);
        fleet.create("roll", "app:2", &[hooks("save", "load")]);
        fleet.run_op("roll");
        for _ in 0..steps {
            fleet.step_sandbox("a");
            assert!(fleet.pod("a").is_some() || fleet.sandbox("a").is_in(SandboxPhase::Upgrading));
        }
        fleet.restart(1);
        assert_eq!((fleet.tally("roll"), fleet.tries("create the Pod")), ((OpPhase::Completed, [1, 1, 0, 0]), 1));
        fleet.hooks.dedup();
        assert_eq!(fleet.hooks, ["save in app:1", "load in app:2"]);
    }
}

#[test]
fn a_missing_pod_with_an_upgrade_due_goes_on_with_it_and_without_one_fails_after_a_live_read() {
    let mut fleet = Rollout::of(&["due", "lost"]);
    fleet.put(Kind::Sandbox, "due", recreate("app:2"));
    fleet.remove(Kind::Pod, "due");
    fleet.remove(Kind::Pod, "lost");
    fleet.refused = Some("read Pod lost");
    fleet.settle();
    assert!(fleet.sandbox("due").is_ready() && fleet.sandbox("lost").is_in(SandboxPhase::Running));
    fleet.refused = None;
    fleet.wait(1);
    assert!(fleet.sandbox("lost").is_in(SandboxPhase::Failed) && !fleet.sandbox("lost").is_ready());
}

#[test]
fn an_edit_made_before_the_policy_or_while_starting_or_resuming_reaches_the_pod() {
    let mut fleet = Rollout::of(&["policy-later"]);
    let mut with_tty = template("app:2");
    with_tty["spec"]["containers"][0]["tty"] = json!(true);
    fleet.edit(Kind::Sandbox, "policy-later", json!({"spec": {"template": with_tty}}));
    assert_eq!(fleet.image("policy-later"), "app:1");
    fleet.edit(Kind::Sandbox, "policy-later", json!({"spec": {"upgradePolicy": {"type": "Recreate"}}}));

    fleet.edit(Kind::Sandbox, "starting", recreate("bad:1"));
    fleet.edit(Kind::Sandbox, "starting", recreate("app:2"));

    fleet.edit(Kind::Sandbox, "resuming", recreate("slow:1"));
    [paused(true), paused(false), recreate("app:2")]
        .into_iter()
        .for_each(|it| fleet.edit(Kind::Sandbox, "resuming", it));
    fleet.heal("resuming");
    assert_eq!(["policy-later", "starting", "resuming"].map(|name| fleet.image(name)), ["app:2"; 3]);
}

#[test]
fn an_edit_after_the_old_pod_is_gone_never_repeats_the_backup() {
    for refused in [None, Some("create the Pod")] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.refused = refused;
        fleet.put(Kind::Sandbox, "a", hooks("save", "load"));
        fleet.edit(Kind::Sandbox, "a", recreate("slow:2"));
        fleet.refused = None;
        fleet.edit(Kind::Sandbox, "a", recreate("app:3"));
        fleet.wait(1);
        assert_eq!(fleet.hooks, ["save in app:1", "load in app:3"]);
    }
}

#[test]
fn a_rollback_does_not_accept_the_old_pod_while_it_terminates() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.put(Kind::Sandbox, "a", recreate("app:2"));
    fleet.step_sandbox("a");
    let now = fleet.now;
    fleet.put(Kind::Pod, "a", json!({"metadata": {"deletionTimestamp": now}}));
    fleet.edit(Kind::Sandbox, "a", recreate("app:1"));
    assert!(fleet.sandbox("a").is_in(SandboxPhase::Upgrading));
    fleet.remove(Kind::Pod, "a");
    fleet.settle();
    assert!(fleet.sandbox("a").is_ready() && fleet.image("a") == "app:1");
}

#[test]
fn a_dead_pod_and_a_failing_init_container_are_reported_and_a_repair_replaces_the_dead_one() {
    let init = json!([{"name": "fetch", "state": {"terminated": {"exitCode": 3, "reason": "Error"}}}]);
    let mut fleet = Rollout::of(&["a"]);
    fleet.start("roll", "slow:2", &[]);
    for (status, why) in [
        (json!({"initContainerStatuses": init}), "container fetch: terminated with exit code 3"),
        (json!({"initContainerStatuses": null, "phase": "Failed", "message": "evicted"}), "phase is Failed: evicted"),
    ] {
        fleet.edit(Kind::Pod, "a", json!({"status": status}));
        assert_has(&fleet.says("a", ConditionType::Upgrading), why);
    }
    fleet.wait(300);
    fleet.refused = Some("delete the Pod");
    fleet.start("repair", "slow:2", &[]);
    fleet.refused = None;
    fleet.wait(1);
    fleet.heal("a");
    assert_eq!((fleet.tally("repair").0, fleet.tries("create the Pod")), (OpPhase::Completed, 2));
}

#[test]
fn somebody_elses_pod_of_the_same_name_is_neither_deleted_nor_called() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.create("roll", "app:2", &[hooks("", "load")]);
    fleet.run_op("roll");
    let owner = json!({"apiVersion": API_VERSION, "kind": "Sandbox", "name": "a", "uid": "other", "controller": true});
    fleet.edit(Kind::Pod, "a", json!({"metadata": {"ownerReferences": [owner]}}));
    assert_has(&fleet.says("a", ConditionType::Stalled), "PodOwnerMismatch");
    assert_eq!((fleet.tries("delete the Pod"), fleet.hooks.len()), (0, 0));
}

#[test]
fn taking_the_policy_away_spares_a_pod_that_is_still_there() {
    for (patch, refused) in [(hooks("fail", ""), None), (json!({}), Some("delete the Pod"))] {
        let mut fleet = Rollout::of(&["a"]);
        let pod = fleet.pod("a");
        fleet.refused = refused;
        fleet.put(Kind::Sandbox, "a", patch);
        let mut with_tty = recreate("app:2");
        with_tty["spec"]["template"]["spec"]["containers"][0]["tty"] = json!(true);
        fleet.edit(Kind::Sandbox, "a", with_tty);
        fleet.refused = None;
        fleet.edit(Kind::Sandbox, "a", json!({"spec": {"upgradePolicy": null}}));
        fleet.wait(60);
        assert_eq!((fleet.sandbox("a").is_ready(), fleet.pod("a")), (true, pod));
    }
}

#[test]
fn a_new_pod_that_dies_is_replaced_only_for_a_new_op() {
    for post in ["fail", "unreachable"] {
        let mut fleet = Rollout::of(&["a"]);
        fleet.start("roll", "app:2", &[hooks("", post)]);
        fleet.edit(Kind::Pod, "a", json!({"status": {"phase": "Failed"}}));
        fleet.wait(3600);
        assert_eq!((fleet.tally("roll").0, fleet.tries("create the Pod")), (OpPhase::Failed, 1), "{post}");
        fleet.start("repair", "app:2", &[hooks("", "load")]);
        assert_eq!((fleet.tally("repair").0, fleet.tries("create the Pod")), (OpPhase::Completed, 2), "{post}");
    }
}

#[test]
fn an_edit_is_not_forgotten_while_the_pod_cannot_be_looked_up() {
    let mut fleet = Rollout::of(&["a"]);
    fleet.remove(Kind::Pod, "a");
    fleet.refused = Some("read Pod a");
    fleet.edit(Kind::Sandbox, "a", recreate("app:2"));
    fleet.refused = None;
    fleet.wait(1);
    assert!(fleet.sandbox("a").is_ready() && fleet.image("a") == "app:2");
}
