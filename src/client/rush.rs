//! Lets a rush of claims have the API server to itself.
//!
//! Priorities order only the requests that queue here. Refill that is already on its way competes with claims inside
//! the API server, and every claim sets off three times its own writes.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::lock;

/// Claims that follow one another more closely than this are one rush.
const GAP: Duration = Duration::from_millis(10);
/// A longer rush is steady load, and other work goes on beside it.
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
struct State {
    requests: isize,
    /// When the rush began, and when its latest request ended.
    span: Option<(Instant, Instant)>,
}

impl State {
    fn began(&self, now: Instant) -> Option<Instant> {
        self.span.filter(|(_, last)| self.requests > 0 || now < *last + GAP).map(|(began, _)| began)
    }

    /// The start of the rush that others must wait for.
    fn current(&self, now: Instant) -> Option<Instant> {
        self.began(now).filter(|began| now < *began + LONGEST)
    }

    fn count(&mut self, change: isize, now: Instant) {
        self.span = Some((self.began(now).unwrap_or(now), now));
        self.requests += change;
    }
}

#[derive(Default)]
pub(super) struct Rush {
    state: Mutex<State>,
    /// Of all who wait, only the first looks at the clock.
    line: tokio::sync::Mutex<()>,
}

/// A claim's write that is under way.
pub(super) struct Urgent<'a>(&'a Rush);

impl Rush {
    pub fn join(&self) -> Urgent<'_> {
        lock(&self.state).count(1, Instant::now());
        Urgent(self)
    }

    /// Waits for the end of the present rush. Returns whether there was one.
    pub async fn give_way(&self) -> bool {
        let current = || lock(&self.state).current(Instant::now());
        let Some(rush) = current() else { return false };
        let _first = self.line.lock().await;
        while current() == Some(rush) {
            sleep(GAP).await;
        }
        true
    }
}

impl Drop for Urgent<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).count(-1, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rush_bridges_short_gaps_and_ends_with_a_long_one_or_as_steady_load() {
        let (mut state, start) = (State::default(), Instant::now());
        assert_eq!(state.current(start), None);
        state.count(1, start);
        state.count(-1, start + GAP * 2);
        assert_eq!([2, 3].map(|gaps| state.current(start + GAP * gaps)), [Some(start), None]);

        state.count(1, start + GAP * 5 / 2);
        assert_eq!([LONGEST / 2, LONGEST].map(|after| state.current(start + after)), [Some(start), None]);
        state.count(-1, start + LONGEST);
        let next = start + LONGEST + GAP;
        state.count(1, next);
        assert_eq!(state.current(next), Some(next));
    }
}
