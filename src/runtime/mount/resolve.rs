//! Turns a requested mount into a CSI request, from its PersistentVolume and that volume's Secret.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::api::core::v1::{PersistentVolume, Secret, SecretReference};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::publish::Publish;
use crate::api::runtime::Mount;
use crate::runtime::redact::head;
use crate::runtime::{API_TIMEOUT, Error, Runtime, api_cause};

/// Secrets are sent into a Pod, so they may come only from a namespace that is set aside for that.
const SECRET_NAMESPACE: &str = "sandbox-system";

impl Runtime {
    /// `seed` makes the end of the volume ID.
    pub(super) async fn resolve(&self, mount: &Mount, seed: u64) -> Result<Publish, Error> {
        self.request_for(mount, seed).await.map_err(|error| {
            let kind = if error.is_permanent() { Error::Invalid } else { Error::Failed };
            let volume = head(&mount.pv_name, 253);
            kind(format!("failed to generate csi mount options config for sandbox: volume {volume:?}: {error}"))
        })
    }

    async fn request_for(&self, mount: &Mount, seed: u64) -> Result<Publish, Error> {
        // The name becomes part of a URL.
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        if !mount.pv_name.starts_with(char::is_alphanumeric) || !mount.pv_name.chars().all(in_name) {
            return invalid("pvName must be the name of a PersistentVolume");
        }
        if mount.mount_path.is_empty() {
            return invalid("mountPath is empty: say where the volume goes, such as /data");
        }
        let volume: PersistentVolume = read(Api::all(self.client.clone()), &mount.pv_name).await?;
        let spec = volume.spec.unwrap_or_default();
        let Some(csi) = spec.csi else { return invalid("it has no spec.csi: name a CSI volume") };
        if !self.options.storage_drivers.contains(&csi.driver) {
            return invalid(format!(
                "driver {} is not supported in current environment: add it to DYNAMIC_STORAGE_DRIVER_LIST",
                csi.driver
            ));
        }
        let mut context = csi.volume_attributes.unwrap_or_default();
        if !mount.sub_path.is_empty() {
            let path = join(context.get("path").map_or("", String::as_str), &mount.sub_path)?;
            context.insert("path".into(), path);
        }
        let by_identity = context.get("authType").is_some_and(|kind| kind == "agent-identity");
        let secrets = match csi.node_publish_secret_ref {
            Some(reference) if !by_identity => self.secrets(reference).await?,
            _ => BTreeMap::new(),
        };
        Ok(Publish {
            driver: csi.driver,
            volume_id: volume_id(&mount.pv_name, seed),
            target_path: mount.mount_path.clone(),
            fs_type: csi.fs_type.unwrap_or_default(),
            mount_flags: spec.mount_options.unwrap_or_default(),
            read_only: mount.read_only || spec.access_modes.is_some_and(|modes| modes == ["ReadOnlyMany"]),
            secrets,
            context,
        })
    }

    async fn secrets(&self, reference: SecretReference) -> Result<BTreeMap<String, String>, Error> {
        let (name, namespace) = (reference.name.unwrap_or_default(), reference.namespace.unwrap_or_default());
        if !namespace.is_empty() && namespace != SECRET_NAMESPACE {
            return invalid(format!("its Secret {name} is in namespace {namespace}: move it to {SECRET_NAMESPACE}"));
        }
        let secret: Secret = read(Api::namespaced(self.client.clone(), SECRET_NAMESPACE), &name).await?;
        let entries = secret.data.into_iter().flatten().map(|(key, value)| match String::from_utf8(value.0) {
            Ok(text) => Ok((key, text)),
            Err(_) => invalid(format!("key {key} of Secret {name} is binary: CSI carries only UTF-8 text")),
        });
        entries.collect()
    }
}

async fn read<K>(api: Api<K>, name: &str) -> Result<K, Error>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let kind = K::kind(&());
    match tokio::time::timeout(API_TIMEOUT, api.get_opt(name)).await {
        Ok(Ok(Some(object))) => Ok(object),
        Ok(Ok(None)) => invalid(format!("{kind} {name} does not exist: create it first")),
        Ok(Err(error)) => Err(Error::Failed(format!("cannot read {kind} {name}: {}", api_cause(&error)))),
        Err(_) => Err(Error::Failed(format!("cannot read {kind} {name}: timed out"))),
    }
}

fn invalid<T>(cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(cause.into()))
}

fn volume_id(volume: &str, seed: u64) -> String {
    let digit = |place| char::from_digit((seed / 36_u64.pow(place) % 36) as u32, 36);
    format!("{volume}-{}", (0..6).filter_map(digit).collect::<String>())
}

/// A folder strictly below `base`. Other folders of the volume may belong to other users.
fn join(base: &str, sub_path: &str) -> Result<String, Error> {
    if !base.is_empty() && !base.starts_with('/') {
        return invalid(format!("its attribute path is {base:?}: make it absolute"));
    }
    let below = clean(sub_path);
    if below.first().is_none_or(|first| first.starts_with("..")) || sub_path.contains('\0') {
        return invalid(format!("subPath {:?} must name a folder inside the volume", head(sub_path, 100)));
    }
    let parts: Vec<_> = clean(base).into_iter().skip_while(|part| *part == "..").chain(below).collect();
    Ok(format!("/{}", parts.join("/")))
}

/// The parts of a path, with `..` left only at the front.
fn clean(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sub_path_stays_strictly_inside_the_volume() {
        for (base, sub_path, joined) in [
            ("", "a", Some("/a")),
            ("/data/", "//a/./b/", Some("/data/a/b")),
            ("/../data", "a/../b", Some("/data/b")),
            ("data", "a", None),
            ("/data", "/", None),
            ("/data", ".", None),
            ("/data", "a/..", None),
            ("/data", "/../a", None),
            ("/data", "a/../../data/a", None),
            ("/data", "a\0", None),
        ] {
            assert_eq!(join(base, sub_path).ok().as_deref(), joined, "{base} + {sub_path}");
        }
    }

    #[test]
    fn a_volume_id_ends_in_six_letters_or_digits() {
        assert_eq!([volume_id("pv", 0), volume_id("pv", 36 + 35)], ["pv-000000", "pv-z10000"]);
    }
}
