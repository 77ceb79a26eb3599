//! A plain client for the API server: paths and JSON in, JSON out, no retries.
//!
//! It shares nothing with the service's own client, so what observes the service does not inherit its faults.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

const REQUEST_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 when no usable reply came.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    fn no_reply(cause: impl Into<anyhow::Error>) -> Self {
        Self { code: 0, message: format!("{:#}", cause.into()) }
    }
}

/// A successful reply.
#[derive(Debug)]
pub struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(ApiError::no_reply)
    }
}

/// Belongs to the tokio runtime that made it.
#[derive(Clone)]
pub struct Api(kube::Client);

impl From<kube::Client> for Api {
    fn from(client: kube::Client) -> Self {
        Self(client)
    }
}

impl Api {
    pub async fn connect(kubeconfig: &Path) -> anyhow::Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
        let service = tower::ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .map_err(tower::BoxError::from)
            .service(https);
        Ok(Self(kube::Client::new(service, "default")))
    }

    pub fn kube(&self) -> &kube::Client {
        &self.0
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.send(Method::GET, path, "application/json", None).await?.json()
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<Reply, ApiError> {
        self.send(Method::POST, path, "application/json", Some(object)).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Reply, ApiError> {
        self.send(Method::PATCH, path, "application/merge-patch+json", Some(patch)).await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<Reply, ApiError> {
        self.send(Method::DELETE, path, "application/json", Some(options)).await
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Reply, ApiError> {
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let body = body.map_or(Ok(Vec::new()), serde_json::to_vec).map_err(ApiError::no_reply)?;
        let request = request.body(Body::from(body)).map_err(ApiError::no_reply)?;
        let exchange = async {
            let (head, body) = self.0.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let outcome = tokio::time::timeout(REQUEST_LIMIT, exchange).await.map_err(ApiError::no_reply)?;
        let (head, body) = outcome.map_err(ApiError::no_reply)?;
        if !head.status.is_success() {
            let status: Value = serde_json::from_slice(&body).unwrap_or_default();
            let message = status["message"].as_str().map_or_else(|| String::from_utf8_lossy(&body), Into::into);
            return Err(ApiError { code: head.status.as_u16(), message: message.into_owned() });
        }
        Ok(Reply { body, warnings: head.headers.get_all(header::WARNING).iter().map(warning_text).collect() })
    }

    /// Lists the collection at `path`, then reports every change to it, across lost connections and expired watches.
    pub fn follow<T: DeserializeOwned + Send + 'static>(&self, path: &str) -> Follower<T> {
        let (sender, changes) = mpsc::channel(1024);
        let path = format!("{path}{}", if path.contains('?') { '&' } else { '?' });
        let watch = Watch { api: self.clone(), path, sender, version: None, known: HashMap::new() };
        Follower { changes, _task: AbortOnDropHandle::new(tokio::spawn(watch.run())) }
    }
}

/// The text of `299 - "text"`.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let quoted = header.find('"').and_then(|start| serde_json::from_str(&header[start..]).ok());
    quoted.unwrap_or_else(|| header.into_owned())
}

#[derive(Debug)]
pub enum Change<T> {
    Applied(T),
    /// The object's last state; only its name, namespace and UID if it went while no watch was open.
    Deleted(T),
    /// Everything that exists has been reported. After any but the first, changes may have been missed.
    Listed,
}

pub struct Follower<T> {
    changes: mpsc::Receiver<Change<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T> Follower<T> {
    pub async fn next(&mut self) -> Change<T> {
        match self.changes.recv().await {
            Some(change) => change,
            // The task ends only with its runtime, and then so does the caller.
            None => std::future::pending().await,
        }
    }
}

#[derive(Deserialize)]
struct Head {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
}

struct Watch<T> {
    api: Api,
    /// Ends in `?` or `&`.
    path: String,
    sender: mpsc::Sender<Change<T>>,
    version: Option<String>,
    known: HashMap<String, Identity>,
}

impl<T: DeserializeOwned + Send + 'static> Watch<T> {
    async fn run(mut self) {
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            if let Err(error) = outcome {
                tracing::debug!(path = self.path, "following again after: {error:#}");
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
        }
    }

    async fn list(&mut self) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct List {
            metadata: Identity,
            items: Vec<Box<RawValue>>,
        }
        let list: List = self.api.send(Method::GET, &self.path, "application/json", None).await?.json()?;
        let heads = list.items.iter().map(|item| serde_json::from_str(item.get())).collect::<Result<Vec<Head>, _>>()?;
        let present: HashSet<_> = heads.iter().map(|head| &head.metadata.uid).collect();
        for (uid, gone) in self.known.extract_if(|uid, _| !present.contains(uid)).collect::<Vec<_>>() {
            let stub = json!({"metadata": {"name": gone.name, "namespace": gone.namespace, "uid": uid}});
            self.report(Change::Deleted, &stub.to_string()).await;
        }
        for (item, head) in list.items.iter().zip(heads) {
            self.known.insert(head.metadata.uid.clone(), head.metadata);
            self.report(Change::Applied, item.get()).await;
        }
        self.version = Some(list.metadata.resource_version);
        let _ = self.sender.send(Change::Listed).await;
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> anyhow::Result<()> {
        let uri = format!("{}watch=true&allowWatchBookmarks=true&resourceVersion={version}", self.path);
        let response = self.api.0.send(Request::get(uri).body(Body::empty())?).await?;
        anyhow::ensure!(response.status().is_success(), "the watch got {}", response.status());
        let (mut body, mut pending) = (response.into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            pending.extend_from_slice(&frame?.into_data().unwrap_or_default());
            let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            for line in std::str::from_utf8(&pending[..whole])?.lines() {
                self.event(line).await?;
            }
            pending.drain(..whole);
        }
        anyhow::bail!("the watch closed")
    }

    async fn event(&mut self, line: &str) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let Event { r#type, object } = serde_json::from_str(line)?;
        if r#type == "ERROR" {
            self.version = None;
            anyhow::bail!("the watch ended with {object}");
        }
        let Head { metadata } = serde_json::from_str(object.get())?;
        self.version = Some(metadata.resource_version.clone());
        match r#type {
            "BOOKMARK" => {}
            "DELETED" => {
                self.known.remove(&metadata.uid);
                self.report(Change::Deleted, object.get()).await;
            }
            _ => {
                self.known.insert(metadata.uid.clone(), metadata);
                self.report(Change::Applied, object.get()).await;
            }
        }
        Ok(())
    }

    async fn report(&self, change: fn(T) -> Change<T>, object: &str) {
        match serde_json::from_str(object) {
            Ok(object) => drop(self.sender.send(change(object)).await),
            Err(error) => tracing::warn!(path = self.path, "passing over an object that does not decode: {error}"),
        }
    }
}
