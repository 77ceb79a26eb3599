//! Claims, upgrades, pauses and deletions against two replicas that are killed at random, behind a faulty proxy.
//!
//! `cargo test --test soak -- --seconds 1200 --seed 7`
//!
//! The seed fixes the dice for actions, faults and kills. Timing still differs from run to run.

#[path = "../support/mod.rs"]
mod support;

mod history;
mod promises;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use history::History;
use promises::{Breach, Promise};
use support::*;
use workload::Workload;

/// Kills stop after this share of the run, so that a leak has time to show.
const KILLS_UNTIL: f64 = 0.5;
/// Shorter runs end before the allocator has settled.
const MEMORY_JUDGED_FROM: Duration = Duration::from_secs(600);
/// Once faults stop: three queued ops, each allowed its deadline several times over.
const SETTLE_LIMIT: Duration = Duration::from_secs(300);

#[derive(Parser)]
struct Args {
    /// How long the workload runs
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// User actions a second
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// The percentage of the service's requests that meet a fault
    #[arg(long, default_value_t = 5)]
    faults: u8,
    /// Seconds between kills
    #[arg(long, default_value_t = 8)]
    kill_every: u64,
    /// The sandkeeper to run
    #[arg(long, default_value = BINARY)]
    program: PathBuf,
    /// Copy the service's logs and the audit log here if a promise is broken
    #[arg(long, value_name = "FOLDER")]
    evidence: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    promises::check_the_checker();
    println!("{} s at {} actions a second, {}% faults, seed {}", args.seconds, args.rate, args.faults, args.seed);
    let builder = Cluster::builder().program(&args.program).replicas(2).flag("--leader-elect-lease-duration=5s");
    let mut cluster = builder.proxy().audit().garbage_collector().start().await;
    let ns = cluster.namespace().await;
    let history = History::record(&ns).await;
    let mut workload = Workload::start(ns.clone(), args.seed).await;

    let memory = storm(&args, &mut cluster, &mut workload).await;
    let mut breaches = settle(&ns, &mut workload).await;
    breaches.extend(rest(&cluster, Duration::from_secs((args.seconds / 4).clamp(10, 60))).await);
    let versions = history.finish();
    breaches.extend(promises::replay(&versions, &workload.deleted));

    println!("actions: {:?}", workload.done);
    println!("faults: {:?}", cluster.proxy().injected());
    let writes = cluster.writes().iter().filter(|write| write.is_service_work()).count();
    println!("checked {} object versions and {writes} writes: {}", versions.len(), history::summary(&versions));
    let mut passed = promises::report(&breaches);
    passed &= memory_is_flat(&memory) || Duration::from_secs(args.seconds) < MEMORY_JUDGED_FROM;
    for service in &cluster.services {
        for line in service.log().lines().filter(|line| line.contains("panicked")) {
            println!("PANIC: {line}");
            passed = false;
        }
    }
    if let Some(folder) = args.evidence.filter(|_| !passed) {
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("history"), versions.iter().map(|v| format!("{v:?}\n")).collect::<String>())
            .unwrap();
        for log in cluster.services.iter().map(|service| service.process.log()).chain([&*cluster.plane.audit_log()]) {
            std::fs::copy(log, folder.join(log.file_name().unwrap())).unwrap();
        }
    }
    println!("{}", if passed { "PASSED" } else { "FAILED" });
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns the larger replica's resident memory in MiB, each second since the kills stopped.
async fn storm(args: &Args, cluster: &mut Cluster, workload: &mut Workload) -> Vec<f64> {
    let (started, length) = (Instant::now(), Duration::from_secs(args.seconds));
    let mut dice = fastrand::Rng::with_seed(args.seed).fork();
    let (mut memory, mut kills, mut broken_watches, mut second) = (Vec::new(), 0, 0, 0);
    cluster.proxy().random_faults(args.seed, f64::from(args.faults) / 100.0);
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / args.rate);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while started.elapsed() < length {
        ticks.tick().await;
        workload.act().await;
        while second < started.elapsed().as_secs() {
            second += 1;
            cluster.services.iter_mut().for_each(|service| service.process.check_running().unwrap());
            let resident: Vec<_> = cluster.services.iter().map(|s| Usage::of(s.process.id()).resident_mib).collect();
            if second.is_multiple_of((args.seconds / 20).max(5)) {
                println!("{second:>5} s  resident MiB {resident:.1?}  kills {kills}  broken watches {broken_watches}");
            }
            if started.elapsed() > length.mul_f64(KILLS_UNTIL) {
                memory.push(resident.into_iter().fold(0.0, f64::max));
            } else if second.is_multiple_of(args.kill_every.max(1)) {
                kills += 1;
                let victim = if dice.u8(..4) == 0 { dice.usize(..2) } else { leader(cluster).await };
                cluster.services[victim].respawn();
            }
            let watched = dice.choice(["/pods?", "/sandboxes?", "/sandboxclaims?", "/sandboxupdateops?"]).unwrap();
            broken_watches += match dice.u8(..90) {
                0 => cluster.proxy().stall_watches(watched),
                1..8 => cluster.proxy().expire_watches(watched),
                _ => 0,
            };
        }
    }
    cluster.proxy().heal();
    println!("{kills} kills, {broken_watches} watches expired or stalled");
    memory
}

/// The index of the replica that leads, or 0 if none does.
async fn leader(cluster: &Cluster) -> usize {
    let Ok((_, text)) = http_get(cluster.services[1].metrics_port, "/metrics").await else { return 0 };
    usize::from(Scrape(text).sum("leader_election_master_status", &[]) > 0.0)
}

/// With faults over, everything must end, come right or say what is wrong.
async fn settle(ns: &Namespace, workload: &mut Workload) -> Vec<Breach> {
    let started = Instant::now();
    let breaches = loop {
        let breaches = promises::unsettled(ns).await;
        if breaches.is_empty() || started.elapsed() > SETTLE_LIMIT {
            break breaches;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    println!("{} s to settle", started.elapsed().as_secs());
    workload.remove_what_is_never_at_rest().await;
    breaches
}

/// Lets the last Events and coalesced counters out, then expects silence.
async fn rest(cluster: &Cluster, length: Duration) -> Vec<Breach> {
    let mut log = AuditTail::from_now(&cluster.plane.audit_log());
    log.until_quiet(Duration::from_secs(5), Duration::from_secs(60)).await;
    tokio::time::sleep(length).await;
    let writes = log.take().into_iter().filter(Write::is_service_work);
    writes.map(|write| Breach(Promise::QuietAtRest, format!("{write:?}"))).collect()
}

/// Compares the second and the last quarter of the time without kills; the first is warm-up.
fn memory_is_flat(samples: &[f64]) -> bool {
    let quarters: Vec<f64> = samples
        .chunks_exact((samples.len() / 4).max(1))
        .map(|part| part.iter().sum::<f64>() / part.len() as f64)
        .collect();
    let [_, early, .., late] = quarters[..] else { return false };
    let flat = late <= early * 1.05 + 0.5;
    println!(
        "mean resident MiB in each quarter since the kills: {quarters:.1?} ({})",
        if flat { "flat" } else { "growing" }
    );
    flat
}
