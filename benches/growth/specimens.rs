//! Objects as the API server would hold them, made by the real planners from the other benchmark's template.

use sandkeeper::api::{Key, Kind, Object, SandboxSet, Time};
use sandkeeper::fleet::{Fleet, Item, Source};
use sandkeeper::plan::claim::ClaimPlanner;
use sandkeeper::plan::member::new_member;
use sandkeeper::plan::sandbox::SandboxPlanner;
use sandkeeper::plan::{self, Action, Ledger, Plan, Planner, Settings, Status, World};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "bench";
/// Stands for an object's number in its name, its UID and its claim's.
const NUMBER: &str = "000000000000";
const CREATED: &str = "2026-01-01T00:00:00Z";

pub fn plan<P: Planner>(fleet: &Fleet, object: &Object<P::Spec>, notes: &mut P::Notes) -> Plan<Status<P>> {
    let now: Time = "2026-01-01T00:00:10Z".parse().unwrap();
    let world =
        World { fleet, settings: &Settings::default(), now, leading_since: now, random: &|| fastrand::u128(..) };
    plan::plan::<P>(object, world, &Ledger::default(), notes)
}

/// What a watch event costs us: decoding, storing, indexing and waking.
pub fn feed(fleet: &mut Fleet, kind: Kind, json: &str) {
    fleet.apply(Item::decode(kind, json).unwrap().unwrap(), Source::Watch);
    fleet.take_wakes().for_each(drop);
}

pub fn metadata(name: &str, series: u8) -> Value {
    let uid = format!("{series:08}-0000-4000-8000-{NUMBER}");
    json!({"name": name, "namespace": NAMESPACE, "uid": uid, "resourceVersion": "1", "generation": 1, "creationTimestamp": CREATED})
}

pub fn numbered(specimen: &str, number: usize) -> String {
    specimen.replace(NUMBER, &format!("{number:012}"))
}

pub fn set(replicas: usize) -> String {
    let mut template = crate::template::template();
    sandkeeper::kubernetes::default_pod_template(&mut template);
    let mut metadata = metadata("pool", 1);
    metadata["uid"] = json!("11111111-1111-4111-8111-111111111111");
    json!({"metadata": metadata, "spec": {"replicas": replicas, "template": template}}).to_string()
}

pub fn claim() -> String {
    let spec = json!({"templateName": "pool", "labels": {"user": "someone"}});
    json!({"metadata": metadata(&format!("claim-{NUMBER}"), 2), "spec": spec}).to_string()
}

/// A Sandbox and its Pod, at rest.
#[derive(Clone)]
pub struct Pair {
    pub sandbox: String,
    pub pod: String,
}

impl Pair {
    pub fn member() -> Self {
        let set = SandboxSet::decode(&set(1)).unwrap();
        let template = set.spec.template.as_ref().unwrap();
        let mut sandbox = new_member(&set, template, &set.spec.content(template).revision().unwrap()).to_manifest();
        json_patch::merge(&mut sandbox["metadata"], &metadata(&format!("pool-{NUMBER}"), 3));
        Self::started(sandbox)
    }

    pub fn claimed() -> Self {
        let (member, mut fleet) = (Self::member(), Fleet::default());
        member.feed(&mut fleet, 0);
        for (kind, json) in [(Kind::Set, &set(1)), (Kind::Claim, &claim())] {
            feed(&mut fleet, kind, json);
        }
        let steps = plan::<ClaimPlanner>(&fleet, fleet.claims.iter().next().unwrap(), &mut <_>::default()).steps;
        let Action::Edit { patch, .. } = &steps[0].action else { panic!("the claim takes nothing: {steps:?}") };
        let mut sandbox: Value = serde_json::from_str(&member.sandbox).unwrap();
        json_patch::merge(&mut sandbox, &patch.parse().unwrap());
        sandbox["status"] = json!({});
        Self::started(sandbox)
    }

    fn started(mut sandbox: Value) -> Self {
        let mut fleet = Fleet::default();
        feed(&mut fleet, Kind::Sandbox, &sandbox.to_string());
        let plan = |fleet: &Fleet| plan::<SandboxPlanner>(fleet, fleet.sandboxes.iter().next().unwrap(), &mut ());
        let steps = plan(&fleet).steps;
        let Action::Create { body, .. } = &steps[0].action else { panic!("no Pod is created: {steps:?}") };
        let mut pod: Value = body.parse().unwrap();
        let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": CREATED});
        let main = json!({
            "name": "main",
            "image": "docker.io/library/app:1",
            "imageID": format!("docker.io/library/app@sha256:{}", "ab".repeat(32)),
            "ready": true,
            "state": {"running": {"startedAt": CREATED}},
            "resources": pod["spec"]["containers"][0]["resources"],
        });
        let conditions =
            ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
        let status = json!({"phase": "Running", "podIP": "10.244.17.201", "conditions": conditions, "containerStatuses": [main]});
        let metadata = metadata(&format!("pool-{NUMBER}"), 4);
        json_patch::merge(
            &mut pod,
            &json!({"metadata": metadata, "spec": {"nodeName": "node-pool-a-0042"}, "status": status}),
        );
        feed(&mut fleet, Kind::Pod, &pod.to_string());
        sandbox["status"] = json!(plan(&fleet).status);
        Self { sandbox: sandbox.to_string(), pod: pod.to_string() }
    }

    pub fn feed(&self, fleet: &mut Fleet, number: usize) {
        feed(fleet, Kind::Sandbox, &numbered(&self.sandbox, number));
        feed(fleet, Kind::Pod, &numbered(&self.pod, number));
        // Its first pass fills in what a template works out on demand.
        let sandbox = fleet.sandboxes.get(&Key::new(NAMESPACE, &numbered(&format!("pool-{NUMBER}"), number)));
        plan::<SandboxPlanner>(fleet, sandbox.unwrap(), &mut ());
    }
}
