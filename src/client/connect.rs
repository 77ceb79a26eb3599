//! Opens a client for the cluster, trusting what `kubectl` trusts.
//!
//! Small clusters often serve one self-signed certificate, which the kubeconfig names as the CA. Go accepts that, and
//! rustls refuses any server certificate that is marked as a CA.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tower::BoxError;

/// The client never repeats a request by itself, since a repeated write can happen twice.
pub fn connect(mut config: kube::Config) -> Result<kube::Client, kube::Error> {
    config.default_retry = false;
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok();
    // kube says what is wrong with either. Otherwise our own stack serves: it is shorter, and sends without delay.
    let (Some(name), None) = (name, &config.proxy_url) else { return kube::Client::try_from(config) };

    let mut tls = config.rustls_client_config()?;
    let roots = config.root_cert.as_deref().filter(|_| !config.accept_invalid_certs);
    if let Some(verifier) = roots.and_then(|roots| OwnAuthority::among(roots, &name)) {
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let https = https.with_server_name_resolver(FixedServerNameResolver::new(name)).enable_http1().wrap_connector(tcp);
    let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool.pool_timer(TokioTimer::new()).build::<_, Body>(https));
    Ok(kube::Client::new(service, config.default_namespace))
}

/// The usual checks, except that a server may present one of the trusted certificates itself.
#[derive(Debug)]
struct OwnAuthority {
    roots: Vec<Vec<u8>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl OwnAuthority {
    /// `None` unless a root is made out to the server, which is so in no ordinary cluster.
    fn among(roots: &[Vec<u8>], server: &ServerName<'_>) -> Option<Self> {
        let certificates = roots.iter().map(|root| CertificateDer::from(root.as_slice()));
        certificates.clone().find(|root| is_for(root, server))?;
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let usual = WebPkiServerVerifier::builder_with_provider(store.into(), provider).build().ok()?;
        Some(Self { roots: roots.to_vec(), usual })
    }
}

fn is_for(certificate: &CertificateDer<'_>, server: &ServerName<'_>) -> bool {
    ParsedCertificate::try_from(certificate).and_then(|parsed| verify_server_name(&parsed, server)).is_ok()
}

fn is_current(certificate: &[u8], now: UnixTime) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
        let period = parsed.validity().not_before.timestamp()..=parsed.validity().not_after.timestamp();
        i64::try_from(now.as_secs()).is_ok_and(|now| period.contains(&now))
    })
}

impl ServerCertVerifier for OwnAuthority {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.roots.iter().any(|root| root == leaf.as_ref()) && is_for(leaf, server) && is_current(leaf, now) {
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(leaf, chain, server, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn a_server_may_present_the_trusted_certificate_itself_under_its_name_until_it_expires() {
        let params = || CertificateParams::new(["10.0.0.1".to_owned()]).unwrap();
        let authority = || {
            let mut params = params();
            (params.is_ca, params.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(2030, 1, 1));
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
        };
        let (trusted, lookalike) = (authority(), authority());
        let issued = params().signed_by(&KeyPair::generate().unwrap(), &trusted).unwrap();
        let [server, other] = ["10.0.0.1", "10.0.0.2"].map(|name| ServerName::try_from(name).unwrap());
        let roots = [trusted.der().to_vec()];
        assert!(OwnAuthority::among(&roots, &other).is_none());

        let verifier = OwnAuthority::among(&roots, &server).unwrap();
        for (certificate, name, year, accepted) in [
            (trusted.der(), &server, 2025, true),
            (issued.der(), &server, 2025, true),
            (trusted.der(), &other, 2025, false),
            (trusted.der(), &server, 2031, false),
            (lookalike.der(), &server, 2025, false),
        ] {
            let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 365 * 24));
            assert_eq!(
                verifier.verify_server_cert(certificate, &[], name, &[], now).is_ok(),
                accepted,
                "{name:?} {year}"
            );
        }
    }
}
