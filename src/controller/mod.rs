//! The queue, the leader Lease, Events, and carrying out plans.

pub mod lease;
