//! Who we are to the API server, and which optional rights we lack.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::{Api, PostParams};

use super::api::{CallError, call};

/// A right that the shipped manifests grant, the RBAC of OpenKruise's controller does not, and we can do without.
#[derive(Clone, Copy)]
pub struct Right {
    verbs: &'static [&'static str],
    group: &'static str,
    /// As RBAC writes it, with any subresource after a slash.
    resource: &'static str,
    /// What is off without it.
    loss: &'static str,
}

const CREATE: &[&str] = &["create"];
const NO_SCRAPES: &str = "secure metrics refuse every caller";

pub const EXEC: Right = Right {
    verbs: &["get", "create"],
    group: "",
    resource: "pods/exec",
    loss: "hooks run only through the agent runtime",
};
pub const DRY_RUN: Right = Right {
    verbs: CREATE,
    group: "",
    resource: "podtemplates",
    loss: "Pod templates are checked for the common faults only",
};
pub const TOKEN_REVIEW: Right =
    Right { verbs: CREATE, group: "authentication.k8s.io", resource: "tokenreviews", loss: NO_SCRAPES };
pub const ACCESS_REVIEW: Right =
    Right { verbs: CREATE, group: "authorization.k8s.io", resource: "subjectaccessreviews", loss: NO_SCRAPES };

impl Right {
    /// Says in the log if we lack this right across the cluster. It is tried all the same when the need comes, since
    /// it may be granted later or in some namespaces alone.
    pub async fn report_if_missing(self, client: &kube::Client) {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let reviews = Api::<SelfSubjectAccessReview>::all(client.clone());
        for verb in self.verbs {
            let attributes = ResourceAttributes {
                verb: Some((*verb).into()),
                group: Some(self.group.into()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                ..Default::default()
            };
            let spec =
                SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            let params = PostParams::default();
            let answer = until_answered(|| call("review our rights", reviews.create(&params, &review))).await;
            if answer.and_then(|review| review.status).is_some_and(|status| !status.allowed) {
                return tracing::warn!("no right to {} {}, so {}", self.verbs.join(" and "), self.resource, self.loss);
            }
        }
    }
}

/// The user name that our requests carry, or the usual one if the API server will not say. Waits for an answer.
pub async fn own_username(client: &kube::Client) -> String {
    let (reviews, params, review) = (Api::all(client.clone()), PostParams::default(), SelfSubjectReview::default());
    let answer = until_answered(|| call("ask the API server who we are", reviews.create(&params, &review))).await;
    let username = answer.and_then(|review| review.status?.user_info?.username);
    username.unwrap_or_else(|| "system:serviceaccount:sandbox-system:sandbox-controller-manager".into())
}

/// `None` for a refusal.
async fn until_answered<T, F: Future<Output = Result<T, CallError>>>(ask: impl Fn() -> F) -> Option<T> {
    let mut failures = 0_u32;
    loop {
        let error = match ask().await {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        failures = failures.saturating_add(1);
        if failures.is_power_of_two() || error.is_final() {
            tracing::warn!("{error}");
        }
        if error.is_final() {
            return None;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
