//! The Checkpoints of a `CheckpointRestore` upgrade. Another program fills them in, and its CRD is optional, so they
//! are polled rather than watched.

use serde::Deserialize;
use serde_json::json;

use super::Work;
use super::pod::{Blocked, POLL};
use super::upgrade::{CHECKPOINT, Severity};
use crate::api::keys::label;
use crate::api::{ConditionType, Kind, Meta, Reason, Replacement, SandboxPhase, digest};
use crate::plan::{Action, Answer, EventReason, Progress, Step};

const NO_KEY: &str = "no Pod could restore a checkpoint: set --checkpoint-id-annotation-key, or use Recreate";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Checkpoint {
    metadata: Meta,
    status: CheckpointStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckpointStatus {
    phase: Phase,
    message: String,
    checkpoint_id: String,
}

#[derive(Default, PartialEq, Deserialize)]
enum Phase {
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    UnderWay,
}

impl Checkpoint {
    fn is_restorable(&self) -> bool {
        self.status.phase == Phase::Succeeded && !self.status.checkpoint_id.is_empty()
    }
}

impl<'w> Work<'_, 'w> {
    /// Returns once the old Pod can be deleted without losing its files.
    pub(super) fn checkpoint(&mut self) -> Option<()> {
        let sandbox = self.sandbox;
        if !self.uses_checkpoints() || self.live_pod().is_some_and(|pod| pod.runs(&self.revision)) {
            return Some(());
        }
        self.enter(&CHECKPOINT)?;
        if self.draft.world.settings.checkpoint_annotation.is_none() {
            return self.fail(&CHECKPOINT, Severity::Terminal, NO_KEY);
        }
        let listed = self.checkpoints();
        let Some(checkpoints) = self.unless_blocked(&CHECKPOINT, listed)? else {
            self.draft.wake_at(self.now + POLL * 5);
            let cause = "the Checkpoint CRD is not installed: install it, or use Recreate";
            return self.fail(&CHECKPOINT, Severity::Terminal, cause);
        };
        let Some(pod) = self.live_pod() else {
            if checkpoints.iter().any(Checkpoint::is_restorable) {
                return Some(());
            }
            return self.fail(&CHECKPOINT, Severity::Terminal, "the Pod is gone, and has no checkpoint: use Recreate");
        };

        // An edit, another op or another upgrade gives a new name, so neither a failed Checkpoint nor an old one is
        // used again; a retry gives the same.
        let began = sandbox.status.conditions.get(ConditionType::Upgrading)?.last_transition_time.to_string();
        let op = sandbox.op_record().map(|record| record.op).unwrap_or_default();
        let suffix = digest(&[sandbox.attempt().as_str(), pod.metadata.uid.as_str(), op.as_str(), &began]);
        let name = format!("{}-{}", sandbox.metadata.name, suffix.as_str().get(..8)?);
        self.draft.wake_at(self.now + POLL);
        match checkpoints.iter().find(|checkpoint| *checkpoint.metadata.name == name) {
            Some(done) if done.is_restorable() => {
                self.draft.normal(EventReason::CheckpointSucceeded, format!("Checkpoint {name} succeeded"));
                return Some(());
            }
            Some(Checkpoint { status, .. }) if status.phase != Phase::UnderWay => {
                let cause = if status.phase == Phase::Failed { &status.message } else { "it has no checkpointId" };
                return self.fail(
                    &CHECKPOINT,
                    Severity::Terminal,
                    &format!("checkpoint {name} failed during upgrade: {cause}"),
                );
            }
            Some(_) => {}
            None => {
                let created = self.create_checkpoint(&name).answer();
                self.unless_blocked(&CHECKPOINT, created)?;
            }
        }
        self.go_to(Reason::Checkpointing, &format!("Waiting for checkpoint {name} to complete before pod deletion"));
        None
    }

    /// The annotation that tells an upgrade's new Pod what to restore.
    pub(super) fn checkpoint_to_restore(&mut self) -> Result<Option<(&'w str, String)>, Blocked> {
        let replacing = matches!(self.sandbox.upgrade_step(), Some(Reason::UpgradePod | Reason::UpgradePodFailed));
        if !(replacing && self.sandbox.is_in(SandboxPhase::Upgrading) && self.uses_checkpoints()) {
            return Ok(None);
        }
        let key = self.draft.world.settings.checkpoint_annotation.as_deref().ok_or_else(|| NO_KEY.to_owned())?;
        let restorable = self.checkpoints()?.into_iter().flatten().filter(Checkpoint::is_restorable);
        let newest = restorable.max_by_key(|checkpoint| (checkpoint.metadata.created(), checkpoint.metadata.version));
        let newest = newest.ok_or_else(|| "there is no Checkpoint to restore: use Recreate".to_owned())?;
        Ok(Some((key, newest.status.checkpoint_id)))
    }

    /// Best effort: the garbage collector takes what is left when the Sandbox goes.
    pub(super) fn delete_checkpoints(&mut self) -> Option<()> {
        if self.uses_checkpoints() {
            for Checkpoint { metadata, .. } in self.checkpoints().ok().flatten().unwrap_or_default() {
                let (what, key) = (format!("delete Checkpoint {}", metadata.name), metadata.key());
                let delete = Action::Delete {
                    kind: Kind::Checkpoint,
                    key,
                    uid: metadata.uid,
                    version: None,
                    grace_seconds: None,
                };
                self.draft.ask(Step::new(what, delete));
            }
        }
        (!self.draft.has_steps()).then_some(())
    }

    fn uses_checkpoints(&self) -> bool {
        self.sandbox.replacement() == Some(Replacement::CheckpointRestore)
    }

    fn create_checkpoint(&mut self, name: &str) -> Progress<'w> {
        let sandbox = &self.sandbox.metadata;
        let checkpoint = json!({
            "metadata": {"labels": {label::SANDBOX_NAME: sandbox.name, label::CHECKPOINT_TYPE: "filesystem"}},
            "spec": {"sandboxName": sandbox.name, "persistentContents": ["filesystem"]},
        });
        let body = (&self.owned(Kind::Checkpoint, name, checkpoint)).into();
        let create = Action::Create { kind: Kind::Checkpoint, key: sandbox.key().sibling(name), body };
        let started = self.draft.subject.normal(EventReason::CheckpointStarted, format!("Created checkpoint {name}"));
        self.draft.ask(Step::new(format!("create Checkpoint {name}"), create).then(started))
    }

    /// The Sandbox's own, or `None` when the kind is not installed.
    fn checkpoints(&mut self) -> Result<Option<Vec<Checkpoint>>, Blocked> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Checkpoint>,
        }
        let sandbox = &self.sandbox.metadata;
        let (namespace, value) = (sandbox.namespace.clone(), sandbox.name.clone());
        let list = Action::List { kind: Kind::Checkpoint, namespace, label: label::SANDBOX_NAME, value };
        let Answer::Found(list) = self.draft.ask(Step::new("list the Checkpoints", list)).answer()? else {
            return Ok(None);
        };
        let mut items = list.parse::<List>().map_err(|error| format!("a Checkpoint does not decode: {error}"))?.items;
        items.retain(|Checkpoint { metadata, .. }| {
            // sandbox-manager takes snapshots of its own, under other types.
            matches!(metadata.labels.get(label::CHECKPOINT_TYPE), Some("filesystem" | "upgrade"))
                && metadata.controller(Kind::Sandbox).is_some_and(|owner| owner.uid == sandbox.uid)
                && !metadata.is_deleting()
        });
        Ok(Some(items))
    }
}
