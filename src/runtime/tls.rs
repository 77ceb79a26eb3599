//! The certificates for runtimes that speak TLS.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription as Alert, ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{Error, causes};

/// Pod IPs change, so every runtime's certificate is for this one name.
pub const SERVER_NAME: &str = "agentruntime.sandbox.agents.kruise.io";

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    pub fn load(dir: &Path) -> Result<Self, Error> {
        let (ca, cert, key) = (dir.join("ca.crt"), dir.join("client.crt"), dir.join("client.key"));
        let mut roots = RootCertStore::empty();
        for root in certificates(&ca)? {
            roots.add(root).map_err(|error| unusable(&ca, error))?;
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(dir, error))?
            .with_root_certificates(roots);
        let mut config = if cert.exists() || key.exists() {
            let chain = certificates(&cert)?;
            let pem = std::fs::read(&key).map_err(|error| unusable(&key, error))?;
            // The parser's own error can quote a line of the key.
            let private =
                PrivateKeyDer::from_pem_slice(&pem).map_err(|_| unusable(&key, "no PEM private key in it"))?;
            builder.with_client_auth_cert(chain, private).map_err(|error| unusable(&key, error))?
        } else {
            builder.with_no_client_auth()
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // All runtimes share one name, so one Pod's session ticket would be offered to the next.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self(TlsConnector::from(Arc::new(config))))
    }

    pub async fn secure(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.0.connect(ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?, stream).await
    }
}

/// In TLS 1.3 a server's refusal of our certificate arrives only after we have sent the request.
pub fn refused_our_certificate(error: &hyper::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()).any(|cause| {
        matches!(
            cause,
            rustls::Error::AlertReceived(
                Alert::CertificateRequired | Alert::BadCertificate | Alert::CertificateExpired | Alert::UnknownCA
            )
        )
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let pem = std::fs::read(path).map_err(|error| unusable(path, error))?;
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(path, "no PEM certificate in it")),
    }
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::Invalid(format!(
        "cannot use {}: {cause}; --runtime-client-cert-dir must hold ca.crt, and either both or neither of \
         client.crt and client.key",
        path.display()
    ))
}
