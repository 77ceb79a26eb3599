//! What the operator's flags tell the planners.

use jiff::SignedDuration;

#[derive(Clone, Debug)]
pub struct Settings {
    pub recovery_window: SignedDuration,
    pub progress_deadline: SignedDuration,
    pub recycle_timeout: SignedDuration,
    pub recycle_grace: SignedDuration,
    /// Where the injection ConfigMap is.
    pub namespace: String,
    pub max_message_len: usize,
    /// The file that tells a runtime to drop its CSI mounts.
    pub csi_reset_file: Option<String>,
    /// The Pod annotation that carries the checkpoint to restore.
    pub checkpoint_annotation: Option<String>,
    /// Whether we hold certificates for the agent runtime.
    pub runtime_tls: bool,
    pub pod_rate_limit: Option<PodRateLimit>,
    /// Whether a claim may ask for a resize.
    pub resize_allowed: bool,
    /// Goes into the names of pool members, to keep them apart across clusters.
    pub name_infix: Option<String>,
    pub set_batch: usize,
    pub claim_batch: usize,
    pub claim_max_batch: usize,
}

/// Holds back ordinary first Pods while more than `threshold` Sandboxes with a priority are starting.
#[derive(Clone, Copy, Debug)]
pub struct PodRateLimit {
    pub threshold: usize,
    pub max_delay: SignedDuration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            recovery_window: SignedDuration::from_mins(5),
            progress_deadline: SignedDuration::from_mins(10),
            recycle_timeout: SignedDuration::from_secs(60),
            recycle_grace: SignedDuration::from_secs(10),
            namespace: "sandbox-system".into(),
            max_message_len: 1024,
            csi_reset_file: None,
            checkpoint_annotation: None,
            runtime_tls: false,
            pod_rate_limit: None,
            resize_allowed: true,
            name_infix: None,
            set_batch: 16,
            claim_batch: 5,
            claim_max_batch: 50,
        }
    }
}
