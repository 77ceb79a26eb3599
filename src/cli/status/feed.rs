//! Lists and watches what a report is made from.

use std::time::Duration;

use futures::future::select_all;
use tokio::time::{Instant, sleep};

use super::report::Scope;
use crate::api::{Kind, Version};
use crate::cli::connection::Connection;
use crate::cli::screen;
use crate::client::Cluster;

/// A watch outlasts a restart of the API server, and no pipeline waits for ever on one that has gone.
const PATIENCE: Duration = Duration::from_mins(2);

pub struct Feed<'a> {
    pub cluster: Cluster,
    connection: &'a Connection,
    namespace: Option<&'a str>,
    listed: Vec<(Kind, Version)>,
}

impl<'a> Feed<'a> {
    pub async fn list(connection: &'a Connection, scope: &'a Scope) -> anyhow::Result<Self> {
        let (cluster, namespace) = (connection.cluster(), scope.namespace.as_deref());
        let subject = scope.subject.as_ref().map(|(kind, _)| *kind);
        // Sandboxes come last, so they are no older than the counts that sum them up.
        let kinds: &[Kind] = match subject {
            Some(Kind::Op | Kind::Sandbox) => &[Kind::Op, Kind::Sandbox],
            _ => &[Kind::Op, Kind::Set, Kind::Claim, Kind::Sandbox],
        };
        let mut listed = Vec::new();
        for &kind in kinds {
            match cluster.list(kind, namespace).await {
                Ok(version) => listed.push((kind, version)),
                // Sandboxes can be run without the other kinds.
                Err(error) if error.code() == Some(404) && kind != Kind::Sandbox && Some(kind) != subject => {}
                Err(error) => return Err(connection.explain(&error, "list", kind, namespace)),
            }
        }
        Ok(Self { cluster, connection, namespace, listed })
    }

    /// Keeps the fleet current, and returns when that can no longer be done.
    pub async fn watch(&self) -> anyhow::Error {
        select_all(self.listed.iter().map(|&(kind, version)| Box::pin(self.watch_kind(kind, version)))).await.0
    }

    async fn watch_kind(&self, kind: Kind, listed: Version) -> anyhow::Error {
        let (mut from, mut broken_since) = (Some(listed), None);
        loop {
            let before = from;
            let outcome = match &mut from {
                Some(version) => self.cluster.watch_once(kind, self.namespace, version).await,
                None => self.cluster.list(kind, self.namespace).await.map(|version| from = Some(version)),
            };
            if outcome.is_ok() || from != before {
                broken_since = None;
            }
            let Err(error) = outcome else { continue };
            let explained = self.connection.explain(&error, "watch", kind, self.namespace);
            match (error.code(), broken_since.map(|since: Instant| since.elapsed())) {
                // After an outage these are borne too, since an API server that starts refuses everybody at first.
                (Some(401 | 403 | 404), None) => return explained,
                (_, Some(lasted)) if lasted > PATIENCE => return explained,
                (Some(410 | 504), _) => from = None,
                (_, None) if kind == Kind::Sandbox => {
                    screen::complain(format_args!("warning: {explained}; trying again"))
                }
                _ => {}
            }
            broken_since.get_or_insert_with(Instant::now);
            sleep(Duration::from_secs(1)).await;
        }
    }
}
