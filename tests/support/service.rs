//! One `sandkeeper serve` process.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use rustix::process::Signal;
use sandkeeper::dev::{Addresses, Process};

use super::{Scrape, eventually};

pub const BINARY: &str = env!("CARGO_BIN_EXE_sandkeeper");

/// How to run the service. A flag given here replaces the harness's own of that name.
#[derive(Clone, Debug, Default)]
pub struct Serve {
    program: Option<PathBuf>,
    flags: Vec<String>,
    env: Vec<(String, String)>,
}

impl Serve {
    /// Such as `--ops-recovery-window=2s`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.env.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn no_webhooks(self) -> Self {
        self.env("ENABLE_WEBHOOKS", "false")
    }

    pub fn program(self, program: &Path) -> Self {
        Self { program: Some(program.to_owned()), ..self }
    }
}

/// Dropping it kills the process.
pub struct Service {
    pub process: Process,
    pub webhook_port: u16,
    pub probe_port: u16,
    pub metrics_port: u16,
    command: Command,
}

impl Service {
    pub fn spawn(serve: &Serve, kubeconfig: &Path, addresses: &Addresses, log: &Path) -> Self {
        let [webhook_port, probe_port, metrics_port] = [(); 3].map(|()| addresses.port().unwrap());
        let defaults = [
            format!("--webhook-bind-address=127.0.0.1:{webhook_port}"),
            format!("--webhook-url=https://127.0.0.1:{webhook_port}"),
            format!("--health-probe-bind-address=127.0.0.1:{probe_port}"),
            format!("--metrics-bind-address=127.0.0.1:{metrics_port}"),
            "--metrics-secure=false".to_owned(),
        ];
        let replaced = |ours: &String| serve.flags.iter().any(|flag| flag.split('=').next() == ours.split('=').next());
        let mut command = Command::new(serve.program.as_deref().unwrap_or(Path::new(BINARY)));
        command.arg("serve").args(defaults.iter().filter(|flag| !replaced(flag))).args(&serve.flags);
        command.env("KUBECONFIG", kubeconfig).envs(serve.env.iter().cloned());
        Self { process: Process::spawn(&command, log).unwrap(), webhook_port, probe_port, metrics_port, command }
    }

    pub async fn wait_ready(&mut self) {
        let port = self.probe_port;
        let ready = || async move { matches!(http_get(port, "/readyz").await, Ok((200, _))) };
        self.process.wait_until(ready).await.unwrap_or_else(|error| panic!("{error}"));
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        eventually("the service to exit", async || self.process.exit_status().ok_or_else(|| self.log())).await
    }

    /// Kills it if it runs, and starts it on the same ports without waiting.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = Process::spawn(&self.command, self.process.log()).unwrap();
    }

    /// Kills it if it runs, starts it on the same ports, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.respawn();
        self.wait_ready().await;
    }

    /// All that it has written, across restarts.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.process.log()).unwrap()
    }

    /// The first line of the log that has all of `parts`.
    pub async fn wait_for_log(&self, parts: &[&str]) -> String {
        eventually(&format!("{parts:?} in the log"), async || {
            let log = self.log();
            log.lines().find(|line| parts.iter().all(|part| line.contains(part))).map(str::to_owned).ok_or(log)
        })
        .await
    }

    pub async fn metrics(&self) -> Scrape {
        let (code, text) = http_get(self.metrics_port, "/metrics").await.unwrap();
        assert_eq!(code, 200, "{text}");
        Scrape(text)
    }
}

/// Status and body of a plain HTTP request to loopback.
pub async fn http_get(port: u16, path: &str) -> anyhow::Result<(u16, String)> {
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let (head, body) = client.get(format!("http://127.0.0.1:{port}{path}").parse()?).await?.into_parts();
    Ok((head.status.as_u16(), String::from_utf8(body.collect().await?.to_bytes().into())?))
}
