//! A certificate, its key and its CAs: reading them, judging them and issuing new ones. No I/O and no clock.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(count * 24)
}

const AUTHORITY_LIFE: SignedDuration = days(3650);
const CERTIFICATE_LIFE: SignedDuration = days(730);
/// OpenKruise's controller replaces a certificate with six months left. Renewing sooner keeps it off ours.
const RENEW_BEFORE: SignedDuration = days(240);

/// None of these quotes its input, which may be a private key.
#[derive(Debug, thiserror::Error)]
pub enum MaterialError {
    #[error("the certificate is not an X.509 certificate in PEM")]
    Certificate,
    #[error("the key is not a private key in PEM")]
    Key,
    #[error("the key is not the certificate's, or is of an unsupported kind: {0}")]
    Pair(rustls::Error),
    #[error("the CA does not vouch for the certificate: {0}")]
    Chain(rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

/// The PEM text that a Secret or a folder holds.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pem {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    /// Empty when someone else tells the API server whom to trust.
    pub authority: Vec<u8>,
    pub authority_key: Vec<u8>,
}

/// A pair that is fit to serve.
#[derive(Clone)]
pub struct Material {
    pub pair: Arc<CertifiedKey>,
    pub authorities: Vec<CertificateDer<'static>>,
    pub expires: Timestamp,
}

/// Every certificate in `pem` that parses.
pub fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).filter(|der| expiry(der).is_some()).collect()
}

fn expiry(certificate: &CertificateDer) -> Option<Timestamp> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    // "Never" is written as the last second of year 9999, which is past what a Timestamp holds.
    Some(Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}

impl Pem {
    pub fn load(&self, now: Timestamp) -> Result<Material, MaterialError> {
        let chain = certificates_in(&self.certificate);
        let (leaf, intermediates) = chain.split_first().ok_or(MaterialError::Certificate)?;
        let expires = expiry(leaf).ok_or(MaterialError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| MaterialError::Key)?;
        let provider = default_provider();

        let authorities = certificates_in(&self.authority);
        if !self.authority.is_empty() && !authorities.contains(leaf) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().try_into().unwrap_or(0)));
            let algorithms = provider.signature_verification_algorithms.all;
            ParsedCertificate::try_from(leaf)
                .and_then(|leaf| {
                    verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms)
                })
                .map_err(MaterialError::Chain)?;
        }
        let pair = CertifiedKey::from_der(chain, key, &provider).map_err(MaterialError::Pair)?;
        Ok(Material { pair: pair.into(), authorities, expires })
    }

    /// Why a self-managed certificate has to be replaced, if it has.
    pub fn fault(&self, name: &str, now: Timestamp) -> Option<String> {
        let material = match self.load(now) {
            Ok(material) => material,
            Err(error) => return Some(error.to_string()),
        };
        let ends_soon = |expires: Timestamp| expires.duration_since(now) < RENEW_BEFORE;
        if material.authorities.iter().filter_map(expiry).all(ends_soon) {
            Some("its CA is missing or expires soon".into())
        } else if ends_soon(material.expires) {
            Some(format!("it expires at {}", material.expires))
        } else if !self.names().contains(name) {
            Some(format!("it does not name {name}"))
        } else {
            None
        }
    }

    /// A new certificate for `name`, from the same CA if that will outlast it and from a new one if not.
    pub fn renewed(&self, name: &str, now: Timestamp) -> Result<Self, MaterialError> {
        // Replicas that are reached under different names would otherwise undo each other's certificate for ever.
        let mut names = self.names();
        names.extend([name.to_owned(), "localhost".to_owned()]);

        let outlasts = |authority| expiry(authority).is_some_and(|ends| ends.duration_since(now) > CERTIFICATE_LIFE);
        if certificates_in(&self.authority).first().is_some_and(outlasts)
            && let Ok(same_authority) = self.issue(&names, now)
            && same_authority.load(now).is_ok()
        {
            return Ok(same_authority);
        }

        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut authority = parameters("sandkeeper-webhook-ca", Vec::new(), now, AUTHORITY_LIFE)?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let authority = authority.self_signed(&key)?.pem().into();
        Ok(Self { authority, authority_key: key.serialize_pem().into(), ..Self::default() }.issue(&names, now)?)
    }

    fn issue(&self, names: &BTreeSet<String>, now: Timestamp) -> Result<Self, rcgen::Error> {
        let authority_key = KeyPair::from_pem(&String::from_utf8_lossy(&self.authority_key))?;
        let issuer = Issuer::from_ca_cert_pem(&String::from_utf8_lossy(&self.authority), authority_key)?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut leaf = parameters("sandkeeper", names.iter().cloned().collect(), now, CERTIFICATE_LIFE)?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        Ok(Self {
            certificate: leaf.signed_by(&key, &issuer)?.pem().into(),
            key: key.serialize_pem().into(),
            ..self.clone()
        })
    }

    /// The host names and addresses that the certificate is for.
    fn names(&self) -> BTreeSet<String> {
        let chain = certificates_in(&self.certificate);
        let leaf = chain.first().and_then(|leaf| parse_x509_certificate(leaf).ok());
        let names = leaf.as_ref().and_then(|(_, leaf)| leaf.subject_alternative_name().ok()?);
        let text = |name: &GeneralName| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(octets) => {
                let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
                v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok().map(|ip| ip.to_string())
            }
            _ => None,
        };
        names.iter().flat_map(|names| &names.value.general_names).filter_map(text).collect()
    }
}

