//! The API server's own record of who wrote what.

use std::path::Path;

use serde_json::Value;

use super::Object;

/// A line is logged as its request ends, so it can trail the change that it made.
#[derive(Clone, Debug)]
pub struct Write {
    pub user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `pods` or `sandboxes/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: i64,
    pub dry_run: bool,
    pub received: jiff::Timestamp,
}

impl Write {
    /// Leaves out a last line that is still being written.
    pub fn read_all(log: &Path) -> Vec<Self> {
        let text = std::fs::read_to_string(log).expect("this cluster keeps no audit log");
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).map(|line| Self::from_line(&line)).collect()
    }

    fn from_line(line: &Value) -> Self {
        let resource = format!("{}/{}", line.text("/objectRef/resource"), line.text("/objectRef/subresource"));
        Self {
            user: line.text("/user/username").to_owned(),
            verb: line.text("/verb").to_owned(),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: line.text("/objectRef/namespace").to_owned(),
            name: line.text("/objectRef/name").to_owned(),
            code: line.number("/responseStatus/code"),
            dry_run: line.text("/requestURI").contains("dryRun="),
            received: line.text("/requestReceivedTimestamp").parse().unwrap(),
        }
    }

    /// Whether the service sent it, for anything but its Lease.
    pub fn is_service_work(&self) -> bool {
        self.user == super::User::Service.name() && self.resource != "leases"
    }
}
