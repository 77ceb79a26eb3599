//! The inside of the `sandkeeper` program. Nothing here is a stable interface.
//!
//! ```text
//! watch -> fleet -> plan -> controller -> API server      review -> server -> admission -> verdict
//! ```
#![doc(hidden)]

pub mod admission;
pub mod api;
pub mod cli;
pub mod client;
pub mod controller;
pub mod dev;
pub mod fleet;
pub mod kubernetes;
pub mod metrics;
pub mod plan;
pub mod runtime;
pub mod server;
