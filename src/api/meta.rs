//! Object metadata, without the parts that we never read.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{API_VERSION, Kind, Time, is_default};
use crate::kubernetes::StringMap;

text_newtype! {
    /// Tells apart objects that bore one name at different times.
    Uid
}

/// Where an object of a known kind lives. Ordered by namespace, then name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A `resourceVersion`. Within one kind, a later write has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version(pub u64);

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "" => Ok(Self(0)),
            text => text.parse().map(Self).map_err(serde::de::Error::custom),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    #[serde(skip_serializing_if = "is_default")]
    pub generate_name: Arc<str>,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Uid,
    #[serde(rename = "resourceVersion", skip_serializing_if = "is_default")]
    pub version: Version,
    #[serde(skip_serializing_if = "is_default")]
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub labels: StringMap,
    pub annotations: StringMap,
    #[serde(deserialize_with = "tight", skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerRef>,
    #[serde(deserialize_with = "tight", skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<Box<str>>,
}

impl Meta {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn created(&self) -> Time {
        self.creation_timestamp.unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The controller owner, if it is one of ours of this kind.
    pub fn controller(&self, kind: Kind) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true) && owner.is(kind))
    }

    /// The first owner of this kind, controller or not.
    pub fn owner(&self, kind: Kind) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.is(kind))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| &**held == finalizer)
    }

    pub fn remove_finalizer(&mut self, finalizer: &str) {
        self.finalizers.retain(|held| &**held != finalizer);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    pub name: Box<str>,
    pub uid: Uid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerRef {
    pub fn controlled_by(kind: Kind, owner: &Meta) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: kind.name().into(),
            name: (*owner.name).into(),
            uid: owner.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    pub fn is(&self, kind: Kind) -> bool {
        &*self.kind == kind.name() && &*self.api_version == API_VERSION
    }
}

/// Reads a list without the spare room that a growing `Vec` keeps, and `null` as an empty one.
pub fn tight<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let mut items = Option::<Vec<T>>::deserialize(deserializer)?.unwrap_or_default();
    items.shrink_to_fit();
    Ok(items)
}
