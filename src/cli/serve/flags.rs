//! The flags of `serve`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use super::gates::Gates;
use super::inherited::{Inherited, switch};
use super::logging::{self, LogFormat};
use super::values::{self, Bind, List, WebhookUrl};
use crate::api::upgrade::{parse_progress_deadline, parse_recovery_window};
use crate::metrics::ShownLabels;
use crate::runtime::HookTransport;

#[derive(Clone, Debug, clap::Parser)]
#[command(args_override_self = true, mut_args = go_booleans)]
pub struct Args {
    /// The kubeconfig file. Without it: KUBECONFIG, then the Pod's service account, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<OsString>,
    /// Where /healthz and /readyz listen; 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081", value_parser = values::bind)]
    pub health_probe_bind_address: Bind,
    /// How long to go on answering after SIGTERM, while the Service drops this replica [default: 2s, or 0 with no Service]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub shutdown_delay: Option<SignedDuration>,
    /// text or json
    #[arg(long, alias = "zap-encoder", value_name = "FORMAT", default_value = "text", hide_possible_values = true)]
    pub log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, alias = "zap-log-level", value_name = "LEVEL", default_value = "info", value_parser = logging::level)]
    pub log_level: tracing::Level,
    /// NAME=true,OTHER=false
    #[arg(long, value_name = "GATES", value_parser = Gates::parse)]
    pub feature_gates: Vec<Gates>,

    /// Run the controllers only while holding the Lease. Needed for more than one replica
    #[arg(long, default_value = "false", help_heading = ELECTION)]
    pub leader_elect: bool,
    /// The namespace of the Lease
    #[arg(long, value_name = "NAME", default_value = "sandbox-system", value_parser = values::namespace, help_heading = ELECTION)]
    pub leader_elect_namespace: String,
    /// How long a standby waits for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::lease_duration, help_heading = ELECTION)]
    pub leader_elect_lease_duration: Duration,

    #[command(flatten)]
    pub webhook: WebhookFlags,
    #[command(flatten)]
    pub metrics: MetricsFlags,
    #[command(flatten)]
    pub controllers: ControllerFlags,
    #[command(flatten)]
    pub inherited: Inherited,
}

const ELECTION: &str = "Leader election";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Admission")]
pub struct WebhookFlags {
    /// Where the webhook listens
    #[arg(long, value_name = "ADDRESS", default_value = ":9443", value_parser = values::bind)]
    pub webhook_bind_address: Bind,
    /// Register https://HOST:PORT in place of the Service, and create the webhook configurations if they are missing
    #[arg(long, value_name = "URL", value_parser = values::webhook_url)]
    pub webhook_url: Option<WebhookUrl>,
    /// A folder with your own certificate and key, and optionally their ca.crt. Without it, sandkeeper issues its own
    #[arg(long, value_name = "FOLDER")]
    pub webhook_cert_path: Option<OsString>,
    /// The certificate's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.crt")]
    pub webhook_cert_name: String,
    /// The key's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.key")]
    pub webhook_cert_key: String,
    /// Offer HTTP/2 on the webhook and secure metrics ports
    #[arg(long, default_value = "false")]
    pub enable_http2: bool,
    /// Accept templates with privileged containers
    #[arg(long, default_value = "true")]
    pub allow_privileged: bool,
    /// What a new SandboxSet keeps over a pause unless it says otherwise: a list from ip, memory and filesystem
    #[arg(long, value_name = "LIST", value_parser = values::persistent_contents)]
    pub default_persistent_contents: Option<List>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricsFlags {
    /// Where /metrics listens; 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = values::bind)]
    pub metrics_bind_address: Bind,
    /// Serve HTTPS, and only to callers whose RBAC allows get on /metrics. With false: plain HTTP, to anyone
    #[arg(long, default_value = "true")]
    pub metrics_secure: bool,
    /// A folder with the certificate and key for secure metrics. Without it, they are self-signed
    #[arg(long, value_name = "FOLDER")]
    pub metrics_cert_path: Option<OsString>,
    /// The certificate's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.crt")]
    pub metrics_cert_name: String,
    /// The key's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.key")]
    pub metrics_cert_key: String,
    /// The Sandbox labels that the series sandbox_labels shows
    #[arg(long, value_name = "KEYS", value_parser = values::label_keys)]
    pub metric_labels_allowlist: Option<ShownLabels>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Controllers")]
pub struct ControllerFlags {
    /// How long an op lets an upgraded Sandbox recover before counting it as failed; 0 counts it at once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_recovery_window, allow_hyphen_values = true)]
    pub ops_recovery_window: SignedDuration,
    /// How long an op waits for a Sandbox that reports nothing, or for room to start another
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_progress_deadline, allow_hyphen_values = true)]
    pub ops_progress_deadline: SignedDuration,
    /// How lifecycle hooks get into a Pod
    #[arg(long, value_name = "TRANSPORT", default_value = "auto")]
    pub hook_transport: HookTransport,
    /// Let a Sandbox's annotation name its runtime's URL. Whoever can annotate a Sandbox can then aim calls anywhere
    #[arg(long, default_value = "true")]
    pub allow_runtime_url_annotations: bool,
    /// A folder with ca.crt, and optionally client.crt and client.key, for TLS to the agent runtime
    #[arg(long, value_name = "FOLDER")]
    pub runtime_client_cert_dir: Option<OsString>,
    /// How long a recycled Sandbox's Pod may take to be ready
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::duration)]
    pub recycle_timeout: SignedDuration,
    /// How long a recycled Sandbox rests before it returns to its pool
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    pub recycle_grace_period: SignedDuration,
    /// Where in a Sandbox with CSI mounts the reset file is written before it is recycled
    #[arg(long, value_name = "FOLDER")]
    pub csi_reset_signal_dir: Option<String>,
    /// The name of that file
    #[arg(long, value_name = "NAME", default_value = "reset")]
    pub csi_reset_signal_file: String,
    /// The Pod annotation that carries the ID of the checkpoint to restore
    #[arg(long, value_name = "KEY", value_parser = values::annotation_key)]
    pub checkpoint_id_annotation_key: Option<String>,
    /// With SandboxCreatePodRateLimitGate: other Pods wait while more priority Sandboxes than this are starting
    #[arg(long, value_name = "COUNT", default_value = "100")]
    pub priority_sandbox_threshold: usize,
    /// With SandboxCreatePodRateLimitGate: the longest that a Pod waits
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    pub max_sandbox_create_delay: u32,
    /// Most Sandboxes worked on at once
    #[arg(long, value_name = "COUNT", default_value = "500", value_parser = values::count)]
    pub sandbox_workers: usize,
    /// Most SandboxClaims worked on at once
    #[arg(long, value_name = "COUNT", default_value = "500", value_parser = values::count)]
    pub sandboxclaim_workers: usize,
    /// Most SandboxSets worked on at once
    #[arg(long, value_name = "COUNT", default_value = "3", value_parser = values::count)]
    pub sandboxset_workers: usize,
    /// Most ops worked on at once
    #[arg(long, value_name = "COUNT", default_value = "8", value_parser = values::count)]
    pub sandboxupdateops_workers: usize,
    /// The first batch of a pool's writes. Batches double while they succeed
    #[arg(long, value_name = "COUNT", default_value = "16", value_parser = values::count)]
    pub sandboxset_initial_batch_size: usize,
    /// The first batch of Sandboxes that a claim takes
    #[arg(long, value_name = "COUNT", default_value = "5", value_parser = values::count)]
    pub sandboxclaim_initial_batch_size: usize,
    /// Most Sandboxes that a claim takes at once
    #[arg(long, value_name = "COUNT", default_value = "50", value_parser = values::count)]
    pub sandboxclaim_max_batch_size: usize,
}

