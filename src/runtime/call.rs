//! Calls with one request and one reply, which are safe to repeat.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde_json::Value;

use super::endpoint::Endpoint;
use super::redact::Secrets;
use super::{Error, describe};

pub const JSON: &[(&str, &str)] = &[("content-type", "application/json")];
pub const DOUBLING_PAUSES: &[Duration] =
    &[Duration::from_millis(200), Duration::from_millis(400), Duration::from_millis(800), Duration::from_millis(1600)];
pub const LONGEST_REPLY: usize = 1 << 20;
pub const LONGEST_DETAIL: usize = 300;

pub struct Call<'a> {
    pub path: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: Bytes,
    /// For each attempt.
    pub timeout: Duration,
    /// Between attempts.
    pub pauses: &'a [Duration],
    pub secrets: &'a Secrets,
}

pub struct Answer {
    pub status: StatusCode,
    body: Vec<u8>,
}

impl Call<'_> {
    /// Repeats the call while it gets no answer, or a 5xx.
    pub async fn send(&self, endpoint: &Endpoint) -> Result<Answer, Error> {
        let mut pauses = self.pauses.iter();
        loop {
            let request = endpoint.post(self.path, self.headers, self.body.clone())?;
            let attempt = async {
                let connection = endpoint.connect().await.map_err(|error| error.to_string())?;
                let mut reply = connection.send(request).await.map_err(|error| describe(&error.cause))?;
                Ok(Answer { status: reply.status, body: reply.read_up_to(LONGEST_REPLY).await })
            };
            let result = tokio::time::timeout(self.timeout, attempt).await;
            match (result.unwrap_or_else(|_| Err(format!("no answer within {:?}", self.timeout))), pauses.next()) {
                (Ok(answer), pause) if pause.is_none() || !answer.status.is_server_error() => return Ok(answer),
                (Err(cause), None) => {
                    let cause = self.secrets.head(cause, LONGEST_DETAIL);
                    return Err(Error::Failed(format!("runtime API {} failed: {cause}", self.name())));
                }
                (_, pause) => tokio::time::sleep(pause.copied().unwrap_or_default()).await,
            }
        }
    }

    /// The body of a 2xx. A redirect is a failure: we do not follow it, so the work was not done.
    pub fn accept(&self, answer: Answer) -> Result<Vec<u8>, Error> {
        if answer.status.is_success() {
            return Ok(answer.body);
        }
        Err(Error::Failed(refusal(self.name(), answer.status, &answer.body, self.secrets)))
    }

    fn name(&self) -> &str {
        self.path.split_once('?').map_or(self.path, |(name, _)| name)
    }
}

pub fn refusal(path: &str, status: StatusCode, body: &[u8], secrets: &Secrets) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let stated = ["message", "error"].iter().find_map(|key| json[key].as_str().filter(|text| !text.is_empty()));
    let mut detail = secrets.head(stated.map_or(body, str::as_bytes), LONGEST_DETAIL);
    if detail.is_empty() {
        detail = status.canonical_reason().unwrap_or("no detail").into();
    }
    format!("runtime API {path} returned status {}: {detail}", status.as_u16())
}
