//! One test's namespace, and the requests and waits in it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use http::Method;
use sandkeeper::dev::{Api, ApiError, log_tail, node};
use serde_json::{Value, json};

use super::cluster::{Kubectl, Output};
use super::wait::poll;
use super::{EVENT, Kind, Object, Recorder, SANDBOX};

/// Wherever a method takes a name, `name/status` or another subresource works too.
#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    /// As the administrator, for anything that has no helper.
    pub api: Api,
    kubectl: Kubectl,
    service_logs: Arc<Mutex<Vec<PathBuf>>>,
}

impl Namespace {
    /// Creates nothing in the cluster. A failure shows what `logs` say about the namespace.
    pub fn new(name: &str, api: Api, kubeconfig: PathBuf, kubectl: PathBuf, logs: Arc<Mutex<Vec<PathBuf>>>) -> Self {
        Self { name: name.to_owned(), api, kubectl: Kubectl { program: kubectl, kubeconfig }, service_logs: logs }
    }

    /// Another namespace of the same cluster, which must exist.
    pub fn sibling(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub fn path(&self, kind: Kind<'_>, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.name))
    }

    /// The stored object and the warnings that came with it.
    pub async fn try_create(&self, object: Value) -> Result<(Value, Vec<String>), ApiError> {
        let reply = self.api.post(&Kind::of(&object).path(&self.name), &object).await?;
        Ok((reply.json()?, reply.warnings))
    }

    pub async fn create(&self, object: Value) -> Value {
        let what = format!("create {}", object.name());
        self.expect(&what, self.try_create(object).await).0
    }

    /// The message with which creating `object` is refused.
    pub async fn refusal(&self, object: Value) -> String {
        match self.try_create(object).await {
            Ok((stored, _)) => self.fail(&format!("this should have been refused: {}", show(&stored))),
            Err(error) => error.message,
        }
    }

    pub async fn find(&self, kind: Kind<'_>, name: &str) -> Option<Value> {
        match self.api.get(&self.path(kind, name)).await {
            Err(ApiError { code: 404, .. }) => None,
            outcome => Some(self.expect(&format!("get {name}"), outcome)),
        }
    }

    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| self.fail(&format!("there is no {} {name}", kind.1)))
    }

    /// `selector` is as for `kubectl get -l`, without spaces. An empty one lists all.
    pub async fn list(&self, kind: Kind<'_>, selector: &str) -> Vec<Value> {
        let list = self.api.get(&format!("{}?labelSelector={selector}", kind.path(&self.name))).await;
        serde_json::from_value(self.expect("list", list)["items"].take()).unwrap()
    }

    /// A JSON merge patch.
    pub async fn try_patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Result<Value, ApiError> {
        self.api.patch(&self.path(kind, name), &patch).await?.json()
    }

    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Value {
        self.expect(&format!("patch {name}"), self.try_patch(kind, name, patch).await)
    }

    /// For built-in kinds only.
    pub async fn strategic_patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Value {
        let (path, strategic) = (self.path(kind, name), "application/strategic-merge-patch+json");
        let reply = self.api.send(Method::PATCH, &path, strategic, Some(&patch)).await;
        self.expect(&format!("patch {name}"), reply.and_then(|reply| reply.json()))
    }

    pub async fn try_delete(&self, kind: Kind<'_>, name: &str) -> Result<(), ApiError> {
        self.api.delete(&self.path(kind, name), &json!({})).await.map(drop)
    }

    /// Does not wait; see [`Self::wait_gone`].
    pub async fn delete(&self, kind: Kind<'_>, name: &str) {
        self.expect(&format!("delete {name}"), self.try_delete(kind, name).await);
    }

    /// Waits until the object exists and `holds`. This polls; a state that passes quickly needs [`Self::record`].
    pub async fn wait_for(&self, kind: Kind<'_>, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let outcome = poll(async || match self.api.get(&self.path(kind, name)).await {
            Ok(object) if holds(&object) => Ok(object),
            other => Err(other),
        });
        outcome.await.unwrap_or_else(|last| {
            let last = last.map_or_else(|error| error.message, |object| show(&object));
            self.fail(&format!("gave up waiting for {} {name}. Last seen:\n{last}", kind.1))
        })
    }

    pub async fn wait_for_phase(&self, kind: Kind<'_>, name: &str, phase: &str) -> Value {
        self.wait_for(kind, name, |object| object.phase() == phase).await
    }

    pub async fn wait_ready(&self, kind: Kind<'_>, name: &str) -> Value {
        self.wait_for(kind, name, |object| object.is("Ready")).await
    }

    pub async fn wait_for_list(&self, kind: Kind<'_>, selector: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let outcome = poll(async || {
            let all = self.list(kind, selector).await;
            if holds(&all) { Ok(all) } else { Err(all) }
        });
        outcome.await.unwrap_or_else(|last| {
            let some: Vec<_> = last.iter().take(10).map(show).collect();
            self.fail(&format!("gave up waiting for {}. Of {} seen:\n{}", kind.plural(), last.len(), some.join("\n")))
        })
    }

    pub async fn wait_gone(&self, kind: Kind<'_>, name: &str) {
        if let Err(last) = poll(async || self.find(kind, name).await.map_or(Ok(()), Err)).await {
            self.fail(&format!("{} {name} is still there:\n{}", kind.1, show(&last)));
        }
    }

    /// Creates the Sandboxes and waits until all are ready.
    pub async fn run_sandboxes(&self, sandboxes: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut all = Vec::new();
        for sandbox in sandboxes {
            all.push(self.create(sandbox).await);
        }
        for sandbox in &mut all {
            *sandbox = self.wait_ready(SANDBOX, sandbox.name()).await;
        }
        all
    }

    /// The Events about the object called `name`.
    pub async fn events(&self, name: &str) -> Vec<Value> {
        self.list(EVENT, "").await.into_iter().filter(|event| event["involvedObject"]["name"] == name).collect()
    }

    pub async fn wait_for_event(&self, name: &str, reason: &str) -> Value {
        let wanted = |event: &Value| event["involvedObject"]["name"] == name && event["reason"] == reason;
        self.wait_for_list(EVENT, "", |all| all.iter().any(wanted)).await.into_iter().find(wanted).unwrap()
    }

    /// Records the objects of a kind as they are now, and every version from now on.
    pub async fn record(&self, kind: Kind<'_>) -> Recorder {
        Recorder::start(self.clone(), kind.path(&self.name)).await
    }

    /// Replaces the node's rules for this namespace, such as `app:2=fail,app:3=fail:5s,app:4=crash,app:5=unready`.
    /// `app:2=ok` heals. They are in force on return.
    pub async fn images(&self, rules: &str) {
        let path = format!("/api/v1/namespaces/{}", self.name);
        self.expect("annotate", self.api.patch(&path, &json!({}).annotated(node::IMAGES, rules)).await);
        super::eventually("the node to take its rules", async || {
            let namespace = self.expect("get", self.api.get(&path).await);
            if namespace.annotation(node::IMAGES_SEEN) == Some(rules) { Ok(()) } else { Err(show(&namespace)) }
        })
        .await;
    }

    /// Runs kubectl in this namespace.
    pub async fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_with_input(args, "").await
    }

    pub async fn kubectl_with_input(&self, args: &[&str], input: &str) -> Output {
        self.kubectl.run(&[&["--namespace", &self.name], args].concat(), input).await
    }

    fn expect<T>(&self, what: &str, outcome: Result<T, ApiError>) -> T {
        outcome.unwrap_or_else(|error| self.fail(&format!("cannot {what}: {} {error}", error.code)))
    }

    /// Panics with `problem`, what the service has logged about this namespace, and the end of its log.
    pub fn fail(&self, problem: &str) -> ! {
        let mut report = format!("in namespace {}: {problem}\n", self.name);
        for log in self.service_logs.lock().unwrap().iter() {
            let text = std::fs::read_to_string(log).unwrap_or_default();
            let ours: Vec<_> = text.lines().filter(|line| line.contains(&self.name)).collect();
            let ours = ours[ours.len().saturating_sub(20)..].join("\n");
            report += &format!("--- the service on this namespace\n{ours}\n--- its log ends\n{}\n", log_tail(log, 10));
        }
        panic!("{report}")
    }
}

pub(super) fn show(object: &Value) -> String {
    object.clone().with(json!({"metadata": {"managedFields": null}})).to_string()
}
