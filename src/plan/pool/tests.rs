use serde_json::{Value, json};

use super::scene::{Scene, condition, key, ready, template};
use super::{Notes, PoolPlanner};
use crate::api::keys::{annotation, label};
use crate::api::{ConditionType, Kind, Reason, SandboxSetStatus};
use crate::fleet::Priority;
use crate::plan::{Action, Planner, Step, StepId};

fn deleted(waves: &[Vec<Step>]) -> Vec<String> {
    let deletions = waves.iter().flatten().filter(|step| matches!(step.action, Action::Delete { .. }));
    deletions.filter_map(|step| Some(step.action.sandbox()?.name.to_string())).collect()
}

fn sizes(waves: &[Vec<Step>]) -> Vec<usize> {
    waves.iter().map(Vec::len).collect()
}

fn counts(status: &SandboxSetStatus) -> [i32; 4] {
    [status.replicas, status.available_replicas, status.updated_replicas, status.updated_available_replicas]
}

fn short_of(status: &SandboxSetStatus) -> Reason {
    status.conditions.reason(ConditionType::Stocked).unwrap().clone()
}

fn edit(scene: &mut Scene, spec: Value) -> (Vec<Vec<Step>>, SandboxSetStatus) {
    scene.put(Kind::Set, "pool", json!({"spec": spec}));
    scene.run_pool()
}

fn by_reference() -> Value {
    json!({"template": null, "templateRef": {"name": "base"}})
}

fn locked_by(owner: &str) -> Value {
    json!({"metadata": {"annotations": {annotation::LOCK: "lock", annotation::OWNER: owner}}})
}

#[test]
fn a_pool_grows_in_doubling_waves_and_probes_with_one_after_a_refusal() {
    let mut scene = Scene::with_pool(0, json!({}));
    assert_eq!(sizes(&edit(&mut scene, json!({"replicas": 120})).0), [16, 32, 64, 8]);

    scene.ledger.failed(&StepId::new("create a member"), "exceeded quota".into(), false, scene.now);
    let (waves, status) = edit(&mut scene, json!({"replicas": 140}));
    assert!(waves.is_empty());
    assert_eq!(
        &*status.conditions.get(ConditionType::Stalled).unwrap().message,
        "cannot create a member: exceeded quota"
    );
    scene.pass(1);
    assert_eq!(scene.plan::<PoolPlanner>("pool", &mut Notes::default()).steps.len(), 1);
}

#[test]
fn the_scale_budget_bounds_the_members_that_start_at_once() {
    for (limit, started) in [(json!(0), 0), (json!(3), 3), (json!("25%"), 3), (json!("many"), 1), (Value::Null, 10)] {
        let mut scene = Scene::with_pool(0, json!({"scaleStrategy": {"maxUnavailable": limit}}));
        let (_, status) = edit(&mut scene, json!({"replicas": 10}));
        let reason = if started < 10 { Reason::BudgetExhausted } else { Reason::MembersStarting };
        assert_eq!((status.replicas, short_of(&status)), (started, reason), "{limit}");
    }
}

#[test]
fn whatever_a_pool_owns_counts_and_only_what_can_be_claimed_is_available() {
    for (change, replicas) in [
        (locked_by("somebody"), 1),
        (json!({"metadata": {"labels": {label::CLAIMED: "true"}}}), 1),
        (json!({"status": {"phase": "Recycling"}}), 1),
        (json!({"status": {"podInfo": null}}), 1),
        (json!({"status": {"conditions": null}}), 1),
        (json!({"spec": {"paused": true}}), 1),
        (json!({"status": {"phase": "Failed"}}), 0),
        (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), 0),
        (json!({"metadata": {"ownerReferences": null}}), 0),
    ] {
        let mut scene = Scene::with_pool(1, json!({}));
        scene.put(Kind::Sandbox, &scene.members()[0], change.clone());
        let status = scene.plan::<PoolPlanner>("pool", &mut Notes::default()).status;
        assert_eq!(counts(&status), [replicas, 0, replicas, 0], "{change}");
    }
}

