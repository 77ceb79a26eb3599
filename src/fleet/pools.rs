//! Keeps the indexes of pools and claims current, and wakes whom a change concerns.

use std::sync::Arc;

use super::{Fleet, Priority, Standing, Stock};
use crate::api::keys::label;
use crate::api::{Key, Kind, Meta, Revision, Sandbox, SandboxClaim, SandboxSet, SandboxTemplate};

impl Fleet {
    pub fn stock(&self, set: &SandboxSet) -> &Stock {
        self.stocks.get(&set.metadata.namespace, &set.metadata.uid)
    }

    /// Refill moves up as stock runs out, but never ahead of the claims that it is for.
    pub fn refill_priority(stock: &Stock) -> Priority {
        if stock.is_low() { Priority::InUse } else { Priority::Refill }
    }

    pub fn sandbox_priority(&self, sandbox: &Sandbox) -> Priority {
        match sandbox.pool() {
            Some(pool) => Self::refill_priority(self.stocks.get(&sandbox.metadata.namespace, &pool.uid)),
            None if sandbox.is_preparing() => Priority::Claim,
            None => Priority::InUse,
        }
    }

    pub(super) fn member_changed(&mut self, old: Option<&Sandbox>, new: Option<&Sandbox>) {
        self.holdings.sandbox_changed(old, new);
        let arrived = self.stocks.sandbox_changed(old, new);
        let uid = |sandbox: Option<&Sandbox>| sandbox.and_then(Sandbox::pool).map(|pool| pool.uid.clone());
        if let Some(old) = old.filter(|_| uid(old) != uid(new)) {
            self.wake_pool_of(&old.metadata);
        }
        if let Some(pool) = new.and_then(|new| self.wake_pool_of(&new.metadata)).filter(|_| arrived) {
            self.serve_line(&pool);
        }
        let prepared = [new, old].into_iter().flatten().find(|sandbox| sandbox.is_preparing());
        if let Some(claim) = prepared.and_then(|it| Some(it.key().sibling(it.metadata.labels.get(label::CLAIM_NAME)?)))
        {
            self.wake(Kind::Claim, claim, Priority::Claim);
        }
    }

    /// For what the pool or a waiting claim must know although the Sandbox itself is unchanged.
    pub(super) fn member_touched(&mut self, key: &Key) {
        let member = self.sandboxes.get(key).cloned();
        if let Some(pool) = member.and_then(|member| self.wake_pool_of(&member.metadata)) {
            self.serve_line(&pool);
        }
    }

    pub(super) fn set_changed(&mut self, old: Option<&SandboxSet>, new: Option<&SandboxSet>) {
        let Some(key) = new.or(old).map(SandboxSet::key) else { return };
        self.stocks.set_changed(old, new);
        let life = |set: Option<&SandboxSet>| set.map(|set| (set.metadata.uid.clone(), set.metadata.is_deleting()));
        let has_new_template =
            old.zip(new).is_some_and(|(SandboxSet { spec: old, .. }, SandboxSet { spec: new, .. })| {
                old.template != new.template || old.template_ref != new.template_ref
            });
        if life(old) != life(new) || has_new_template {
            self.wake_line(&key);
        }
        self.wake(Kind::Set, key, Priority::Refill);
    }

    pub(super) fn template_changed(&mut self, template: &SandboxTemplate) {
        let Meta { name, namespace, .. } = &template.metadata;
        let uses = |set: &&Arc<SandboxSet>| {
            let referred = set.spec.template_ref.as_ref().map(|to| &to.name);
            [referred, set.status.current_revision.as_ref()].into_iter().flatten().any(|used| **used == **name)
        };
        let sets: Vec<_> = self.sets.within(namespace).filter(uses).map(|set| set.key()).collect();
        for set in sets {
            self.wake_line(&set);
            self.wake(Kind::Set, set, Priority::Refill);
        }
    }

    pub(super) fn claim_changed(&mut self, old: Option<&SandboxClaim>, new: Option<&SandboxClaim>) {
        let Some(key) = new.or(old).map(SandboxClaim::key) else { return };
        self.holdings.claim_changed(old, new);
        let unfinished = new.is_some_and(|claim| !claim.is_completed());
        self.wake(Kind::Claim, key, if unfinished { Priority::Claim } else { Priority::Background });
        // Stock that was meant for this claim may be the next one's now.
        if let Some(pool) = self.lines.claim_changed(old, new) {
            self.serve_line(&pool);
        }
    }

    fn wake_pool_of(&mut self, member: &Meta) -> Option<Key> {
        let owner = member.controller(Kind::Set)?;
        let priority = Self::refill_priority(self.stocks.get(&member.namespace, &owner.uid));
        let pool = member.key().sibling(&owner.name);
        self.wake(Kind::Set, pool.clone(), priority);
        Some(pool)
    }

    /// For a change that may help or end any claim, stock or no stock: one that creates needs only a template.
    fn wake_line(&mut self, pool: &Key) {
        for claim in self.lines.waiting_for(pool).map(|name| pool.sibling(name)).collect::<Vec<_>>() {
            self.wake(Kind::Claim, claim, Priority::Claim);
        }
    }

    /// Wakes only as many claims, oldest first, as the stock can serve.
    fn serve_line(&mut self, pool: &Key) {
        let Some(set) = self.sets.get(pool).filter(|_| !self.lines.is_empty()) else { return };
        let mut stock = self.stock(set).count(&Standing::AVAILABLE);
        // A claim that changes its Pod cannot use a member that only refers to an old or lost template.
        let newest = set.status.update_revision.as_ref().map(Revision::as_str);
        let suits_all = set.spec.template.is_some()
            || (self.resolve(pool, None, set.spec.template_ref.as_deref()).is_ok()
                && self.stock(set).lots.iter().all(|lot| Some(&*lot.revision) == newest));
        let mut served = Vec::new();
        for claim in self.lines.waiting_for(pool).filter_map(|name| self.claims.named(&pool.namespace, name)) {
            if stock == 0 {
                break;
            }
            let has = self.held_by(claim).count() + self.losses(claim).delivered;
            if suits_all {
                stock = stock.saturating_sub(claim.replicas().saturating_sub(has.max(claim.claimed())));
            }
            served.push(claim.key());
        }
        served.into_iter().for_each(|claim| self.wake(Kind::Claim, claim, Priority::Claim));
    }
}
