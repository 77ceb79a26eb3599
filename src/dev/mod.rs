//! A real control plane on loopback and a simulated node, for `sandkeeper dev`, tests and benchmarks.
//!
//! Nothing here needs root or a container runtime, and nothing outlives the process that started it.

mod addresses;
mod api;
mod control_plane;
mod credentials;
pub mod node;
mod process;
pub mod programs;

pub use addresses::Addresses;
pub use api::{Api, ApiError, Change, Follower, Reply};
pub use control_plane::{ControlPlane, Options};
pub use credentials::{Credentials, User};
pub use process::{Process, Reaper, Scratch, log_tail};
