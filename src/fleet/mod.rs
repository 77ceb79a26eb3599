//! What we know of the cluster: slim views, their indexes, and our own writes until a watch shows them.
//!
//! All of it can lag the API server, so a plan made from it is carried out only by guarded writes. Every change also
//! says whose plan it may have outdated ([`Fleet::take_wakes`]).

mod commons;
mod holdings;
mod line;
mod pod;
mod pools;
mod priority;
mod selection;
mod stock;
mod store;
mod wake;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

pub use holdings::Losses;
pub use pod::*;
pub use priority::{Lanes, Priority};
pub use selection::Selection;
use selection::Selections;
pub use stock::{Extras, Lot, Standing, Stock};
pub use store::{Source, Store, View};
pub use wake::Wake;

use crate::api::{
    Key, Kind, Meta, Op, Sandbox, SandboxClaim, SandboxPhase, SandboxSet, SandboxTemplate, Template, TemplateRef, Uid,
    Version,
};

/// The kinds that the fleet holds.
pub const WATCHED: [Kind; 6] = [Kind::Sandbox, Kind::Pod, Kind::Set, Kind::Template, Kind::Claim, Kind::Op];

/// An object of any kind that the fleet holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Sandbox(Arc<Sandbox>),
    Pod(Arc<Pod>),
    Set(Arc<SandboxSet>),
    Template(Arc<SandboxTemplate>),
    Claim(Arc<SandboxClaim>),
    Op(Arc<Op>),
}

impl Item {
    /// `None` for a kind that the fleet does not hold.
    pub fn decode(kind: Kind, json: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(match kind {
            Kind::Sandbox => Self::Sandbox(Sandbox::decode(json)?.into()),
            Kind::Pod => Self::Pod(Pod::decode(json)?.into()),
            Kind::Set => Self::Set(SandboxSet::decode(json)?.into()),
            Kind::Template => Self::Template(SandboxTemplate::decode(json)?.into()),
            Kind::Claim => Self::Claim(SandboxClaim::decode(json)?.into()),
            Kind::Op => Self::Op(Op::decode(json)?.into()),
            _ => return Ok(None),
        }))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Sandbox(_) => Kind::Sandbox,
            Self::Pod(_) => Kind::Pod,
            Self::Set(_) => Kind::Set,
            Self::Template(_) => Kind::Template,
            Self::Claim(_) => Kind::Claim,
            Self::Op(_) => Kind::Op,
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Self::Sandbox(object) => &object.metadata,
            Self::Pod(object) => &object.metadata,
            Self::Set(object) => &object.metadata,
            Self::Template(object) => &object.metadata,
            Self::Claim(object) => &object.metadata,
            Self::Op(object) => &object.metadata,
        }
    }
}

/// Runs `$body` with `$store` as the store of `$kind`; `$otherwise` for a kind that has none.
macro_rules! with_store {
    ($kind:expr, [$($fleet:tt)+], |$store:ident| $body:expr, $otherwise:expr) => {
        match $kind {
            Kind::Sandbox => { let $store = $($fleet)+.sandboxes; $body }
            Kind::Pod => { let $store = $($fleet)+.pods; $body }
            Kind::Set => { let $store = $($fleet)+.sets; $body }
            Kind::Template => { let $store = $($fleet)+.templates; $body }
            Kind::Claim => { let $store = $($fleet)+.claims; $body }
            Kind::Op => { let $store = $($fleet)+.ops; $body }
            _ => $otherwise,
        }
    };
}

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub sandboxes: Store<Sandbox>,
    pub pods: Store<Pod>,
    pub sets: Store<SandboxSet>,
    pub templates: Store<SandboxTemplate>,
    pub claims: Store<SandboxClaim>,
    pub ops: Store<Op>,

    selections: Selections,
    stocks: stock::Stocks,
    holdings: holdings::Holdings,
    lines: line::Lines,
    /// Sandboxes with a priority whose first Pod is not running yet.
    starting: BTreeSet<Key>,
    /// Sandboxes with a write of ours on its way, which no other plan should count on.
    reserved: BTreeSet<Key>,
    running_hooks: BTreeSet<Key>,

    commons: commons::Commons,
    wakes: Vec<Wake>,
}

