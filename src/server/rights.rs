//! Who we are to the API server, and which optional rights we lack.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::{Api, PostParams};

use super::api::{CallError, call};

/// A right that the shipped manifests grant, the RBAC of OpenKruise's controller does not, and we can do without.
pub struct Right {
    group: &'static str,
    /// As RBAC writes it, with any subresource after a slash.
    resource: &'static str,
    /// What is off without it.
    loss: &'static str,
}

pub const EXEC: Right = Right { group: "", resource: "pods/exec", loss: "hooks run only through the agent runtime" };
pub const DRY_RUN: Right =
    Right { group: "", resource: "podtemplates", loss: "Pod templates are checked for the common faults only" };
pub const TOKEN_REVIEW: Right =
    Right { group: "authentication.k8s.io", resource: "tokenreviews", loss: "secure metrics refuse every caller" };
pub const ACCESS_REVIEW: Right = Right {
    group: "authorization.k8s.io",
    resource: "subjectaccessreviews",
    loss: "secure metrics refuse every caller",
};

impl Right {
    /// Says in the log if we may not `create` this in every namespace.
    pub async fn report_if_missing(&self, client: &kube::Client) -> Result<(), CallError> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let attributes = ResourceAttributes {
            verb: Some("create".into()),
            group: Some(self.group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let review =
            call("review our rights", Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
        if !review.status.is_some_and(|status| status.allowed) {
            tracing::warn!("no right to create {}, so {}", self.resource, self.loss);
        }
        Ok(())
    }
}

/// The user name that our requests carry.
pub async fn own_username(client: &kube::Client) -> Result<Option<String>, CallError> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review =
        call("ask the API server who we are", reviews.create(&PostParams::default(), &Default::default())).await?;
    Ok(review.status.and_then(|status| status.user_info?.username))
}
