//! The things that a plan can ask for.
//!
//! Every write can be sent twice without harm: an edit names a version, a create a name and a delete a UID.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::Value;

use super::{EventReason, Signal};
use crate::api::runtime::{Mount, Secret, Target};
use crate::api::{Key, Kind, Meta, Object, RawJson, Sandbox, Spec, Time, Uid, Version};

/// Names a step across passes, for its answer and its back-off. Steps with one name share both.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId {
    /// Completes "cannot ...".
    pub what: Arc<str>,
    /// Tells apart occasions that read the same.
    pub occasion: Box<str>,
}

impl StepId {
    pub fn new(what: impl Into<Arc<str>>) -> Self {
        Self { what: what.into(), occasion: "".into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Patch {
    /// A merge patch of metadata and spec.
    Object,
    /// A merge patch of the status subresource.
    Status,
    /// A strategic merge patch of a Pod.
    Pod,
    /// The same through `pods/resize`, or to the Pod itself on a cluster without it.
    Resize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// `version` repeats the guard that is in the patch.
    Edit {
        kind: Kind,
        key: Key,
        version: Option<Version>,
        how: Patch,
        patch: RawJson,
    },
    /// Answers [`Answer::Found`] when the name was taken.
    Create {
        kind: Kind,
        key: Key,
        body: RawJson,
    },
    Delete {
        kind: Kind,
        key: Key,
        uid: Uid,
        version: Option<Version>,
        grace_seconds: Option<i64>,
    },
    /// A live read, which also updates the fleet. Answers [`Answer::Found`] or [`Answer::Missing`].
    Read {
        kind: Kind,
        key: Key,
    },
    /// Brings the fleet's ops of this namespace up to date.
    ReadOps {
        namespace: Arc<str>,
    },
    /// Answers [`Answer::Found`] with the list, or [`Answer::Missing`] when the kind is not installed.
    List {
        kind: Kind,
        namespace: Arc<str>,
        label: &'static str,
        value: Arc<str>,
    },
    /// Answers [`Answer::Refused`] with the template's faults, a line each, if the API server finds any.
    CheckTemplate {
        namespace: Arc<str>,
        template: RawJson,
        claim_volumes: Vec<String>,
    },
    /// Answers [`Answer::Refused`] when the hook ran and failed. One that was not reached is a failure of the step.
    Hook {
        target: Box<Target>,
        command: Vec<String>,
        timeout: SignedDuration,
    },
    /// Without a request it only checks that the runtime could be called. Answers [`Answer::Refused`] when the runtime
    /// holds another token.
    Init {
        target: Box<Target>,
        request: Option<Secret>,
    },
    /// `instance` names the life of the container that is mounted into.
    Mount {
        target: Box<Target>,
        mounts: Vec<Mount>,
        instance: String,
    },
    /// Finds out whether the mounts could be made, and makes none.
    CheckMounts {
        mounts: Vec<Mount>,
    },
    ResetFile {
        target: Box<Target>,
        path: String,
    },
}

impl Action {
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Edit { .. } | Self::Create { .. } | Self::Delete { .. })
    }

    /// Whether it does something in a Pod, so that its answer must be kept until it is stored.
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Hook { .. } | Self::Init { .. } | Self::Mount { .. } | Self::ResetFile { .. })
    }

    /// The existing Sandbox that it writes to.
    pub fn sandbox(&self) -> Option<&Key> {
        match self {
            Self::Edit { kind: Kind::Sandbox, key, .. } | Self::Delete { kind: Kind::Sandbox, key, .. } => Some(key),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    Done,
    Found(RawJson),
    Missing,
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub id: StepId,
    pub action: Action,
    /// Carry it out only once the API server has confirmed that this Sandbox is still at this version.
    pub confirm: Option<(Key, Version)>,
    /// When to stop waiting for a call into a Pod.
    pub deadline: Option<Time>,
    pub on_success: Vec<Signal>,
    /// For when somebody else wrote first.
    pub on_race: Option<Signal>,
    /// A Warning on the planned object, whose message is this text and the cause.
    pub on_failure: Option<(EventReason, String)>,
}

impl Step {
    pub fn new(what: impl Into<Arc<str>>, action: Action) -> Self {
        let id = StepId::new(what);
        Self { id, action, confirm: None, deadline: None, on_success: Vec::new(), on_race: None, on_failure: None }
    }

    /// Changes metadata or spec, unless the object has changed since it was seen.
    pub fn edit<S: Spec>(what: impl Into<Arc<str>>, seen: &Object<S>, change: impl FnOnce(&mut Object<S>)) -> Self {
        let mut next = seen.clone();
        change(&mut next);
        Self::guarded(what, seen, Patch::Object, &seen.patch_to(&next))
    }

    pub fn status<S: Spec>(seen: &Object<S>, status: &S::Status) -> Self {
        Self::guarded("write the status", seen, Patch::Status, &seen.status_patch(status))
    }

    pub fn create<S: Spec>(what: impl Into<Arc<str>>, object: &Object<S>) -> Self {
        Self::creator(what, object)(&object.metadata.name)
    }

    /// Creates the object under any name, for far less than a [`Self::create`] of each.
    pub fn creator<S: Spec>(what: impl Into<Arc<str>>, object: &Object<S>) -> impl FnMut(&str) -> Self {
        let (what, key, mut manifest) = (what.into(), object.key(), object.to_manifest());
        move |name| {
            manifest["metadata"]["name"] = name.into();
            Self::new(what.clone(), Action::Create { kind: S::KIND, key: key.sibling(name), body: (&manifest).into() })
        }
    }

    /// Deletes the object, unless it has changed since it was seen: somebody may just have claimed or extended it.
    pub fn delete<S: Spec>(what: impl Into<Arc<str>>, seen: &Object<S>) -> Self {
        let Meta { uid, version, .. } = &seen.metadata;
        let (key, uid, version) = (seen.key(), uid.clone(), Some(*version));
        Self::new(what, Action::Delete { kind: S::KIND, key, uid, version, grace_seconds: None })
    }

    pub fn read(kind: Kind, key: Key) -> Self {
        Self::new(format!("read {kind} {}", key.name), Action::Read { kind, key })
    }

    fn guarded<S: Spec>(what: impl Into<Arc<str>>, seen: &Object<S>, how: Patch, patch: &Value) -> Self {
        let version = Some(seen.metadata.version);
        Self::new(what, Action::Edit { kind: S::KIND, key: seen.key(), version, how, patch: patch.into() })
    }

    pub fn occasion(mut self, occasion: impl Into<Box<str>>) -> Self {
        self.id.occasion = occasion.into();
        self
    }

    /// For a step that cannot be undone, and whose own guard says nothing about the Sandbox that asked for it.
    pub fn confirming(self, sandbox: &Sandbox) -> Self {
        Self { confirm: Some((sandbox.key(), sandbox.metadata.version)), ..self }
    }

    pub fn until(self, deadline: Time) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub fn then(mut self, signal: Signal) -> Self {
        self.on_success.push(signal);
        self
    }

    pub fn or_warn(self, reason: EventReason, prefix: impl Into<String>) -> Self {
        Self { on_failure: Some((reason, prefix.into())), ..self }
    }
}
