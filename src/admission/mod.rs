//! What may be stored: an object and facts in; a verdict, warnings and defaults out.
//!
//! The webhook, the controllers, `check` and `plan` all call these functions, so they cannot disagree. What can never
//! work is refused, and what is merely suspect gets a warning.

mod batch;
mod claim;
mod common;
mod defaults;
mod op;
mod pod;
mod pod_template;
mod sandbox;
mod schema;
mod set;
#[cfg(test)]
mod tests;
mod verdict;

pub use batch::{Judged, judge_all};
pub use claim::claim;
pub use defaults::{defaults, overridden};
pub use op::{op, op_among};
pub use pod::{guarding_owner, pod_removal};
pub use sandbox::{locked_edits, locked_sandbox, sandbox};
pub use schema::kinds;
pub use set::{set, template};
pub use verdict::{Grounds, Verdict, Warning};

/// What the operator of the service has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub allow_privileged: bool,
    pub default_persistent_contents: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { allow_privileged: true, default_persistent_contents: Vec::new() }
    }
}
