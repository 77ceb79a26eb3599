//! The Sandbox that a pool makes, for its stock or for a claim, and that a recycled one is made into again.

use super::Settings;
use crate::api::keys::{PREFIX, annotation, label};
use crate::api::{Kind, Meta, OwnerRef, Revision, Sandbox, SandboxSet, SandboxSpec, Template};

/// Reserved keys that a pool's template may pass on, because they opt in to recycling.
const PASSED_ON: [&str; 2] = [annotation::CLEANUP_ENABLED, annotation::CLEANUP_RETAIN_ON_FAILURE];

/// A new member, as yet without a name. `template` is the set's own or the one that it refers to.
pub fn new_member(set: &SandboxSet, template: &Template, revision: &Revision) -> Sandbox {
    let inherited = |key: &str| !key.starts_with(PREFIX) || PASSED_ON.contains(&key);
    let (mut labels, mut annotations) = (template.labels(), template.annotations());
    labels.retain(inherited);
    annotations.retain(inherited);
    let reference = set.spec.template_ref.as_ref().filter(|_| set.spec.template.is_none());
    labels.merge([
        (label::POOL, &*set.metadata.name),
        (label::TEMPLATE, reference.map_or(&set.metadata.name, |reference| &reference.name)),
        (label::CLAIMED, "false"),
        (label::TEMPLATE_HASH, revision.as_str()),
    ]);
    let spec = SandboxSpec {
        template: set.spec.template.as_ref().map(|inline| inline.with_metadata(&labels, &annotations)),
        template_ref: reference.cloned(),
        volume_claim_templates: set.spec.volume_claim_templates.clone(),
        runtimes: set.spec.runtimes.clone(),
        persistent_contents: set.spec.persistent_contents.clone(),
        pause_strategy: set.spec.pause_strategy.clone().map(Box::new),
        ..SandboxSpec::default()
    };
    let owner_references = vec![OwnerRef::controlled_by(Kind::Set, &set.metadata)];
    let metadata =
        Meta { namespace: set.metadata.namespace.clone(), labels, annotations, owner_references, ..Meta::default() };
    let mut member = Sandbox { metadata, spec, ..Sandbox::default() };
    // Sent with the create, it saves each member a write.
    if let Some(hash) = member.immutable_hash() {
        member.metadata.annotations.insert(annotation::IMMUTABLE_HASH, hash.as_str());
    }
    member
}

/// How the names of a pool's Sandboxes begin. With `suffix` more characters they still fit a label and a host name.
pub fn name_prefix(set: &SandboxSet, settings: &Settings, suffix: usize) -> String {
    let infix = settings.name_infix.as_ref().map(|infix| format!("{infix}-")).unwrap_or_default();
    format!("{}-{infix}", set.metadata.name).chars().take(63 - suffix).collect()
}
