//! A stand-in for the agent runtime. It runs real processes, holds a token, takes files and mounts, records its calls
//! and misbehaves on request. The reference tests hold its replies equal to the real runtime's.
//!
//! In a test's own process its commands run on this machine, in a temporary folder: give them relative paths.

mod agent;
mod authority;
mod follow;

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Deref;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::agent::{Agent, Call, Fault, PLAIN_PORT, State, frame};
pub use self::authority::Authority;
pub use self::follow::Runtimes;

pub const TLS_PORT: u16 = 49984;

/// One runtime on one loopback address. It stops when dropped.
pub struct StandIn {
    pub ip: IpAddr,
    agent: Arc<Agent>,
    stop: CancellationToken,
    listeners: TaskTracker,
    _root: TempDir,
}

/// A loopback address that no simulated Pod has, and no other test but for one chance in 65,000.
pub fn spare_ip() -> IpAddr {
    Ipv4Addr::new(127, 255, fastrand::u8(..), fastrand::u8(1..255)).into()
}

impl StandIn {
    /// On an address of its own. With an authority it listens for TLS too.
    pub async fn start(tls: Option<&Authority>) -> Self {
        for _ in 0..10 {
            if let Ok(stand_in) = Self::start_at(spare_ip(), tls, |_| ()).await {
                return stand_in;
            }
        }
        panic!("cannot listen on port {PLAIN_PORT} of any loopback address");
    }

    async fn start_at(ip: IpAddr, tls: Option<&Authority>, prepare: impl FnOnce(&mut State)) -> std::io::Result<Self> {
        assert!(ip.is_loopback(), "a stand-in runs any command, so it must stay on loopback, not on {ip}");
        let (root, stop) = (TempDir::new()?, CancellationToken::new());
        let agent = Agent::new(root.path().into(), stop.clone());
        prepare(&mut agent.state());
        let this = Self { ip, agent, stop, listeners: TaskTracker::new(), _root: root };
        for (port, tls) in [(PLAIN_PORT, None)].into_iter().chain(tls.map(|tls| (TLS_PORT, Some(tls.acceptor.clone()))))
        {
            this.listeners.spawn(this.agent.clone().serve(TcpListener::bind((ip, port)).await?, tls));
        }
        this.listeners.close();
        Ok(this)
    }

    /// Connections are refused from now on. Its records and files stay.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.listeners.wait().await;
    }
}

impl Deref for StandIn {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
