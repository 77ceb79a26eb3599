//! Ports and Pod IPs that no other control plane on this machine hands out.
//!
//! Asking the kernel for a free port and passing it to a child is a race. Instead, whoever listens on the first port
//! of a block owns the rest of it, and the network `127.BLOCK.0.0/16`. The kernel frees the block when its owner dies.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};

/// The blocks end below 32768, where the kernel starts to pick ports for outgoing connections.
const FIRST_PORT: u16 = 20_000;
const BLOCK_SIZE: u16 = 48;

#[derive(Debug)]
pub struct Addresses {
    block: u8,
    _claim: TcpListener,
    ports_given: AtomicU32,
    ips_given: AtomicU32,
}

impl Addresses {
    pub fn reserve() -> Result<Self> {
        // The low networks are left to the machine's own services.
        let mut blocks: Vec<u8> = (16..=250).collect();
        fastrand::shuffle(&mut blocks);
        blocks
            .into_iter()
            .find_map(|block| {
                let claim = TcpListener::bind((Ipv4Addr::LOCALHOST, first_port(block))).ok()?;
                Some(Self { block, _claim: claim, ports_given: AtomicU32::new(0), ips_given: AtomicU32::new(0) })
            })
            .context("cannot listen on 127.0.0.1 anywhere between ports 20000 and 32000")
    }

    /// The block's next port on which nothing listens.
    pub fn port(&self) -> Result<u16> {
        let usable = u32::from(BLOCK_SIZE - 1);
        (0..usable)
            .map(|_| first_port(self.block) + 1 + (self.ports_given.fetch_add(1, Ordering::Relaxed) % usable) as u16)
            // A trial bind would leak into any child being forked at that moment, and hold the port.
            .find(|&port| {
                TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), Duration::from_secs(1)).is_err()
            })
            .with_context(|| format!("all {usable} ports after {} are in use", first_port(self.block)))
    }

    /// The network's next address. They repeat after 65,024.
    pub fn pod_ip(&self) -> Ipv4Addr {
        let n = self.ips_given.fetch_add(1, Ordering::Relaxed);
        Ipv4Addr::new(127, self.block, (n / 254) as u8, (n % 254) as u8 + 1)
    }
}

fn first_port(block: u8) -> u16 {
    FIRST_PORT + u16::from(block) * BLOCK_SIZE
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn reservations_share_no_port_and_no_pod_ip() {
        let all: Vec<_> = (0..20).map(|_| Addresses::reserve().unwrap()).collect();
        let ports: HashSet<_> = all.iter().flat_map(|a| (0..5).map(|_| a.port().unwrap())).collect();
        let ips: HashSet<_> = all.iter().flat_map(|a| (0..600).map(|_| a.pod_ip())).collect();
        assert_eq!((ports.len(), ips.len()), (100, 12_000));
    }
}
