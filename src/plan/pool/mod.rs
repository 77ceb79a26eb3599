//! SandboxSets: keep `replicas` unclaimed Sandboxes of the newest revision, and say why there are fewer.
//!
//! A member leaves only by a delete that names its version, so one that a claim has just taken is never lost.

mod backoff;
mod grow;
mod members;
mod ration;
pub mod revision;
#[cfg(test)]
pub(super) mod scene;
mod shrink;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{Draft, EventReason, Planner};
use crate::api::{Key, Reason, SandboxSet, SandboxSetSpec, SandboxSetStatus};
use crate::fleet::{Fleet, Priority};
use members::Members;
use revision::Current;

pub struct PoolPlanner;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notes {
    /// The revision of this generation, which is too dear to work out at every event.
    current: Option<(i64, Current)>,
    history_is_marked: bool,
    /// The size of the last wave of creations or deletions, while there is more to do.
    wave: usize,
    backoff: backoff::Backoff,
    pace: status::Pace,
    events: ration::EventRation,
}

impl Planner for PoolPlanner {
    type Spec = SandboxSetSpec;
    type Notes = Notes;

    fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<SandboxSet>> {
        fleet.sets.get(key)
    }

    fn priority(fleet: &Fleet, set: &SandboxSet) -> Priority {
        Fleet::refill_priority(fleet.stock(set))
    }

    fn plan(set: &SandboxSet, draft: &mut Draft<'_>, notes: &mut Notes) -> SandboxSetStatus {
        // Its members are the garbage collector's now, or are meant to stay as orphans.
        if set.metadata.is_deleting() {
            return set.status.clone();
        }
        let fleet = draft.world.fleet;
        let current = notes.current(set, fleet);
        if let Err(cause) = &current {
            draft.stall(Reason::InvalidSpec, cause);
            draft.warn(EventReason::CreateSandboxFailed, format!("Failed to resolve sandbox template: {cause}"));
        }
        let current = current.ok();
        let members = Members::new(fleet, set, current.as_ref());
        notes.backoff.observe(&members, draft.world.now);

        let recorded = current.as_ref().is_none_or(|current| revision::record(set, current, draft));
        let mut status = status::describe(&members, current.as_ref(), draft.world.now);
        if recorded {
            status::explain(&mut status, &members, current.is_some(), &notes.backoff, draft);
        }
        if notes.pace.announces(set, &status) {
            return status;
        }

        let wave = notes.wave.saturating_mul(2).min(LARGEST_WAVE).max(draft.world.settings.set_batch).max(1);
        let mut planned = shrink::shrink(&members, current.is_some(), wave, &mut notes.events, draft);
        if let Some(current) = &current {
            planned = planned.max(grow::grow(&members, current, wave, notes, draft));
            if snapshot::materialise(set, current, draft) && !std::mem::replace(&mut notes.history_is_marked, true) {
                snapshot::mark_history(set, current, draft);
            }
        }
        notes.wave = if planned >= wave { wave } else { 0 };
        notes.pace.coalesce(set, status, draft)
    }
}

/// A wave is planned under the fleet's lock, which claims wait for.
const LARGEST_WAVE: usize = 128;

impl Notes {
    fn current(&mut self, set: &SandboxSet, fleet: &Fleet) -> Result<Current, String> {
        let template = revision::template_of(fleet, set)?;
        let known = self.current.as_ref();
        if let Some((_, current)) = known.filter(|(at, it)| *at == set.metadata.generation && it.template == *template)
        {
            return Ok(current.clone());
        }
        let current = Current::of(fleet, set, template)?;
        if known.is_none_or(|(_, known)| known.revision != current.revision) {
            (self.backoff, self.history_is_marked) = Default::default();
        }
        self.current = Some((set.metadata.generation, current.clone()));
        Ok(current)
    }
}
