//! What holds objects up, and what to do about it. The causes are the controllers' own, read from the conditions.

use std::collections::HashMap;

use jiff::SignedDuration;
use serde::{Serialize, Serializer};

use crate::api::keys::label;
use crate::api::upgrade::{FailureRecord, Outcome};
use crate::api::{
    Condition, ConditionType, Conditions, Kind, Meta, Op, OpPhase, Reason, Sandbox, SandboxClaim, SandboxPhase,
    SandboxSet, Time, Truth,
};

/// A running controller answers well within this.
const UNANSWERED_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// Pulling a large image, or a long grace period, takes less.
const SLOW_AFTER: SignedDuration = SignedDuration::from_mins(5);

pub const NO_STATUS: &str = "NoStatus";
const UPGRADE_FAILED: &str = "UpgradeFailed";

const RETRIED: &str = "mend the cause; sandkeeper tries again by itself";
const REPAIR: &str = "create a corrected op, which takes failed Sandboxes over; then delete the failed op";

pub struct Trouble {
    pub reason: String,
    cause: String,
    since: Option<Time>,
    next: &'static str,
    /// Nothing waits for it any more, so it comes last.
    is_over: bool,
}

/// The objects of one kind that have the same trouble.
#[derive(Debug, PartialEq, Serialize)]
pub struct Stuck {
    #[serde(serialize_with = "kind_name")]
    pub kind: Kind,
    pub objects: Vec<String>,
    pub reason: String,
    /// As the first of them reports it.
    pub cause: String,
    pub since: Option<Time>,
    pub next: &'static str,
    /// Shows more about the first of them.
    pub command: Option<String>,
    #[serde(skip)]
    is_over: bool,
}

