//! The server's own few calls to the API server.
//!
//! They bypass the controllers' request queue: admission has to stay up however long that queue is.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, DynamicObject, WatchEvent, WatchParams};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

const CALL_TIMEOUT: Duration = Duration::from_secs(8);
const WATCH_SECONDS: u32 = 240;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct CallError {
    action: String,
    cause: String,
    code: Option<u16>,
}

impl CallError {
    /// Whether the API server answered, and will answer the same again.
    pub fn is_final(&self) -> bool {
        matches!(self.code, Some(403 | 404))
    }

    /// Another replica wrote first; reading again settles it.
    pub fn is_lost_race(&self) -> bool {
        self.code == Some(409)
    }
}

/// Awaits one request for a bounded time. `action` completes "cannot ...".
pub async fn call<T>(action: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let (cause, code) = match timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(kube::Error::Api(status))) => (status.message, Some(status.code)),
        Ok(Err(error)) => (format!("{:#}", anyhow::Error::new(error)), None),
        Err(_) => (format!("no reply in {CALL_TIMEOUT:?}"), None),
    };
    Err(CallError { action: action.to_owned(), cause, code })
}

/// Notifies `changed` whenever the named object may have changed. Never returns.
pub async fn watch_one(api: Api<DynamicObject>, name: &str, changed: &Notify) {
    let params =
        WatchParams::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS).disable_bookmarks();
    loop {
        let one_watch = async {
            let mut events = api.watch(&params, "0").await.ok()?.boxed();
            // The object may have been deleted while no watch was open, which no event would tell.
            changed.notify_one();
            while let Some(Ok(WatchEvent::Added(_) | WatchEvent::Modified(_) | WatchEvent::Deleted(_))) =
                events.next().await
            {
                changed.notify_one();
            }
            Some(())
        };
        // Whatever breaks a watch also breaks the reads that follow it, and those are reported.
        let _ = timeout(Duration::from_secs(u64::from(WATCH_SECONDS) + 15), one_watch).await;
        sleep(Duration::from_secs(2)).await;
    }
}
