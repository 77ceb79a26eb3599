use serde_json::{Value, json};

use super::*;
use crate::api::keys::{annotation, label};
use crate::cli::screen::WIDTH;
use crate::cli::testing::*;

fn drawn(fleet: &Fleet, namespace: Option<&str>, subject: Option<(Kind, &str)>, all: bool) -> String {
    let subject = subject.map(|(kind, name)| (kind, Key::new("team", name)));
    let scope = Scope { namespace: namespace.map(str::to_owned), subject, flags: String::new() };
    View { report: &Report::new(fleet, &scope, NOW).unwrap(), scope: &scope, now: NOW }.draw(all).render(false)
}

fn status(phase: &str, conditions: &[Value]) -> Value {
    json!({"status": {"phase": phase, "conditions": conditions}})
}

fn unpulled(image: &str) -> Value {
    status("Pending", &[condition("Ready=False/StartContainerFailed", &format!("Back-off pulling image {image:?}"))])
}

fn put_pool(fleet: &mut Fleet, name: &str, ready: usize, failing: usize) {
    let replicas = ready + failing;
    let stocked = match failing {
        0 => condition("Stocked=True/AllAvailable", ""),
        _ => condition("Stocked=False/MembersFailing", &format!("Sandbox {name}-0: Back-off pulling image \"app:1\"")),
    };
    let status = json!({"observedGeneration": 1, "conditions": [stocked]});
    put(fleet, Kind::Set, name, &[json!({"spec": {"replicas": replicas}, "status": status})]);
    for n in 0..replicas {
        let state = if n < failing { unpulled("app:1") } else { json!({}) };
        put_sandbox(fleet, &format!("{name}-{n}"), &[member_of(name), state]);
    }
}

fn put_waiting_claim(fleet: &mut Fleet, name: &str, pool: &str) {
    let stalled = condition("Stalled=True/NoAvailableSandboxes", &format!("No available sandboxes in pool {pool}"));
    let claim = json!({
        "metadata": {"creationTimestamp": ago(90)},
        "spec": {"templateName": pool, "replicas": 2, "claimTimeout": "5m"},
        "status": {"claimStartTime": ago(90), "claimedReplicas": 1},
    });
    put(fleet, Kind::Claim, name, &[claim, status("Claiming", &[stalled])]);
}

/// `counts` are of all, updated, updating and failed.
fn put_op(fleet: &mut Fleet, name: &str, counts: [i32; 4], patch: Value) {
    let [all, updated, updating, failed] = counts;
    let counts =
        json!({"replicas": all, "updatedReplicas": updated, "updatingReplicas": updating, "failedReplicas": failed});
    put(fleet, Kind::Op, name, &[op_spec(), json!({"status": counts}), patch]);
}

/// What op `roll` has written on a Sandbox that it started.
fn started(outcome: Value) -> Value {
    let labels = json!({
        label::UPGRADE_LOCK: outcome.is_null().then_some("roll"),
        label::UPGRADE_FAILED: outcome.get("failed").map(|_| "true"),
    });
    let record = json!({"op": "roll", "started": ago(90), "outcome": outcome}).to_string();
    json!({"metadata": {"labels": labels, "annotations": {annotation::UPGRADE_RECORD: record}}})
}

fn upgrade_failing(step: &str, severity: &str, cause: &str) -> Value {
    let record = json!({"lock": "roll", "attempt": "a", "since": ago(90)}).to_string();
    let failure = condition(&format!("UpgradeFailure=True/{severity}"), &record);
    status("Upgrading", &[condition(&format!("Upgrading=False/{step}"), cause), failure])
}

fn troubled_fleet() -> Fleet {
    let mut fleet = Fleet::default();
    put_pool(&mut fleet, "python", 8, 0);
    put_pool(&mut fleet, "node", 0, 3);
    put_waiting_claim(&mut fleet, "job", "node");
    let limits =
        crate::api::upgrade::describe_limits(jiff::SignedDuration::from_mins(2), jiff::SignedDuration::from_mins(8));
    let conditions = [
        condition("Started=True/NoConflict", ""),
        condition("Observed=True/SpecChanged", &limits),
        condition("Recovering=True/InRecoveryWindow", ""),
    ];
    put_op(&mut fleet, "roll", [6, 1, 2, 1], status("Updating", &conditions));
    put_op(&mut fleet, "next", [0; 4], status("Pending", &[]));
    let hook = "exit code 1: \u{1b}[2Jtar: /data: No such file\nor directory";
    for (name, patches) in [
        ("web-1", [started(json!({"updated": ago(60)})), json!({})]),
        ("web-2", [started(json!({"failed": hook})), upgrade_failing("PreUpgradeFailed", "Terminal", hook)]),
        (
            "web-3",
            [started(Value::Null), upgrade_failing("UpgradePodFailed", "Recoverable", "container main: ErrImagePull")],
        ),
        ("web-4", [started(Value::Null), status("Upgrading", &[condition("Upgrading=False/UpgradePod", "")])]),
        ("web-5", [json!({"metadata": {"annotations": {annotation::OWNER: "job"}}}), json!({})]),
        ("web-6", [json!({"metadata": {"annotations": {annotation::CLAIM_PREPARING: "true"}}}), json!({})]),
        ("web-7", [json!({"spec": {"template": template("app:2")}}), json!({})]),
    ] {
        put_sandbox(&mut fleet, name, &patches);
    }
    fleet
}

