//! The members of each pool, sorted so that counting, picking and choosing what to delete never scan it.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use crate::api::keys::{annotation, label};
use crate::api::{Meta, Sandbox, SandboxPhase, SandboxSet, Time, Uid};

/// What a pool can do with a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its first Pod does not run yet.
    Pending,
    /// It has run, and cannot be used now.
    Unready,
    /// Available, and never used.
    Fresh,
    /// Available again after a use.
    Recycled,
    /// Locked, labelled claimed, or on its way back to the pool. It counts, and is otherwise left alone.
    Held,
    /// Locked for a removal that did not follow.
    Abandoned,
    /// It has ended, and does not count.
    Dead,
}

impl Standing {
    pub const AVAILABLE: [Self; 2] = [Self::Fresh, Self::Recycled];
    pub const STARTING: [Self; 2] = [Self::Pending, Self::Unready];
    pub const COUNTED: [Self; 6] =
        [Self::Pending, Self::Unready, Self::Fresh, Self::Recycled, Self::Held, Self::Abandoned];

    fn of(member: &Sandbox) -> Self {
        let Meta { labels, annotations, .. } = &member.metadata;
        let locked = annotations.non_empty(annotation::LOCK).is_some();
        let usable = member.is_ready() && !member.status.pod_info.pod_ip.is_empty() && !member.spec.paused;
        match member.status.phase {
            _ if member.has_ended() => Self::Dead,
            _ if locked && annotations.get(annotation::OWNER) == Some(annotation::OWNER_SCALE_DOWN) => Self::Abandoned,
            _ if locked || labels.is_true(label::CLAIMED) || labels.contains(label::UPGRADE_LOCK) => Self::Held,
            Some(SandboxPhase::Recycling) => Self::Held,
            None | Some(SandboxPhase::Pending) => Self::Pending,
            Some(SandboxPhase::Running) if usable && member.undecodable.is_none() => {
                if member.status.recycled_count > 0 { Self::Recycled } else { Self::Fresh }
            }
            _ => Self::Unready,
        }
    }
}

/// A fingerprint of what a pool passes on besides its template, which revisions of the legacy kind do not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extras(u64);

impl Extras {
    fn of(fields: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(fields))
    }

    pub fn of_set(SandboxSet { spec, .. }: &SandboxSet) -> Self {
        Self::of((
            &spec.volume_claim_templates,
            &spec.runtimes,
            &spec.persistent_contents,
            spec.pause_strategy.as_ref(),
        ))
    }

    pub fn of_member(Sandbox { spec, .. }: &Sandbox) -> Self {
        let pause_strategy = spec.pause_strategy.as_deref();
        Self::of((&spec.volume_claim_templates, &spec.runtimes, &spec.persistent_contents, pause_strategy))
    }
}

/// The most often recycled first, then the oldest.
type Place = (i32, Time, Arc<str>);

/// The members of one revision.
#[derive(Clone, Debug)]
pub struct Lot {
    pub revision: Box<str>,
    pub extras: Extras,
    shelves: [BTreeSet<Place>; 7],
}

impl Lot {
    pub fn count(&self, standings: &[Standing]) -> usize {
        standings.iter().map(|standing| self.shelves[*standing as usize].len()).sum()
    }

