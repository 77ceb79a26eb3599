//! No Sandbox goes to two claimants, and no claim takes more than its `replicas`.
//!
//! Claims race one another, a pool that shrinks, and a program that follows sandbox-manager's protocol. Time stands
//! still and there is no node, so nothing times out and a created Sandbox stays unprepared.

use std::collections::BTreeSet;
use std::sync::Arc;

use sandkeeper::api::keys::{annotation, label};
use sandkeeper::api::{Key, Kind, Sandbox, SandboxClaim};
use sandkeeper::fleet::Item;
use sandkeeper::plan::Settings;
use sandkeeper::plan::claim::{self, ClaimPlanner};
use sandkeeper::plan::pool::{self, PoolPlanner};
use serde_json::json;
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::process::{Cache, Fate, Worker};
use crate::store::{EPOCH, Id, Store, key};

const ONE_CLAIMANT: &str = "a Sandbox has one claimant";
const NO_EXCESS: &str = "no claim takes more than its replicas";
const KEPT: &str = "a claimed Sandbox is not deleted";
const HONEST: &str = "a completed claim counts what it took";
const COMPLETES: &str = "every claim completes";

#[derive(Clone, Copy, Default)]
struct Race {
    members: usize,
    /// The `replicas` of each claim.
    claims: &'static [usize],
    create_on_no_stock: bool,
    allowed: Troubles,
    unguarded: bool,
    /// A new leader that starts from the lagging cache of a standby.
    no_fresh_list: bool,
}

