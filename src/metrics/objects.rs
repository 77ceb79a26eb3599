//! The series of each object, written from the fleet at scrape time.
//!
//! Nothing is kept between scrapes, so a series goes when its object does. The text is made piece by piece while it is
//! sent: for 5,000 Sandboxes it is larger than everything else that the process holds about them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::api::keys::label;
use crate::api::{
    Condition, ConditionType, Meta, Op, OpPhase, Sandbox, SandboxClaim, SandboxPhase, SandboxSet, Time, Truth,
};
use crate::fleet::{Fleet, Pod, PodConditionType, View};

const OBJECTS_PER_PIECE: usize = 256;
const RUNTIME_CONTAINERS: [&str; 4] = ["agent-runtime", "csi-sidecar", "csi-agent-sidecar", "istio-proxy"];
const K8S: (&str, &str) = ("source", "k8s");

/// Handles on the objects, so that the fleet's lock is held for no more than copying them.
pub struct Snapshot {
    sandboxes: Arc<[Arc<Sandbox>]>,
    pods: Arc<[Arc<Pod>]>,
    pub(super) sets: Arc<[Arc<SandboxSet>]>,
    claims: Arc<[Arc<SandboxClaim>]>,
    ops: Arc<[Arc<Op>]>,
}

/// The Sandbox labels that `sandbox_labels` shows: each key, by its name in the series.
#[derive(Clone, Debug, Default)]
pub struct ShownLabels(Arc<BTreeMap<String, String>>);

impl ShownLabels {
    /// Fails with two keys that would get the same name.
    pub fn new(keys: &[String]) -> Result<Self, (String, String)> {
        let mut shown = BTreeMap::new();
        for key in keys {
            let name = format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            if let Some(other) = shown.insert(name, key.clone()) {
                return Err((other, key.clone()));
            }
        }
        Ok(Self(shown.into()))
    }
}

impl Snapshot {
    pub fn of(fleet: &Fleet) -> Self {
        let has_runtime = |pod: &&Arc<Pod>| !pod.status.init_container_statuses.is_empty();
        Self {
            sandboxes: fleet.sandboxes.iter().cloned().collect(),
            pods: fleet.pods.iter().filter(has_runtime).cloned().collect(),
            sets: fleet.sets.iter().cloned().collect(),
            claims: fleet.claims.iter().cloned().collect(),
            ops: fleet.ops.iter().cloned().collect(),
        }
    }

    pub(super) fn text(self, shown: ShownLabels) -> impl Iterator<Item = String> + Send + use<> {
        let labelled = if shown.0.is_empty() { Arc::default() } else { self.sandboxes.clone() };
        let labels = family(labelled, "sandbox_labels", "The allowed labels of a Sandbox.", move |sandbox, out| {
            let value = |key| sandbox.metadata.labels.get(key).unwrap_or_default();
            out.sample(&shown.0.iter().map(|(name, key)| (name.as_str(), value(key))).collect::<Vec<_>>(), 1);
        });
        std::iter::once(ops_by_phase(&self.ops))
            .chain(families(self.sandboxes, SANDBOXES))
            .chain(labels)
            .chain(families(self.pods, PODS))
            .chain(families(self.sets, SETS))
            .chain(families(self.claims, CLAIMS))
            .chain(families(self.ops, OPS))
    }
}

/// A gauge's name, its help, and what an object adds to it.
type Family<T> = (&'static str, &'static str, fn(&T, &mut Samples));

