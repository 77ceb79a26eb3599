//! `sandkeeper serve`: the service.

pub mod environment;
mod flags;
pub mod gates;
pub mod inherited;
mod leading;
mod logging;
mod ports;
mod values;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::controller::lease::Elector;
use crate::metrics::Metrics;
use crate::server::probes::Checks;
use crate::server::rights;
use environment::Environment;
pub use flags::Args;
use gates::Gates;
use leading::Candidate;
use ports::Ports;

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::start(args.log_format, args.log_level);
    super::block_on(async {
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
        serve(args, config, stop).await.map(|()| ExitCode::SUCCESS)
    })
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
pub async fn serve(args: Args, mut config: kube::Config, stop: CancellationToken) -> anyhow::Result<()> {
    let environment = Environment::read(|variable| std::env::var(variable).ok())?;
    let gates = Gates::merge(&args.feature_gates)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), cluster = %config.cluster_url, "starting");
    report_settings_without_effect(&args, &environment, &gates);

    // The client's own retries would repeat writes whose outcome is unknown.
    config.default_retry = false;
    let client = kube::Client::try_from(config).context("cannot set up a client for the cluster")?;
    let metrics = Arc::new(Metrics::new());
    let mut ports = Ports::bind(&args, &environment, client.clone(), metrics.clone()).await?;

    let elector = || Elector::new(client.clone(), &args.leader_elect_namespace, args.leader_elect_lease_duration);
    let (live, ready) = (Checks::default(), Checks::default());
    ports.serve_probes(live, ready);
    let rendered = metrics.clone();
    ports.serve_metrics(move || rendered.render().into());
    let candidate = Candidate::new(args.leader_elect.then(elector), stop.clone()).await;
    let _username = rights::own_username(&client).await;
    ports.serve_webhook(axum::Router::new(), candidate.leading());

    tokio::join!(ports.run(&stop), candidate.run(&metrics, async |term| term.ended().await));
    Ok(())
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
