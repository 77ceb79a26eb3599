//! Building, creating and finding a Sandbox's Pod and its volume claims.

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::applied::Applied;
use super::{Work, inject};
use crate::api::keys::{annotation, label};
use crate::api::runtime::{AGENT_RUNTIME, TLS_PORT};
use crate::api::{ConditionType, Key, Kind, Meta, OwnerRef, RawJson, Reason, drop_nulls, volume_claims};
use crate::fleet::Pod;
use crate::kubernetes::{FieldError, StringMap, check_pod_template};
use crate::plan::{Action, Answer, EventReason, Patch, Progress, Step};

/// For things that no watch of ours shows.
pub(super) const POLL: SignedDuration = SignedDuration::from_secs(2);

/// A Pod's creation cannot go on yet.
pub(super) enum Blocked {
    /// Something is planned or awaited.
    Waiting,
    Failed(String),
}

impl From<String> for Blocked {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl<'a> Progress<'a> {
    pub(super) fn answer(self) -> Result<&'a Answer, Blocked> {
        match self {
            Self::Planned => Err(Blocked::Waiting),
            Self::Failed(failure) => Err(Blocked::Failed(failure.cause.clone())),
            Self::Answered(answer) => Ok(answer),
        }
    }
}

/// Guarded by UID alone, because the kubelet moves the version at any time.
pub(super) fn deletion(pod: &Pod, grace_seconds: Option<i64>) -> Step {
    let (key, uid) = (pod.metadata.key(), pod.metadata.uid.clone());
    Step::new("delete the Pod", Action::Delete { kind: Kind::Pod, key, uid, version: None, grace_seconds })
}

/// A strategic merge patch that fails on any other Pod of the same name.
pub(super) fn patch(what: &str, pod: &Meta, how: Patch, mut patch: Value) -> Step {
    patch["metadata"]["uid"] = json!(pod.uid);
    Step::new(what, Action::Edit { kind: Kind::Pod, key: pod.key(), version: None, how, patch: (&patch).into() })
}

/// An object of a kind that the fleet does not hold, or a Pod that it does not see.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    metadata: Meta,
    data: StringMap,
}

impl From<&RawJson> for Found {
    fn from(json: &RawJson) -> Self {
        json.parse().unwrap_or_default()
    }
}