const SANDBOXES: &[Family<Sandbox>] = &[
    ("sandbox_info", "Where a Sandbox comes from and runs.", |sandbox, out| {
        let label = |key| sandbox.metadata.labels.get(key).unwrap_or_default();
        let (pool, template) = (label(label::POOL), label(label::TEMPLATE));
        out.sample(&[("node", &sandbox.status.node_name), ("sandbox_pool", pool), ("sandbox_template", template)], 1);
    }),
    ("sandbox_created", "When a Sandbox was created.", |sandbox, out| {
        out.time(&[], sandbox.metadata.creation_timestamp)
    }),
    ("sandbox_deletion_timestamp", "When its deletion was asked for.", |sandbox, out| {
        out.time(&[], sandbox.metadata.deletion_timestamp)
    }),
    ("sandbox_status_phase", "1 for the phase that a Sandbox is in.", |sandbox, out| {
        sandbox.status.phase.iter().for_each(|phase| out.sample(&[("phase", phase.as_str())], 1));
    }),
    ("sandbox_status_ready", "Whether a Sandbox is ready.", |sandbox, out| out.sample(&[], sandbox.is_ready())),
    ("sandbox_status_ready_time", "When it became ready.", |sandbox, out| {
        out.since(sandbox, ConditionType::Ready, Truth::True)
    }),
    ("sandbox_status_inplace_updating", "Whether an in-place update is unfinished.", |sandbox, out| {
        out.is_false(sandbox, ConditionType::InplaceUpdate)
    }),
    ("sandbox_status_inplace_updating_time", "When that update began.", |sandbox, out| {
        out.since(sandbox, ConditionType::InplaceUpdate, Truth::False)
    }),
    ("sandbox_status_unpaused", "Whether a pause is unfinished.", |sandbox, out| {
        out.is_false(sandbox, ConditionType::SandboxPaused)
    }),
    ("sandbox_status_unpaused_time", "When that pause began.", |sandbox, out| {
        out.since(sandbox, ConditionType::SandboxPaused, Truth::False)
    }),
    ("sandbox_status_unresumed", "Whether a resume is unfinished.", |sandbox, out| {
        out.is_false(sandbox, ConditionType::SandboxResumed)
    }),
    ("sandbox_status_unresumed_time", "When that resume began.", |sandbox, out| {
        out.since(sandbox, ConditionType::SandboxResumed, Truth::False)
    }),
    ("sandbox_status_abnormal", "1 while the phase is ahead of its condition.", |sandbox, out| {
        incomplete(sandbox).iter().for_each(|(what, _)| out.sample(&[("type", what)], 1));
    }),
    ("sandbox_status_abnormal_time", "Since when it has been.", |sandbox, out| {
        incomplete(sandbox).iter().for_each(|(what, since)| out.time(&[("type", what)], *since));
    }),
];

/// A Pod has its Sandbox's name.
const PODS: &[Family<Pod>] = &[
    (
        "sandbox_runtime_container_abnormal",
        "Whether a runtime container has restarted and is not ready.",
        |pod, out| {
            runtime_containers(pod).for_each(|(name, abnormal)| out.sample(&[("container", name)], abnormal));
        },
    ),
    ("sandbox_runtime_container_abnormal_time", "Since when its Pod has not been ready.", |pod, out| {
        let since = pod.condition(PodConditionType::Ready).and_then(|ready| ready.last_transition_time);
        runtime_containers(pod)
            .filter(|(_, abnormal)| *abnormal)
            .for_each(|(name, _)| out.time(&[("container", name)], since));
    }),
];

const SETS: &[Family<SandboxSet>] = &[
    ("sandboxset_created", "When a pool was created.", |set, out| out.time(&[], set.metadata.creation_timestamp)),
    ("sandboxset_desired_replicas", "Members that a pool should have.", |set, out| out.sample(&[], set.spec.replicas)),
    ("sandboxset_replicas", "Unclaimed members.", |set, out| out.sample(&[], set.status.replicas)),
    ("sandboxset_available_replicas", "Members that can be claimed.", |set, out| {
        out.sample(&[], set.status.available_replicas)
    }),
    ("sandboxset_updated_replicas", "Members of the newest revision.", |set, out| {
        out.sample(&[], set.status.updated_replicas)
    }),
    ("sandboxset_updated_available_replicas", "Members of the newest revision that can be claimed.", |set, out| {
        out.sample(&[], set.status.updated_available_replicas);
    }),
];

const CLAIMS: &[Family<SandboxClaim>] = &[
    ("sandbox_claim_info", "The pool that a claim takes from.", |claim, out| {
        out.sample(&[K8S, ("template_name", &claim.spec.template_name), ("uid", claim.metadata.uid.as_str())], 1);
    }),
    ("sandbox_claim_status_phase", "1 for the phase that a claim is in.", |claim, out| {
        claim.status.phase.iter().for_each(|phase| out.sample(&[("phase", phase.as_str()), K8S], 1));
    }),
    ("sandbox_claim_created", "When a claim was created.", |claim, out| {
        out.time(&[K8S], claim.metadata.creation_timestamp)
    }),
    ("sandbox_claim_start_time", "When claiming began.", |claim, out| out.time(&[K8S], claim.status.claim_start_time)),
    ("sandbox_claim_completion_time", "When it completed.", |claim, out| {
        out.time(&[K8S], claim.status.completion_time)
    }),
    ("sandbox_claim_desired_replicas", "Sandboxes asked for.", |claim, out| out.sample(&[K8S], claim.spec.replicas)),
    ("sandbox_claim_claimed_replicas", "Sandboxes delivered.", |claim, out| {
        out.sample(&[K8S], claim.status.claimed_replicas)
    }),
];

