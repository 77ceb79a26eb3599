//! The stand-in agent runtime as the main process of a container on a real node.

#[allow(dead_code, unused_imports, reason = "only tests in the same process inspect and steer it")]
mod agent;

use std::net::IpAddr;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    // It runs any command that it is sent, so it has no default address.
    let Some(ip) = std::env::args().nth(1).and_then(|ip| ip.parse::<IpAddr>().ok()) else {
        return Err(std::io::Error::other("usage: stand-in-runtime IP"));
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind((ip, agent::PLAIN_PORT)).await?;
    tokio::spawn(agent::Agent::new("/".into(), Default::default()).serve(listener, None));
    terminate.recv().await;
    Ok(())
}
