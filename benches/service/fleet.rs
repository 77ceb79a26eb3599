//! Whole fleets: an empty one, a rollout, and a large pool.

use std::time::{Duration, Instant};

use crate::Args;
use crate::claims::Completions;
use crate::floor::Floor;
use crate::report::{Report, ms, percentile};
use crate::rig::{NAMESPACE, POOL, Rig, sandboxes};
use crate::support::*;

pub async fn empty(args: &Args, report: &mut Report) {
    let rig = Rig::start(args).await;
    rig.wait_quiet().await;
    report.add("Peak memory, empty", rig.usage().peak_mib, "MiB", Some(20.0));
}

pub async fn rollout(args: &Args, report: &mut Report) {
    let floor = Floor::measure(args, report).await;
    let (rig, count) = (Rig::start(args).await, args.scaled(300));
    rig.create_all(sandboxes(count)).await;
    rig.wait_until(SANDBOX, count, |sandbox| sandbox.is("Ready")).await;
    rig.wait_quiet().await;
    rig.wait_idle().await;

    let (mut audit, started) = (rig.audit(), Instant::now());
    rig.create(&op("roll", "app=interpreter", "app:2").with_spec(json!({"updateStrategy": {"maxUnavailable": "10%"}})))
        .await;
    rig.wait_until(OP, 1, |op| matches!(op.phase(), "Completed" | "Failed")).await;
    let took = started.elapsed();
    let op = rig.api.get(&format!("{}/roll", OP.path(NAMESPACE))).await.unwrap();
    assert_eq!(op["status"]["updatedReplicas"], count, "{op}");
    report.add_ratio("An op over 300 Sandboxes at 10%", ms(took), floor.burst, 5.5);
    rig.wait_quiet().await;
    let writes = audit.take().iter().filter(|write| write.is_service_work()).count();
    report.add("Its writes for each Sandbox", writes as f64 / count as f64, "", None);
}

pub async fn large_pool(args: &Args, report: &mut Report) {
    let floor = Floor::measure(args, report).await;
    let (mut rig, size) = (Rig::start(args).await, args.scaled(5000));
    report.add_ratio("Filling a pool of 5,000", ms(rig.fill_pool(size).await), floor.burst, 50.0);
    rig.wait_idle().await;

    let (filling_peak, mut completions, started) =
        (rig.usage().peak_mib, Completions::watch(&rig).await, Instant::now());
    rig.restart_controller();
    // A controller whose webhook fails closed refuses the claim until it is up.
    while rig.api.post(&CLAIM.path(NAMESPACE), &claim("first", POOL, 1)).await.is_err() {
        assert!(started.elapsed() < crate::rig::LIMIT, "no claim is admitted after the restart");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    report.add_ratio(
        "From a restart to the first claim served",
        ms(completions.of("first").await - started),
        floor.burst,
        1.1,
    );
    rig.wait_ready().await;
    rig.wait_quiet().await;
    rig.wait_full(size).await;

    let mut audit = rig.audit();
    tokio::time::sleep(Duration::from_secs(args.scaled(60) as u64)).await;
    let writes = audit.take().iter().filter(|write| write.is_service_work()).count();
    report.add("Writes in a minute at rest", writes as f64, "", Some(0.0));
    report.add("Peak memory with 5,000, a restart included", rig.usage().peak_mib.max(filling_peak), "MiB", Some(42.0));

    let (mut times, mut bytes) = (Vec::new(), 0);
    for _ in 0..5 {
        let started = Instant::now();
        let (code, text) = http_get(rig.metrics_port, "/metrics").await.unwrap();
        assert_eq!(code, 200, "{text}");
        times.push(ms(started.elapsed()));
        bytes = text.len();
    }
    report.add("A metrics scrape at 5,000", percentile(&times, 50), "ms", None);
    report.add("A metrics scrape at 5,000", bytes as f64 / f64::from(1 << 20), "MiB", None);
    report.add("Peak memory after those scrapes", rig.usage().peak_mib, "MiB", None);
}
