//! The one real node, the service beside it, and a namespace for each test.
//!
//! ```ignore
//! let node = node().await;
//! node.create(sandbox("a").with_spec(json!({"template": template(APP[0])}))).await;
//! node.wait_ready(SANDBOX, "a").await;
//! assert_eq!(node.shell("a", "echo hi").await.success(), "hi\n");
//! ```
#![allow(dead_code, unused_imports, reason = "a filter or a single module uses a part of this")]

mod images;
mod site;

use std::ops::Deref;
use std::path::PathBuf;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio_util::either::Either;

pub use self::images::{APP, load_image, runtime_template, template};
use self::site::{Site, site};
use crate::support::{Kind, Namespace, Object, Output, Serve, Service, Value, json};

static TURN: RwLock<()> = RwLock::const_new(());

/// A new namespace on the node, deleted when this is dropped.
pub struct Node {
    namespace: Namespace,
    site: &'static Site,
    _turn: Either<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

/// Shared with other tests, under a service with webhooks and default flags that runs outside the cluster.
pub async fn node() -> Node {
    let turn = TURN.read().await;
    site().await.start_shared_service().await;
    Node::new(Either::Left(turn)).await
}

/// For this test alone, with the CRDs but no service and no webhook configuration. Whatever Deployment it leaves in
/// `sandbox-system` is removed before the next test.
pub async fn node_without_service() -> Node {
    let turn = TURN.write().await;
    site().await.stop_shared_service().await;
    Node::new(Either::Right(turn)).await
}

impl Node {
    async fn new(turn: Either<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>) -> Self {
        let site = site().await;
        let namespace = site.namespace(&format!("test-{:08x}", fastrand::u32(..))).await;
        namespace.kubectl(&["create", "namespace", &namespace.name]).await.success();
        // Pods are refused until it exists.
        namespace.wait_for(Kind("v1", "ServiceAccount"), "default", |_| true).await;
        Self { namespace, site, _turn: turn }
    }

    /// A service with other flags, for a test from [`node_without_service`].
    pub async fn serve(&self, serve: &Serve) -> Service {
        self.site.serve(serve).await
    }

    /// Runs a shell script in the Pod's first container.
    pub async fn shell(&self, pod: &str, script: &str) -> Output {
        self.kubectl(&["exec", pod, "--", "sh", "-c", script]).await
    }

    /// Makes a PersistentVolume on a new folder of the node, since nothing provisions one.
    pub async fn volume(&self, name: &str) -> Volume {
        let class = format!("{}-{name}", self.name);
        let folder = self.site.folder.join(&class);
        std::fs::create_dir(&folder).unwrap();
        let (terms, size) =
            (json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"]}), json!({"storage": "1Gi"}));
        let spec = terms.clone().with(json!({"capacity": size, "hostPath": {"path": folder}}));
        let volume = json!({"metadata": {"name": class}, "spec": spec});
        self.api.post("/api/v1/persistentvolumes", &volume).await.unwrap();
        let claim = json!({"metadata": {"name": name}, "spec": terms.with(json!({"resources": {"requests": size}}))});
        Volume { claim, folder }
    }
}

pub struct Volume {
    /// Binds to this volume only. It suits `volumeClaimTemplates`, and a claim of its own.
    pub claim: Value,
    pub folder: PathBuf,
}

impl Deref for Node {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let delete = ["delete", "namespace", &self.name, "--wait=false", "--ignore-not-found", "--request-timeout=30s"];
        let _ = std::process::Command::new("kubectl").args(delete).output();
    }
}
