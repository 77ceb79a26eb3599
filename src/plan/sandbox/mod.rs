//! What a Sandbox needs next.

pub mod inject;