fn go_booleans(flag: clap::Arg) -> clap::Arg {
    if matches!(flag.get_action(), clap::ArgAction::SetTrue) { switch(flag) } else { flag }
}

/// A flag's path. Charts pass an empty value for "not set".
pub fn path(flag: &Option<OsString>) -> Option<PathBuf> {
    flag.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn parse(flags: &str) -> Result<Args, String> {
        Args::try_parse_from(["serve"].into_iter().chain(flags.split(' '))).map_err(|error| error.to_string())
    }

    #[test]
    fn booleans_read_as_in_go_and_the_last_one_wins() {
        let args = parse("--leader-elect --metrics-secure=false --enable-http2 --enable-http2=0").unwrap();
        assert!(args.leader_elect && args.webhook.allow_privileged);
        assert!(!args.metrics.metrics_secure && !args.webhook.enable_http2);
    }

    #[test]
    fn flags_without_effect_are_accepted_and_remembered() {
        let args = parse("-v=4 --logtostderr --client-qps 50 --enable-pprof=false --webhook-cert-path=").unwrap();
        let given: Vec<_> = args.inherited.0.iter().map(|(name, _)| *name).collect();
        assert_eq!(given, ["client-qps", "enable-pprof", "v", "logtostderr"]);
        assert_eq!(path(&args.webhook.webhook_cert_path), None);
    }

    #[test]
    fn a_bad_value_names_its_flag_and_a_way_out() {
        for (flag, way_out) in [
            ("--ops-recovery-window=soon", "such as 5m"),
            ("--ops-recovery-window -1s", "zero or more, such as 5m"),
            ("--ops-progress-deadline=0", "above zero, such as 10m"),
            ("--leader-elect-lease-duration=1.5s", "such as 15s"),
            ("--leader-elect=maybe", "must be true or false"),
            ("--webhook-url=http://localhost", "such as https://127.0.0.1:9443"),
            ("--metrics-bind-address=8443", "such as :8443"),
            ("--default-persistent-contents=ip,disk", "such as ip,filesystem"),
            ("--metric-labels-allowlist=a/b/c", "for example team"),
            ("--metric-labels-allowlist=a.b,a-b", "leave one out"),
            ("--hook-transport=ssh", "auto"),
            ("--sandbox-workers=0", "such as 50"),
            ("--feature-gates=Sandbox", "such as SandboxClaim=false"),
            ("--feature-gates=Sandboxes=true", "there are [Sandbox, SandboxSet"),
            ("--tracing-mode=otel", "set it to none"),
            ("--enable-pprof", "leave the flag out"),
        ] {
            let error = parse(flag).unwrap_err();
            assert!(error.contains(flag.split(['=', ' ']).next().unwrap()) && error.contains(way_out), "{error}");
        }
    }
}