#[test]
fn scaling_down_takes_the_least_useful_first_and_spares_what_is_locked() {
    let mut scene = Scene::with_pool(9, json!({}));
    let mut names = scene.members();
    names.reverse();
    let old = json!({"labels": {label::TEMPLATE_HASH: "old"}});
    let in_order = [
        locked_by(annotation::OWNER_SCALE_DOWN),
        json!({"metadata": old, "status": {"conditions": null}}),
        json!({"metadata": old}),
        json!({"status": {"phase": "Pending"}}),
        json!({"status": {"recycledCount": 2}}),
        json!({"status": {"recycledCount": 1}}),
        json!({"status": {"conditions": null}}),
        json!({}),
        locked_by("somebody"),
    ];
    names.iter().zip(in_order).for_each(|(name, change)| scene.put(Kind::Sandbox, name, change));
    let (waves, _) = edit(&mut scene, json!({"replicas": 0}));
    assert_eq!(deleted(&waves), names[..8]);
    assert!(waves.iter().flatten().all(|step| matches!(step.action, Action::Delete { version: Some(_), .. })));
}

#[test]
fn a_member_that_a_claim_is_taking_is_not_deleted() {
    let mut scene = Scene::with_pool(2, json!({}));
    scene.fleet.reserve(key(&scene.members()[0]));
    assert!(deleted(&edit(&mut scene, json!({"replicas": 1})).0).is_empty());
    scene.woken(Kind::Set);
    scene.fleet.release(&key(&scene.members()[0]));
    assert_eq!((scene.woken(Kind::Set), deleted(&scene.run_pool().0).len()), (vec!["pool".to_owned()], 1));
}

#[test]
fn members_that_are_missing_or_unready_use_up_the_rollouts_budget() {
    for (scale, update, after) in [
        (Value::Null, json!("20%"), [10, 8, 2, 0]),
        (Value::Null, json!("11%"), [10, 8, 2, 0]),
        (json!(0), json!(2), [8, 8, 0, 0]),
        (Value::Null, json!(0), [10, 10, 0, 0]),
    ] {
        let mut scene = Scene::with_pool(10, json!({"updateStrategy": {"maxUnavailable": update}}));
        let change = json!({"template": template("app:2"), "scaleStrategy": {"maxUnavailable": scale}});
        assert_eq!(counts(&edit(&mut scene, change).1), after, "{scale} {update}");
    }
}

#[test]
fn a_new_revision_is_stored_with_its_counts_before_anything_is_done() {
    let mut scene = Scene::with_pool(3, json!({"updateStrategy": {"maxUnavailable": 1}}));
    scene.put(Kind::Set, "pool", json!({"spec": {"template": template("app:2"), "replicas": 9}}));
    let notes = &mut Notes::default();
    let plan = scene.plan::<PoolPlanner>("pool", notes);
    assert_eq!((plan.steps.len(), counts(&plan.status)), (0, [3, 3, 0, 0]));
    assert!(
        !scene.plan::<PoolPlanner>("pool", notes).steps.is_empty(),
        "a status that cannot be written stops nothing"
    );
}

#[test]
fn a_busy_pool_writes_once_a_second_and_ends_on_the_truth() {
    let mut scene = Scene::with_pool(40, json!({}));
    scene.pass(60);
    let (notes, mut stored) = (&mut Notes::default(), Vec::new());
    for name in scene.members() {
        scene.put(Kind::Sandbox, &name, json!({"status": {"conditions": null}}));
        stored.push(scene.run::<PoolPlanner>("pool", notes).1.status.available_replicas);
    }
    stored.dedup();
    assert_eq!(stored, [39, 38, 37]);
    scene.now = scene.plan::<PoolPlanner>("pool", notes).wake.unwrap();
    let (_, last) = scene.run::<PoolPlanner>("pool", notes);
    assert_eq!((last.status.available_replicas, last.wake), (0, None));
}

