//! Whether a claim can be served at all, and from what.

use jiff::SignedDuration;

use super::status::Ending;
use crate::admission;
use crate::api::{Kind, Reason, SandboxClaim, SandboxSet, Template};
use crate::plan::pool::revision::template_of;
use crate::plan::{Action, Answer, Draft, Progress, Step};

pub struct Request<'a> {
    pub claim: &'a SandboxClaim,
    pub set: &'a SandboxSet,
    /// A pool whose template has gone still hands out its stock.
    pub template: Result<&'a Template, String>,
}

pub enum Lookup<'a> {
    Ready(Request<'a>),
    /// A step is finding out.
    Pending,
    Hopeless(Ending),
}

pub fn look_up<'a, 'w: 'a>(claim: &'a SandboxClaim, draft: &mut Draft<'w>) -> Lookup<'a> {
    let fleet = draft.world.fleet;
    let set = fleet.sets.get(&claim.pool()).map(|set| &**set);
    let template = set.map(|set| template_of(fleet, set));
    let verdict = admission::claim(claim, None, set, template.as_ref().and_then(|it| it.as_ref().ok().copied()));
    if !verdict.is_allowed() {
        return Lookup::Hopeless(Ending::Invalid(verdict.message()));
    }
    let resize = claim.spec.inplace_update.as_ref().and_then(|update| update.resources.as_ref());
    if resize.is_some_and(|resize| *resize != Default::default()) && !draft.world.settings.resize_allowed {
        return Lookup::Hopeless(Ending::ResizeDisabled);
    }
    let Some((set, template)) = set.zip(template) else { return confirm_absence(claim, draft) };
    // The garbage collector is taking its members.
    if set.metadata.is_deleting() {
        return Lookup::Hopeless(Ending::NoPool);
    }
    if let Err(cause) = &template
        && !claim.spec.dynamic_volumes_mount.is_empty()
    {
        draft.stall(Reason::NoAvailableSandboxes, format!("SandboxSet {} has no template: {cause}", set.metadata.name));
        return Lookup::Pending;
    }
    check_mounts(claim, draft).unwrap_or(Lookup::Ready(Request { claim, set, template }))
}

/// A pool made a moment before its claim may not have reached us yet.
fn confirm_absence(claim: &SandboxClaim, draft: &mut Draft<'_>) -> Lookup<'static> {
    // Such a name would not stay one part of a URL.
    if crate::kubernetes::names::check_dns_subdomain(&claim.spec.template_name).is_err() {
        return Lookup::Hopeless(Ending::NoPool);
    }
    match draft.ask(Step::read(Kind::Set, claim.pool())) {
        Progress::Answered(Answer::Missing) => return Lookup::Hopeless(Ending::NoPool),
        // It was there and has gone again since.
        Progress::Answered(_) => draft.wake_at(draft.world.now + SignedDuration::from_millis(100)),
        Progress::Planned | Progress::Failed(_) => {}
    }
    Lookup::Pending
}

/// `None` once the mounts are known to be possible, so that a wrong one costs no Sandbox.
fn check_mounts(claim: &SandboxClaim, draft: &mut Draft<'_>) -> Option<Lookup<'static>> {
    let mounts = Some(claim.spec.dynamic_volumes_mount.clone()).filter(|mounts| !mounts.is_empty())?;
    let step = Step::new("check spec.dynamicVolumesMount", Action::CheckMounts { mounts });
    let step = step.occasion(claim.metadata.generation.to_string());
    if let Some(failure) = draft.ledger.failure(&step.id).filter(|failure| failure.permanent) {
        return Some(Lookup::Hopeless(Ending::Invalid(format!("spec.dynamicVolumesMount: {}", failure.cause))));
    }
    (!matches!(draft.ask(step), Progress::Answered(_))).then_some(Lookup::Pending)
}
