//! The first of the three layers that keep two ops off one Sandbox.

use super::SELECTOR;
use crate::admission::Verdict;
use crate::api::keys::annotation::ON_CONFLICT;
use crate::api::upgrade::OnConflict;
use crate::api::{Op, OpPhase, Sandbox, truncate};
use crate::kubernetes::{FieldError, Selector, StringMap};

/// A long queue would otherwise fill the screen of everyone who joins it.
const MAX_NAMED: usize = 5;
const MAX_TERM_BYTES: usize = 1024;

/// `selected` are the Sandboxes that `selector` matches. They are counted and never named, since the op's author may
/// have no right to list them.
pub fn check(op: &Op, selector: &Selector, siblings: &[Op], selected: Option<&[&Sandbox]>, verdict: &mut Verdict) {
    // For a namesake, the API server's "already exists" is the better answer.
    let is_namesake = |other: &Op| !op.metadata.name.is_empty() && other.metadata.name == op.metadata.name;
    let is_neighbour = |other: &Op| other.metadata.namespace == op.metadata.namespace;
    let mut rivals: Vec<_> =
        siblings.iter().filter(|other| is_neighbour(other) && other.is_active() && !is_namesake(other)).collect();
    rivals.sort_by_key(|other| (!other.is_updating(), other.metadata.created(), &other.metadata.name));
    let mut overlaps = rivals.into_iter().filter_map(|other| {
        let theirs = other.spec.selector.as_ref()?.compile().ok()?;
        Some((other, selector.overlap(&theirs)?, theirs))
    });

    let is_queued = op.on_conflict() == Ok(OnConflict::Queue);
    let mut report = |text: String| {
        if is_queued { verdict.warn(SELECTOR, text) } else { verdict.refuse(FieldError::forbidden(SELECTOR, text)) }
    };
    for (other, labels, theirs) in overlaps.by_ref().take(MAX_NAMED) {
        let shared = selected.map(|all| all.iter().filter(|sandbox| theirs.matches(&sandbox.metadata.labels)).count());
        let next =
            if is_queued { "This op is queued, and starts after it".to_owned() } else { ways_out(selector, &theirs) };
        report(format!("overlaps active SandboxUpdateOps {}: {}. {next}", name(other), common_ground(&labels, shared)));
    }
    match overlaps.count() {
        0 => {}
        more => report(format!("overlaps {more} more: see kubectl get sandboxupdateops")),
    }
}

fn name(op: &Op) -> String {
    let name = if op.metadata.name.is_empty() { &*op.metadata.generate_name } else { &op.metadata.name };
    match &op.status.phase {
        _ if op.spec.paused => format!("{name:?} (paused)"),
        Some(phase @ (OpPhase::Pending | OpPhase::Updating)) => format!("{name:?} ({phase})"),
        _ => format!("{name:?}"),
    }
}

fn common_ground(labels: &StringMap, shared: Option<usize>) -> String {
    let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let example = match labels.len() {
        0 => "with no labels".to_owned(),
        _ => format!("labelled {}", truncate(&pairs.join(","), MAX_TERM_BYTES)),
    };
    let count = match shared {
        None => String::new(),
        Some(1) => ", and 1 Sandbox matches both now".to_owned(),
        Some(count) => format!(", and {count} Sandboxes match both now"),
    };
    format!("both select a Sandbox {example}{count}")
}

fn ways_out(ours: &Selector, theirs: &Selector) -> String {
    let term = ours.separating_term(theirs).map(|term| truncate(&term.to_string(), MAX_TERM_BYTES));
    let narrow = term.map(|term| format!(" add {term} to {SELECTOR}.matchExpressions,")).unwrap_or_default();
    format!("Wait for it to end,{narrow} or queue this op with the annotation {ON_CONFLICT}: Queue")
}
