//! The guard against deleting or evicting the Pod of a live Sandbox.

use crate::api::keys::label;
use crate::api::{Kind, Meta, OwnerRef};

/// The Sandbox that may stand in the way of this Pod's removal.
pub fn guarding_owner(pod: &Meta) -> Option<&OwnerRef> {
    let is_guarded = !pod.is_deleting() && pod.labels.get(label::CREATED_BY) == Some(label::CREATED_BY_SANDBOX);
    pod.owner(Kind::Sandbox).filter(|_| is_guarded)
}

/// The refusal, if `sandbox`, the one with the Pod's name, still needs the Pod.
pub fn pod_removal(pod: &Meta, sandbox: &Meta) -> Option<String> {
    (guarding_owner(pod)?.uid == sandbox.uid && !sandbox.is_deleting()).then(|| {
        let pod = sandbox.key();
        format!("cannot delete/evict pod {pod}: corresponding sandbox exists. Please delete the sandbox instead")
    })
}
