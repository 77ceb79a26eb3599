//! Labels, annotations and other small maps of text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A sorted map of text, packed into two allocations.
///
/// A fleet holds four of these for each Sandbox. As `BTreeMap`s they would be most of its memory.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StringMap {
    text: Box<str>,
    /// Where each entry's key and value end in `text`.
    ends: Box<[(u32, u32)]>,
}

impl StringMap {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.ends.iter().scan(0, |start, &(key, value)| {
            let (key, value) = (key as usize, value as usize);
            let entry = (&self.text[*start..key], &self.text[key..value]);
            *start = value;
            Some(entry)
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    /// The value, unless it is absent or empty.
    pub fn non_empty(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.is_empty())
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn insert(&mut self, key: &str, value: &str) {
        self.merge([(key, value)]);
    }

    /// Adds the entries, which win over those already here.
    pub fn merge<'a>(&mut self, entries: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let mut all: Vec<_> = self.iter().collect();
        for entry in entries {
            all.push(entry);
        }
        *self = all.into_iter().collect();
    }

    pub fn remove(&mut self, key: &str) {
        self.retain(|candidate| candidate != key);
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        *self = self.iter().filter(|(key, _)| keep(key)).collect();
    }
}

/// Of two entries with one key, the later wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for StringMap {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        entries.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        let mut text = String::with_capacity(entries.iter().map(|(k, v)| k.as_ref().len() + v.as_ref().len()).sum());
        let mut push = |part: &str| {
            text.push_str(part);
            // Every input is bounded far below 4 GiB.
            text.len() as u32
        };
        let ends = entries.iter().map(|(key, value)| (push(key.as_ref()), push(value.as_ref()))).collect();
        Self { text: text.into(), ends }
    }
}

impl fmt::Debug for StringMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Entries;

/// Like Go's decoder, reads `null` as an empty map or an empty value.
impl<'de> Visitor<'de> for Entries {
    type Value = StringMap;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_unit<E>(self) -> Result<StringMap, E> {
        Ok(StringMap::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<StringMap, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Text<'de>, Option<Text<'de>>>()? {
            entries.push((key.0, value.map_or(Cow::Borrowed(""), |value| value.0)));
        }
        Ok(entries.into_iter().collect())
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_sorted_and_the_last_write_wins() {
        let mut map: StringMap = serde_json::from_str(r#"{"b":"é\n","a":null,"c":"3"}"#).unwrap();
        map.insert("c", "4");
        map.remove("missing");
        assert_eq!(serde_json::to_string(&map).unwrap(), r#"{"a":"","b":"é\n","c":"4"}"#);
        assert_eq!((map.get("a"), map.non_empty("a"), map.get("d")), (Some(""), None, None));
    }
}
