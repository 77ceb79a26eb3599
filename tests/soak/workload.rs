//! What the users do. Their requests go straight to the API server, and fail while the webhook is down.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use sandkeeper::api::keys::{annotation, label};

use crate::support::*;

pub const POOL_SIZE: usize = 6;
const MOST_IN_USE: usize = 24;
const MOST_OPS: usize = 3;
pub const UNPULLABLE: &str = "missing:1";
/// A field of a Pod spec that no Kubernetes has. Every template here carries it.
pub const UNKNOWN_FIELD: &str = "fromTheFuture";
/// A Sandbox whose Pod the API server refuses.
pub const INVALID: &str = "invalid";

pub struct Workload {
    ns: Namespace,
    dice: Rng,
    serial: u32,
    /// The UIDs of the Sandboxes that a user asked to delete.
    pub deleted: HashSet<String>,
    pub done: BTreeMap<&'static str, u32>,
}

fn with_unknown_field(object: Value) -> Value {
    object.with_spec(json!({"template": {"spec": {UNKNOWN_FIELD: {"kept": true}}}}))
}

impl Workload {
    pub async fn start(ns: Namespace, seed: u64) -> Self {
        ns.images(&format!("{UNPULLABLE}=fail")).await;
        ns.create(with_unknown_field(set("pool", POOL_SIZE))).await;
        let mut workload =
            Self { ns, dice: Rng::with_seed(seed), serial: 0, deleted: HashSet::new(), done: BTreeMap::new() };
        let first: Vec<_> = (0..8).map(|n| workload.sandbox(&format!("first-{n}"))).collect();
        workload.ns.run_sandboxes(first).await;
        let invalid =
            with_unknown_field(sandbox(INVALID)).with_spec(json!({"template": {"spec": {"restartPolicy": "Maybe"}}}));
        workload.ns.create(invalid).await;
        workload
    }

    /// Groups are disjoint, as are tiers, and each group overlaps each tier.
    fn labels(&mut self) -> Value {
        json!({"group": format!("g{}", self.dice.u8(..3)), "tier": format!("t{}", self.dice.u8(..2))})
    }

    fn sandbox(&mut self, name: &str) -> Value {
        with_unknown_field(sandbox(name)).with(json!({"metadata": {"labels": self.labels()}}))
    }

    pub async fn act(&mut self) {
        self.serial += 1;
        let roll = self.dice.u8(..100);
        let outcome = if roll < 25 { self.act_on_ops().await } else { self.act_on_sandboxes(roll).await };
        *self.done.entry(outcome.unwrap_or("refused")).or_default() += 1;
    }

    async fn act_on_sandboxes(&mut self, roll: u8) -> Result<&'static str, ApiError> {
        let mut open_claims = self.ns.list(CLAIM, "").await;
        open_claims.retain(|claim| claim.phase() != "Completed");
        let mut in_use = self.ns.list(SANDBOX, "group").await;
        // A user learns of a Sandbox when its claim completes.
        in_use
            .retain(|sandbox| !open_claims.iter().any(|claim| sandbox.label(label::CLAIM_NAME) == Some(claim.name())));
        let has_room = in_use.len() + 2 * open_claims.len() < MOST_IN_USE;
        match (roll, self.dice.choice(&in_use)) {
            (..55, _) | (_, None) if has_room => {
                let spec =
                    json!({"labels": self.labels(), "createOnNoStock": self.dice.bool(), "ttlAfterCompleted": "10s"});
                let claim = claim(&format!("claim-{}", self.serial), "pool", self.dice.usize(1..=3)).with_spec(spec);
                self.ns.try_create(claim).await.map(|_| "claim")
            }
            (55..60, _) if has_room => {
                let sandbox = self.sandbox(&format!("own-{}", self.serial));
                self.ns.try_create(sandbox).await.map(|_| "create")
            }
            (60..82, Some(one)) => {
                let pause = one["spec"]["paused"] != true;
                let patched = self.ns.try_patch(SANDBOX, one.name(), json!({"spec": {"paused": pause}})).await;
                patched.map(|_| if pause { "pause" } else { "resume" })
            }
            (82..90, Some(one)) => {
                let patch = json!({"metadata": {"labels": self.labels()}});
                self.ns.try_patch(SANDBOX, one.name(), patch).await.map(|_| "relabel")
            }
            (_, Some(one)) => {
                self.deleted.insert(one.uid().to_owned());
                self.ns.try_delete(SANDBOX, one.name()).await.map(|()| "delete")
            }
            (_, None) => Ok("wait"),
        }
    }

    async fn act_on_ops(&mut self) -> Result<&'static str, ApiError> {
        let (ended, active): (Vec<_>, Vec<_>) = self.ns.list(OP, "").await.into_iter().partition(has_ended);
        for op in ended {
            self.ns.try_delete(OP, op.name()).await?;
        }
        if active.len() >= MOST_OPS {
            let Some(op) = self.dice.choice(&active).filter(|_| self.dice.u8(..12) == 0) else { return Ok("wait") };
            return self.ns.try_delete(OP, op.name()).await.map(|()| "abandon op");
        }
        let (labels, key) = (self.labels(), if self.dice.u8(..4) == 0 { "tier" } else { "group" });
        let image = if self.dice.u8(..8) == 0 { UNPULLABLE.to_owned() } else { format!("app:{}", self.serial + 1) };
        let states = if self.dice.bool() { json!(["Running"]) } else { json!(["Running", "Paused"]) };
        let op = op(&format!("op-{}", self.serial), &format!("{key}={}", labels[key].text("")), &image)
            .with_spec(
                json!({"updateStrategy": {"maxUnavailable": self.dice.u8(1..=4)}, "stateFilter": {"states": states}}),
            )
            .annotated(annotation::ON_CONFLICT, "Queue")
            .annotated(annotation::RECOVERY_WINDOW, "3s")
            .annotated(annotation::PROGRESS_DEADLINE, "12s");
        self.ns.try_create(op).await.map(|_| "op")
    }

    /// A refused Pod is tried again for ever, and a claim is deleted by its timer.
    pub async fn remove_what_is_never_at_rest(&mut self) {
        self.deleted.insert(self.ns.get(SANDBOX, INVALID).await.uid().to_owned());
        self.ns.delete(SANDBOX, INVALID).await;
        self.ns.api.delete(&CLAIM.path(&self.ns.name), &json!({})).await.unwrap();
    }
}

pub fn has_ended(op: &Value) -> bool {
    matches!(op.phase(), "Completed" | "Failed")
}
