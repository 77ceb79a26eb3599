//! The verdicts that objects would get if they were created in order on a cluster that holds nothing else.

use std::collections::HashMap;

use serde_json::Value;

use super::verdict::{is_within, parse_fault};
use super::{Policy, Verdict, schema};
use crate::api::{Key, Kind, Object, Op, SandboxSet, SandboxTemplate, Spec};

/// An object as the API server would store it, and what it would say.
pub struct Judged {
    pub kind: Kind,
    pub stored: Value,
    pub verdict: Verdict,
}

#[derive(Default)]
struct Admitted {
    sets: HashMap<Key, SandboxSet>,
    templates: HashMap<Key, SandboxTemplate>,
    ops: Vec<Op>,
}

/// An object that names no namespace goes to `namespace`.
pub fn judge_all(objects: impl IntoIterator<Item = (Kind, Value)>, namespace: &str, policy: &Policy) -> Vec<Judged> {
    let mut admitted = Admitted::default();
    let judge = |(kind, mut stored): (Kind, Value)| {
        let mut verdict = schema::conform(kind, &mut stored);
        if let Some(own) = stored.pointer_mut("/metadata/namespace").filter(|own| **own == "") {
            *own = namespace.into();
        }
        if let Some(spec) = stored.get_mut("spec") {
            let defaulted = super::defaults(kind, spec, None, policy);
            verdict.warnings.extend(super::overridden(spec, &defaulted));
            *spec = defaulted;
        }
        let mut ruled = admitted.judge(kind, &stored, verdict.is_allowed(), policy);
        // What follows from a field that the schema has refused would only repeat that fault.
        let is_news = |path: &str| {
            verdict.faults.iter().all(|fault| !is_within(&fault.path, path) && !is_within(path, &fault.path))
        };
        ruled.faults.retain(|fault| is_news(&fault.path));
        ruled.warnings.retain(|warning| is_news(&warning.path));
        verdict.merge(ruled);
        Judged { kind, stored, verdict }
    };
    objects.into_iter().map(judge).collect()
}

impl Admitted {
    fn judge(&mut self, kind: Kind, object: &Value, fits_schema: bool, policy: &Policy) -> Verdict {
        let is_stored = |verdict: &Verdict| fits_schema && verdict.is_allowed();
        match kind {
            Kind::Set => decoded(object, |set| {
                let verdict = super::set(&set, None, policy);
                self.sets.extend(is_stored(&verdict).then(|| (set.key(), set)));
                verdict
            }),
            Kind::Template => decoded(object, |template| {
                let verdict = super::template(&template, None, policy);
                self.templates.extend(is_stored(&verdict).then(|| (template.key(), template)));
                verdict
            }),
            Kind::Claim => decoded(object, |claim: crate::api::SandboxClaim| {
                let pool = self.sets.get(&claim.key().sibling(&claim.spec.template_name));
                let template = pool.and_then(|pool| match &pool.spec.template_ref {
                    Some(named) => self.templates.get(&pool.key().sibling(&named.name))?.spec.template.as_ref(),
                    None => pool.spec.template.as_ref(),
                });
                super::claim(&claim, None, pool, template)
            }),
            Kind::Op => decoded(object, |op| {
                let mut verdict = super::op(&op, None);
                verdict.merge(super::op_among(&op, &self.ops, None));
                self.ops.extend(is_stored(&verdict).then_some(op));
                verdict
            }),
            _ => decoded(object, |sandbox| super::sandbox(&sandbox, None)),
        }
    }
}

fn decoded<S: Spec>(object: &Value, judge: impl FnOnce(Object<S>) -> Verdict) -> Verdict {
    Object::decode(&object.to_string())
        .map_or_else(|error| Verdict { faults: vec![parse_fault(&error.to_string())], ..Verdict::default() }, judge)
}
