//! The real binary against a real kube-apiserver and etcd, with a module per topic.

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod claims;
mod commands;
mod dev_command;
mod faults;
mod lifecycle;
mod operations;
mod pools;
mod runtime_calls;
mod simulation;
mod upgrades;
