//! Returning a claimed Sandbox to its pool.

use serde::Deserialize;

use super::Work;
use super::pause::SHORT_GRACE;
use super::pod::{self, Blocked};
use crate::api::keys::{annotation, label};
use crate::api::{
    ConditionType, Kind, OwnerRef, Reason, RecyclePolicy, Sandbox, SandboxPhase, SandboxSet, Time, volume_claims,
};
use crate::fleet::{Extras, Pod};
use crate::kubernetes::duration;
use crate::plan::member::new_member;
use crate::plan::pool::revision::{Current, template_of};
use crate::plan::{Action, EventReason, Step};

/// All that ties a Sandbox to its last user.
const CLAIM_ANNOTATIONS: [&str; 16] = [
    annotation::CLAIM_TIMESTAMP,
    annotation::CLAIM_METADATA,
    annotation::CLAIM_PREPARING,
    annotation::LOCK,
    annotation::OWNER,
    annotation::INIT_RUNTIME_REQUEST,
    annotation::RUNTIME_TOKEN,
    annotation::RUNTIME_URL,
    annotation::RUNTIME_INSTANCE,
    annotation::CLEANUP,
    annotation::CLEANUP_RETAIN_ON_FAILURE,
    annotation::PRIORITY,
    annotation::CSI_VOLUME_CONFIG,
    annotation::ENVD_TOKEN,
    annotation::ENVD_URL,
    annotation::TOKEN_STATUS,
];

/// The keys that a claim added.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Added {
    labels: Option<Vec<String>>,
    annotations: Option<Vec<String>>,
}

impl Sandbox {
    pub fn asks_for_recycling(&self) -> bool {
        [annotation::CLEANUP, annotation::CLEANUP_ENABLED].iter().all(|key| self.metadata.annotations.is_true(key))
    }
}

