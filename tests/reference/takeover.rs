//! A cluster that OpenKruise's controller ran, taken over under its CRDs, arguments and rights.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::installation::{Manager, their_crds};
use crate::support::operations::{ACCOUNT, forbidden_writes};
use crate::support::*;

const ADOPTED: &str = "agents.kruise.io/adopted-revision";
const OWNER: &str = "agents.kruise.io/owner";

/// The objects as a controller with another hash function would have left them.
fn with_unknown_hashes(objects: &[Value]) -> Vec<Value> {
    let hashes = objects.iter().flat_map(|object| {
        let immutable = object.annotation("sandbox.agents.kruise.io/hash-immutable-part");
        [object["status"]["updateRevision"].as_str(), object.label("pod-template-hash"), immutable]
    });
    let replace = |text: String, hash: &str| text.replace(hash, &format!("q{}", &hash[1..]));
    let text = BTreeSet::from_iter(hashes.flatten()).into_iter().fold(json!(objects).to_string(), replace);
    serde_json::from_str(&text).unwrap()
}

/// Creates the objects, owners first. Without `same_generations` each starts at 1, as from a backup.
async fn restore(ns: &Namespace, objects: &[Value], same_generations: bool) {
    let mut uids = HashMap::new();
    let renew = |uids: &HashMap<&str, Value>, object: &mut Value, pointer: &str| {
        if let Some(uid) = uids.get(object.text(pointer)) {
            *object.pointer_mut(pointer).unwrap() = uid.clone();
        }
    };
    for recorded in objects {
        let fresh = json!({"metadata": {"namespace": ns.name, "uid": null, "resourceVersion": null}});
        let mut object = recorded.clone().with(fresh);
        renew(&uids, &mut object, "/metadata/ownerReferences/0/uid");
        renew(&uids, &mut object, &format!("/metadata/annotations/{}", OWNER.replace('/', "~1")));
        // Each generation before the recorded one has a time of its own in the spec.
        let generation = if same_generations { recorded.number("/metadata/generation") } else { 1 };
        let spec = |n: i64| json!({"spec": {"pauseTime": (n < generation).then(|| format!("299{n}-01-01T00:00:00Z"))}});
        uids.insert(recorded.uid(), ns.create(object.with(spec(1))).await["metadata"]["uid"].take());
        for n in 2..=generation {
            ns.patch(SANDBOX, recorded.name(), spec(n)).await;
        }
    }
    for recorded in objects.iter().filter(|object| object["status"].is_object()) {
        let mut status = json!({"status": recorded["status"]});
        renew(&uids, &mut status, "/status/podInfo/podUID");
        ns.patch(Kind::of(recorded), &format!("{}/status", recorded.name()), status).await;
    }
}

/// One restored copy of the cluster, and all that has happened to it since.
struct Site {
    ns: Namespace,
    /// With each, what must stay as it is.
    histories: Vec<(Recorder, &'static [&'static str])>,
    restored: BTreeSet<String>,
}

impl Site {
    async fn new(cluster: &Cluster, objects: &[Value], same_generations: bool) -> Self {
        let ns = cluster.namespace().await;
        restore(&ns, objects, same_generations).await;
        let mut histories = Vec::new();
        for (kind, fixed) in [
            (POD, &["/spec", "/metadata/labels", "/metadata/annotations", "/metadata/deletionTimestamp"][..]),
            (SANDBOX, &["/spec", "/status/updateRevision", "/status/phase", "/status/conditions/0"]),
            (SET, &["/spec", "/status/updateRevision", "/status/currentRevision", "/status/updatedAvailableReplicas"]),
            (TEMPLATE, &["/spec", "/metadata/annotations"]),
            (CLAIM, &["/spec", "/status"]),
        ] {
            histories.push((ns.record(kind).await, fixed));
        }
        let seen = histories.iter().flat_map(|(history, _)| history.all());
        Self { restored: seen.map(|seen| seen.object.uid().to_owned()).collect(), ns, histories }
    }

    /// No object whose name `counts` has come, gone or changed.
    fn assert_undisturbed(&self, counts: impl Fn(&str) -> bool) {
        for (history, fixed) in &self.histories {
            for Seen { object, deleted } in history.all().into_iter().filter(|seen| counts(seen.object.name())) {
                assert!(!deleted && self.restored.contains(object.uid()), "{object} came or went");
                let first = history.versions(object.name()).swap_remove(0);
                for pointer in *fixed {
                    let whose = format!("{pointer} of {}/{}", self.ns.name, object.name());
                    assert_eq!(object.pointer(pointer), first.pointer(pointer), "{whose}");
                }
            }
        }
    }

