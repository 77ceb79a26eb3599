//! `/metrics`, open or for callers that the API server vouches for.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::{Api, PostParams};
use tokio::sync::Semaphore;

use super::api::{CallError, call};
use crate::client::{Cluster, lock};
use crate::metrics::{ShownLabels, Snapshot};

const PATH: &str = "/metrics";
/// How long a caller stays admitted without a new review, and so how late a revoked right takes effect.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 64;
/// Strangers who try tokens must not turn into load on the API server.
const REVIEWS_AT_ONCE: usize = 2;

/// When `secure`, serves only callers who may `get` the path `/metrics`.
pub fn routes(cluster: Cluster, shown: ShownLabels, secure: bool) -> Router {
    let client = cluster.client().clone();
    let scrape = move || async move {
        let pieces = cluster.metrics().scrape(cluster.read(Snapshot::of), shown);
        let body = Body::from_stream(futures::stream::iter(pieces.map(Ok::<_, Infallible>)));
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], body)
    };
    let routes = Router::new().route(PATH, get(scrape));
    if !secure {
        return routes;
    }
    let guard = Guard { client, admitted: Mutex::default(), reviews: Semaphore::new(REVIEWS_AT_ONCE) };
    routes.route_layer(middleware::from_fn_with_state(Arc::new(guard), check))
}

async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let caller = match authorization.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => guard.judge(token).await,
        _ => Ok(Caller::Unknown),
    };
    match caller {
        Ok(Caller::Admitted) => next.run(request).await,
        Ok(Caller::Unknown) => {
            let text = "send a valid Kubernetes token in the header Authorization: Bearer TOKEN\n";
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], text).into_response()
        }
        Ok(Caller::Forbidden(user)) => {
            (StatusCode::FORBIDDEN, format!("{user:?} needs the verb get on the nonResourceURL {PATH}\n"))
                .into_response()
        }
        Err(error) => {
            tracing::debug!(%error, "cannot check who is scraping");
            let text = "cannot check the caller: the API server is away, or sandkeeper may not create tokenreviews and \
                        subjectaccessreviews\n";
            (StatusCode::SERVICE_UNAVAILABLE, text).into_response()
        }
    }
}

enum Caller {
    Admitted,
    Unknown,
    Forbidden(String),
}

struct Guard {
    client: kube::Client,
    /// When each token was admitted, by its digest.
    admitted: Mutex<HashMap<Vec<u8>, Instant>>,
    reviews: Semaphore,
}

impl Guard {
    async fn judge(&self, token: &str) -> Result<Caller, CallError> {
        let key = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        if self.admitted().contains_key(&key) {
            return Ok(Caller::Admitted);
        }
        let _turn = self.reviews.acquire().await;
        let caller = self.review(token).await?;
        let mut admitted = self.admitted();
        if matches!(caller, Caller::Admitted) && admitted.len() < MOST_REMEMBERED {
            admitted.insert(key, Instant::now());
        }
        Ok(caller)
    }

    fn admitted(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Instant>> {
        let mut admitted = lock(&self.admitted);
        admitted.retain(|_, since| since.elapsed() < REMEMBERED_FOR);
        admitted
    }

    async fn review(&self, token: &str) -> Result<Caller, CallError> {
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
        let review = TokenReview { spec, ..Default::default() };
        let review =
            call("review a token", Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        let Some(user) =
            review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user)
        else {
            return Ok(Caller::Unknown);
        };

        let spec = SubjectAccessReviewSpec {
            user: user.username.clone(),
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes { path: Some(PATH.into()), verb: Some("get".into()) }),
            resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let review =
            call("review access", Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        Ok(match review.status {
            Some(status) if status.allowed => Caller::Admitted,
            _ => Caller::Forbidden(user.username.unwrap_or_default()),
        })
    }
}
