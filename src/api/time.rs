//! Instants as the API stores them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An instant, to the millisecond. Arithmetic saturates, because users choose the durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// Seconds since 1970.
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// Rounded down, as Kubernetes writes its own times.
    pub fn whole_seconds(self) -> Self {
        Self::from_seconds(self.seconds())
    }

    /// The latest instant that a time stored in whole seconds can stand for. A deadline counted from it is never early.
    pub fn end_of_second(self) -> Self {
        Self::from_seconds(self.seconds() + 1)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl Add<SignedDuration> for Time {
    type Output = Self;

    fn add(self, duration: SignedDuration) -> Self {
        Self((i128::from(self.0) + duration.as_millis()).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

impl Sub for Time {
    type Output = SignedDuration;

    fn sub(self, earlier: Self) -> SignedDuration {
        SignedDuration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<Timestamp>() {
            Ok(timestamp) => Ok(timestamp.into()),
            // People write the last day of 9999 for "never", and jiff's range ends a day before it.
            Err(_) if text.starts_with("9999-12-3") => Ok(Timestamp::MAX.into()),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_millisecond(self.0).unwrap_or(bound).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let refuse = |_| serde::de::Error::custom(format!("{text:?} is not a time such as 2026-01-02T15:04:05Z"));
        text.parse().map_err(refuse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_time_is_a_time() {
        let never: Time = "9999-12-31T23:59:59Z".parse().unwrap();
        assert!(never > "9000-01-01T00:00:00+02:00".parse().unwrap());
        assert!((never + SignedDuration::MAX).to_string().starts_with("9999-12-30"));
    }
}
