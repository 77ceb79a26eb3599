//! Claims on a warm pool: alone, paced, all at once, and as fast as they can be sustained.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use sandkeeper::dev::Change;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::Args;
use crate::floor::Floor;
use crate::report::{Report, ms, percentile};
use crate::rig::{LIMIT, NAMESPACE, POOL, Rig};
use crate::support::*;

const POOL_SIZE: usize = 400;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Name,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Name {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    claimed_replicas: u32,
}

/// When the watch first showed each claim as `Completed`.
pub struct Completions {
    arrivals: mpsc::UnboundedReceiver<(Claim, Instant)>,
    seen: HashMap<String, Instant>,
    _task: AbortOnDropHandle<()>,
}

impl Completions {
    pub async fn watch(rig: &Rig) -> Self {
        let (mut follower, (sender, arrivals)) =
            (rig.api.follow::<Claim>(&CLAIM.path(NAMESPACE)), mpsc::unbounded_channel());
        while !matches!(follower.next().await, Change::Listed) {}
        let task = tokio::spawn(async move {
            loop {
                if let Change::Applied(claim) = follower.next().await
                    && claim.status.phase == "Completed"
                {
                    let _ = sender.send((claim, Instant::now()));
                }
            }
        });
        Self { arrivals, seen: HashMap::new(), _task: AbortOnDropHandle::new(task) }
    }

    pub async fn of(&mut self, name: &str) -> Instant {
        while !self.seen.contains_key(name) {
            let (claim, at) = tokio::time::timeout(LIMIT, self.arrivals.recv()).await.unwrap().unwrap();
            assert_eq!(claim.status.claimed_replicas, 1, "{} completed empty-handed", claim.metadata.name);
            self.seen.entry(claim.metadata.name).or_insert(at);
        }
        self.seen[name]
    }
}

async fn warm(args: &Args) -> (Rig, Completions) {
    let rig = Rig::start(args).await;
    rig.fill_pool(args.scaled(POOL_SIZE)).await;
    rig.wait_idle().await;
    let completions = Completions::watch(&rig).await;
    (rig, completions)
}

/// Sends claims on a schedule that does not wait for replies, and returns each one's time to `Completed` in ms.
async fn paced(rig: &Rig, completions: &mut Completions, count: usize, gap: Duration) -> Vec<f64> {
    let (start, name) = (Instant::now() + gap, |n| format!("claim-{}-{n}", gap.as_micros()));
    let send = async |n: usize| {
        let due = start + gap * n as u32;
        tokio::time::sleep_until(due.into()).await;
        // The timer's own millisecond is not the controller's, but any longer lag is load and counts.
        let sent = Instant::now().min(due + Duration::from_millis(2));
        rig.create(&claim(&name(n), POOL, 1)).await;
        (n, sent)
    };
    let sent: Vec<_> = (0..count).map(send).collect::<FuturesUnordered<_>>().collect().await;
    let mut times = Vec::new();
    for (n, sent) in sent {
        times.push(ms(completions.of(&name(n)).await - sent));
    }
    times
}

pub async fn latency(args: &Args, report: &mut Report) {
    let floor = Floor::measure(args, report).await;
    let (rig, mut completions) = warm(args).await;
    let times = paced(&rig, &mut completions, args.scaled(100), Duration::from_millis(200)).await;
    report.add_ratio("A claim every 200 ms, median", percentile(&times, 50), floor.lone, 1.5);
    report.add("A claim every 200 ms, p99", percentile(&times, 99), "ms", None);
}

pub async fn writes(args: &Args, report: &mut Report) {
    let (rig, mut completions) = warm(args).await;
    let (mut audit, claims, mut writes) = (rig.audit(), args.scaled(10), Vec::new());
    for name in (0..claims).map(|n| format!("claim-{n}")) {
        rig.create(&claim(&name, POOL, 1)).await;
        completions.of(&name).await;
        writes.extend(audit.until_quiet(Duration::from_secs(3), LIMIT).await);
    }
    let mut kinds = std::collections::BTreeMap::<_, f64>::new();
    for write in writes.iter().filter(|write| write.is_service_work()) {
        *kinds.entry(format!("{} {} {}", write.verb, write.resource, write.code)).or_default() += 1.0;
    }
    kinds.iter().for_each(|(kind, count)| eprintln!("    {:>5.1} {kind}", count / claims as f64));
    report.add(
        "The controller's writes for a lone claim and its refill",
        kinds.values().sum::<f64>() / claims as f64,
        "",
        Some(13.0),
    );
}

pub async fn burst(args: &Args, report: &mut Report) {
    let floor = Floor::measure(args, report).await;
    let (rig, mut completions) = warm(args).await;
    let names: Vec<_> = (0..args.scaled(300)).map(|n| format!("claim-{n}")).collect();
    let (ours, theirs, started) = (rig.usage().cpu, rig.control_plane_cpu(), Instant::now());
    rig.create_all(names.iter().map(|name| claim(name, POOL, 1))).await;
    let mut last = started;
    for name in &names {
        last = last.max(completions.of(name).await);
    }
    // The pool's counters lag, and may still show it as full.
    rig.wait_quiet().await;
    rig.wait_full(args.scaled(POOL_SIZE)).await;
    let share = (rig.usage().cpu - ours) / (rig.control_plane_cpu() - theirs);
    report.add_ratio("300 claims at once", ms(last - started), floor.burst, 1.7);
    report.add("CPU for that and the refill, of the API server's and etcd's", share * 100.0, "%", Some(4.0));
}

/// A rate is steady if its p99 is under 250 ms and the refill keeps the pool at least three quarters full.
pub async fn rate(args: &Args, report: &mut Report) {
    let (rig, mut completions) = warm(args).await;
    let (size, seconds, mut best) = (args.scaled(POOL_SIZE), args.scaled(20), 0);
    for rate in std::iter::successors(Some(5_usize), |rate| Some(rate * 4 / 3 + 1)) {
        let times = paced(&rig, &mut completions, rate * seconds, Duration::from_secs(1) / rate as u32).await;
        let pool = rig.api.get(&format!("{}/{POOL}", SET.path(NAMESPACE))).await.unwrap();
        let (p99, stock) = (percentile(&times, 99), pool.number("/status/availableReplicas") as usize);
        eprintln!("    {rate} a second: p99 {p99:.0} ms, {stock} in stock");
        if p99 >= 250.0 || stock * 4 < size * 3 {
            break;
        }
        best = rate;
        rig.wait_quiet().await;
        rig.wait_full(size).await;
    }
    report.add("Highest steady claim rate with p99 under 250 ms", best as f64, "/s", None);
}
