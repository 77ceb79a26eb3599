//! The API server's own verdict on a Pod template, from a create that stores nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{ApiError, Cluster, Request, lock};
use crate::api::Kind;
use crate::fleet::Priority;

/// Well inside the time that the API server gives a webhook.
const DEADLINE: Duration = Duration::from_secs(3);
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct DryRuns {
    hasher: RandomState,
    verdicts: Mutex<HashMap<u64, Arc<[String]>>>,
}

impl Cluster {
    /// The faults of a Pod template, each as `spec.<path>: <cause>`. Each of `claim_volumes` counts as a volume.
    /// `None` when the API server would not say, or not in time.
    pub async fn check_template(
        &self,
        namespace: &str,
        template: &Value,
        claim_volumes: &[&str],
    ) -> Option<Arc<[String]>> {
        let mut template = template.clone();
        let volumes =
            claim_volumes.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let declared = template.get_mut("spec")?.as_object_mut()?.entry("volumes").or_insert(Value::Null);
        *declared = declared.as_array().into_iter().flatten().cloned().chain(volumes).collect();
        let metadata = json!({"generateName": "sandkeeper-check-"});
        let body = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template});
        let body = body.to_string();

        let state = &self.0.dry_runs;
        let content = state.hasher.hash_one(&body);
        if let Some(verdict) = lock(&state.verdicts).get(&content) {
            return Some(verdict.clone());
        }
        let request = Request::create(Kind::PodTemplate, namespace, body).dry_run();
        let verdict: Arc<[String]> =
            match tokio::time::timeout(DEADLINE, self.send(request, Priority::InUse)).await.ok()? {
                Ok(_) => Arc::default(),
                // Causes outside the template come from somebody's policy on PodTemplates, which says nothing about Pods.
                Err(ApiError::Refused { code: 422, causes, .. }) => {
                    causes.iter().filter_map(|cause| cause.strip_prefix("template.")).map(str::to_owned).collect()
                }
                Err(_) => return None,
            };
        let mut verdicts = lock(&state.verdicts);
        if verdicts.len() >= REMEMBERED {
            verdicts.clear();
        }
        verdicts.insert(content, verdict.clone());
        Some(verdict)
    }
}