/// How many of each may still happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
struct Troubles {
    crashes: u8,
    lost_messages: u8,
    outside_claims: u8,
    scale_downs: u8,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct State {
    store: Store,
    cache: Cache,
    claims: Vec<Worker<claim::Notes>>,
    /// Only once it has been scaled down: before that it has nothing to do.
    pool: Option<Worker<pool::Notes>>,
    left: Troubles,
    /// Every Sandbox and claimant that the store has ever shown together.
    takes: BTreeSet<(Key, Arc<str>)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Move {
    /// By the claim with this index, or by the pool.
    Plan(Option<usize>),
    Send(Option<usize>, usize, Fate),
    Watch(Id),
    Crash,
    OutsideClaim(Key),
    ScaleDown,
}

impl State {
    fn sandboxes(&self) -> impl Iterator<Item = &Sandbox> {
        self.store
            .iter()
            .filter_map(|(_, it)| if let Item::Sandbox(sandbox) = &it.item { Some(&**sandbox) } else { None })
    }

    fn claims(&self) -> impl Iterator<Item = &SandboxClaim> {
        self.store.iter().filter_map(|(_, it)| if let Item::Claim(claim) = &it.item { Some(&**claim) } else { None })
    }

    fn taken_by(&self, claim: &SandboxClaim) -> usize {
        self.takes.iter().filter(|(_, claimant)| **claimant == *claim.metadata.uid.as_str()).count()
    }
}

fn pool_worker() -> Worker<pool::Notes> {
    let mut worker = Worker::new(key("pool"));
    worker.mute = true;
    worker
}

impl Race {
    fn store(&self) -> Store {
        let mut store = Store::default();
        let template = json!({"spec": {"containers": [{"name": "main", "image": "app:1"}]}});
        // It refills nothing, since no node would start a new member.
        let spec = json!({"replicas": self.members, "template": template, "scaleStrategy": {"maxUnavailable": 0}});
        store.create(Kind::Set, "pool", json!({"spec": spec, "status": {"observedGeneration": 1}}));
        let owner = json!({
            "apiVersion": "agents.kruise.io/v1alpha1", "kind": "SandboxSet", "name": "pool", "uid": "pool-1",
            "controller": true,
        });
        let ready = json!({"type": "Ready", "status": "True", "reason": "PodReady", "message": "", "lastTransitionTime": EPOCH});
        for index in 0..self.members {
            let status = json!({"phase": "Running", "conditions": [ready], "podInfo": {"podIP": "10.0.0.1"}});
            let member =
                json!({"metadata": {"ownerReferences": [owner]}, "spec": {"template": template}, "status": status});
            store.create(Kind::Sandbox, &format!("member-{index}"), member);
        }
        for (index, replicas) in self.claims.iter().enumerate() {
            let spec =
                json!({"templateName": "pool", "replicas": replicas, "createOnNoStock": self.create_on_no_stock});
            store.create(Kind::Claim, &format!("claim-{index}"), json!({"spec": spec}));
        }
        store.unguarded = self.unguarded;
        store
    }

    fn workers(&self) -> Vec<Worker<claim::Notes>> {
        (0..self.claims.len()).map(|index| Worker::new(key(&format!("claim-{index}")))).collect()
    }

    fn holds(self) {
        let checked = self.checker().spawn_dfs().join();
        println!("{} states", checked.unique_state_count());
        checked.assert_properties();
    }

    fn breaks(self, promise: &'static str) {
        let checked = self.checker().finish_when(HasDiscoveries::AnyOf([promise].into())).spawn_bfs().join();
        checked.assert_any_discovery(promise);
    }
}

impl Model for Race {
    type State = State;
    type Action = Move;

    fn init_states(&self) -> Vec<State> {
        let (store, takes) = (self.store(), BTreeSet::new());
        vec![State {
            cache: Cache::listed(&store),
            store,
            claims: self.workers(),
            pool: None,
            left: self.allowed,
            takes,
        }]
    }

    fn actions(&self, state: &State, moves: &mut Vec<Move>) {
        let claims = state.claims.iter().enumerate().map(|(index, worker)| (Some(index), &worker.steps));
        for (who, steps) in claims.chain(state.pool.iter().map(|worker| (None, &worker.steps))) {
            moves.extend(steps.is_empty().then_some(Move::Plan(who)));
            for (index, step) in steps.iter().enumerate() {
                moves.push(Move::Send(who, index, Fate::Answered));
                if state.left.lost_messages > 0 && step.0.action.is_write() {
                    moves.extend([Fate::ReplyLost, Fate::RequestLost].map(|fate| Move::Send(who, index, fate)));
                }
            }
        }
        moves.extend(state.cache.stale(&state.store).into_iter().map(Move::Watch));
        moves.extend((state.left.crashes > 0).then_some(Move::Crash));
        moves.extend((state.left.scale_downs > 0).then_some(Move::ScaleDown));
        let free = state.sandboxes().filter(|sandbox| sandbox.pool().is_some() && state.left.outside_claims > 0);
        moves.extend(free.map(|member| Move::OutsideClaim(member.key())));
    }

    fn next_state(&self, last: &State, action: Move) -> Option<State> {
        let mut state = last.clone();
        let State { store, cache, claims, pool, left, .. } = &mut state;
        let (settings, now) = (Settings::default(), EPOCH.parse().unwrap());
        match action {
            Move::Plan(Some(index)) => claims[index].plan::<ClaimPlanner>(cache, &settings, now),
            Move::Plan(None) => pool.as_mut()?.plan::<PoolPlanner>(cache, &settings, now),
            Move::Send(who, step, fate) => {
                left.lost_messages -= u8::from(fate != Fate::Answered);
                match who {
                    Some(index) => claims[index].send(step, fate, store, cache),
                    None => pool.as_mut()?.send(step, fate, store, cache),
                };
            }
            Move::Watch(id) => cache.catch_up(store, &id),
            Move::Crash => {
                left.crashes -= 1;
                *cache = if self.no_fresh_list { Cache::listed(&self.store()) } else { Cache::listed(store) };
                (*claims, *pool) = (self.workers(), pool.as_ref().map(|_| pool_worker()));
            }
            // Its write names the version that it read, so it either fails or acts on the Sandbox as it is now.
            Move::OutsideClaim(member) => {
                left.outside_claims -= 1;
                let annotations = json!({annotation::LOCK: "lock", annotation::OWNER: "api-key"});
                let take =
                    json!({"ownerReferences": null, "labels": {label::CLAIMED: "true"}, "annotations": annotations});
                store.patch(&(Kind::Sandbox, member), &json!({"metadata": take}));
            }
            Move::ScaleDown => {
                left.scale_downs -= 1;
                let id = (Kind::Set, key("pool"));
                store.patch(&id, &json!({"spec": {"replicas": 0}}));
                cache.catch_up(store, &id);
                *pool = Some(pool_worker());
            }
        }
        let takes: Vec<_> = state.sandboxes().filter_map(|it| Some((it.key(), it.claimant()?.into()))).collect();
        state.takes.extend(takes);
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::always(ONE_CLAIMANT, |_, state: &State| {
                state.takes.iter().zip(state.takes.iter().skip(1)).all(|(a, b)| a.0 != b.0)
            }),
            Property::always(NO_EXCESS, |_, state: &State| {
                state.claims().all(|it| state.taken_by(it) <= it.replicas())
            }),
            Property::always(KEPT, |_, state: &State| {
                state.takes.iter().all(|(sandbox, _)| state.store.get(&(Kind::Sandbox, sandbox.clone())).is_some())
            }),
            Property::always(HONEST, |_, state: &State| {
                state.claims().all(|claim| !claim.is_completed() || claim.claimed() == state.taken_by(claim))
            }),
        ];
        if self.claims.iter().sum::<usize>() <= self.members {
            properties
                .push(Property::sometimes(COMPLETES, |_, state: &State| state.claims().all(|it| it.is_completed())));
        }
        properties
    }
}

const FAULTS: Troubles = Troubles { crashes: 1, lost_messages: 1, outside_claims: 1, scale_downs: 0 };
const CROWD: Race = Race {
    members: 3,
    claims: &[2, 1],
    create_on_no_stock: false,
    allowed: FAULTS,
    unguarded: false,
    no_fresh_list: false,
};
const SHRINKING: Race = Race { members: 2, claims: &[1], allowed: Troubles { scale_downs: 1, ..FAULTS }, ..CROWD };

#[test]
fn claims_and_an_outside_claimer_never_share_a_sandbox_or_take_too_many() {
    CROWD.holds();
}

#[test]
fn a_shrinking_pool_never_deletes_what_was_claimed() {
    SHRINKING.holds();
}

#[test]
fn creating_on_no_stock_never_doubles_a_sandbox() {
    Race { members: 1, claims: &[2], create_on_no_stock: true, ..CROWD }.holds();
}

#[test]
fn without_the_version_guard_a_sandbox_is_shared_and_a_claimed_one_deleted() {
    Race { unguarded: true, ..CROWD }.breaks(ONE_CLAIMANT);
    Race { unguarded: true, ..SHRINKING }.breaks(KEPT);
}

#[test]
fn without_a_fresh_list_a_new_leader_takes_too_many() {
    let allowed = Troubles { crashes: 1, ..Troubles::default() };
    Race { members: 3, claims: &[1, 1], allowed, no_fresh_list: true, ..CROWD }.breaks(NO_EXCESS);
}
