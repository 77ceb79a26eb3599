//! What a namespace has told the node to do with images.

use std::collections::HashMap;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// No rule names the image. It runs, but a failure that someone else recorded stays.
    Unspecified,
    Runs,
    PullFails,
    Crashes,
    NeverReady,
}

#[derive(Debug)]
struct Rule {
    text: String,
    fate: Fate,
    lasts: Option<Duration>,
    /// Set by the first Pod to use the image, so that even a short outage is met.
    ends: Option<Instant>,
}

#[derive(Debug, Default)]
pub struct Images(HashMap<String, Rule>);

impl Images {
    /// Replaces the rules, unless one is malformed. Those that stay the same keep their clocks.
    pub fn set(&mut self, rules: &str) -> Result<(), String> {
        let mut next = HashMap::new();
        for text in rules.split([',', ' ', '\n']).filter(|text| !text.is_empty()) {
            let (image, mut rule) = parse(text).ok_or_else(|| {
                format!(
                    "cannot read {text:?}: write IMAGE=fail, crash, unready or ok, or with a time, as in app:2=fail:30s"
                )
            })?;
            rule.ends = self.0.get(image).filter(|old| old.text == text).and_then(|old| old.ends);
            next.insert(image.to_owned(), rule);
        }
        self.0 = next;
        Ok(())
    }

    /// The image's fate now, and when that will change.
    pub fn fate(&mut self, image: &str, now: Instant) -> (Fate, Option<Instant>) {
        let Some(rule) = self.0.get_mut(image) else { return (Fate::Unspecified, None) };
        rule.ends = rule.ends.or_else(|| now.checked_add(rule.lasts?));
        match rule.ends {
            Some(end) if end <= now => (Fate::Runs, None),
            end => (rule.fate, end),
        }
    }
}

fn parse(text: &str) -> Option<(&str, Rule)> {
    let (image, verdict) = text.split_once('=')?;
    let (word, lasts) = match verdict.split_once(':') {
        Some((word, time)) => (word, Some(time.parse::<jiff::SignedDuration>().ok()?.try_into().ok()?)),
        None => (verdict, None),
    };
    let fate = match word {
        "ok" => Fate::Runs,
        "fail" => Fate::PullFails,
        "crash" => Fate::Crashes,
        "unready" => Fate::NeverReady,
        _ => return None,
    };
    Some((image, Rule { text: text.to_owned(), fate, lasts, ends: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_runs_from_the_first_pull_and_survives_other_edits() {
        let (mut images, start) = (Images::default(), Instant::now());
        let end = start + Duration::from_secs(30);
        images.set("app:2=fail:30s").unwrap();
        assert_eq!(images.fate("app:2", start), (Fate::PullFails, Some(end)));
        images.set("app:2=fail:30s, app:3=crash").unwrap();
        assert_eq!(images.fate("app:2", end), (Fate::Runs, None));
        assert_eq!(images.fate("app:3", end), (Fate::Crashes, None));
        assert_eq!(images.fate("app:1", end), (Fate::Unspecified, None));
    }

    #[test]
    fn a_malformed_rule_changes_nothing() {
        let mut images = Images::default();
        images.set("app:2=fail").unwrap();
        for bad in ["app:2", "app:2=break", "app:2=fail:soon", "app:2=fail:-1s"] {
            assert!(images.set(bad).unwrap_err().contains(bad));
        }
        assert_eq!(images.fate("app:2", Instant::now()).0, Fate::PullFails);
    }
}
