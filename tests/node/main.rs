//! The real binary against a real kubelet and containerd. Start these with `tests/node/run`.

#[path = "../support/mod.rs"]
mod support;

mod harness;

mod claims;
mod hook_transports;
mod installation;
mod lifecycle;
mod promtool;
mod start;
mod upgrades;
