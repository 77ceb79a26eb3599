//! Keeps a stand-in at the address of each simulated Pod of a namespace.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use sandkeeper::dev::Change;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Authority, StandIn, State};
use crate::support::{Namespace, PATIENCE, POD};

/// A new Pod, or a restart of a Pod's first container, gets a fresh stand-in with no token and no files.
pub struct Runtimes {
    runs: watch::Receiver<Vec<Run>>,
    _task: AbortOnDropHandle<()>,
}

struct Run {
    pod: String,
    uid: String,
    restarts: i32,
    stand_in: Arc<StandIn>,
}

type Prepare = Box<dyn Fn(&Pod, &mut State) + Send + Sync>;

struct Follower {
    runs: watch::Sender<Vec<Run>>,
    tls: Option<Authority>,
    prepare: Prepare,
}

impl Runtimes {
    pub fn follow(namespace: &Namespace) -> Self {
        Self::follow_with(namespace, None, |_, _| ())
    }

    /// `prepare` sees each stand-in before its first call, to give it a token or a fault.
    pub fn follow_with(
        namespace: &Namespace,
        tls: Option<&Authority>,
        prepare: impl Fn(&Pod, &mut State) + Send + Sync + 'static,
    ) -> Self {
        let (sender, runs) = watch::channel(Vec::new());
        let follower = Follower { runs: sender, tls: tls.cloned(), prepare: Box::new(prepare) };
        Self { runs, _task: AbortOnDropHandle::new(tokio::spawn(follower.run(namespace.clone()))) }
    }

    /// Every stand-in that Pods of this name have had, oldest first.
    pub fn all(&self, pod: &str) -> Vec<Arc<StandIn>> {
        self.runs.borrow().iter().filter(|run| run.pod == pod).map(|run| run.stand_in.clone()).collect()
    }

    /// Waits for a stand-in of this Pod name: 0 is the first, 1 the one after a replacement or restart.
    pub async fn nth(&self, pod: &str, index: usize) -> Arc<StandIn> {
        let mut runs = self.runs.clone();
        let started = runs.wait_for(|runs| runs.iter().filter(|run| run.pod == pod).count() > index);
        let started = matches!(tokio::time::timeout(PATIENCE, started).await, Ok(Ok(_)));
        assert!(started, "Pod {pod} never got runtime number {index}");
        self.all(pod).swap_remove(index)
    }
}

impl Follower {
    async fn run(self, namespace: Namespace) {
        let mut pods = namespace.api.follow::<Pod>(&POD.path(&namespace.name));
        loop {
            match pods.next().await {
                Change::Applied(pod) => self.serve(&pod).await,
                Change::Deleted(pod) => self.stop(|run| Some(&run.uid) == pod.metadata.uid.as_ref()).await,
                Change::Listed => {}
            }
        }
    }

    async fn serve(&self, pod: &Pod) {
        let (Some(status), Some(spec), Some(uid)) = (&pod.status, &pod.spec, pod.uid()) else { return };
        let Some(ip) = status.pod_ip.as_ref().and_then(|ip| ip.parse::<IpAddr>().ok()) else { return };
        let main = status.container_statuses.iter().flatten().find(|status| status.name == spec.containers[0].name);
        let restarts = main.map_or(0, |status| status.restart_count);
        if self.runs.borrow().iter().any(|run| run.uid == uid && run.restarts >= restarts) {
            return;
        }
        self.stop(|run| run.stand_in.ip == ip).await;
        let stand_in = StandIn::start_at(ip, self.tls.as_ref(), |state| (self.prepare)(pod, state)).await;
        let stand_in = Arc::new(stand_in.unwrap_or_else(|error| panic!("cannot listen on Pod IP {ip}: {error}")));
        self.runs.send_modify(|runs| runs.push(Run { pod: pod.name_any(), uid, restarts, stand_in }));
    }

    async fn stop(&self, which: impl Fn(&Run) -> bool) {
        let ended: Vec<_> =
            self.runs.borrow().iter().filter(|run| which(run)).map(|run| run.stand_in.clone()).collect();
        for stand_in in ended {
            stand_in.stop().await;
        }
    }
}
