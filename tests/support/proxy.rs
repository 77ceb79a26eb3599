//! A proxy between the service and the API server that breaks things on request.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use axum::body::Body;
use bytes::{Bytes, BytesMut};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sandkeeper::dev::{Api, ControlPlane, User};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// Answers with this status. The API server never sees the request.
    Status(u16),
    /// The API server carries the request out, and the connection breaks before the reply.
    LoseReply,
    /// The request goes on after this long.
    Delay(Duration),
}

/// Which requests meet a fault. Clones share their count of hits.
#[derive(Clone, Debug)]
pub struct Rule {
    fault: Fault,
    method: String,
    uri: String,
    body: String,
    times: usize,
    hits: Arc<AtomicUsize>,
}

impl Rule {
    /// For requests with `method` (any, if empty) whose path and query contain `uri`.
    pub fn new(method: &str, uri: &str, fault: Fault) -> Self {
        let (method, uri) = (method.to_owned(), uri.to_owned());
        Self { fault, method, uri, body: String::new(), times: usize::MAX, hits: Arc::default() }
    }

    pub fn body_has(self, text: &str) -> Self {
        Self { body: text.to_owned(), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::Relaxed)
    }

    pub async fn wait_for_hits(&self, hits: usize) {
        let enough = async || if self.hits() >= hits { Ok(()) } else { Err(format!("{self:?}")) };
        super::eventually("requests that match a rule", enough).await;
    }

    fn takes(&self, method: &str, uri: &str, body: &str) -> bool {
        let fits =
            (self.method.is_empty() || self.method == method) && uri.contains(&self.uri) && body.contains(&self.body);
        let takes = fits && self.hits() < self.times;
        self.hits.fetch_add(takes.into(), Ordering::Relaxed);
        takes
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    Stalled,
    Expired,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    /// The share of requests that meet a random fault.
    random: Option<(fastrand::Rng, f64)>,
    injected: HashMap<Fault, usize>,
    /// By URI.
    watches: Vec<(String, watch::Sender<Flow>)>,
    held: Vec<String>,
}

impl State {
    fn fault(&mut self, method: &str, uri: &str, body: &str) -> Option<Fault> {
        use Fault::*;
        let by_rule = self.rules.iter().find(|rule| rule.takes(method, uri, body)).map(|rule| rule.fault);
        let fault = by_rule.or_else(|| {
            let (rng, share) = self.random.as_mut()?;
            let all = [Status(429), Status(500), Status(503), LoseReply, LoseReply, Delay(Duration::from_millis(300))];
            if rng.f64() < *share { rng.choice(all) } else { None }
        })?;
        *self.injected.entry(fault).or_default() += 1;
        Some(fault)
    }
}

pub struct Proxy {
    state: Arc<Mutex<State>>,
    kubeconfig: PathBuf,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub(super) async fn start(plane: &ControlPlane) -> Self {
        let credentials = plane.credentials();
        let chain = vec![CertificateDer::from_pem_file(&credentials.certificate).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&credentials.key).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let mut tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (kubeconfig, url) =
            (plane.folder().join("proxy.kubeconfig"), format!("https://{}", listener.local_addr().unwrap()));
        credentials.write_kubeconfig(&kubeconfig, &url, credentials.token(User::Service)).unwrap();

        let (state, upstream) = (Arc::<Mutex<State>>::default(), plane.api(User::Service).await.unwrap());
        let shared = state.clone();
        let task = tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let (acceptor, state, upstream) = (acceptor.clone(), shared.clone(), upstream.clone());
                let service =
                    hyper::service::service_fn(move |request| forward(request, state.clone(), upstream.clone()));
                tokio::spawn(async move {
                    tcp.set_nodelay(true).ok()?;
                    let stream = TokioIo::new(acceptor.accept(tcp).await.ok()?);
                    hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                        .serve_connection(stream, service)
                        .await
                        .ok()
                });
            }
        });
        Self { state, kubeconfig, _task: AbortOnDropHandle::new(task) }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// The first rule that fits a request decides.
    pub fn add(&self, rule: Rule) -> Rule {
        self.state.lock().unwrap().rules.push(rule.clone());
        rule
    }

    /// Gives `share` of all requests a 429, a 5xx, a lost reply or a delay.
    pub fn random_faults(&self, seed: u64, share: f64) {
        self.state.lock().unwrap().random = Some((fastrand::Rng::with_seed(seed), share));
    }

    /// Ends the open watches whose URI contains `uri` with 410 Gone, and says how many. What a stalled one had not
    /// delivered is lost.
    pub fn expire_watches(&self, uri: &str) -> usize {
        self.set_flow(uri, Flow::Expired)
    }

    /// The open watches whose URI contains `uri` go silent and stay open. New ones work.
    pub fn stall_watches(&self, uri: &str) -> usize {
        self.set_flow(uri, Flow::Stalled)
    }

    /// Stalls new watches too, which keeps the service's cache stale until [`Self::heal`].
    pub fn hold_watches(&self, uri: &str) {
        self.state.lock().unwrap().held.push(uri.to_owned());
        self.stall_watches(uri);
    }

    /// Lifts every rule and the random faults, and lets stalled watches catch up.
    pub fn heal(&self) {
        let mut state = self.state.lock().unwrap();
        (state.rules, state.random, state.held) = Default::default();
        drop(state);
        self.set_flow("", Flow::Open);
    }

    /// How many requests have met each fault.
    pub fn injected(&self) -> HashMap<Fault, usize> {
        self.state.lock().unwrap().injected.clone()
    }

    fn set_flow(&self, uri: &str, flow: Flow) -> usize {
        let watches = &mut self.state.lock().unwrap().watches;
        watches.retain(|(_, control)| !control.is_closed() && *control.borrow() != Flow::Expired);
        watches.iter().filter(|(watched, control)| watched.contains(uri) && control.send(flow).is_ok()).count()
    }
}

