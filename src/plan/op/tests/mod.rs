//! Ops and the upgrades that they start, with both planners at work on one scene.

mod hooks;
mod pace;
mod paused;
mod pods;
mod repair;
mod rollout;
mod time;
mod turns;

use serde_json::{Value, json};

use self::rollout::{Rollout, hook};
use crate::api::keys::{annotation, finalizer, label};
use crate::api::{ConditionType, Kind, OpPhase, Reason, SandboxPhase};
use crate::plan::EventReason;
use crate::plan::pool::scene::template;

fn budget(limit: impl Into<Value>) -> Value {
    json!({"spec": {"updateStrategy": {"maxUnavailable": limit.into()}}})
}

fn team(name: &str) -> Value {
    json!({"metadata": {"labels": {"team": name}}})
}

fn for_team(name: &str) -> Value {
    json!({"spec": {"selector": {"matchLabels": {"team": name}}}})
}

fn hooks(pre: &str, post: &str) -> Value {
    json!({"spec": {"lifecycle": {"preUpgrade": hook(pre), "postUpgrade": hook(post)}}})
}

fn paused(paused: bool) -> Value {
    json!({"spec": {"paused": paused}})
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
