//! The rules that need a stored object or other facts. Those for a lone new object are in `tests/corpus`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::api::keys::{annotation, label};
use crate::api::{API_VERSION, Kind, Meta, Object, Op, Sandbox, Spec};

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn read<S: Spec>(object: &Value) -> Object<S> {
    Object::decode(&object.to_string()).unwrap()
}

fn pod_template(container: &str, image: &str) -> Value {
    json!({"spec": {"containers": [{"name": container, "image": image}]}})
}

fn op_json(name: &str, labels: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": labels}, "patch": pod_template("main", "app:2")});
    json!({"metadata": {"name": name, "uid": name}, "spec": spec})
}

fn in_phase(op: Value, phase: &str) -> Op {
    read(&with(op, json!({"status": {"phase": phase}})))
}

fn sandbox_json(labels: Value) -> Value {
    json!({"metadata": {"name": "private", "labels": labels}, "spec": {"template": pod_template("main", "app:1")}})
}

fn deleting() -> Value {
    json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
}

fn lines(verdict: &Verdict) -> String {
    let faults = verdict.faults.iter().map(|fault| format!("refused: {fault}\n"));
    faults.chain(verdict.warnings.iter().map(|warning| format!("warning: {warning}\n"))).collect()
}

fn paths(verdict: &Verdict) -> Vec<&str> {
    verdict.faults.iter().map(|fault| fault.path.as_str()).collect()
}

#[test]
fn an_overlap_names_the_op_a_shared_label_set_a_count_and_the_ways_out() {
    let python = [in_phase(op_json("python", json!({"language": "python"})), "Updating")];
    let sandboxes = ["python", "python", "node"].map(|language| {
        Arc::new(read::<crate::api::SandboxSpec>(&sandbox_json(json!({"language": language, "team": "red"}))))
    });
    let queue = json!({"metadata": {"annotations": {annotation::ON_CONFLICT: "Queue"}}});
    let crowd: Vec<_> = (0..7).map(|n| in_phase(op_json(&format!("all-{n}"), json!({})), "Pending")).collect();
    let report = [
        op_among(&read(&op_json("red", json!({"team": "red"}))), &python, Some(&sandboxes)),
        op_among(&read(&op_json("same", json!({"language": "python"}))), &python, Some(&sandboxes[1..])),
        op_among(&read(&with(op_json("red", json!({"team": "red"})), queue)), &python, Some(&sandboxes)),
        op_among(&read(&op_json("all", json!({}))), &crowd, None),
    ]
    .map(|verdict| lines(&verdict))
    .join("\n");
    assert!(!report.contains("private"));
    insta::assert_snapshot!(report);
}

#[test]
fn only_an_active_op_of_another_name_is_in_the_way() {
    let other = op_json("other", json!({"a": "b"}));
    let new = read(&op_json("new", json!({"a": "b"})));
    for (sibling, is_allowed) in [
        (read(&other), false),
        (read(&with(other.clone(), json!({"spec": {"paused": true}}))), false),
        (in_phase(other.clone(), "Pending"), false),
        (in_phase(other.clone(), "Completed"), true),
        (in_phase(other.clone(), "Failed"), true),
        (in_phase(with(other.clone(), deleting()), "Updating"), true),
        (read(&with(other, json!({"spec": {"paused": "undecodable"}}))), true),
        (read(&op_json("other", json!({"a": "c"}))), true),
        (read(&op_json("new", json!({"a": "b"}))), true),
    ] {
        assert_eq!(op_among(&new, std::slice::from_ref(&sibling), None).is_allowed(), is_allowed, "{sibling:?}");
    }
}

#[test]
fn a_patch_for_a_container_that_sandboxes_lack_is_warned_of() {
    let patch =
        json!({"spec": {"containers": [{"name": "mian", "image": "app:2"}, {"name": "main"}, {"name": "side"}]}});
    let new = read(&with(op_json("new", json!({})), json!({"spec": {"patch": patch}})));
    insta::assert_snapshot!(lines(&op_among(&new, &[], Some(&[Arc::new(read(&sandbox_json(json!({}))))]))));
}

#[test]
fn an_ops_selector_patch_and_hooks_are_immutable_and_what_may_change_is_checked_again() {
    let stored = op_json("a", json!({"a": "b"}));
    let edit = json!({
        "metadata": {"annotations": {annotation::PROGRESS_DEADLINE: "0"}},
        "spec": {
            "selector": {"matchLabels": {"c": "d"}},
            "patch": {"spec": {"hostname": "a"}},
            "lifecycle": {"preUpgrade": {"exec": {"command": ["sync"]}}},
            "updateStrategy": {"type": "CheckpointRestore", "maxUnavailable": "some"},
        },
    });
    insta::assert_snapshot!(lines(&op(&read(&with(stored.clone(), edit)), Some(&read(&stored)))));
    let steer = json!({"spec": {"paused": true, "updateStrategy": {"maxUnavailable": 5}, "stateFilter": {"states": ["Paused"]}}});
    assert_eq!(op(&read(&with(stored.clone(), steer)), Some(&read(&stored))), Verdict::default());
}