impl Fleet {
    pub fn is_news(&self, item: &Item, source: Source) -> bool {
        with_store!(item.kind(), [&self], |store| store.is_news(item.meta(), source), false)
    }

    /// Takes in a version of an object, unless a later one is known.
    pub fn apply(&mut self, item: Item, source: Source) {
        match item {
            Item::Sandbox(mut new) => {
                self.commons.sandbox(Arc::make_mut(&mut new));
                let Some((old, new)) = self.sandboxes.put(new, source) else { return };
                self.sandbox_changed(old.as_deref(), Some(&new));
            }
            Item::Pod(mut new) => {
                self.commons.pod(Arc::make_mut(&mut new));
                let Some((old, new)) = self.pods.put(new, source) else { return };
                self.wake_sandbox(&new.metadata.key());
                // A claim may have passed over a member for its Pod, before the member's own status showed anything.
                let recovered = new.is_usable() && old.is_none_or(|old| !old.is_usable());
                if new.unscheduled().is_some() || (recovered && !self.lines.is_empty()) {
                    self.member_touched(&new.metadata.key());
                }
            }
            Item::Set(mut new) => {
                self.commons.template(&mut Arc::make_mut(&mut new).spec.template);
                let Some((old, new)) = self.sets.put(new, source) else { return };
                self.set_changed(old.as_deref(), Some(&new));
            }
            Item::Template(mut new) => {
                self.commons.template(&mut Arc::make_mut(&mut new).spec.template);
                let Some((_, new)) = self.templates.put(new, source) else { return };
                self.template_changed(&new);
            }
            Item::Claim(new) => {
                let Some((old, new)) = self.claims.put(new, source) else { return };
                self.claim_changed(old.as_deref(), Some(&new));
            }
            Item::Op(new) => {
                let Some((old, new)) = self.ops.put(new, source) else { return };
                self.op_changed(old.as_deref(), Some(&new));
            }
        }
    }

    /// Takes in that the object with this UID is gone.
    pub fn remove(&mut self, kind: Kind, key: &Key, uid: &Uid, source: Source) {
        match kind {
            Kind::Sandbox => self.sandboxes.take(key, uid, source).map(|old| self.sandbox_changed(Some(&old), None)),
            Kind::Pod => self.pods.take(key, uid, source).map(|_| self.wake_sandbox(key)),
            Kind::Set => self.sets.take(key, uid, source).map(|old| self.set_changed(Some(&old), None)),
            Kind::Template => self.templates.take(key, uid, source).map(|old| self.template_changed(&old)),
            Kind::Claim => self.claims.take(key, uid, source).map(|old| self.claim_changed(Some(&old), None)),
            Kind::Op => self.ops.take(key, uid, source).map(|old| self.op_changed(Some(&old), None)),
            _ => None,
        };
    }

    /// Records that the watch of a kind has shown everything up to `version`.
    pub fn advance(&mut self, kind: Kind, version: Version) {
        with_store!(kind, [&mut self], |store| store.advance(version), ());
    }

    /// Ends a full list: whatever it lacked, and is no newer than it, has gone unseen.
    pub fn finish_list(&mut self, kind: Kind, version: Version, listed: &HashSet<Uid>) {
        for (key, uid) in with_store!(kind, [&mut self], |store| store.finish_list(version, listed), Vec::new()) {
            self.remove(kind, &key, &uid, Source::Watch);
        }
    }

    pub fn meta(&self, kind: Kind, key: &Key) -> Option<&Meta> {
        with_store!(kind, [&self], |store| store.get(key).map(|object| object.meta()), None)
    }

    pub fn item(&self, kind: Kind, key: &Key) -> Option<Item> {
        match kind {
            Kind::Sandbox => self.sandboxes.get(key).cloned().map(Item::Sandbox),
            Kind::Pod => self.pods.get(key).cloned().map(Item::Pod),
            Kind::Set => self.sets.get(key).cloned().map(Item::Set),
            Kind::Template => self.templates.get(key).cloned().map(Item::Template),
            Kind::Claim => self.claims.get(key).cloned().map(Item::Claim),
            Kind::Op => self.ops.get(key).cloned().map(Item::Op),
            _ => None,
        }
    }

