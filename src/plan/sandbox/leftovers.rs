//! What an op that has ended or gone leaves on a Sandbox.
//!
//! An upgrade can outlive its op. A policy left behind would turn a later small edit into a new Pod.

use super::Work;
use crate::api::keys::{annotation, label};
use crate::api::upgrade::{OpRecord, Outcome};
use crate::api::{ConditionType, Sandbox, SandboxPhase};

/// Takes off the marks of an op that no longer works on the Sandbox, as far as the Sandbox's state allows.
pub(in crate::plan) fn clear(sandbox: &mut Sandbox) {
    let settled = sandbox.is_observed() && !sandbox.is_in(SandboxPhase::Upgrading) && !sandbox.has_ended();
    let op_exists = sandbox.metadata.labels.contains(label::UPDATE_OPS);
    let Some(mut record) = sandbox.op_record() else {
        if settled && (!op_exists || sandbox.status.conditions.is_true(ConditionType::Upgrading)) {
            sandbox.metadata.labels.remove(label::UPGRADE_FAILED);
        }
        return;
    };
    if record.outcome.is_none() {
        sandbox.metadata.annotations.remove(annotation::RESUME_TRIGGER);
    }
    let holds_policy = record.holds_policy();
    // Otherwise the record only tells what became of the Sandbox, for as long as the op is there to ask about.
    if if holds_policy { settled } else { !op_exists } {
        sandbox.metadata.labels.remove(label::UPGRADE_FAILED);
        sandbox.metadata.annotations.remove(annotation::UPGRADE_RECORD);
        sandbox.spec.upgrade_policy = sandbox.spec.upgrade_policy.filter(|_| !holds_policy);
        // An earlier op that is still running goes on counting the Sandbox, and must not start it again.
        if let Some(earlier) = record.updated_by.pop() {
            let (outcome, updated_by) = (Some(Outcome::Updated(record.started)), record.updated_by);
            sandbox.set_op_record(&OpRecord { outcome, updated_by, ..OpRecord::new(&earlier, record.started) });
        }
    }
}

impl Work<'_, '_> {
    pub(super) fn clear_leftovers(&mut self) {
        let (sandbox, fleet) = (self.sandbox, self.draft.world.fleet);
        let (labels, namespace) = (&sandbox.metadata.labels, &sandbox.metadata.namespace);
        let (lock, record) = (sandbox.lock(), sandbox.op_record());
        if lock.is_none() && record.is_none() && !labels.contains(label::UPGRADE_FAILED) {
            return;
        }
        // An op that is being deleted still has a selection, and clears its own marks.
        let is_at_work = |uid| fleet.op_by_uid(namespace, uid).is_some();
        let named = labels.get(label::UPDATE_OPS).and_then(|name| fleet.selection(&sandbox.key().sibling(name)));
        let mut next = sandbox.clone();
        if !lock.as_ref().is_some_and(is_at_work) {
            next.metadata.labels.remove(label::UPGRADE_LOCK);
            if !record.as_ref().map_or(named.is_some(), |record| is_at_work(&record.op)) {
                clear(&mut next);
            }
        }
        if next != *sandbox {
            self.edit("clear what an op left behind", |seen| *seen = next);
        }
    }
}
