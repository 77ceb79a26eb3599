//! The name of what a pool makes now.
//!
//! It is the hash of the pool's content. Where another controller stored a different name for the same content, that
//! name stays, because a new one would replace every member.

use crate::api::keys::annotation::ADOPTED_REVISION;
use crate::api::{ConditionType, Kind, PoolContent, Revision, SandboxSet, SandboxTemplate, Template};
use crate::fleet::{Extras, Fleet};
use crate::plan::{Draft, Step};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Current {
    pub template: Template,
    pub revision: Revision,
    /// The hash that we compute.
    own: Revision,
    legacy: Option<(Revision, Extras)>,
}

pub fn template_of<'a>(fleet: &'a Fleet, set: &'a SandboxSet) -> Result<&'a Template, String> {
    fleet.resolve(&set.key(), set.spec.template.as_ref(), set.spec.template_ref.as_deref())
}

impl Current {
    pub fn of(fleet: &Fleet, set: &SandboxSet, template: &Template) -> Result<Self, String> {
        let content = set.spec.content(template);
        let own = content.revision()?;
        let revision = adopted(fleet, set, &own).unwrap_or_else(|| own.clone());
        let legacy = set.spec.template.as_ref().and_then(|_| Some((content.legacy_revision()?, Extras::of_set(set))));
        Ok(Self { template: template.clone(), revision, own, legacy })
    }

    /// Whether a member with this label and these fields is up to date.
    pub fn covers(&self, label: &str, extras: Extras) -> bool {
        label == self.revision.as_str()
            || self.legacy.as_ref().is_some_and(|it| (it.0.as_str(), it.1) == (label, extras))
    }

    /// The SandboxTemplate that holds it.
    pub fn template_name(&self, set: &SandboxSet) -> Box<str> {
        match (&set.spec.template, &set.spec.template_ref) {
            (None, Some(reference)) => reference.name.clone(),
            _ => format!("{}-{}", set.metadata.name, self.revision).into(),
        }
    }
}

fn adopted(fleet: &Fleet, set: &SandboxSet, own: &Revision) -> Option<Revision> {
    let stored = set.status.update_revision.as_ref().filter(|stored| *stored != own)?;
    let noted = set.metadata.annotations.get(ADOPTED_REVISION).and_then(|text| text.split_once('='));
    if let Some((_, theirs)) = noted.filter(|(ours, _)| *ours == own.as_str()) {
        return Some(theirs.into());
    }
    // A referenced template changes without a new generation. Once we have written the status, we have also seen the
    // content that it names, and a difference is an edit.
    let inherited = noted.is_none() && set.status.conditions.get(ConditionType::Stocked).is_none();
    if set.status.observed_generation == set.metadata.generation && (set.spec.template.is_some() || inherited) {
        return Some(stored.clone());
    }
    let alike = snapshots(fleet, set).filter(|snapshot| revision_of(snapshot).as_ref() == Some(own));
    let names = alike.filter_map(|it| it.metadata.name.strip_prefix(&*set.metadata.name)?.strip_prefix('-'));
    names.max_by_key(|name| *name == stored.as_str()).map(Revision::from)
}

/// The SandboxTemplates that were made from this pool.
pub(super) fn snapshots<'a>(fleet: &'a Fleet, set: &'a SandboxSet) -> impl Iterator<Item = &'a SandboxTemplate> {
    fleet.templates.within(&set.metadata.namespace).map(|it| &**it).filter(|template| is_snapshot_of(template, set))
}

pub(super) fn is_snapshot_of(template: &SandboxTemplate, set: &SandboxSet) -> bool {
    template.metadata.controller(Kind::Set).is_some_and(|owner| owner.uid == set.metadata.uid)
}

fn revision_of(SandboxTemplate { spec, .. }: &SandboxTemplate) -> Option<Revision> {
    let content = PoolContent {
        template: spec.template.as_ref()?,
        volume_claim_templates: spec.volume_claim_templates.as_ref(),
        persistent_contents: &spec.persistent_contents,
        runtimes: &spec.runtimes,
        pause_strategy: spec.pause_strategy.as_ref(),
    };
    content.revision().ok()
}

/// Stores an adopted name on a pool that has no snapshot to keep it. Returns whether it would survive a restart.
pub(super) fn record(set: &SandboxSet, current: &Current, draft: &mut Draft<'_>) -> bool {
    if current.revision == current.own || set.spec.template.is_some() {
        return true;
    }
    let note = format!("{}={}", current.own, current.revision);
    let stored = set.metadata.annotations.get(ADOPTED_REVISION) == Some(&note);
    if !stored {
        let what = "record the revision that the pool had before";
        draft.write(Step::edit(what, set, |set| set.metadata.annotations.insert(ADOPTED_REVISION, &note)));
    }
    stored
}
