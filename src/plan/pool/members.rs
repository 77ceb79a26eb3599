//! One pool's members as a plan sees them: up to date, or of an old revision.

use super::revision::Current;
use crate::api::{Sandbox, SandboxSet};
use crate::fleet::{Fleet, Lot, Standing, Stock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Current,
    Old,
    Any,
}

pub struct Members<'a> {
    pub fleet: &'a Fleet,
    pub set: &'a SandboxSet,
    pub stock: &'a Stock,
    current: Option<&'a Current>,
}

impl<'a> Members<'a> {
    /// Without `current`, the revision in the status counts as the newest.
    pub fn new(fleet: &'a Fleet, set: &'a SandboxSet, current: Option<&'a Current>) -> Self {
        Self { fleet, set, stock: fleet.stock(set), current }
    }

    pub fn count(&self, age: Age, standings: &[Standing]) -> usize {
        self.lots(age).map(|lot| lot.count(standings)).sum()
    }

    /// In the order of `standings`, and within each the oldest first.
    pub fn iter(&self, age: Age, standings: &'static [Standing]) -> impl Iterator<Item = &'a Sandbox> {
        let names = standings.iter().flat_map(move |standing| self.lots(age).flat_map(|lot| lot.names(*standing)));
        names.filter_map(|name| self.fleet.sandboxes.named(&self.set.metadata.namespace, name)).map(|it| &**it)
    }

    fn lots(&self, age: Age) -> impl Iterator<Item = &'a Lot> {
        let is_current = |lot: &Lot| match self.current {
            Some(current) => current.covers(&lot.revision, lot.extras),
            None => self.set.status.update_revision.as_ref().is_some_and(|stored| *stored.as_str() == *lot.revision),
        };
        self.stock.lots.iter().filter(move |lot| age == Age::Any || is_current(lot) == (age == Age::Current))
    }
}
