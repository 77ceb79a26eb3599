//! A Sandbox's life, plan by plan.

mod checkpoint;
mod pause;
mod pod;
mod recycle;
mod runtime;
mod takeover;
mod timers;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::SandboxPlanner;
use super::scene::{NAME, Scene, condition, template};
use crate::api::keys::{annotation, finalizer, label};
use crate::api::{ConditionType as Type, Kind, Reason, SandboxPhase, Time};
use crate::plan::{Action, Answer, EventReason};

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn recreating() -> Value {
    spec(json!({"upgradePolicy": {"type": "Recreate"}}))
}

fn image(image: &str) -> Value {
    spec(json!({"template": template(image)}))
}

/// What a claimant leaves for the runtime.
fn token() -> Value {
    annotations(json!({annotation::INIT_RUNTIME_REQUEST: r#"{"accessToken":"t"}"#, annotation::RUNTIME_TOKEN: "t"}))
}

fn mounts() -> Value {
    annotations(json!({annotation::CSI_VOLUME_CONFIG: r#"[{"pvName":"data","mountPath":"/data"}]"#}))
}

fn volume_claim() -> Value {
    spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data", "labels": {"a": "b"}}, "spec": {"x": 1}}]}))
}

impl Scene {
    fn paused(patch: Value) -> Self {
        let mut scene = Self::running(patch);
        scene.pause();
        scene
    }

    fn pause(&mut self) {
        self.edit(spec(json!({"paused": true})));
        self.stop_pod();
    }

    fn resume(&mut self) {
        self.edit(spec(json!({"paused": false})));
    }

    fn in_seconds(&self, seconds: i64) -> Time {
        self.now + SignedDuration::from_secs(seconds)
    }

    fn wake(&self) -> Option<Time> {
        self.plan::<SandboxPlanner>(NAME, &mut ()).wake
    }

    fn count(&self, reason: EventReason) -> usize {
        self.events.iter().filter(|event| event.reason == reason).count()
    }

    fn pod_image(&self) -> &Value {
        &self.json(Kind::Pod, NAME)["spec"]["containers"][0]["image"]
    }

    /// No Pod was created, deleted or patched since the records were cleared.
    #[track_caller]
    fn assert_pod_untouched(&self) {
        let on_pod = |action: &Action| {
            matches!(
                action,
                Action::Create { kind: Kind::Pod, .. }
                    | Action::Edit { kind: Kind::Pod, .. }
                    | Action::Delete { kind: Kind::Pod, .. }
            )
        };
        assert_eq!(self.tried.iter().map(|(step, _)| step).find(|step| on_pod(&step.action)), None);
    }

    /// Time passes, and nothing is written.
    #[track_caller]
    fn assert_at_rest(&mut self) {
        let before = self.sandbox().clone();
        self.wait(1);
        self.restart_controller();
        assert_eq!(*self.sandbox(), before);
    }
}