impl<'w> Work<'_, 'w> {
    /// Whether to begin. A request that cannot be met is refused here.
    pub(super) fn wants_recycling(&mut self) -> bool {
        if !self.sandbox.asks_for_recycling() {
            if self.status.conditions.reason(ConditionType::Recycling) == Some(&Reason::RecyclingRejected) {
                self.status.conditions.remove(ConditionType::Recycling);
            }
            return false;
        }
        let refusal = if self.status.phase == Some(SandboxPhase::Paused) {
            "recycle is not supported in Paused state"
        } else if self.has_persistent_volumes() {
            "recycle is not supported for sandboxes with persistent volume claims"
        } else {
            // An op's upgrade goes first, or its template would reach the pool without reaching the Pod.
            return self.sandbox.lock().is_none();
        };
        self.set_failed(ConditionType::Recycling, Reason::RecyclingRejected, EventReason::RecyclingRejected, refusal);
        false
    }

    pub(super) fn recycling_has_failed(&self) -> bool {
        let reason = self.sandbox.status.conditions.reason(ConditionType::Recycling);
        matches!(reason, Some(Reason::RecyclingFailed | Reason::RecyclingTimeout))
    }

    pub(super) fn begin_recycling(&mut self) -> Option<()> {
        self.status.phase = Some(SandboxPhase::Recycling);
        // Any other Pod will be taken for a fresh one.
        self.live_pod().inspect(|pod| self.sync_address(pod));
        self.recycling_step(Reason::RecyclingStarted, "");
        self.draft.normal(EventReason::RecyclingStarted, "Recycling started");
        None
    }

    pub(super) fn recycling(&mut self) -> Option<()> {
        let sandbox = self.sandbox;
        let Some(step) = sandbox.status.conditions.get(ConditionType::Recycling) else { return self.begin_recycling() };
        let (completed, since) = (step.reason == Reason::RecyclingCompleted, step.last_transition_time);
        if self.recycling_has_failed() {
            if self.retention_after_failure().is_none() {
                self.draft.write(Step::delete("delete the Sandbox that could not be recycled", sandbox));
            }
            return None;
        }
        if !sandbox.asks_for_recycling() {
            // The reset removes the request, and is never made twice: the Sandbox may have a new claimant already.
            if completed && (sandbox.pool().is_some() || self.claimed_at() > Some(since)) {
                return self.finish_recycling();
            } else if completed || self.live_pod().is_some_and(|pod| self.is_known(pod)) {
                // Its user keeps it after all, but the Pod may be new by now, or without its mounts.
                self.status.conditions.remove(ConditionType::Recycling);
                completed.then(|| self.expect_initialisation());
                return self.running();
            }
        }
        let Err(blocked) = self.recycle(completed, since) else { return None };
        let timeout = self.draft.world.settings.recycle_timeout;
        match blocked {
            Blocked::Failed(cause) => {
                self.fail_recycling(Reason::RecyclingFailed, EventReason::RecyclingFailed, &cause)
            }
            Blocked::Waiting
                if !completed && !self.draft.has_steps() && self.draft.is_due(since.end_of_second() + timeout) =>
            {
                let cause = format!("recycle timed out after {}", duration::format(timeout));
                self.fail_recycling(Reason::RecyclingTimeout, EventReason::RecyclingTimeout, &cause)
            }
            Blocked::Waiting => None,
        }
    }

    fn recycle(&mut self, completed: bool, since: Time) -> Result<(), Blocked> {
        let set = self.home_pool()?;
        let added = self.added_keys()?;
        // A mistyped policy was meant to keep users apart.
        let replace = !completed && set.recycle_policy() != Ok(RecyclePolicy::KeepPod);
        let pod = if replace { self.fresh_pod(set)? } else { self.kept_pod()? };
        if completed {
            if self.draft.is_due(since + self.draft.world.settings.recycle_grace) {
                self.edit("return the Sandbox to its pool", |next| reset(next, set, added));
            }
            return Ok(());
        }
        if !replace {
            self.drop_mounts(pod)?;
        }
        pod.is_ready().then_some(()).ok_or(Blocked::Waiting)?;
        self.sync_address(pod);
        self.recycling_step(Reason::RecyclingCompleted, "");
        Ok(())
    }

    fn home_pool(&self) -> Result<&'w SandboxSet, String> {
        let (metadata, fleet) = (&self.sandbox.metadata, self.draft.world.fleet);
        let unlabelled = || format!("sandbox {} has no sandbox-pool label", metadata.name);
        let pool = metadata.labels.non_empty(label::POOL).ok_or_else(unlabelled)?;
        let set = fleet.sets.get(&metadata.key().sibling(pool)).filter(|set| !set.metadata.is_deleting());
        let set = set.ok_or_else(|| format!("SandboxSet {pool} not found"))?;
        let own = metadata.labels.get(label::TEMPLATE_HASH).unwrap_or_default();
        // The pool may know its revision by an older release's name too.
        let is_current = || {
            let current = template_of(fleet, set).and_then(|template| Current::of(fleet, set, template));
            current.is_ok_and(|current| current.covers(own, Extras::of_member(self.sandbox)))
        };
        match &set.status.update_revision {
            Some(newest) if newest.as_str() != own && !is_current() => Err(format!(
                "sandbox template-hash \"{own}\" does not match SandboxSet {pool} updateRevision \"{newest}\", sandbox \
                 is outdated and cannot be recycled"
            )),
            _ => Ok(set),
        }
    }

    fn added_keys(&self) -> Result<Added, String> {
        let key = annotation::CLAIM_METADATA;
        let added = self.sandbox.metadata.annotations.non_empty(key).map(serde_json::from_str).transpose();
        added.map(Option::unwrap_or_default).map_err(|error| format!("annotation {key} is malformed: {error}"))
    }

    fn kept_pod(&mut self) -> Result<&'w Pod, Blocked> {
        let pod = self.locate_pod().ok_or(Blocked::Waiting)?.filter(|pod| !pod.metadata.is_deleting());
        let pod = pod.ok_or_else(|| "pod not found during recycle".to_owned())?;
        if pod.has_ended() {
            return Err(format!("pod entered terminal phase {:?} during recycle", pod.status.phase).into());
        }
        Ok(pod)
    }

    /// Replaces the Pod with one from the pool's own spec, so that nothing of the last user is left.
    fn fresh_pod(&mut self, set: &SandboxSet) -> Result<&'w Pod, Blocked> {
        let sandbox = self.sandbox;
        let template = template_of(self.draft.world.fleet, set)?;
        let revision = sandbox.metadata.labels.get(label::TEMPLATE_HASH).unwrap_or_default();
        let member = new_member(set, template, &revision.into());
        self.lower_ready();
        if sandbox.is_ready() {
            return Err(Blocked::Waiting);
        }
        let reset = Step::edit("restore the pool's spec", sandbox, |next| next.spec = member.spec.clone());
        if member.attempt() != sandbox.attempt() || member.spec.runtimes != sandbox.spec.runtimes {
            self.draft.write(reset);
            return Err(Blocked::Waiting);
        }
        match self.pod {
            None => drop(self.create_pod()),
            Some(pod) if pod.metadata.is_deleting() => {}
            Some(pod) if self.is_known(pod) => {
                _ = self.draft.write(pod::deletion(pod, SHORT_GRACE).confirming(sandbox))
            }
            Some(_) => return self.kept_pod(),
        }
        Err(Blocked::Waiting)
    }

    /// Tells the runtime to drop the last user's CSI mounts.
    fn drop_mounts(&mut self, pod: &Pod) -> Result<(), Blocked> {
        if self.sandbox.metadata.annotations.non_empty(annotation::CSI_VOLUME_CONFIG).is_none() {
            return Ok(());
        }
        let unset = || "sandbox carries CSI mounts but csi-reset-signal-dir is not configured".to_owned();
        let path = self.draft.world.settings.csi_reset_file.clone().ok_or_else(unset)?;
        let step =
            Step::new("write the reset file", Action::ResetFile { target: Box::new(pod.target(self.sandbox)), path });
        // The call has made its own retries.
        match self.draft.ledger.failure(&step.id) {
            Some(failure) => Err(failure.cause.clone().into()),
            None => self.draft.ask(step).answer().map(drop),
        }
    }

    fn finish_recycling(&mut self) -> Option<()> {
        self.status.recycled_count = self.status.recycled_count.saturating_add(1);
        self.set(ConditionType::Recycling, true, Reason::RecyclingSucceeded, "");
        self.draft.normal(EventReason::RecyclingSucceeded, "The sandbox is back in its pool");
        self.running()
    }

    fn fail_recycling(&mut self, reason: Reason, event: EventReason, cause: &str) -> Option<()> {
        // Before the failure is stored, and so only once: a later edit of the time stands.
        if let Some(retention) = self.retention_after_failure() {
            let until = Some((self.now + retention).whole_seconds());
            let keep = Step::edit("set the shutdown time", self.sandbox, |next| next.spec.shutdown_time = until);
            self.draft.ask(keep).answer().ok()?;
        }
        self.recycling_step(reason, cause);
        self.draft.warn(event, cause);
        None
    }

    fn retention_after_failure(&self) -> Option<jiff::SignedDuration> {
        let text = self.sandbox.metadata.annotations.get(annotation::CLEANUP_RETAIN_ON_FAILURE)?;
        duration::parse(text).ok().filter(jiff::SignedDuration::is_positive)
    }

    /// Each step is timed from its own start.
    fn recycling_step(&mut self, reason: Reason, message: &str) {
        self.set(ConditionType::Recycling, false, reason, message);
        self.status.conditions.touch(ConditionType::Recycling, self.now);
    }

    fn has_persistent_volumes(&self) -> bool {
        let (sandbox, spec) = (self.sandbox, &self.sandbox.spec);
        let template =
            self.draft.world.fleet.resolve(&sandbox.key(), spec.template.as_ref(), spec.template_ref.as_deref());
        let template = template.map(|template| template.to_value()).unwrap_or_default();
        let mut volumes = template["spec"]["volumes"].as_array().into_iter().flatten();
        volumes.any(|volume| volume["persistentVolumeClaim"].is_object())
            || !volume_claims(spec.volume_claim_templates.as_ref()).is_ok_and(|claims| claims.is_empty())
    }
}

fn reset(sandbox: &mut Sandbox, set: &SandboxSet, added: Added) {
    let Sandbox { metadata, spec, .. } = sandbox;
    (spec.shutdown_time, spec.pause_time, spec.paused) = (None, None, false);
    metadata.owner_references = vec![OwnerRef::controlled_by(Kind::Set, &set.metadata)];
    let listed = |keys: &Option<Vec<String>>, key: &str| keys.iter().flatten().any(|added| added == key);
    metadata.labels.retain(|key| !listed(&added.labels, key) && ![label::CLAIM_NAME, label::SANDBOX_ID].contains(&key));
    metadata.labels.insert(label::CLAIMED, "false");
    // The pool's selector must match the Pod again.
    if let Some(template) = spec.template.as_mut().filter(|template| template.labels().is_true(label::CLAIMED)) {
        let mut labels = template.labels();
        labels.insert(label::CLAIMED, "false");
        *template = template.with_metadata(&labels, &template.annotations());
    }
    metadata.annotations.retain(|key| !listed(&added.annotations, key) && !CLAIM_ANNOTATIONS.contains(&key));
}
