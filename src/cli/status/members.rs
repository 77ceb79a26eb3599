//! The Sandboxes of one op, pool or claim.

use serde::Serialize;

use super::report::Identity;
use crate::api::upgrade::Outcome;
use crate::api::{ConditionType, Op, Sandbox, SandboxPhase, Time};
use crate::cli::plan::why_held;
use crate::fleet::Fleet;
use crate::plan::op::Changes;
use crate::plan::op::survey::{Entry, Rules, Standing, Survey};
use crate::plan::{Settings, World};

/// In the order in which they are listed. `Stuck`, `NotReady` and `Ready` are for views other than an op's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Stuck,
    Failed,
    Recovering,
    Updating,
    Held,
    Waiting,
    Updated,
    Skipped,
    NotReady,
    Ready,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Member {
    #[serde(flatten)]
    pub id: Identity,
    pub phase: String,
    pub state: State,
    /// The op that holds its lock.
    pub lock: Option<String>,
    /// Of an upgrade that has yet to succeed.
    pub step: Option<String>,
    /// When the op would count it as failed.
    pub deadline: Option<Time>,
    /// Why it failed, is held or is skipped.
    pub cause: Option<String>,
    pub image: String,
    pub ip: String,
    pub node: String,
}

impl Member {
    pub fn new(sandbox: &Sandbox, fleet: &Fleet) -> Self {
        let (status, namespace) = (&sandbox.status, &sandbox.metadata.namespace);
        let holder =
            |uid| fleet.op_by_uid(namespace, &uid).map_or_else(|| "(stale)".into(), |op| op.metadata.name.to_string());
        let main = sandbox.spec.template.as_ref().and_then(|template| template.containers().first());
        Self {
            id: (&sandbox.metadata).into(),
            phase: phase(sandbox).to_owned(),
            state: if sandbox.is_ready() { State::Ready } else { State::NotReady },
            lock: sandbox.lock().map(holder),
            step: sandbox.upgrade_step().filter(|_| sandbox.is_in(SandboxPhase::Upgrading)).map(ToString::to_string),
            deadline: None,
            cause: None,
            image: main.map(|main| main.image.to_string()).unwrap_or_default(),
            ip: status.sandbox_ip.to_string(),
            node: status.node_name.to_string(),
        }
    }
}

pub fn phase(sandbox: &Sandbox) -> &str {
    let stored = sandbox.status.phase.as_ref().unwrap_or(&SandboxPhase::Pending);
    if sandbox.metadata.is_deleting() { SandboxPhase::Terminating.as_str() } else { stored.as_str() }
}

pub fn of_op<'a>(op: &Op, fleet: &'a Fleet, now: Time) -> Vec<(&'a Sandbox, Member)> {
    let mut settings = Settings::default();
    if let Some(limits) = op.limits_in_force() {
        (settings.recovery_window, settings.progress_deadline) = limits;
    }
    let world = World { fleet, settings: &settings, now, leading_since: Time::default(), random: &|| 0 };
    let standings = match fleet.selection(&op.key()).filter(|_| op.is_active()) {
        Some(selection) => {
            let started = op.status.conditions.get(ConditionType::Started).filter(|_| op.is_updating());
            let rules = Rules::new(op, world, started.map_or(now, |it| it.last_transition_time), None);
            let entries = Survey::new(&rules, selection, &mut Changes::default()).entries.into_iter();
            entries
                .filter_map(|Entry { sandbox, standing, .. }| Some((&**fleet.sandboxes.get(&sandbox.key())?, standing)))
                .collect()
        }
        None => recorded(op, fleet),
    };
    let member = |(sandbox, standing)| {
        let (state, deadline, cause) = match standing {
            Standing::Failed(cause) => (State::Failed, None, Some(cause)),
            Standing::Updating { deadline, window: None } => (State::Updating, Some(deadline), None),
            Standing::Updating { deadline, window } => (State::Recovering, Some(deadline), window),
            Standing::Held(hold) => (State::Held, None, Some(why_held(&hold, sandbox, world))),
            Standing::Ready => (State::Waiting, None, None),
            Standing::Updated => (State::Updated, None, None),
            Standing::Skipped(skip) => (State::Skipped, None, Some(skip.explanation().to_owned())),
        };
        (sandbox, Member { state, deadline, cause, ..Member::new(sandbox, fleet) })
    };
    standings.into_iter().map(member).collect()
}

/// What an op that has ended left on its Sandboxes, as far as later ops have not written over it.
fn recorded<'a>(op: &Op, fleet: &'a Fleet) -> Vec<(&'a Sandbox, Standing)> {
    let outcome = |sandbox: &Sandbox| {
        let record = sandbox.op_record()?;
        match record.outcome.filter(|_| record.op == op.metadata.uid) {
            Some(Outcome::Failed(cause)) => Some(Standing::Failed(cause)),
            Some(Outcome::Updated(_)) => Some(Standing::Updated),
            None => record.updated_by.contains(&op.metadata.uid).then_some(Standing::Updated),
        }
    };
    fleet.sandboxes.within(&op.metadata.namespace).filter_map(|it| Some((&**it, outcome(it)?))).collect()
}