fn parameters(
    subject: &str,
    names: Vec<String>,
    now: Timestamp,
    life: SignedDuration,
) -> Result<CertificateParams, rcgen::Error> {
    let midnight = |time: Timestamp| {
        let date = TimeZone::UTC.to_datetime(time);
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, subject);
    // The API server's clock may be behind ours.
    parameters.not_before = midnight(now - days(1));
    parameters.not_after = midnight(now + life);
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "webhook.sandbox-system.svc";

    fn day(number: i64) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + days(number)
    }

    fn fresh() -> Pem {
        Pem::default().renewed(NAME, day(0)).unwrap()
    }

    #[test]
    fn a_certificate_is_renewed_months_early_by_the_same_ca() {
        let first = fresh();
        assert_eq!(first.fault(NAME, day(480)), None);
        assert!(first.fault(NAME, day(500)).unwrap().starts_with("it expires at"));

        let second = first.renewed(NAME, day(500)).unwrap();
        assert_eq!(second.fault(NAME, day(500)), None);
        assert_eq!(second.authority, first.authority);
    }

    #[test]
    fn a_ca_is_replaced_once_it_would_not_outlast_a_new_certificate() {
        let first = fresh();
        let second = first.renewed(NAME, day(3000)).unwrap();
        assert_ne!(second.authority, first.authority);
        assert_eq!(second.fault(NAME, day(3000)), None);
    }

    #[test]
    fn adding_a_name_keeps_the_others() {
        let mut pem = fresh();
        for name in ["10.0.0.7", "fd00::7"] {
            assert_eq!(pem.fault(name, day(0)), Some(format!("it does not name {name}")));
            pem = pem.renewed(name, day(0)).unwrap();
        }
        assert_eq!(Vec::from_iter(pem.names()), ["10.0.0.7", "fd00::7", "localhost", NAME]);
    }

    #[test]
    fn every_kind_of_damage_is_named_and_one_renewal_heals_it() {
        let (good, other) = (fresh(), fresh());
        for (damaged, fault) in [
            (Pem { certificate: b"rubbish".into(), ..good.clone() }, "the certificate is not"),
            (Pem { key: good.key[..40].into(), ..good.clone() }, "the key is not a private key"),
            (Pem { key: other.key.clone(), ..good.clone() }, "the key is not the certificate's"),
            (Pem { authority: other.authority.clone(), ..good.clone() }, "the CA does not vouch"),
            (Pem { authority: b"rubbish".into(), ..good.clone() }, "the CA does not vouch"),
            (Pem { authority: Vec::new(), ..good.clone() }, "its CA is missing"),
        ] {
            let found = damaged.fault(NAME, day(0)).unwrap();
            assert!(found.starts_with(fault), "{found}");
            assert_eq!(damaged.renewed(NAME, day(0)).unwrap().fault(NAME, day(0)), None);
        }
    }
}
