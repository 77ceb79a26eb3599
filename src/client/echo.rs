//! Each of our writes comes back twice, as its reply and as a watch event. The second is not decoded again.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::lock;
use crate::api::Kind;
use crate::fleet::Item;

const REMEMBERED: usize = 32;
const LARGEST: usize = 32 << 10;

/// The latest objects that were decoded, each with its text.
#[derive(Default)]
pub(super) struct Echoes(Mutex<VecDeque<(Box<str>, Item)>>);

impl Echoes {
    /// The object that had exactly this text.
    pub fn recall(&self, kind: Kind, json: &str) -> Option<Item> {
        let mut latest = lock(&self.0);
        let found = latest.iter().position(|(text, item)| **text == *json && item.kind() == kind)?;
        latest.remove(found).map(|(_, item)| item)
    }

    pub fn remember(&self, json: &str, item: &Item) {
        if json.len() <= LARGEST {
            let mut latest = lock(&self.0);
            latest.truncate(REMEMBERED - 1);
            latest.push_front((json.into(), item.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_text_of_the_same_kind_is_recalled_and_only_the_latest_are_kept() {
        let echoes = Echoes::default();
        let text = |n: usize| format!(r#"{{"metadata":{{"resourceVersion":"{n}"}}}}"#);
        for n in 0..=REMEMBERED {
            echoes.remember(&text(n), &Item::decode(Kind::Pod, &text(n)).unwrap().unwrap());
        }
        let recall = |kind, n| echoes.recall(kind, &text(n)).map(|item| item.meta().version.0);
        assert_eq!([recall(Kind::Pod, 0), recall(Kind::Sandbox, 1), recall(Kind::Pod, 1)], [None, None, Some(1)]);
    }
}
