//! A fresh control plane for each scenario, and the controller under test.

use std::process::Command;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use sandkeeper::dev::node::{Binding, Node};
use sandkeeper::dev::programs::Programs;
use sandkeeper::dev::{ControlPlane, Options, Process};

use crate::Args;
use crate::support::*;
use crate::template::template;

pub const NAMESPACE: &str = "bench";
pub const POOL: &str = "pool";
/// Requests in flight at once, each on its own connection.
pub const CONNECTIONS: usize = 16;
/// For one step of a scenario, with any controller.
pub const LIMIT: Duration = Duration::from_secs(1800);

const SANDKEEPER: &str = "\"$SANDKEEPER\" serve --webhook-bind-address=127.0.0.1:$WEBHOOK_PORT \
    --webhook-url=https://127.0.0.1:$WEBHOOK_PORT --health-probe-bind-address=127.0.0.1:$PROBE_PORT \
    --metrics-bind-address=127.0.0.1:$METRICS_PORT --metrics-secure=false";

pub struct Rig {
    controller: Option<Process>,
    _node: Node,
    pub plane: ControlPlane,
    pub api: Api,
    command: Command,
    probe_port: u16,
    pub metrics_port: u16,
}

impl Rig {
    pub async fn start(args: &Args) -> Self {
        let mut rig = Self::without_controller(args).await;
        rig.restart_controller();
        rig.wait_ready().await;
        rig
    }

    pub async fn without_controller(args: &Args) -> Self {
        let namespaces = ["sandbox-system", NAMESPACE].map(str::to_owned).into();
        let options = Options {
            crds: crds(),
            namespaces,
            garbage_collector: true,
            audit: true,
            like_production: true,
            ..Options::default()
        };
        let plane = ControlPlane::start(Programs::find().unwrap(), &options).await.unwrap();
        // Scheduling is no part of what is measured, and its writes would share the same cores.
        let node = Node::start(plane.api(User::Node).await.unwrap(), plane.addresses().clone(), Binding::Skip);
        let [webhook_port, probe_port, metrics_port] = [(); 3].map(|()| plane.addresses().port().unwrap());
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("exec env {}", args.controller.as_deref().unwrap_or(SANDKEEPER)));
        command.env("SANDKEEPER", BINARY).env("KUBECONFIG", plane.kubeconfig(User::Service));
        for (name, port) in [("WEBHOOK_PORT", webhook_port), ("PROBE_PORT", probe_port), ("METRICS_PORT", metrics_port)]
        {
            command.env(name, port.to_string());
        }
        for file in &args.apply {
            let mut kubectl = tokio::process::Command::new(&plane.programs().kubectl);
            kubectl.env("KUBECONFIG", plane.kubeconfig(User::Admin)).args(["apply", "--server-side", "-f"]).arg(file);
            Output::of(&mut kubectl, "").await.success();
        }
        let api = plane.api(User::Admin).await.unwrap();
        let rig = Self { controller: None, _node: node.await.unwrap(), api, plane, command, probe_port, metrics_port };
        rig.wait_idle().await;
        rig
    }

    /// Kills the controller if it runs, and starts it without waiting.
    pub fn restart_controller(&mut self) {
        self.controller = None;
        self.controller = Some(Process::spawn(&self.command, &self.plane.folder().join("controller.log")).unwrap());
    }

    pub async fn wait_ready(&mut self) {
        let port = self.probe_port;
        let ready = || async move { matches!(http_get(port, "/readyz").await, Ok((200, _))) };
        self.controller.as_mut().unwrap().wait_until(ready).await.unwrap_or_else(|error| panic!("{error}"));
    }

    /// Waits, for 20 s at most, until the control plane uses under a tenth of a core.
    pub async fn wait_idle(&self) {
        for _ in 0..20 {
            let before = self.control_plane_cpu();
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.control_plane_cpu() - before < 10.0 {
                return;
            }
        }
    }

    pub fn usage(&self) -> Usage {
        Usage::of(self.controller.as_ref().unwrap().id())
    }

    /// The API server's and etcd's.
    pub fn control_plane_cpu(&self) -> f64 {
        self.plane.process_ids().map(|pid| Usage::of(pid).cpu).iter().sum()
    }

    pub fn audit(&self) -> AuditTail {
        AuditTail::from_now(&self.plane.audit_log())
    }

    /// Waits until the controller has stopped writing.
    pub async fn wait_quiet(&self) {
        self.audit().until_quiet(Duration::from_secs(2), LIMIT).await;
    }

    pub async fn create(&self, object: &Value) {
        self.api.post(&Kind::of(object).path(NAMESPACE), object).await.unwrap();
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        stream::iter(objects)
            .for_each_concurrent(CONNECTIONS, |object| async move { self.create(&object).await })
            .await;
    }

    /// Returns when the watch shows `count` objects of a kind that have each, at some time, been `done`.
    pub async fn wait_until(&self, kind: Kind<'_>, count: usize, done: impl Fn(&Value) -> bool) {
        let (mut follower, mut seen) = (self.api.follow(&kind.path(NAMESPACE)), std::collections::HashSet::new());
        let watch = async {
            while seen.len() < count {
                if let sandkeeper::dev::Change::Applied(object) = follower.next().await
                    && done(&object)
                {
                    seen.insert(object.uid().to_owned());
                }
            }
        };
        tokio::time::timeout(LIMIT, watch).await.unwrap_or_else(|_| panic!("gave up on {}", kind.plural()));
    }

    /// Returns how long it took for all of a new pool to be available.
    pub async fn fill_pool(&self, size: usize) -> Duration {
        let started = Instant::now();
        self.create(&set(POOL, size).with_spec(json!({"template": template()}))).await;
        self.wait_full(size).await;
        let took = started.elapsed();
        self.wait_quiet().await;
        took
    }

    pub async fn wait_full(&self, size: usize) {
        self.wait_until(SET, 1, |set| set["status"]["availableReplicas"] == size).await;
    }
}

/// Sandboxes `own-0` and so on, labelled `app=interpreter`.
pub fn sandboxes(count: usize) -> impl Iterator<Item = Value> {
    (0..count)
        .map(|n| sandbox(&format!("own-{n}")).labelled("app", "interpreter").with_spec(json!({"template": template()})))
}
