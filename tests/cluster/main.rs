//! The real binary against a real kube-apiserver and etcd, with a module per topic.

#[path = "../support/mod.rs"]
mod support;

mod dev_command;
mod faults;
mod runtime_calls;
mod simulation;
