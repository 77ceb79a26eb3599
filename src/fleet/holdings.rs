//! The Sandboxes that each claim has taken.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::Fleet;
use crate::api::keys::{annotation, label};
use crate::api::{Sandbox, SandboxClaim};

/// What an unfinished claim took and no longer has. Without it, a claim would replace a Sandbox that ends at once, again
/// and again, until the pool is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Losses {
    /// These still count as claimed.
    pub delivered: usize,
    pub unprepared: usize,
}

/// A hash of the namespace and the owner, which keeps an entry small. Readers check what they find.
type Owner = u64;

fn owner(namespace: &str, uid: &str) -> Owner {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((namespace, uid))
}

fn owner_of_claim(claim: &SandboxClaim) -> Owner {
    owner(&claim.metadata.namespace, claim.metadata.uid.as_str())
}

fn entry(sandbox: &Sandbox) -> Option<(Owner, Arc<str>)> {
    let meta = &sandbox.metadata;
    let counts = !meta.is_deleting() && !meta.labels.is_true(label::RESERVED_FAILED);
    // One that ended unprepared stays, for its claim to discard.
    let uid = sandbox.claimant().filter(|_| counts && (!sandbox.has_ended() || sandbox.is_preparing()))?;
    Some((owner(&meta.namespace, uid), meta.name.clone()))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Holdings {
    held: BTreeSet<(Owner, Arc<str>)>,
    /// An entry for each unfinished claim.
    losses: HashMap<Owner, Losses>,
}

impl Holdings {
    pub fn sandbox_changed(&mut self, old: Option<&Sandbox>, new: Option<&Sandbox>) {
        let (before, after) = (old.and_then(entry), new.and_then(entry));
        if before == after {
            return;
        }
        if let Some((before, old)) = before.zip(old) {
            self.held.remove(&before);
            match self.losses.get_mut(&before.0) {
                Some(losses) if old.is_preparing() => losses.unprepared += 1,
                Some(losses) => losses.delivered += 1,
                None => {}
            }
        }
        self.held.extend(after);
    }

    pub fn claim_changed(&mut self, old: Option<&SandboxClaim>, new: Option<&SandboxClaim>) {
        let unfinished = |claim: Option<&SandboxClaim>| claim.filter(|claim| !claim.is_completed()).map(owner_of_claim);
        let (old, new) = (unfinished(old), unfinished(new));
        if old != new {
            old.and_then(|old| self.losses.remove(&old));
            self.losses.extend(new.map(|new| (new, Losses::default())));
        }
    }
}

impl Sandbox {
    /// The UID of the claim, or the ID of the API key, that took it.
    pub fn claimant(&self) -> Option<&str> {
        self.metadata.annotations.non_empty(annotation::OWNER)
    }

    /// Whether a claim has taken it and not yet delivered it.
    pub fn is_preparing(&self) -> bool {
        self.metadata.annotations.contains(annotation::CLAIM_PREPARING)
    }
}

impl Fleet {
    /// The living Sandboxes of a claim, prepared or not.
    pub fn held_by<'a>(&'a self, claim: &'a SandboxClaim) -> impl Iterator<Item = &'a Arc<Sandbox>> {
        let owner = owner_of_claim(claim);
        let entries = self.holdings.held.range((owner, Arc::default())..).take_while(move |entry| entry.0 == owner);
        let found = entries.filter_map(|(_, name)| self.sandboxes.named(&claim.metadata.namespace, name));
        found.filter(|sandbox| sandbox.claimant() == Some(claim.metadata.uid.as_str()))
    }

    pub fn losses(&self, claim: &SandboxClaim) -> Losses {
        self.holdings.losses.get(&owner_of_claim(claim)).copied().unwrap_or_default()
    }
}
