//! Choosing members for a claim, and creating Sandboxes when there are none.

use std::cell::LazyCell;

use super::request::Request;
use super::stamp::{changes_pod, stamp};
use crate::api::keys::{annotation, label};
use crate::api::{Reason, Sandbox, SandboxState, digest};
use crate::fleet::{Extras, Lot, Standing};
use crate::plan::member::{name_prefix, new_member};
use crate::plan::pool::revision::Current;
use crate::plan::{Draft, EventReason, Step, StepId, World};

const TAKE: &str = "take a Sandbox from the pool";
const CREATE: &str = "create a Sandbox";
/// A digest, a dash and a counter.
const SUFFIX: usize = 20;
/// How many members a claim passes over when its takes are refused, in case the fault is one member's.
const MOST_PASSED_OVER: u32 = 8;

/// Plans up to `count` more Sandboxes for the claim.
pub fn take(request: &Request<'_>, count: usize, draft: &mut Draft<'_>) {
    if count == 0 {
        return;
    }
    let (Request { claim, set, .. }, world) = (request, draft.world);
    // Most claims never need it, and it costs more than all the rest of their plan.
    let current = LazyCell::new(|| Current::of(world.fleet, set, request.template.clone()?));
    let is_current = |label: &str, extras| current.as_ref().is_ok_and(|current| current.covers(label, extras));
    let is_newest = |label: &str| set.status.update_revision.as_ref().is_some_and(|newest| newest.as_str() == label);

    // A member that only refers to its template gets a copy to change, which must be what its Pod was made from.
    let needs_copy = set.spec.template.is_none() && changes_pod(claim);
    let mut lots: Vec<_> = world.fleet.stock(set).lots.iter().collect();
    lots.retain(|lot| !needs_copy || is_current(&lot.revision, lot.extras));
    lots.sort_by_key(|lot| !is_newest(&lot.revision));

    let refusals = draft.ledger.failure(&StepId::new(TAKE)).map_or(0, |failure| failure.tries % MOST_PASSED_OVER);
    let usable = |member: &&Sandbox| {
        let label = member.metadata.labels.get(label::TEMPLATE_HASH).unwrap_or_default();
        member.spec.template.is_some() || !changes_pod(claim) || is_current(label, Extras::of_member(member))
    };
    let picked: Vec<_> = candidates(request, &lots, world).filter(usable).take(count + refusals as usize).collect();
    let picked = &picked[picked.len().saturating_sub(count)..];
    for member in picked {
        let label = member.metadata.labels.get(label::TEMPLATE_HASH).unwrap_or_default();
        let renamed = !is_newest(label) && is_current(label, Extras::of_member(member));
        let step = Step::edit(TAKE, *member, |sandbox| {
            // Recycling knows only one name for a revision.
            if renamed && let Ok(current) = &*current {
                sandbox.metadata.labels.insert(label::TEMPLATE_HASH, current.revision.as_str());
            }
            stamp(sandbox, request, false, draft);
        });
        draft.write(step);
    }

    if picked.len() == count {
        return;
    }
    let mut message = format!("No available sandboxes in pool {}", set.metadata.name);
    if claim.spec.create_on_no_stock {
        match &*current {
            Ok(current) => return create(request, current, count - picked.len(), draft),
            Err(cause) => message += &format!(", and none can be created: {cause}"),
        }
    }
    draft.warn(EventReason::NoAvailableSandboxes, &message);
    draft.stall(Reason::NoAvailableSandboxes, message);
}

fn candidates<'a>(request: &'a Request<'_>, lots: &'a [&Lot], world: World<'a>) -> impl Iterator<Item = &'a Sandbox> {
    let names = lots.iter().flat_map(|lot| Standing::AVAILABLE.into_iter().flat_map(|standing| lot.names(standing)));
    let members = names.filter_map(move |name| world.fleet.sandboxes.named(&request.set.metadata.namespace, name));
    let free = members.map(|member| &**member).filter(move |member| !world.fleet.is_reserved(&member.key()));
    // A member's status waits behind the claims, so in a burst its Pod knows better.
    let works = move |member: &Sandbox| {
        world.fleet.pods.get(&member.key()).map_or(member.status.pod_info.pod_uid.is_none(), |pod| pod.is_usable())
    };
    free.filter(move |member| member.state(world.now) == SandboxState::Available && works(member))
}

fn create(request: &Request<'_>, current: &Current, count: usize, draft: &mut Draft<'_>) {
    let (Request { claim, set, .. }, fleet) = (request, draft.world.fleet);
    // The first free names are the same in every plan, so a create that is sent twice makes one Sandbox. After a loss
    // they change, because the lost Sandbox's Pod may linger.
    let losses = fleet.losses(claim);
    let series = digest(&[claim.metadata.uid.as_str(), &(losses.delivered + losses.unprepared).to_string()]);
    let prefix = name_prefix(set, draft.world.settings, SUFFIX);
    let keys = (0u32..).map(|counter| set.key().sibling(&format!("{prefix}{series}-{counter}")));

    let mut blank = new_member(set, &current.template, &current.revision);
    blank.metadata.annotations.insert(annotation::PRIORITY, "100");
    let count = if draft.ledger.failure(&StepId::new(CREATE)).is_some() { 1 } else { count };
    for key in keys.filter(|key| fleet.sandboxes.get(key).is_none()).take(count) {
        let mut sandbox = blank.clone();
        sandbox.metadata.name = key.name;
        stamp(&mut sandbox, request, true, draft);
        draft.write(Step::create(CREATE, &sandbox));
    }
}
