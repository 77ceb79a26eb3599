//! The SandboxTemplate that records each revision of an inline pool.

use std::cmp::Reverse;

use super::revision::{Current, is_snapshot_of, snapshots};
use crate::api::keys::annotation::CLEANUP_CANDIDATE;
use crate::api::{Kind, Meta, OwnerRef, Reason, SandboxSet, SandboxTemplate, SandboxTemplateSpec};
use crate::plan::{Draft, EventReason, Step};

const KEPT_UNMARKED: usize = 10;

/// Returns whether the snapshot exists. Members do not read it, so nothing waits for it.
pub fn materialise(set: &SandboxSet, current: &Current, draft: &mut Draft<'_>) -> bool {
    if set.spec.template.is_none() {
        return false;
    }
    let key = set.key().sibling(&current.template_name(set));
    if let Some(existing) = draft.world.fleet.templates.get(&key) {
        let ours = is_snapshot_of(existing, set);
        if !ours {
            let message =
                format!("SandboxTemplate {} is not this pool's, so the revision has no record: delete it", key.name);
            draft.warn(EventReason::TemplateNameTaken, &message);
            draft.stall(Reason::TemplateNameTaken, message);
        }
        return ours;
    }
    let owner = OwnerRef { block_owner_deletion: Some(false), ..OwnerRef::controlled_by(Kind::Set, &set.metadata) };
    let what = format!("create SandboxTemplate {}", key.name);
    let metadata = Meta { name: key.name, namespace: key.namespace, owner_references: vec![owner], ..Meta::default() };
    let spec = SandboxTemplateSpec {
        template: set.spec.template.clone(),
        volume_claim_templates: set.spec.volume_claim_templates.clone(),
        runtimes: set.spec.runtimes.clone(),
        persistent_contents: set.spec.persistent_contents.clone(),
        pause_strategy: set.spec.pause_strategy.clone(),
    };
    draft.write(Step::create(what, &SandboxTemplate { metadata, spec, ..SandboxTemplate::default() }));
    false
}

/// Marks all but the newest snapshots as safe to delete. Planned once for each revision, so a refusal holds nothing up.
pub fn mark_history(set: &SandboxSet, current: &Current, draft: &mut Draft<'_>) {
    let mut history: Vec<_> = snapshots(draft.world.fleet, set).collect();
    history.sort_by_key(|snapshot| Reverse(snapshot.metadata.created()));
    let in_use = current.template_name(set);
    for (age, snapshot) in history.into_iter().enumerate() {
        let spare = age >= KEPT_UNMARKED && *snapshot.metadata.name != *in_use;
        if spare != snapshot.metadata.annotations.is_true(CLEANUP_CANDIDATE) {
            draft.write(Step::edit("mark an old SandboxTemplate", snapshot, |snapshot| match spare {
                true => snapshot.metadata.annotations.insert(CLEANUP_CANDIDATE, "true"),
                false => snapshot.metadata.annotations.remove(CLEANUP_CANDIDATE),
            }));
        }
    }
}
