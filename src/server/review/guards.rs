//! The facts behind the two guards: of a locked Sandbox, and of a Sandbox's Pod. A failed look-up lets a request pass.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::Reviewer;
use super::envelope::{Answer, Change, Operation, Request};
use crate::admission::{self, Verdict};
use crate::api::{Key, Kind, Meta, Sandbox, SandboxSpec};
use crate::client::{self, ApiError};
use crate::fleet::Priority;

/// Inside the five seconds that the API server waits for a webhook that fails open.
const DEADLINE: Duration = Duration::from_secs(4);
const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";

impl Reviewer {
    pub(super) async fn sandbox(&self, Change { new, stored }: Change<SandboxSpec>) -> Verdict {
        let mut verdict = admission::sandbox(&new, stored.as_ref());
        // Listed live, so that deleting the op frees its Sandboxes at once.
        if let Some(stored) = stored.filter(|stored| !admission::locked_edits(&new, stored).is_empty())
            && let Ok(Ok(ops)) = timeout(DEADLINE, self.cluster.list_ops(&stored.metadata.namespace)).await
        {
            verdict.merge(admission::locked_sandbox(&new, &stored, &ops));
        }
        verdict
    }

    pub(super) async fn pod_removal(&self, request: &Request<'_>) -> Answer {
        match timeout(DEADLINE, self.pod_refusal(request)).await {
            Ok(Some(refusal)) => Answer::deny(StatusCode::FORBIDDEN, refusal),
            Ok(None) | Err(_) => Answer::default(),
        }
    }

    async fn pod_refusal(&self, request: &Request<'_>) -> Option<String> {
        if [self.username.as_str(), NAMESPACE_CONTROLLER].contains(&request.user_info.username.as_str()) {
            return None;
        }
        let pod = self.pod_of(request)?;
        admission::guarding_owner(&pod)?;
        // Read live: the garbage collector comes for the Pod sooner than the cache learns that its Sandbox is gone.
        let key = Key::new(&request.namespace, &pod.name);
        let sandbox = self.cluster.get(Kind::Sandbox, &key, Priority::InUse).await.ok()??;
        let sandbox = Sandbox::decode(str::from_utf8(&sandbox).ok()?).ok()?;
        let refusal = admission::pod_removal(&pod, &sandbox.metadata)?;
        // Kubernetes deletes a namespace's Pods before all else in it, so a refusal would keep it for ever.
        (!self.is_terminating(&request.namespace).await).then_some(refusal)
    }

    fn pod_of(&self, request: &Request<'_>) -> Option<Meta> {
        #[derive(Deserialize)]
        struct Pod {
            metadata: Meta,
        }
        match (request.operation, request.sub_resource.as_str()) {
            (Operation::Delete, "") => Some(serde_json::from_str::<Pod>(request.old_object?.get()).ok()?.metadata),
            (Operation::Create, "eviction") => {
                let key = Key::new(&request.namespace, &request.name);
                self.cluster.read(|fleet| fleet.meta(Kind::Pod, &key).cloned())
            }
            _ => None,
        }
    }

    /// We have no right to read namespaces, but the API server names one that is going when it refuses a create there.
    async fn is_terminating(&self, namespace: &str) -> bool {
        let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "sandkeeper-check-"}});
        let probe = client::Request::create(Kind::Event, namespace, event.to_string()).dry_run();
        match self.cluster.send(probe, Priority::InUse).await {
            Err(ApiError::Refused { code: 403, causes, .. }) => {
                causes.iter().any(|cause| cause.starts_with("metadata.namespace: "))
            }
            _ => false,
        }
    }
}
