//! SandboxSets and SandboxTemplates.

use super::common::{annotation_path, check_budget, check_fits_label, judge, warn_of_stray_settings};
use super::pod_template::{check_pool_rules, check_storage, check_template, check_volume_claims};
use super::{Policy, Verdict};
use crate::api::keys::{annotation, label};
use crate::api::{SandboxSet, SandboxSetSpec, SandboxTemplate};
use crate::kubernetes::{FieldError, names, quoted};

const PERSISTENT_CONTENTS: [&str; 3] = ["ip", "memory", "filesystem"];

/// `stored` is the object that an update replaces.
pub fn set(set: &SandboxSet, stored: Option<&SandboxSet>, policy: &Policy) -> Verdict {
    judge(set, stored, |set, verdict| {
        check_fits_label("metadata.name", &set.metadata.name, label::POOL, verdict);
        if let Err(value) = set.recycle_policy() {
            let path = annotation_path(annotation::RECYCLE_POLICY);
            verdict.refuse(FieldError::unsupported(path, value, &["KeepPod", "ReplacePod"]));
        }
        warn_of_stray_settings(&set.metadata, &[annotation::RECYCLE_POLICY], verdict);
        check_numbers(&set.spec, verdict);
        check_source(&set.spec, policy, verdict);
        for (index, content) in set.spec.persistent_contents.iter().enumerate() {
            if !PERSISTENT_CONTENTS.contains(&&**content) {
                let text = format_args!("{} is none of {}", quoted(content), PERSISTENT_CONTENTS.join(", "));
                verdict.warn(format_args!("spec.persistentContents[{index}]"), text);
            }
        }
    })
}

pub fn template(template: &SandboxTemplate, stored: Option<&SandboxTemplate>, policy: &Policy) -> Verdict {
    judge(template, stored, |object, verdict| {
        let claims = check_volume_claims(object.spec.volume_claim_templates.as_ref(), verdict);
        match &object.spec.template {
            Some(template) => check_pool_rules(&check_template(template, &claims, verdict), policy, verdict),
            None => verdict.refuse(FieldError::required("spec.template", "template is required")),
        }
    })
}

fn check_numbers(spec: &SandboxSetSpec, verdict: &mut Verdict) {
    if spec.replicas < 0 {
        verdict.refuse(FieldError::invalid("spec.replicas", spec.replicas, "replicas cannot be negative"));
    }
    for (path, budget, effect) in [
        ("spec.scaleStrategy.maxUnavailable", &spec.scale_strategy, "the pool creates no member"),
        ("spec.updateStrategy.maxUnavailable", &spec.update_strategy, "a new template replaces no available member"),
    ] {
        if check_budget(path, budget.max_unavailable.as_ref(), verdict) {
            verdict.warn(path, format_args!("{effect} until this is above zero"));
        }
    }
}

fn check_source(spec: &SandboxSetSpec, policy: &Policy, verdict: &mut Verdict) {
    let claims = check_volume_claims(spec.volume_claim_templates.as_ref(), verdict);
    check_storage(&claims, verdict);
    if let Some(template) = &spec.template {
        check_pool_rules(&check_template(template, &claims, verdict), policy, verdict);
    }
    match (&spec.template, spec.template_ref.as_ref().map(|reference| &*reference.name)) {
        (Some(_), None) => {}
        (None, None) => verdict.refuse(FieldError::required("spec.template", "set it, or spec.templateRef")),
        (Some(_), Some(name)) => {
            let rule = "templateRef and podtemplate is mutual exclusive: remove spec.templateRef or spec.template";
            verdict.refuse(FieldError::invalid("spec.templateRef", name, rule));
        }
        (None, Some(name)) => match names::check_dns_subdomain(name) {
            Ok(()) => check_fits_label("spec.templateRef.name", name, label::TEMPLATE, verdict),
            Err(rule) => verdict.refuse(FieldError::invalid("spec.templateRef.name", name, rule)),
        },
    }
}
