//! Runs a command through the runtime's process API, a Connect stream of JSON events. It is never repeated.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::call::{LONGEST_REPLY, refusal};
use super::describe;
use super::endpoint::{AS_ROOT, Connection, Endpoint, Reply};
use super::frame::{self, Decoder, Frame};
use super::output::{Failure, Output};
use super::redact::Secrets;

const PATH: &str = "/process.Process/Start";
/// The runtime kills the process at the deadline. We wait a little longer, to get its last output.
const GRACE: Duration = Duration::from_secs(2);
/// The protocol allows ten digits.
const LONGEST_TIMEOUT_MS: u128 = 9_999_999_999;

pub struct Process<'a> {
    pub program: &'a str,
    pub arguments: &'a [String],
    pub variables: &'a [(&'a str, &'a str)],
    pub timeout: Duration,
    pub secrets: &'a Secrets,
}

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    event: Event,
}

/// At most one is set. An event of another kind, such as a keepalive, has none.
#[derive(Default, Deserialize)]
struct Event {
    start: Option<IgnoredAny>,
    data: Option<Data>,
    end: Option<End>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    stdout: String,
    stderr: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct End {
    exit_code: i32,
    error: Option<String>,
}

#[derive(Deserialize)]
struct EndOfStream {
    error: Option<StreamError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamError {
    code: String,
    message: String,
}

impl Process<'_> {
    pub async fn run(&self, endpoint: &Endpoint, connection: Connection, output: &mut Output) -> Result<(), Failure> {
        let mut process = json!({ "cmd": self.program, "args": self.arguments });
        for (name, value) in self.variables {
            process["envs"][name] = json!(value);
        }
        let headers = [
            ("content-type", "application/connect+json"),
            ("connect-protocol-version", "1"),
            ("connect-timeout-ms", &self.timeout.as_millis().clamp(1, LONGEST_TIMEOUT_MS).to_string()),
            ("authorization", AS_ROOT),
        ];
        let body = frame::encode(json!({ "process": process }).to_string().as_bytes());
        let request = endpoint.post(PATH, &headers, body).map_err(|error| Failure::NotStarted(error.to_string()))?;

        let run = async {
            let mut reply = connection.send(request).await.map_err(|error| {
                let failure = if error.maybe_received { Failure::Broke } else { Failure::NotStarted };
                failure(format!("no reply from the agent runtime: {}", describe(&error.cause)))
            })?;
            if reply.status.is_success() {
                return self.follow(reply, output).await;
            }
            // A proxy in the Pod answers 5xx also when it loses a runtime that has the request.
            let failure = if reply.status.is_server_error() { Failure::Broke } else { Failure::NotStarted };
            Err(failure(refusal(PATH, reply.status, &reply.read_up_to(LONGEST_REPLY).await, self.secrets)))
        };
        let result = tokio::time::timeout(self.timeout.saturating_add(GRACE), run).await;
        result.unwrap_or_else(|_| Err(Failure::timed_out(self.timeout)))
    }

    /// Only an `end` event is a success. A stream that merely stops may have left a backup half written.
    async fn follow(&self, mut reply: Reply, output: &mut Output) -> Result<(), Failure> {
        let lost = |error| Failure::Broke(format!("lost the agent runtime: {}", describe(&error)));
        let (mut decoder, mut started) = (Decoder::default(), false);
        while let Some(chunk) = reply.chunk().await.map_err(lost)? {
            decoder.push(&chunk);
            while let Some(frame) = decoder.pop().map_err(rubbish)? {
                let event = match frame {
                    Frame::Message(payload) => parse::<Message>(&payload)?.event,
                    Frame::EndOfStream(payload) => return Err(self.cut_short(parse(&payload)?, started)),
                };
                started |= event.start.is_some() || event.data.is_some();
                if let Some(data) = event.data {
                    output.stdout.push(&BASE64_STANDARD.decode(data.stdout).map_err(rubbish)?);
                    output.stderr.push(&BASE64_STANDARD.decode(data.stderr).map_err(rubbish)?);
                }
                if let Some(end) = event.end {
                    return match (end.error.filter(|error| !error.is_empty()), end.exit_code) {
                        (Some(error), _) => Err(Failure::Broke(format!("process error: {error}"))),
                        (None, 0) => Ok(()),
                        (None, code) => Err(Failure::Exited(code)),
                    };
                }
            }
        }
        Err(self.cut_short(EndOfStream { error: None }, started))
    }

    fn cut_short(&self, end: EndOfStream, started: bool) -> Failure {
        let Some(StreamError { code, message }) = end.error else {
            return Failure::Broke("the agent runtime's reply ended before the process did".into());
        };
        match code.as_str() {
            "deadline_exceeded" => Failure::timed_out(self.timeout),
            "unauthenticated" | "permission_denied" | "unimplemented" if !started => {
                Failure::NotStarted(format!("{code}: {message}"))
            }
            _ => Failure::Broke(format!("{code}: {message}")),
        }
    }
}

fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(payload).map_err(rubbish)
}

fn rubbish(cause: impl std::fmt::Display) -> Failure {
    Failure::Broke(format!("cannot read the agent runtime's reply: {cause}"))
}