#[test]
fn members_that_keep_dying_are_replaced_ever_more_slowly_until_one_starts() {
    let mut scene = Scene::with_pool(0, json!({}));
    edit(&mut scene, json!({"replicas": 1}));
    let mut pauses = Vec::new();
    for _ in 0..9 {
        scene.put(Kind::Sandbox, &scene.members()[0], json!({"status": {"phase": "Failed", "message": "exit 1"}}));
        let (waves, status) = scene.run_pool();
        assert_eq!((deleted(&waves).len(), scene.members().len(), short_of(&status)), (1, 0, Reason::MembersFailing));
        pauses.push((scene.pool_notes.backoff.retry_at - scene.now).as_millis());
        scene.now = scene.pool_notes.backoff.retry_at;
        scene.run_pool();
    }
    assert_eq!(pauses, [500, 1000, 2000, 4000, 8000, 16000, 32000, 60000, 60000]);
    scene.start_members();
    assert_eq!(short_of(&scene.run_pool().1), Reason::AllAvailable);

    scene.pass(3600);
    scene.put(Kind::Sandbox, &scene.members()[0], json!({"status": {"phase": "Failed"}}));
    assert_eq!(sizes(&scene.run_pool().0), [2], "an old member is replaced at once");
}

#[test]
fn without_a_template_a_pool_still_counts_and_shrinks() {
    for spec in [json!({"replicas": 2}), json!({"replicas": 2, "templateRef": null})] {
        let mut scene = Scene::with_pool(3, by_reference());
        scene.woken(Kind::Set);
        scene.remove(Kind::Template, "base");
        assert_eq!(scene.woken(Kind::Set), ["pool"]);
        let (_, status) = edit(&mut scene, spec);
        let stalled = status.conditions.reason(ConditionType::Stalled);
        assert_eq!((counts(&status), stalled), ([2; 4], Some(&Reason::InvalidSpec)));
    }
}

#[test]
fn a_pool_that_is_being_deleted_creates_nothing() {
    let mut scene = Scene::with_pool(1, json!({}));
    scene.put(Kind::Set, "pool", json!({"metadata": {"deletionTimestamp": scene.now}}));
    scene.remove(Kind::Sandbox, &scene.members()[0]);
    assert!(scene.run_pool().0.is_empty());
}

#[test]
fn a_legacy_revision_is_current_only_while_the_other_fields_agree() {
    let mut scene = Scene::with_pool(1, json!({"template": template("nginx:1.27")}));
    scene.put(Kind::Sandbox, &scene.members()[0], json!({"metadata": {"labels": {label::TEMPLATE_HASH: "9d9f9cc4"}}}));
    assert_eq!(scene.run_pool().1.updated_replicas, 1);
    assert_eq!(edit(&mut scene, json!({"runtimes": [{"name": "csi"}]})).1.updated_replicas, 0);
}

#[test]
fn another_controllers_revision_lasts_until_the_content_changes() {
    for form in [json!({}), by_reference()] {
        let mut scene = Scene::with_pool(2, form.clone());
        for name in scene.members() {
            scene.put(Kind::Sandbox, &name, json!({"metadata": {"labels": {label::TEMPLATE_HASH: "theirs"}}}));
        }
        scene.put(Kind::Set, "pool", json!({"status": {"updateRevision": "theirs", "conditions": null}}));
        for replicas in [2, 3, 4] {
            scene.pool_notes = Notes::default();
            let (_, status) = edit(&mut scene, json!({"replicas": replicas}));
            assert_eq!((status.update_revision, status.updated_replicas), (Some("theirs".into()), replicas), "{form}");
        }
        let kind = if form == json!({}) { (Kind::Set, "pool") } else { (Kind::Template, "base") };
        scene.put(kind.0, kind.1, json!({"spec": {"template": template("app:2")}}));
        let (_, status) = scene.run_pool();
        assert_eq!((status.update_revision == Some("theirs".into()), counts(&status)), (false, [4, 2, 2, 0]), "{form}");
    }
}

#[test]
fn an_edit_of_a_referenced_template_while_we_were_down_is_a_new_revision() {
    let mut scene = Scene::with_pool(2, by_reference());
    scene.pool_notes = Notes::default();
    scene.put(Kind::Template, "base", json!({"spec": {"template": template("app:2")}}));
    assert_eq!(scene.run_pool().1.updated_replicas, 0);
}

