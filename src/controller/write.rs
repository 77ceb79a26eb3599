//! Carrying out a write, and finding out what became of it.

use serde::Deserialize;
use serde_json::json;

use super::carry::{Outcome, found};
use super::{Shared, now};
use crate::api::{Key, Kind, Meta};
use crate::client::{ApiError, Body, Request};
use crate::fleet::{Item, Priority, Source};
use crate::plan::{Action, Answer, Patch};

fn request(action: &Action) -> Option<(Kind, &Key, Request)> {
    let (kind, key, request) = match action {
        Action::Edit { kind, key, how, patch, .. } => {
            let (subresource, body) = match how {
                Patch::Object => ("", Body::MergePatch),
                Patch::Status => ("/status", Body::MergePatch),
                Patch::Pod => ("", Body::StrategicPatch),
                Patch::Resize => ("/resize", Body::StrategicPatch),
            };
            (kind, key, Request::patch(*kind, key, subresource, body, patch.text().to_owned()))
        }
        Action::Create { kind, key, body } => {
            (kind, key, Request::create(*kind, &key.namespace, body.text().to_owned()))
        }
        Action::Delete { kind, key, uid, version, grace_seconds } => {
            let only_if = json!({"uid": uid, "resourceVersion": version});
            let options = json!({"preconditions": only_if, "gracePeriodSeconds": grace_seconds});
            (kind, key, Request::delete(*kind, key, options.to_string()))
        }
        _ => return None,
    };
    Some((*kind, key, request))
}

impl Shared {
    /// Makes a write. Unless the outcome is [`Outcome::Unsettled`], the fleet shows its result on return.
    /// `doubtful` says that it was sent before, with no reply.
    pub(super) async fn write(&self, action: &Action, priority: Priority, mut doubtful: bool) -> Outcome {
        let Some((kind, key, request)) = request(action) else { return Outcome::Raced };
        let before = self.cluster.read(|fleet| fleet.item(kind, key));
        let mut result = self.send(request.clone(), priority).await;
        if !doubtful && result.as_ref().is_err_and(ApiError::may_have_committed) {
            // A read alone could overtake the lost write. After a repeat, only one of the two can still be made.
            doubtful = true;
            result = self.send(request, priority).await;
        }
        let error = match result.and_then(|reply| self.take_in(action, kind, &reply)) {
            Ok(item) => {
                self.cluster.metrics().written(before.as_ref(), item.as_ref(), now());
                return Outcome::Done(Answer::Done, item);
            }
            Err(error) => error,
        };
        let raced = matches!(error.code(), Some(404 | 409));
        if error.code().is_none() {
            return Outcome::Unsettled(error.to_string());
        } else if !doubtful && !raced {
            // A LimitRange, a quota or the node's size refuses a resize so, and will again.
            let resize = matches!(action, Action::Edit { how: Patch::Resize, .. }) && error.code() == Some(403);
            return if resize { Outcome::Failed { cause: error.to_string(), permanent: true } } else { error.into() };
        }
        let stored = match self.cluster.read_live(kind, key, priority).await {
            Ok(stored) => stored,
            Err(_) if doubtful => return Outcome::Unsettled(error.to_string()),
            Err(unread) => return unread.into(),
        };
        let moved_on =
            |seen| stored.as_ref().and_then(|json| meta_of(json)).is_none_or(|now| Some(now.version) != seen);
        match (action, &stored) {
            (Action::Create { .. }, Some(existing)) => found(existing),
            (Action::Edit { kind, key, version, how: Patch::Resize, patch }, Some(_)) if error.code() == Some(404) => {
                let (kind, key, version, patch) = (*kind, key.clone(), *version, patch.clone());
                Box::pin(self.write(&Action::Edit { kind, key, version, how: Patch::Pod, patch }, priority, false))
                    .await
            }
            (Action::Edit { version, .. } | Action::Delete { version, .. }, _) if raced && moved_on(*version) => {
                Outcome::Raced
            }
            _ => error.into(),
        }
    }

    fn take_in(&self, action: &Action, kind: Kind, reply: &[u8]) -> Result<Option<Item>, ApiError> {
        // The reply to a delete is the object while that lingers, and otherwise a Status or its last state.
        if let Action::Delete { key, uid, .. } = action
            && !meta_of(reply).is_some_and(|meta| meta.is_deleting())
        {
            self.cluster.update(|fleet| fleet.remove(kind, key, uid, Source::Reply));
            return Ok(None);
        }
        let item = self.cluster.absorb(kind, reply)?;
        // Taking away the last finalizer deletes the object, and the reply does not say so.
        if let Some(meta) = item.as_ref().map(Item::meta)
            && kind != Kind::Pod
            && meta.is_deleting()
            && meta.finalizers.is_empty()
        {
            self.cluster.update(|fleet| fleet.remove(kind, &meta.key(), &meta.uid, Source::Reply));
        }
        Ok(item)
    }
}

fn meta_of(json: &[u8]) -> Option<Meta> {
    #[derive(Deserialize)]
    struct Identity {
        metadata: Meta,
    }
    serde_json::from_slice(json).ok().map(|identity: Identity| identity.metadata)
}
