//! Calls into a Pod, made to the stand-in runtime over real sockets.

mod exec;
mod hooks;
mod mounts;
mod setup;
mod transport;

use std::net::IpAddr;
use std::time::Duration;

use sandkeeper::api::runtime::Target;
use sandkeeper::runtime::{HookError, Options, Runtime};

const TOKEN: &str = "5f0c1a52-7d1e-4c59-9a57-0b6f3e8d2c41";
const AMPLE: Duration = Duration::from_secs(60);

fn target(ip: IpAddr) -> Target {
    Target {
        namespace: "default".into(),
        pod: "box".into(),
        pod_uid: "first-pod".into(),
        container: "main".into(),
        ip: ip.to_string(),
        token: Some(TOKEN.into()),
        expects_runtime: true,
        ..Target::default()
    }
}

fn over_tls(ip: IpAddr) -> Target {
    Target { tls_port: Some("49984".into()), ..target(ip) }
}

/// For calls that have no business with the API server.
fn try_runtime(options: Options) -> Result<Runtime, sandkeeper::runtime::Error> {
    let absent = tower::service_fn(|_| async { Err::<http::Response<kube::client::Body>, _>("no API server") });
    Runtime::new(kube::Client::new(absent, "default"), options)
}

fn runtime() -> Runtime {
    try_runtime(Options::default()).unwrap()
}

fn shell(script: &str) -> [String; 3] {
    ["sh", "-c", script].map(String::from)
}

#[track_caller]
fn failed(result: Result<(), HookError>) -> String {
    let Err(HookError::Failed(message)) = result else { panic!("expected Failed, got {result:?}") };
    message
}

#[track_caller]
fn not_reached(result: Result<(), HookError>) -> String {
    let Err(HookError::NotReached(message)) = result else { panic!("expected NotReached, got {result:?}") };
    message
}
