//! Lists and watches that keep the fleet current, and notice when they do not.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::request::{escape, read_all};
use super::{ApiError, Cluster, Request, lock};
use crate::api::keys::label;
use crate::api::{Kind, Meta, Version};
use crate::fleet::{Item, Source, WATCHED};
use crate::metrics::WatchRestart;

/// A page is held whole while it is read, so this sets the memory that a list needs.
const PAGE: usize = 250;
/// The API server ends each watch after this long, so one that is silent for longer has died without closing.
const WATCH_SECONDS: u64 = 25;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 5);
/// How long a kind may go without news before the probes say so: two watches in a row.
const STALLED_AFTER: Duration = Duration::from_secs(2 * WATCH_SECONDS + 15);
const MAX_EVENT: usize = 16 << 20;
const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Watches {
    /// Goes up each time that somebody wants everything listed afresh.
    wanted: watch::Sender<u64>,
    /// For each kind, the value of `wanted` when its last whole list began.
    listed: watch::Sender<BTreeMap<Kind, u64>>,
    heard: Mutex<BTreeMap<Kind, Instant>>,
}

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error("the watch was silent for {} s", SILENCE.as_secs())]
    Stalled,
    #[error(transparent)]
    Api(#[from] ApiError),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Splits a watch event. The API server's own spelling is matched first, to save reading each object twice.
fn split(line: &str) -> serde_json::Result<(Change, &str)> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: Change,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let usual =
        [(r#"{"type":"MODIFIED","object":"#, Change::Modified), (r#"{"type":"ADDED","object":"#, Change::Added)];
    let object = |head| line.trim_end().strip_prefix(head)?.strip_suffix('}');
    match usual.into_iter().find_map(|(head, change)| Some((change, object(head)?))) {
        Some(event) => Ok(event),
        None => serde_json::from_str(line).map(|event: Event| (event.r#type, event.object.get())),
    }
}

/// One object that cannot be read must not hide the others.
fn readable(kind: Kind, decoded: serde_json::Result<Option<Item>>) -> Option<Item> {
    decoded.inspect_err(|error| tracing::error!(%kind, %error, "passing over an unreadable object")).ok()?
}

impl Cluster {
    /// Keeps the fleet current until cancelled.
    pub async fn watch(&self, cancel: CancellationToken) {
        cancel.run_until_cancelled(FuturesUnordered::from_iter(WATCHED.map(|kind| self.follow(kind))).count()).await;
    }

    /// Whether every kind has been listed once.
    pub fn is_synced(&self) -> bool {
        self.0.watches.listed.borrow().len() == WATCHED.len()
    }

    /// Names a watch that has brought no news for too long.
    pub fn stalled(&self) -> Option<String> {
        let heard = lock(&self.0.watches.heard);
        let (kind, last) = heard.iter().find(|(_, last)| last.elapsed() > STALLED_AFTER)?;
        Some(format!("the watch of {} has brought nothing for {} s", kind.plural(), last.elapsed().as_secs()))
    }

    /// Returns once the fleet holds everything that was written before this call.
    pub async fn list_afresh(&self) {
        let Watches { wanted, listed, .. } = &self.0.watches;
        wanted.send_modify(|wanted| *wanted += 1);
        let wanted = *wanted.borrow();
        let fresh = |listed: &BTreeMap<_, _>| WATCHED.iter().all(|kind| listed.get(kind) >= Some(&wanted));
        // The sender is in `self`, so the channel cannot close.
        listed.subscribe().wait_for(fresh).await.ok();
    }

    /// Lists one kind into the fleet, in one namespace or in all. Returns the version to watch from.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<Version, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMeta,
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct PageMeta {
            resource_version: Version,
            #[serde(default)]
            r#continue: String,
        }
        let (mut listed, mut next) = (HashSet::new(), String::new());
        loop {
            let query = format!("limit={PAGE}&continue={}{}", escape(&next), self.filter(kind));
            let reply = self.exchange(&Request::list(kind, namespace, &query)).await.map_err(|(error, _)| error)?;
            let page: Page = serde_json::from_slice(&reply).map_err(ApiError::unreadable)?;
            for item in page.items.iter().filter_map(|item| readable(kind, Item::decode(kind, item.get()))) {
                listed.insert(item.meta().uid.clone());
                self.update(|fleet| fleet.apply(item, Source::Watch));
            }
            self.heard(kind);
            next = page.metadata.r#continue;
            if next.is_empty() {
                self.update(|fleet| fleet.finish_list(kind, page.metadata.resource_version, &listed));
                return Ok(page.metadata.resource_version);
            }
        }
    }

    fn filter(&self, kind: Kind) -> String {
        let filtered = kind == Kind::Pod && self.0.options.labelled_pods_only;
        if filtered { format!("&labelSelector={}", escape(label::CREATED_BY)) } else { String::new() }
    }

    fn heard(&self, kind: Kind) {
        lock(&self.0.watches.heard).insert(kind, Instant::now());
    }

    async fn follow(&self, kind: Kind) {
        let mut wanted = self.0.watches.wanted.subscribe();
        loop {
            let round = *wanted.borrow_and_update();
            tokio::select! {
                () = self.list_and_watch(kind, round) => {}
                _ = wanted.changed() => {}
            }
        }
    }

    /// Never returns.
    async fn list_and_watch(&self, kind: Kind, round: u64) {
        let mark_listed = || self.0.watches.listed.send_modify(|listed| listed.extend([(kind, round)]));
        let (mut from, mut failures) = (None, 0_u32);
        loop {
            let result = match &mut from {
                Some(version) => self.watch_from(kind, None, version).await,
                None => self.list(kind, None).await.map_err(Broken::Api).map(|version| {
                    from = Some(version);
                    mark_listed();
                }),
            };
            let Err(error) = result else {
                failures = 0;
                continue;
            };
            let cause = match &error {
                Broken::Stalled => WatchRestart::Stalled,
                // 504 is "too large resource version": etcd was restored to an earlier state.
                Broken::Api(error) if matches!(error.code(), Some(410 | 504)) => WatchRestart::Expired,
                Broken::Api(_) => WatchRestart::Failed,
            };
            let missing = matches!(&error, Broken::Api(error) if error.code() == Some(404));
            if missing
                && matches!(kind, Kind::Set | Kind::Claim | Kind::Op)
                && self.0.watches.listed.borrow().contains_key(&Kind::Sandbox)
            {
                // Sandboxes can be run without these kinds.
                self.heard(kind);
                mark_listed();
            }
            if cause == WatchRestart::Expired {
                from = None;
            } else if failures.is_power_of_two() || failures == 0 {
                let hint = if missing { "; install the CRDs: sandkeeper crds | kubectl apply -f -" } else { "" };
                tracing::warn!(resource = kind.plural(), "cannot watch: {error}{hint}");
            }
            self.0.metrics.watch_restarted(kind.plural(), cause);
            sleep(MAX_PAUSE.min(Duration::from_millis(50 << failures.min(8)))).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Feeds the fleet from one watch, in one namespace or in all, for a caller that deals with errors itself.
    pub async fn watch_once(&self, kind: Kind, namespace: Option<&str>, version: &mut Version) -> Result<(), ApiError> {
        self.watch_from(kind, namespace, version).await.map_err(|broken| match broken {
            Broken::Api(error) => error,
            Broken::Stalled => ApiError::NoReply(broken.to_string()),
        })
    }

    /// Follows one watch to its end, moving `version` along.
    async fn watch_from(&self, kind: Kind, namespace: Option<&str>, version: &mut Version) -> Result<(), Broken> {
        let query = format!(
            "watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}{}",
            version.0,
            self.filter(kind)
        );
        let began = Instant::now();
        let opened = timeout(SILENCE, self.open(&Request::list(kind, namespace, &query))).await;
        let (head, mut body) = opened.map_err(|_| Broken::Stalled)??.into_parts();
        if !head.status.is_success() {
            let body = timeout(SILENCE, read_all(body)).await.map_err(|_| Broken::Stalled)??;
            return Err(ApiError::from_status(head.status.as_u16(), &body).into());
        }
        let mut unread = Vec::new();
        while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(|_| Broken::Stalled)? {
            let Ok(data) = frame.map_err(|error| ApiError::broken(&error))?.into_data() else { continue };
            unread.extend_from_slice(&data);
            if let Some(last) = data.iter().rposition(|byte| *byte == b'\n') {
                let whole = unread.len() - data.len() + last + 1;
                let text = str::from_utf8(&unread[..whole]).map_err(|error| ApiError::broken(&error))?;
                text.lines().try_for_each(|line| self.take_event(kind, line, version))?;
                unread.drain(..whole);
                unread.shrink_to(64 << 10);
                self.heard(kind);
            } else if unread.len() > MAX_EVENT {
                return Err(ApiError::NoReply(format!("a watch event is over {} MiB", MAX_EVENT >> 20)).into());
            }
        }
        self.heard(kind);
        // An API server that is going down ends watches at once.
        tokio::time::sleep_until(began + Duration::from_millis(200)).await;
        Ok(())
    }

    fn take_event(&self, kind: Kind, line: &str, version: &mut Version) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Identity {
            metadata: Meta,
        }
        let (change, object) = split(line).map_err(ApiError::unreadable)?;
        let item = match change {
            Change::Error => return Err(ApiError::from_status(500, object.as_bytes())),
            Change::Added | Change::Modified => readable(kind, self.take_in(kind, object, Source::Watch)),
            Change::Deleted | Change::Bookmark => None,
        };
        if let Some(item) = item {
            *version = item.meta().version;
            self.update(|fleet| fleet.advance(kind, *version));
            return Ok(());
        }
        let Identity { metadata } = serde_json::from_str(object).map_err(ApiError::unreadable)?;
        *version = metadata.version;
        self.update(|fleet| {
            if matches!(change, Change::Deleted) {
                fleet.remove(kind, &metadata.key(), &metadata.uid, Source::Watch);
            }
            fleet.advance(kind, *version);
        });
        Ok(())
    }
}
