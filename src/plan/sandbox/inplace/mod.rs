//! Changing a running Pod's metadata, images and resources.

mod progress;
mod resize;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::applied::Applied;
use super::{Work, pod};
use crate::api::keys::{annotation, label};
use crate::api::{ConditionType, Container, Reason, Template};
use crate::fleet::Pod;
use crate::kubernetes::StringMap;
use crate::plan::{EventReason, Patch};
use progress::State;

const IMMUTABLE: &str = "InplaceUpdate only support image, resources, metadata";
const WAY_OUT: &str = "undo the edit, or set spec.upgradePolicy to have the Pod replaced";

impl Work<'_, '_> {
    /// Returns unless a container is being changed, which holds `Ready` false.
    pub(super) fn update_in_place(&mut self, pod: &Pod) -> Option<()> {
        match &self.sandbox.spec.template {
            _ if pod.runs(&self.revision) => self.follow_update(pod),
            _ if !self.wants_change(pod) => Some(()),
            Some(template) => self.apply(pod, template),
            None => self.refuse(EventReason::InplaceUpdateForbidden, &format!("{IMMUTABLE}: {WAY_OUT}")),
        }
    }

    fn apply(&mut self, pod: &Pod, template: &Template) -> Option<()> {
        if let Some(fault) = template.fault() {
            return self.refuse(EventReason::InplaceUpdateFailed, fault);
        }
        let mut wanted = Applied::of(template, &self.revision);
        let applied = Applied::recall(self.sandbox, pod, template, &wanted);
        if applied.immutable != wanted.immutable {
            return self.refuse(EventReason::InplaceUpdateForbidden, &format!("{IMMUTABLE}: {WAY_OUT}"));
        } else if applied.init != wanted.init {
            let cause = format!("an init container cannot be changed in place: {WAY_OUT}");
            return self.refuse(EventReason::InplaceUpdateForbidden, &cause);
        }
        let changed = |container: &&Container| {
            let differs =
                |list: &[Container]| named(list, &container.name).is_some_and(|old| old.image != container.image);
            differs(&applied.containers) && differs(&pod.containers.regular)
        };
        let images: Vec<_> = template.containers().iter().filter(changed).collect();
        wanted.resize = resize::targets(pod, &applied, template.containers());
        if let Some((old, new)) = resize::class_change(pod, &wanted.resize) {
            let cause = format!("resource resize would change QoS class from {old:?} to {new:?}, resize rejected");
            return self.refuse(EventReason::InplaceUpdateFailed, &cause);
        }

        // The intent goes first, in one write. A resize follows from it, so a failure between the two loses nothing.
        let (mut labels, mut annotations) = (template.labels(), template.annotations());
        labels.merge([
            (label::CREATED_BY, label::CREATED_BY_SANDBOX),
            (label::POD_TEMPLATE_HASH, self.revision.as_str()),
        ]);
        annotations.insert(annotation::APPLIED_TEMPLATE, &wanted.to_string());
        let disruptive = !images.is_empty() || !wanted.resize.is_empty();
        if disruptive || self.has_unreported_update(pod) {
            let state = State::begin(pod, &self.revision, &images, !wanted.resize.is_empty(), self.now);
            annotations.insert(annotation::INPLACE_STATE, &json!(state).to_string());
        }
        let news = |wanted: &StringMap, held: &StringMap| -> StringMap {
            wanted.iter().filter(|(key, value)| held.get(key) != Some(value)).collect()
        };
        let (labels, annotations) =
            (news(&labels, &pod.metadata.labels), news(&annotations, &pod.metadata.annotations));
        let mut patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        if !images.is_empty() {
            let image = |container: &&Container| json!({"name": container.name, "image": container.image});
            patch["spec"] = json!({"containers": images.iter().map(image).collect::<Value>()});
        }
        match self.draft.write(pod::patch("update the Pod in place", &pod.metadata, Patch::Pod, patch)) {
            Some(failure) if failure.permanent => self.refuse(EventReason::InplaceUpdateFailed, &failure.cause),
            _ if disruptive => self.updating(""),
            _ => self.keep_waiting(),
        }
    }

    /// Whether this edit came so soon after a change of the containers that no stored status tells of that change.
    fn has_unreported_update(&self, pod: &Pod) -> bool {
        let reported = self.sandbox.status.update_revision.as_ref();
        State::read(pod).is_some_and(|state| pod.runs(&state.revision) && reported != Some(&state.revision))
    }

    /// The Pod has been told all that its template says. Follows what it makes of that.
    fn follow_update(&mut self, pod: &Pod) -> Option<()> {
        let stored = self.sandbox.status.conditions.get(ConditionType::InplaceUpdate);
        let state = State::read(pod);
        // Once an update is judged, what an autoscaler or a crash later does to the Pod is no part of it.
        let is_news = self.saw_edit() && state.as_ref().is_some_and(|state| state.revision == self.revision);
        let verdict = stored.filter(|_| !is_news).map(|stored| &stored.reason);
        if verdict == Some(&Reason::Succeeded) {
            return Some(());
        }
        let unsent = Applied::recorded(pod).map(|applied| resize::unsent(pod, &applied.resize)).unwrap_or_default();
        if !unsent.is_empty() {
            if verdict == Some(&Reason::Failed) && !self.saw_edit() {
                return Some(());
            }
            let resources = |to: &Container| json!({"name": to.name, "resources": to.resources});
            let patch = json!({"spec": {"containers": unsent.iter().map(resources).collect::<Value>()}});
            let step = pod::patch("resize the Pod", &pod.metadata, Patch::Resize, patch);
            if let Some(refusal) = self.draft.ledger.failure(&step.id).filter(|failure| failure.permanent) {
                let cause = format!("in-place pod resize not supported: {}", refusal.cause);
                return self.refuse(EventReason::InplaceUpdateFailed, &cause);
            }
            self.draft.write(step);
            return self.updating("");
        }
        match state {
            Some(state) if !state.images_done(pod) => self.updating(&pod.start_failure().unwrap_or_default()),
            Some(state) if state.update_resources && !resize::is_done(pod) => match resize::failure(pod) {
                Some(cause) => {
                    self.refuse(EventReason::InplaceUpdateFailed, &format!("in-place resource resize failed: {cause}"))
                }
                None => self.updating(""),
            },
            _ => {
                self.set(ConditionType::InplaceUpdate, true, Reason::Succeeded, "");
                Some(())
            }
        }
    }

    fn updating(&mut self, detail: &str) -> Option<()> {
        self.set(ConditionType::InplaceUpdate, false, Reason::InplaceUpdating, detail);
        self.set(ConditionType::Ready, false, Reason::InplaceUpdating, "inplace update is incompleted");
        None
    }

    /// A change of metadata alone neither starts nor ends an update of the containers.
    fn keep_waiting(&self) -> Option<()> {
        (self.status.conditions.reason(ConditionType::InplaceUpdate) != Some(&Reason::InplaceUpdating)).then_some(())
    }

    /// The Pod runs on as it is.
    fn refuse(&mut self, event: EventReason, cause: &str) -> Option<()> {
        self.set_failed(ConditionType::InplaceUpdate, Reason::Failed, event, cause);
        Some(())
    }
}

fn named<'a>(containers: &'a [Container], name: &str) -> Option<&'a Container> {
    containers.iter().find(|container| &*container.name == name)
}
