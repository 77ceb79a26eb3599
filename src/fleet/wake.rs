//! Whose plan a change has outdated, and how soon that matters.

use super::{Fleet, Priority};
use crate::api::{Key, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wake {
    pub kind: Kind,
    pub key: Key,
    pub priority: Priority,
}

impl Fleet {
    /// The wake-ups since the last call. Whoever changes the fleet must take them, or they pile up.
    pub fn take_wakes(&mut self) -> impl Iterator<Item = Wake> {
        self.wakes.drain(..)
    }

    pub(super) fn wake(&mut self, kind: Kind, key: Key, priority: Priority) {
        self.wakes.push(Wake { kind, key, priority });
    }

    pub(super) fn wake_sandbox(&mut self, key: &Key) {
        if let Some(sandbox) = self.sandboxes.get(key) {
            self.wake(Kind::Sandbox, sandbox.key(), self.sandbox_priority(sandbox));
        }
    }

    pub(super) fn wake_ops_of(&mut self, sandbox: &Key) {
        let selecting = self.selections(&sandbox.namespace).filter(|selection| selection.members.contains(sandbox));
        for op in selecting.map(|selection| selection.op.clone()).collect::<Vec<_>>() {
            self.wake(Kind::Op, op, Priority::InUse);
        }
    }
}