const OPS: &[Family<Op>] = &[
    ("sandkeeper_op_status_phase", "1 for the phase that an op is in.", |op, out| {
        out.sample(&[("phase", phase(op).as_str())], 1)
    }),
    ("sandkeeper_op_sandboxes", "An op's Sandboxes by state: selected, updating, updated or failed.", |op, out| {
        out.sample(&[("state", "selected")], op.status.replicas);
        out.sample(&[("state", "updating")], op.status.updating_replicas);
        out.sample(&[("state", "updated")], op.status.updated_replicas);
        out.sample(&[("state", "failed")], op.status.failed_replicas);
    }),
];

fn phase(op: &Op) -> &OpPhase {
    op.status.phase.as_ref().unwrap_or(&OpPhase::Pending)
}

fn ops_by_phase(ops: &[Arc<Op>]) -> String {
    let mut text = header("sandkeeper_ops", "Ops by phase.");
    for known in OpPhase::KNOWN {
        let count = ops.iter().filter(|op| phase(op) == known).count();
        text += &format!("sandkeeper_ops{{phase=\"{known}\"}} {count}\n");
    }
    text
}

/// A pause or a resume that the phase has announced and its condition has not confirmed, and since when.
fn incomplete(sandbox: &Sandbox) -> Option<(&'static str, Option<Time>)> {
    let (what, r#type) = match sandbox.status.phase {
        Some(SandboxPhase::Paused) => ("pause_incomplete", ConditionType::SandboxPaused),
        Some(SandboxPhase::Resuming) => ("resume_incomplete", ConditionType::SandboxResumed),
        _ => return None,
    };
    match sandbox.status.conditions.get(r#type) {
        Some(Condition { status: Truth::True, .. }) => None,
        condition => Some((what, condition.map(|condition| condition.last_transition_time))),
    }
}

fn runtime_containers(pod: &Pod) -> impl Iterator<Item = (&str, bool)> {
    let runtimes =
        pod.status.init_container_statuses.iter().filter(|status| RUNTIME_CONTAINERS.contains(&&*status.name));
    runtimes.map(|status| (&*status.name, status.restart_count > 0 && !status.ready))
}

fn families<T: View + Send + Sync>(
    objects: Arc<[Arc<T>]>,
    table: &'static [Family<T>],
) -> impl Iterator<Item = String> + Send {
    table.iter().flat_map(move |&(name, help, write)| family(objects.clone(), name, help, write))
}

fn family<T: View + Send + Sync>(
    objects: Arc<[Arc<T>]>,
    name: &'static str,
    help: &'static str,
    write: impl Fn(&T, &mut Samples) + Send,
) -> impl Iterator<Item = String> + Send {
    let pieces = (0..objects.len()).step_by(OBJECTS_PER_PIECE).map(move |first| {
        let mut text = String::new();
        for object in objects[first..].iter().take(OBJECTS_PER_PIECE) {
            write(object, &mut Samples { name, object: object.meta(), text: &mut text });
        }
        text
    });
    std::iter::once(header(name, help)).chain(pieces)
}

fn header(name: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n")
}

/// Writes one object's lines of one family.
struct Samples<'a> {
    name: &'static str,
    object: &'a Meta,
    text: &'a mut String,
}

