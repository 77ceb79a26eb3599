//! The objects of one kind that wait for a pass. Each waits once, and none is handed out twice at a time.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::api::Key;
use crate::client::lock;
use crate::fleet::{Lanes, Priority};
use crate::metrics::{Controller, Metrics};

/// Timers count on a monotonic clock and deadlines on the wall's, so a long one is looked at again in between.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

enum Slot {
    Queued { priority: Priority, since: Instant },
    Running { again: Option<Priority> },
}

#[derive(Default)]
struct State {
    slots: HashMap<Key, Slot>,
    /// A key that moved up stays in its old lane too, and is passed over there.
    lanes: Lanes<Key>,
    timers: BTreeSet<(Instant, Key, Priority)>,
    timer_of: HashMap<Key, (Instant, Priority)>,
}

pub(super) struct Queue {
    state: Mutex<State>,
    changed: Notify,
    metrics: Arc<Metrics>,
    controller: Controller,
}

impl Queue {
    pub fn new(metrics: Arc<Metrics>, controller: Controller) -> Self {
        Self { state: Mutex::default(), changed: Notify::new(), metrics, controller }
    }

    pub fn add(&self, key: Key, priority: Priority) {
        self.add_to(&mut lock(&self.state), key, priority);
    }

    /// Waits for the next key, which is the caller's until [`Self::done`].
    pub async fn next(&self) -> Key {
        loop {
            let next_timer = match self.pop() {
                Ok(key) => return key,
                Err(next_timer) => next_timer,
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(next_timer.unwrap_or_else(|| Instant::now() + LONGEST_SLEEP)) => {}
            }
        }
    }

    /// Records that a key's pass has seen all that woke it so far, so that no second pass follows for that.
    pub fn caught_up(&self, key: &Key) {
        if let Some(Slot::Running { again }) = lock(&self.state).slots.get_mut(key) {
            *again = None;
        }
    }

    /// Ends a key's pass, and replaces its timer.
    pub fn done(&self, key: Key, wake: Option<(Duration, Priority)>) {
        let state = &mut *lock(&self.state);
        if let Some((at, priority)) = state.timer_of.remove(&key) {
            state.timers.remove(&(at, key.clone(), priority));
        }
        if let Some((after, priority)) = wake {
            let at = Instant::now() + after.min(LONGEST_SLEEP);
            state.timer_of.insert(key.clone(), (at, priority));
            state.timers.insert((at, key.clone(), priority));
            self.changed.notify_one();
        }
        if let Some(Slot::Running { again: Some(priority) }) = state.slots.remove(&key) {
            self.add_to(state, key, priority);
        }
    }

    fn add_to(&self, state: &mut State, key: Key, priority: Priority) {
        match state.slots.entry(key.clone()) {
            Entry::Vacant(slot) => {
                slot.insert(Slot::Queued { priority, since: Instant::now() });
                self.metrics.controller(self.controller).queued();
            }
            Entry::Occupied(slot) => match slot.into_mut() {
                Slot::Running { again } => return *again = Some(again.map_or(priority, |other| other.min(priority))),
                Slot::Queued { priority: held, .. } if priority < *held => *held = priority,
                Slot::Queued { .. } => return,
            },
        }
        state.lanes.push(priority, key);
        self.changed.notify_one();
    }

    /// The next key, or else when the next timer fires.
    fn pop(&self) -> Result<Key, Option<Instant>> {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        while let Some((_, key, priority)) = state.timers.first().filter(|(at, ..)| *at <= now).cloned() {
            state.timers.pop_first();
            state.timer_of.remove(&key);
            self.add_to(state, key, priority);
        }
        while let Some(key) = state.lanes.pop() {
            if let Some(slot) = state.slots.get_mut(&key)
                && let Slot::Queued { since, .. } = *slot
            {
                *slot = Slot::Running { again: None };
                self.metrics.controller(self.controller).dequeued(now - since);
                return Ok(key);
            }
        }
        // A new leader queues every object once.
        state.slots.shrink_to(1024);
        Err(state.timers.first().map(|(at, ..)| *at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.pop().ok()).map(|key| key.name.to_string()).collect()
    }

    #[test]
    fn a_key_waits_once_moves_up_and_never_runs_twice_at_a_time() {
        let queue = Queue::new(Arc::default(), Controller::Claim);
        let key = |name| Key::new("default", name);
        for (name, priority) in [("old", Priority::Background), ("new", Priority::Background), ("new", Priority::Claim)]
        {
            queue.add(key(name), priority);
        }
        assert_eq!(drain(&queue), ["new", "old"]);

        queue.add(key("new"), Priority::Claim);
        assert!(drain(&queue).is_empty());
        queue.done(key("new"), None);
        queue.done(key("old"), Some((Duration::ZERO, Priority::Refill)));
        assert_eq!(drain(&queue), ["new", "old"]);

        queue.add(key("new"), Priority::Claim);
        queue.caught_up(&key("new"));
        queue.done(key("new"), None);
        assert!(drain(&queue).is_empty());
    }
}
