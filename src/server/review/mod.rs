//! The webhook paths: a review comes in, the facts are gathered, and `admission` decides.
//!
//! Nothing here changes the cluster or reserves anything, so a dry run gets the answer that a real call would.

mod envelope;
mod guards;
mod objects;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::body::{Body, HttpBody};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::sync::Semaphore;

use self::envelope::{Answer, Operation, Request, Review};
use crate::admission::Policy;
use crate::client::Cluster;

/// An update carries two objects, and the API server takes up to 3 MiB for one.
pub const MAX_REVIEW_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
enum Webhook {
    DefaultSet,
    DefaultTemplate,
    Set,
    Template,
    Op,
    Claim,
    Sandbox,
    PodRemoval,
}

const WEBHOOKS: [(&str, Webhook); 8] = [
    ("/default-sandboxset", Webhook::DefaultSet),
    ("/default-sandboxtemplate", Webhook::DefaultTemplate),
    ("/validate-sandboxset", Webhook::Set),
    ("/validate-sandboxtemplate", Webhook::Template),
    ("/validate-sandboxupdateops", Webhook::Op),
    ("/validate-sandboxclaim", Webhook::Claim),
    ("/validate-sandbox", Webhook::Sandbox),
    ("/validate-pod-delete", Webhook::PodRemoval),
];

/// Reviews larger than this, or of unknown size, take turns, so that many connections cannot fill the memory.
pub const LARGE_REVIEW_BYTES: usize = 64 << 10;
pub const LARGE_REVIEWS_AT_ONCE: usize = 4;

async fn wait_for_room(State(room): State<Arc<Semaphore>>, request: http::Request<Body>, next: Next) -> Response {
    let is_small = request.body().size_hint().upper().is_some_and(|size| size <= LARGE_REVIEW_BYTES as u64);
    let _turn = if is_small { None } else { room.acquire().await.ok() };
    next.run(request).await
}

pub struct Reviewer {
    pub cluster: Cluster,
    pub policy: Policy,
    /// Our own user name, which passes the lock on a Sandbox and the guard on its Pod.
    pub username: String,
}

impl Reviewer {
    pub fn into_router(self) -> Router {
        let reviewer = Arc::new(self);
        let routes = WEBHOOKS.into_iter().fold(Router::new(), |routes, (path, webhook)| {
            let reviewer = reviewer.clone();
            routes.route(path, post(async move |body| reviewer.respond(path, webhook, body).await))
        });
        let room = Arc::new(Semaphore::new(LARGE_REVIEWS_AT_ONCE));
        routes.layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES)).layer(from_fn_with_state(room, wait_for_room))
    }

    async fn respond(&self, path: &'static str, webhook: Webhook, body: Result<Bytes, BytesRejection>) -> Response {
        let body = match body {
            Ok(body) => body,
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let text = format!("a review may not be larger than {} MiB\n", MAX_REVIEW_BYTES >> 20);
                return (StatusCode::PAYLOAD_TOO_LARGE, text).into_response();
            }
            Err(rejection) => return rejection.into_response(),
        };
        let review = match Review::parse(&body) {
            Ok(review) => review,
            Err(why) => return (StatusCode::BAD_REQUEST, why + "\n").into_response(),
        };
        let answer = self.answer(webhook, &review.request).await.unwrap_or_else(|denial| denial);
        self.cluster.metrics().webhook().verdict(path, answer.is_allowed());
        if let Some((code, _)) = &answer.denial {
            // The message quotes the object, which may hold secrets, so it goes to the caller alone.
            let Request { namespace, name, user_info, .. } = &review.request;
            let [namespace, name, user] =
                [namespace, name, &user_info.username].map(|it| crate::api::truncate(it, 256));
            tracing::info!(webhook = path, ?namespace, ?name, ?user, code = code.as_u16(), "denied");
        }
        ([(header::CONTENT_TYPE, "application/json")], review.reply(&answer).to_string()).into_response()
    }

    /// An error is a denial that cut the review short.
    async fn answer(&self, webhook: Webhook, request: &Request<'_>) -> Result<Answer, Answer> {
        let is_write = matches!(request.operation, Operation::Create | Operation::Update);
        match webhook {
            Webhook::PodRemoval => Ok(self.pod_removal(request).await),
            // Somebody has widened the webhook's rules to requests that it has nothing to say about.
            _ if !is_write || !request.sub_resource.is_empty() => Ok(Answer::default()),
            Webhook::DefaultSet => self.defaults(request, crate::admission::set),
            Webhook::DefaultTemplate => self.defaults(request, crate::admission::template),
            Webhook::Set => Ok(self.set(request.change()?).await.into()),
            Webhook::Template => Ok(self.template(request.change()?).await.into()),
            Webhook::Op => self.op(request.change()?).await.map(Answer::from),
            Webhook::Claim => Ok(self.claim(&request.change()?).into()),
            Webhook::Sandbox if request.user_info.username == self.username => Ok(Answer::default()),
            Webhook::Sandbox => Ok(self.sandbox(request.change()?).await.into()),
        }
    }
}
