//! Kubernetes' own rules, with nothing of ours in them.

mod canonical;
mod defaults;
pub mod duration;
mod field_error;
mod fields;
mod image;
mod int_or_percent;
mod merge;
pub mod names;
mod pod_check;
mod quantity;
mod selector;
mod shape;
mod string_map;
#[cfg(test)]
pub(crate) mod testing;

pub use canonical::canonical_json;
pub use defaults::{default_pod_template, default_volume_claim, fill};
pub use field_error::{FieldError, Path, Problem, QUOTE_IT, quoted};
pub use fields::Root;
pub use int_or_percent::IntOrPercent;
pub use merge::strategic_merge;
pub use pod_check::check_pod_template;
pub use quantity::{Quantity, QuantityError};
pub use selector::{LabelSelector, LabelSelectorRequirement, Selector};
pub use shape::{Shape, UnknownField, closest, patch_shape, shape};
pub use string_map::StringMap;
