//! The inside of the `sandkeeper` program. Nothing here is a stable interface.
//!
//! ```text
//! watch -> fleet -> plan -> controller -> API server      review -> server -> admission -> verdict
//! ```
#![doc(hidden)]

pub mod cli;
pub mod dev;
pub mod kubernetes;
pub mod metrics;
pub mod plan;
