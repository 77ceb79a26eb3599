//! `pauseTime` and `shutdownTime`.

use jiff::SignedDuration;

use super::Work;
use crate::api::keys::annotation;
use crate::api::{ConditionType, Reason, SandboxPhase};
use crate::kubernetes::{duration, quoted};
use crate::plan::{EventReason, Step};

const FOREVER: SignedDuration = SignedDuration::from_hours(876_000);

impl Work<'_, '_> {
    pub(super) fn run_timers(&mut self) {
        let sandbox = self.sandbox;
        if sandbox.is_in(SandboxPhase::Recycling) && !self.recycling_has_failed() {
            return;
        }
        let pause_time = sandbox.spec.pause_time.filter(|_| !sandbox.has_ended());
        let retention = pause_time.and_then(|_| self.retention());
        let pause = pause_time.is_some_and(|time| !sandbox.spec.paused && self.draft.is_due(time));
        let shut_down = sandbox.spec.shutdown_time.is_some_and(|time| self.draft.is_due(time));
        let keep_until = retention.filter(|_| pause).map(|retention| (self.now + retention).whole_seconds());
        if shut_down && keep_until.is_none() {
            self.draft.write(Step::delete("delete the Sandbox at its shutdown time", sandbox));
        } else if pause {
            self.edit("pause the Sandbox at its pause time", |next| {
                next.spec.paused = true;
                if keep_until.is_some() && next.spec.shutdown_time.is_some() {
                    (next.spec.shutdown_time, next.spec.pause_time) = (keep_until, keep_until);
                }
            });
        }
    }

    /// How long to keep the Sandbox once its timer has paused it.
    fn retention(&mut self) -> Option<SignedDuration> {
        let text = self.sandbox.metadata.annotations.get(annotation::PAUSE_RETENTION)?;
        let retention = if text == "forever" { Some(FOREVER) } else { duration::parse(text).ok() };
        if let Some(retention) = retention.filter(SignedDuration::is_positive) {
            return Some(retention);
        }
        let message = format!(
            "annotation {}: {} is neither a duration above zero, such as 90m, nor \"forever\"; a pause keeps \
             shutdownTime as it is",
            annotation::PAUSE_RETENTION,
            quoted(text)
        );
        if self.sandbox.status.conditions.reason(ConditionType::Stalled) != Some(&Reason::InvalidRetention) {
            self.draft.warn(EventReason::InvalidRetention, &message);
        }
        self.draft.remark(Reason::InvalidRetention, message);
        None
    }
}
