//! A plan in the making.

use super::{Answer, EventReason, Failure, Ledger, Plan, Settings, Signal, Step, StepId, Subject};
use crate::api::{Reason, Time, truncate};
use crate::fleet::Fleet;

/// All that a plan depends on, besides its object's own history.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    pub now: Time,
    pub leading_since: Time,
    /// Unguessable bits, fresh at each call: for names, locks and tokens.
    pub random: &'a dyn Fn() -> u128,
}

/// How far a step has come.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    Planned,
    /// Its last try failed. It is tried again for as long as it is planned.
    Failed(&'a Failure),
    Answered(&'a Answer),
}

pub struct Draft<'a> {
    pub world: World<'a>,
    pub ledger: &'a Ledger,
    /// The object being planned.
    pub subject: Subject,
    pub(super) steps: Vec<Step>,
    pub(super) stalled: Option<(Reason, String)>,
    pub(super) remark: Option<(Reason, String)>,
    withheld: Vec<StepId>,
    signals: Vec<Signal>,
    wake: Option<Time>,
    recalls: bool,
}

impl<'a> Draft<'a> {
    pub(super) fn new(world: World<'a>, ledger: &'a Ledger, subject: Subject) -> Self {
        let (steps, withheld, signals) = Default::default();
        Self {
            world,
            ledger,
            subject,
            steps,
            withheld,
            signals,
            stalled: None,
            remark: None,
            wake: None,
            recalls: false,
        }
    }

    /// Plans a write whose success will show in the fleet. Returns why its last try failed, if it did.
    pub fn write(&mut self, step: Step) -> Option<&'a Failure> {
        let failure = self.ledger.failure(&step.id);
        if let Some(failure) = failure {
            self.stall(Reason::StepFailed, format!("cannot {}: {}", step.id.what, failure.cause));
        }
        match failure.map(|failure| failure.retry_at).filter(|retry_at| *retry_at > self.world.now) {
            Some(retry_at) => {
                self.wake_at(retry_at);
                self.withheld.push(step.id);
            }
            None => self.steps.push(step),
        }
        failure
    }

    /// Plans a step whose result shows nowhere else, unless it has been answered.
    pub fn ask(&mut self, step: Step) -> Progress<'a> {
        match self.ledger.answer(&step.id) {
            Some(answer) => {
                self.recalls = true;
                Progress::Answered(answer)
            }
            None if self.steps.iter().any(|planned| planned.id == step.id) => Progress::Planned,
            None => self.write(step).map_or(Progress::Planned, Progress::Failed),
        }
    }

    /// Whether any step is still wanted.
    pub fn has_work(&self) -> bool {
        !self.steps.is_empty() || !self.withheld.is_empty()
    }

    /// Whether a step is about to be tried.
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Says in the `Stalled` condition what holds the object up. The first cause stands.
    pub fn stall(&mut self, reason: Reason, message: impl Into<String>) {
        self.stalled.get_or_insert_with(|| (reason, message.into()));
    }

    /// Like [`Self::stall`], for a fault that is worked around. It shows while nothing worse does.
    pub fn remark(&mut self, reason: Reason, message: String) {
        self.remark.get_or_insert((reason, message));
    }

    pub fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If not, asks to be woken then.
    pub fn is_due(&mut self, time: Time) -> bool {
        if self.world.now < time {
            self.wake_at(time);
        }
        self.world.now >= time
    }

    /// Sent only if this plan's status differs from the stored one, and is written.
    pub fn signal(&mut self, signal: Signal) {
        self.signals.push(signal);
    }

    pub fn normal(&mut self, reason: EventReason, message: impl Into<String>) {
        self.signal(self.subject.normal(reason, message));
    }

    pub fn warn(&mut self, reason: EventReason, message: impl Into<String>) {
        self.signal(self.subject.warning(reason, message));
    }

    /// Cuts outside text to the length of a condition's message.
    pub fn cut(&self, text: &str) -> String {
        // The schema refuses more than 32768 bytes.
        truncate(text, self.world.settings.max_message_len.min(32_000))
    }

    /// A random UUID.
    pub fn uuid(&self) -> String {
        uuid::Builder::from_random_bytes((self.world.random)().to_be_bytes()).into_uuid().to_string()
    }

    pub(super) fn finish<S>(self, status: S) -> Plan<S> {
        let Self { steps, withheld, signals, wake, recalls, .. } = self;
        Plan { steps, withheld, status, signals, wake, recalls }
    }
}
