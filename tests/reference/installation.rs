//! The Deployment, RBAC, CRDs and webhook configurations of OpenKruise's controller, with only the program changed.

use std::process::Command;

use sandkeeper::dev::Process;

use crate::support::operations::*;
use crate::support::*;

pub fn their_crds() -> Vec<Value> {
    let read = |path: std::path::PathBuf| documents(&std::fs::read_to_string(path).unwrap());
    std::fs::read_dir(crate::data("crds")).unwrap().flat_map(|file| read(file.unwrap().path())).collect()
}

/// Our program under their command line, variables and service account.
pub struct Manager {
    command: Command,
    webhook: u16,
    probes: u16,
    metrics: u16,
}

impl Manager {
    /// Applies their manifests.
    pub async fn install(cluster: &Cluster) -> Self {
        let system = cluster.existing_namespace(SYSTEM).await;
        for file in ["deployment.yaml", "webhooks.yaml"] {
            system.kubectl(&["apply", "-f", crate::data(file).to_str().unwrap()]).await.success();
        }
        let deployment = system.get(Kind("apps/v1", "Deployment"), ACCOUNT).await;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];

        let manager = cluster.plane.folder().join(container.text("/command/0").trim_start_matches('/'));
        std::os::unix::fs::symlink(BINARY, &manager).unwrap();
        let mut command = Command::new(manager);
        command.args(container["args"].as_array().unwrap().iter().map(|arg| arg.text("")));
        let variables = container["env"].as_array().unwrap();
        command.envs(variables.iter().map(|variable| (variable.text("/name"), variable.text("/value"))));
        command.env("KUBECONFIG", cluster.service_account_kubeconfig(SYSTEM, ACCOUNT).await);
        // Outside a Pod the ports are not ours to take. A later flag wins.
        let [webhook, probes, metrics] = ["webhook", "health-probe", "metrics"].map(|name| {
            let port = cluster.plane.addresses().port().unwrap();
            command.arg(format!("--{name}-bind-address=127.0.0.1:{port}"));
            port
        });
        Self { command, webhook, probes, metrics }
    }

    /// No Service routes here, so their variables for that case take over.
    pub fn without_service(mut self) -> Self {
        self.command.env("WEBHOOK_HOST", "127.0.0.1").env("WEBHOOK_PORT", self.webhook.to_string());
        self
    }

    pub async fn start(&self, cluster: &Cluster, log: &str) -> Process {
        let mut process = Process::spawn(&self.command, &cluster.plane.folder().join(log)).unwrap();
        process.wait_until(|| async { matches!(http_get(self.probes, "/readyz").await, Ok((200, _))) }).await.unwrap();
        process
    }
}

#[tokio::test]
async fn it_serves_with_their_arguments_and_rights_and_names_each_missing_right_once() {
    let cluster = Cluster::builder().crds(their_crds()).no_service().audit().garbage_collector().start().await;
    let (ns, system) = (cluster.namespace().await, cluster.existing_namespace(SYSTEM).await);
    let manager = Manager::install(&cluster).await;
    let installed = webhook_entries(&ns.api).await;
    let Manager { webhook, metrics, .. } = manager;

    // Behind their Service: its name is in the certificate, their entries gain a bundle, and ours join them.
    let mut process = manager.start(&cluster, "service.log").await;
    let authority = decoded(&system.get(SECRET, CERTIFICATES).await, "/data/ca-cert.pem");
    let name = "sandbox-controller-manager-webhook-service.sandbox-system.svc";
    Https::trusting(webhook, &authority).expecting(name).handshake().await.unwrap();
    wait_for_bundle(&ns.api, &[&authority]).await;
    let entries =
        webhook_entries(&ns.api).await.into_iter().map(|entry| entry.with(json!({"clientConfig": {"caBundle": null}})));
    let added: Vec<_> = entries.filter(|entry| !installed.contains(entry)).map(|entry| entry["name"].clone()).collect();
    assert_eq!(added, ["v-sbc.kb.io", "v-sbx.kb.io"]);
    process.signal(rustix::process::Signal::TERM);
    assert!(eventually("the exit", async || process.exit_status().ok_or_else(String::new)).await.success());

    let process = manager.without_service().start(&cluster, "host.log").await;
    exercise_every_controller(&ns).await;
    assert_eq!(Https::trusting_anyone(metrics).get("/metrics", Some("token")).await.unwrap().0, 503);

    let log = std::fs::read_to_string(process.log()).unwrap();
    for right in ["pods/exec", "podtemplates", "tokenreviews", "subjectaccessreviews", "AGENT_JOB_IMAGE"] {
        assert_eq!(log.matches(right).count(), 1, "{right} in:\n{log}");
    }
    assert!(!log.contains("forbidden"), "{log}");
    assert_eq!(Vec::from_iter(forbidden_writes(&cluster)), ["create podtemplates", "create tokenreviews"]);
}
