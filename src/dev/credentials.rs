//! The throwaway certificate and tokens of one control plane.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::prelude::*;
use serde_json::json;

/// Each may do anything. They differ so that the audit log says who wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Admin,
    Service,
    Node,
    ControllerManager,
}

impl User {
    const ALL: [Self; 4] = [Self::Admin, Self::Service, Self::Node, Self::ControllerManager];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Service => "sandkeeper",
            Self::Node => "simulated-node",
            Self::ControllerManager => "system:kube-controller-manager",
        }
    }
}

pub struct Credentials {
    /// Self-signed, for 127.0.0.1, in PEM.
    pub certificate: PathBuf,
    /// Also signs service-account tokens.
    pub key: PathBuf,
    pub(super) token_file: PathBuf,
    tokens: [String; User::ALL.len()],
}

impl Credentials {
    pub(super) fn create(folder: &Path) -> Result<Self> {
        let made = Self {
            certificate: folder.join("tls.crt"),
            key: folder.join("tls.key"),
            token_file: folder.join("tokens.csv"),
            tokens: User::ALL.map(|_| uuid::Uuid::new_v4().simple().to_string()),
        };
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        fs::write(&made.certificate, pair.cert.pem())?;
        fs::write(&made.key, pair.signing_key.serialize_pem())?;
        let rows =
            User::ALL.map(|user| format!("{},{name},{name},system:masters\n", made.token(user), name = user.name()));
        fs::write(&made.token_file, rows.concat())?;
        Ok(made)
    }

    pub fn token(&self, user: User) -> &str {
        &self.tokens[user as usize]
    }

    /// Writes a kubeconfig for a server that presents our certificate.
    pub fn write_kubeconfig(&self, path: &Path, server: &str, token: &str) -> Result<()> {
        let authority = BASE64_STANDARD.encode(fs::read(&self.certificate)?);
        let name = "sandkeeper-dev";
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        Ok(fs::write(path, format!("{config:#}\n"))?)
    }
}
