//! Where each Sandbox stands with an op. `plan` and `status` show the same survey that the op acts on.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::change::{Changes, Effect};
use crate::api::keys::{annotation, label};
use crate::api::upgrade::{FailureRecord, OpRecord, Outcome, Stage};
use crate::api::{ConditionType, Op, Reason, Sandbox, SandboxPhase, StartState, Time, Uid};
use crate::fleet::Selection;
use crate::plan::World;

/// A deadline that passed while nobody led waits this long for the Sandbox's own pass to catch up.
const OUTAGE_GRACE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Skipped(Skip),
    /// Can be started as soon as there is a slot.
    Ready,
    Held(Hold),
    /// `window` is the failure, while `deadline` is the end of its recovery window.
    Updating {
        deadline: Time,
        window: Option<String>,
    },
    Updated,
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    UpToDate,
    Gone,
    NotSelected,
    CreatedLater,
    OtherState,
    TemplateRef,
    NoPatch,
    OutsideRevision,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Locked by that op, or failed in it.
    ByOp(Uid),
    RunsHook,
    /// Pausing, resuming, being prepared for a claim, or just edited.
    Changing,
}

impl Standing {
    pub fn is_candidate(&self) -> bool {
        matches!(self, Self::Ready | Self::Held(_))
    }

    pub fn is_updating(&self) -> bool {
        matches!(self, Self::Updating { .. })
    }

    pub fn is_updated(&self) -> bool {
        *self == Self::Updated
    }

    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }
}

impl Skip {
    /// Completes "skipped because ...".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::UpToDate => "the template already has the patch",
            Self::Gone => "it has ended, or is being deleted or recycled",
            Self::NotSelected => "the selector no longer matches",
            Self::CreatedLater => "it was created after the op started",
            Self::OtherState => "its phase is not in spec.stateFilter",
            Self::TemplateRef => "it uses templateRef, and only an inline template can be patched",
            Self::NoPatch => "the op has no patch",
            Self::OutsideRevision => "the patch changes only unknown fields or spellings",
        }
    }
}

pub struct Entry<'a> {
    pub sandbox: &'a Sandbox,
    pub standing: Standing,
    /// The op's account of a Sandbox that it started. One that another controller started has yet to be stored.
    pub record: Option<OpRecord>,
}

/// One op's settings at one moment.
pub struct Rules<'a, 'w> {
    op: &'a Op,
    world: World<'w>,
    started: Time,
    last_second: Option<&'a BTreeSet<Uid>>,
    pub window: SignedDuration,
    pub deadline: SignedDuration,
}

pub struct Survey<'w> {
    /// By name.
    pub entries: Vec<Entry<'w>>,
    /// The latest start or success.
    pub last_progress: Time,
}

impl<'w> Survey<'w> {
    pub fn new(rules: &Rules<'_, 'w>, selection: &Selection, changes: &mut Changes) -> Self {
        changes.prepare(rules.op, selection.members.len());
        let sandboxes = selection.members.iter().filter_map(|key| rules.world.fleet.sandboxes.get(key));
        let entries: Vec<_> = sandboxes.map(|sandbox| rules.entry(sandbox, selection, changes)).collect();
        let progress = entries.iter().filter_map(|entry| entry.record.as_ref()).map(|record| match record.outcome {
            Some(Outcome::Updated(time)) => time,
            _ => record.started,
        });
        Self { last_progress: progress.max().unwrap_or_default(), entries }
    }

    pub fn count(&self, class: fn(&Standing) -> bool) -> usize {
        self.entries.iter().filter(|entry| class(&entry.standing)).count()
    }

    /// All that the op has started or has yet to start.
    pub fn total(&self) -> usize {
        self.count(|standing| !matches!(standing, Standing::Skipped(_)))
    }

    /// How many may be updating or failed at once.
    pub fn limit(&self, op: &Op) -> usize {
        let limit = op.spec.update_strategy.max_unavailable.as_ref().and_then(|limit| limit.resolve(self.total()));
        limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(1).max(1)
    }

    pub fn free_slots(&self, op: &Op) -> usize {
        self.limit(op).saturating_sub(self.count(|standing| standing.is_updating() || standing.is_failed()))
    }
}

impl<'a, 'w> Rules<'a, 'w> {
    /// `started` is in whole seconds; `last_second` holds those of that second that came before the start, if known.
    pub fn new(op: &'a Op, world: World<'w>, started: Time, last_second: Option<&'a BTreeSet<Uid>>) -> Self {
        let window = op.recovery_window().ok().flatten().unwrap_or(world.settings.recovery_window);
        let deadline = op.progress_deadline().ok().flatten().unwrap_or(world.settings.progress_deadline);
        Self { op, world, started, last_second, window, deadline }
    }