#[test]
fn the_overview_and_each_object_say_what_is_stuck_why_and_what_to_do() {
    let fleet = troubled_fleet();
    let subjects = [(Kind::Op, "roll"), (Kind::Set, "node"), (Kind::Claim, "job"), (Kind::Sandbox, "web-3")];
    let views = [None].into_iter().chain(subjects.map(Some)).map(|subject| drawn(&fleet, Some("team"), subject, false));
    insta::assert_snapshot!(views.collect::<Vec<_>>().join("\n---\n"));
}

#[test]
fn five_thousand_sandboxes_fit_one_screen_however_much_is_wrong() {
    let mut fleet = troubled_fleet();
    for n in 0..50 {
        put_pool(&mut fleet, &format!("pool-{n:02}"), 40 - n % 2 * 10, n % 2 * 10);
        put_op(&mut fleet, &format!("old-{n:02}"), [9, 9, 0, 0], status("Completed", &[]));
    }
    (0..300).for_each(|n| put_waiting_claim(&mut fleet, &format!("job-{n:03}"), "pool-01"));
    for n in fleet.sandboxes.len()..5000 {
        let image = format!("registry.example.com/{}app:{}", "long/".repeat(80), n % 200);
        put_sandbox(&mut fleet, &format!("user-{n:04}"), &Vec::from_iter((n % 5 == 0).then(|| unpulled(&image))));
    }
    assert_eq!(fleet.sandboxes.len(), 5000);
    let (team, subjects) = (Some("team"), [(Kind::Op, "roll"), (Kind::Set, "pool-01")].map(Some));
    for (namespace, subject) in [(None, None), (team, None), (team, subjects[0]), (team, subjects[1])] {
        let screen = drawn(&fleet, namespace, subject, false);
        assert!(screen.lines().count() <= text::HEIGHT, "{screen}");
        assert!(screen.lines().all(|line| line.chars().count() <= WIDTH), "{screen}");
    }
    insta::assert_snapshot!(drawn(&fleet, team, None, false));
    assert!(drawn(&fleet, team, subjects[0], true).contains("\nuser-4999 "));
}

#[test]
fn silence_counts_as_stuck_only_once_it_has_lasted() {
    let stuck = |patches: &[Value]| {
        let mut fleet = Fleet::default();
        put_sandbox(&mut fleet, "a", patches);
        Report::new(&fleet, &Scope::default(), NOW).unwrap().stuck.pop().map(|stuck| stuck.reason)
    };
    let created = |seconds| json!({"metadata": {"creationTimestamp": ago(seconds)}});
    let deleted = |seconds| json!({"metadata": {"deletionTimestamp": ago(seconds), "finalizers": ["a"]}});
    let paused =
        json!({"type": "SandboxPaused", "status": "True", "reason": "", "message": "", "lastTransitionTime": ago(900)});
    for (patches, expected) in [
        ([created(5), json!({"status": null})], None),
        ([created(60), json!({"status": null})], Some("NoStatus")),
        ([created(60), status("Pending", &[])], None),
        ([created(900), status("Pending", &[])], Some("NotReady")),
        ([created(900), status("Paused", &[paused])], None),
        ([created(900), status("Succeeded", &[])], None),
        ([created(900), deleted(5)], None),
        ([created(900), deleted(800)], Some("Deleting")),
    ] {
        assert_eq!(stuck(&patches).as_deref(), expected, "{patches:?}");
    }
}

#[test]
fn a_bar_shows_one_failure_in_thousands_and_is_full_only_at_the_end() {
    for (counts, bar) in [
        ([0, 0, 0, 0], "░░░░░░░░░░░░░░░░"),
        ([4, 2, 1, 0], "████████▒▒▒▒░░░░"),
        ([5000, 4997, 1, 1], "█████████████x▒░"),
        ([5000, 5000, 0, 0], "████████████████"),
        ([-1, i32::MAX, 0, 0], "████████████████"),
    ] {
        let mut fleet = Fleet::default();
        put_op(&mut fleet, "roll", counts, status("Updating", &[]));
        let screen = drawn(&fleet, None, None, false);
        assert!(screen.contains(&format!("team/roll  {bar}  ")), "{screen}");
    }
}
