//! The objects of one kind, merged from a watch and from the replies to our own requests.
//!
//! The two arrive in any order. The later version always wins, and a reply never brings back what the watch has
//! already seen deleted, so a plan sees each of our finished writes without waiting for the watch.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::api::{Key, Meta, Object, Spec, Uid, Version};

pub trait View: Clone {
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;
}

impl<S: Spec> View for Object<S> {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A watch event or a page of a list.
    Watch,
    /// The reply to a write or a live read.
    Reply,
}

#[derive(Clone, Debug)]
pub struct Store<T> {
    objects: BTreeMap<Key, Arc<T>>,
    /// The watch has shown everything up to here.
    watched: Version,
    /// Objects that a reply showed to be gone, until the watch agrees.
    gone: HashSet<Uid>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), watched: Version::default(), gone: HashSet::new() }
    }
}

/// The values of one namespace, by name.
pub(super) fn within<'a, V>(
    map: &'a BTreeMap<Key, V>,
    namespace: &Arc<str>,
) -> impl Iterator<Item = &'a V> + use<'a, V> {
    let first = Key { namespace: namespace.clone(), name: Arc::default() };
    let namespace = namespace.clone();
    map.range(first..).take_while(move |(key, _)| key.namespace == namespace).map(|(_, value)| value)
}

impl<T: View> Store<T> {
    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.objects.get(key)
    }

    pub fn named(&self, namespace: &Arc<str>, name: &Arc<str>) -> Option<&Arc<T>> {
        self.get(&Key { namespace: namespace.clone(), name: name.clone() })
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn within<'a>(&'a self, namespace: &Arc<str>) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        within(&self.objects, namespace)
    }

    pub(super) fn is_news(&self, new: &Meta, source: Source) -> bool {
        let overtaken = source == Source::Reply && new.version <= self.watched;
        let is_old = || self.objects.get(&new.key()).is_some_and(|held| held.meta().version >= new.version);
        !(overtaken || is_old() || self.gone.contains(&new.uid))
    }

    /// Returns the version that was replaced and the new one, or `None` when this is no news.
    pub(super) fn put(&mut self, mut new: Arc<T>, source: Source) -> Option<(Option<Arc<T>>, Arc<T>)> {
        let key = self.is_news(new.meta(), source).then(|| new.meta().key())?;
        // The map and the indexes hold the first version's names, so later versions share them.
        if let Some(held) = self.objects.get(&key).map(|held| held.meta()) {
            let meta = Arc::make_mut(&mut new).meta_mut();
            (meta.namespace, meta.name) = (held.namespace.clone(), held.name.clone());
        }
        Some((self.objects.insert(key, new.clone()), new))
    }

    pub(super) fn take(&mut self, key: &Key, uid: &Uid, source: Source) -> Option<Arc<T>> {
        if source == Source::Watch {
            self.gone.remove(uid);
        }
        self.objects.get(key).filter(|held| held.meta().uid == *uid)?;
        if source == Source::Reply {
            self.gone.insert(uid.clone());
        }
        self.objects.remove(key)
    }

    pub(super) fn advance(&mut self, version: Version) {
        self.watched = version;
    }

    /// Returns the objects that the list shows to be gone.
    pub(super) fn finish_list(&mut self, version: Version, listed: &HashSet<Uid>) -> Vec<(Key, Uid)> {
        self.watched = version;
        self.gone.retain(|uid| listed.contains(uid));
        let held = self.objects.values().map(|object| object.meta());
        let vanished = held.filter(|meta| meta.version <= version && !listed.contains(&meta.uid));
        vanished.map(|meta| (meta.key(), meta.uid.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Sandbox;

    fn sandbox(name: &str, version: u64) -> Arc<Sandbox> {
        let metadata = Meta { name: name.into(), uid: name.into(), version: Version(version), ..Meta::default() };
        Arc::new(Sandbox { metadata, ..Sandbox::default() })
    }

    fn versions(store: &Store<Sandbox>) -> Vec<u64> {
        store.iter().map(|held| held.metadata.version.0).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write() {
        let mut store = Store::default();
        store.put(sandbox("a", 5), Source::Reply);
        assert!(store.put(sandbox("a", 4), Source::Watch).is_none());
        assert_eq!(versions(&store), [5]);
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut store = Store::default();
        store.put(sandbox("a", 5), Source::Watch);
        store.take(&Key::new("", "a"), &"a".into(), Source::Watch);
        store.advance(Version(6));
        store.put(sandbox("a", 5), Source::Reply);
        assert!(store.is_empty());
    }

    #[test]
    fn a_lagging_watch_does_not_bring_back_what_we_deleted() {
        let mut store = Store::default();
        store.put(sandbox("a", 5), Source::Watch);
        store.take(&Key::new("", "a"), &"a".into(), Source::Reply);
        store.put(sandbox("a", 6), Source::Watch);
        assert!(store.is_empty());
        store.take(&Key::new("", "a"), &"a".into(), Source::Watch);
        assert!(store.gone.is_empty());
    }

    #[test]
    fn a_list_finds_unseen_deletions_and_spares_newer_writes() {
        let mut store = Store::default();
        for (name, version) in [("deleted", 3), ("listed", 4), ("newer", 11)] {
            store.put(sandbox(name, version), Source::Reply);
        }
        let vanished = store.finish_list(Version(10), &["listed".into()].into());
        assert_eq!(vanished, [(Key::new("", "deleted"), "deleted".into())]);
    }
}
