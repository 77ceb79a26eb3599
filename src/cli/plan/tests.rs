use serde_json::Value;

use super::*;
use crate::api::keys::{annotation, label};
use crate::cli::testing::*;

/// On a cluster without Checkpoints, whose API server finds no fault of its own.
fn plan(fleet: &Fleet, patch: Value) -> OpPlan {
    let (mut fleet, op) = (fleet.clone(), Op::decode(&object("roll", &[op_spec(), patch]).to_string()).unwrap());
    let stored: Vec<_> = fleet.ops.iter().map(|op| Op::clone(op)).collect();
    let (plan, op) = admit(op, &mut fleet, &stored, NOW);
    let mut facts = Facts { dry_run: &mut |_, _| Vec::new(), has_checkpoint_crd: false };
    OpPlan { forecast: forecast(&op, &fleet, &mut facts), ..plan }
}

fn drawn(plan: &OpPlan, all: bool) -> String {
    let mut screen = Screen::default();
    text::draw(plan, all, &mut screen);
    screen.render(false)
}

fn at_a_time(limit: impl Into<Value>) -> Value {
    json!({"spec": {"updateStrategy": {"maxUnavailable": limit.into()}}})
}

fn pod_spec(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

/// The patch has no image for it, so it cannot be added.
fn without_main() -> Value {
    pod_spec(json!({"containers": [{"name": "other", "image": "app:1"}]}))
}

fn env_patch() -> Value {
    json!({"spec": {"containers": [{"name": "main", "env": [{"name": "LOG", "value": "debug"}]}]}})
}

#[test]
fn a_plan_accounts_for_every_selected_sandbox() {
    let mut fleet = Fleet::default();
    (1..=30).for_each(|n| put_sandbox(&mut fleet, &format!("web-{n:02}"), &[]));
    let paused = json!({"spec": {"paused": true}, "status": {
        "phase": "Paused", "conditions": [condition("SandboxPaused=True/StopPauseSucceed", "")],
    }});
    let with_env = |value: &str| {
        pod_spec(json!({"containers": [{"name": "main", "image": "app:1", "env": [{"name": "LOG", "value": value}]}]}))
    };
    for (name, patch) in [
        ("asleep", paused),
        ("busy", json!({"metadata": {"annotations": {annotation::CLAIM_PREPARING: "true"}}})),
        ("current", with_env("debug")),
        ("dead", json!({"status": {"phase": "Failed"}})),
        ("elsewhere", json!({"metadata": {"labels": {"app": "db"}}})),
        ("hostile", with_env("\u{1b}[2J\u{9b}")),
        ("odd", without_main()),
        ("referring", json!({"spec": {"template": null, "templateRef": {"name": "base"}}})),
        ("stock", member_of("python")),
    ] {
        put_sandbox(&mut fleet, name, &[patch]);
    }
    let spec = json!({
        "patch": env_patch(), "updateStrategy": {"maxUnavailable": "25%"}, "stateFilter": {"states": ["Running", "Paused"]},
    });
    let plan = plan(&fleet, json!({"spec": spec}));
    assert!(!plan.is_sound());
    insta::assert_snapshot!(drawn(&plan, false));
    assert!(drawn(&plan, true).contains("web-30") && !drawn(&plan, true).contains("more"));
}

#[test]
fn failures_keep_their_slots_so_waves_shrink_and_the_rest_may_never_be_reached() {
    for (fates, limit, waves, not_reached) in [
        ("......", 2, 3, 0),
        (".....", 2, 3, 0),
        ("x.....", 2, 5, 0),
        (".x.x..", 2, 2, 2),
        ("x..", 1, 0, 2),
        ("..x", 9, 1, 0),
    ] {
        let mut fleet = Fleet::default();
        for (n, fate) in fates.chars().enumerate() {
            put_sandbox(&mut fleet, &format!("web-{n}"), &Vec::from_iter((fate == 'x').then(without_main)));
        }
        let mut spec = at_a_time(limit);
        spec["spec"]["patch"] = env_patch();
        let forecast = plan(&fleet, spec).forecast.unwrap();
        assert_eq!((forecast.waves, forecast.not_reached.len()), (waves, not_reached), "{fates} by {limit}");
    }
}

#[test]
fn only_a_hook_or_a_lasting_volume_that_is_mounted_for_writing_silences_the_warning() {
    let mounting = |read_only: bool, volume: Value| {
        let mounts = json!([{"name": "data", "mountPath": "/data", "readOnly": read_only}]);
        let mut spec = pod_spec(json!({"containers": [{"name": "main", "image": "app:1", "volumeMounts": mounts}]}));
        json_patch::merge(&mut spec, &volume);
        spec
    };
    let claimed = pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "a"}}]}));
    let templated = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let mut fleet = Fleet::default();
    for (name, patch) in [
        ("bare", json!({})),
        ("claimed", mounting(false, claimed.clone())),
        ("read-only", mounting(true, claimed)),
        ("scratch", mounting(false, pod_spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]})))),
        ("templated", mounting(false, templated.clone())),
        ("unmounted", templated),
    ] {
        put_sandbox(&mut fleet, name, &[patch]);
    }
    let unprotected = |stage: &str| {
        let hooks = json!({"spec": {"lifecycle": {stage: {"exec": {"command": ["sync"]}}}}});
        plan(&fleet, hooks).forecast.unwrap().unprotected
    };
    assert_eq!(unprotected("postUpgrade"), ["bare", "read-only", "scratch", "unmounted"]);
    assert_eq!(unprotected("preUpgrade"), [""; 0]);
}

#[test]
fn a_plan_says_who_is_in_the_way() {
    let mut fleet = Fleet::default();
    put_sandbox(&mut fleet, "web-1", &[]);
    put_sandbox(&mut fleet, "web-2", &[json!({"metadata": {"labels": {label::UPGRADE_LOCK: "first"}}})]);
    put(&mut fleet, Kind::Op, "first", &[op_spec(), json!({"status": {"phase": "Updating"}})]);
    let plans = [
        json!({}),
        json!({
            "metadata": {"annotations": {annotation::ON_CONFLICT: "Queue"}},
            "spec": {"patch": env_patch(), "updateStrategy": {"type": "CheckpointRestore"}},
        }),
        json!({"metadata": {"name": "first"}, "spec": {"selector": {"matchLabels": {"app": "db"}}}}),
        json!({
            "metadata": {"name": null, "generateName": "roll-"},
            "spec": {"paused": true, "selector": {"matchLabels": {"app": "db"}}},
        }),
    ];
    insta::assert_snapshot!(plans.map(|patch| drawn(&plan(&fleet, patch), false)).join("\n---\n"));
}
