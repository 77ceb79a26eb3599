//! `sandkeeper dev`: a local cluster with the service running in it.

use std::env;
use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::signal::unix::{self, SignalKind};

use crate::dev::node::{self, Binding, Node};
use crate::dev::programs::Programs;
use crate::dev::{ControlPlane, Options, Process, Reaper, User};

const NAMESPACE: &str = "sandbox-system";

#[derive(clap::Args)]
pub struct Args {
    /// Pass a flag to `serve`, as in --serve=--ops-recovery-window=10s
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    serve: Vec<OsString>,

    /// Run this with KUBECONFIG, METRICS_URL, kubectl and sandkeeper set up, and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let programs = Programs::find()?;
    super::block_on(async {
        let mut signals = Signals::listen()?;
        let mut cluster = tokio::select! {
            cluster = Cluster::start(programs, &args.serve) => cluster?,
            signal = signals.next() => return Ok(killed_by(signal.as_raw())),
        };
        let Some((program, arguments)) = args.command.split_first() else {
            super::screen::print(&cluster.welcome())?;
            return tokio::select! {
                error = cluster.failure() => Err(error),
                _ = signals.next() => Ok(ExitCode::SUCCESS),
            };
        };
        eprintln!("Ready. The node is simulated: Pods report as running, but no container runs.");
        cluster.run(program, arguments, &mut signals).await
    })
}

struct Cluster {
    service: Process,
    _node: Node,
    plane: ControlPlane,
    metrics_url: String,
}

impl Cluster {
    async fn start(programs: Programs, serve_flags: &[OsString]) -> Result<Self> {
        eprintln!("Starting etcd, kube-apiserver, a simulated node and sandkeeper ...");
        if programs.controller_manager.is_none() {
            eprintln!("kube-controller-manager was not found, so what a deleted object owned will stay.");
        }
        let options = Options {
            crds: crate::api::crd::all().iter().map(|crd| serde_json::json!(crd)).collect(),
            namespaces: vec![NAMESPACE.to_owned()],
            garbage_collector: true,
            ..Options::default()
        };
        let plane = ControlPlane::start(programs, &options).await?;
        let addresses = plane.addresses();
        let node = Node::start(plane.api(User::Node).await?, addresses.clone(), Binding::Bind).await?;

        let (this_program, bin) =
            (env::current_exe().context("cannot find this program's file")?, plane.folder().join("bin"));
        std::fs::create_dir(&bin)?;
        for (name, target) in [
            ("kubectl", &plane.programs().kubectl),
            ("sandkeeper", &this_program),
            (super::PLUGIN, &this_program),
            (super::PLUGIN_COMPLETION, &this_program),
        ] {
            std::os::unix::fs::symlink(target, bin.join(name))?;
        }

        let (webhook, probes, metrics) = (addresses.port()?, addresses.port()?, addresses.port()?);
        let mut serve = Command::new(&this_program);
        serve.env("KUBECONFIG", plane.kubeconfig(User::Service)).env("POD_NAMESPACE", NAMESPACE).arg("serve").args([
            format!("--webhook-bind-address=127.0.0.1:{webhook}"),
            format!("--webhook-url=https://127.0.0.1:{webhook}"),
            format!("--health-probe-bind-address=127.0.0.1:{probes}"),
            format!("--metrics-bind-address=127.0.0.1:{metrics}"),
            "--metrics-secure=false".to_owned(),
        ]);
        let mut service = Process::spawn(serve.args(serve_flags), &plane.folder().join("sandkeeper.log"))?;
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let readyz: http::Uri = format!("http://127.0.0.1:{probes}/readyz").parse()?;
        service
            .wait_until(|| async { client.get(readyz.clone()).await.is_ok_and(|reply| reply.status().is_success()) })
            .await?;
        Ok(Self { service, _node: node, plane, metrics_url: format!("http://127.0.0.1:{metrics}/metrics") })
    }

    fn welcome(&self) -> String {
        format!(
            "\nReady. In another terminal:\n\n  \
             export KUBECONFIG='{kubeconfig}' PATH='{folder}/bin':\"$PATH\"\n  \
             kubectl create -f examples/sandboxes.yaml\n  \
             sandkeeper plan -f examples/upgrade-python.yaml\n  \
             kubectl create -f examples/upgrade-python.yaml\n  \
             sandkeeper status\n\n\
             The node is simulated: Pods report as running, but no container runs and hooks cannot be reached.\n\
             To fail an image for 30 s (leave out `:30s` for good; `=ok` heals it):\n\n  \
             kubectl annotate namespace default --overwrite {images}=python:3.13=fail:30s\n\n\
             Metrics: {metrics}\n\
             Log:     {log}\n\
             Ctrl-C stops the cluster and deletes everything in it.\n",
            kubeconfig = self.plane.kubeconfig(User::Admin).display(),
            folder = self.plane.folder().display(),
            images = node::IMAGES,
            metrics = self.metrics_url,
            log = self.service.log().display(),
        )
    }

    /// Returns when a part of the cluster has ended.
    async fn failure(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.plane.check_running().and_then(|()| self.service.check_running()) {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn run(&mut self, program: &OsString, arguments: &[OsString], signals: &mut Signals) -> Result<ExitCode> {
        let (folder, inherited) = (self.plane.folder(), env::var_os("PATH").unwrap_or_default());
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", self.plane.kubeconfig(User::Admin))
            .env("KUBECACHEDIR", folder.join("kubectl-cache"))
            .env("METRICS_URL", &self.metrics_url)
            .env("PATH", env::join_paths([folder.join("bin")].into_iter().chain(env::split_paths(&inherited)))?);
        // A group of its own lets us end all that the command starts, but only the foreground group can read a terminal.
        let grouped = !std::io::stdin().is_terminal();
        if grouped {
            command.process_group(0);
        }
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                eprintln!("error: cannot run {}: {error}", Path::new(program).display());
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let id = child.id().and_then(|id| i32::try_from(id).ok()).context("the command has no process ID")?;
        let pid = Pid::from_raw(id).context("the command has no process ID")?;
        let send = |signal| if grouped { kill_process_group(pid, signal).ok() } else { kill_process(pid, signal).ok() };
        let _reaper = Reaper::of_process(if grouped { -id } else { id }.into())?;

        let outcome = loop {
            tokio::select! {
                status = child.wait() => break status.context("cannot wait for the command"),
                error = self.failure() => break Err(error),
                signal = signals.next() => drop(send(signal)),
            }
        };
        if grouped || outcome.is_err() {
            send(Signal::KILL);
        }
        let status = outcome?;
        Ok(status
            .code()
            .map_or_else(|| killed_by(status.signal().unwrap_or_default()), |code| ExitCode::from(code as u8)))
    }
}

/// The status that a shell reports.
fn killed_by(signal: i32) -> ExitCode {
    ExitCode::from((128 + signal) as u8)
}

struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
    }
}
