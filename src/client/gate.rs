//! Bounds the requests in flight, and decides who goes next when they queue.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::lock;
use crate::fleet::{Lanes, Priority};

struct State {
    places: usize,
    free: usize,
    /// A moving average of how long a request keeps its place.
    stay: Duration,
    waiting: Lanes<oneshot::Sender<Permit>>,
}

/// What we ask of the API server at present.
pub struct Load {
    pub requests: usize,
    pub latency: Duration,
}

impl Load {
    /// Whether the API server has enough of our work to go on with.
    pub fn is_busy(&self) -> bool {
        self.requests >= 6
    }
}

pub(super) struct Gate(Arc<Mutex<State>>);

/// One request's place. Dropping it lets the next one in.
pub(super) struct Permit {
    gate: Option<Arc<Mutex<State>>>,
    since: Instant,
}

impl Permit {
    fn new(gate: Option<Arc<Mutex<State>>>) -> Self {
        Self { gate, since: Instant::now() }
    }
}

impl Gate {
    pub fn new(places: usize) -> Self {
        let places = places.max(1);
        Self(Arc::new(Mutex::new(State { places, free: places, stay: Duration::ZERO, waiting: Lanes::default() })))
    }

    pub fn load(&self) -> Load {
        let state = lock(&self.0);
        Load { requests: state.places - state.free, latency: state.stay }
    }

    /// The queue is bounded by the passes that can run at once.
    pub async fn enter(&self, priority: Priority) -> Permit {
        let turn = {
            let mut state = lock(&self.0);
            if state.free > 0 {
                state.free -= 1;
                return Permit::new(Some(self.0.clone()));
            }
            let (sender, turn) = oneshot::channel();
            state.waiting.push(priority, sender);
            turn
        };
        turn.await.unwrap_or(Permit::new(None))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(gate) = self.gate.take() else { return };
        let mut state = lock(&gate);
        state.stay = (state.stay * 7 + self.since.elapsed()) / 8;
        while let Some(waiter) = state.waiting.pop() {
            match waiter.send(Permit::new(Some(gate.clone()))) {
                Ok(()) => return,
                // The waiter gave up. Its permit must not come back here while we hold the lock.
                Err(mut unused) => unused.gate = None,
            }
        }
        state.free += 1;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_claim_goes_first_and_a_waiter_that_gave_up_takes_no_place() {
        let gate = Gate::new(1);
        let held = gate.enter(Priority::Refill).now_or_never().unwrap();
        let [mut refill, mut abandoned, mut claim] =
            [Priority::Refill, Priority::Claim, Priority::Claim].map(|priority| gate.enter(priority).boxed());
        assert!([&mut refill, &mut abandoned, &mut claim].into_iter().all(|waiter| waiter.now_or_never().is_none()));
        drop((abandoned, held));

        assert!((&mut refill).now_or_never().is_none());
        drop(claim.now_or_never().unwrap());
        assert!(refill.now_or_never().is_some());
    }
}
