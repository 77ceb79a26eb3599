//! The claims that wait for each pool's stock, oldest first.
//!
//! A claim is in line while its stored status says that it found no stock. Its pass plans again after writing that
//! status, so stock that arrives in between is not missed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::api::{ConditionType, Key, Reason, SandboxClaim, Time, Version};

/// Creation times are in whole seconds, so the version at which we first saw a claim breaks ties.
type Turn = (Time, Version, Arc<str>);

#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    by_pool: HashMap<Key, BTreeSet<Turn>>,
    /// An entry for each unfinished claim.
    first_seen: HashMap<Key, Version>,
}

fn waits(claim: &SandboxClaim) -> bool {
    claim.status.conditions.reason(ConditionType::Stalled) == Some(&Reason::NoAvailableSandboxes)
}

fn turn(claim: &SandboxClaim, first_seen: Version) -> Turn {
    (claim.metadata.created(), first_seen, claim.metadata.name.clone())
}

impl Lines {
    pub fn waiting_for(&self, pool: &Key) -> impl Iterator<Item = &Arc<str>> {
        self.by_pool.get(pool).into_iter().flatten().map(|(_, _, name)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.by_pool.is_empty()
    }

    /// Returns the pool in whose line the claim stood before.
    pub fn claim_changed(&mut self, old: Option<&SandboxClaim>, new: Option<&SandboxClaim>) -> Option<Key> {
        let before = old.and_then(|old| Some((old, self.first_seen.remove(&old.key())?)));
        let left = before.filter(|(old, _)| waits(old)).map(|(old, first_seen)| {
            let pool = old.pool();
            if self.by_pool.get_mut(&pool).is_some_and(|line| line.remove(&turn(old, first_seen)) && line.is_empty()) {
                self.by_pool.remove(&pool);
            }
            pool
        });
        if let Some(new) = new.filter(|new| !new.is_completed() && !new.metadata.is_deleting()) {
            let same = before.filter(|(old, _)| old.metadata.uid == new.metadata.uid);
            let first_seen = same.map_or(new.metadata.version, |(_, first_seen)| first_seen);
            self.first_seen.insert(new.key(), first_seen);
            if waits(new) {
                self.by_pool.entry(new.pool()).or_default().insert(turn(new, first_seen));
            }
        }
        left
    }
}