#[test]
fn a_client_that_drops_empty_values_from_an_op_changes_nothing() {
    let spec = |selector, seconds| {
        let hook = json!({"exec": {"command": ["sync"]}, "timeoutSeconds": seconds});
        json!({"metadata": {"name": "a"}, "spec": {"selector": selector, "lifecycle": {"preUpgrade": hook}}})
    };
    let stored =
        spec(json!({"matchLabels": {}, "matchExpressions": [{"key": "a", "operator": "Exists", "values": []}]}), 0);
    let rewritten = spec(json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]}), 60);
    assert_eq!(op(&read(&rewritten), Some(&read(&stored))), Verdict::default());
}

#[test]
fn a_finalizer_can_be_removed_from_any_stored_object() {
    let policy = Policy::default();
    let invalid = json!({
        "replicas": -1, "template": {"spec": {"containers": "none"}}, "selector": {"matchLabels": {"a b": "c"}},
        "patch": [], "inplaceUpdate": {},
    });
    for spec in [invalid, json!({"replicas": "many", "paused": "yes"})] {
        let new = json!({"metadata": {"name": "a".repeat(70)}, "spec": spec});
        let stored = with(new.clone(), json!({"metadata": {"finalizers": ["example.com/held"]}}));
        let verdicts = [
            (set(&read(&new), None, &policy), set(&read(&new), Some(&read(&stored)), &policy)),
            (op(&read(&new), None), op(&read(&new), Some(&read(&stored)))),
            (claim(&read(&new), None, None, None), claim(&read(&new), Some(&read(&stored)), None, None)),
        ];
        for (on_create, on_update) in verdicts {
            assert!(!on_create.is_allowed());
            assert_eq!(lines(&on_update), "");
        }
    }
}

#[test]
fn an_update_is_refused_for_the_faults_that_it_brings_in_and_no_others() {
    let stored = json!({"metadata": {"name": "a"}, "spec": {"replicas": 1, "template": pod_template("Main", "")}});
    let verdict =
        |spec| set(&read(&with(stored.clone(), json!({"spec": spec}))), Some(&read(&stored)), &Policy::default());
    assert!(verdict(json!({"replicas": 0})).is_allowed());
    assert!(verdict(json!({"template": pod_template("Main", "app")})).is_allowed());
    assert_eq!(paths(&verdict(json!({"replicas": -1}))), ["spec.replicas"]);
}

#[test]
fn privileged_containers_are_refused_only_where_the_operator_says_so() {
    let container = json!({"name": "main", "image": "app", "securityContext": {"privileged": true}});
    let object = read(&json!({"metadata": {"name": "a"}, "spec": {"template": {"spec": {"containers": [container]}}}}));
    assert!(template(&object, None, &Policy::default()).is_allowed());
    insta::assert_snapshot!(lines(&template(&object, None, &Policy { allow_privileged: false, ..Policy::default() })));
}

#[test]
fn defaults_leave_alone_what_an_update_does_not_touch() {
    let policy = Policy { default_persistent_contents: vec!["ip".into()], ..Policy::default() };
    let sparse = json!({"replicas": 1, "template": pod_template("main", "app:1")});
    let created = defaults(Kind::Set, &sparse, None, &policy);
    assert_eq!(
        (&created["persistentContents"], &created["updateStrategy"]),
        (&json!(["ip"]), &json!({"maxUnavailable": "20%"}))
    );
    assert_eq!(created["template"]["spec"]["automountServiceAccountToken"], false);

    let applied_again = defaults(Kind::Set, &sparse, Some(&created), &policy);
    assert_eq!(
        (&applied_again["template"], &applied_again["persistentContents"]),
        (&created["template"], &Value::Null)
    );
    assert_eq!(defaults(Kind::Set, &sparse, Some(&sparse), &policy), sparse);
    let scaled = defaults(Kind::Set, &with(sparse.clone(), json!({"replicas": 2})), Some(&sparse), &policy);
    assert_eq!(scaled["template"], sparse["template"]);
    let respelled = with(sparse.clone(), json!({"template": {"metadata": {}}}));
    assert_eq!(defaults(Kind::Set, &respelled, Some(&sparse), &policy)["template"], respelled["template"]);
    let claims = |claim| with(sparse.clone(), json!({"volumeClaimTemplates": [claim]}));
    let (stored, sent) = (claims(json!({"spec": {}})), claims(json!({"spec": {}, "status": {}})));
    let respelled = defaults(Kind::Set, &sent, Some(&stored), &policy);
    assert_eq!(respelled["volumeClaimTemplates"], sent["volumeClaimTemplates"]);
}

