//! Runs the controllers whenever this replica leads.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::controller::lease::{Elector, LEASE_NAME, Leadership};
use crate::metrics::Metrics;

/// How long the controllers get to finish their writes after SIGTERM. With the release and a standby's next look at the
/// Lease, a hand-over stays under 3 s.
const STOP_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Candidate {
    elector: Option<Elector>,
    term: Option<Leadership>,
    leading: watch::Sender<bool>,
    stop: CancellationToken,
}

impl Candidate {
    /// Makes the first bid before it returns, so a lone replica already leads when it registers its webhooks.
    pub async fn new(mut elector: Option<Elector>, stop: CancellationToken) -> Self {
        let term = match &mut elector {
            Some(elector) => stop.run_until_cancelled(elector.try_acquire(&stop)).await.flatten(),
            None => Some(Leadership::always(stop.clone())),
        };
        if term.is_none() {
            tracing::info!(lease = LEASE_NAME, "standing by");
        }
        Self { elector, leading: watch::Sender::new(term.is_some()), term, stop }
    }

    pub fn leading(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    /// Calls `lead` for each term. It must return once the term has ended and its last write has been answered.
    ///
    /// A replica that loses the Lease stands by again rather than exit, because it still serves admission.
    pub async fn run(mut self, metrics: &Metrics, lead: impl AsyncFn(Leadership)) {
        let announce = |leading| {
            metrics.set_leading(LEASE_NAME, leading);
            self.leading.send_replace(leading);
        };
        announce(self.term.is_some());
        let terms = async {
            loop {
                let term = match (self.term.take(), &mut self.elector) {
                    (Some(term), _) => Some(term),
                    (None, Some(elector)) => elector.acquire(&self.stop).await,
                    (None, None) => None,
                };
                let Some(term) = term else { return };
                announce(true);
                let hold = async {
                    match &mut self.elector {
                        Some(elector) => elector.hold(&term).await,
                        None => term.ended().await,
                    }
                    announce(false);
                    if !self.stop.is_cancelled() {
                        tracing::warn!(lease = LEASE_NAME, "lost the Lease; stopped writing, and standing by");
                    }
                };
                tokio::join!(hold, lead(term.clone()));
            }
        };
        let overdue = async {
            self.stop.cancelled().await;
            sleep(STOP_TIMEOUT).await;
        };
        let stopped = tokio::select! {
            () = terms => true,
            () = overdue => false,
        };
        match self.elector {
            Some(mut elector) if stopped => elector.release().await,
            Some(_) => tracing::warn!("a write is still unanswered, so the Lease is left to run out"),
            None => {}
        }
    }
}
