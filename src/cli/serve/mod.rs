//! `sandkeeper serve`: the service.

pub mod environment;
mod flags;
pub mod gates;
pub mod inherited;
mod leading;
mod logging;
mod ports;
mod settings;
mod threads;
mod values;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::client::{self, Cluster};
use crate::controller::{self, lease::Elector};
use crate::metrics::Metrics;
use crate::server::probes::Checks;
use crate::server::review::Reviewer;
use crate::server::rights::{self, Right};
use environment::Environment;
pub use flags::Args;
use gates::{Gate, Gates};
use leading::Candidate;
use ports::Ports;
use threads::Threads;

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::start(args.log_format, args.log_level);
    raise_open_file_limit();
    threads::run(async |threads| {
        let stop = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, stop) = (signal(kind).context("cannot listen for signals")?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                tracing::info!("stopping");
                stop.cancel();
            });
        }
        let config = cluster_config(&args).await.context("cannot find a cluster; set KUBECONFIG or --kubeconfig")?;
        serve(args, config, stop, threads).await.map(|()| ExitCode::SUCCESS)
    })
}

/// Some container runtimes start a process with room for 1,024 files, which is less than one port's connections.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

async fn cluster_config(args: &Args) -> anyhow::Result<kube::Config> {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let kubeconfig = match flags::path(&args.kubeconfig) {
        Some(path) => Kubeconfig::read_from(path)?,
        None if is_set("KUBERNETES_SERVICE_HOST") && !is_set("KUBECONFIG") => return Ok(kube::Config::incluster()?),
        None => Kubeconfig::read()?,
    };
    Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)
}

/// Serves until `stop`, then drains and hands over.
async fn serve(args: Args, config: kube::Config, stop: CancellationToken, threads: Threads) -> anyhow::Result<()> {
    let environment = Environment::read(|variable| std::env::var(variable).ok())?;
    let gates = Gates::merge(&args.feature_gates)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), cluster = %config.cluster_url, "starting");
    report_settings_without_effect(&args, &environment, &gates);

    let client = client::connect(config).context("cannot set up a client for the cluster")?;
    let metrics = Arc::new(Metrics::new());
    let options =
        client::Options { labelled_pods_only: gates.is_on(Gate::CachePodLabelSelector), ..Default::default() };
    let cluster = Cluster::new(client.clone(), metrics.clone(), options);
    threads.pace.follow(cluster.clone());
    let runtime = Arc::new(settings::runtime(&args, &environment, client.clone())?);

    let mut ports = Ports::bind(&args, &environment, client.clone(), metrics.clone(), threads.ports).await?;
    ports.serve_probes(liveness(&cluster), readiness(&cluster));
    ports.serve_metrics(cluster.clone(), args.metrics.metric_labels_allowlist.clone().unwrap_or_default());

    // Dropping the set ends these. They outlast `stop`, because admission reads the fleet while it drains.
    let mut background = JoinSet::new();
    let watched = cluster.clone();
    background.spawn(async move { watched.watch(CancellationToken::new()).await });
    background.spawn(report_missing_rights(client.clone(), settings::wanted_rights(&args)));

    let username = match environment.username.clone() {
        Some(username) => Some(username),
        None => stop.run_until_cancelled(rights::own_username(&client)).await,
    };
    let Some(username) = username else { return Ok(()) };
    let elector = || Elector::new(client.clone(), &args.leader_elect_namespace, args.leader_elect_lease_duration);
    let candidate = Candidate::new(args.leader_elect.then(elector), stop.clone()).await;
    let reviewer = Reviewer { cluster: cluster.clone(), policy: settings::policy(&args), username };
    ports.serve_webhook(reviewer.into_router(), candidate.leading());

    let options = settings::controllers(&args, &environment, &gates);
    let lead = async |term| controller::run(cluster.clone(), runtime.clone(), options.clone(), term).await;
    tokio::join!(ports.run(&stop), candidate.run(&metrics, lead));
    Ok(())
}

fn liveness(cluster: &Cluster) -> Checks {
    let (mut checks, cluster) = (Checks::default(), cluster.clone());
    checks.add("watches", move || cluster.stalled());
    checks
}

fn readiness(cluster: &Cluster) -> Checks {
    let (mut checks, cluster) = (liveness(cluster), cluster.clone());
    checks
        .add("caches", move || (!cluster.is_synced()).then(|| "not filled yet; the log says why, if it lasts".into()));
    checks
}

async fn report_missing_rights(client: kube::Client, wanted: Vec<Right>) {
    for right in wanted {
        right.report_if_missing(&client).await;
    }
}

fn report_settings_without_effect(args: &Args, environment: &Environment, gates: &Gates) {
    for (flag, why) in &args.inherited.0 {
        tracing::info!("--{flag} has no effect: {why}");
    }
    for gate in gates.set_without_effect() {
        tracing::info!("feature gate {gate:?} has no effect");
    }
    for variable in &environment.without_effect {
        tracing::info!("{variable} has no effect: there is no Commit controller");
    }
}
