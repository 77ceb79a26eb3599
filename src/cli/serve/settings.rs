//! What the flags, variables and gates tell each part.

use anyhow::Context;
use jiff::SignedDuration;
use md5::{Digest, Md5};

use super::environment::Environment;
use super::flags::{Args, path};
use super::gates::{Gate, Gates};
use super::values::Bind;
use crate::admission::Policy;
use crate::controller::{self, Workers};
use crate::plan::{PodRateLimit, Settings};
use crate::runtime::{self, HookTransport, Runtime};
use crate::server::rights::{self, Right};

pub fn policy(args: &Args) -> Policy {
    Policy {
        allow_privileged: args.webhook.allow_privileged,
        default_persistent_contents: args.webhook.default_persistent_contents.clone().unwrap_or_default().0,
    }
}

pub fn runtime(args: &Args, environment: &Environment, client: kube::Client) -> anyhow::Result<Runtime> {
    let options = runtime::Options {
        hook_transport: args.controllers.hook_transport,
        cert_dir: path(&args.controllers.runtime_client_cert_dir),
        allow_url_override: args.controllers.allow_runtime_url_annotations,
        storage_drivers: environment.storage_drivers.0.clone(),
    };
    Runtime::new(client, options).context("cannot set up calls to the agent runtime")
}

pub fn controllers(args: &Args, environment: &Environment, gates: &Gates) -> controller::Options {
    let flags = &args.controllers;
    let gated = |gate, workers| if gates.is_on(gate) { workers } else { 0 };
    let workers = Workers {
        sandbox: gated(Gate::Sandbox, flags.sandbox_workers),
        set: gated(Gate::SandboxSet, flags.sandboxset_workers),
        claim: gated(Gate::SandboxClaim, flags.sandboxclaim_workers),
        op: flags.sandboxupdateops_workers,
    };
    let given = |flag: &Option<String>| flag.clone().filter(|value| !value.is_empty());
    let reset_file = |folder: String| format!("{}/{}", folder.trim_end_matches('/'), flags.csi_reset_signal_file);
    let cluster_id = environment.cluster_id.as_ref().filter(|_| gates.is_on(Gate::SandboxMultiClusterNaming));
    let settings = Settings {
        recovery_window: flags.ops_recovery_window,
        progress_deadline: flags.ops_progress_deadline,
        recycle_timeout: flags.recycle_timeout,
        recycle_grace: flags.recycle_grace_period,
        namespace: environment.namespace.clone(),
        max_message_len: environment.message_limit,
        csi_reset_file: given(&flags.csi_reset_signal_dir).map(reset_file),
        checkpoint_annotation: given(&flags.checkpoint_id_annotation_key),
        runtime_tls: path(&flags.runtime_client_cert_dir).is_some(),
        pod_rate_limit: gates.is_on(Gate::SandboxCreatePodRateLimitGate).then(|| PodRateLimit {
            threshold: flags.priority_sandbox_threshold,
            max_delay: SignedDuration::from_secs(flags.max_sandbox_create_delay.into()),
        }),
        resize_allowed: gates.is_on(Gate::SandboxInPlaceResourceResize),
        name_infix: cluster_id.map(|id| format!("{:x}", Md5::digest(id))[..4].to_owned()),
        set_batch: flags.sandboxset_initial_batch_size,
        claim_batch: flags.sandboxclaim_initial_batch_size,
        claim_max_batch: flags.sandboxclaim_max_batch_size,
    };
    controller::Options { workers, settings }
}

/// The optional rights that these flags would use.
pub fn wanted_rights(args: &Args) -> Vec<Right> {
    let mut wanted = vec![rights::DRY_RUN];
    if args.controllers.hook_transport != HookTransport::Runtime {
        wanted.push(rights::EXEC);
    }
    if args.metrics.metrics_secure && args.metrics.metrics_bind_address != Bind::Off {
        wanted.extend([rights::TOKEN_REVIEW, rights::ACCESS_REVIEW]);
    }
    wanted
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn options(flags: &[&str]) -> controller::Options {
        let args = Args::parse_from(["serve"].iter().chain(flags));
        let environment = Environment::read(|variable| (variable == "CLUSTER_ID").then(|| "abc".into())).unwrap();
        controllers(&args, &environment, &Gates::merge(&args.feature_gates).unwrap())
    }

    #[test]
    fn the_flags_defaults_are_the_ones_that_the_planners_are_tested_with() {
        assert_eq!(format!("{:?}", options(&[])), format!("{:?}", controller::Options::default()));
    }

    #[test]
    fn gates_and_flags_reach_the_controllers() {
        let gates =
            "--feature-gates=SandboxSet=false,SandboxMultiClusterNaming=true,SandboxCreatePodRateLimitGate=true";
        let controller::Options { workers, settings } = options(&[gates, "--csi-reset-signal-dir=/run/csi/"]);
        assert_eq!((workers.set, workers.claim), (0, 500));
        assert_eq!(settings.name_infix.as_deref(), Some("9001"));
        assert_eq!(settings.csi_reset_file.as_deref(), Some("/run/csi/reset"));
        assert_eq!(settings.pod_rate_limit.map(|limit| limit.threshold), Some(100));
    }
}
