//! Runs real processes, and reports on them as a Connect stream.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::Stream;
use http::Response;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::mpsc;

use super::{Agent, Call, storage};

type Frames = mpsc::Sender<Vec<u8>>;
/// A Connect error's code and message.
type Refusal = (&'static str, String);

pub fn frame(flag: u8, payload: impl ToString) -> Vec<u8> {
    let payload = payload.to_string();
    [&[flag][..], &(payload.len() as u32).to_be_bytes(), payload.as_bytes()].concat()
}

pub fn event(event: Value) -> Vec<u8> {
    frame(0, json!({ "event": event }))
}

pub fn data(stream: &str, bytes: &[u8]) -> Vec<u8> {
    event(json!({ "data": { stream: BASE64_STANDARD.encode(bytes) } }))
}

pub fn streamed(frames: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response<Body> {
    let body = Body::from_stream(futures::StreamExt::map(frames, Ok::<_, Infallible>));
    Response::builder().header("content-type", "application/connect+json").body(body).unwrap()
}

pub fn words(request: &Value) -> Vec<String> {
    let arguments = request["process"]["args"].as_array().into_iter().flatten();
    [&request["process"]["cmd"]].into_iter().chain(arguments).map(text).collect()
}

pub fn strings(map: &Value) -> impl Iterator<Item = (String, String)> {
    map.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value)))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Agent {
    /// Like the real runtime, it lets a process go on when the caller hangs up.
    pub(super) fn start(self: Arc<Self>, call: Call) -> Response<Body> {
        let (frames, mut received) = mpsc::channel(4);
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let limit = call.header("connect-timeout-ms").and_then(|text| text.parse().ok());
            let result =
                tokio::time::timeout(limit.map_or(Duration::MAX, Duration::from_millis), self.run(&call, &frames));
            let last = match result.await.unwrap_or(Err(("deadline_exceeded", "context deadline exceeded".into()))) {
                Ok(status) => [event(json!({ "end": end(status) })), frame(2, "{}")].concat(),
                Err((code, message)) => frame(2, json!({ "error": { "code": code, "message": message } })),
            };
            let _ = frames.send(last).await;
        }));
        streamed(futures::stream::poll_fn(move |context| received.poll_recv(context)))
    }

    async fn run(&self, call: &Call, frames: &Frames) -> Result<ExitStatus, Refusal> {
        if call.header("authorization") != Some("Basic cm9vdDo=") {
            return Err(("unauthenticated", "no user specified".into()));
        }
        let request = call.json();
        let words = words(&request);
        if words[0] == storage::PROGRAM {
            let Err(message) = self.mount(storage::from_command(&words, &request["process"]["envs"])).await else {
                return Ok(ExitStatus::from_raw(0));
            };
            let _ = frames.send(data("stderr", format!("{message} ({})", words.join(" ")).as_bytes())).await;
            return Ok(ExitStatus::from_raw(1 << 8));
        }

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.root).process_group(0).env_clear();
        command.envs([("PATH", "/usr/bin:/bin"), ("USER", "root"), ("LOGNAME", "root")]).env("HOME", &self.root);
        command.envs(&self.state().variables).envs(strings(&request["process"]["envs"]));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            let cause = error.to_string().split(" (os error").next().unwrap().to_lowercase();
            ("invalid_argument", format!("error starting process '{0}': fork/exec {0}: {cause}", words[0]))
        })?;
        let mut group = Group(Pid::from_raw(child.id().unwrap() as i32));
        let _ = frames.send(event(json!({ "start": { "pid": child.id() } }))).await;
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        tokio::join!(forward("stdout", stdout, frames), forward("stderr", stderr, frames));
        let status = child.wait().await.unwrap();
        group.0.take();
        Ok(status)
    }
}

/// Kills a process and its children when their run is given up.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

async fn forward(name: &str, mut stream: impl AsyncRead + Unpin, frames: &Frames) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        let _ = frames.send(data(name, &buffer[..length])).await;
    }
}

fn end(status: ExitStatus) -> Value {
    match (status.code(), status.signal()) {
        (Some(0), _) => json!({ "exited": true, "status": "exit status 0" }),
        (Some(code), _) => {
            let text = format!("exit status {code}");
            json!({ "exitCode": code, "exited": true, "status": text, "error": text })
        }
        (None, signal) => {
            let text = if signal == Some(9) { "signal: killed" } else { "signal: terminated" };
            json!({ "exitCode": -1, "status": text, "error": text })
        }
    }
}
