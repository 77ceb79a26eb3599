//! SandboxClaims: take Sandboxes from a pool, prepare them, complete, and expire.
//!
//! A Sandbox becomes a claim's in one write that names its version, so of two claimants only one succeeds. What a claim
//! has is read from the Sandboxes at every plan, so a crash between that write and the status loses nothing.

mod expiry;
mod failures;
mod prepare;
mod request;
mod stamp;
mod status;
mod take;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Draft, EventReason, Planner};
use crate::api::{ClaimPhase, Key, Reason, Sandbox, SandboxClaim, SandboxClaimSpec, SandboxClaimStatus};
use crate::fleet::{Fleet, Priority};
use crate::kubernetes::duration;
use failures::Failures;
use request::Lookup;
use status::{Ending, Report};

pub struct ClaimPlanner;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notes {
    /// Sandboxes that the stored count includes, and that were gone before we looked.
    unseen: usize,
    /// Whether this process has worked for the claim, as opposed to finding its Sandboxes.
    has_worked: bool,
    failures: Failures,
}

impl Planner for ClaimPlanner {
    type Spec = SandboxClaimSpec;
    type Notes = Notes;

    fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<SandboxClaim>> {
        fleet.claims.get(key)
    }

    fn priority(_: &Fleet, claim: &SandboxClaim) -> Priority {
        if claim.is_completed() { Priority::Background } else { Priority::Claim }
    }

    fn plan(claim: &SandboxClaim, draft: &mut Draft<'_>, notes: &mut Notes) -> SandboxClaimStatus {
        match &claim.status.phase {
            _ if claim.metadata.is_deleting() => claim.status.clone(),
            Some(ClaimPhase::Completed) => {
                *notes = Notes::default();
                expiry::expire(claim, draft)
            }
            Some(ClaimPhase::Other(phase)) if !phase.is_empty() => {
                draft.warn(EventReason::UnknownPhase, format!("Unknown phase: {phase}"));
                draft.stall(Reason::UnknownPhase, format!("Unknown phase: {phase}; set status.phase to Claiming"));
                claim.status.clone()
            }
            _ => work(claim, draft, notes),
        }
    }
}

fn work(claim: &SandboxClaim, draft: &mut Draft<'_>, notes: &mut Notes) -> SandboxClaimStatus {
    let (fleet, now) = (draft.world.fleet, draft.world.now);
    let (preparing, delivered): (Vec<&Sandbox>, Vec<_>) =
        fleet.held_by(claim).map(|sandbox| &**sandbox).partition(|sandbox| sandbox.is_preparing());
    let losses = fleet.losses(claim);
    let seen = delivered.len() + losses.delivered;
    notes.unseen = notes.unseen.max(claim.claimed().saturating_sub(seen));
    let count = seen + notes.unseen;
    notes.failures.observe(claim, losses.unprepared, count, now);

    let mut report = Report::new(claim, count, notes.has_worked, now);
    report.note_shortfalls(&delivered, draft);
    let deadline = report.started().end_of_second() + span(&claim.spec.claim_timeout, SignedDuration::from_mins(1));
    let ending = if count >= claim.replicas() {
        Some(Ending::Filled)
    } else if draft.is_due(deadline) {
        notes.failures.time_out(claim, &preparing, fleet);
        Some(Ending::TimedOut)
    } else {
        // The stored count can rise under us, and what is no longer needed must not be delivered.
        for sandbox in preparing.iter().take(claim.replicas() - count) {
            prepare::advance(claim, sandbox, deadline, &mut notes.failures, draft);
        }
        let wanted = (claim.replicas() - count).saturating_sub(preparing.len());
        let ending = match (wanted > 0).then(|| request::look_up(claim, draft)) {
            Some(Lookup::Ready(request)) => {
                let room = notes.failures.window(count, draft).saturating_sub(preparing.len());
                take::take(&request, wanted.min(room), draft);
                None
            }
            // What was taken before the pool went, or the spec was spoilt, is still delivered.
            Some(Lookup::Hopeless(ending)) if preparing.is_empty() => Some(ending),
            _ => None,
        };
        notes.has_worked |= draft.has_steps();
        ending
    };
    if ending.is_some() {
        preparing.iter().for_each(|sandbox| prepare::discard(claim, sandbox, draft));
    }
    report.finish(ending, notes.failures.cause(), draft)
}

/// Validation ends a claim whose duration is malformed, so `otherwise` serves only until then.
fn span(text: &str, otherwise: SignedDuration) -> SignedDuration {
    duration::parse(text).unwrap_or(otherwise)
}
