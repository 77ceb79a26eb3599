//! Creating the members that a pool lacks.

use super::Notes;
use super::members::{Age, Members};
use super::revision::Current;
use crate::fleet::Standing;
use crate::plan::member::{name_prefix, new_member};
use crate::plan::{Draft, EventReason, Step, StepId};

/// Kubernetes' own for generated names: none can spell a word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: u32 = 5;
const CREATE: &str = "create a member";

/// How many more members `scaleStrategy.maxUnavailable` lets start now.
pub fn room(members: &Members<'_>) -> usize {
    let limit = members.set.spec.scale_strategy.resolve(members.set.replicas());
    let unavailable = members.count(Age::Any, &Standing::COUNTED) - members.count(Age::Any, &Standing::AVAILABLE);
    limit.map_or(usize::MAX, |limit| limit.saturating_sub(unavailable))
}

/// Returns how many creations it planned.
pub fn grow(members: &Members<'_>, current: &Current, wave: usize, notes: &mut Notes, draft: &mut Draft<'_>) -> usize {
    let (set, Notes { backoff, events, .. }) = (members.set, notes);
    let missing = set.replicas().saturating_sub(members.count(Age::Any, &Standing::COUNTED));
    if missing == 0 || !draft.is_due(backoff.retry_at) {
        return 0;
    }
    let mut count = missing.min(wave).min(room(members));
    if draft.ledger.failure(&StepId::new(CREATE)).is_some() {
        count = count.min(1);
    } else if backoff.cause(members).is_some() {
        let starting = members.count(Age::Current, &Standing::STARTING);
        count = count.min(draft.world.settings.set_batch.max(1).saturating_sub(starting));
    }
    if count == 0 {
        return 0;
    }
    let mut member = new_member(set, &current.template, &current.revision);
    let prefix = name_prefix(set, draft.world.settings, SUFFIX as usize);
    member.metadata.generate_name = prefix.as_str().into();
    let mut create = Step::creator(CREATE, &member);
    for _ in 0..count {
        // We choose the name, so that a create that got no reply can be sent again.
        let (bits, base) = ((draft.world.random)(), ALPHABET.len() as u128);
        let suffix = (0..SUFFIX).map(|digit| char::from(ALPHABET[(bits / base.pow(digit) % base) as usize]));
        let name: String = prefix.chars().chain(suffix).collect();
        let mut step = create(&name);
        if events.allows(draft.world.now) {
            let message = format!("Sandbox {} created", set.key().sibling(&name));
            step = step.then(draft.subject.normal(EventReason::SandboxCreated, message));
        }
        draft.write(step.or_warn(EventReason::CreateSandboxFailed, "Failed to create sandbox: "));
    }
    count
}
