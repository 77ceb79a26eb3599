//! Every label, annotation and finalizer that we read or write.

pub const PREFIX: &str = "agents.kruise.io/";
pub const E2B_PREFIX: &str = "e2b.agents.kruise.io/";

pub mod label {
    /// On a Pod, as a label and an annotation, with the value [`CREATED_BY_SANDBOX`].
    pub const CREATED_BY: &str = "agents.kruise.io/created-by";
    pub const CREATED_BY_SANDBOX: &str = "sandbox";
    /// On a Pod: the revision of the template that it runs.
    pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
    /// On a claimed Sandbox's Pod: the claim's UID.
    pub const OWNER: &str = "agents.kruise.io/owner";

    pub const POOL: &str = "agents.kruise.io/sandbox-pool";
    pub const TEMPLATE: &str = "agents.kruise.io/sandbox-template";
    pub const CLAIMED: &str = "agents.kruise.io/sandbox-claimed";
    /// The revision of the pool that made the Sandbox.
    pub const TEMPLATE_HASH: &str = "agents.kruise.io/template-hash";
    pub const CLAIM_NAME: &str = "agents.kruise.io/claim-name";
    pub const SANDBOX_ID: &str = "agents.kruise.io/sandbox-id";
    pub const RESERVED_FAILED: &str = "agents.kruise.io/reserved-failed-sandbox";

    /// The name of the op that last started the Sandbox.
    pub const UPDATE_OPS: &str = "agents.kruise.io/update-ops";
    pub const UPGRADE_FAILED: &str = "agents.kruise.io/upgrade-failed";
    /// The UID of the op that works on the Sandbox now.
    pub const UPGRADE_LOCK: &str = "agents.kruise.io/upgrade-lock";

    /// On a Checkpoint.
    pub const SANDBOX_NAME: &str = "agents.kruise.io/sandbox-name";
    pub const CHECKPOINT_TYPE: &str = "agents.kruise.io/checkpoint-type";
}

pub mod annotation {
    pub const IMMUTABLE_HASH: &str = "sandbox.agents.kruise.io/hash-immutable-part";
    /// `<our revision>=<stored revision>`, where another controller named the same template differently.
    pub const ADOPTED_REVISION: &str = "agents.kruise.io/adopted-revision";
    /// `<Pod UID>/<hash of its immutable part>`, for an inherited Pod that [`IMMUTABLE_HASH`] does not describe.
    pub const POD_BASELINE: &str = "agents.kruise.io/pod-baseline";
    pub const PAUSE_RETENTION: &str = "agents.kruise.io/reserve-paused-sandbox-duration";
    pub const PRIORITY: &str = "agents.kruise.io/sandbox-priority";

    /// On a Pod: the images and resources that its template asked for, before any webhook changed them.
    pub const APPLIED_TEMPLATE: &str = "agents.kruise.io/applied-template";
    /// On a Pod.
    pub const INPLACE_STATE: &str = "agents.kruise.io/inplace-update-state";

    pub const RESUME_TRIGGER: &str = "agents.kruise.io/upgrade-resume-trigger";
    /// On a Sandbox: an [`OpRecord`](crate::api::upgrade::OpRecord).
    pub const UPGRADE_RECORD: &str = "agents.kruise.io/upgrade-record";
    /// On an op.
    pub const ON_CONFLICT: &str = "agents.kruise.io/on-conflict";
    pub const RECOVERY_WINDOW: &str = "agents.kruise.io/recovery-window";
    pub const PROGRESS_DEADLINE: &str = "agents.kruise.io/progress-deadline";

    pub const LOCK: &str = "agents.kruise.io/lock";
    pub const OWNER: &str = "agents.kruise.io/owner";
    /// The value of [`OWNER`] on a member that is locked for removal.
    pub const OWNER_SCALE_DOWN: &str = "__manager_scale_down";
    pub const CLAIM_TIMESTAMP: &str = "agents.kruise.io/claim-timestamp";
    pub const CLAIM_METADATA: &str = "agents.kruise.io/updated-metadata-in-claim";
    pub const CLAIM_PREPARING: &str = "agents.kruise.io/claim-preparing";

    pub const CLEANUP: &str = "agents.kruise.io/cleanup";
    pub const CLEANUP_ENABLED: &str = "agents.kruise.io/cleanup-enabled";
    pub const CLEANUP_RETAIN_ON_FAILURE: &str = "agents.kruise.io/cleanup-retain-on-failure";
    /// On a SandboxTemplate.
    pub const CLEANUP_CANDIDATE: &str = "agents.kruise.io/cleanup-candidate";
    /// On a SandboxSet.
    pub const RECYCLE_POLICY: &str = "agents.kruise.io/recycle-policy";

    pub const INIT_RUNTIME_REQUEST: &str = "agents.kruise.io/init-runtime-request";
    pub const RUNTIME_TOKEN: &str = "agents.kruise.io/runtime-access-token";
    pub const RUNTIME_URL: &str = "agents.kruise.io/runtime-url";
    pub const RUNTIME_TLS_PORT: &str = "agents.kruise.io/runtime-tls-port";
    /// `<Pod UID>/<restart count>` of the restarted container whose runtime was initialised again.
    pub const RUNTIME_INSTANCE: &str = "agents.kruise.io/runtime-instance";
    pub const ENVD_TOKEN: &str = "e2b.agents.kruise.io/envd-access-token";
    pub const ENVD_URL: &str = "e2b.agents.kruise.io/envd-url";
    pub const CSI_VOLUME_CONFIG: &str = "e2b.agents.kruise.io/csi-volume-config";
    pub const AGENT_NAME: &str = "security.agents.kruise.io/agent-name";
    pub const TOKEN_STATUS: &str = "security.agents.kruise.io/token-status";
}

pub mod finalizer {
    pub const SANDBOX: &str = "agents.kruise.io/sandbox";
    pub const OP: &str = "agents.kruise.io/sandboxupdateops-protection";
}
