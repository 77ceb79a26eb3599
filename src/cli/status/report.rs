//! What `status` has to say, as data. Its times are instants, so two reports differ only if something happened.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::members::{self, Member};
use super::stuck::{self, Stuck, Trouble, Troubles};
use super::subject;
use crate::api::keys::label;
use crate::api::{
    ClaimPhase, Condition, ConditionType, Conditions, Key, Kind, Meta, Op, OpPhase, Reason, Sandbox, SandboxClaim,
    SandboxSet, Time,
};
use crate::fleet::{Fleet, Standing};
use crate::kubernetes::duration;
use crate::plan::op::turn;

/// What was asked for.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// `None` for all.
    pub namespace: Option<String>,
    pub subject: Option<(Kind, Key)>,
    /// The flags that bring a suggested command to the same cluster.
    pub flags: String,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// How many Sandboxes are in each phase.
    pub phases: BTreeMap<String, usize>,
    pub pools: Vec<PoolRow>,
    pub claims: Vec<ClaimRow>,
    pub ops: Vec<OpRow>,
    /// Only of one object.
    pub sandboxes: Vec<Member>,
    /// Only of one object.
    pub conditions: Vec<Condition>,
    pub stuck: Vec<Stuck>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub created: Time,
}

impl From<&Meta> for Identity {
    fn from(meta: &Meta) -> Self {
        Self { namespace: meta.namespace.to_string(), name: meta.name.to_string(), created: meta.created() }
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct PoolRow {
    #[serde(flatten)]
    pub id: Identity,
    pub replicas: usize,
    pub available: usize,
    pub starting: usize,
    pub outdated: usize,
    pub stuck: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct ClaimRow {
    #[serde(flatten)]
    pub id: Identity,
    pub pool: String,
    pub replicas: usize,
    pub claimed: usize,
    pub phase: Option<ClaimPhase>,
    /// When it gives up.
    pub deadline: Option<Time>,
    pub stuck: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpRow {
    #[serde(flatten)]
    pub id: Identity,
    pub phase: Option<OpPhase>,
    pub replicas: usize,
    pub updated: usize,
    pub updating: usize,
    pub failed: usize,
    pub paused: bool,
    pub recovering: bool,
    pub waits_for: Option<String>,
    pub stuck: Option<String>,
}

impl Report {
    /// `None` when the subject does not exist.
    pub fn new(fleet: &Fleet, scope: &Scope, now: Time) -> Option<Self> {
        let mut builder = Builder { fleet, scope, now, report: Self::default(), troubles: Troubles::default() };
        match &scope.subject {
            None => builder.everything(),
            Some((kind, key)) => builder.one(*kind, key)?,
        }
        let mut report = Self { stuck: builder.troubles.sorted(), ..builder.report };
        // Tables are cut at the bottom, so what needs attention goes on top.
        report.pools.sort_by_key(|pool| {
            (pool.stuck.is_none(), (pool.available * 100).checked_div(pool.replicas).unwrap_or(100))
        });
        report.claims.sort_by_key(|claim| claim.id.created);
        report.ops.sort_by_key(|op| match op.phase {
            Some(OpPhase::Updating) => (u8::from(op.stuck.is_none()), Reverse(op.id.created)),
            Some(OpPhase::Failed) => (3, Reverse(op.id.created)),
            Some(OpPhase::Completed) => (4, Reverse(op.id.created)),
            _ => (2, Reverse(op.id.created)),
        });
        report.sandboxes.sort_by_key(|member| member.state);
        Some(report)
    }
}

struct Builder<'a> {
    fleet: &'a Fleet,
    scope: &'a Scope,
    now: Time,
    report: Report,
    troubles: Troubles,
}

impl Builder<'_> {
    fn everything(&mut self) {
        let fleet = self.fleet;
        fleet.ops.iter().for_each(|op| self.op(op));
        fleet.sets.iter().for_each(|set| self.pool(set));
        for claim in fleet.claims.iter() {
            if claim.is_completed() {
                self.note(Kind::Claim, &claim.metadata, stuck::of_claim(claim, self.now));
            } else {
                self.claim(claim);
            }
        }
        let is_stuck = |set: &SandboxSet| {
            set.status
                .conditions
                .get(ConditionType::Stocked)
                .is_some_and(|it| matches!(it.reason, Reason::MembersFailing | Reason::MembersWaiting))
        };
        for sandbox in fleet.sandboxes.iter() {
            self.count(sandbox);
            // A pool speaks for members that cannot start.
            let pool = sandbox.pool().and_then(|pool| fleet.sets.get(&sandbox.key().sibling(&pool.name)));
            if pool.is_none_or(|set| !is_stuck(set)) {
                self.note(Kind::Sandbox, &sandbox.metadata, stuck::of_sandbox(sandbox, self.now));
            }
        }
    }

    fn one(&mut self, kind: Kind, key: &Key) -> Option<()> {
        let (fleet, now) = (self.fleet, self.now);
        let plain = |sandbox| (sandbox, Member::new(sandbox, fleet));
        let members: Vec<(&Sandbox, Member)> = match kind {
            Kind::Op => {
                let op = fleet.ops.get(key)?;
                self.op(op);
                members::of_op(op, fleet, now)
            }
            Kind::Set => {
                let set = fleet.sets.get(key)?;
                self.pool(set);
                let claims = fleet.claims.within(&key.namespace);
                claims.filter(|it| it.pool() == *key && !it.is_completed()).for_each(|claim| self.claim(claim));
                let all = fleet.sandboxes.within(&key.namespace).map(|sandbox| &**sandbox);
                all.filter(|it| it.pool().is_some_and(|pool| pool.uid == set.metadata.uid)).map(plain).collect()
            }
            Kind::Claim => {
                let claim = fleet.claims.get(key)?;
                self.claim(claim);
                fleet.sets.get(&claim.pool()).into_iter().for_each(|set| self.pool(set));
                // Those that have ended too, since they answer "where did mine go?".
                let all = fleet.sandboxes.within(&key.namespace).map(|sandbox| &**sandbox);
                all.filter(|it| it.claimant() == Some(claim.metadata.uid.as_str())).map(plain).collect()
            }
            _ => {
                let sandbox = fleet.sandboxes.get(key)?;
                self.conditions(&sandbox.status.conditions);
                vec![plain(sandbox)]
            }
        };
        for (sandbox, mut member) in members {
            self.count(sandbox);
            let trouble = stuck::of_sandbox(sandbox, now).filter(|_| member.state != members::State::Skipped);
            if self.note(Kind::Sandbox, &sandbox.metadata, trouble).is_some() && kind != Kind::Op {
                member.state = members::State::Stuck;
            }
            self.report.sandboxes.push(member);
        }
        Some(())
    }

    fn conditions(&mut self, conditions: &Conditions) {
        // Its message is a record for the op to read.
        let for_people = conditions.iter().filter(|it| it.r#type != ConditionType::UpgradeFailure);
        self.report.conditions = for_people.cloned().collect();
    }

    fn count(&mut self, sandbox: &Sandbox) {
        *self.report.phases.entry(members::phase(sandbox).to_owned()).or_default() += 1;
    }

    fn pool(&mut self, set: &SandboxSet) {
        let stock = self.fleet.stock(set);
        let (available, starting) = (stock.count(&Standing::AVAILABLE), stock.count(&Standing::STARTING));
        let stuck = self.note(Kind::Set, &set.metadata, stuck::of_pool(set, starting, self.now));
        let outdated = size(set.status.replicas.saturating_sub(set.status.updated_replicas));
        let id = (&set.metadata).into();
        self.report.pools.push(PoolRow { id, replicas: set.replicas(), available, starting, outdated, stuck });
    }

    fn claim(&mut self, claim: &SandboxClaim) {
        let timeout = duration::parse(&claim.spec.claim_timeout).ok().filter(|_| !claim.is_completed());
        let row = ClaimRow {
            id: (&claim.metadata).into(),
            pool: claim.spec.template_name.to_string(),
            replicas: claim.replicas(),
            claimed: claim.claimed(),
            phase: claim.status.phase.clone(),
            deadline: claim
                .status
                .claim_start_time
                .zip(timeout)
                .map(|(start, timeout)| start.end_of_second() + timeout),
            stuck: self.note(Kind::Claim, &claim.metadata, stuck::of_claim(claim, self.now)),
        };
        self.report.claims.push(row);
    }

    fn op(&mut self, op: &Op) {
        let (fleet, status) = (self.fleet, &op.status);
        let rival = fleet.selection(&op.key()).filter(|_| op.is_active()).and_then(|own| turn::rival(fleet, op, own));
        let row = OpRow {
            id: (&op.metadata).into(),
            phase: status.phase.clone(),
            replicas: size(status.replicas),
            updated: size(status.updated_replicas),
            updating: size(status.updating_replicas),
            failed: size(status.failed_replicas),
            paused: op.spec.paused && op.is_active(),
            recovering: status.conditions.is_true(ConditionType::Recovering),
            waits_for: rival.map(|rival| rival.metadata.name.to_string()),
            stuck: self.note(Kind::Op, &op.metadata, stuck::of_op(op, self.now)),
        };
        self.report.ops.push(row);
    }

    /// Returns the trouble's reason.
    fn note(&mut self, kind: Kind, meta: &Meta, trouble: Option<Trouble>) -> Option<String> {
        let (trouble, Meta { name, namespace, .. }) = (trouble?, meta);
        let is_subject = self.scope.subject == Some((kind, meta.key()));
        let lock = meta.labels.get(label::UPGRADE_LOCK).filter(|_| self.scope.subject.is_none());
        let look = match (kind, lock.and_then(|uid| self.fleet.op_by_uid(namespace, &uid.into()))) {
            // Its op knows how much time is left.
            (Kind::Sandbox, Some(op)) => Some(format!("sandkeeper status op {}", op.metadata.name)),
            (Kind::Sandbox, None) => trouble.is_of_pod().then(|| format!("kubectl describe pod {name}")),
            _ => (!is_subject).then(|| format!("sandkeeper status {} {name}", subject::word(kind))),
        };
        let command = look.map(|look| format!("{look} -n {namespace}{}", self.scope.flags));
        let shown_as = if self.scope.namespace.is_some() { name.to_string() } else { meta.key().to_string() };
        let reason = trouble.reason.clone();
        self.troubles.add(kind, meta, shown_as, trouble, command.filter(|_| reason != stuck::NO_STATUS));
        Some(reason)
    }
}

fn size(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}
