//! Runs a command through the API server's `pods/exec`, for Pods that have no agent runtime.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::output::{Failure, Output, Tail};
use super::{API_TIMEOUT, Runtime, api_cause, causes};
use crate::api::runtime::Target;

/// Longer than the 30 s after which the API server gives up on a kubelet, and tells us that nothing started.
const START_TIMEOUT: Duration = Duration::from_secs(45);
const FORBIDDEN: &str = "pods/exec is forbidden: grant the controller get and create on pods/exec, or give the Sandbox \
                         the agent runtime";

impl Runtime {
    pub(super) async fn exec(
        &self,
        target: &Target,
        command: &[String],
        limit: Duration,
        output: &mut Output,
    ) -> Result<(), Failure> {
        let mut process = self.start(target, command).await?;
        let (stdout, stderr, status) = (process.stdout(), process.stderr(), process.take_status());
        let run = async {
            tokio::join!(copy(stdout, &mut output.stdout), copy(stderr, &mut output.stderr));
            status?.await
        };
        match timeout(limit, run).await {
            Ok(Some(status)) => verdict(status),
            Ok(None) => Err(Failure::Broke("the pods/exec stream ended before the process did".into())),
            Err(_) => Err(Failure::Broke(format!(
                "deadline_exceeded: timed out after {limit:?}, and may still be running since pods/exec cannot stop it"
            ))),
        }
    }

    async fn start(&self, target: &Target, command: &[String]) -> Result<AttachedProcess, Failure> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &target.namespace);
        // An exec goes by name alone, and a Sandbox's next Pod has the same name.
        let unread = |cause| Failure::NotStarted(format!("cannot read Pod {}: {cause}", target.pod));
        let pod = timeout(API_TIMEOUT, pods.get_metadata(&target.pod)).await.map_err(|_| unread("timed out".into()))?;
        if pod.map_err(|error| unread(api_cause(&error)))?.metadata.uid.as_deref() != Some(&target.pod_uid) {
            return Err(Failure::NotStarted(format!("Pod {} was replaced", target.pod)));
        }

        let parameters = AttachParams::default().container(&target.container);
        let error = match timeout(START_TIMEOUT, pods.exec(&target.pod, command, &parameters)).await {
            Ok(Ok(process)) => return Ok(process),
            Ok(Err(error)) => error,
            Err(_) => return Err(Failure::Broke(format!("pods/exec gave no answer within {START_TIMEOUT:?}"))),
        };
        let cause = api_cause(&error);
        Err(match error {
            kube::Error::Api(status) if status.code == 403 => Failure::NotStarted(format!("{FORBIDDEN} ({cause})")),
            error if never_sent_or_refused(&error) => Failure::NotStarted(format!("pods/exec: {cause}")),
            _ => Failure::Broke(format!("pods/exec: {cause}")),
        })
    }
}

fn never_sent_or_refused(error: &kube::Error) -> bool {
    use hyper_util::client::legacy;
    matches!(error, kube::Error::Api(_) | kube::Error::Auth(_) | kube::Error::BuildRequest(_))
        || causes(error).filter_map(|cause| cause.downcast_ref()).any(legacy::Error::is_connect)
}

async fn copy(stream: Option<impl AsyncRead + Unpin>, tail: &mut Tail) {
    let Some(mut stream) = stream else { return };
    let mut buffer = [0; 1024];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        tail.push(&buffer[..length]);
    }
}

fn verdict(status: Status) -> Result<(), Failure> {
    if status.status.as_deref() == Some("Success") {
        return Ok(());
    }
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode")).and_then(|cause| cause.message);
    Err(match code.and_then(|code| code.parse().ok()) {
        Some(code) => Failure::Exited(code),
        None => Failure::Broke(status.message.unwrap_or_else(|| "pods/exec failed and gave no reason".into())),
    })
}
