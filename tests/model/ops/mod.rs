//! At most one op works on a Sandbox at a time, and every op ends in bounded time.
//!
//! Sandbox `s0` is red and `s1` is blue. Ops `red` and `blue` are disjoint, and `whole` overlaps both. The real op and
//! Sandbox planners take turns in every order, and a few troubles strike at every point.

mod promises;
mod state;

use sandkeeper::api::Kind;
use serde_json::json;
use stateright::{Checker, Chooser, Expectation, HasDiscoveries, Model, Property};

use self::state::{Actor, State};
use crate::process::Fate;
use crate::store::{Id, key};

const SANDBOXES: [(&str, &str); 2] = [("s0", "red"), ("s1", "blue")];
const OPS: [&str; 3] = ["red", "blue", "whole"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Crash,
    /// A plan is made, and its steps go out at any later time, on what it read then.
    Delay,
    /// A write's reply is lost, and it is sent again at any later time.
    LostReply,
    /// `s0` turns blue.
    Relabel,
    DeleteOp,
    DeleteSandbox,
}

#[derive(Clone, Copy)]
struct Rollout {
    /// Of each op. One called `bad` cannot be pulled until it heals, if it ever does, and `slow` never gets ready.
    images: [&'static str; 3],
    /// Whether `red` has both hooks.
    hooks: bool,
    troubles: &'static [Trouble],
    /// How many may strike in one run.
    at_most: u8,
    unguarded: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Move {
    /// Plans, unless steps are left, and sends them.
    Run(Actor),
    Watch(Id),
    Heal(Id),
    /// To the first wake-up that an op has asked for. Only when nothing else can happen.
    Wait,
    Crash,
    Delay(Actor),
    LoseReply(Actor),
    Relabel,
    Delete(Id),
}

impl Move {
    fn is_trouble(&self) -> bool {
        !matches!(self, Self::Run(_) | Self::Watch(_) | Self::Heal(_) | Self::Wait)
    }
}

/// Picks at random, and troubles seldom enough to spread them over a whole run.
#[derive(Clone)]
struct Dice;

impl Chooser<Rollout> for Dice {
    type State = fastrand::Rng;

    fn new_state(&self, seed: u64) -> Self::State {
        fastrand::Rng::with_seed(seed)
    }

    fn choose_initial_state(&self, _: &mut Self::State, _: &[State]) -> usize {
        0
    }

    fn choose_action(&self, dice: &mut Self::State, _: &State, moves: &[Move]) -> usize {
        let trouble = dice.u8(..8) == 0;
        let fitting: Vec<_> = (0..moves.len()).filter(|index| moves[*index].is_trouble() == trouble).collect();
        dice.choice(fitting).unwrap_or(0)
    }
}

impl Rollout {
    fn holds(self) {
        let checked = self.checker().spawn_dfs().join();
        println!("{} states", checked.unique_state_count());
        checked.assert_properties();
    }

    fn strikes(trouble: Trouble, state: &State, working: &[Actor]) -> Vec<Move> {
        let planning = || working.iter().copied().filter(|actor| state.is_idle(*actor));
        let living = |kind| state.store.iter().filter(move |(id, it)| id.0 == kind && !it.item.meta().is_deleting());
        match trouble {
            Trouble::Crash => vec![Move::Crash],
            Trouble::Delay => planning().map(Move::Delay).collect(),
            Trouble::LostReply => planning().map(Move::LoseReply).collect(),
            Trouble::Relabel => vec![Move::Relabel],
            Trouble::DeleteOp => living(Kind::Op).map(|(id, _)| Move::Delete(id.clone())).collect(),
            Trouble::DeleteSandbox => living(Kind::Sandbox).take(1).map(|(id, _)| Move::Delete(id.clone())).collect(),
        }
    }
}

impl Model for Rollout {
    type State = State;
    type Action = Move;

    fn init_states(&self) -> Vec<State> {
        vec![State::new(self)]
    }

    fn actions(&self, state: &State, moves: &mut Vec<Move>) {
        let working: Vec<_> = state.actors().filter(|actor| state.has_work(*actor)).collect();
        moves.extend(working.iter().copied().map(Move::Run));
        moves.extend(state.cache.stale(&state.store).into_iter().map(Move::Watch));
        if !state.ops().any(|op| op.is_active()) && moves.is_empty() {
            return;
        }
        moves.extend(moves.is_empty().then_some(Move::Wait));
        moves.extend(state.failing_pods().map(Move::Heal));
        if state.troubles_left > 0 {
            moves.extend(self.troubles.iter().flat_map(|trouble| Self::strikes(*trouble, state, &working)));
        }
    }

    fn next_state(&self, last: &State, action: Move) -> Option<State> {
        let mut state = last.clone();
        state.troubles_left -= u8::from(action.is_trouble());
        match action {
            Move::Run(actor) => state.run(actor, Fate::Answered),
            Move::Watch(id) => state.cache.catch_up(&state.store, &id),
            Move::Heal(pod) => state.report(&pod, "app"),
            Move::Wait => state.wait(),
            Move::Crash => state.crash(),
            Move::Delay(actor) => state.plan(actor),
            Move::LoseReply(actor) => state.run(actor, Fate::ReplyLost),
            Move::Relabel => {
                state.store.patch(&(Kind::Sandbox, key("s0")), &json!({"metadata": {"labels": {"team": "blue"}}}));
                (state.store != last.store).then_some(())?;
            }
            Move::Delete(id) => state.store.delete(&id),
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        promises::all(self)
    }
}

const ALL: &[Trouble] =
    &[Trouble::Crash, Trouble::Delay, Trouble::LostReply, Trouble::Relabel, Trouble::DeleteOp, Trouble::DeleteSandbox];
const HEALTHY: Rollout =
    Rollout { images: ["app:2", "app:3", "app:4"], hooks: false, troubles: ALL, at_most: 1, unguarded: false };
const RACE: Rollout = Rollout { troubles: &[Trouble::Delay, Trouble::Relabel], at_most: 2, ..HEALTHY };

#[test]
fn ops_with_hooks_never_collide_and_all_end_whatever_trouble_strikes() {
    Rollout { hooks: true, ..HEALTHY }.holds();
}

#[test]
fn ops_whose_pods_fail_or_stay_silent_never_collide_and_all_end_whatever_trouble_strikes() {
    Rollout { images: ["bad:2", "slow:3", "app:4"], ..HEALTHY }.holds();
}

#[test]
fn a_stale_start_does_not_take_a_relabelled_sandbox_from_its_new_op() {
    RACE.holds();
}

#[test]
fn sampled_runs_with_up_to_eight_troubles_keep_the_promises() {
    let rollout = Rollout { images: ["bad:2", "slow:3", "app:4"], hooks: true, at_most: 8, ..HEALTHY };
    let checked = rollout.checker().target_state_count(10_000).spawn_simulation(1, Dice).join();
    assert!(checked.state_count() >= 10_000);
    let promises = rollout.properties().into_iter().filter(|it| it.expectation == Expectation::Always);
    promises.for_each(|promise| checked.assert_no_discovery(promise.name));
}

#[test]
fn without_the_version_guard_two_ops_work_on_one_sandbox() {
    let finish = HasDiscoveries::AnyOf([promises::ONE_OP].into());
    let checked = Rollout { unguarded: true, ..RACE }.checker().finish_when(finish).spawn_bfs().join();
    checked.assert_any_discovery(promises::ONE_OP);
}
