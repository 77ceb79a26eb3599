//! How costs grow with a fleet that is too large for a local API server. It feeds the real fleet and planners directly.
//!
//! ```text
//! cargo bench --bench growth
//! ```

mod specimens;
#[path = "../service/template.rs"]
mod template;
#[allow(dead_code, reason = "only memory is read here")]
#[path = "../../tests/support/usage.rs"]
mod usage;

use std::hint::black_box;
use std::time::Instant;

use sandkeeper::api::Kind;
use sandkeeper::fleet::{Fleet, Store, View};
use sandkeeper::plan::Planner;
use sandkeeper::plan::claim::ClaimPlanner;
use sandkeeper::plan::op::OpPlanner;
use sandkeeper::plan::pool::PoolPlanner;
use serde_json::json;
use specimens::{Pair, feed, metadata, numbered, plan};

/// As in the program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const FEW: usize = 100;

fn median_micros(runs: usize, mut work: impl FnMut(usize)) -> f64 {
    let time = |run| {
        let began = Instant::now();
        work(run);
        began.elapsed()
    };
    let mut times: Vec<_> = (0..runs).map(time).collect();
    times.sort();
    times[runs / 2].as_secs_f64() * 1e6
}

/// Notes are kept between runs, as they are between passes.
fn plan_micros<P: Planner>(fleet: &Fleet, object: &sandkeeper::api::Object<P::Spec>, runs: usize) -> f64 {
    let mut notes = P::Notes::default();
    // A pool's first plan only announces its revision.
    plan::<P>(fleet, object, &mut notes);
    median_micros(runs, |_| {
        let plan = black_box(plan::<P>(fleet, object, &mut notes));
        assert!(!plan.steps.is_empty(), "a plan with nothing to do measures nothing: {:?}", plan.status);
    })
}

fn first<T: View>(store: &Store<T>) -> &T {
    store.iter().next().unwrap()
}

/// Adds pairs, and returns the growth of the process in KiB for each.
fn grow(fleet: &mut Fleet, pair: &Pair, numbers: std::ops::Range<usize>) -> f64 {
    let resident = || usage::Usage::of(std::process::id()).resident_mib * 1024.0;
    let (before, count) = (resident(), numbers.len());
    numbers.for_each(|number| pair.feed(fleet, number));
    (resident() - before) / count as f64
}

/// A pass of an op that is `Updating`, and selects the claimed Sandboxes that meet `selector`.
fn op_micros(fleet: &mut Fleet, selector: &serde_json::Value) -> f64 {
    let started = json!({"type": "Started", "status": "True", "reason": "NoConflict", "message": "", "lastTransitionTime": "2026-01-01T00:00:05Z"});
    let mut metadata = metadata("roll", 5);
    metadata["finalizers"] = json!([sandkeeper::api::keys::finalizer::OP]);
    let op = json!({
        "metadata": metadata,
        "spec": {"selector": selector, "patch": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}}},
        "status": {"phase": "Updating", "conditions": [started]},
    });
    feed(fleet, Kind::Op, &op.to_string());
    let op = first(&fleet.ops).clone();
    let micros = plan_micros::<OpPlanner>(fleet, &op, 9);
    fleet.remove(Kind::Op, &op.key(), &op.metadata.uid, sandkeeper::fleet::Source::Watch);
    micros
}

fn main() {
    let (member, claimed) = (Pair::member(), Pair::claimed());
    let few = Pair { sandbox: claimed.sandbox.replace("someone", "the-few"), ..claimed.clone() };
    // All are filled before any is measured, and all kept, so that none grows into memory that was freed.
    let fleets = SIZES.map(|size| {
        let mut fleet = Fleet::default();
        feed(&mut fleet, Kind::Set, &specimens::set(size / 2 + 1));
        let memory = [grow(&mut fleet, &member, 0..size / 2), grow(&mut fleet, &claimed, size / 2..size - FEW)];
        grow(&mut fleet, &few, size - FEW..size);
        (size, fleet, memory)
    });
    let columns = fleets.map(|(size, mut fleet, [in_pool, in_use])| {
        feed(&mut fleet, Kind::Claim, &numbered(&specimens::claim(), size));
        let version =
            |run| member.sandbox.replace(r#""resourceVersion":"1""#, &format!(r#""resourceVersion":"{}""#, run + 2));
        let events: Vec<_> = (0..1000).map(|run| numbered(&version(run), fastrand::usize(0..size / 2))).collect();
        [
            ("A claim's plan, µs", plan_micros::<ClaimPlanner>(&fleet, first(&fleet.claims), 1000)),
            ("A pool's pass, µs", plan_micros::<PoolPlanner>(&fleet, first(&fleet.sets), 1000)),
            ("One watch event, µs", median_micros(events.len(), |run| feed(&mut fleet, Kind::Sandbox, &events[run]))),
            ("An op's pass over 100, µs", op_micros(&mut fleet, &json!({"matchLabels": {"user": "the-few"}}))),
            ("An op's pass over all claimed, µs for each", op_micros(&mut fleet, &json!({})) / (size / 2) as f64),
            ("A pool member and its Pod, KiB", in_pool),
            ("A claimed Sandbox and its Pod, KiB", in_use),
        ]
    });
    println!("{:<44}{}", "Sandboxes, half of them claimed", SIZES.map(|size| format!("{size:>10}")).concat());
    for (row, (name, _)) in columns[0].iter().enumerate() {
        println!("{name:<44}{}", columns.map(|column| format!("{:>10.2}", column[row].1)).concat());
    }
}