impl<'w> Work<'_, 'w> {
    /// The Pod, or `Some(None)` once the API server itself has said that there is none. The fleet cannot say that: it
    /// does not see a Pod that has lost our label.
    pub(super) fn locate_pod(&mut self) -> Option<Option<&'w Pod>> {
        if self.draft.world.fleet.pods.get(&self.sandbox.key()).is_some() {
            return Some(self.pod);
        }
        match self.draft.ask(Step::read(Kind::Pod, self.sandbox.key())).answer().ok()? {
            Answer::Found(pod) if self.recover(&Found::from(pod).metadata) => None,
            _ => Some(None),
        }
    }

    /// Brings a Pod that the fleet lacks into view, if it is ours.
    fn recover(&mut self, pod: &Meta) -> bool {
        let ours = pod.owner(Kind::Sandbox).is_some_and(|owner| owner.uid == self.sandbox.metadata.uid);
        if ours && !pod.labels.contains(label::CREATED_BY) {
            let labels = json!({"metadata": {"labels": {label::CREATED_BY: label::CREATED_BY_SANDBOX}}});
            self.draft.write(patch("put our label back on the Pod", pod, Patch::Pod, labels));
        }
        self.draft.wake_at(self.now + POLL);
        ours
    }

    /// Plans the next step towards a Pod. Returns what stands in the way, which `Ready` then shows.
    pub(super) fn create_pod(&mut self) -> Option<String> {
        match self.try_create_pod() {
            Err(Blocked::Failed(cause)) => {
                self.set(ConditionType::Ready, false, Reason::PodCreateFailed, &cause);
                if self.status.conditions != self.sandbox.status.conditions {
                    self.draft.warn(EventReason::PodCreateFailed, format!("Failed to create pod: {cause}"));
                }
                // What is missing is often created a moment later, by the same `kubectl apply`.
                let since = self.status.conditions.get(ConditionType::Ready)?.last_transition_time;
                self.draft.wake_at(self.now + (self.now - since).clamp(POLL / 2, POLL * 5));
                Some(cause)
            }
            Ok(()) | Err(Blocked::Waiting) => None,
        }
    }

    /// Finds out, while the old Pod still runs, whether a new one could be built.
    pub(super) fn preflight(&mut self) -> Result<(), Blocked> {
        let checked = self.build_pod().and_then(|pod| {
            let faults = check_pod_template(&json!({"spec": pod["spec"]}), &[]);
            let faults: Vec<_> = faults.into_iter().map(|fault| fault.under("spec.template")).collect();
            if faults.is_empty() { Ok(()) } else { Err(FieldError::join(&faults).into()) }
        });
        checked.map_err(|blocked| match blocked {
            Blocked::Failed(cause) => {
                self.draft.wake_at(self.now + POLL * 5);
                Blocked::Failed(format!("the old Pod is kept, because no new one could be built: {cause}"))
            }
            waiting => waiting,
        })
    }

    fn try_create_pod(&mut self) -> Result<(), Blocked> {
        let key = self.sandbox.key();
        if self.draft.world.fleet.pods.get(&key).is_some() {
            self.wait_for_stranger();
            return Ok(());
        }
        let pod = self.build_pod()?;
        self.stamp()?;
        self.create_volume_claims()?;
        let create = Step::new("create the Pod", Action::Create { kind: Kind::Pod, key, body: (&pod).into() });
        if let Answer::Found(existing) = self.draft.ask(create).answer()?
            && !self.recover(&Found::from(existing).metadata)
        {
            self.wait_for_stranger();
        }
        Ok(())
    }

    fn wait_for_stranger(&mut self) {
        let message = "a Pod of this name belongs to somebody else: delete it, or wait until it is gone";
        if self.sandbox.status.conditions.reason(ConditionType::Stalled) != Some(&Reason::PodOwnerMismatch) {
            self.draft.warn(EventReason::PodOwnerMismatch, message);
        }
        self.draft.stall(Reason::PodOwnerMismatch, message);
    }

    /// Records on the Sandbox what other programs need to know about the Pod to come.
    fn stamp(&mut self) -> Result<(), Blocked> {
        let sandbox = self.sandbox;
        let mut annotations = sandbox.metadata.annotations.clone();
        annotations.insert(annotation::IMMUTABLE_HASH, sandbox.immutable_hash().unwrap_or_default().as_str());
        annotations.remove(annotation::POD_BASELINE);
        // A resumed Sandbox keeps the transport that its claimant knows.
        let resuming = self.status.conditions.get(ConditionType::SandboxPaused).is_some();
        let tls = self.draft.world.settings.runtime_tls && sandbox.lists_runtime(AGENT_RUNTIME) && !resuming;
        let advertise = tls && !annotations.contains(annotation::RUNTIME_TLS_PORT);
        if advertise {
            annotations.insert(annotation::RUNTIME_TLS_PORT, TLS_PORT);
        }
        if annotations == sandbox.metadata.annotations {
            return Ok(());
        }
        let mut step = Step::edit("annotate the Sandbox", sandbox, |next| next.metadata.annotations = annotations);
        if advertise {
            step = step.or_warn(EventReason::RuntimeTLSStampFailed, "Failed to advertise the runtime's TLS port: ");
        }
        Err(self.draft.write(step).map_or(Blocked::Waiting, |failure| failure.cause.clone().into()))
    }

    /// Each entry's volume name, the name of its PersistentVolumeClaim, and that claim's spec.
    fn volume_claims(&self) -> Result<Vec<(String, Key, Value)>, String> {
        let entries = volume_claims(self.sandbox.spec.volume_claim_templates.as_ref())?;
        let claim = |(index, entry): (usize, Value)| {
            let unnamed = || format!("spec.volumeClaimTemplates[{index}].metadata.name: Required value");
            let name = entry["metadata"]["name"].as_str().filter(|name| !name.is_empty()).ok_or_else(unnamed)?;
            let key = self.sandbox.key().sibling(&format!("{name}-{}", self.sandbox.metadata.name));
            Ok((name.to_owned(), key, entry["spec"].clone()))
        };
        entries.into_iter().enumerate().map(claim).collect()
    }

    fn create_volume_claims(&mut self) -> Result<(), Blocked> {
        for (_, key, spec) in self.volume_claims()? {
            let name = key.name.clone();
            let (kind, what) = (Kind::VolumeClaim, format!("create PersistentVolumeClaim {name}"));
            let body = self.owned(kind, &name, json!({"spec": spec}));
            // Read first after a resume or an upgrade: a full quota refuses a create before it finds the name taken.
            let mut answer = &Answer::Missing;
            if self.sandbox.status.pod_info.pod_uid.is_some() {
                answer = self.draft.ask(Step::read(kind, key.clone())).answer()?;
            }
            if *answer == Answer::Missing {
                answer =
                    self.draft.ask(Step::new(what, Action::Create { kind, key, body: (&body).into() })).answer()?;
            }
            let Answer::Found(existing) = answer else { continue };
            let existing = Found::from(existing).metadata;
            let stale = existing.owner(Kind::Sandbox).is_some_and(|owner| owner.uid != self.sandbox.metadata.uid);
            if stale || existing.is_deleting() {
                self.draft.wake_at(self.now + POLL);
                let whose = if stale { "belongs to another Sandbox" } else { "is being deleted" };
                return Err(format!("PersistentVolumeClaim {name} {whose}: waiting until it is gone").into());
            }
        }
        Ok(())
    }

    /// Completes `object` as one that the Sandbox controls.
    pub(super) fn owned(&self, kind: Kind, name: &str, mut object: Value) -> Value {
        let metadata = &self.sandbox.metadata;
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version()), json!(kind.name()));
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(metadata.namespace);
        object["metadata"]["ownerReferences"] = json!([OwnerRef::controlled_by(Kind::Sandbox, metadata)]);
        object
    }

    fn build_pod(&mut self) -> Result<Value, Blocked> {
        let (sandbox, fleet) = (self.sandbox, self.draft.world.fleet);
        let template =
            fleet.resolve(&sandbox.key(), sandbox.spec.template.as_ref(), sandbox.spec.template_ref.as_deref())?;
        let (mut labels, mut annotations) = (template.labels(), template.annotations());
        let created_by = (label::CREATED_BY, label::CREATED_BY_SANDBOX);
        labels.merge([created_by, (label::POD_TEMPLATE_HASH, self.revision.as_str())]);
        let applied = Applied::of(template, &self.revision).to_string();
        annotations.merge([created_by, (annotation::APPLIED_TEMPLATE, &applied)]);
        if let Some((key, id)) = self.checkpoint_to_restore()? {
            annotations.insert(key, &id);
        }

        // With no fault in the template, the spec is an object or absent, and its volumes a list or absent.
        let mut spec = template.spec_value().filter(Value::is_object).unwrap_or_else(|| json!({}));
        drop_nulls(&mut spec);
        let claims = self.volume_claims()?;
        if !claims.is_empty() {
            let volume =
                |(name, key, _): (_, Key, _)| json!({"name": name, "persistentVolumeClaim": {"claimName": key.name}});
            let declared = spec["volumes"].as_array().cloned().unwrap_or_default();
            spec["volumes"] = declared.into_iter().chain(claims.into_iter().map(volume)).collect();
        }
        let mut pod = json!({"metadata": {"labels": labels, "annotations": annotations}});
        pod["spec"] = spec;

        let runtimes: Vec<_> = sandbox.spec.runtimes.iter().map(|runtime| &*runtime.name).collect();
        if !runtimes.is_empty() {
            let source = Key::new(&self.draft.world.settings.namespace, inject::CONFIG_MAP);
            let Answer::Found(config) = self.draft.ask(Step::read(Kind::ConfigMap, source.clone())).answer()? else {
                return Err(format!(
                    "spec.runtimes: ConfigMap {source} not found: create it, with a key for each runtime"
                )
                .into());
            };
            inject::inject(&mut pod, &runtimes, &Found::from(config).data).map_err(|error| error.to_string())?;
        }
        Ok(self.owned(Kind::Pod, &sandbox.metadata.name, pod))
    }
}
