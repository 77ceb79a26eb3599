//! What an op's patch does to one template.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::{Op, RawJson, Revision, Sandbox, Template, volume_claim_names, volume_claims};
use crate::kubernetes::{check_pod_template, strategic_merge};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    Nothing,
    /// Only unknown fields or spellings would change, which is no reason for a new Pod.
    OutsideRevision,
    NewRevision(Revision),
    Unmergeable,
}

/// The patch's effect by revision. Without it every pass would merge every template again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Changes {
    patch: Option<RawJson>,
    effects: BTreeMap<Revision, Effect>,
}

impl Changes {
    /// Starts afresh if the patch was edited behind admission's back, or if templates keep changing.
    pub(super) fn prepare(&mut self, op: &Op, selected: usize) {
        if self.patch != op.spec.patch || self.effects.len() > 2 * selected + 64 {
            *self = Self { patch: op.spec.patch.clone(), effects: BTreeMap::new() };
        }
    }

    pub(super) fn effect(&mut self, op: &Op, template: &Template) -> &Effect {
        self.effects.entry(template.revision()).or_insert_with_key(|revision| match merged(op, template) {
            Err(_) => Effect::Unmergeable,
            Ok(new) if new.revision() != *revision => Effect::NewRevision(new.revision()),
            Ok(new) if new.to_value() != template.to_value() => Effect::OutsideRevision,
            Ok(_) => Effect::Nothing,
        })
    }
}

/// The template with the op's patch applied, or why that gives none.
pub fn merged(op: &Op, template: &Template) -> Result<Template, String> {
    let Some(patch) = &op.spec.patch else { return Ok(template.clone()) };
    let patch: Value = patch.parse().map_err(|error| format!("spec.patch: {error}"))?;
    let merged =
        strategic_merge(&template.to_value(), &patch).map_err(|fault| fault.under("spec.patch").to_string())?;
    let merged = Template::from(&merged);
    merged.fault().map(str::to_owned).map_or(Ok(merged), Err)
}

/// The merged template or its faults, by our rules and then the API server's. `dry_run` gives the faults that the API
/// server finds in a template; while it gives `None`, so does this.
pub fn checked(
    op: &Op,
    sandbox: &Sandbox,
    old: &Template,
    mut dry_run: impl FnMut(&Template) -> Option<Vec<String>>,
) -> Option<Result<Template, String>> {
    let template = match merged(op, old) {
        Ok(template) => template,
        Err(cause) => return Some(Err(cause)),
    };
    let mut faults = new_faults(sandbox, &template);
    if faults.is_empty() {
        faults = dry_run(&template)?;
        if !faults.is_empty() {
            let known = dry_run(old)?;
            faults.retain(|fault| !known.contains(fault));
        }
    }
    Some(if faults.is_empty() { Ok(template) } else { Err(faults.join("; ")) })
}

/// The volumes that a Sandbox's Pod has and `template` does not declare.
pub fn claim_volumes(sandbox: &Sandbox, template: &Value) -> Vec<String> {
    let claims = volume_claims(sandbox.spec.volume_claim_templates.as_ref()).unwrap_or_default();
    let mut volumes: Vec<_> = volume_claim_names(&claims).into_iter().map(str::to_owned).collect();
    if !sandbox.spec.runtimes.is_empty() {
        // Injection may supply any that is mounted.
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let (spec, declared) = (&template["spec"], list(&template["spec"]["volumes"]));
        let containers = list(&spec["containers"]).into_iter().chain(list(&spec["initContainers"]));
        for mount in containers.flat_map(|container| list(&container["volumeMounts"])) {
            let undeclared = mount["name"].as_str().filter(|_| declared.iter().all(|it| it["name"] != mount["name"]));
            volumes.extend(undeclared.filter(|name| !volumes.iter().any(|it| it == name)).map(str::to_owned));
        }
    }
    volumes
}

/// The faults that our own rules find in `merged` and not in the template that the Sandbox has. Those it has already
/// are evidently made good, by a webhook perhaps, or its Pod would not exist.
pub fn new_faults(sandbox: &Sandbox, merged: &Template) -> Vec<String> {
    let faults = |template: &Template| {
        let template = template.to_value();
        let volumes = claim_volumes(sandbox, &template);
        let faults = check_pod_template(&template, &volumes.iter().map(String::as_str).collect::<Vec<_>>());
        faults.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let mut new = faults(merged);
    if !new.is_empty() {
        let old = sandbox.spec.template.as_ref().map(faults).unwrap_or_default();
        new.retain(|fault| !old.contains(fault));
    }
    new
}
