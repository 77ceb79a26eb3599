//! From taken to delivered: wait until the Sandbox is ready, initialise its runtime, and mount its volumes.
//!
//! All that this needs is on the Sandbox, and each call can be made twice, so it goes on after a crash.

use jiff::SignedDuration;

use super::failures::Failures;
use super::span;
use super::stamp::deliver;
use crate::api::keys::{annotation, label};
use crate::api::{ClaimPhase, ConditionType, Reason, Sandbox, SandboxClaim, SandboxState, Time};
use crate::fleet::Pod;
use crate::kubernetes::duration;
use crate::plan::{Action, Answer, Draft, Progress, Step};

/// Plans the next step for one Sandbox. `deadline` is the claim's.
pub fn advance(
    claim: &SandboxClaim,
    sandbox: &Sandbox,
    deadline: Time,
    failures: &mut Failures,
    draft: &mut Draft<'_>,
) {
    if !failures.is_condemned(sandbox) {
        match prepare(claim, sandbox, deadline, draft) {
            Ok(false) => return,
            Ok(true) => {
                let now = draft.world.now;
                draft.write(Step::edit("deliver a prepared Sandbox", sandbox, |sandbox| deliver(sandbox, now)));
                return;
            }
            Err(cause) => failures.condemn(sandbox, &cause),
        }
    }
    discard(claim, sandbox, draft);
}

/// It never returns to the pool, because it may hold a part of the claim's secrets or changes.
pub fn discard(claim: &SandboxClaim, sandbox: &Sandbox, draft: &mut Draft<'_>) {
    if !claim.spec.reserve_failed_sandbox {
        draft.write(Step::delete("delete a Sandbox that was not prepared", sandbox));
        return;
    }
    draft.write(Step::edit("reserve a Sandbox that was not prepared", sandbox, |sandbox| {
        sandbox.metadata.labels.insert(label::RESERVED_FAILED, "true");
        sandbox.metadata.annotations.remove(annotation::CLAIM_PREPARING);
    }));
}

/// Whether the Sandbox is prepared, or why it never will be.
fn prepare(claim: &SandboxClaim, sandbox: &Sandbox, deadline: Time, draft: &mut Draft<'_>) -> Result<bool, String> {
    let Some(pod) = wait(claim, sandbox, draft)? else { return Ok(false) };
    let (request, mounts) = (sandbox.init_request(), sandbox.mounts()?);
    let needs_init = request.is_some() || sandbox.metadata.annotations.contains(annotation::RUNTIME_TLS_PORT);
    if !needs_init && mounts.is_empty() {
        return Ok(true);
    }
    // A call can take long, so the start time is stored first.
    if claim.status.phase != Some(ClaimPhase::Claiming) {
        return Ok(false);
    }
    let (target, instance) = (Box::new(pod.target(sandbox)), pod.runtime_instance());
    let mut call = |what, action| {
        let step = Step::new(what, action).occasion(instance.as_str()).until(deadline);
        // The runtime's client has tried several times already.
        if let Some(failure) = draft.ledger.failure(&step.id) {
            return Err(format!("cannot {what}: {}", failure.cause));
        }
        match draft.ask(step) {
            Progress::Answered(Answer::Refused(cause)) => Err(format!("cannot {what}: {cause}")),
            progress => Ok(matches!(progress, Progress::Answered(_))),
        }
    };
    Ok((!needs_init || call("initialise the runtime", Action::Init { target: target.clone(), request })?)
        && (mounts.is_empty()
            || call("mount the volumes", Action::Mount { target, mounts, instance: instance.clone() })?))
}

/// The Pod, once the Sandbox runs as the claim asked.
fn wait<'a>(claim: &SandboxClaim, sandbox: &Sandbox, draft: &mut Draft<'a>) -> Result<Option<&'a Pod>, String> {
    let (fleet, conditions) = (draft.world.fleet, &sandbox.status.conditions);
    if sandbox.has_ended() {
        return Err(format!("it ended: {}", sandbox.status.message));
    }
    // New labels do not disturb a Pod, so only a change to a container has to be seen first.
    if sandbox.is_observed() || claim.spec.inplace_update.is_none() {
        if let Some(ready) = conditions.get(ConditionType::Ready).filter(|it| it.reason == Reason::StartContainerFailed)
        {
            return Err(format!("a container cannot start: {}", ready.message));
        }
        let running = sandbox.state(draft.world.now) == SandboxState::Running
            && conditions.reason(ConditionType::InplaceUpdate) != Some(&Reason::InplaceUpdating)
            && !sandbox.status.pod_info.pod_ip.is_empty();
        if let Some(pod) = fleet.pods.get(&sandbox.key()).filter(|pod| running && !pod.belongs_elsewhere(sandbox)) {
            return Ok(Some(pod));
        }
    }
    let taken = sandbox.metadata.annotations.get(annotation::CLAIM_TIMESTAMP).and_then(|text| text.parse().ok());
    let patience = span(&claim.spec.wait_ready_timeout, SignedDuration::from_mins(1));
    // A Sandbox stands still while nobody leads, and that is not its fault.
    let since = taken.unwrap_or(sandbox.metadata.created()).end_of_second().max(draft.world.leading_since);
    let obstacle = sandbox.obstacle(fleet);
    if !draft.is_due(since + patience) {
        if let Some(obstacle) = obstacle {
            draft.remark(Reason::SandboxNotReady, format!("Sandbox {}: {obstacle}", sandbox.metadata.name));
        }
        return Ok(None);
    }
    let obstacle = obstacle.map(|obstacle| format!(": {obstacle}")).unwrap_or_default();
    Err(format!("not ready within spec.waitReadyTimeout ({}){obstacle}", duration::format(patience)))
}
