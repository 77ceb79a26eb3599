//! The facts that pools, templates, claims and ops are judged with.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Reviewer;
use super::envelope::{Answer, Change, Request};
use crate::admission::{self, Policy, Verdict};
use crate::api::{
    Object, OpSpec, RawJson, SandboxClaimSpec, SandboxSetSpec, SandboxTemplateSpec, Spec, Template, volume_claim_names,
    volume_claims,
};

/// Inside the ten seconds that the API server waits for us, so that the caller learns the cause.
const LIST_DEADLINE: Duration = Duration::from_secs(8);
/// More than one answer shows.
const MAX_CAUSES: usize = 100;

type Rules<S> = fn(&Object<S>, Option<&Object<S>>, &Policy) -> Verdict;
/// A Pod template and the volume claim templates beside it.
type PodSource<'a> = (Option<&'a Template>, Option<&'a RawJson>);

impl Reviewer {
    pub(super) fn defaults<S: Spec>(&self, request: &Request<'_>, rules: Rules<S>) -> Result<Answer, Answer> {
        #[derive(Deserialize)]
        struct Whole {
            spec: Value,
        }
        let Change { new, stored } = request.change::<S>()?;
        let verdict = rules(&new, stored.as_ref(), &self.policy);
        if verdict.is_malformed() {
            return Err(verdict.into());
        }
        let spec = |raw: Option<&RawValue>| serde_json::from_str::<Whole>(raw?.get()).ok().map(|whole| whole.spec);
        let Some(sent) = spec(request.object) else { return Ok(Answer::default()) };
        let defaulted = admission::defaults(S::KIND, &sent, spec(request.old_object).as_ref(), &self.policy);
        let warnings = admission::overridden(&sent, &defaulted).iter().map(ToString::to_string).collect();
        let patch = json_patch::diff(&json!({"spec": sent}), &json!({"spec": defaulted})).0;
        Ok(Answer { denial: None, warnings, patch })
    }

    pub(super) async fn set(&self, Change { new, stored }: Change<SandboxSetSpec>) -> Verdict {
        fn source(spec: &SandboxSetSpec) -> PodSource<'_> {
            (spec.template.as_ref(), spec.volume_claim_templates.as_ref())
        }
        let verdict = admission::set(&new, stored.as_ref(), &self.policy);
        self.with_dry_run(
            verdict,
            &new.metadata.namespace,
            source(&new.spec),
            stored.as_ref().map(|it| source(&it.spec)),
        )
        .await
    }

    pub(super) async fn template(&self, Change { new, stored }: Change<SandboxTemplateSpec>) -> Verdict {
        fn source(spec: &SandboxTemplateSpec) -> PodSource<'_> {
            (spec.template.as_ref(), spec.volume_claim_templates.as_ref())
        }
        let verdict = admission::template(&new, stored.as_ref(), &self.policy);
        self.with_dry_run(
            verdict,
            &new.metadata.namespace,
            source(&new.spec),
            stored.as_ref().map(|it| source(&it.spec)),
        )
        .await
    }

    /// Adds what the API server's complete check finds in a new or edited Pod template.
    async fn with_dry_run(
        &self,
        mut verdict: Verdict,
        namespace: &str,
        new: PodSource<'_>,
        stored: Option<PodSource<'_>>,
    ) -> Verdict {
        if verdict.is_malformed() || stored == Some(new) {
            return verdict;
        }
        let Some(causes) = self.dry_run(namespace, new).await.filter(|causes| !causes.is_empty()) else {
            return verdict;
        };
        let known = match stored {
            Some(stored) => self.dry_run(namespace, stored).await.unwrap_or_default(),
            None => Arc::default(),
        };
        let known: HashSet<_> = known.iter().collect();
        verdict.add_template_causes(causes.iter().filter(|cause| !known.contains(cause)).take(MAX_CAUSES));
        verdict
    }

    async fn dry_run(&self, namespace: &str, (template, claims): PodSource<'_>) -> Option<Arc<[String]>> {
        let claims = volume_claims(claims).ok()?;
        self.cluster.check_template(namespace, &template?.to_value(), &volume_claim_names(&claims)).await
    }

    pub(super) async fn op(&self, Change { new, stored }: Change<OpSpec>) -> Result<Verdict, Answer> {
        let mut verdict = admission::op(&new, stored.as_ref());
        if stored.is_some() || verdict.is_malformed() {
            return Ok(verdict);
        }
        let namespace = &new.metadata.namespace;
        // Listed live: the cache may lack an op that was created a moment ago, or still hold one that was deleted.
        let listed = tokio::time::timeout(LIST_DEADLINE, self.cluster.list_ops(namespace)).await;
        let listed = listed.map_err(|late| late.to_string()).and_then(|ops| ops.map_err(|error| error.to_string()));
        let siblings = match listed {
            Ok(siblings) => siblings,
            Err(_) if !verdict.is_allowed() => return Ok(verdict),
            Err(cause) => {
                tracing::warn!(%cause, "cannot list ops to look for an overlap");
                let message = format!("cannot list the namespace's ops to look for an overlap, so try again: {cause}");
                return Err(Answer::deny(StatusCode::INTERNAL_SERVER_ERROR, message));
            }
        };
        let sandboxes: Option<Vec<_>> = (self.cluster.is_synced())
            .then(|| self.cluster.read(|fleet| fleet.sandboxes.within(namespace).cloned().collect()));
        verdict.merge(admission::op_among(&new, &siblings, sandboxes.as_deref()));
        Ok(verdict)
    }

    /// From the cache alone, because this is on the path of every claim.
    pub(super) fn claim(&self, Change { new, stored }: &Change<SandboxClaimSpec>) -> Verdict {
        let key = new.key().sibling(&new.spec.template_name);
        let (pool, template) = self.cluster.read(|fleet| {
            let Some(pool) = fleet.sets.get(&key) else { return (None, None) };
            let template = fleet.resolve(&key, pool.spec.template.as_ref(), pool.spec.template_ref.as_deref());
            (Some(pool.clone()), template.ok().cloned())
        });
        admission::claim(new, stored.as_ref(), pool.as_deref(), template.as_ref())
    }
}
