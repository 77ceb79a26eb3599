//! The five kinds of `agents.kruise.io/v1alpha1`, and everything that we store on them.
//!
//! The types hold only what we read. They are never sent back whole: a write is the difference between two of them
//! ([`Object::patch_to`]), so fields that they lack pass through.

#[macro_use]
mod macros;

mod claim;
mod condition;
pub mod crd;
mod json;
pub mod keys;
mod meta;
mod object;
mod op;
mod revision;
pub mod runtime;
mod sandbox;
mod set;
mod state;
mod template;
mod time;
pub mod upgrade;

pub use claim::*;
pub use condition::*;
pub use json::{RawJson, drop_nulls, merge_diff};
pub use meta::*;
pub use object::*;
pub use op::*;
pub use revision::{PoolContent, Revision, digest};
pub use sandbox::*;
pub use set::*;
pub use state::SandboxState;
pub use template::*;
pub use time::Time;

pub const GROUP: &str = "agents.kruise.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "agents.kruise.io/v1alpha1";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