#[test]
fn old_snapshots_are_marked_but_never_the_current_one() {
    let mut scene = Scene::with_pool(0, json!({}));
    let mut names = Vec::new();
    for version in (1..=12).chain([1]) {
        scene.pass(10);
        names.push(
            edit(&mut scene, json!({"template": template(&format!("app:{version}"))})).1.current_revision.unwrap(),
        );
    }
    let marked =
        scene.fleet.templates.iter().filter(|it| it.metadata.annotations.is_true(annotation::CLEANUP_CANDIDATE));
    assert_eq!(marked.map(|it| &*it.metadata.name).collect::<Vec<_>>(), [&*names[1]]);

    scene.ledger.failed(&StepId::new("mark an old SandboxTemplate"), "forbidden".into(), false, scene.now);
    let (_, status) = edit(&mut scene, json!({"template": template("app:13"), "replicas": 1}));
    assert_eq!((status.replicas, status.conditions.get(ConditionType::Stalled)), (1, None), "marking is best effort");
}

#[test]
fn a_short_pool_names_what_its_members_wait_for() {
    let mut scene = Scene::with_pool(0, json!({}));
    edit(&mut scene, json!({"replicas": 1}));
    let name = scene.members().remove(0);
    scene.woken(Kind::Set);
    scene.put(
        Kind::Pod,
        &name,
        json!({"status": {"conditions": [condition("PodScheduled", "False", "SchedulingGated", "")]}}),
    );
    assert_eq!(scene.woken(Kind::Set), ["pool"]);
    scene.pass(86_400);
    let (waves, status) = scene.run_pool();
    assert_eq!((waves.len(), short_of(&status)), (0, Reason::MembersWaiting));

    let refused = condition("Ready", "False", "PodCreateFailed", "exceeded quota");
    scene.remove(Kind::Pod, &name);
    scene.put(Kind::Sandbox, &name, json!({"status": {"conditions": [refused]}}));
    let (_, status) = scene.run_pool();
    assert_eq!(
        *status.conditions.get(ConditionType::Stocked).unwrap().message,
        format!("Sandbox {name}: exceeded quota")
    );
}

#[test]
fn refill_moves_up_as_stock_runs_out() {
    let mut scene = Scene::with_pool(8, json!({}));
    let priority = |scene: &Scene| PoolPlanner::priority(&scene.fleet, scene.fleet.sets.get(&key("pool")).unwrap());
    let members = scene.members();
    members[..7].iter().for_each(|name| scene.put(Kind::Sandbox, name, json!({"status": {"conditions": null}})));
    assert_eq!(priority(&scene), Priority::InUse);
    scene.put(Kind::Sandbox, &members[0], ready());
    assert_eq!(priority(&scene), Priority::Refill);
}

#[test]
fn a_sandbox_that_rejoins_while_ready_wakes_its_pool() {
    let mut scene = Scene::with_pool(1, json!({}));
    let name = scene.members().remove(0);
    let owners = scene.json(Kind::Sandbox, &name)["metadata"]["ownerReferences"].clone();
    scene.put(Kind::Sandbox, &name, json!({"metadata": {"ownerReferences": null}}));
    scene.run_pool();
    scene.woken(Kind::Set);
    scene.put(Kind::Sandbox, &name, json!({"metadata": {"ownerReferences": owners}}));
    assert_eq!(scene.woken(Kind::Set), ["pool"]);
    scene.run_pool();
    assert_eq!(scene.members(), [name]);
}

#[test]
fn a_large_fill_or_rollout_costs_few_events_and_a_quiet_pool_tells_of_each_member() {
    let events = |waves: Vec<Vec<Step>>| waves.iter().flatten().map(|step| step.on_success.len()).sum::<usize>();
    let mut scene = Scene::with_pool(0, json!({}));
    assert_eq!(events(edit(&mut scene, json!({"replicas": 200})).0), 25);
    assert_eq!(events(edit(&mut scene, json!({"template": template("app:2")})).0), 0);
    scene.pass(180);
    assert_eq!(events(edit(&mut scene, json!({"replicas": 203})).0), 3);
}
