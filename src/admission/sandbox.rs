//! Sandboxes: any may be created, but one that an op has locked keeps what the op wrote.

use super::common::{annotation_path, judge};
use super::op::same_hooks;
use super::pod_template::{check_storage, check_template, check_volume_claims};
use super::{Grounds, Verdict};
use crate::api::keys::{annotation, label};
use crate::api::{Op, Sandbox};
use crate::kubernetes::FieldError;

/// Clients rely on an invalid Sandbox being stored and reporting `PodCreateFailed`, so its faults are only warnings.
pub fn sandbox(sandbox: &Sandbox, stored: Option<&Sandbox>) -> Verdict {
    judge(sandbox, stored, |sandbox, verdict| {
        let (spec, mut found) = (&sandbox.spec, Verdict::default());
        let claims = check_volume_claims(spec.volume_claim_templates.as_ref(), &mut found);
        check_storage(&claims, &mut found);
        match (&spec.template, &spec.template_ref) {
            (Some(template), reference) => {
                check_template(template, &claims, &mut found);
                if reference.is_some() {
                    found.warn("spec.templateRef", "is ignored, because spec.template is set");
                }
            }
            (None, None) => found.refuse(FieldError::required("spec.template", "set it, or spec.templateRef")),
            (None, Some(_)) => {}
        }
        for fault in found.faults {
            verdict.warn(&fault.path, format_args!("{} (accepted, but the Sandbox may get no Pod)", fault.message()));
        }
        verdict.warnings.extend(found.warnings);
    })
}

/// The fields under a lock that an update changes. Respelling one changes nothing.
pub fn locked_edits(sandbox: &Sandbox, stored: &Sandbox) -> Vec<String> {
    if stored.lock().is_none() || stored.metadata.is_deleting() || sandbox.undecodable.is_some() {
        return Vec::new();
    }
    let record = |sandbox: &Sandbox| sandbox.metadata.annotations.get(annotation::UPGRADE_RECORD).map(str::to_owned);
    let unchanged = [
        ("spec.template".to_owned(), sandbox.own_revision() == stored.own_revision()),
        ("spec.lifecycle".to_owned(), same_hooks(sandbox.spec.lifecycle.as_deref(), stored.spec.lifecycle.as_deref())),
        ("spec.upgradePolicy".to_owned(), sandbox.replacement() == stored.replacement()),
        (format!("metadata.labels[{}]", label::UPGRADE_LOCK), sandbox.lock() == stored.lock()),
        (annotation_path(annotation::UPGRADE_RECORD), record(sandbox) == record(stored)),
    ];
    unchanged.into_iter().filter(|(_, unchanged)| !unchanged).map(|(path, _)| path).collect()
}

/// Refuses [`locked_edits`] while the lock's op is among the active `ops`. The lock of any other holds nobody up.
pub fn locked_sandbox(sandbox: &Sandbox, stored: &Sandbox, ops: &[Op]) -> Verdict {
    let lock = stored.lock();
    let Some(holder) = ops.iter().find(|op| op.is_active() && lock.as_ref() == Some(&op.metadata.uid)) else {
        return Verdict::default();
    };
    let rule = format!(
        "SandboxUpdateOps {:?} is upgrading this Sandbox: wait until label {} goes, or delete that op",
        holder.metadata.name,
        label::UPGRADE_LOCK
    );
    let faults: Vec<_> = locked_edits(sandbox, stored).iter().map(|path| FieldError::forbidden(path, &rule)).collect();
    let grounds = if faults.is_empty() { Grounds::default() } else { Grounds::Protected };
    Verdict { faults, grounds, warnings: Vec::new() }
}
