//! Which of two overlapping ops goes first.

use crate::api::Op;
use crate::fleet::{Fleet, Selection};

/// The op that this one must wait for: one that is `Updating` wins, then the older, then the smaller name.
pub fn rival<'a>(fleet: &'a Fleet, op: &Op, selection: &Selection) -> Option<&'a Op> {
    let rank = |op: &Op| (!op.is_updating(), op.metadata.created(), op.metadata.name.clone());
    let siblings =
        fleet.selections(&op.metadata.namespace).filter_map(|theirs| Some((fleet.ops.get(&theirs.op)?, theirs)));
    let ahead =
        siblings.filter(|(other, theirs)| other.is_active() && rank(other) < rank(op) && selection.overlaps(theirs));
    ahead.map(|(other, _)| &**other).min_by_key(|other| rank(other))
}
