//! The API server, as far as a guarded write can tell: versions, preconditions, merge patches and finalizers.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use sandkeeper::api::{Key, Kind};
use sandkeeper::fleet::Item;
use sandkeeper::plan::{Action, Patch};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "model";
pub const EPOCH: &str = "2026-01-01T00:00:00Z";

pub type Id = (Kind, Key);

pub fn key(name: &str) -> Key {
    Key::new(NAMESPACE, name)
}

pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// One version of an object. Hashed and compared by a fingerprint, since a check does that for every state.
#[derive(Debug)]
pub struct Stored {
    pub json: Value,
    pub item: Item,
    pub print: u64,
}

impl Stored {
    fn new(kind: Kind, json: Value) -> Arc<Self> {
        let text = json.to_string();
        let item = Item::decode(kind, &text).unwrap().expect("a kind that the fleet holds");
        Arc::new(Self { json, item, print: fingerprint(&text) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    /// A precondition failed, the object is gone, or its name is taken.
    Refused,
}

/// Versions count for each object alone, so that writes to different objects lead to one state in either order.
#[derive(Clone, Debug, Default)]
pub struct Store {
    objects: BTreeMap<Id, Arc<Stored>>,
    /// The last versions of deleted objects. A new one of that name goes on from there.
    graves: BTreeMap<Id, u64>,
    /// Takes every write as if it named no version, to show that a check can fail.
    pub unguarded: bool,
}

impl PartialEq for Store {
    fn eq(&self, other: &Self) -> bool {
        fingerprint(self) == fingerprint(other)
    }
}

impl Hash for Store {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.objects.values().for_each(|object| state.write_u64(object.print));
        self.graves.hash(state);
    }
}

impl Store {
    pub fn get(&self, id: &Id) -> Option<&Arc<Stored>> {
        self.objects.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Id, &Arc<Stored>)> {
        self.objects.iter()
    }

    /// Unlike the real one, it keeps a `status`. The UID is `<name>-<first version>`.
    pub fn create(&mut self, kind: Kind, name: &str, mut body: Value) -> Reply {
        let id = (kind, key(name));
        if self.objects.contains_key(&id) {
            return Reply::Refused;
        }
        let version = self.graves.remove(&id).unwrap_or(0) + 1;
        let identity = json!({"metadata": {
            "name": name, "namespace": NAMESPACE, "uid": format!("{name}-{version}"), "generation": 1,
            "resourceVersion": version.to_string(),
            "creationTimestamp": body["metadata"]["creationTimestamp"].as_str().unwrap_or(EPOCH),
        }});
        json_patch::merge(&mut body, &identity);
        self.objects.insert(id, Stored::new(kind, body));
        Reply::Done
    }

    /// A merge patch of any part, with no precondition: for users, nodes and other programs.
    pub fn patch(&mut self, id: &Id, patch: &Value) {
        self.change(id, fingerprint(patch), || patch.clone());
    }

    /// An object with finalizers only gets its deletion time.
    pub fn delete(&mut self, id: &Id) {
        let Some(meta) = self.get(id).map(|object| object.item.meta()) else { return };
        if meta.finalizers.is_empty() {
            self.graves.insert(id.clone(), meta.version.0);
            self.objects.remove(id);
        } else if !meta.is_deleting() {
            self.patch(id, &json!({"metadata": {"deletionTimestamp": EPOCH}}));
        }
    }

    /// Carries out a planner's write.
    pub fn write(&mut self, action: &Action) -> Reply {
        let id = subject(action).expect("a write");
        let (guard, uid) = match action {
            Action::Create { body, .. } => return self.create(id.0, &id.1.name, body.parse().unwrap()),
            Action::Edit { version, .. } => (version, None),
            Action::Delete { version, uid, .. } => (version, Some(uid)),
            _ => panic!("{action:?} is no write"),
        };
        let Some(meta) = self.get(&id).map(|object| object.item.meta()) else { return Reply::Refused };
        if (!self.unguarded && guard.is_some_and(|seen| seen != meta.version)) || uid.is_some_and(|it| *it != meta.uid)
        {
            return Reply::Refused;
        }
        match action {
            Action::Edit { patch, how, .. } => self.change(&id, fingerprint(patch), || {
                let patch: Value = patch.parse().unwrap();
                let merges_lists = matches!(how, Patch::Pod | Patch::Resize) && patch.get("spec").is_some();
                assert!(!merges_lists, "the store has no strategic merge");
                patch
            }),
            _ => self.delete(&id),
        }
        Reply::Done
    }

    /// The same change meets the same version in thousands of states, so each result is worked out once.
    fn change(&mut self, id: &Id, name: u64, patch: impl FnOnce() -> Value) {
        thread_local!(static RESULTS: RefCell<HashMap<(u64, u64), Arc<Stored>>> = RefCell::default());
        let Some(old) = self.objects.get_mut(id) else { return };
        let new = RESULTS.with_borrow_mut(|results| {
            results.entry((old.print, name)).or_insert_with(|| patched(id.0, old, &patch())).clone()
        });
        let is_finalised = new.item.meta().is_deleting() && new.item.meta().finalizers.is_empty();
        *old = new;
        if is_finalised {
            self.delete(id);
        }
    }
}

fn patched(kind: Kind, old: &Arc<Stored>, patch: &Value) -> Arc<Stored> {
    let (mut json, meta) = (old.json.clone(), old.item.meta());
    json_patch::merge(&mut json, patch);
    json["metadata"]["resourceVersion"] = json!(meta.version);
    if json == old.json {
        return old.clone();
    }
    json["metadata"]["resourceVersion"] = json!((meta.version.0 + 1).to_string());
    json["metadata"]["generation"] = json!(meta.generation + i64::from(json["spec"] != old.json["spec"]));
    Stored::new(kind, json)
}

/// The one object that a step writes or reads.
pub fn subject(action: &Action) -> Option<Id> {
    match action {
        Action::Edit { kind, key, .. }
        | Action::Create { kind, key, .. }
        | Action::Delete { kind, key, .. }
        | Action::Read { kind, key } => Some((*kind, key.clone())),
        _ => None,
    }
}