    async fn wait_for_takeover(&self) {
        self.ns.wait_for(SANDBOX, "midway-0", |it| it.label("agents.kruise.io/upgrade-lock").is_some()).await;
        self.ns.wait_for(SANDBOX, "refused-0", |it| it.reason("PodOutdated") == "Inherited").await;
        self.ns.wait_for(OP, "under-way", |op| op.is("Recovering")).await;
        self.ns.wait_for_list(SET, "", |sets| sets.iter().all(|set| set.is("Stocked"))).await;
    }

    async fn finish_the_op(&self) {
        let waiting = self.ns.get(POD, "midway-0").await;
        self.ns.images("realnode.test/app:slow=ok").await;
        let op = self.ns.wait_for(OP, "under-way", |op| op.phase() != "Updating").await;
        assert_eq!((op.phase(), op.number("/status/updatedReplicas")), ("Completed", 3), "{op}");
        assert_eq!(self.ns.get(POD, "midway-0").await.uid(), waiting.uid());
        let slow = self.ns.list(POD, "").await.into_iter().filter(|pod| pod.image().ends_with(":slow"));
        assert_eq!(slow.count(), 3);
    }

    /// What was inherited can be claimed, changed in place, resumed and upgraded.
    async fn go_on_living(&self) {
        let (ns, image) = (&self.ns, "realnode.test/app:3");
        let terms = json!({"inplaceUpdate": {"image": image}, "skipInitRuntime": true, "createOnNoStock": false});
        ns.create(claim("next", "inline", 1).with_spec(terms)).await;
        ns.patch(SANDBOX, "paused-0", json!({"spec": {"paused": false}})).await;
        ns.create(op("again", "case=recreate", image)).await;

        ns.wait_for_phase(CLAIM, "next", "Completed").await;
        let pod = ns.get(POD, ns.list(SANDBOX, "agents.kruise.io/claim-name=next").await[0].name()).await;
        assert!(pod.image() == image && self.restored.contains(pod.uid()), "{pod}");
        ns.wait_ready(SANDBOX, "paused-0").await;
        assert_eq!(ns.wait_for_phase(OP, "again", "Completed").await.number("/status/updatedReplicas"), 1);
    }
}

#[tokio::test]
async fn no_pod_is_touched_and_the_op_under_way_finishes_whether_or_not_the_hashes_are_known() {
    let mut cluster = Cluster::builder().crds(their_crds()).no_service().no_node().audit().start().await;
    let known = crate::rows("observed/live-cluster.jsonl");
    let unknown = with_unknown_hashes(&known);
    let mut sites = Vec::new();
    for (objects, same_generations) in [(&known, true), (&known, false), (&unknown, true), (&unknown, false)] {
        sites.push(Site::new(&cluster, objects, same_generations).await);
    }
    cluster.start_node().await;
    let manager = Manager::install(&cluster).await.without_service();

    // The second start finds what the first has recorded.
    for log in ["first.log", "second.log"] {
        let mut process = manager.start(&cluster, log).await;
        for site in &sites {
            site.wait_for_takeover().await;
        }
        let writes =
            || cluster.writes().iter().filter(|it| it.user.ends_with(ACCOUNT) && it.resource != "leases").count();
        eventually("the writes to end", async || {
            let before = writes();
            tokio::time::sleep(Duration::from_secs(2)).await;
            (writes() == before).then_some(()).ok_or_else(|| format!("{:?}", cluster.writes().last()))
        })
        .await;
        sites.iter().for_each(|site| site.assert_undisturbed(|_| true));
        process.signal(rustix::process::Signal::TERM);
        eventually("the exit", async || process.exit_status().ok_or_else(String::new)).await;
    }

    let _process = manager.start(&cluster, "third.log").await;
    for (index, site) in sites.iter().enumerate() {
        // Where our revisions are theirs, nothing stands in the way of switching back.
        let adopted = site.ns.list(SANDBOX, "").await.iter().filter(|it| it.annotation(ADOPTED).is_some()).count();
        assert_eq!(adopted, if index < 2 { 0 } else { 15 });
        site.finish_the_op().await;
        site.assert_undisturbed(|name| !name.starts_with("midway-"));
        site.go_on_living().await;
    }
    assert!(forbidden_writes(&cluster).iter().all(|write| write == "create podtemplates"));
}