fn locked() -> Value {
    with(sandbox_json(json!({label::UPGRADE_LOCK: "holder"})), json!({"spec": {"upgradePolicy": {"type": "Recreate"}}}))
}

fn edit_locked(edit: Value, ops: &[Op]) -> Verdict {
    let new: Sandbox = read(&with(locked(), edit));
    locked_sandbox(&new, &read(&locked()), ops)
}

#[test]
fn a_locked_sandbox_keeps_its_template_hooks_policy_lock_and_record() {
    let edit = json!({
        "metadata": {"labels": {label::UPGRADE_LOCK: null}, "annotations": {annotation::UPGRADE_RECORD: "{}"}},
        "spec": {
            "template": pod_template("main", "app:3"),
            "lifecycle": {"postUpgrade": {"exec": {"command": ["sync"]}}},
            "upgradePolicy": null,
        },
    });
    let verdict = edit_locked(edit, &[in_phase(op_json("holder", json!({})), "Updating")]);
    assert_eq!(verdict.grounds, Grounds::Protected);
    insta::assert_snapshot!(lines(&verdict));
}

#[test]
fn a_locked_sandbox_can_be_relabelled_paused_timed_and_respelled() {
    let respelled =
        json!({"metadata": {}, "spec": {"containers": [{"name": "main", "image": "app:1", "resources": {}}]}});
    let edit = json!({
        "metadata": {"labels": {"team": "blue"}},
        "spec": {"paused": true, "shutdownTime": "2030-01-01T00:00:00Z", "template": respelled, "lifecycle": {}},
    });
    assert_eq!(edit_locked(edit, &[in_phase(op_json("holder", json!({})), "Updating")]), Verdict::default());
}

#[test]
fn the_lock_of_an_op_that_has_ended_or_gone_blocks_nobody() {
    let holder = op_json("holder", json!({}));
    for op in [in_phase(holder.clone(), "Failed"), read(&with(holder, deleting())), read(&op_json("other", json!({})))]
    {
        assert!(edit_locked(json!({"spec": {"upgradePolicy": null}}), &[op]).is_allowed());
    }
}

#[test]
fn a_pod_is_guarded_only_while_its_own_sandbox_lives() {
    let owner =
        |api_version, uid| json!({"ownerReferences": [{"apiVersion": api_version, "kind": "Sandbox", "uid": uid}]});
    let pod = with(owner(API_VERSION, "1"), json!({"labels": {label::CREATED_BY: "sandbox"}}));
    let sandbox = json!({"namespace": "team", "name": "a", "uid": "1"});
    let refusal = |pod_edit: Value, sandbox_edit: Value| {
        let [pod, sandbox] = [with(pod.clone(), pod_edit), with(sandbox.clone(), sandbox_edit)]
            .map(|meta| serde_json::from_value::<Meta>(meta).unwrap());
        pod_removal(&pod, &sandbox)
    };
    assert_eq!(
        refusal(json!({}), json!({})).unwrap(),
        "cannot delete/evict pod team/a: corresponding sandbox exists. Please delete the sandbox instead"
    );
    let going = deleting()["metadata"].take();
    for pod_edit in [going.clone(), json!({"labels": null}), owner(API_VERSION, "2"), owner("example.com/v1", "1")] {
        assert_eq!(refusal(pod_edit, json!({})), None);
    }
    assert_eq!(refusal(json!({}), going), None);
}

#[test]
fn every_key_of_ours_is_reserved_against_claims_or_known_to_be_harmless() {
    let harmless = [
        // A claim opts into these.
        annotation::CLEANUP_ENABLED,
        annotation::CLEANUP_RETAIN_ON_FAILURE,
        annotation::PAUSE_RETENTION,
        annotation::AGENT_NAME,
        // These mean nothing on a Sandbox or its Pod.
        label::SANDBOX_NAME,
        label::CHECKPOINT_TYPE,
        annotation::CLEANUP_CANDIDATE,
        annotation::ON_CONFLICT,
        annotation::RECOVERY_WINDOW,
        annotation::PROGRESS_DEADLINE,
        annotation::RECYCLE_POLICY,
    ];
    let source = include_str!("../api/keys.rs").split("pub mod finalizer").next().unwrap();
    let keys: Vec<_> =
        source.split('"').skip(1).step_by(2).filter(|key| key.contains(".io/") && !key.ends_with('/')).collect();
    assert!(keys.len() > 40);
    let undecided: Vec<_> = keys.iter().filter(|key| claim::RESERVED.contains(key) == harmless.contains(key)).collect();
    assert!(undecided.is_empty(), "list each of {undecided:?} in RESERVED or here");
}
