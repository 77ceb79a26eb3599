//! One request to the API server, with a deadline and a bound on its reply.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;

use super::Cluster;
use crate::api::{Key, Kind, truncate};
use crate::fleet::Priority;

/// Above the 30 s that a chain of admission webhooks may take.
const DEADLINE: Duration = Duration::from_secs(35);
const MAX_REPLY: usize = 256 << 20;
/// A request that was throttled was never begun, so it is safe to send again.
const THROTTLED_TRIES: u32 = 4;
const DRY_RUN: &str = "&dryRun=All";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String, causes: Vec<String> },
    #[error("no usable reply from the API server: {0}")]
    NoReply(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::NoReply(_) => None,
        }
    }

    /// Whether a write that ended so may have been made all the same.
    pub fn may_have_committed(&self) -> bool {
        self.code().is_none_or(|code| code >= 500)
    }

    pub fn unreadable(error: serde_json::Error) -> Self {
        Self::NoReply(error.to_string())
    }

    pub(super) fn broken(error: &dyn std::error::Error) -> Self {
        // The outer errors of an HTTP stack say only that something failed.
        let innermost = std::iter::successors(Some(error), |error| error.source()).last();
        Self::NoReply(innermost.unwrap_or(error).to_string())
    }

    pub(super) fn from_status(code: u16, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            code: Option<u16>,
            message: String,
            details: Details,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Details {
            causes: Vec<Cause>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Cause {
            field: String,
            message: String,
        }
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let unexplained = || format!("status {code}: {}", truncate(String::from_utf8_lossy(body).trim(), 256));
        Self::Refused {
            code: status.code.unwrap_or(code),
            message: if status.message.is_empty() { unexplained() } else { status.message },
            causes: status.details.causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect(),
        }
    }
}

/// What a request does with its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Object,
    MergePatch,
    StrategicPatch,
}

#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: String,
    body: Option<(Body, Bytes)>,
}

fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version() == "v1" { "api" } else { "apis" };
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escape(namespace))).unwrap_or_default();
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural())
}

fn object(kind: Kind, key: &Key) -> String {
    format!("{}/{}", collection(kind, Some(&key.namespace)), escape(&key.name))
}

/// Names come from users' specs, and must stay one part of a URL.
pub(super) fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes().fold(String::with_capacity(text.len()), |mut escaped, byte| {
        if plain(byte) {
            escaped.push(byte.into())
        } else {
            escaped += &format!("%{byte:02X}")
        }
        escaped
    })
}

impl Request {
    pub fn get(kind: Kind, key: &Key) -> Self {
        Self { method: Method::GET, path: object(kind, key), body: None }
    }

    pub fn list(kind: Kind, namespace: Option<&str>, query: &str) -> Self {
        Self { method: Method::GET, path: format!("{}?{query}", collection(kind, namespace)), body: None }
    }

    pub fn create(kind: Kind, namespace: &str, object: impl Into<Bytes>) -> Self {
        // Templates are schemaless, so a field that this API server does not know is no reason to refuse a Pod.
        let path = format!("{}?fieldManager=sandkeeper&fieldValidation=Ignore", collection(kind, Some(namespace)));
        Self { method: Method::POST, path, body: Some((Body::Object, object.into())) }
    }

    /// `subresource` is empty or starts with a slash.
    pub fn patch(kind: Kind, key: &Key, subresource: &str, how: Body, patch: impl Into<Bytes>) -> Self {
        let path = format!("{}{subresource}?fieldManager=sandkeeper&fieldValidation=Ignore", object(kind, key));
        Self { method: Method::PATCH, path, body: Some((how, patch.into())) }
    }

    pub fn delete(kind: Kind, key: &Key, options: impl Into<Bytes>) -> Self {
        Self { method: Method::DELETE, path: object(kind, key), body: Some((Body::Object, options.into())) }
    }

