//! The three writes that no claim can do without, sent by the client itself with no controller and no webhook.

use std::time::Instant;

use futures::{StreamExt, stream};
use sandkeeper::api::keys::{annotation, label};

use crate::Args;
use crate::report::{Report, ms, percentile};
use crate::rig::{CONNECTIONS, NAMESPACE, POOL, Rig, sandboxes};
use crate::support::*;

/// Each is a time in ms and its name.
#[derive(Clone, Copy)]
pub struct Floor {
    /// The median, one claim at a time.
    pub lone: (f64, &'static str),
    /// The total for 300 claims from 16 connections.
    pub burst: (f64, &'static str),
}

impl Floor {
    pub async fn measure(args: &Args, report: &mut Report) -> Self {
        let (rig, lone, burst) = (Rig::without_controller(args).await, args.scaled(100), args.scaled(300));
        rig.create_all(sandboxes(lone + burst)).await;
        rig.wait_idle().await;

        let mut times = Vec::new();
        for n in 0..lone {
            let started = Instant::now();
            three_writes(&rig, n).await;
            times.push(ms(started.elapsed()));
        }
        let started = Instant::now();
        stream::iter(lone..lone + burst).for_each_concurrent(CONNECTIONS, |n| three_writes(&rig, n)).await;

        let floor = Self { burst: (ms(started.elapsed()), "B"), lone: (percentile(&times, 50), "L") };
        report.add("Floor L: one claim's three writes", floor.lone.0, "ms", None);
        report.add("Floor B: 300 claims' writes", floor.burst.0, "ms", None);
        floor
    }
}

async fn three_writes(rig: &Rig, n: usize) {
    let name = format!("claim-{n}");
    rig.create(&claim(&name, POOL, 1)).await;
    let take = json!({})
        .labelled(label::CLAIMED, "true")
        .labelled(label::CLAIM_NAME, &name)
        .annotated(annotation::OWNER, &name);
    rig.api.patch(&format!("{}/own-{n}", SANDBOX.path(NAMESPACE)), &take).await.unwrap();
    let status = json!({"status": {"phase": "Completed", "claimedReplicas": 1}});
    rig.api.patch(&format!("{}/{name}/status", CLAIM.path(NAMESPACE)), &status).await.unwrap();
}
