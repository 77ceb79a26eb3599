//! Hands a runtime its token and variables.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::call::{Call, DOUBLING_PAUSES, JSON};
use super::redact::Secrets;
use super::{Error, Runtime};
use crate::api::keys::annotation::INIT_RUNTIME_REQUEST;
use crate::api::runtime::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Initialised {
    Done,
    /// The runtime already holds a different token, and took nothing from us.
    OtherToken,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    env_vars: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    access_token: Option<String>,
}

impl Runtime {
    pub async fn init(&self, target: &Target, request_json: &str) -> Result<Initialised, Error> {
        let mut request: Request = serde_json::from_str(request_json).map_err(malformed)?;
        request.env_vars.take_if(|variables| variables.is_empty());
        request.access_token.take_if(|token| token.is_empty());

        let endpoint = self.endpoint(target)?.or_token(request.access_token.as_deref().unwrap_or_default())?;
        let mut secrets = Secrets::of(endpoint.token());
        for secret in request.env_vars.iter().flat_map(BTreeMap::values).chain(&request.access_token) {
            secrets.add(secret.as_bytes());
        }
        let call = Call {
            path: "/init",
            headers: JSON,
            body: serde_json::to_vec(&request).map_err(malformed)?.into(),
            timeout: Duration::from_secs(1),
            pauses: DOUBLING_PAUSES,
            secrets: &secrets,
        };
        match call.send(&endpoint).await? {
            answer if answer.status == StatusCode::UNAUTHORIZED => Ok(Initialised::OtherToken),
            answer => call.accept(answer).map(|_| Initialised::Done),
        }
    }
}

/// Gives only the place, because the parser's own text quotes the value.
fn malformed(error: serde_json::Error) -> Error {
    Error::Invalid(format!(
        "annotation {INIT_RUNTIME_REQUEST} is malformed at line {}, column {}: it must be like \
         {{\"envVars\":{{\"NAME\":\"value\"}},\"accessToken\":\"token\"}}",
        error.line(),
        error.column()
    ))
}
