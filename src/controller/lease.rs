//! Leader election on a Lease, compatible with client-go's so that we and OpenKruise's controller exclude each other.
//!
//! Every write carries the `resourceVersion` that it was decided on. Wall clocks are written and never read: a Lease
//! runs out when it has not changed for its duration on our own monotonic clock.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, PostParams};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::client::lock;

pub const LEASE_NAME: &str = "f57b9a68.kruise.io";

/// How often a standby reads the Lease, and so the longest that a released one stays free.
const POLL: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// The right to write, for one term.
#[derive(Clone)]
pub struct Leadership {
    ended: CancellationToken,
    /// `None` without an election.
    deadline: Option<Arc<Mutex<Instant>>>,
}

impl Leadership {
    /// Leads until `cancel`, with no election.
    pub fn always(cancel: CancellationToken) -> Self {
        Self { ended: cancel, deadline: None }
    }

    /// Check before each write. It reads the clock itself, so it is right even in a process that has just been
    /// thawed and whose timers have yet to fire. Once false, it stays false.
    pub fn is_leading(&self) -> bool {
        !self.ended.is_cancelled() && self.deadline().is_none_or(|deadline| Instant::now() < *deadline)
    }

    pub async fn ended(&self) {
        while self.is_leading() {
            let Some(deadline) = self.deadline().map(|deadline| *deadline) else { return self.ended.cancelled().await };
            self.ended.run_until_cancelled(sleep_until(deadline)).await;
        }
    }

    fn extend(&self, until: Instant) {
        if let Some(mut deadline) = self.deadline().filter(|deadline| Instant::now() < **deadline) {
            *deadline = until;
        }
    }

    fn deadline(&self) -> Option<MutexGuard<'_, Instant>> {
        self.deadline.as_deref().map(lock)
    }
}

pub struct Elector {
    api: Api<Lease>,
    identity: String,
    duration: Duration,
    /// The Lease as last read or written, and when we first saw that content.
    seen: Option<(Lease, Instant)>,
    /// The last failure that was logged.
    reported: Option<String>,
}

