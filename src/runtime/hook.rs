//! Lifecycle hooks: which way they go in, and whether a failed one may be tried again.

use std::time::Duration;

use super::output::{Failure, Output};
use super::process::Process;
use super::redact::Secrets;
use super::{HookTransport, Runtime};
use crate::api::runtime::Target;

/// Each text fits a condition's message, and holds no token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HookError {
    /// The command certainly did not start, so another try cannot run it twice.
    #[error("{0}")]
    NotReached(String),
    /// The command failed, timed out, does not exist, or was lost from sight after it may have started.
    #[error("{0}")]
    Failed(String),
}

impl Runtime {
    pub async fn run_hook(&self, target: &Target, command: &[String], timeout: Duration) -> Result<(), HookError> {
        let secrets = Secrets::of(target.token.as_ref().map_or(&[], |token| token.expose().as_bytes()));
        let mut output = Output::default();
        self.deliver(target, command, timeout, &secrets, &mut output).await.map_err(|failure| {
            let message = failure.report("hook", &output, &secrets);
            match failure {
                Failure::NotStarted(_) => HookError::NotReached(message),
                Failure::Broke(_) | Failure::Exited(_) => HookError::Failed(message),
            }
        })
    }

    async fn deliver(
        &self,
        target: &Target,
        command: &[String],
        timeout: Duration,
        secrets: &Secrets,
        output: &mut Output,
    ) -> Result<(), Failure> {
        let [program, arguments @ ..] = command else {
            return Err(Failure::Broke("exec.command is empty: name a program, or remove the hook".into()));
        };
        let transport = self.options.hook_transport;
        if transport != HookTransport::Exec {
            let endpoint = self.endpoint(target).map_err(|error| Failure::NotStarted(error.to_string()))?;
            match endpoint.connect().await {
                Ok(connection) => {
                    let process = Process { program, arguments, variables: &[], timeout, secrets };
                    return process.run(&endpoint, connection, output).await;
                }
                // A runtime that is only late must be waited for: the hook needs its variables.
                Err(error) if error.is_refused() && transport == HookTransport::Auto && !target.expects_runtime => {}
                Err(error) => return Err(Failure::NotStarted(error.to_string())),
            }
        }
        self.exec(target, command, timeout, output).await
    }
}
