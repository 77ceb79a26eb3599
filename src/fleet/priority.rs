//! The order in which waiting work is served.

use std::collections::VecDeque;

/// Who waits for the work, most urgent first. It orders both passes and requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Priority {
    Claim,
    /// Ops, and Sandboxes that somebody uses.
    InUse,
    Refill,
    /// Events, and a new leader's first pass over old objects.
    Background,
}

/// How often a lane may be passed over before it gets a turn, so that nothing starves.
const PATIENCE: u32 = 32;

/// A queue for each priority, each first in, first out.
#[derive(Debug)]
pub struct Lanes<T>([(VecDeque<T>, u32); 4]);

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| (VecDeque::new(), 0)))
    }
}

impl<T> Lanes<T> {
    pub fn push(&mut self, priority: Priority, item: T) {
        self.0[priority as usize].0.push_back(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        let overdue = self.0.iter().position(|(lane, passed)| !lane.is_empty() && *passed >= PATIENCE);
        let chosen = overdue.or_else(|| self.0.iter().position(|(lane, _)| !lane.is_empty()))?;
        for (index, (lane, passed)) in self.0.iter_mut().enumerate() {
            *passed = if index == chosen || lane.is_empty() { 0 } else { *passed + 1 };
        }
        self.0[chosen].0.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgent_work_goes_first_and_nothing_starves() {
        let mut lanes = Lanes::default();
        lanes.push(Priority::Background, "event");
        (0..100).for_each(|_| lanes.push(Priority::Claim, "claim"));
        let served: Vec<_> = std::iter::from_fn(|| lanes.pop()).collect();
        assert_eq!((served.len(), served.iter().position(|item| *item == "event")), (101, Some(PATIENCE as usize)));
    }
}
