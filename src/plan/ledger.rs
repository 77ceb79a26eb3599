//! What became of one object's earlier steps.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{Answer, Step, StepId};
use crate::api::Time;

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(200);
/// Short enough that mending a quota or a ConfigMap shows soon.
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    pub cause: String,
    /// Whether the same step is bound to be refused again.
    pub permanent: bool,
    /// How many tries in a row have failed.
    pub tries: u32,
    pub retry_at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ledger {
    /// With each, whether it came from a call into a Pod.
    answers: BTreeMap<StepId, (Answer, bool)>,
    failures: BTreeMap<StepId, Failure>,
    /// Writes that may or may not have been made. Nothing is planned until that is known, so each keeps its slot.
    pub unsettled: Vec<Step>,
}

impl Ledger {
    pub fn answer(&self, id: &StepId) -> Option<&Answer> {
        self.answers.get(id).map(|(answer, _)| answer)
    }

    pub fn failure(&self, id: &StepId) -> Option<&Failure> {
        self.failures.get(id)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn answered(&mut self, step: &Step, answer: Answer) {
        self.failures.remove(&step.id);
        self.answers.insert(step.id.clone(), (answer, step.action.is_call()));
    }

    pub fn failed(&mut self, id: &StepId, cause: String, permanent: bool, now: Time) {
        let earlier = self.failures.get(id);
        // Steps that share a name fail together, and that is one try.
        let tries = earlier.map_or(1, |earlier| earlier.tries.saturating_add((earlier.retry_at <= now).into()));
        self.answers.remove(id);
        self.failures.insert(id.clone(), Failure { cause, permanent, tries, retry_at: now + Self::pause(tries) });
    }

    /// The wait after this many failures in a row.
    pub fn pause(tries: u32) -> SignedDuration {
        LAST_RETRY.min(FIRST_RETRY * (1 << tries.saturating_sub(1).min(10)))
    }

    /// An edit of the object may have mended the cause, so its steps need not wait.
    pub fn forget_failures(&mut self) {
        self.failures.clear();
    }

    /// Ends a pass. What was read is stale by the next one. What was done in a Pod is kept until the status shows it
    /// and nothing after it waits for a retry, so that it is not done twice.
    pub fn close(&mut self, stored: Option<&[StepId]>) {
        let keep_calls = stored.is_none_or(|withheld| !withheld.is_empty());
        self.answers.retain(|_, (_, call)| *call && keep_calls);
        if let Some(withheld) = stored {
            self.failures.retain(|id, _| withheld.contains(id));
        }
    }
}