impl Samples<'_> {
    fn sample(&mut self, labels: &[(&str, &str)], value: impl Into<i64>) {
        let own = [("name", &*self.object.name), ("namespace", &*self.object.namespace)];
        self.text.push_str(self.name);
        for (index, (label, value)) in own.iter().chain(labels).enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, label, "=\""]);
            push_label_value(self.text, value);
            self.text.push('"');
        }
        // Writing to a String cannot fail.
        let _ = writeln!(self.text, "}} {}", value.into());
    }

    fn time(&mut self, labels: &[(&str, &str)], time: Option<Time>) {
        time.iter().for_each(|time| self.sample(labels, time.seconds()));
    }

    fn is_false(&mut self, sandbox: &Sandbox, r#type: ConditionType) {
        self.sample(&[], sandbox.status.conditions.is_false(r#type));
    }

    fn since(&mut self, sandbox: &Sandbox, r#type: ConditionType, status: Truth) {
        let condition = sandbox.status.conditions.get(r#type).filter(|condition| condition.status == status);
        self.time(&[], condition.map(|condition| condition.last_transition_time));
    }
}

/// No valid name is longer. A schema lets anything through in fields such as a claim's `templateName`.
pub const MAX_LABEL_VALUE: usize = 253;

fn push_label_value(text: &mut String, value: &str) {
    let mut rest = &value[..value.floor_char_boundary(MAX_LABEL_VALUE)];
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
        text.extend([&rest[..at], "\\", if rest[at..].starts_with('\n') { "n" } else { &rest[at..=at] }]);
        rest = &rest[at + 1..];
    }
    text.push_str(rest);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Kind;
    use crate::fleet::Source;
    use crate::metrics::tests::{condition, item};

    fn samples(objects: impl IntoIterator<Item = (Kind, Value)>, shown: &[&str]) -> Vec<String> {
        let mut fleet = Fleet::default();
        objects.into_iter().for_each(|(kind, object)| fleet.apply(item(kind, object), Source::Watch));
        let shown = ShownLabels::new(&shown.iter().map(|key| (*key).to_owned()).collect::<Vec<_>>()).unwrap();
        let text: String = Snapshot::of(&fleet).text(shown).collect();
        text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
    }

    #[test]
    fn each_kind_shows_its_series() {
        let labels = json!({label::POOL: "python", label::TEMPLATE: "python", "example.com/tier": "gold"});
        let conditions = [condition("Ready", false, "Pending", 20), condition("SandboxPaused", false, "Pending", 30)];
        let pausing = json!({"phase": "Paused", "nodeName": "node-1", "conditions": conditions});
        let crashing = json!({
            "initContainerStatuses": [{"name": "agent-runtime", "restartCount": 2}, {"name": "setup", "restartCount": 2}],
            "conditions": [condition("Ready", false, "", 40)],
        });
        let objects = [
            (Kind::Sandbox, json!({"metadata": {"labels": labels}, "status": pausing})),
            (Kind::Pod, json!({"status": crashing})),
            (
                Kind::Set,
                json!({"spec": {"replicas": 5}, "status": {"replicas": 4, "availableReplicas": 3, "updatedReplicas": 2}}),
            ),
            (Kind::Claim, json!({"spec": {"templateName": "python", "replicas": 2}, "status": {"phase": "Claiming"}})),
            (
                Kind::Op,
                json!({"status": {"phase": "Failed", "replicas": 9, "updatedReplicas": 3, "failedReplicas": 1}}),
            ),
        ];
        insta::assert_snapshot!(samples(objects, &["example.com/tier", "team"]).join("\n"));
    }

    #[test]
    fn a_users_text_stays_inside_its_label_and_is_cut() {
        let name = format!("a\"}} 1\nforged{{\\{}", "é".repeat(500));
        let lines = samples([(Kind::Claim, json!({"spec": {"templateName": name}}))], &[]);
        let info = lines.iter().find(|line| line.starts_with("sandbox_claim_info")).unwrap();
        assert!(info.contains(r#"template_name="a\"} 1\nforged{\\é"#) && info.len() < 400, "{info}");
    }

    #[test]
    fn every_object_of_a_fleet_larger_than_a_piece_is_written_once() {
        let count = 2 * OBJECTS_PER_PIECE + 1;
        let lines = samples((0..count).map(|n| (Kind::Sandbox, json!({"metadata": {"name": n.to_string()}}))), &[]);
        let mut created: Vec<_> = lines.iter().filter(|line| line.starts_with("sandbox_created{")).collect();
        assert_eq!(created.len(), count);
        created.dedup();
        assert_eq!(created.len(), count);
    }

    #[test]
    fn two_label_keys_with_one_series_name_are_refused() {
        assert_eq!(ShownLabels::new(&["a.b".into(), "a-b".into()]).err(), Some(("a.b".into(), "a-b".into())));
    }
}
