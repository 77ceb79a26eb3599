//! Control planes with their node and service: one that tests share, and private ones.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use sandkeeper::dev::node::{Binding, Node};
use sandkeeper::dev::programs::{self, Programs};
use sandkeeper::dev::{Api, ControlPlane, Options, User};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::{Namespace, Proxy, Serve, Service, Write, yaml};

/// Where the service keeps its Secret and Lease.
const SERVICE_NAMESPACE: &str = "sandbox-system";

/// Each test's runtime ends with the test, so whatever must outlive one, or go on while it blocks, runs here.
static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An API server's start takes a core for seconds, which other tests' timers would feel.
static PRIVATE_CLUSTERS: Semaphore = Semaphore::const_new(3);

async fn in_background<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    BACKGROUND.spawn(work).await.unwrap_or_else(|error| panic!("{error}"))
}

/// Held for as long as a test runs a control plane of its own.
pub async fn private_turn() -> SemaphorePermit<'static> {
    PRIVATE_CLUSTERS.acquire().await.unwrap()
}

/// A new namespace in the shared cluster.
pub async fn shared() -> Namespace {
    shared_cluster().await.namespace().await
}

/// Has webhooks, default flags, the garbage collector and the audit log.
pub async fn shared_cluster() -> &'static Cluster {
    static SHARED: OnceCell<Cluster> = OnceCell::const_new();
    SHARED.get_or_init(|| Cluster::builder().garbage_collector().audit().launch(None)).await
}

/// Ours, or those in the folder that `SANDKEEPER_TEST_CRDS` names.
pub fn crds() -> Vec<Value> {
    let folder = std::env::var_os("SANDKEEPER_TEST_CRDS").unwrap_or_else(|| "manifests/crds".into());
    let files = std::fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read CRDs in {folder:?}: {error}"));
    let all = files.map(|file| yaml(&std::fs::read_to_string(file.unwrap().path()).unwrap()));
    all.filter(|object| object["kind"] == "CustomResourceDefinition").collect()
}

#[must_use]
pub struct Builder {
    options: Options,
    serve: Serve,
    replicas: usize,
    node: bool,
    proxy: bool,
}

impl Builder {
    pub fn flag(self, flag: &str) -> Self {
        Self { serve: self.serve.flag(flag), ..self }
    }

    pub fn env(self, key: &str, value: &str) -> Self {
        Self { serve: self.serve.env(key, value), ..self }
    }

    pub fn no_webhooks(self) -> Self {
        Self { serve: self.serve.no_webhooks(), ..self }
    }

    pub fn program(self, program: &std::path::Path) -> Self {
        Self { serve: self.serve.program(program), ..self }
    }

    /// With leader election.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self.flag("--leader-elect") }
    }

    /// Until [`Cluster::serve`].
    pub fn no_service(self) -> Self {
        Self { replicas: 0, ..self }
    }

    /// Until [`Cluster::start_node`].
    pub fn no_node(self) -> Self {
        Self { node: false, ..self }
    }

    /// Puts [`Cluster::proxy`] between the service and the API server.
    pub fn proxy(self) -> Self {
        Self { proxy: true, ..self }
    }

    pub fn audit(mut self) -> Self {
        self.options.audit = true;
        self
    }

    pub fn garbage_collector(mut self) -> Self {
        self.options.garbage_collector = true;
        self
    }

    pub fn crds(mut self, crds: Vec<Value>) -> Self {
        self.options.crds = crds;
        self
    }

    pub fn api_server_flag(mut self, flag: &str) -> Self {
        self.options.api_server_flags.push(flag.to_owned());
        self
    }

    /// Waits its turn, so a test must not hold two private clusters at once.
    pub async fn start(self) -> Cluster {
        self.launch(Some(private_turn().await)).await
    }

    async fn launch(self, turn: Option<SemaphorePermit<'static>>) -> Cluster {
        let mut found = Programs::find().unwrap_or_else(|error| panic!("{error:#}"));
        if self.options.garbage_collector {
            found.controller_manager = Some(programs::find("kube-controller-manager", programs::KUBERNETES).unwrap());
        }
        let plane = ControlPlane::start(found, &self.options).await.unwrap_or_else(|error| panic!("{error:#}"));
        let (proxy, plane) = match self.proxy {
            true => in_background(async move { (Some(Proxy::start(&plane).await), plane) }).await,
            false => (None, plane),
        };
        let mut cluster = Cluster {
            services: Vec::new(),
            node: None,
            proxy,
            plane,
            serve: self.serve,
            service_logs: Arc::default(),
            _turn: turn,
        };
        if self.node {
            cluster.start_node().await;
        }
        cluster.services = (0..self.replicas).map(|_| cluster.spawn_service(&cluster.serve)).collect();
        for service in &mut cluster.services {
            service.wait_ready().await;
        }
        cluster
    }
}