    pub fn names(&self, standing: Standing) -> impl Iterator<Item = &Arc<str>> {
        self.shelves[standing as usize].iter().map(|(_, _, name)| name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stock {
    /// One at rest, and two during a rollout.
    pub lots: Vec<Lot>,
    /// How many members we have seen become available.
    pub started: u64,
    /// `None` while the SandboxSet is not known.
    wanted: Option<usize>,
}

impl Stock {
    pub fn count(&self, standings: &[Standing]) -> usize {
        self.lots.iter().map(|lot| lot.count(standings)).sum()
    }

    /// Whether claims are about to find it empty.
    pub fn is_low(&self) -> bool {
        self.count(&Standing::AVAILABLE).saturating_mul(4) < self.wanted.unwrap_or(0)
    }
}

/// Where a Sandbox is in the index.
#[derive(PartialEq)]
struct Entry<'a> {
    pool: PoolId,
    revision: &'a str,
    extras: Extras,
    standing: Standing,
    place: Place,
}

impl<'a> Entry<'a> {
    fn of(member: &'a Sandbox) -> Option<Self> {
        let (meta, owner) = (&member.metadata, member.pool().filter(|_| !member.metadata.is_deleting())?);
        let standing = Standing::of(member);
        let uses = if standing == Standing::Recycled { member.status.recycled_count } else { 0 };
        Some(Self {
            pool: (meta.namespace.clone(), owner.uid.clone()),
            revision: meta.labels.get(label::TEMPLATE_HASH).unwrap_or_default(),
            extras: Extras::of_member(member),
            standing,
            place: (-uses, meta.created(), meta.name.clone()),
        })
    }

    fn is_in(&self, lot: &Lot) -> bool {
        *lot.revision == *self.revision && lot.extras == self.extras
    }

    fn is_available(&self) -> bool {
        Standing::AVAILABLE.contains(&self.standing)
    }
}

/// With the namespace, because anybody can write any UID into an owner reference.
type PoolId = (Arc<str>, Uid);

#[derive(Clone, Debug, Default)]
pub(super) struct Stocks(HashMap<PoolId, Stock>);

impl Stocks {
    pub fn get(&self, namespace: &Arc<str>, set: &Uid) -> &Stock {
        static EMPTY: Stock = Stock { lots: Vec::new(), started: 0, wanted: None };
        self.0.get(&(namespace.clone(), set.clone())).unwrap_or(&EMPTY)
    }

    /// Returns whether the Sandbox has just become available.
    pub fn sandbox_changed(&mut self, old: Option<&Sandbox>, new: Option<&Sandbox>) -> bool {
        let (old, new) = (old.and_then(Entry::of), new.and_then(Entry::of));
        if old == new {
            return false;
        }
        let arrived = new.as_ref().is_some_and(Entry::is_available) && !old.as_ref().is_some_and(Entry::is_available);
        if let Some(old) = old {
            self.change(old.pool.clone(), |stock| {
                for lot in stock.lots.iter_mut().filter(|lot| old.is_in(lot)) {
                    lot.shelves[old.standing as usize].remove(&old.place);
                }
                stock.lots.retain(|lot| lot.shelves.iter().any(|shelf| !shelf.is_empty()));
            });
        }
        if let Some(new) = new {
            self.change(new.pool.clone(), |stock| {
                let index = stock.lots.iter().position(|lot| new.is_in(lot)).unwrap_or_else(|| {
                    stock.lots.push(Lot { revision: new.revision.into(), extras: new.extras, shelves: <_>::default() });
                    stock.lots.len() - 1
                });
                stock.lots[index].shelves[new.standing as usize].insert(new.place);
                stock.started += u64::from(arrived);
            });
        }
        arrived
    }

    pub fn set_changed(&mut self, old: Option<&SandboxSet>, new: Option<&SandboxSet>) {
        let id = |set: &SandboxSet| (set.metadata.namespace.clone(), set.metadata.uid.clone());
        if let Some(old) = old.filter(|old| Some(id(old)) != new.map(id)) {
            self.change(id(old), |stock| stock.wanted = None);
        }
        if let Some(new) = new {
            self.change(id(new), |stock| stock.wanted = Some(new.replicas()));
        }
    }

    fn change(&mut self, pool: PoolId, change: impl FnOnce(&mut Stock)) {
        let stock = self.0.entry(pool.clone()).or_default();
        change(stock);
        if stock.lots.is_empty() && stock.wanted.is_none() {
            self.0.remove(&pool);
        }
    }
}
