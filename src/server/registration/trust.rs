//! Which CAs a configuration's trust bundle should hold.
//!
//! Replicas learn of a new CA at different times, so each only adds what it needs, and the rest goes after a long calm.

use std::time::{Duration, Instant};

/// A kubelet takes up to about two minutes to refresh a mounted Secret.
pub const RETIRE_AFTER: Duration = Duration::from_secs(600);
/// CAs kept besides the required ones. A bundle lists the newest first, so the oldest are dropped.
const MOST_KEPT: usize = 4;

pub struct Trust<Ca> {
    /// The last bundle that we found fit or asked for, and since when it has stood.
    accepted: Option<(Vec<Ca>, Instant)>,
}

impl<Ca: Clone + PartialEq> Trust<Ca> {
    pub fn new() -> Self {
        Self { accepted: None }
    }

    /// The bundle that should stand where `found` does.
    pub fn bundle(&mut self, found: &[Ca], required: &[Ca], now: Instant) -> Vec<Ca> {
        if required.iter().all(|ca| found.contains(ca)) {
            let since = self.accepted.take().filter(|(bundle, _)| bundle == found).map_or(now, |(_, since)| since);
            self.accepted = Some((found.to_vec(), since));
            let retire = now - since >= RETIRE_AFTER;
            return found.iter().filter(|ca| !retire || required.contains(ca)).cloned().collect();
        }
        let kept = match &self.accepted {
            // Nothing of what we knew is left: it was blanked or overwritten, not extended by another replica.
            Some((accepted, _)) if !accepted.iter().any(|ca| found.contains(ca)) => accepted,
            _ => found,
        };
        let kept = kept.iter().filter(|ca| !required.contains(ca)).take(MOST_KEPT);
        let mut bundle = Vec::new();
        for ca in required.iter().chain(kept) {
            if !bundle.contains(ca) {
                bundle.push(ca.clone());
            }
        }
        self.accepted = Some((bundle.clone(), now));
        bundle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_are_trusted_together_until_a_long_calm() {
        let (mut ahead, mut behind, start) = (Trust::new(), Trust::new(), Instant::now());
        let both = ahead.bundle(&["old"], &["new"], start);
        assert_eq!(both, ["new", "old"]);
        assert_eq!(behind.bundle(&both, &["old"], start), both);
        assert_eq!(ahead.bundle(&both, &["new"], start), both);
        assert_eq!(ahead.bundle(&both, &["new"], start + RETIRE_AFTER / 2), both);
        assert_eq!(ahead.bundle(&both, &["new"], start + RETIRE_AFTER), ["new"]);
    }

    #[test]
    fn a_blanked_or_overwritten_bundle_is_put_back_as_it_was() {
        let (mut trust, now) = (Trust::new(), Instant::now());
        trust.bundle(&["old"], &["new"], now);
        assert_eq!(trust.bundle(&["stranger"], &["new"], now), ["new", "old"]);
        assert_eq!(trust.bundle(&[], &["new"], now), ["new", "old"]);
    }

    #[test]
    fn replicas_that_need_different_cas_stop_writing() {
        let (mut first, mut second, now) = (Trust::new(), Trust::new(), Instant::now());
        first.bundle(&["old"], &["old"], now);
        second.bundle(&["old"], &["old"], now);

        let bundle = first.bundle(&["old"], &["a"], now);
        let bundle = second.bundle(&bundle, &["b"], now);
        assert_eq!(first.bundle(&bundle, &["a"], now), bundle);
        assert_eq!(second.bundle(&bundle, &["b"], now), bundle);
    }
}
