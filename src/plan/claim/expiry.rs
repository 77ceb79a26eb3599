//! A completed claim: its result stands, and it is deleted when its time is up.

use super::prepare::discard;
use crate::api::{Reason, SandboxClaim, SandboxClaimStatus};
use crate::kubernetes::duration;
use crate::plan::{Draft, EventReason, Step};

pub fn expire(claim: &SandboxClaim, draft: &mut Draft<'_>) -> SandboxClaimStatus {
    let mut status = SandboxClaimStatus { observed_generation: claim.metadata.generation, ..claim.status.clone() };
    let completed = *status.completion_time.get_or_insert(draft.world.now.whole_seconds());
    // Left over if discarding them failed at the timeout. Once the claim is gone, nobody would.
    let fleet = draft.world.fleet;
    fleet.held_by(claim).filter(|sandbox| sandbox.is_preparing()).for_each(|sandbox| discard(claim, sandbox, draft));
    match duration::parse(&claim.spec.ttl_after_completed) {
        Err(rule) => draft.stall(Reason::InvalidSpec, format!("the claim is kept: spec.ttlAfterCompleted {rule}")),
        Ok(ttl) if ttl.is_negative() || draft.has_work() => {}
        Ok(ttl) if ttl.is_zero() || draft.is_due(completed.end_of_second() + ttl) => {
            let message = format!("Deleting SandboxClaim after TTL of {}", duration::format(ttl));
            let event = draft.subject.normal(EventReason::SandboxClaimTTLDelete, message);
            draft.write(Step::delete("delete the expired claim", claim).then(event));
        }
        Ok(_) => {}
    }
    status
}
