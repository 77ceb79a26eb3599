//! Every call into a Pod: through the agent runtime, or through `pods/exec`.
//!
//! Whoever uses a sandbox controls the other end of these calls. So each wait and buffer has a bound, no redirect is
//! followed, and whatever comes back is stripped of the secrets that we sent before it reaches an error.

mod call;
mod endpoint;
mod exec;
mod frame;
mod hook;
mod init;
mod mount;
mod output;
mod process;
mod redact;
mod reset;
mod tls;

use std::path::PathBuf;
use std::time::Duration;

pub use hook::HookError;
pub use init::Initialised;

use crate::api::runtime::Target;

/// For one read from the API server.
const API_TIMEOUT: Duration = Duration::from_secs(30);

/// How lifecycle hooks get into a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum HookTransport {
    /// The agent runtime, or pods/exec for a Sandbox that has none.
    #[default]
    Auto,
    /// Only the agent runtime.
    Runtime,
    /// Only pods/exec, in the first container.
    Exec,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub hook_transport: HookTransport,
    /// Holds `ca.crt`, and optionally `client.crt` with `client.key`.
    pub cert_dir: Option<PathBuf>,
    /// Lets a Sandbox's annotation name the runtime's address. Whoever can annotate can then aim our calls anywhere.
    pub allow_url_override: bool,
    /// The CSI drivers that dynamic mounts may use.
    pub storage_drivers: Vec<String>,
}

/// Why a call failed. The text is bounded and holds no secret, so it can go into a status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input or our settings have to change first.
    #[error("{0}")]
    Invalid(String),
    /// Another try may succeed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Invalid(_))
    }
}

pub struct Runtime {
    client: kube::Client,
    options: Options,
    tls: Option<tls::Connector>,
    mounted: mount::Mounted,
}

impl Runtime {
    /// `client` must speak HTTP/1.1, which `pods/exec` needs, and must not repeat requests by itself.
    pub fn new(client: kube::Client, options: Options) -> Result<Self, Error> {
        let tls = options.cert_dir.as_deref().map(tls::Connector::load).transpose()?;
        Ok(Self { client, options, tls, mounted: mount::Mounted::default() })
    }

    /// Fails if the Sandbox asks for TLS and cannot have it. Makes no call.
    pub fn check_transport(&self, target: &Target) -> Result<(), Error> {
        endpoint::tls_choice(target, self.tls.as_ref()).map(drop)
    }

    fn endpoint(&self, target: &Target) -> Result<endpoint::Endpoint, Error> {
        endpoint::Endpoint::choose(target, self.tls.as_ref(), self.options.allow_url_override)
    }
}

fn api_cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => describe(other),
    }
}

/// An error with its causes, which libraries leave out of their own text.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in causes(error).skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
