//! Keeps a claim whose Sandboxes fail from using up its pool.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::api::{ConditionType, Reason, Sandbox, SandboxClaim, Time, Uid};
use crate::fleet::Fleet;
use crate::plan::Draft;

/// Each pause is four times the last, so a claim loses four Sandboxes in a minute and seven in an hour.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Failures {
    /// Rounds of failures since the last delivery or edit.
    rounds: u32,
    retry_at: Time,
    /// Failed, and not yet discarded.
    condemned: BTreeSet<Uid>,
    cause: Option<String>,
    lost: usize,
    /// The generation and the count at the last look.
    progress: (i64, usize),
}

impl Failures {
    /// `lost` is how many Sandboxes the claim has lost unprepared, whether we discarded them or somebody else did.
    pub fn observe(&mut self, claim: &SandboxClaim, lost: usize, delivered: usize, now: Time) {
        let progress = (claim.metadata.generation, delivered);
        if std::mem::replace(&mut self.progress, progress) != progress {
            (self.rounds, self.retry_at) = Default::default();
        }
        if std::mem::replace(&mut self.lost, lost) < lost {
            self.cause.get_or_insert_with(|| "a Sandbox was deleted before it was prepared".to_owned());
            if now >= self.retry_at {
                self.retry_at = now + FIRST_PAUSE * (1 << (2 * self.rounds.min(12)));
                self.rounds += 1;
            }
        }
    }

    pub fn condemn(&mut self, sandbox: &Sandbox, cause: &str) {
        self.condemned.insert(sandbox.metadata.uid.clone());
        self.cause = Some(format!("Sandbox {}: {cause}", sandbox.metadata.name));
    }

    /// Keeps the cause of a timeout, which would otherwise go with the `Stalled` condition and the Sandboxes.
    pub fn time_out(&mut self, claim: &SandboxClaim, preparing: &[&Sandbox], fleet: &Fleet) {
        if self.cause.is_some() {
            return;
        }
        let refused = claim.status.conditions.get(ConditionType::Stalled).filter(|it| it.reason == Reason::StepFailed);
        if let Some(refused) = refused {
            self.cause = Some(refused.message.to_string());
        } else if let Some(sandbox) = preparing.first() {
            self.condemn(sandbox, &sandbox.obstacle(fleet).unwrap_or_else(|| "not prepared in time".to_owned()));
        }
    }

    pub fn is_condemned(&self, sandbox: &Sandbox) -> bool {
        self.condemned.contains(&sandbox.metadata.uid)
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// How many Sandboxes may be on their way at once: twice as many with each wave that succeeds, and after a failure
    /// none for a while and then one.
    pub fn window(&self, delivered: usize, draft: &mut Draft<'_>) -> usize {
        let settings = draft.world.settings;
        match self.rounds {
            0 => settings.claim_batch.saturating_add(delivered).min(settings.claim_max_batch).max(1),
            _ => draft.is_due(self.retry_at).into(),
        }
    }
}
