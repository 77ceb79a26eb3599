//! Keeps a port's certificate current, and the API server trusting it.
//!
//! A change of CA fails no request. The new CA joins the trust bundle first, its certificate is served once every API
//! server has had time to see that, and the old CA leaves when the slowest replica has long followed.

mod material;
mod source;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::api::CallError;
use super::registration::Registration;
use crate::metrics::Metrics;
use material::Material;
pub use material::{Pem, certificates_in};
pub use source::{Files, Source};

/// From a CA's entering the bundle to serving under it. API servers follow their watch within milliseconds.
const SETTLE: Duration = Duration::from_secs(3);
/// In case a watch misses a change, and to notice that renewal is due.
const RESYNC: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);
/// Bounds our writes when another program keeps undoing them.
const PAUSE: Duration = Duration::from_millis(250);

/// The certificate that a port presents now.
#[derive(Debug, Default)]
pub struct Served(ArcSwapOption<CertifiedKey>);

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

pub struct Keeper {
    listener: &'static str,
    source: Source,
    registration: Option<Registration>,
    metrics: Arc<Metrics>,
    served: Arc<Served>,
    current: Option<Material>,
    /// Material under another CA than `current`'s, and since when the bundle has held that CA.
    next: Option<(Material, Option<Instant>)>,
}

impl Keeper {
    pub fn new(
        listener: &'static str,
        source: Source,
        registration: Option<Registration>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { listener, source, registration, metrics, served: Arc::default(), current: None, next: None }
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.clone()
    }

    /// Never returns. `unready` says why the port cannot be relied on yet; once it can, a later failure leaves it
    /// serving what it has.
    pub async fn run(mut self, unready: watch::Sender<Option<String>>) {
        let changed = Notify::new();
        let source = self.source.watch(&changed);
        let registration = self.registration.as_ref().map(|registration| registration.watch(&changed));
        tokio::join!(source, futures::future::OptionFuture::from(registration), self.keep(&changed, unready));
    }

    async fn keep(&mut self, changed: &Notify, unready: watch::Sender<Option<String>>) {
        let mut reported = None;
        loop {
            let wait = match self.sync().await {
                Ok(()) => {
                    reported = None;
                    unready.send_replace(None);
                    if self.next.is_some() { SETTLE } else { RESYNC }
                }
                Err(error) if error.downcast_ref().is_some_and(CallError::is_lost_race) => Duration::ZERO,
                Err(error) => {
                    let error = Some(format!("{error:#}"));
                    self.metrics.certificate_error();
                    if unready.borrow().is_some() {
                        unready.send_replace(error.clone());
                    }
                    if reported != error {
                        tracing::warn!(
                            listener = self.listener,
                            error,
                            "cannot keep the certificate in order; will retry"
                        );
                        reported = error;
                    }
                    RETRY
                }
            };
            sleep(PAUSE).await;
            let _ = timeout(wait, changed.notified()).await;
        }
    }

    async fn sync(&mut self) -> anyhow::Result<()> {
        // Unusable new material must not stop us from keeping the old trusted.
        let loaded = self.source.load().await.map(|material| self.accept(material));
        let Some(current) = &self.current else { return loaded };

        if let Some(registration) = &mut self.registration {
            let upcoming = self.next.iter().flat_map(|(next, _)| &next.authorities);
            let authorities: Vec<_> = upcoming.chain(&current.authorities).cloned().collect();
            if registration.ensure(&authorities).await? {
                // Whoever waits for readiness sends a request at once, so let the API server see the change first.
                sleep(PAUSE).await;
            }
        }
        if let Some((next, trusted_since)) = &mut self.next
            && trusted_since.get_or_insert_with(Instant::now).elapsed() >= SETTLE
        {
            let next = next.clone();
            self.serve(next);
        }
        loaded
    }

    fn accept(&mut self, material: Material) {
        let must_wait = self.registration.is_some()
            && self.current.as_ref().is_some_and(|current| {
                current.authorities != material.authorities && current.expires > Timestamp::now()
            });
        if must_wait {
            let waiting = self.next.take().filter(|(next, _)| next.authorities == material.authorities);
            self.next = Some((material, waiting.and_then(|(_, since)| since)));
        } else {
            self.serve(material);
        }
    }

    fn serve(&mut self, material: Material) {
        if self.current.as_ref().is_none_or(|current| current.pair.cert != material.pair.cert) {
            tracing::info!(listener = self.listener, expires = %material.expires, "serving a certificate");
        }
        self.served.0.store(Some(material.pair.clone()));
        self.metrics.certificate_loaded(self.listener, material.expires);
        self.current = Some(material);
        self.next = None;
    }
}
