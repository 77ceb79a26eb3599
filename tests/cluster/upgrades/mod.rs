//! Ops, and the upgrades that they drive. The planners' own tests have the finer cases.

mod costs;
mod crashes;
mod failures;
mod rolling;
mod unguarded;

use std::collections::HashSet;

use crate::support::*;

const LOCK: &str = "agents.kruise.io/upgrade-lock";
const FAILED: &str = "agents.kruise.io/upgrade-failed";
const WINDOW: &str = "agents.kruise.io/recovery-window";
const DEADLINE: &str = "agents.kruise.io/progress-deadline";

/// Runs Sandboxes `APP-0`, `APP-1` and so on, labelled `app=APP`.
async fn run_app(ns: &Namespace, app: &str, size: usize) {
    ns.run_sandboxes((0..size).map(|n| sandbox(&format!("{app}-{n}")).labelled("app", app))).await;
}

fn queued(op: Value) -> Value {
    op.annotated("agents.kruise.io/on-conflict", "Queue")
}

/// All, updated, updating, failed.
fn counts(op: &Value) -> [i64; 4] {
    ["replicas", "updatedReplicas", "updatingReplicas", "failedReplicas"].map(|it| op.number(&format!("/status/{it}")))
}

fn has_no_marks(sandbox: &Value) -> bool {
    sandbox.label(LOCK).or(sandbox.label(FAILED)).is_none() && sandbox["spec"]["upgradePolicy"].is_null()
}

async fn wait_for_image(ns: &Namespace, pod: &str, image: &str) -> Value {
    ns.wait_for(POD, pod, |pod| pod.image() == image).await
}

async fn wait_for_reason(ns: &Namespace, op: &str, reason: &str) -> Value {
    ns.wait_for(OP, op, |op| op.reason("Progressing") == reason).await
}

/// The image of each Pod that `name` has had, once the last is `last`.
async fn images(pods: &Recorder, name: &str, last: &str) -> Vec<String> {
    pods.wait_for(name, |pod| pod.image() == last).await;
    let mut versions = pods.versions(name);
    versions.dedup_by(|a, b| a.uid() == b.uid());
    versions.iter().map(|pod| pod.image().to_owned()).collect()
}

/// The most objects that ever `fit` at one time.
fn most_at_once(history: &Recorder, fits: impl Fn(&Seen) -> bool) -> usize {
    let mut fitting = HashSet::new();
    let after_each = history.all().into_iter().map(|seen| {
        let name = seen.object.name().to_owned();
        if fits(&seen) {
            fitting.insert(name)
        } else {
            fitting.remove(&name)
        };
        fitting.len()
    });
    after_each.max().unwrap_or(0)
}

/// Of `app=web`. With a token, its hooks go to the stand-in runtime and nowhere else.
fn with_runtime(name: &str) -> Value {
    sandbox(name).labelled("app", "web").annotated("agents.kruise.io/runtime-access-token", "token")
}

/// The commands that ran in each Pod of this name.
fn commands(runtimes: &runtime::Runtimes, pod: &str) -> Vec<String> {
    runtimes.all(pod).iter().map(|run| run.commands().join("; ")).collect()
}