    /// The one place where a template is looked up, so that an inline one and a reference behave alike.
    pub fn resolve<'a>(
        &'a self,
        owner: &Key,
        inline: Option<&'a Template>,
        reference: Option<&TemplateRef>,
    ) -> Result<&'a Template, String> {
        let template = match (inline, reference) {
            (Some(template), _) => template,
            (None, None) => return Err("spec.template: Required value: set it, or spec.templateRef".to_owned()),
            (None, Some(TemplateRef { name, .. })) => {
                let missing = || format!("spec.templateRef: SandboxTemplate {name} not found: create it");
                let found = self.templates.get(&owner.sibling(name)).ok_or_else(missing)?;
                let fault = |fault: &str| format!("spec.templateRef: SandboxTemplate {name}: {fault}");
                let template = found.spec.template.as_ref().ok_or_else(|| fault("spec.template: Required value"))?;
                return template.fault().map_or(Ok(template), |cause| Err(fault(cause)));
            }
        };
        template.fault().map_or(Ok(template), |fault| Err(fault.to_owned()))
    }

    /// The Sandboxes that an op must look at. Only an op that is active or being deleted has any.
    pub fn selection(&self, op: &Key) -> Option<&Selection> {
        self.selections.get(op)
    }

    /// The ops of a namespace that are active or being deleted.
    pub fn selections(&self, namespace: &Arc<str>) -> impl Iterator<Item = &Selection> {
        self.selections.within(namespace)
    }

    pub fn op_by_uid(&self, namespace: &Arc<str>, uid: &Uid) -> Option<&Arc<Op>> {
        self.ops.get(&self.selections(namespace).find(|selection| selection.uid == *uid)?.op)
    }

    pub fn starting_with_priority(&self) -> impl Iterator<Item = &Arc<Sandbox>> {
        self.starting.iter().filter_map(|key| self.sandboxes.get(key))
    }

    pub fn is_reserved(&self, sandbox: &Key) -> bool {
        self.reserved.contains(sandbox)
    }

    pub fn reserve(&mut self, sandbox: Key) {
        self.reserved.insert(sandbox);
    }

    pub fn release(&mut self, sandbox: &Key) {
        self.reserved.remove(sandbox);
        self.member_touched(sandbox);
    }

    pub fn runs_hook(&self, sandbox: &Key) -> bool {
        self.running_hooks.contains(sandbox)
    }

    pub fn set_runs_hook(&mut self, sandbox: &Key, running: bool) {
        if running {
            self.running_hooks.insert(sandbox.clone());
        } else if self.running_hooks.remove(sandbox) {
            self.wake_ops_of(sandbox);
        }
    }

    fn sandbox_changed(&mut self, old: Option<&Sandbox>, new: Option<&Sandbox>) {
        let Some(key) = new.or(old).map(Sandbox::key) else { return };
        let is_new = |sandbox: &Sandbox| matches!(sandbox.status.phase, None | Some(SandboxPhase::Pending));
        if new.is_some_and(|sandbox| is_new(sandbox) && sandbox.has_priority()) {
            self.starting.insert(key.clone());
        } else {
            self.starting.remove(&key);
        }
        self.member_changed(old, new);
        for op in self.selections.sandbox_changed(&key, new) {
            self.wake(Kind::Op, op, Priority::InUse);
        }
        self.wake_sandbox(&key);
        if new.is_none() {
            self.wake(Kind::Sandbox, key, Priority::Background);
        }
    }

    fn op_changed(&mut self, old: Option<&Op>, new: Option<&Op>) {
        let Some(key) = new.or(old).map(Op::key) else { return };
        let standing =
            |op: Option<&Op>| op.filter(|op| op.is_active()).map(|op| (op.metadata.uid.clone(), op.is_updating()));
        if standing(old) != standing(new) {
            let siblings: Vec<_> = self.selections(&key.namespace).map(|sibling| sibling.op.clone()).collect();
            siblings.into_iter().for_each(|sibling| self.wake(Kind::Op, sibling, Priority::InUse));
        }
        // What an op leaves on a Sandbox is cleared by that Sandbox's own pass.
        for sandbox in self.selections.op_changed(&key, new, &self.sandboxes) {
            self.wake_sandbox(&sandbox);
        }
        self.wake(Kind::Op, key, Priority::InUse);
    }
}
