//! etcd, kube-apiserver and, where it is found, kube-controller-manager, on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::programs::Programs;
use super::{Addresses, Api, Credentials, Process, Scratch, User};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Established before the garbage collector starts, which would otherwise take 30 s to notice them.
    pub crds: Vec<Value>,
    pub namespaces: Vec<String>,
    /// Runs the garbage collector and the namespace controller, if kube-controller-manager is found.
    pub garbage_collector: bool,
    /// Records every write in [`ControlPlane::audit_log`].
    pub audit: bool,
    /// Takes no shortcuts that would flatter a benchmark, such as an etcd that does not wait for the disk.
    pub like_production: bool,
    pub api_server_flags: Vec<String>,
}

/// Dropping it ends its processes and removes its files. It is tied to no tokio runtime.
pub struct ControlPlane {
    controller_manager: Option<Process>,
    api_server: Process,
    etcd: Process,
    api_server_command: Command,
    url: String,
    programs: Programs,
    credentials: Credentials,
    addresses: Arc<Addresses>,
    scratch: Scratch,
}

impl ControlPlane {
    pub async fn start(programs: Programs, options: &Options) -> Result<Self> {
        let (scratch, addresses) = (Scratch::new()?, Arc::new(Addresses::reserve()?));
        let folder = scratch.path();
        let credentials = Credentials::create(folder)?;
        let (etcd_port, port) = (addresses.port()?, addresses.port()?);
        let url = format!("https://127.0.0.1:{port}");

        let etcd = etcd_command(&programs.etcd, folder, etcd_port, addresses.port()?, options);
        let mut etcd = Process::spawn(&etcd, &folder.join("etcd.log"))?;
        etcd.wait_until(|| async { TcpStream::connect(("127.0.0.1", etcd_port)).await.is_ok() }).await?;

        let mut api_server_command = api_server_command(&programs.api_server, &credentials, etcd_port, port);
        if !options.like_production {
            // Spends memory to save the time that Go's collector takes.
            api_server_command.env("GOGC", "400");
        }
        if options.audit {
            api_server_command.args(audit_flags(folder)?);
        }
        api_server_command.args(&options.api_server_flags);
        let api_server = Process::spawn(&api_server_command, &folder.join("kube-apiserver.log"))?;

        let mut plane = Self {
            controller_manager: None,
            api_server,
            etcd,
            api_server_command,
            url,
            programs,
            credentials,
            addresses,
            scratch,
        };
        for user in [User::Admin, User::Service, User::Node, User::ControllerManager] {
            plane.credentials.write_kubeconfig(&plane.kubeconfig(user), &plane.url, plane.credentials.token(user))?;
        }
        let api = plane.wait_for_api_server().await?;
        plane.install(&api, options).await?;
        if options.garbage_collector {
            plane.start_controller_manager()?;
        }
        Ok(plane)
    }

    async fn wait_for_api_server(&mut self) -> Result<Api> {
        let api = self.api(User::Admin).await?;
        let answers = async |path| api.send(Method::GET, path, "text/plain", None).await.is_ok();
        self.api_server
            .wait_until(|| async { answers("/readyz").await && answers("/api/v1/namespaces/default").await })
            .await?;
        Ok(api)
    }

    async fn install(&mut self, api: &Api, options: &Options) -> Result<()> {
        for crd in &options.crds {
            api.post(CRDS, crd).await.with_context(|| format!("cannot create CRD {}", crd["metadata"]["name"]))?;
        }
        for name in &options.namespaces {
            let namespace = json!({"metadata": {"name": name}});
            api.post("/api/v1/namespaces", &namespace).await.with_context(|| format!("cannot create {name}"))?;
        }
        for spec in options.crds.iter().map(|crd| &crd["spec"]) {
            let [group, version, plural] = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]]
                .map(|part| part.as_str().unwrap_or_default());
            let path = format!("/apis/{group}/{version}/{plural}");
            self.api_server.wait_until(|| async { api.get(&path).await.is_ok() }).await?;
        }
        Ok(())
    }

    fn start_controller_manager(&mut self) -> Result<()> {
        let Some(program) = &self.programs.controller_manager else { return Ok(()) };
        let mut command = Command::new(program);
        command.arg("--kubeconfig").arg(self.kubeconfig(User::ControllerManager)).args([
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        self.controller_manager = Some(Process::spawn(&command, &self.folder().join("kube-controller-manager.log"))?);
        Ok(())
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Kills the API server if it runs, and starts it on the same port.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        self.api_server = Process::spawn(&self.api_server_command, self.api_server.log())?;
        self.wait_for_api_server().await.map(drop)
    }

    /// An error if one of the programs has ended.
    pub fn check_running(&mut self) -> Result<()> {
        let all = [&mut self.etcd, &mut self.api_server].into_iter().chain(&mut self.controller_manager);
        all.into_iter().try_for_each(Process::check_running)
    }

    /// A client for the calling runtime.
    pub async fn api(&self, user: User) -> Result<Api> {
        Api::connect(&self.kubeconfig(user)).await
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.folder().join(match user {
            User::Admin => "kubeconfig".to_owned(),
            _ => format!("{}.kubeconfig", user.name().trim_start_matches("system:")),
        })
    }

    /// One JSON line for each write, with [`Options::audit`].
    pub fn audit_log(&self) -> PathBuf {
        self.folder().join(AUDIT_LOG)
    }

    /// Holds the logs, and anything else that should go with the control plane.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn addresses(&self) -> &Arc<Addresses> {
        &self.addresses
    }

    /// The process IDs of etcd and the API server.
    pub fn process_ids(&self) -> [u32; 2] {
        [self.etcd.id(), self.api_server.id()]
    }
}

fn etcd_command(program: &Path, folder: &Path, port: u16, peer_port: u16, options: &Options) -> Command {
    let mut command = Command::new(program);
    command.arg("--data-dir").arg(folder.join("etcd")).args([
        format!("--listen-client-urls=http://127.0.0.1:{port}"),
        format!("--advertise-client-urls=http://127.0.0.1:{port}"),
        format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
        format!("--unsafe-no-fsync={}", !options.like_production),
    ]);
    // A lone member still waits out an election before it serves.
    command.args(["--heartbeat-interval=50", "--election-timeout=250"]);
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

fn api_server_command(program: &Path, credentials: &Credentials, etcd_port: u16, port: u16) -> Command {
    let mut command = Command::new(program);
    for (flag, file) in [
        ("--tls-cert-file", &credentials.certificate),
        ("--tls-private-key-file", &credentials.key),
        ("--token-auth-file", &credentials.token_file),
        ("--service-account-key-file", &credentials.certificate),
        ("--service-account-signing-key-file", &credentials.key),
    ] {
        command.arg(flag).arg(file);
    }
    command.args([format!("--etcd-servers=http://127.0.0.1:{etcd_port}"), format!("--secure-port={port}")]).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        // Each of these waits for a controller that does not run here.
        "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition",
    ]);
    command
}

const AUDIT_LOG: &str = "audit.jsonl";

fn audit_flags(folder: &Path) -> Result<[String; 3]> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    });
    let file = folder.join("audit-policy.json");
    fs::write(&file, policy.to_string())?;
    Ok([
        format!("--audit-policy-file={}", file.display()),
        format!("--audit-log-path={}", folder.join(AUDIT_LOG).display()),
        "--audit-log-maxsize=4096".to_owned(),
    ])
}
