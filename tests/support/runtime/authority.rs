//! A private CA for runtimes that speak TLS.

use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Authority {
    dir: Arc<TempDir>,
    /// Demands a client certificate from this CA.
    pub(super) acceptor: TlsAcceptor,
}

impl Authority {
    pub fn generate() -> Self {
        Self::for_server("agentruntime.sandbox.agents.kruise.io")
    }

    pub fn for_server(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "runtime test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let issue = |name: &str| {
            let key = KeyPair::generate().unwrap();
            (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &ca).unwrap(), key)
        };

        let dir = TempDir::new().unwrap();
        let (client, key) = issue("controller");
        for (file, pem) in [("ca.crt", ca.pem()), ("client.crt", client.pem()), ("client.key", key.serialize_pem())] {
            std::fs::write(dir.path().join(file), pem).unwrap();
        }

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
        let (server, key) = issue(name);
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_client_cert_verifier(clients).with_single_cert(vec![server.into()], key.into());
        Self { dir: Arc::new(dir), acceptor: Arc::new(config.unwrap()).into() }
    }

    /// For `--runtime-client-cert-dir`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }
}
