//! Where a certificate comes from.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ApiResource, PostParams};
use tokio::sync::Notify;

use super::material::{Material, Pem};
use crate::server::api::{call, watch_one};

const FILE_POLL: Duration = Duration::from_secs(1);

pub enum Source {
    /// Issued by us and shared between replicas in a Secret.
    Secret {
        client: kube::Client,
        namespace: String,
        secret: String,
        host: String,
    },
    Files(Files),
    /// Issued by us and kept in memory, for a port whose clients do not verify it.
    SelfSigned(Pem),
}

impl Source {
    pub(super) async fn load(&mut self) -> anyhow::Result<Material> {
        let now = Timestamp::now();
        match self {
            Self::Secret { client, namespace, secret, host } => {
                Ok(from_secret(&Api::namespaced(client.clone(), namespace), secret, host, now).await?.load(now)?)
            }
            Self::Files(files) => files.load(),
            Self::SelfSigned(pem) => {
                if pem.fault("localhost", now).is_some() {
                    *pem = pem.renewed("localhost", now)?;
                }
                Ok(pem.load(now)?)
            }
        }
    }

    /// Notifies `changed` whenever loading might give something new. Never ends.
    pub(super) fn watch<'a>(&self, changed: &'a Notify) -> futures::future::BoxFuture<'a, ()> {
        match self {
            Self::Secret { client, namespace, secret, .. } => {
                let api = Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Secret>(&()));
                let secret = secret.clone();
                Box::pin(async move { watch_one(api, &secret, changed).await })
            }
            Self::Files(files) => Box::pin(files.clone().watch(changed)),
            Self::SelfSigned(_) => Box::pin(std::future::pending()),
        }
    }
}

/// Reads the Secret, after mending or creating it if need be. Of replicas that do so together, the first writer wins.
async fn from_secret(api: &Api<Secret>, name: &str, host: &str, now: Timestamp) -> anyhow::Result<Pem> {
    let stored = call(&format!("read Secret {name}"), api.get_opt(name)).await?;
    let exists = stored.is_some();
    let mut secret = stored.unwrap_or_default();
    let data = secret.data.get_or_insert_default();
    let read = |key: &str| data.get(key).map(|value| value.0.clone()).unwrap_or_default();
    let pem = Pem {
        certificate: read("cert.pem"),
        key: read("key.pem"),
        authority: read("ca-cert.pem"),
        authority_key: read("ca-key.pem"),
    };
    let Some(fault) = pem.fault(host, now) else { return Ok(pem) };

    let pem = pem.renewed(host, now)?;
    // The keys that OpenKruise's controller reads and writes.
    let entries = [
        ("cert.pem", &pem.certificate),
        ("key.pem", &pem.key),
        ("ca-cert.pem", &pem.authority),
        ("ca-key.pem", &pem.authority_key),
        ("tls.crt", &pem.certificate),
        ("tls.key", &pem.key),
    ];
    data.extend(entries.map(|(key, value)| (key.to_owned(), ByteString(value.clone()))));
    if exists {
        call(&format!("update Secret {name}"), api.replace(name, &PostParams::default(), &secret)).await?;
        tracing::info!(secret = name, "renewed the webhook's certificate, because {fault}");
    } else {
        secret.metadata.name = Some(name.to_owned());
        call(&format!("create Secret {name}"), api.create(&PostParams::default(), &secret)).await?;
        tracing::info!(secret = name, "issued a new CA and certificate for the webhook");
    }
    Ok(pem)
}

/// A pair that someone else issues, with its CA in `ca.crt` beside it if we are to register that.
#[derive(Clone, Debug)]
pub struct Files {
    certificate: PathBuf,
    key: PathBuf,
    authority: PathBuf,
}

impl Files {
    pub fn new(folder: &Path, certificate: &str, key: &str) -> Self {
        Self { certificate: folder.join(certificate), key: folder.join(key), authority: folder.join("ca.crt") }
    }

    pub fn load(&self) -> anyhow::Result<Material> {
        self.read()?.load(Timestamp::now()).with_context(|| format!("cannot use {}", self.certificate.display()))
    }

    // Blocking, since three small files on a tmpfs do not earn a thread.
    fn read(&self) -> anyhow::Result<Pem> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let authority = match read(&self.authority) {
            Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::NotFound) => {
                Vec::new()
            }
            other => other?,
        };
        Ok(Pem { certificate: read(&self.certificate)?, key: read(&self.key)?, authority, authority_key: Vec::new() })
    }

    /// Compares contents: a Secret volume changes by swapping a link, which file notifications miss.
    async fn watch(self, changed: &Notify) {
        let mut seen = None;
        loop {
            let current = self.read().ok();
            if current != seen {
                seen = current;
                changed.notify_one();
            }
            tokio::time::sleep(FILE_POLL).await;
        }
    }
}
