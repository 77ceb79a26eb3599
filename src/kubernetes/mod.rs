//! Kubernetes' own rules, with nothing of ours in them.

mod string_map;

pub use string_map::StringMap;