fn kind_name<S: Serializer>(kind: &Kind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

#[derive(Default)]
pub struct Troubles {
    groups: Vec<Stuck>,
    index: HashMap<(Kind, String, &'static str), usize>,
}

impl Troubles {
    pub fn add(&mut self, kind: Kind, meta: &Meta, shown_as: String, trouble: Trouble, command: Option<String>) {
        let Trouble { reason, cause, since, next, is_over } = trouble;
        // Messages name their own object, or a pool's member, and would otherwise never be equal.
        let words = cause.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '.');
        let is_own =
            |word: &str| word.strip_prefix(&*meta.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let common: Vec<_> = words.filter(|word| !is_own(word) && **word != *meta.namespace).collect();
        let at = *self.index.entry((kind, format!("{reason} {}", common.join(" ")), next)).or_insert(self.groups.len());
        if at == self.groups.len() {
            self.groups.push(Stuck { kind, objects: Vec::new(), reason, cause, since, next, command, is_over });
        }
        let group = &mut self.groups[at];
        group.objects.push(shown_as);
        group.since = group.since.into_iter().chain(since).min();
    }

    /// What still goes on comes first. The kinds take turns, largest group first, so that a cut list hides none of them.
    pub fn sorted(mut self) -> Vec<Stuck> {
        let kinds = [Kind::Op, Kind::Set, Kind::Claim, Kind::Sandbox];
        self.groups.sort_by_key(|group| std::cmp::Reverse(group.objects.len()));
        let (mut turns, mut ranked) = (HashMap::<_, usize>::new(), Vec::new());
        for group in self.groups {
            let turn = *turns.entry((group.is_over, group.kind)).and_modify(|turn| *turn += 1).or_default();
            ranked.push(((group.is_over, turn, kinds.iter().position(|kind| *kind == group.kind)), group));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, group)| group).collect()
    }
}

impl Trouble {
    fn new(reason: &str, cause: impl Into<String>, since: Option<Time>, next: &'static str) -> Self {
        Self { reason: reason.to_owned(), cause: cause.into(), since, next, is_over: false }
    }

    fn of(condition: &Condition, next: &'static str) -> Self {
        Self::new(condition.reason.as_str(), &*condition.message, Some(condition.last_transition_time), next)
    }

    /// Whether a Sandbox's Pod may have more to tell.
    pub fn is_of_pod(&self) -> bool {
        ![UPGRADE_FAILED, Reason::PodCreateFailed.as_str(), Reason::InvalidSpec.as_str()].contains(&&*self.reason)
    }

    fn over(self) -> Self {
        Self { is_over: true, ..self }
    }
}

pub fn of_op(op: &Op, now: Time) -> Option<Trouble> {
    let conditions = &op.status.conditions;
    let progress = conditions.get(ConditionType::Progressing);
    of_any(&op.metadata, op.status.phase.is_some(), conditions, now).or_else(|| match &progress?.reason {
        Reason::InvalidSpec => Some(Trouble::of(progress?, "delete it, and create a corrected op").over()),
        reason if op.status.phase == Some(OpPhase::Failed) => {
            let (updated, failed) = (op.status.updated_replicas, op.status.failed_replicas);
            let untouched = op.status.replicas.saturating_sub(updated).saturating_sub(failed);
            let first = conditions.get(ConditionType::SandboxesFailed).map_or(&progress?.message, |it| &it.message);
            let cause = format!("it ended with {updated} updated, {failed} failed and {untouched} untouched: {first}");
            Some(Trouble::new(reason.as_str(), cause, Some(progress?.last_transition_time), REPAIR).over())
        }
        Reason::BudgetExhausted => {
            Some(Trouble::of(progress?, "read why its Sandboxes failed before you let it go on to others"))
        }
        Reason::SandboxesHeld => Some(Trouble::of(progress?, "wait, or end what holds them")),
        _ => None,
    })
}

pub fn of_pool(set: &SandboxSet, starting: usize, now: Time) -> Option<Trouble> {
    let conditions = &set.status.conditions;
    let frozen = conditions.get(ConditionType::Outdated).filter(|it| it.reason == Reason::BudgetExhausted);
    let short = conditions.get(ConditionType::Stocked).and_then(|stocked| {
        let next = match stocked.reason {
            Reason::MembersFailing => "correct the pool's template, or mend the cause; the pool then fills by itself",
            Reason::MembersWaiting => "add nodes, or ask for less in the pool's template",
            Reason::BudgetExhausted if starting == 0 => "raise spec.scaleStrategy.maxUnavailable",
            _ => return None,
        };
        Some(Trouble::of(stocked, next))
    });
    let frozen = frozen.map(|it| Trouble::of(it, "raise spec.updateStrategy.maxUnavailable"));
    of_any(&set.metadata, set.status.observed_generation > 0, conditions, now).or(short).or(frozen)
}

pub fn of_claim(claim: &SandboxClaim, now: Time) -> Option<Trouble> {
    let conditions = &claim.status.conditions;
    let unprepared = conditions.get(ConditionType::SandboxesFailed);
    let Some(end) = conditions.get(ConditionType::Completed).filter(|_| claim.is_completed()) else {
        let unprepared =
            unprepared.map(|it| Trouble::of(it, "mend the cause; the claim tries other Sandboxes meanwhile"));
        return of_any(&claim.metadata, claim.status.phase.is_some(), conditions, now).or(unprepared);
    };
    let trouble = match end.reason {
        Reason::AllReplicasClaimed => return None,
        Reason::TimeoutReached => {
            let why = unprepared.map(|it| format!(": {}", it.message)).unwrap_or_default();
            let cause =
                format!("it timed out before pool {} had given all it asked for{why}", claim.spec.template_name);
            Trouble { cause, ..Trouble::of(end, "see to the pool's stock, then claim again") }
        }
        Reason::SandboxSetNotFound => {
            Trouble::of(end, "create the pool or correct spec.templateName, then claim again")
        }
        _ => Trouble::of(end, "create a corrected claim"),
    };
    Some(trouble.over())
}

pub fn of_sandbox(sandbox: &Sandbox, now: Time) -> Option<Trouble> {
    let (meta, status) = (&sandbox.metadata, &sandbox.status);
    let ready = status.conditions.get(ConditionType::Ready);
    if meta.is_deleting() {
        return of_any(meta, true, &status.conditions, now);
    } else if sandbox.has_ended() {
        let next = "delete it: a Sandbox that has ended never runs again";
        let ended = Trouble::new("Failed", &*status.message, ready.map(|it| it.last_transition_time), next);
        return sandbox.is_in(SandboxPhase::Failed).then(|| ended.over());
    }
    let reported = status.conditions.iter().filter(|it| it.status == Truth::False).find_map(|condition| {
        let next = match (&condition.r#type, &condition.reason) {
            (ConditionType::Ready, Reason::PodCreateFailed | Reason::StartContainerFailed) => RETRIED,
            (ConditionType::RuntimeInitialized, Reason::Failed) => RETRIED,
            (ConditionType::InplaceUpdate, Reason::Failed) => "edit the template again: the newest edit wins",
            (ConditionType::Recycling, Reason::RecyclingFailed | Reason::RecyclingTimeout) => {
                "look at it, then delete it: it does not return to its pool"
            }
            _ => return None,
        };
        Some(Trouble::of(condition, next))
    });
    let rests = sandbox.is_ready() || status.conditions.is_true(ConditionType::SandboxPaused);
    let since = status.conditions.iter().map(|it| it.last_transition_time).fold(meta.created(), Time::max);
    // An op's deadline watches over what it has locked.
    let slow =
        status.phase.as_ref().filter(|_| !rests && sandbox.lock().is_none() && now > since + SLOW_AFTER).map(|phase| {
            let cause = format!("it is {phase} and not ready, and reports no error");
            Trouble::new("NotReady", cause, Some(since), "read its Pod's Events and readiness probe")
        });
    let general = of_any(meta, status.phase.is_some(), &status.conditions, now);
    of_upgrade(sandbox).or(reported).or(general).or(slow)
}

fn of_upgrade(sandbox: &Sandbox) -> Option<Trouble> {
    let conditions = &sandbox.status.conditions;
    let Some(step) = conditions.get(ConditionType::Upgrading).filter(|step| step.reason.is_upgrade_failure()) else {
        sandbox.metadata.labels.is_true(label::UPGRADE_FAILED).then_some(())?;
        let Outcome::Failed(cause) = sandbox.op_record()?.outcome? else { return None };
        let trouble = Trouble::new(UPGRADE_FAILED, cause, None, REPAIR);
        return Some(if sandbox.is_in(SandboxPhase::Upgrading) { trouble } else { trouble.over() });
    };
    let failure = FailureRecord::read(conditions);
    let next = match failure.as_ref().is_some_and(|failure| failure.terminal) {
        true if step.reason == Reason::PostUpgradeFailed => {
            "create an op with a corrected hook, which runs in the new Pod"
        }
        true => "create a corrected op; the old Pod has not been deleted",
        false if sandbox.lock().is_some() => "mend the cause before the recovery window ends, and the upgrade goes on",
        false => "mend the cause and the upgrade goes on, or create a corrected op",
    };
    Some(Trouble { since: failure.map(|failure| failure.since), ..Trouble::of(step, next) })
}

fn of_any(meta: &Meta, is_answered: bool, conditions: &Conditions, now: Time) -> Option<Trouble> {
    if let Some(stalled) = conditions.get(ConditionType::Stalled) {
        let next = match stalled.reason {
            Reason::InvalidSpec | Reason::InvalidRetention | Reason::UnknownPhase => "correct the field that it names",
            Reason::Unscheduled => "add nodes, or ask for less in the template",
            Reason::RateLimited => "wait: --max-sandbox-create-delay bounds this",
            Reason::NoAvailableSandboxes => "raise the pool's replicas, or see why it does not fill",
            _ => RETRIED,
        };
        return Some(Trouble::of(stalled, next));
    }
    let look = "see that sandkeeper runs and has a leader";
    match meta.deletion_timestamp {
        Some(since) => (now > since + SLOW_AFTER).then(|| {
            let cause = format!("its deletion waits for finalizer {}", meta.finalizers.join(", "));
            Trouble::new("Deleting", cause, Some(since), "see that the finalizer's owner runs, and the Pod can stop")
        }),
        None => (!is_answered && now > meta.created() + UNANSWERED_AFTER)
            .then(|| Trouble::new(NO_STATUS, "no controller has written its status", meta.creation_timestamp, look)),
    }
}
