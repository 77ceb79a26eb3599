//! The three ports, as the flags ask for them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::environment::Environment;
use super::flags::{Args, path};
use super::values::{Bind, WebhookUrl};
use crate::client::Cluster;
use crate::metrics::{Metrics, ShownLabels};
use crate::server::certificates::{Files, Keeper, Pem, Source};
use crate::server::listener::{Drain, Listener};
use crate::server::probes::{self, Checks};
use crate::server::registration::Registration;
use crate::server::{measured, scrape};

/// Long enough for an API server to see that this replica is no longer an endpoint of the Service.
const SERVICE_DELAY: Duration = Duration::from_secs(2);
/// For requests under way. With the delay, it fits the 10 s that the Deployment of OpenKruise's controller allows.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Ports {
    client: kube::Client,
    metrics: Arc<Metrics>,
    http2: bool,
    delay: Duration,
    drain: Drain,
    probes: Option<Listener>,
    /// With the source of its certificate, when secure.
    scrape: Option<(Listener, Option<Source>)>,
    webhook: Option<(Listener, Source, Option<WebhookUrl>)>,
    /// Why admission cannot be relied on yet.
    unregistered: watch::Sender<Option<String>>,
    listeners: JoinSet<()>,
    /// Where requests are answered.
    threads: Handle,
    keepers: JoinSet<()>,
}

impl Ports {
    /// Binds every port and reads every given certificate, so that a mistake stops the start before anything is written.
    pub async fn bind(
        args: &Args,
        environment: &Environment,
        client: kube::Client,
        metrics: Arc<Metrics>,
        threads: Handle,
    ) -> anyhow::Result<Self> {
        let probes = listen("probes", "--health-probe-bind-address", &args.health_probe_bind_address).await?;

        let scrape = match listen("metrics", "--metrics-bind-address", &args.metrics.metrics_bind_address).await? {
            Some(listener) if args.metrics.metrics_secure => Some((listener, Some(metrics_certificate(args)?))),
            listener => listener.map(|listener| (listener, None)),
        };

        let address = if environment.webhooks { &args.webhook.webhook_bind_address } else { &Bind::Off };
        let mut webhook = None;
        if let Some(listener) = listen("webhook", "--webhook-bind-address", address).await? {
            let mut url = args.webhook.webhook_url.clone().or_else(|| environment.webhook_url.clone());
            url.iter_mut().filter(|url| url.port == 0).for_each(|url| url.port = listener.address().port());
            webhook = Some((listener, webhook_certificate(args, environment, url.as_ref(), &client)?, url));
        }

        let default_delay = if matches!(webhook, Some((_, _, None))) { SERVICE_DELAY } else { Duration::ZERO };
        Ok(Self {
            client,
            metrics,
            http2: args.webhook.enable_http2,
            delay: args.shutdown_delay.map_or(default_delay, |delay| delay.unsigned_abs()),
            drain: Drain::default(),
            unregistered: watch::Sender::new(webhook.as_ref().map(|_| "not registered yet".into())),
            probes,
            scrape,
            webhook,
            listeners: JoinSet::new(),
            threads,
            keepers: JoinSet::new(),
        })
    }

    pub fn serve_probes(&mut self, live: Checks, mut ready: Checks) {
        let Some(listener) = self.probes.take() else { return };
        let (unregistered, leaving) = (self.unregistered.subscribe(), self.drain.leaving.clone());
        ready.add("webhooks", move || unregistered.borrow().clone());
        ready.add("running", move || leaving.is_cancelled().then(|| "stopping".into()));
        self.serve(listener, probes::routes(live, ready));
    }

    pub fn serve_metrics(&mut self, cluster: Cluster, shown: ShownLabels) {
        let Some((mut listener, certificate)) = self.scrape.take() else { return };
        let routes = scrape::routes(cluster, shown, certificate.is_some());
        if let Some(source) = certificate {
            let keeper = Keeper::new("metrics", source, None, self.metrics.clone());
            listener = listener.with_tls(keeper.served(), self.http2);
            self.keepers.spawn(keeper.run(watch::Sender::new(None)));
        }
        self.serve(listener, routes);
    }

    pub fn serve_webhook(&mut self, reviews: Router, leading: watch::Receiver<bool>) {
        let Some((listener, source, url)) = self.webhook.take() else { return };
        let registration = Registration::new(self.client.clone(), url.map(|url| url.to_string()), leading);
        let keeper = Keeper::new("webhook", source, Some(registration), self.metrics.clone());
        self.serve(listener.with_tls(keeper.served(), self.http2), measured(reviews, self.metrics.clone()));
        self.keepers.spawn(keeper.run(self.unregistered.clone()));
    }

    /// Serves until `stop`, then drains.
    pub async fn run(mut self, stop: &CancellationToken) {
        stop.cancelled().await;
        // Nothing that we write from here on could be kept up.
        self.keepers.abort_all();
        self.drain.leaving.cancel();
        sleep(self.delay).await;
        self.drain.closed.cancel();
        if timeout(DRAIN_TIMEOUT, self.listeners.join_all()).await.is_err() {
            tracing::warn!("dropped requests that were still under way after {DRAIN_TIMEOUT:?}");
        }
    }

    fn serve(&mut self, listener: Listener, routes: Router) {
        self.listeners.spawn_on(listener.serve(routes, self.metrics.clone(), self.drain.clone()), &self.threads);
    }
}

async fn listen(name: &'static str, flag: &str, address: &Bind) -> anyhow::Result<Option<Listener>> {
    let Bind::At { host, port } = address else { return Ok(None) };
    Listener::bind(name, host, *port).await.map(Some).with_context(|| format!("{flag}: cannot listen on {host}:{port}"))
}

fn metrics_certificate(args: &Args) -> anyhow::Result<Source> {
    let flags = &args.metrics;
    let Some(folder) = path(&flags.metrics_cert_path) else { return Ok(Source::SelfSigned(Pem::default())) };
    checked(Files::new(&folder, &flags.metrics_cert_name, &flags.metrics_cert_key)).context("--metrics-cert-path")
}

fn webhook_certificate(
    args: &Args,
    environment: &Environment,
    url: Option<&WebhookUrl>,
    client: &kube::Client,
) -> anyhow::Result<Source> {
    let Environment { namespace, secret, service, self_filled_folder, .. } = environment;
    let flags = &args.webhook;
    // The Deployment of OpenKruise's controller names the folder that the program itself fills from the Secret. We
    // serve the Secret from memory instead, which also works on a read-only root.
    match path(&flags.webhook_cert_path).filter(|folder| folder != self_filled_folder) {
        Some(folder) => checked(Files::new(&folder, &flags.webhook_cert_name, &flags.webhook_cert_key))
            .context("--webhook-cert-path (leave it out to have a certificate issued)"),
        None => Ok(Source::Secret {
            client: client.clone(),
            namespace: namespace.clone(),
            secret: secret.clone(),
            host: url.map_or_else(|| format!("{service}.{namespace}.svc"), |url| url.host.clone()),
        }),
    }
}

fn checked(files: Files) -> anyhow::Result<Source> {
    files.load().map(|_| Source::Files(files))
}
