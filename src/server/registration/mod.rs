//! Keeps the two webhook configurations pointing at us and trusting us.
//!
//! Every replica owns the trust bundle of our entries. Only the leader adds entries or moves the URL, so that we do not
//! fight a controller that is being replaced. Whatever else people edit stays as they left it.

mod entries;
mod trust;

use std::time::Instant;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{BoxFuture, join_all};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, PostParams};
use rustls::pki_types::CertificateDer;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::api::{call, watch_one};
use super::certificates::certificates_in;
pub use entries::Configuration;
use entries::Entry;
use trust::Trust;

type Authority = CertificateDer<'static>;

/// Every path that a configuration of ours names.
pub fn paths() -> impl Iterator<Item = &'static str> {
    Configuration::ALL.into_iter().flat_map(Configuration::entries).map(|entry| entry.path)
}

pub struct Registration {
    client: kube::Client,
    /// `https://HOST:PORT`, when the API server reaches us without a Service.
    url: Option<String>,
    leading: watch::Receiver<bool>,
    trust: [Trust<Authority>; 2],
    /// Our standing at the last registration that succeeded.
    registered_as: Option<Standing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Standby,
    NewLeader,
    Leader,
}

impl Registration {
    pub fn new(client: kube::Client, url: Option<String>, leading: watch::Receiver<bool>) -> Self {
        Self { client, url, leading, trust: [Trust::new(), Trust::new()], registered_as: None }
    }

    /// Notifies `changed` whenever [`Self::ensure`] might have work. Never ends.
    pub(super) fn watch<'a>(&self, changed: &'a Notify) -> BoxFuture<'a, ()> {
        let watches = Configuration::ALL.map(|which| watch_one(self.api(which), which.name(), changed));
        let mut leading = self.leading.clone();
        Box::pin(async move {
            let terms = async {
                while leading.changed().await.is_ok() {
                    changed.notify_one();
                }
            };
            tokio::join!(join_all(watches), terms);
        })
    }

    /// Makes both configurations trust `authorities`. Returns whether that took a write.
    pub(super) async fn ensure(&mut self, authorities: &[Authority]) -> anyhow::Result<bool> {
        let standing = match (*self.leading.borrow(), self.registered_as) {
            (false, _) => Standing::Standby,
            (true, None | Some(Standing::Standby)) => Standing::NewLeader,
            (true, Some(_)) => Standing::Leader,
        };
        // One that is missing or forbidden must not leave the other without its bundle.
        let mutating = self.ensure_one(Configuration::Mutating, standing, authorities).await;
        let validating = self.ensure_one(Configuration::Validating, standing, authorities).await;
        let wrote = mutating? | validating?;
        self.registered_as = Some(standing);
        Ok(wrote)
    }

    async fn ensure_one(
        &mut self,
        which: Configuration,
        standing: Standing,
        authorities: &[Authority],
    ) -> anyhow::Result<bool> {
        let (api, kind, name) = (self.api(which), which.kind(), which.name());
        let stored = call(&format!("read {kind} {name}"), api.get_opt(name)).await?;
        let exists = stored.is_some();
        // Deleting the configurations is how admission is switched off in a hurry, so only a fresh start undoes it.
        let may_create = self.url.is_some() && (self.registered_as.is_none() || standing == Standing::NewLeader);
        let mut object = stored
            .or_else(|| may_create.then(|| DynamicObject::new(name, &resource(which)).data(json!({}))))
            .with_context(|| {
                format!(
                    "{kind} {name} does not exist: apply the manifests, or start with --webhook-url to have it created"
                )
            })?;

        let before = object.data["webhooks"].as_array().cloned().unwrap_or_default();
        let mut webhooks = before.clone();
        route(&mut webhooks, which, self.url.as_deref(), if exists { standing } else { Standing::NewLeader });
        let injected =
            object.metadata.annotations.iter().flatten().any(|(key, _)| key.starts_with("cert-manager.io/inject-ca"));
        if !authorities.is_empty() && !injected {
            set_bundle(&mut webhooks, which, &mut self.trust[which as usize], authorities);
        }
        if webhooks == before {
            return Ok(false);
        }

        object.data["webhooks"] = webhooks.into();
        if exists {
            call(&format!("update {kind} {name}"), api.replace(name, &PostParams::default(), &object)).await?;
        } else {
            call(&format!("create {kind} {name}"), api.create(&PostParams::default(), &object)).await?;
        }
        tracing::info!(configuration = name, "registered the webhooks");
        Ok(true)
    }

    // Untyped, so that fields newer than this build survive our update.
    fn api(&self, which: Configuration) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &resource(which))
    }
}

fn resource(which: Configuration) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", which.kind()))
}

fn ours(which: Configuration, webhook: &Value) -> Option<&'static Entry> {
    which.entries().iter().find(|entry| webhook["name"] == entry.name)
}