impl Elector {
    pub fn new(client: kube::Client, namespace: &str, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "sandkeeper".into());
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        Self { api: Api::namespaced(client, namespace), identity, duration, seen: None, reported: None }
    }

    /// One attempt to lead. The term ends with `cancel` at the latest.
    pub async fn try_acquire(&mut self, cancel: &CancellationToken) -> Option<Leadership> {
        let Attempt::Held { until } = self.attempt(Refresh::First).await else { return None };
        tracing::info!(identity = self.identity, "leading");
        Some(Leadership { ended: cancel.child_token(), deadline: Some(Arc::new(Mutex::new(until))) })
    }

    /// Waits for a term. `None` after `cancel`.
    pub async fn acquire(&mut self, cancel: &CancellationToken) -> Option<Leadership> {
        loop {
            cancel.run_until_cancelled(sleep(POLL)).await?;
            if let Some(leadership) = cancel.run_until_cancelled(self.try_acquire(cancel)).await? {
                return Some(leadership);
            }
        }
    }

    /// Renews the Lease, and returns when the term has ended.
    pub async fn hold(&mut self, leadership: &Leadership) {
        let renew = async {
            let mut refresh = Refresh::No;
            loop {
                sleep(if refresh == Refresh::No { self.duration * 2 / 15 } else { POLL }).await;
                refresh = match self.attempt(refresh).await {
                    Attempt::Held { until } => {
                        leadership.extend(until);
                        Refresh::No
                    }
                    Attempt::Failed => Refresh::First,
                    Attempt::Taken => return,
                };
            }
        };
        tokio::select! {
            () = renew => {}
            () = leadership.ended() => {}
        }
        leadership.ended.cancel();
    }

    /// Frees the Lease if it is ours. Call it only when nothing of ours can write any more.
    pub async fn release(&mut self) {
        let release = async {
            loop {
                // A renewal that was dropped half way may have been stored, so what we last saw is no guide.
                let lease = self.api.get_opt(LEASE_NAME).await?;
                let Some(mut lease) = lease.filter(|lease| holder(lease) == self.identity) else { return Ok(false) };
                let spec = lease.spec.get_or_insert_default();
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                match self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await {
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    written => return written.map(|_| true),
                }
            }
        };
        match bounded(RELEASE_TIMEOUT, release).await {
            Ok(true) => tracing::info!("released the Lease"),
            Ok(false) => {}
            Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot release the Lease; it will run out"),
        }
    }

    async fn attempt(&mut self, refresh: Refresh) -> Attempt {
        // Short enough that one request lost on a dead connection does not cost the term.
        match bounded(self.duration / 3, self.take(refresh)).await {
            Ok(attempt) => {
                self.reported = None;
                attempt
            }
            Err(error) => {
                let error = Some(format!("{error:#}"));
                if self.reported != error {
                    tracing::warn!(lease = LEASE_NAME, error, "cannot take or renew the Lease; will retry");
                    self.reported = error;
                }
                Attempt::Failed
            }
        }
    }

    async fn take(&mut self, refresh: Refresh) -> kube::Result<Attempt> {
        if refresh == Refresh::First {
            let read = self.api.get_opt(LEASE_NAME).await?;
            self.observe(read, Instant::now());
        }
        let now = Instant::now();
        let mut lease = match &self.seen {
            Some((lease, since)) if !is_free(lease, &self.identity, now - *since) => return Ok(Attempt::Taken),
            Some((lease, _)) => lease.clone(),
            None => Lease::default(),
        };
        lease.metadata.name = Some(LEASE_NAME.into());
        self.sign(lease.spec.get_or_insert_default());

        let written = match lease.metadata.resource_version {
            Some(_) => self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await,
            None => self.api.create(&PostParams::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Attempt::Failed),
            written => {
                self.seen = Some((written?, now));
                // Counted from before the request. The last third is for writes that are already on their way.
                Ok(Attempt::Held { until: now + self.duration * 2 / 3 })
            }
        }
    }

    fn observe(&mut self, read: Option<Lease>, now: Instant) {
        match (read, &mut self.seen) {
            (Some(read), Some((seen, _))) if read.spec == seen.spec => *seen = read,
            (Some(read), _) => self.seen = Some((read, now)),
            // Deleting the Lease does not stop its holder, so it still gets the time to notice.
            (None, Some((seen, _))) => seen.metadata = Default::default(),
            (None, None) => {}
        }
    }

    fn sign(&self, spec: &mut LeaseSpec) {
        let now = MicroTime(jiff::Timestamp::now());
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs().try_into().unwrap_or(i32::MAX));
    }
}

/// Whether to read the Lease before deciding. A leader whose last write succeeded has no need to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refresh {
    First,
    No,
}

enum Attempt {
    Held { until: Instant },
    Taken,
    Failed,
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn is_free(lease: &Lease, identity: &str, unchanged_for: Duration) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    ["", identity].contains(&holder(lease)) || unchanged_for >= Duration::from_secs(seconds.unsigned_abs().into())
}

async fn bounded<T>(limit: Duration, calls: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    match timeout(limit, calls).await.context("no reply")? {
        Err(kube::Error::Api(status)) => anyhow::bail!(status.message),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_lease_is_free_only_once_released_or_unchanged_for_its_own_duration() {
        let held_by = |holder: &str| Lease {
            spec: Some(LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_duration_seconds: Some(15),
                // However old the holder's clock makes it look.
                renew_time: Some(MicroTime(jiff::Timestamp::UNIX_EPOCH)),
                ..Default::default()
            }),
            ..Default::default()
        };
        assert!(!is_free(&held_by("them"), "us", Duration::from_secs(14)));
        assert!(is_free(&held_by("them"), "us", Duration::from_secs(15)));
        assert!(is_free(&held_by(""), "us", Duration::ZERO));
        assert!(is_free(&held_by("us"), "us", Duration::ZERO));
    }

    #[tokio::test]
    async fn a_term_ends_at_its_deadline_and_a_late_renewal_does_not_revive_it() {
        let deadline = Instant::now() + Duration::from_millis(20);
        let leadership = Leadership { ended: CancellationToken::new(), deadline: Some(Arc::new(Mutex::new(deadline))) };

        leadership.ended().await;
        assert!(Instant::now() >= deadline);
        leadership.extend(deadline + Duration::from_secs(3600));
        assert!(!leadership.is_leading());
    }
}
