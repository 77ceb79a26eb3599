//! Waiting for a condition, with a bound.

use std::time::{Duration, Instant};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it gives `Ok`. If it never does, the panic shows its last `Err`.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    poll(attempt).await.unwrap_or_else(|last| panic!("gave up waiting for {what}. Last seen:\n{last}"))
}

pub(super) async fn poll<T, E>(mut attempt: impl AsyncFnMut() -> Result<T, E>) -> Result<T, E> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(20));
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(pause).await,
            outcome => return outcome,
        }
        pause = (pause * 3 / 2).min(Duration::from_millis(400));
    }
}
