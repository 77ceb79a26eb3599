//! SandboxClaims. The webhook fails open, so the controller applies these rules again before it takes anything.

use super::Verdict;
use super::common::{check_fits_label, judge};
use crate::api::keys::{annotation, label};
use crate::api::runtime;
use crate::api::{InplaceUpdate, Resize, SandboxClaim, SandboxClaimSpec, SandboxSet, Template};
use crate::kubernetes::{FieldError, Path, Quantity, duration, names};

/// Keys that steer a controller. With them a claim could pose as another, free a lock, or have secrets sent elsewhere.
pub(super) const RESERVED: &[&str] = &[
    label::CREATED_BY,
    label::POD_TEMPLATE_HASH,
    label::POOL,
    label::TEMPLATE,
    label::CLAIMED,
    label::TEMPLATE_HASH,
    label::CLAIM_NAME,
    label::SANDBOX_ID,
    label::RESERVED_FAILED,
    label::UPDATE_OPS,
    label::UPGRADE_FAILED,
    label::UPGRADE_LOCK,
    annotation::IMMUTABLE_HASH,
    annotation::ADOPTED_REVISION,
    annotation::POD_BASELINE,
    annotation::PRIORITY,
    annotation::APPLIED_TEMPLATE,
    annotation::INPLACE_STATE,
    annotation::RESUME_TRIGGER,
    annotation::UPGRADE_RECORD,
    annotation::LOCK,
    annotation::OWNER,
    annotation::CLAIM_TIMESTAMP,
    annotation::CLAIM_METADATA,
    annotation::CLAIM_PREPARING,
    annotation::CLEANUP,
    annotation::INIT_RUNTIME_REQUEST,
    annotation::RUNTIME_TOKEN,
    annotation::RUNTIME_URL,
    annotation::RUNTIME_TLS_PORT,
    annotation::RUNTIME_INSTANCE,
    annotation::ENVD_TOKEN,
    annotation::ENVD_URL,
    annotation::CSI_VOLUME_CONFIG,
    annotation::TOKEN_STATUS,
];

/// `stored` is the object that an update replaces. `pool` and its `template` are given where they are known; the rules
/// that need them are otherwise left out.
pub fn claim(
    claim: &SandboxClaim,
    stored: Option<&SandboxClaim>,
    pool: Option<&SandboxSet>,
    template: Option<&Template>,
) -> Verdict {
    judge(claim, stored, |claim, verdict| {
        let spec = &claim.spec;
        check_fits_label("metadata.name", &claim.metadata.name, label::CLAIM_NAME, verdict);
        if names::check_dns_subdomain(&spec.template_name).is_err() {
            verdict.warn("spec.templateName", "no SandboxSet can have this name, so the claim will take nothing");
        }
        for (path, text) in [
            ("spec.claimTimeout", &*spec.claim_timeout),
            ("spec.waitReadyTimeout", &*spec.wait_ready_timeout),
            ("spec.ttlAfterCompleted", &*spec.ttl_after_completed),
        ] {
            verdict.faults.extend(duration::parse(text).err().map(|why| FieldError::invalid(path, text, why)));
        }
        check_metadata(spec, verdict);
        if let Some(update) = &spec.inplace_update {
            check_inplace_update(update, template, verdict);
        }
        check_runtime(spec, pool.zip(template), verdict);
        check_mounts(spec, verdict);
    })
}

fn check_metadata(spec: &SandboxClaimSpec, verdict: &mut Verdict) {
    verdict.refuse_all("spec.labels", names::check_labels(spec.labels.iter()));
    verdict.refuse_all("spec.annotations", names::check_annotations(spec.annotations.iter()));
    for (word, map) in [("label", &spec.labels), ("annotation", &spec.annotations)] {
        for key in map.keys().filter(|key| RESERVED.contains(key)) {
            let rule = format_args!("{word} {key:?} is reserved and cannot be set by SandboxClaim");
            verdict.refuse(FieldError::forbidden(format_args!("spec.{word}s[{key}]"), rule));
        }
    }
    for key in [annotation::PAUSE_RETENTION, annotation::CLEANUP_RETAIN_ON_FAILURE] {
        let Some(text) = spec.annotations.get(key) else { continue };
        let is_forever = key == annotation::PAUSE_RETENTION && text == "forever";
        if !is_forever && !duration::parse(text).is_ok_and(|span| span.is_positive()) {
            verdict.warn(format_args!("spec.annotations[{key}]"), "has no effect: not a duration such as 90m or 24h");
        }
    }
}

