//! One thread for the controllers, and others for the ports.
//!
//! Plans take turns at the fleet's lock anyway, and handing their small steps between threads costs more than the steps.
//! The ports are apart so that a large review or scrape holds up no claim, and a relist no review.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::{Builder, Handle};

use crate::client::{Cluster, Load};

/// A reply waits for at most this fraction of the time that it took.
const SHARE: u32 = 5;
const LONGEST: Duration = Duration::from_millis(10);

pub struct Threads {
    pub ports: Handle,
    pub pace: Pace,
}

/// Has the controllers' thread take replies and events in batches under load, since waking costs more than any one.
#[derive(Clone, Default)]
pub struct Pace(Arc<OnceLock<Cluster>>);

impl Pace {
    pub fn follow(&self, cluster: Cluster) {
        self.0.get_or_init(|| cluster);
    }

    fn idle(&self) {
        if let Some(load) = self.0.get().map(Cluster::load).filter(Load::is_busy) {
            std::thread::sleep((load.latency / SHARE).min(LONGEST));
        }
    }
}

/// Runs `work` to its end on this thread.
pub fn run<T>(work: impl AsyncFnOnce(Threads) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let pace = Pace::default();
    let mut builder = Builder::new_current_thread();
    let idle = pace.clone();
    builder.on_thread_park(move || idle.idle()).max_blocking_threads(8).enable_all();
    let (controllers, ports) = (builder.build().context("cannot start threads")?, crate::cli::threads()?);
    let result = controllers.block_on(work(Threads { ports: ports.handle().clone(), pace }));
    [controllers, ports].into_iter().for_each(crate::cli::end_threads);
    result
}
