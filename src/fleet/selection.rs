//! Which Sandboxes each op must look at, so that its pass never scans a namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Store;
use super::store::within;
use crate::api::keys::{annotation, label};
use crate::api::{Key, Op, Sandbox, Uid};
use crate::kubernetes::Selector;

#[derive(Clone, Debug)]
pub struct Selection {
    pub op: Key,
    pub uid: Uid,
    /// `None` when the op's selector is invalid.
    pub selector: Option<Selector>,
    /// Those that the selector matches, and those that carry a mark of the op whatever their labels are now.
    pub members: BTreeSet<Key>,
    active: bool,
}

impl Selection {
    /// A pool's members are the pool's to replace.
    pub fn selects(&self, sandbox: &Sandbox) -> bool {
        sandbox.pool().is_none() && self.selector.as_ref().is_some_and(|by| by.matches(&sandbox.metadata.labels))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.selector.as_ref().zip(other.selector.as_ref()).is_some_and(|(ours, theirs)| ours.overlap(theirs).is_some())
    }

    fn marks(&self, sandbox: &Sandbox) -> bool {
        let (labels, annotations) = (&sandbox.metadata.labels, &sandbox.metadata.annotations);
        labels.get(label::UPDATE_OPS) == Some(&self.op.name)
            || labels.get(label::UPGRADE_LOCK) == Some(self.uid.as_str())
            || annotations.get(annotation::UPGRADE_RECORD).is_some_and(|record| record.contains(self.uid.as_str()))
    }

    fn includes(&self, sandbox: &Sandbox) -> bool {
        self.selects(sandbox) || self.marks(sandbox)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Selections(BTreeMap<Key, Selection>);

impl Selections {
    pub fn get(&self, op: &Key) -> Option<&Selection> {
        self.0.get(op)
    }

    pub fn within<'a>(&'a self, namespace: &Arc<str>) -> impl Iterator<Item = &'a Selection> + use<'a> {
        within(&self.0, namespace)
    }

    /// Returns the ops that held the Sandbox before or hold it now.
    pub fn sandbox_changed(&mut self, key: &Key, new: Option<&Sandbox>) -> Vec<Key> {
        let selections = self.0.range_mut(key.sibling("")..).take_while(|(op, _)| op.namespace == key.namespace);
        let mut affected = Vec::new();
        for (op, selection) in selections {
            if new.is_some_and(|sandbox| selection.includes(sandbox)) {
                selection.members.insert(key.clone());
            } else if !selection.members.remove(key) {
                continue;
            }
            affected.push(op.clone());
        }
        affected
    }

    /// Returns the Sandboxes that carry a mark of an op that has just ended or gone.
    pub fn op_changed(&mut self, key: &Key, new: Option<&Op>, sandboxes: &Store<Sandbox>) -> Vec<Key> {
        let wanted = new.filter(|op| op.is_active() || op.metadata.is_deleting()).map(|op| Selection {
            op: key.clone(),
            uid: op.metadata.uid.clone(),
            selector: op.spec.selector.as_ref().and_then(|selector| selector.compile().ok()),
            members: BTreeSet::new(),
            active: op.is_active(),
        });
        let identity = |of: &Selection| (of.uid.clone(), of.selector.clone(), of.active);
        if self.0.get(key).map(identity) == wanted.as_ref().map(identity) {
            return Vec::new();
        }
        let old = self.0.remove(key);
        if let Some(mut selection) = wanted {
            let members = sandboxes.within(&key.namespace).filter(|sandbox| selection.includes(sandbox));
            selection.members = members.map(|sandbox| sandbox.key()).collect();
            self.0.insert(key.clone(), selection);
        }
        let Some(old) = old else { return Vec::new() };
        old.members.iter().filter(|key| sandboxes.get(key).is_some_and(|held| old.marks(held))).cloned().collect()
    }
}
