//! The stand-in's server. It uses nothing of sandkeeper's, so the two cannot share a mistake.

mod fault;
mod process;
mod storage;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

pub use self::fault::Fault;
pub use self::process::frame;

pub const PLAIN_PORT: u16 = 49983;
const START: &str = "/process.Process/Start";

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub tls: bool,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The request's JSON, framed or not.
    pub fn json(&self) -> Value {
        let framing = if self.path == START { 5 } else { 0 };
        serde_json::from_slice(self.body.get(framing..).unwrap_or_default()).unwrap_or_default()
    }
}

/// What a runtime has been told and asked, and how a test wants it to behave.
#[derive(Default)]
pub struct State {
    pub token: Option<String>,
    pub variables: BTreeMap<String, String>,
    /// Each mount that succeeded, as `{driver, publishRequest}` whichever way it came.
    pub mounts: Vec<Value>,
    pub calls: Vec<Call>,
    /// Replaces the answer to every call.
    pub fault: Option<Fault>,
    /// Each replaces the answer to one call, the last first.
    pub passing_faults: Vec<Fault>,
    /// Mounts at these paths fail, with a message that quotes the whole request.
    pub failing_mounts: Vec<String>,
    /// While set, mounts are neither made nor answered.
    pub hold_mounts: bool,
    pub mounts_under_way: usize,
    pub most_mounts_at_once: usize,
}

pub struct Agent {
    root: PathBuf,
    state: Mutex<State>,
    stop: CancellationToken,
}

impl Agent {
    /// `stop` closes every connection and kills every process.
    pub fn new(root: PathBuf, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { root, state: Mutex::default(), stop })
    }

    /// The working directory of its processes. Uploads and mount points land below it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// The path of each call so far.
    pub fn paths(&self) -> Vec<String> {
        self.state().calls.iter().map(|call| call.path.clone()).collect()
    }

    /// Each command that it was asked to run, with its words joined by spaces.
    pub fn commands(&self) -> Vec<String> {
        let state = self.state();
        state
            .calls
            .iter()
            .filter(|call| call.path == START)
            .map(|call| process::words(&call.json()).join(" "))
            .collect()
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        while let Some(Ok((stream, _))) = self.stop.run_until_cancelled(listener.accept()).await {
            let (agent, tls) = (self.clone(), tls.clone());
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
                let stream = match &tls {
                    None => Either::Left(stream),
                    Some(tls) => match tls.accept(stream).into_fallible().await {
                        Ok(stream) => Either::Right(stream),
                        // Closing with data unread would reset the connection before the client has the alert.
                        Err((_, mut stream)) => {
                            return drop(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await);
                        }
                    },
                };
                let service = hyper::service::service_fn(|request| agent.clone().answer(request, tls.is_some()));
                let _ =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }));
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, tls: bool) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let Ok(body) = body.collect().await else { return Ok(empty(400)) };
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let call =
            Call { path: head.uri.path().into(), query, headers: head.headers, body: body.to_bytes().into(), tls };
        let (fault, token) = {
            let mut state = self.state();
            state.calls.push(call.clone());
            (state.passing_faults.pop().or(state.fault.clone()), state.token.clone())
        };
        if let Some(fault) = fault {
            return Ok(fault.answer(&call).await);
        }
        if token.is_some() && token.as_deref() != call.header("x-access-token") {
            let message = "unauthorized access, please provide a valid access token or method signing if supported";
            return Ok(reply(401, &json!({ "code": 401, "message": message })));
        }
        Ok(match call.path.as_str() {
            "/init" => self.init(&call.json()),
            "/files" => self.upload(&call).unwrap_or_else(|| empty(400)),
            "/v1/storage/mounts" if tls => match self.mount(call.json()).await {
                Ok(()) => reply(200, &json!({ "success": true })),
                Err(message) => reply(200, &json!({ "success": false, "message": message })),
            },
            START => self.start(call),
            _ => empty(404),
        })
    }

    fn init(&self, request: &Value) -> Response<Body> {
        let mut state = self.state();
        if let Some(token) = request["accessToken"].as_str()
            && state.token.get_or_insert(token.into()) != token
        {
            return empty(409);
        }
        state.variables.extend(process::strings(&request["envVars"]));
        empty(204)
    }

    fn upload(&self, call: &Call) -> Option<Response<Body>> {
        call.query.get("username").filter(|user| *user == "root")?;
        let boundary = call.header("content-type")?.strip_prefix("multipart/form-data; boundary=")?;
        let part = str::from_utf8(&call.body).ok()?.strip_prefix(&format!("--{boundary}\r\n"))?;
        let (head, content) = part.strip_suffix(&format!("\r\n--{boundary}--\r\n"))?.split_once("\r\n\r\n")?;
        let path = self.below_root(call.query.get("path").filter(|_| head.contains("name=\"file\""))?)?;
        std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::write(&path, content)).ok()?;
        Some(reply(200, &json!([{ "path": call.query["path"], "type": "file" }])))
    }

    fn below_root(&self, path: &str) -> Option<PathBuf> {
        (!path.split('/').any(|part| part == "..")).then(|| self.root.join(path.trim_start_matches('/')))
    }
}

fn empty(status: u16) -> Response<Body> {
    Response::builder().status(status).body(Body::empty()).unwrap()
}

fn reply(status: u16, body: &Value) -> Response<Body> {
    let response = Response::builder().status(status).header("content-type", "application/json; charset=utf-8");
    response.body(format!("{body}\n").into()).unwrap()
}
