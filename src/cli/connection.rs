//! Finds the cluster as kubectl does, and says in one sentence why it cannot be read.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::api::Kind;
use crate::client::{self, ApiError, Cluster};
use crate::kubernetes::{names, quoted};
use crate::metrics::Metrics;

#[derive(clap::Args)]
pub struct Flags {
    /// The namespace; by default the context's
    #[arg(short, long, value_parser = namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig context; by default the current one
    #[arg(long)]
    pub context: Option<String>,
    /// The kubeconfig file; by default KUBECONFIG, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

fn namespace(text: &str) -> Result<String, String> {
    names::check_dns_label(text).map(|()| text.to_owned()).map_err(|rule| rule.to_string())
}

pub struct Connection {
    client: kube::Client,
    server: String,
    /// The one that was asked for, or else the context's.
    pub namespace: String,
}

impl Flags {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let config = self.config().await?;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = client::connect(config).map_err(|error| anyhow!("cannot sign in to {server}: {error}"))?;
        Ok(Connection { client, server, namespace })
    }

    /// What a suggested command needs in order to reach the same cluster.
    pub fn repeated(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let word = |text: &str| match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
            true => text.to_owned(),
            false => format!("'{}'", text.replace('\'', r"'\''")),
        };
        let flags = [("kubeconfig", &kubeconfig), ("context", &self.context)];
        flags.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", word(value.as_ref()?)))).collect()
    }

    async fn config(&self) -> anyhow::Result<kube::Config> {
        let files = self.files();
        if files.is_empty() && self.context.is_none() {
            let none = "no cluster is configured: set KUBECONFIG or --kubeconfig, or start one with `sandkeeper dev`";
            return kube::Config::incluster().map_err(|_| anyhow!(none));
        }
        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = match Kubeconfig::read_from(file).and_then(|next| merged.merge(next)) {
                Ok(merged) => merged,
                Err(KubeconfigError::ReadConfig(cause, _)) => bail!("cannot read {}: {cause}", file.display()),
                // The parser would quote the file, which holds secrets.
                Err(_) => bail!("{} is not a kubeconfig that can be read", file.display()),
            };
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        kube::Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| match error {
            KubeconfigError::CurrentContextNotSet => anyhow!("the kubeconfig has no current context: give --context"),
            KubeconfigError::LoadContext(name) => {
                anyhow!("the kubeconfig has no context {}: see `kubectl config get-contexts`", quoted(&name))
            }
            other => anyhow!("cannot use the kubeconfig: {other}"),
        })
    }

    /// Only a file that the flag names has to exist.
    fn files(&self) -> Vec<PathBuf> {
        let usual = match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) => return vec![file.clone()],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        usual.into_iter().filter(|file| file.exists()).collect()
    }
}

impl Connection {
    /// With an empty fleet.
    pub fn cluster(&self) -> Cluster {
        Cluster::new(self.client.clone(), Arc::new(Metrics::new()), client::Options::default())
    }

    /// Why `verb` failed for `kind`, in one namespace or in all.
    pub fn explain(&self, error: &ApiError, verb: &str, kind: Kind, namespace: Option<&str>) -> anyhow::Error {
        let (server, resource) = (&self.server, kind.plural());
        let scope = namespace.map_or_else(|| "all namespaces".to_owned(), |name| format!("namespace {name}"));
        match error {
            ApiError::NoReply(cause) => anyhow!("cannot reach the cluster at {server}: {cause}"),
            ApiError::Refused { code: 401, .. } => {
                anyhow!("the cluster at {server} does not accept your credentials: sign in again")
            }
            ApiError::Refused { code: 403, .. } => {
                anyhow!("you may not {verb} {resource} in {scope}: ask an administrator for that right")
            }
            ApiError::Refused { code: 404, .. } => {
                anyhow!("the cluster has no {kind} CRD: install it with `sandkeeper crds | kubectl apply -f -`")
            }
            ApiError::Refused { message, .. } => anyhow!("cannot {verb} {resource} in {scope}: {message}"),
        }
    }
}
