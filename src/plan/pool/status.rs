//! A pool's counters, why it is short, and how often that is written.

use super::backoff::Backoff;
use super::members::{Age, Members};
use super::ration::Ration;
use super::revision::Current;
use super::{grow, shrink};
use crate::api::keys::label;
use crate::api::{ConditionType, Reason, Revision, Sandbox, SandboxSet, SandboxSetStatus, Time, Version};
use crate::fleet::{Fleet, Standing};
use crate::plan::Draft;

/// The members that have waited longest show a cause if any does.
const MOST_READ: usize = 8;

pub fn describe(members: &Members<'_>, current: Option<&Current>, now: Time) -> SandboxSetStatus {
    let set = members.set;
    let count = |age, standings| i32::try_from(members.count(age, standings)).unwrap_or(i32::MAX);
    let mut status = SandboxSetStatus {
        observed_generation: set.metadata.generation,
        replicas: count(Age::Any, &Standing::COUNTED),
        available_replicas: count(Age::Any, &Standing::AVAILABLE),
        updated_replicas: count(Age::Current, &Standing::COUNTED),
        updated_available_replicas: count(Age::Current, &Standing::AVAILABLE),
        selector: format!("{}=false,{}={}", label::CLAIMED, label::POOL, set.metadata.name).into(),
        ..set.status.clone()
    };
    if let Some(current) = current {
        status.update_revision = Some(current.revision.clone());
        status.current_revision = Some(current.template_name(set));
    }
    let outdated = (status.updated_replicas < status.replicas).then(|| match shrink::budget(members) {
        0 => (Reason::BudgetExhausted, "old members stay while spec.updateStrategy.maxUnavailable is 0: raise it"),
        _ => (Reason::Updating, "old members are replaced as new ones become available"),
    });
    match outdated {
        Some((reason, message)) => status.conditions.set(ConditionType::Outdated, true, reason, message, now),
        None => status.conditions.remove(ConditionType::Outdated),
    }
    status
}

/// Says whether the pool is full, and why not.
pub fn explain(
    status: &mut SandboxSetStatus,
    members: &Members<'_>,
    has_template: bool,
    backoff: &Backoff,
    draft: &Draft<'_>,
) {
    let full = members.count(Age::Any, &Standing::AVAILABLE) >= members.set.replicas();
    let (reason, message) = if full {
        (Reason::AllAvailable, String::new())
    } else if let Some(cause) = backoff.cause(members) {
        (Reason::MembersFailing, format!("new members end, and are replaced more and more slowly: {cause}"))
    } else {
        let mut waiting = members.iter(Age::Any, &Standing::STARTING).take(MOST_READ);
        waiting.find_map(|member| trouble(members.fleet, member)).unwrap_or_else(|| {
            let (reason, message) = shortage(members, has_template);
            (reason, message.to_owned())
        })
    };
    status.conditions.set(ConditionType::Stocked, full, reason, &draft.cut(&message), draft.world.now);
}

fn trouble(fleet: &Fleet, member: &Sandbox) -> Option<(Reason, String)> {
    let reason = if member.unscheduled(fleet).is_some() { Reason::MembersWaiting } else { Reason::MembersFailing };
    Some((reason, format!("Sandbox {}: {}", member.metadata.name, member.obstacle(fleet)?)))
}

fn shortage(members: &Members<'_>, has_template: bool) -> (Reason, &'static str) {
    let missing = members.count(Age::Any, &Standing::COUNTED) < members.set.replicas();
    if missing && !has_template {
        (Reason::InvalidSpec, "the pool has no usable template: see the condition Stalled")
    } else if missing && grow::room(members) == 0 {
        (Reason::BudgetExhausted, "spec.scaleStrategy.maxUnavailable lets no more members start")
    } else if missing {
        (Reason::MembersMissing, "members have yet to be created")
    } else if members.count(Age::Any, &Standing::STARTING) > 0 {
        (Reason::MembersStarting, "members are not ready yet")
    } else {
        (Reason::SandboxesHeld, "members are locked or being recycled")
    }
}

/// Rations a pool's status writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pace {
    announced: Option<(i64, Option<Revision>)>,
    version: Version,
    /// Once a second for a busy pool. A quiet one has enough in hand to show a claim and its refill at once.
    writes: Ration<1, 4>,
}

fn is_news(set: &SandboxSet, status: &SandboxSetStatus) -> bool {
    let head = |status: &SandboxSetStatus| (status.observed_generation, status.update_revision.clone());
    head(status) != head(&set.status)
}

impl Pace {
    /// Whether to store this status before acting on it. Only once, so that a failing write does not stop the pool.
    pub fn announces(&mut self, set: &SandboxSet, status: &SandboxSetStatus) -> bool {
        let head = Some((status.observed_generation, status.update_revision.clone()));
        is_news(set, status) && std::mem::replace(&mut self.announced, head.clone()) != head
    }

    /// The status to store now: the old one, with a wake-up, if the pool has written too often of late.
    pub fn coalesce(&mut self, set: &SandboxSet, status: SandboxSetStatus, draft: &mut Draft<'_>) -> SandboxSetStatus {
        if std::mem::replace(&mut self.version, set.metadata.version) != set.metadata.version {
            self.writes.spend(draft.world.now);
        }
        let due = self.writes.due();
        if status == set.status || is_news(set, &status) || draft.is_due(due) { status } else { set.status.clone() }
    }
}
