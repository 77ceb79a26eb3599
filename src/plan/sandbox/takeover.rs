//! Telling a change that somebody asked for from a difference that we merely found.
//!
//! Another controller may have named the same template differently, or left a Pod behind its template. Neither is a
//! reason to touch that Pod.

use super::Work;
use super::applied::{Applied, immutable_baseline};
use crate::api::keys::annotation;
use crate::api::{Condition, ConditionType, Reason, SandboxPhase};
use crate::fleet::Pod;

impl Work<'_, '_> {
    /// Records what the stored hashes stand for, where they are not ours. Nothing else may happen before that.
    pub(super) fn adopt(&mut self) -> Option<()> {
        let sandbox = self.sandbox;
        // A restored object starts again at generation 1, below what its status has seen.
        let observed = sandbox.status.observed_generation >= sandbox.metadata.generation;
        let pausing = sandbox.status.conditions.is_false(ConditionType::SandboxPaused);
        let stored = sandbox.status.update_revision.as_ref().filter(|_| observed && !pausing);
        if let Some(stored) = stored.filter(|stored| **stored != self.revision) {
            let pair = format!("{}={stored}", sandbox.own_revision()?);
            self.edit("adopt the stored revision", |next| {
                next.metadata.annotations.insert(annotation::ADOPTED_REVISION, &pair)
            });
            return None;
        }
        // The stored hash of the immutable part may be another controller's, or describe an earlier Pod.
        let pod = self.live_pod().filter(|pod| Applied::recorded(pod).is_none());
        if let Some(pod) = pod.filter(|pod| pod.runs(&self.revision)) {
            let immutable = sandbox.immutable_hash()?;
            if immutable_baseline(sandbox, pod) != Some(immutable.as_str()) {
                let baseline = format!("{}/{immutable}", pod.metadata.uid);
                self.edit("record what the Pod runs", |next| {
                    next.metadata.annotations.insert(annotation::POD_BASELINE, &baseline)
                });
            }
        }
        (!self.draft.has_steps()).then_some(())
    }

    /// Whether the template's revision is another than the stored status has seen.
    pub(super) fn template_changed(&self) -> bool {
        self.sandbox.status.update_revision.as_ref() != Some(&self.revision)
    }

    pub(super) fn is_behind(&self, pod: &Pod) -> bool {
        pod.revision().is_some() && !pod.runs(&self.revision)
    }

    /// Whether we saw, or now see, an edit that the Pod may have missed.
    pub(super) fn saw_edit(&self) -> bool {
        let outdated = self.sandbox.status.conditions.get(ConditionType::PodOutdated);
        let edited = |held: &Condition| {
            held.reason != Reason::Inherited || !held.message.ends_with(self.sandbox.attempt().as_str())
        };
        self.template_changed() || outdated.is_some_and(edited) || self.sandbox.is_in(SandboxPhase::Upgrading)
    }

    pub(super) fn wants_change(&self, pod: &Pod) -> bool {
        self.is_behind(pod) && self.saw_edit()
    }

    /// Remembers, in the write that observes an edit, that the Pod has yet to get it.
    pub(super) fn track_outdated_pod(&mut self) {
        let lives_on = matches!(
            self.status.phase,
            Some(SandboxPhase::Pending | SandboxPhase::Running | SandboxPhase::Resuming | SandboxPhase::Recycling)
        );
        match self.live_pod().filter(|pod| lives_on && self.is_behind(pod)) {
            None => self.status.conditions.remove(ConditionType::PodOutdated),
            Some(_) if self.saw_edit() => {
                self.set(
                    ConditionType::PodOutdated,
                    true,
                    Reason::SpecChanged,
                    "the Pod does not run the template yet",
                );
            }
            Some(_) => {
                let message = format!(
                    "the Pod was behind its template at takeover, and is kept until the template, hooks or policy \
                     differ from {}",
                    self.sandbox.attempt()
                );
                self.status.conditions.set(ConditionType::PodOutdated, true, Reason::Inherited, &message, self.now);
            }
        }
    }
}