/// Dropping it ends everything in it.
pub struct Cluster {
    pub services: Vec<Service>,
    node: Option<Node>,
    proxy: Option<Proxy>,
    pub plane: ControlPlane,
    serve: Serve,
    service_logs: Arc<Mutex<Vec<PathBuf>>>,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Cluster {
    /// A private cluster: by default one service with webhooks, and the node. It costs seconds; prefer [`shared`].
    pub fn builder() -> Builder {
        let options = Options { crds: crds(), namespaces: vec![SERVICE_NAMESPACE.to_owned()], ..Options::default() };
        Builder { options, serve: Serve::default(), replicas: 1, node: true, proxy: false }
    }

    /// A new namespace.
    pub async fn namespace(&self) -> Namespace {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let namespace = self.existing_namespace(&format!("test-{:04}", MADE.fetch_add(1, Ordering::Relaxed))).await;
        namespace.api.post("/api/v1/namespaces", &json!({"metadata": {"name": namespace.name}})).await.unwrap();
        namespace
    }

    pub async fn existing_namespace(&self, name: &str) -> Namespace {
        let kubectl = self.plane.programs().kubectl.clone();
        Namespace::new(name, self.api().await, self.kubeconfig(), kubectl, self.service_logs.clone())
    }

    /// The administrator's.
    pub async fn api(&self) -> Api {
        self.plane.api(User::Admin).await.unwrap()
    }

    /// The administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig(User::Admin)
    }

    /// A kubeconfig for an existing service account, with only the rights that RBAC gives it.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let reply: Value = self.api().await.post(&path, &json!({"spec": {}})).await.unwrap().json().unwrap();
        let (file, token) = (self.plane.folder().join(format!("{namespace}.{name}")), &reply["status"]["token"]);
        self.plane.credentials().write_kubeconfig(&file, self.plane.url(), token.as_str().unwrap()).unwrap();
        file
    }

    /// The first replica.
    pub fn service(&mut self) -> &mut Service {
        &mut self.services[0]
    }

    /// Adds a replica with the builder's flags, and waits until it is ready.
    pub async fn serve(&mut self) -> &mut Service {
        let mut service = self.spawn_service(&self.serve);
        service.wait_ready().await;
        self.services.push_mut(service)
    }

    /// Starts a service that the caller owns, and does not wait for it.
    pub fn spawn_service(&self, serve: &Serve) -> Service {
        let mut logs = self.service_logs.lock().unwrap();
        let log = self.plane.folder().join(format!("service-{}.log", logs.len()));
        logs.push(log.clone());
        let kubeconfig = self.proxy.as_ref().map_or_else(|| self.plane.kubeconfig(User::Service), Proxy::kubeconfig);
        Service::spawn(serve, &kubeconfig, self.plane.addresses(), &log)
    }

    pub async fn start_node(&mut self) {
        let (kubeconfig, addresses) = (self.plane.kubeconfig(User::Node), self.plane.addresses().clone());
        let start = async move { Node::start(Api::connect(&kubeconfig).await?, addresses, Binding::Bind).await };
        self.node = Some(in_background(start).await.unwrap());
    }

    pub fn stop_node(&mut self) {
        self.node = None;
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("this cluster was built without a proxy")
    }

    /// Every write so far, by anyone.
    pub fn writes(&self) -> Vec<Write> {
        Write::read_all(&self.plane.audit_log())
    }

    /// Runs the program under test as the administrator.
    pub async fn sandkeeper(&self, args: &[&str], input: &str) -> Output {
        Output::of(tokio::process::Command::new(super::BINARY).args(args).env("KUBECONFIG", self.kubeconfig()), input)
            .await
    }
}

#[derive(Clone)]
pub(super) struct Kubectl {
    pub program: PathBuf,
    pub kubeconfig: PathBuf,
}

impl Kubectl {
    pub async fn run(&self, args: &[&str], input: &str) -> Output {
        let mut command = tokio::process::Command::new(&self.program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"));
        Output::of(command.args(args), input).await
    }
}

/// What a program that has ended left behind.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(command: &mut tokio::process::Command, input: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A program may end without reading its input.
        let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
        let ((), ended) = tokio::join!(feed, tokio::time::timeout(super::PATIENCE * 4, child.wait_with_output()));
        let ended = ended.unwrap_or_else(|_| panic!("{command:?} does not end")).unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: ended.status.code(), stdout: text(&ended.stdout), stderr: text(&ended.stderr) }
    }

    /// Its standard output, after checking that it exited 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }
}
