//! Mounts CSI volumes into a running Pod.

mod publish;
mod resolve;

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use serde::Deserialize;

use self::publish::Publish;
use super::call::{Call, DOUBLING_PAUSES, JSON, LONGEST_DETAIL};
use super::endpoint::Endpoint;
use super::output::Output;
use super::process::Process;
use super::redact::{Secrets, head};
use super::{Error, Runtime};
use crate::api::runtime::{Mount, Target};

const AT_A_TIME: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(30);
const ROUTE: &str = "/v1/storage/mounts";
const PROGRAM: &str = "/mnt/envd/sandbox-runtime-storage";
/// Only a Pod whose set-up is being retried needs its entries, so the oldest can go.
const REMEMBERED: usize = 8192;
const LONGEST_ERROR: usize = 1000;

impl Runtime {
    /// Whether each mount names a volume that can be used. Calls no Pod.
    pub async fn check_mounts(&self, mounts: &[Mount]) -> Result<(), Error> {
        each(mounts.iter().map(|mount| self.resolve(mount, 0)).collect()).await.map(drop)
    }

    /// Makes the mounts that this Pod lacks. `instance` must change whenever its runtime starts afresh.
    pub async fn mount(&self, target: &Target, mounts: &[Mount], instance: &str) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let wanted: Vec<_> = mounts
            .iter()
            .map(|mount| (Key::new(target, instance, mount), mount))
            .filter(|(key, _)| seen.insert(key.mount) && !self.mounted.entries().contains(key))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let endpoint = &self.endpoint(target)?;
        let requests = each(wanted.iter().map(|(key, mount)| self.resolve(mount, key.mount)).collect()).await?;
        let attempts = wanted.iter().zip(&requests).map(|((key, mount), request)| async move {
            let result = publish(endpoint, target, request).await.inspect(|()| self.mounted.insert(*key));
            result.map_err(|error| {
                Error::Failed(format!("cannot mount volume {} at {}: {error}", mount.pv_name, mount.mount_path))
            })
        });
        each(attempts.collect()).await.map(drop)
    }
}

/// Runs all of `work`, a few at a time, and joins the errors.
async fn each<T>(work: Vec<impl Future<Output = Result<T, Error>>>) -> Result<Vec<T>, Error> {
    let mut numbered = Vec::new();
    for (index, work) in work.into_iter().enumerate() {
        numbered.push(async move { (index, work.await) });
    }
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(AT_A_TIME).collect().await;
    results.sort_by_key(|(index, _)| *index);

    let errors: Vec<_> = results.iter().filter_map(|(_, result)| result.as_ref().err()).collect();
    if errors.is_empty() {
        return results.into_iter().map(|(_, result)| result).collect();
    }
    let kind = if errors.iter().any(|error| error.is_permanent()) { Error::Invalid } else { Error::Failed };
    Err(kind(head(&errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "), LONGEST_ERROR)))
}

async fn publish(endpoint: &Endpoint, target: &Target, request: &Publish) -> Result<(), Error> {
    let mut secrets = Secrets::of(endpoint.token());
    for secret in request.secrets.values() {
        secrets.add(secret.as_bytes());
    }
    if endpoint.is_tls() {
        return publish_by_route(endpoint, request, &secrets).await;
    }
    let config = BASE64_STANDARD.encode(request.to_protobuf());
    secrets.add(config.as_bytes());
    let process = Process {
        program: PROGRAM,
        arguments: &["mount", "--driver", &request.driver, "--config", &config].map(String::from),
        variables: &[("POD_UID", &target.pod_uid)],
        timeout: TIMEOUT,
        secrets: &secrets,
    };
    let connection = endpoint.connect().await.map_err(|error| Error::Failed(error.to_string()))?;
    let mut output = Output::default();
    let result = process.run(endpoint, connection, &mut output).await;
    result.map_err(|failure| Error::Failed(failure.report("mount", &output, &secrets)))
}

async fn publish_by_route(endpoint: &Endpoint, request: &Publish, secrets: &Secrets) -> Result<(), Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outcome {
        success: bool,
        message: Option<String>,
    }

    let body = serde_json::json!({ "driver": request.driver, "publishRequest": request.to_json() }).to_string().into();
    let call = Call { path: ROUTE, headers: JSON, body, timeout: TIMEOUT, pauses: DOUBLING_PAUSES, secrets };
    let body = call.accept(call.send(endpoint).await?)?;
    let outcome: Outcome = serde_json::from_slice(&body).unwrap_or_default();
    if outcome.success {
        return Ok(());
    }
    let detail = secrets.head(outcome.message.map_or(body, String::into_bytes), LONGEST_DETAIL);
    Err(Error::Failed(format!("runtime API {ROUTE} did not report success: {detail}")))
}

/// One mount in one run of one Pod's runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    pod: u64,
    /// Also makes the volume ID, so that a driver sees a repeat as the same mount, even after we restart.
    mount: u64,
}

impl Key {
    fn new(target: &Target, instance: &str, mount: &Mount) -> Self {
        let what = (&mount.pv_name, &mount.mount_path, &mount.sub_path, mount.read_only);
        Self { pod: digest(&target.pod_uid), mount: digest((&target.pod_uid, instance, what)) }
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The most recent mounts that succeeded.
#[derive(Default)]
pub struct Mounted(Mutex<VecDeque<Key>>);

impl Mounted {
    pub fn forget(&self, pod_uid: &str) {
        let pod = digest(pod_uid);
        self.entries().retain(|key| key.pod != pod);
    }

    fn insert(&self, key: Key) {
        let mut entries = self.entries();
        entries.truncate(REMEMBERED - 1);
        entries.push_front(key);
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Key>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_of_mounts_drops_its_oldest_entries() {
        let mounted = Mounted::default();
        for mount in 0..=REMEMBERED as u64 {
            mounted.insert(Key { pod: 1, mount });
        }
        let entries = mounted.entries();
        assert_eq!((entries.len(), entries.back().map(|key| key.mount)), (REMEMBERED, Some(1)));
    }
}