fn check_inplace_update(update: &InplaceUpdate, template: Option<&Template>, verdict: &mut Verdict) {
    if update.image.trim() != &*update.image {
        let rule = "must not have leading or trailing whitespace";
        verdict.refuse(FieldError::invalid("spec.inplaceUpdate.image", &*update.image, rule));
    }
    match update.resources.as_ref().filter(|resize| **resize != Resize::default()) {
        Some(resize) => check_resize(resize, template, verdict),
        None if update.image.is_empty() => {
            let rule = "inplace update requires at least one of image or resources to be set";
            verdict.refuse(FieldError::required("spec.inplaceUpdate", rule));
        }
        None => {}
    }
}

fn check_resize(resize: &Resize, template: Option<&Template>, verdict: &mut Verdict) {
    let present = template.and_then(|template| template.containers().first()).map(|main| &main.resources);
    for (field, wanted, present) in [
        ("requests", &resize.requests, present.map(|resources| &resources.requests)),
        ("limits", &resize.limits, present.map(|resources| &resources.limits)),
    ] {
        let is_set = |cpu: &str| cpu.parse().is_ok_and(|cpu: Quantity| !cpu.is_zero());
        for (name, amount) in wanted {
            let path = format!("spec.inplaceUpdate.resources.{field}{}", Path::Root.key(name));
            if name != "cpu" {
                verdict.warn(path, "is ignored: only cpu is resized");
            } else if !amount.is_positive() {
                verdict.refuse(FieldError::invalid(path, amount.to_string(), "target cpu must be a positive value"));
            } else if present.is_some_and(|present| !present.get("cpu").is_some_and(is_set)) {
                verdict.warn(path, format_args!("is ignored: the pool's first container has no cpu in its {field}"));
            }
        }
    }
    if resize.requests.get("cpu").zip(resize.limits.get("cpu")).is_some_and(|(request, limit)| request > limit) {
        verdict.warn("spec.inplaceUpdate.resources.requests[cpu]", "is above the limit, so the resize will be refused");
    }
}

fn check_runtime(spec: &SandboxClaimSpec, pool: Option<(&SandboxSet, &Template)>, verdict: &mut Verdict) {
    if !spec.runtimes.is_empty() {
        verdict.warn("spec.runtimes", "is ignored: Sandboxes have the runtimes that their SandboxSet lists");
    }
    let has_runtime = |(pool, template): (&SandboxSet, _)| runtime::is_present(&pool.spec.runtimes, Some(template));
    let way_out = match pool.map(has_runtime) {
        _ if spec.skip_init_runtime => "remove spec.skipInitRuntime",
        Some(false) => "add agent-runtime to the SandboxSet's spec.runtimes",
        Some(true) | None => return,
    };
    if !spec.env_vars.is_empty() {
        verdict.warn("spec.envVars", format_args!("is ignored, since only the agent runtime gets these: {way_out}"));
    }
    if !spec.dynamic_volumes_mount.is_empty() {
        let rule = format_args!("init runtime is required when csi mount is specified: {way_out}");
        verdict.refuse(FieldError::forbidden("spec.dynamicVolumesMount", rule));
    }
}

fn check_mounts(spec: &SandboxClaimSpec, verdict: &mut Verdict) {
    for (index, mount) in spec.dynamic_volumes_mount.iter().enumerate() {
        let path = |field| format!("spec.dynamicVolumesMount[{index}].{field}");
        if let Err(rule) = names::check_dns_subdomain(&mount.pv_name) {
            verdict.refuse(FieldError::invalid(path("pvName"), &*mount.pv_name, rule));
        }
        if mount.mount_path.is_empty() {
            verdict.refuse(FieldError::required(path("mountPath"), "where to mount the volume, such as /data"));
        }
        if !mount.sub_path.is_empty() && !stays_inside(&mount.sub_path) {
            let rule = "failed to generate csi mount options config for sandbox: must name a folder inside the volume";
            verdict.refuse(FieldError::invalid(path("subPath"), &*mount.sub_path, rule));
        }
    }
}

fn stays_inside(sub_path: &str) -> bool {
    let depth = sub_path.split('/').try_fold(0usize, |depth, part| match part {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    depth.is_some_and(|depth| depth > 0) && !sub_path.contains('\0')
}