    /// When a deadline takes effect. Our own outage must fail no upgrade.
    pub fn fires(&self, deadline: Time) -> Time {
        if deadline < self.world.leading_since { self.world.leading_since + OUTAGE_GRACE } else { deadline }
    }

    fn entry(&self, sandbox: &'w Sandbox, selection: &Selection, changes: &mut Changes) -> Entry<'w> {
        let (uid, stored) = (&self.op.metadata.uid, sandbox.op_record());
        let unstarted = |standing| Entry { sandbox, standing, record: None };
        if sandbox.metadata.is_deleting() {
            return unstarted(Standing::Skipped(Skip::Gone));
        } else if stored.as_ref().is_some_and(|record| record.updated_by.contains(uid)) {
            return unstarted(Standing::Updated);
        }
        let holder = stored.as_ref().filter(|record| self.is_updating(&record.op));
        let own = stored.clone().filter(|record| record.op == *uid);
        match own.or_else(|| holder.is_none().then(|| self.inherited(sandbox, changes))?) {
            Some(record) => Entry { sandbox, standing: self.of_started(sandbox, &record), record: Some(record) },
            None if !selection.selects(sandbox) => unstarted(Standing::Skipped(Skip::NotSelected)),
            None => unstarted(self.of_unstarted(sandbox, holder, changes)),
        }
    }

    fn is_updating(&self, op: &Uid) -> bool {
        self.world.fleet.op_by_uid(&self.op.metadata.namespace, op).is_some_and(|op| op.is_updating())
    }

    /// The record for a Sandbox that another controller started for this op, with fresh times.
    fn inherited(&self, sandbox: &Sandbox, changes: &mut Changes) -> Option<OpRecord> {
        (sandbox.metadata.labels.get(label::UPDATE_OPS) == Some(&self.op.metadata.name)).then_some(())?;
        sandbox.lock().is_none_or(|lock| lock == self.op.metadata.uid).then_some(())?;
        let template = sandbox.spec.template.as_ref()?;
        let upgrading = sandbox.status.conditions.get(ConditionType::Upgrading);
        let upgraded = upgrading.is_some_and(|since| since.last_transition_time >= self.op.metadata.created());
        let under_way =
            sandbox.replacement().is_some() && (sandbox.is_in(SandboxPhase::Upgrading) || !sandbox.is_observed());
        let revision = match changes.effect(self.op, template) {
            Effect::NewRevision(revision) if sandbox.has_resume_trigger() => revision.clone(),
            Effect::Nothing | Effect::OutsideRevision if under_way || upgraded => template.revision(),
            _ => return None,
        };
        Some(OpRecord { revision: Some(revision), ..OpRecord::new(&self.op.metadata.uid, self.world.now) })
    }

    fn of_started(&self, sandbox: &Sandbox, record: &OpRecord) -> Standing {
        let conditions = &sandbox.status.conditions;
        // The write that observes a new template also removes an old success, so this one is not stale.
        let settled = sandbox.is_observed()
            && conditions.is_true(ConditionType::Upgrading)
            && !conditions.is_true(ConditionType::PodOutdated)
            && !sandbox.has_resume_trigger()
            && !sandbox.has_ended();
        match &record.outcome {
            Some(Outcome::Updated(_)) => return Standing::Updated,
            _ if settled && record.revision.is_some() && record.revision == sandbox.own_revision() => {
                return Standing::Updated;
            }
            Some(Outcome::Failed(cause)) => return Standing::Failed(cause.clone()),
            None if sandbox.has_ended() => {
                return Standing::Failed(format!("the Sandbox died: {}", sandbox.status.message));
            }
            None if settled => return Standing::Failed("somebody gave it another template during the upgrade".into()),
            None => {}
        }

        let step = conditions.get(ConditionType::Upgrading).filter(|_| sandbox.is_observed());
        let failing = step.filter(|step| step.reason.is_upgrade_failure());
        let failure = FailureRecord::read(conditions).filter(|failure| failure.lock.as_ref() == Some(&record.op));
        let window_end = failure.as_ref().map(|failure| failure.since + self.window);
        if let Some(((step, failure), window_end)) = failing.zip(failure).zip(window_end) {
            let (cause, deadline) = (format!("{}: {}", step.reason, step.message), self.fires(window_end));
            let counts = failure.terminal || self.window.is_zero() || self.world.now >= deadline;
            return if counts { Standing::Failed(cause) } else { Standing::Updating { deadline, window: Some(cause) } };
        }
        let hooks = sandbox.spec.lifecycle.as_ref().map(|hooks| hooks.timeouts()).unwrap_or_default();
        let deadline = self.fires((record.started + self.deadline + hooks).max(window_end.unwrap_or_default()));
        if self.world.now < deadline {
            return Standing::Updating { deadline, window: None };
        }
        let at = step.map_or("its start", |step| step.reason.as_str());
        let why = self.delay(sandbox).or(step.map(|step| step.message.to_string())).filter(|why| !why.is_empty());
        Standing::Failed(format!(
            "the progress deadline passed at {at}{}",
            why.map(|why| format!(": {why}")).unwrap_or_default()
        ))
    }

    /// Why a Sandbox that reports no failure gets no further.
    fn delay(&self, sandbox: &Sandbox) -> Option<String> {
        sandbox.obstacle(self.world.fleet).or_else(|| match self.world.fleet.pods.get(&sandbox.key())? {
            pod if pod.metadata.is_deleting() => Some("its Pod is still terminating".into()),
            pod => (!pod.is_ready()).then(|| "its Pod is not ready".into()),
        })
    }

    /// `holder` is the record of another op that is still running.
    fn of_unstarted(&self, sandbox: &Sandbox, holder: Option<&OpRecord>, changes: &mut Changes) -> Standing {
        let (op, metadata) = (self.op, &sandbox.metadata);
        // One that was only woken has no upgrade to finish, and would never report a success.
        let repair = sandbox.is_in(SandboxPhase::Upgrading)
            && !matches!(sandbox.upgrade_step(), Some(Reason::Resuming | Reason::ResumeSucceed));
        let known_late =
            metadata.created() == self.started && self.last_second.is_some_and(|early| !early.contains(&metadata.uid));
        if metadata.created() > self.started || known_late {
            return Standing::Skipped(Skip::CreatedLater);
        } else if sandbox.has_ended() || sandbox.is_in(SandboxPhase::Recycling) {
            return Standing::Skipped(Skip::Gone);
        }
        let wanted = op.starts_from(if sandbox.spec.paused { StartState::Paused } else { StartState::Running });
        let at_rest = match sandbox.status.phase {
            Some(SandboxPhase::Upgrading) => true,
            Some(SandboxPhase::Running) if op.starts_from(StartState::Running) => true,
            Some(SandboxPhase::Paused) if wanted => {
                sandbox.spec.paused && sandbox.status.conditions.is_true(ConditionType::SandboxPaused)
            }
            // On its way to a state in the filter.
            Some(SandboxPhase::Running | SandboxPhase::Resuming) if wanted => false,
            _ => return Standing::Skipped(Skip::OtherState),
        };
        let Some(template) = &sandbox.spec.template else { return Standing::Skipped(Skip::TemplateRef) };
        let unchanged = match changes.effect(op, template) {
            Effect::Nothing if op.spec.patch.is_none() => Some(Skip::NoPatch),
            Effect::Nothing => Some(Skip::UpToDate),
            Effect::OutsideRevision => Some(Skip::OutsideRevision),
            Effect::NewRevision(_) | Effect::Unmergeable => None,
        };
        // An upgrade that is stuck can be repaired with other hooks alone.
        if let Some(skip) = unchanged.filter(|_| !repair && sandbox.is_observed()) {
            return Standing::Skipped(skip);
        }

        let holder = holder.filter(|record| !matches!(record.outcome, Some(Outcome::Updated(_))));
        let hook = match sandbox.upgrade_step() {
            Some(Reason::PreUpgrade) => sandbox.hook(Stage::PreUpgrade),
            Some(Reason::PostUpgrade) => sandbox.hook(Stage::PostUpgrade),
            _ => None,
        };
        let lock = sandbox.lock().filter(|lock| *lock != op.metadata.uid);
        if let Some(other) = lock.or_else(|| holder.map(|record| record.op.clone())) {
            Standing::Held(Hold::ByOp(other))
        } else if (repair && hook.is_some()) || self.world.fleet.runs_hook(&sandbox.key()) {
            Standing::Held(Hold::RunsHook)
        } else if !at_rest
            || (unchanged.is_some() && !repair)
            || metadata.annotations.contains(annotation::CLAIM_PREPARING)
        {
            Standing::Held(Hold::Changing)
        } else {
            Standing::Ready
        }
    }
}
