//! What cluster tests stand on: real control planes, the real binary, and ways to wait for it.
//!
//! ```ignore
//! let ns = shared().await;
//! ns.create(sandbox("a").labelled("app", "web")).await;
//! ns.create(op("roll", "app=web", "app:2")).await;
//! ns.wait_for_phase(OP, "roll", "Completed").await;
//! ```
//!
//! Helpers panic with what a reader needs to see; those named `try_` return the API server's error instead.
#![allow(dead_code, unused_imports, reason = "each test target uses a part of this module")]

mod audit;
mod cluster;
mod metrics;
mod namespace;
mod objects;
pub mod operations;
mod proxy;
mod recorder;
pub mod runtime;
mod service;
mod usage;
mod wait;

pub use audit::{AuditTail, Write};
pub use cluster::{Cluster, Output, crds, private_turn, shared, shared_cluster};
pub use metrics::Scrape;
pub use namespace::Namespace;
pub use objects::*;
pub use proxy::{Fault, Proxy, Rule};
pub use recorder::{Recorder, Seen};
pub use sandkeeper::dev::{Api, ApiError, User, node};
pub use serde_json::{Value, json};
pub use service::{BINARY, Serve, Service, http_get};
pub use usage::Usage;
pub use wait::{PATIENCE, eventually};
