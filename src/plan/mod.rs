//! Fleet and time in; writes, status and the next wake-up out.

pub mod sandbox;
