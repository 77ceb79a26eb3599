//! Spreads out writes that nobody waits for.

use jiff::SignedDuration;

use crate::api::Time;

/// One write in `SECONDS`, and up to `BURST` at once after a quiet time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ration<const SECONDS: i64, const BURST: i32> {
    /// When the writes so far would have ended, at one for each interval.
    paid_until: Time,
}

impl<const SECONDS: i64, const BURST: i32> Ration<SECONDS, BURST> {
    const INTERVAL: SignedDuration = SignedDuration::from_secs(SECONDS);

    /// When the next write may be made.
    pub fn due(&self) -> Time {
        self.paid_until + Self::INTERVAL * (1 - BURST)
    }

    pub fn spend(&mut self, now: Time) {
        self.paid_until = (self.paid_until.max(now) + Self::INTERVAL).min(now + Self::INTERVAL * BURST);
    }

    /// Spends one if there is one.
    pub fn allows(&mut self, now: Time) -> bool {
        (self.due() <= now).then(|| self.spend(now)).is_some()
    }
}

/// A pool's Events about its members. One for each would be a fifth of the writes that fill it, and Kubernetes' own
/// controllers stop at the same number.
pub type EventRation = Ration<60, 25>;
