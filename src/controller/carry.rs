//! Carrying out one step of a plan.

use std::sync::Arc;
use std::time::Duration;

use super::{Shared, now};
use crate::api::{Key, Kind, Version};
use crate::client::{ApiError, Request};
use crate::fleet::{Item, Priority, Source};
use crate::plan::{Action, Answer, Step};
use crate::runtime::{self, HookError, Initialised};

#[derive(Debug)]
pub(super) enum Outcome {
    /// With the object as a write left it.
    Done(Answer, Option<Item>),
    /// The plan was stale. The fleet is up to date now.
    Raced,
    Failed {
        cause: String,
        permanent: bool,
    },
    /// A write got no reply, so it may have been made.
    Unsettled(String),
}

impl From<Answer> for Outcome {
    fn from(answer: Answer) -> Self {
        Self::Done(answer, None)
    }
}

impl From<ApiError> for Outcome {
    fn from(error: ApiError) -> Self {
        Self::Failed { permanent: matches!(error.code(), Some(400 | 422)), cause: error.to_string() }
    }
}

impl From<runtime::Error> for Outcome {
    fn from(error: runtime::Error) -> Self {
        Self::Failed { permanent: error.is_permanent(), cause: error.to_string() }
    }
}

fn outcome<E: Into<Outcome>>(result: Result<(), E>) -> Outcome {
    result.map_or_else(Into::into, |()| Answer::Done.into())
}

pub(super) fn found(json: &[u8]) -> Outcome {
    serde_json::from_slice(json)
        .map_or_else(|error| ApiError::unreadable(error).into(), |raw| Answer::Found(raw).into())
}

/// Keeps other ops off a Sandbox for as long as a hook runs in it.
struct RunningHook<'a>(&'a Shared, &'a Key);

impl Drop for RunningHook<'_> {
    fn drop(&mut self) {
        self.0.cluster.update(|fleet| fleet.set_runs_hook(self.1, false));
    }
}

impl Shared {
    /// `confirmed` is a version that a guarded write has just given the Sandbox, which saves reading it again.
    pub(super) async fn carry_out(&self, step: &Step, priority: Priority, confirmed: Option<Version>) -> Outcome {
        let mut hook = None;
        if let Some((sandbox, version)) = &step.confirm {
            if matches!(step.action, Action::Hook { .. }) {
                self.cluster.update(|fleet| fleet.set_runs_hook(sandbox, true));
                hook = Some(RunningHook(self, sandbox));
            }
            if confirmed != Some(*version) {
                match self.cluster.refresh(Kind::Sandbox, sandbox, priority).await {
                    Ok(Some(stored)) if stored.meta().version == *version => {}
                    Ok(_) => return Outcome::Raced,
                    Err(error) => return error.into(),
                }
            }
        }
        if step.action.is_write() {
            return self.write(&step.action, priority, false).await;
        }
        // Boxed, as it is large and most steps are writes.
        let rest = Box::pin(self.look_or_call(&step.action, priority));
        let allowed = step.deadline.map_or(Duration::MAX, |deadline| (deadline - now()).try_into().unwrap_or_default());
        let late = |_| Outcome::Failed { cause: "no answer before the deadline".into(), permanent: false };
        let outcome = tokio::time::timeout(allowed, rest).await.unwrap_or_else(late);
        drop(hook);
        outcome
    }

    /// Finds out what became of a write that got no reply.
    pub(super) async fn settle(&self, step: &Step, priority: Priority) -> Outcome {
        // Time has passed, and the Sandbox may no longer ask for it. Such a write is planned afresh instead.
        if let (
            Some(_),
            Action::Edit { kind, key, .. } | Action::Create { kind, key, .. } | Action::Delete { kind, key, .. },
        ) = (&step.confirm, &step.action)
        {
            let read = self.cluster.read_live(*kind, key, priority).await;
            return read.map_or_else(|error| Outcome::Unsettled(error.to_string()), |_| Outcome::Raced);
        }
        self.write(&step.action, priority, true).await
    }

    async fn look_or_call(&self, action: &Action, priority: Priority) -> Outcome {
        if !self.leadership.is_leading() {
            return Outcome::Raced;
        }
        let reply = |reply: Option<bytes::Bytes>| reply.map_or(Answer::Missing.into(), |json| found(&json));
        match action {
            Action::Read { kind, key } => {
                self.cluster.read_live(*kind, key, priority).await.map_or_else(Into::into, reply)
            }
            Action::ReadOps { namespace } => outcome(self.read_ops(namespace).await),
            Action::List { kind, namespace, label, value } => {
                let request = Request::list(*kind, Some(namespace), &format!("labelSelector={label}%3D{value}"));
                match self.cluster.send(request, priority).await {
                    Err(error) if error.code() == Some(404) => reply(None),
                    other => other.map(Some).map_or_else(Into::into, reply),
                }
            }
            Action::CheckTemplate { namespace, template, claim_volumes } => {
                let volumes: Vec<_> = claim_volumes.iter().map(String::as_str).collect();
                let template = template.parse().unwrap_or_default();
                let faults = self.cluster.check_template(namespace, &template, &volumes).await.unwrap_or_default();
                if faults.is_empty() { Answer::Done.into() } else { Answer::Refused(faults.join("\n")).into() }
            }
            Action::Hook { target, command, timeout } => {
                match self.runtime.run_hook(target, command, timeout.unsigned_abs()).await {
                    Ok(()) => Answer::Done.into(),
                    Err(HookError::Failed(message)) => Answer::Refused(message).into(),
                    Err(HookError::NotReached(cause)) => Outcome::Failed { cause, permanent: false },
                }
            }
            Action::Init { target, request: None } => outcome(self.runtime.check_transport(target)),
            Action::Init { target, request: Some(request) } => {
                match self.runtime.init(target, request.expose()).await {
                    Ok(Initialised::Done) => Answer::Done.into(),
                    Ok(Initialised::OtherToken) => {
                        Answer::Refused("the runtime holds another access token".into()).into()
                    }
                    Err(error) => error.into(),
                }
            }
            Action::Mount { target, mounts, instance } => outcome(self.runtime.mount(target, mounts, instance).await),
            Action::CheckMounts { mounts } => outcome(self.runtime.check_mounts(mounts).await),
            Action::ResetFile { target, path } => outcome(self.runtime.write_reset_file(target, path).await),
            Action::Edit { .. } | Action::Create { .. } | Action::Delete { .. } => {
                self.write(action, priority, false).await
            }
        }
    }

    /// An op that has gone unseen is left to the watch: waiting for it a moment longer is safe.
    async fn read_ops(&self, namespace: &Arc<str>) -> Result<(), ApiError> {
        let ops = self.cluster.list_ops(namespace).await?;
        self.cluster.update(|fleet| ops.into_iter().for_each(|op| fleet.apply(Item::Op(op.into()), Source::Reply)));
        Ok(())
    }
}