    /// For a create or a patch.
    pub fn dry_run(mut self) -> Self {
        self.path += DRY_RUN;
        self
    }

    fn is_write(&self) -> bool {
        self.method != Method::GET && !self.path.ends_with(DRY_RUN)
    }

    fn build(&self) -> Result<http::Request<kube::client::Body>, ApiError> {
        let request = http::Request::builder().method(&self.method).uri(&self.path);
        let Some((how, body)) = &self.body else {
            return request.body(kube::client::Body::empty()).map_err(|error| ApiError::broken(&error));
        };
        let content_type = match how {
            Body::Object => "application/json",
            Body::MergePatch => "application/merge-patch+json",
            Body::StrategicPatch => "application/strategic-merge-patch+json",
        };
        request.header(header::CONTENT_TYPE, content_type).body(body.clone().into()).map_err(|e| ApiError::broken(&e))
    }
}

impl Cluster {
    pub async fn send(&self, request: Request, priority: Priority) -> Result<Bytes, ApiError> {
        self.send_if(request, priority, || true).await
    }

    /// Sends the request unless `allowed` says no when its turn has come, which can be long after this call.
    pub async fn send_if(
        &self,
        request: Request,
        priority: Priority,
        allowed: impl Fn() -> bool,
    ) -> Result<Bytes, ApiError> {
        let _urgent = (priority == Priority::Claim && request.is_write()).then(|| self.0.rush.join());
        let mut tries = 0;
        loop {
            let permit = self.0.gate.enter(priority).await;
            if !allowed() {
                return Err(ApiError::NoReply("the request was not sent, because this replica no longer leads".into()));
            }
            // Boxed, so that the many passes that only wait at the gate do not each hold room for it.
            let result = Box::pin(self.exchange(&request)).await;
            tries += 1;
            match result {
                // The permit is kept meanwhile, which slows everybody down, as the API server asked.
                Err((error, pause)) if error.code() == Some(429) && tries < THROTTLED_TRIES => {
                    tokio::time::sleep(pause.unwrap_or(Duration::from_millis(100 << tries))).await;
                }
                other => return other.map_err(|(error, _)| error),
            }
            drop(permit);
        }
    }

    /// One try, past the gate. A refusal comes with the pause that the API server asked for.
    pub(super) async fn exchange(&self, request: &Request) -> Result<Bytes, (ApiError, Option<Duration>)> {
        let whole = async {
            let (head, body) = self.open(request).await.map_err(|error| (error, None))?.into_parts();
            let body = read_all(body).await.map_err(|error| (error, None))?;
            if head.status.is_success() {
                return Ok(body);
            }
            let pause = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = pause.map(|seconds: u64| Duration::from_secs(seconds.min(5)));
            Err((ApiError::from_status(head.status.as_u16(), &body), pause))
        };
        let late = |_| Err((ApiError::NoReply(format!("none within {} s", DEADLINE.as_secs())), None));
        tokio::time::timeout(DEADLINE, whole).await.unwrap_or_else(late)
    }

    pub(super) async fn open(&self, request: &Request) -> Result<http::Response<kube::client::Body>, ApiError> {
        let response = self.0.client.send(request.build()?).await;
        self.0
            .metrics
            .api_request(request.method.as_str(), response.as_ref().ok().map(|reply| reply.status().as_u16()));
        response.map_err(|error| ApiError::broken(&error))
    }
}

pub(super) async fn read_all(body: kube::client::Body) -> Result<Bytes, ApiError> {
    let collected = Limited::new(body, MAX_REPLY).collect().await;
    collected.map(|body| body.to_bytes()).map_err(|error| ApiError::broken(&*error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_a_spec_cannot_reach_another_path() {
        let request = Request::get(Kind::Set, &Key::new("a", "../secrets/x?y"));
        assert_eq!(request.path, "/apis/agents.kruise.io/v1alpha1/namespaces/a/sandboxsets/..%2Fsecrets%2Fx%3Fy");
    }
}
