//! Slows down a pool whose members die as fast as it makes them.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::members::{Age, Members};
use crate::api::{Time, Uid};
use crate::fleet::Standing;

/// An older member's death says nothing about the template.
const YOUNG: SignedDuration = SignedDuration::from_mins(2);
const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(500);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// Deaths further apart than this are unrelated.
const FORGET_AFTER: SignedDuration = SignedDuration::from_mins(10);
const MOST_READ: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backoff {
    pub retry_at: Time,
    /// Rounds in a row in which no more members started than died.
    rounds: u32,
    deaths_in_round: u64,
    started_before_round: u64,
    /// Why the latest died, and how many members had started by then.
    last_death: Option<(String, u64)>,
    /// The dead that are counted and not yet deleted.
    counted: BTreeSet<Uid>,
}

impl Backoff {
    pub fn observe(&mut self, members: &Members<'_>, now: Time) {
        let (counted, started) = (std::mem::take(&mut self.counted), members.stock.started);
        let dead = members.iter(Age::Current, &[Standing::Dead]).take(MOST_READ);
        for member in dead.filter(|member| now - member.metadata.created() < YOUNG) {
            self.counted.insert(member.metadata.uid.clone());
            if counted.contains(&member.metadata.uid) {
                continue;
            }
            if now >= self.retry_at {
                let healthy = started.saturating_sub(self.started_before_round) > self.deaths_in_round;
                let unrelated = healthy || now - self.retry_at > FORGET_AFTER;
                self.rounds = if unrelated { 0 } else { self.rounds.saturating_add(1) };
                self.retry_at = now + LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.rounds.min(10)));
                (self.deaths_in_round, self.started_before_round) = (0, started);
            }
            self.deaths_in_round += 1;
            let cause = if member.status.message.is_empty() { "its Pod ended" } else { &member.status.message };
            self.last_death = Some((cause.to_owned(), started));
        }
    }

    /// Why the latest member died, unless another has started since.
    pub fn cause(&self, members: &Members<'_>) -> Option<&str> {
        self.last_death.as_ref().filter(|(_, started)| *started == members.stock.started).map(|(cause, _)| &**cause)
    }
}
