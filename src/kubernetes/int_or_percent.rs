//! A budget given as a count or as a share of a total.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A whole number, or a percentage such as "20%".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be a whole number or a percentage, such as 10 or \"10%\"")]
pub enum IntOrPercent {
    Int(i64),
    /// Any text, since a stored object may hold one that is no percentage.
    Percent(String),
}

impl IntOrPercent {
    /// The count, with a percentage of `total` rounded up. `None` for text that is no percentage.
    pub fn resolve(&self, total: usize) -> Option<i64> {
        match self {
            Self::Int(count) => Some(*count),
            Self::Percent(text) => {
                let percent: i64 = text.strip_suffix('%')?.parse().ok()?;
                let hundredths = percent.saturating_mul(i64::try_from(total).ok()?);
                Some(hundredths.saturating_add(99).div_euclid(100))
            }
        }
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(count) => count.fmt(f),
            Self::Percent(text) => text.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_rounds_up_and_other_text_resolves_to_nothing() {
        let resolve = |json: &str, total| serde_json::from_str::<IntOrPercent>(json).unwrap().resolve(total);
        assert_eq!(resolve("3", 100), Some(3));
        assert_eq!(resolve(r#""20%""#, 11), Some(3));
        assert_eq!(resolve(r#""20%""#, 10), Some(2));
        assert_eq!(resolve(r#""20%""#, 0), Some(0));
        assert_eq!(resolve(r#""-25%""#, 10), Some(-2));
        for bad in [r#""5""#, r#""%""#, r#""1.5%""#, r#"" 5%""#, r#""ten""#] {
            assert_eq!(resolve(bad, 10), None, "{bad}");
        }
    }
}