/// Adds the entries that are missing and points ours at `url`, as far as `standing` allows.
fn route(webhooks: &mut Vec<Value>, which: Configuration, url: Option<&str>, standing: Standing) {
    if standing == Standing::Standby {
        return;
    }
    let claim = url.filter(|_| standing == Standing::NewLeader);
    let sibling = webhooks.iter().find_map(|webhook| Some((ours(which, webhook)?, webhook["clientConfig"].clone())));
    for entry in which.entries() {
        if webhooks.iter().any(|webhook| webhook["name"] == entry.name) {
            continue;
        }
        match &sibling {
            Some((sibling, config)) if !entry.inherited => {
                webhooks.push(entry.to_json(repath(config, sibling.path, entry.path)))
            }
            None if claim.is_some() => webhooks.push(entry.to_json(json!({}))),
            _ => {}
        }
    }

    let Some(url) = url else { return };
    for webhook in webhooks {
        let Some(entry) = ours(which, webhook) else { continue };
        // A Service that came back with re-applied manifests is replaced too. Another leader's URL is not.
        if let Some(config) = webhook["clientConfig"].as_object_mut()
            && (config.remove("service").is_some() || claim.is_some())
        {
            config.insert("url".into(), format!("{url}{}", entry.path).into());
        }
    }
}

/// A `clientConfig` that reaches the same server at another path.
fn repath(config: &Value, from: &str, to: &str) -> Value {
    let mut config = config.clone();
    if let Some(url) = config["url"].as_str() {
        config["url"] = format!("{}{to}", url.trim_end_matches(from)).into();
    } else {
        config["service"]["path"] = to.into();
    }
    config
}

fn set_bundle(webhooks: &mut [Value], which: Configuration, trust: &mut Trust<Authority>, required: &[Authority]) {
    let bundle_of = |webhook: &Value| {
        let encoded = webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default();
        certificates_in(&BASE64_STANDARD.decode(encoded).unwrap_or_default())
    };
    let mut entries: Vec<_> = webhooks.iter_mut().filter(|webhook| ours(which, webhook).is_some()).collect();
    // When only some entries were blanked, the others still tell what the bundle was.
    let fitness = |bundle: &Vec<Authority>| (required.iter().filter(|ca| bundle.contains(ca)).count(), bundle.len());
    let found = entries.iter().map(|webhook| bundle_of(webhook)).max_by_key(fitness).unwrap_or_default();

    let bundle = trust.bundle(&found, required, Instant::now());
    for webhook in entries.iter_mut().filter(|webhook| bundle_of(webhook) != bundle) {
        webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle.iter().map(pem).collect::<String>()).into();
    }
}

fn pem(certificate: &Authority) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::certificates::Pem;

    const WHICH: Configuration = Configuration::Validating;

    fn service(path: &str) -> Value {
        json!({"service": {"name": "theirs", "namespace": "elsewhere", "path": path}})
    }

    /// What an installation of OpenKruise's controller holds, and an entry of somebody else's.
    fn installed() -> Vec<Value> {
        let inherited = WHICH.entries().iter().filter(|entry| entry.inherited);
        let stranger = json!({"name": "policy.example.com", "clientConfig": service("/policy")});
        inherited.map(|entry| entry.to_json(service(entry.path))).chain([stranger]).collect()
    }

    fn routed(mut webhooks: Vec<Value>, url: Option<&str>, standing: Standing) -> Vec<Value> {
        route(&mut webhooks, WHICH, url, standing);
        webhooks
    }

    #[test]
    fn only_the_leader_adds_our_two_entries_and_at_the_same_service() {
        assert_eq!(routed(installed(), None, Standing::Standby), installed());

        let webhooks = routed(installed(), None, Standing::Leader);
        let (kept, added) = webhooks.split_at(installed().len());
        assert_eq!(kept, installed());
        let added: Vec<_> = added.iter().map(|webhook| webhook["clientConfig"].clone()).collect();
        assert_eq!(added, [service("/validate-sandboxclaim"), service("/validate-sandbox")]);
    }

    #[test]
    fn an_inherited_entry_that_somebody_removed_stays_removed() {
        let webhooks = routed(installed()[1..].to_vec(), Some("https://a:1"), Standing::NewLeader);
        assert!(webhooks.iter().all(|webhook| webhook["name"] != "v-sbs.kb.io"));
    }

    #[test]
    fn the_newest_leaders_url_stands() {
        let first = routed(installed(), Some("https://a:1"), Standing::NewLeader);
        let second = routed(first, Some("https://b:2"), Standing::NewLeader);
        assert_eq!(second[0]["clientConfig"], json!({"url": "https://b:2/validate-sandboxset"}));
        assert_eq!(second[5], installed()[5]);
        assert_eq!(routed(second.clone(), Some("https://a:1"), Standing::Leader), second);
    }

    #[test]
    fn the_bundle_goes_on_our_entries_alone_and_is_written_once() {
        let issued = Pem::default().renewed("localhost", jiff::Timestamp::now()).unwrap();
        let (authorities, mut trust, mut webhooks) = (certificates_in(&issued.authority), Trust::new(), installed());

        set_bundle(&mut webhooks, WHICH, &mut trust, &authorities);
        assert_eq!(webhooks[0]["clientConfig"]["caBundle"], BASE64_STANDARD.encode(&issued.authority));
        assert_eq!(webhooks[5], installed()[5]);

        let once = webhooks.clone();
        set_bundle(&mut webhooks, WHICH, &mut trust, &authorities);
        assert_eq!(webhooks, once);
    }
}