/// An error breaks the connection.
async fn forward(request: Request<Incoming>, state: Arc<Mutex<State>>, upstream: Api) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (uri, body) = (head.uri.path_and_query().unwrap().to_string(), body.collect().await?.to_bytes());
    let fault = state.lock().unwrap().fault(head.method.as_str(), &uri, &String::from_utf8_lossy(&body));
    match fault {
        Some(Fault::Status(code)) => {
            let mut response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
            if code == 429 {
                response = response.header(header::RETRY_AFTER, "1");
            }
            return Ok(response.body(failure(code).to_string().into())?);
        }
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::LoseReply) | None => {}
    }

    let mut request = Request::builder().method(head.method).uri(&uri).body(body.into())?;
    for name in [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT] {
        request.headers_mut().extend(head.headers.get(&name).map(|value| (name, value.clone())));
    }
    let mut response = upstream.kube().send(request).await?;
    if fault == Some(Fault::LoseReply) {
        bail!("the reply is lost");
    }
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    if !(response.status().is_success() && (uri.contains("watch=true") || uri.contains("watch=1"))) {
        return Ok(response.map(Body::new));
    }
    let mut state = state.lock().unwrap();
    let held = state.held.iter().any(|part| uri.contains(part));
    let (control, flow) = watch::channel(if held { Flow::Stalled } else { Flow::Open });
    state.watches.push((uri, control));
    Ok(response.map(|events| {
        let watch = Watch { events, flow, pending: BytesMut::new(), ended: false };
        Body::from_stream(futures::stream::unfold(watch, |mut watch| async {
            Some((Ok::<_, std::io::Error>(watch.next().await?), watch))
        }))
    }))
}

struct Watch {
    events: kube::client::Body,
    flow: watch::Receiver<Flow>,
    pending: BytesMut,
    ended: bool,
}

impl Watch {
    /// Whole lines only, so that an expiry never lands inside an event.
    async fn next(&mut self) -> Option<Bytes> {
        while !self.ended {
            if *self.flow.wait_for(|flow| *flow != Flow::Stalled).await.ok()? == Flow::Expired {
                self.ended = true;
                return Some(format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", failure(410)).into());
            }
            if let Some(last) = self.pending.iter().rposition(|&byte| byte == b'\n') {
                return Some(self.pending.split_to(last + 1).freeze());
            }
            tokio::select! {
                frame = self.events.frame() => self.pending.extend_from_slice(&frame?.ok()?.into_data().unwrap_or_default()),
                changed = self.flow.changed() => changed.ok()?,
            }
        }
        None
    }
}

fn failure(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    let message = format!("injected fault {code}");
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message})
}
