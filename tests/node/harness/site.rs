//! What is set up once on the node's cluster: the CRDs, and the service with an identity of its own.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use sandkeeper::dev::Addresses;
use tokio::sync::OnceCell;

use crate::support::{Namespace, Object, Serve, Service, crds, json, yaml};

const SERVICE_NAMESPACE: &str = "sandbox-system";
const ACCOUNT: &str = "outside-service";

pub struct Site {
    /// Beside the node's own files, so it goes when the node does.
    pub folder: PathBuf,
    kubeconfig: PathBuf,
    addresses: Addresses,
    logs: Arc<Mutex<Vec<PathBuf>>>,
    shared_service: tokio::sync::Mutex<Option<Service>>,
}

pub async fn site() -> &'static Site {
    static SITE: OnceCell<Site> = OnceCell::const_new();
    SITE.get_or_init(Site::install).await
}

impl Site {
    async fn install() -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        // These tests delete webhook configurations, so a KUBECONFIG from anywhere else must never get this far.
        let kubeconfig = PathBuf::from(std::env::var_os("KUBECONFIG").unwrap_or_default());
        let config = yaml(&std::fs::read_to_string(&kubeconfig).unwrap_or_else(|_| "{}".into()));
        assert_eq!(config.text("/current-context"), "realnode", "start the node tests with tests/node/run");

        let folder = kubeconfig.with_file_name(format!("tests-{}", std::process::id()));
        std::fs::create_dir(&folder).unwrap();
        let addresses = Addresses::reserve().unwrap();
        let site = Self { folder, kubeconfig, addresses, logs: Arc::default(), shared_service: None.into() };

        let mut objects = crds();
        objects.extend([
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SERVICE_NAMESPACE}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}}),
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": ACCOUNT},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": "default"}],
            }),
        ]);
        let admin = site.namespace("default").await;
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        admin.kubectl_with_input(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &list).await.success();
        admin.kubectl(&["wait", "--for=condition=Established", "crd", "--all", "--timeout=90s"]).await.success();

        // As the administrator, the service's webhooks would take the tests' requests for its own.
        let token = admin.kubectl(&["create", "token", ACCOUNT, "--duration=24h"]).await.success();
        let config = config.with(json!({"users": [{"name": "admin", "user": {"token": token.trim()}}]}));
        std::fs::write(site.folder.join(ACCOUNT), config.to_string()).unwrap();
        site
    }

    pub async fn namespace(&self, name: &str) -> Namespace {
        let client = sandkeeper::client::connect(kube::Config::infer().await.unwrap()).unwrap();
        Namespace::new(name, client.into(), self.kubeconfig.clone(), "kubectl".into(), self.logs.clone())
    }

    pub async fn serve(&self, serve: &Serve) -> Service {
        let log = self.folder.join(format!("service-{}.log", self.logs.lock().unwrap().len()));
        self.logs.lock().unwrap().push(log.clone());
        let mut service = Service::spawn(serve, &self.folder.join(ACCOUNT), &self.addresses, &log);
        service.wait_ready().await;
        service
    }

    pub async fn start_shared_service(&self) {
        let mut service = self.shared_service.lock().await;
        if service.is_none() {
            // Otherwise each test would wait minutes for the same failure.
            static STARTING: AtomicBool = AtomicBool::new(false);
            assert!(!STARTING.swap(true, Ordering::Relaxed), "the service did not start for an earlier test");
            self.remove_services().await;
            *service = Some(self.serve(&Serve::default()).await);
            STARTING.store(false, Ordering::Relaxed);
        }
    }

    pub async fn stop_shared_service(&self) {
        self.shared_service.lock().await.take();
        self.remove_services().await;
    }

    /// Removes what an earlier service left, inside the cluster or outside.
    async fn remove_services(&self) {
        let system = self.namespace(SERVICE_NAMESPACE).await;
        for kinds in [
            "deployments,replicasets,pods",
            "validatingwebhookconfigurations,mutatingwebhookconfigurations,secrets,leases",
        ] {
            system.kubectl(&["delete", kinds, "--all", "--ignore-not-found", "--grace-period=1"]).await.success();
        }
    }
}
