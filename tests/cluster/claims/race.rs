use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::*;

const CLAIMS: usize = 300;
const POOL: usize = 40;
const OUTSIDE: usize = 30;

fn size(index: usize) -> usize {
    match index % 30 {
        0 => 6,
        10 | 20 => 2,
        _ => 1,
    }
}

/// Goes for the members that the service wants too, from a list that ages as it works through it.
async fn compete(ns: &Namespace) -> BTreeSet<String> {
    let mut taken = BTreeSet::new();
    while taken.len() < OUTSIDE {
        let stock = ns.list(SANDBOX, UNCLAIMED).await;
        for member in stock.iter().filter(|member| member.is("Ready")).take(3.min(OUTSIDE - taken.len())) {
            if take_as_manager(ns, member).await {
                taken.insert(member.name().to_owned());
            }
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    taken
}

#[tokio::test]
async fn claims_that_race_another_claimer_across_crashes_each_get_exactly_their_number() {
    let mut cluster = Cluster::builder().no_webhooks().start().await;
    let ns = cluster.namespace().await;
    let (sandboxes, claims) = (ns.record(SANDBOX).await, ns.record(CLAIM).await);
    fill(&ns, set("pool", POOL)).await;

    let completed = async |count: usize| {
        // In steps, so that the bound on a wait holds for a step and not for the whole race.
        eventually(&format!("{count} completed claims"), async || {
            let done = claims.count(|claim| claim.phase() == "Completed");
            if done >= count { Ok(()) } else { Err(done.to_string()) }
        })
        .await;
    };
    let burst = stream::iter(0..CLAIMS).for_each_concurrent(8, async |index| {
        ns.create(patient(&format!("job-{index}"), size(index)).with_spec(json!({"createOnNoStock": index % 50 == 7})))
            .await;
    });
    let crashes = async {
        for count in [10, 60, 120, 180, 240] {
            completed(count).await;
            cluster.service().restart().await;
        }
        completed(CLAIMS).await;
    };
    let ((), (), outside) = tokio::join!(burst, crashes, compete(&ns));

    let stock =
        ns.wait_for_list(SANDBOX, UNCLAIMED, |all| all.len() == POOL && all.iter().all(|it| it.is("Ready"))).await;
    full(&ns, "pool").await;
    for member in &stock {
        sandboxes.wait_for(member.name(), |member| member.is("Ready")).await;
    }
    let mut claimants = BTreeMap::<_, BTreeSet<_>>::new();
    for Seen { object, deleted } in sandboxes.all() {
        assert!(!deleted, "{} was deleted", object.name());
        object
            .annotation(OWNER)
            .map(|owner| claimants.entry(object.name().to_owned()).or_default().insert(owner.to_owned()));
    }
    assert!(claimants.values().all(|owners| owners.len() == 1), "a Sandbox changed hands");
    let held_by = |owner: &str| {
        claimants.iter().filter(|it| it.1.contains(owner)).map(|it| it.0.clone()).collect::<BTreeSet<_>>()
    };
    assert_eq!(held_by("api-key"), outside);
    for claim in ns.list(CLAIM, "").await {
        let counts = (claim.number("/status/claimedReplicas"), held_by(claim.uid()).len() as i64);
        assert_eq!(counts, (claim.number("/spec/replicas"), claim.number("/spec/replicas")), "{}", claim.name());
    }
    assert_eq!(census(&sandboxes, |_| true).into_iter().max(), Some(POOL));
}
