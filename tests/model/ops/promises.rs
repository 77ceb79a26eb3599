//! What is held true, judged from the store alone.

use jiff::SignedDuration;
use sandkeeper::api::upgrade::Outcome;
use sandkeeper::api::{Op, OpPhase, Time};
use stateright::Property;

use super::state::State;
use super::{Rollout, Trouble};
use crate::store::EPOCH;

pub const ONE_OP: &str = "no op writes to a Sandbox that another works on";

/// A progress deadline for each op, and a minute for hooks and rounding.
const LONGEST: SignedDuration = SignedDuration::from_mins(3 * 10 + 1);
/// Far more than three upgrades write. Ops that wrote for ever would otherwise never be seen to wait.
const MOST_VERSIONS: u64 = 60;

fn is_updating(state: &State, name: &str) -> bool {
    state.ops().any(|op| &*op.metadata.name == name && op.is_updating())
}

fn unavailable(state: &State, op: &Op) -> usize {
    let started = state.sandboxes().filter_map(|sandbox| Some((sandbox, sandbox.op_record()?)));
    let unfinished =
        started.filter(|(_, it)| it.op == op.metadata.uid && !matches!(it.outcome, Some(Outcome::Updated(_))));
    unfinished.filter(|(sandbox, _)| !sandbox.is_observed() || !sandbox.is_ready()).count()
}

fn ended_as(state: &State, phase: OpPhase) -> usize {
    state.ops().filter(|op| op.status.phase.as_ref() == Some(&phase)).count()
}

pub fn all(rollout: &Rollout) -> Vec<Property<Rollout>> {
    let mut all = vec![
        Property::always(ONE_OP, |_, state: &State| !state.collided),
        Property::always("overlapping ops never run at once", |_, state: &State| {
            !is_updating(state, "whole") || !(is_updating(state, "red") || is_updating(state, "blue"))
        }),
        Property::always("no op exceeds its budget", |_, state: &State| {
            state.ops().all(|op| unavailable(state, op) <= 1)
        }),
        Property::always("no Sandbox is lost", |_, state: &State| state.sandboxes().all(|it| !it.has_ended())),
        Property::always("an op that waits has asked to be woken", |_, state: &State| !state.asleep_for_good),
        Property::always("every op ends in bounded time", |_, state: &State| {
            state.now <= EPOCH.parse::<Time>().unwrap() + LONGEST
                && state.store.iter().all(|(_, object)| object.item.meta().version.0 <= MOST_VERSIONS)
        }),
        Property::always("no lock outlives the ops", |_, state: &State| {
            state.ops().any(|op| !op.has_ended())
                || state.sandboxes().all(|it| it.lock().is_none())
                || !state.is_at_rest()
        }),
        Property::sometimes("disjoint ops roll at once", |_, state: &State| {
            state.sandboxes().filter_map(|it| it.lock()).count() == 2
        }),
        Property::sometimes("every op ends", |_, state: &State| state.ops().filter(|op| op.has_ended()).count() == 3),
    ];
    if rollout.images.iter().any(|image| !image.starts_with("app")) {
        all.push(Property::sometimes("two ops fail, and the third repairs", |_, state: &State| {
            ended_as(state, OpPhase::Failed) == 2 && state.sandboxes().all(|it| it.is_ready())
        }));
    } else {
        all.push(Property::always("healthy ops never fail", |_, state: &State| ended_as(state, OpPhase::Failed) == 0));
    }
    if rollout.troubles.contains(&Trouble::Relabel) {
        all.push(Property::sometimes("a Sandbox is upgraded by two disjoint ops in turn", |_, state: &State| {
            state.sandboxes().any(|it| it.op_record().is_some_and(|record| !record.updated_by.is_empty()))
        }));
    }
    all
}
