//! Deleting members: the dead, the surplus, and those that a rollout replaces.

use super::members::{Age, Members};
use super::ration::EventRation;
use crate::api::Sandbox;
use crate::fleet::Standing::{self, Abandoned, Dead, Fresh, Pending, Recycled, Unready};
use crate::plan::{Draft, EventReason, Step, Subject};

#[derive(Clone, Copy)]
enum Why {
    Dead,
    Surplus,
    Outdated,
}

/// How many available members a rollout may be without.
pub fn budget(members: &Members<'_>) -> usize {
    members.set.spec.update_strategy.resolve(members.set.replicas()).unwrap_or(0)
}

/// Returns how many deletions it planned. Old members stay unless `can_replace`.
pub fn shrink(
    members: &Members<'_>,
    can_replace: bool,
    wave: usize,
    events: &mut EventRation,
    draft: &mut Draft<'_>,
) -> usize {
    let wanted = members.set.replicas();
    let surplus = members.count(Age::Any, &Standing::COUNTED).saturating_sub(wanted);
    let mut victims: Vec<_> = members.iter(Age::Any, &[Dead]).take(wave).map(|it| (it, Why::Dead)).collect();

    let abandoned = members.iter(Age::Any, &[Abandoned]);
    let old = members.iter(Age::Old, &[Pending, Unready, Recycled, Fresh]);
    let spare = abandoned.chain(old).chain(members.iter(Age::Current, &[Pending, Recycled, Unready, Fresh]));
    let removals = surplus.max(members.count(Age::Any, &[Abandoned]));
    victims.extend(spare.take(removals.min(wave)).map(|it| (it, Why::Surplus)));

    if removals == 0 && can_replace {
        // Whatever is not available uses up the budget, so replacements that cannot start stop the rollout.
        let lacking = wanted.saturating_sub(members.count(Age::Any, &Standing::AVAILABLE));
        let available = members.iter(Age::Old, &[Recycled, Fresh]).take(budget(members).saturating_sub(lacking));
        let outdated = members.iter(Age::Old, &Standing::STARTING).chain(available);
        victims.extend(outdated.take(wave).map(|it| (it, Why::Outdated)));
    }
    // One that a claim is taking leaves the pool anyway.
    victims.retain(|(member, _)| !members.fleet.is_reserved(&member.key()));
    victims.iter().for_each(|(member, why)| delete(member, *why, events, draft));
    victims.len()
}

fn delete(member: &Sandbox, why: Why, events: &mut EventRation, draft: &mut Draft<'_>) {
    let (key, about) = (member.key(), Subject::of(member));
    let event = match why {
        Why::Dead => about.normal(EventReason::FailedSandboxDeleted, format!("Sandbox {key} deleted")),
        Why::Surplus => about.normal(EventReason::SandboxScaledDown, format!("Sandbox {key} locked and deleted")),
        Why::Outdated => draft.subject.normal(EventReason::RollingUpdate, format!("Deleted sandbox {key} for update")),
    };
    let step = Step::delete("delete a member", member);
    let is_told = !matches!(why, Why::Outdated) || events.allows(draft.world.now);
    draft.write(if is_told { step.then(event) } else { step });
}
