//! SandboxUpdateOps: the rules for an op by itself, and for one among others.

mod overlap;
mod patch;

use std::sync::Arc;

use serde_json::{Value, json};

use super::Verdict;
use super::common::{annotation_path, check_budget, check_fits_label, judge, warn_of_stray_settings};
use crate::api::keys::{annotation, label};
use crate::api::upgrade::{Stage, parse_progress_deadline, parse_recovery_window};
use crate::api::{Hook, Lifecycle, Op, OpSpec, Sandbox};
use crate::kubernetes::{FieldError, LabelSelector, quoted};

const SELECTOR: &str = "spec.selector";

/// All that can be told from the op alone. `stored` is the object that an update replaces.
pub fn op(op: &Op, stored: Option<&Op>) -> Verdict {
    let mut verdict = judge(op, stored, |op, verdict| {
        check_fits_label("metadata.name", &op.metadata.name, label::UPDATE_OPS, verdict);
        check_settings(op, verdict);
        check_selector(op.spec.selector.as_ref(), verdict);
        let path = "spec.updateStrategy.maxUnavailable";
        if check_budget(path, op.spec.update_strategy.max_unavailable.as_ref(), verdict) {
            verdict.warn(path, "counts as 1; to start nothing, set spec.paused");
        }
        if let Some(hooks) = &op.spec.lifecycle {
            hooks.pre_upgrade.iter().for_each(|hook| check_hook("preUpgrade", hook, verdict));
            hooks.post_upgrade.iter().for_each(|hook| check_hook("postUpgrade", hook, verdict));
        }
        patch::check(&op.spec, verdict);
    });
    if let Some(stored) = stored.filter(|stored| stored.undecodable.is_none() && op.undecodable.is_none()) {
        check_immutable(&op.spec, &stored.spec, &mut verdict);
    }
    verdict
}

/// What a new op means for its namespace, given the `siblings` there and, where they are known, the `sandboxes`.
pub fn op_among(op: &Op, siblings: &[Op], sandboxes: Option<&[Arc<Sandbox>]>) -> Verdict {
    let mut verdict = Verdict::default();
    let Some(Ok(selector)) = op.spec.selector.as_ref().map(LabelSelector::compile) else { return verdict };
    let selected: Option<Vec<&Sandbox>> = sandboxes
        .map(|all| all.iter().map(Arc::as_ref).filter(|sandbox| selector.matches(&sandbox.metadata.labels)).collect());
    overlap::check(op, &selector, siblings, selected.as_deref(), &mut verdict);
    patch::warn_of_new_containers(&op.spec, &selected.unwrap_or_default(), &mut verdict);
    verdict
}

fn check_settings(op: &Op, verdict: &mut Verdict) {
    use annotation::{ON_CONFLICT, PROGRESS_DEADLINE, RECOVERY_WINDOW};
    if let Err(value) = op.on_conflict() {
        verdict.refuse(FieldError::unsupported(annotation_path(ON_CONFLICT), value, &["Deny", "Queue"]));
    }
    let parsers: [fn(&str) -> _; 2] = [parse_recovery_window, parse_progress_deadline];
    for (key, parse) in [RECOVERY_WINDOW, PROGRESS_DEADLINE].into_iter().zip(parsers) {
        if let Some(text) = op.metadata.annotations.get(key) {
            verdict.faults.extend(parse(text).err().map(|rule| FieldError::invalid(annotation_path(key), text, rule)));
        }
    }
    warn_of_stray_settings(&op.metadata, &[ON_CONFLICT, RECOVERY_WINDOW, PROGRESS_DEADLINE], verdict);
}

fn check_selector(selector: Option<&LabelSelector>, verdict: &mut Verdict) {
    match selector.map(LabelSelector::compile) {
        None => {
            let hint = "selector is required: name the Sandboxes to update, for example matchLabels: {pool: python}";
            verdict.refuse(FieldError::required(SELECTOR, hint));
        }
        Some(Err(faults)) => verdict.refuse_all(SELECTOR, faults),
        Some(Ok(selector)) if selector.matches_everything() => {
            verdict.warn(SELECTOR, "is empty, so it selects every Sandbox in the namespace");
        }
        Some(Ok(selector)) => {
            if let Some(key) = selector.contradiction() {
                verdict.warn(SELECTOR, format_args!("can match nothing: its terms on {key:?} contradict each other"));
            }
        }
    }
}

fn check_hook(name: &str, hook: &Hook, verdict: &mut Verdict) {
    let path = |field| format!("spec.lifecycle.{name}.{field}");
    let example = r#"such as ["sh", "-c", "sync"]"#;
    match (&hook.exec, hook.command()) {
        (None, _) => {
            verdict
                .refuse(FieldError::required(path("exec"), format_args!("exec is required when {name} is specified")));
        }
        (_, command) if command.first().is_none_or(String::is_empty) => {
            verdict.refuse(FieldError::required(path("exec.command"), format_args!("the program to run, {example}")));
        }
        (_, [program]) if program.contains(' ') => {
            let text = format_args!("{} is taken for the name of a program: use a list, {example}", quoted(program));
            verdict.warn(path("exec.command"), text);
        }
        _ => {}
    }
    if hook.timeout_seconds.is_some_and(|seconds| seconds <= 0) {
        verdict.warn(path("timeoutSeconds"), format_args!("counts as {}", hook.timeout().as_secs()));
    }
}

/// Typed clients drop empty values and zeros when they write an object back, so only meaning is compared.
fn check_immutable(spec: &OpSpec, stored: &OpSpec, verdict: &mut Verdict) {
    let selector = |spec: &OpSpec| spec.selector.clone().unwrap_or_default();
    let patch = |spec: &OpSpec| spec.patch.as_ref().map_or(Some(json!({})), |patch| patch.parse::<Value>().ok());
    for (field, is_unchanged) in [
        ("selector", selector(spec) == selector(stored)),
        ("patch", patch(spec) == patch(stored)),
        ("lifecycle", same_hooks(spec.lifecycle.as_deref(), stored.lifecycle.as_deref())),
    ] {
        if !is_unchanged {
            let rule = format_args!("{field} is immutable: delete this op and create another");
            verdict.refuse(FieldError::forbidden(format_args!("spec.{field}"), rule));
        }
    }
}

pub(super) fn same_hooks(a: Option<&Lifecycle>, b: Option<&Lifecycle>) -> bool {
    [Stage::PreUpgrade, Stage::PostUpgrade].into_iter().all(|stage| {
        let [a, b] = [a, b].map(|hooks| hooks?.hook(stage).map(|hook| (hook.command(), hook.timeout())));
        a == b
    })
}
