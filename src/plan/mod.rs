//! Fleet and time in; steps, status and next wake-up out.
//!
//! A planner says what should happen next and never waits for it. The loop in `controller` carries the steps out and
//! plans again, and writes the status once no step is left. Two rules follow:
//!
//! - A plan's status must be true whether or not its steps are ever carried out.
//! - To have something stored before a step, put it in the status, and plan the step only once it is in the object.

pub mod claim;
mod draft;
mod ledger;
pub mod member;
mod obstacle;
pub mod op;
pub mod pool;
pub mod sandbox;
mod settings;
mod signal;
mod step;

use std::sync::Arc;

pub use draft::{Draft, Progress, World};
pub use ledger::{Failure, Ledger};
pub use settings::{PodRateLimit, Settings};
pub use signal::{Event, EventReason, Signal, Subject};
pub use step::{Action, Answer, Patch, Step, StepId};

use crate::api::{ConditionType, HasConditions, Key, Object, Reason, Spec, Time};
use crate::fleet::{Fleet, Priority};

pub type Status<P> = <<P as Planner>::Spec as Spec>::Status;

/// The rules of one kind.
pub trait Planner: 'static {
    type Spec: Spec<Status: HasConditions>;
    /// What the planner remembers about one object between passes. A restart loses it, so no promise may rest on it.
    type Notes: Default + PartialEq + Send + Sync;

    fn find<'a>(fleet: &'a Fleet, key: &Key) -> Option<&'a Arc<Object<Self::Spec>>>;

    /// How urgent the object's requests are.
    fn priority(fleet: &Fleet, object: &Object<Self::Spec>) -> Priority;

    /// Whether the pass must not run beside another such pass in the namespace.
    fn takes_turns(_object: &Object<Self::Spec>) -> bool {
        false
    }

    /// Adds steps to the draft, and returns the status as things stand.
    fn plan(object: &Object<Self::Spec>, draft: &mut Draft<'_>, notes: &mut Self::Notes) -> Status<Self>;
}

#[derive(Clone, Debug)]
pub struct Plan<S> {
    /// Independent of one another, so they can run at once.
    pub steps: Vec<Step>,
    /// Steps that are still wanted but failed a moment ago, and wait for their retry.
    pub withheld: Vec<StepId>,
    pub status: S,
    /// To send once the status has been changed to this one.
    pub signals: Vec<Signal>,
    pub wake: Option<Time>,
    /// Whether it rests on an answer from earlier in the pass, which a change since may have outdated.
    pub recalls: bool,
}

/// Plans one object. Whatever the kind, an error that holds it up ends in its `Stalled` condition.
pub fn plan<P: Planner>(
    object: &Object<P::Spec>,
    world: World<'_>,
    ledger: &Ledger,
    notes: &mut P::Notes,
) -> Plan<Status<P>> {
    let mut draft = Draft::new(world, ledger, Subject::of(object));
    let mut status = match &object.undecodable {
        // Deletion needs nothing from the spec.
        Some(cause) if !object.metadata.is_deleting() => {
            draft.stall(Reason::InvalidSpec, format!("{cause}: correct the field, or delete the object"));
            object.status.clone()
        }
        _ => P::plan(object, &mut draft, notes),
    };
    match draft.stalled.take().or(draft.remark.take()) {
        Some((reason, message)) => {
            status.conditions_mut().set(ConditionType::Stalled, true, reason, &draft.cut(&message), world.now);
        }
        // Steps that have yet to run may meet the error again.
        None if !draft.steps.is_empty() => {}
        None => status.conditions_mut().remove(ConditionType::Stalled),
    }
    draft.finish(status)
}
