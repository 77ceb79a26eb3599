//! The variables that `serve` reads, all under the names that OpenKruise's controller uses.

use std::path::PathBuf;

use anyhow::{Context, anyhow};

use super::values::{List, WebhookUrl};
use crate::kubernetes::names::{Rule, check_dns_label, check_dns_subdomain};

/// They configure the Commit controller, which we do not have.
const WITHOUT_EFFECT: [&str; 3] = ["AGENT_JOB_IMAGE", "AGENT_JOB_IMAGE_PULL_POLICY", "COMMIT_CONTAINERD_SOCK_PATH"];

#[derive(Debug)]
pub struct Environment {
    pub namespace: String,
    pub username: Option<String>,
    pub webhooks: bool,
    pub webhook_url: Option<WebhookUrl>,
    /// The folder that OpenKruise's controller fills with the certificate that it issued.
    pub self_filled_folder: PathBuf,
    pub secret: String,
    pub service: String,
    pub cluster_id: Option<String>,
    pub message_limit: usize,
    pub storage_drivers: List,
    pub without_effect: Vec<&'static str>,
}

impl Environment {
    /// An empty variable counts as unset.
    pub fn read(lookup: impl Fn(&'static str) -> Option<String>) -> anyhow::Result<Self> {
        let get = |variable| lookup(variable).filter(|value| !value.is_empty());
        let name = |variable, default: &str, check: fn(&str) -> Result<(), Rule>| {
            let value = get(variable).unwrap_or_else(|| default.to_owned());
            check(&value).map_err(|rule| anyhow!("{variable}={value:?}: {rule}; for example {default}")).map(|()| value)
        };
        let port = get("WEBHOOK_PORT").map_or(Ok(443), |port| {
            port.parse().ok().with_context(|| format!("WEBHOOK_PORT={port:?}: must be a port, such as 9443"))
        })?;
        let url = |host: String| {
            WebhookUrl::new(&host, port)
                .with_context(|| format!("WEBHOOK_HOST={host:?}: must be a host, such as 10.0.0.7"))
        };
        let message_limit = get("MAX_CONDITION_MESSAGE_LEN").and_then(|limit| limit.parse().ok());
        Ok(Self {
            namespace: name("POD_NAMESPACE", "sandbox-system", check_dns_label)?,
            username: get("SANDBOX_CONTROLLER_USERNAME"),
            webhooks: get("ENABLE_WEBHOOKS").is_none_or(|value| value != "false"),
            webhook_url: get("WEBHOOK_HOST").map(url).transpose()?,
            self_filled_folder: get("WEBHOOK_CERT_DIR")
                .map_or("/home/nonroot/sandbox-controller-webhook-certs".into(), PathBuf::from),
            secret: name("SECRET_NAME", "sandbox-controller-webhook-certs", check_dns_subdomain)?,
            service: name("SERVICE_NAME", "sandbox-controller-manager-webhook-service", check_dns_label)?,
            cluster_id: get("CLUSTER_ID"),
            // The API server refuses a condition whose message is over 32,768 bytes.
            message_limit: message_limit.filter(|limit: &usize| *limit > 0).map_or(1024, |limit| limit.min(32_000)),
            storage_drivers: List::of(&get("DYNAMIC_STORAGE_DRIVER_LIST").unwrap_or_default()),
            without_effect: WITHOUT_EFFECT.into_iter().filter(|variable| get(variable).is_some()).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(set: &[(&str, &str)]) -> anyhow::Result<Environment> {
        Environment::read(|variable| set.iter().find(|(name, _)| *name == variable).map(|(_, value)| (*value).into()))
    }

    #[test]
    fn a_host_and_a_port_make_the_webhooks_url() {
        let environment =
            read(&[("WEBHOOK_HOST", "10.0.0.7"), ("WEBHOOK_PORT", "9443"), ("POD_NAMESPACE", "")]).unwrap();
        assert_eq!(environment.webhook_url.unwrap().to_string(), "https://10.0.0.7:9443");
        assert_eq!(environment.namespace, "sandbox-system");
    }

    #[test]
    fn a_message_limit_that_is_no_positive_number_is_ignored_and_none_exceeds_the_schemas() {
        for (text, limit) in [("200", 200), ("0", 1024), ("-5", 1024), ("long", 1024), ("1000000", 32_000)] {
            assert_eq!(read(&[("MAX_CONDITION_MESSAGE_LEN", text)]).unwrap().message_limit, limit);
        }
    }

    #[test]
    fn a_bad_variable_is_named_with_an_example() {
        for variable in ["POD_NAMESPACE", "SECRET_NAME", "SERVICE_NAME", "WEBHOOK_HOST", "WEBHOOK_PORT"] {
            let error = read(&[(variable, "not valid")]).unwrap_err().to_string();
            assert!(error.starts_with(variable) && (error.contains("such as") || error.contains("example")), "{error}");
        }
    }
}
