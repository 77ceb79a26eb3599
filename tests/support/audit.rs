//! The API server's own record of who wrote what.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, Instant};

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
    pub fn read_all(log: &Path) -> Vec<Self> {
        AuditTail::open(log).take()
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

/// Reads an audit log as it grows.
pub struct AuditTail {
    file: BufReader<File>,
    /// A line that is still being written.
    partial: Vec<u8>,
}

impl AuditTail {
    fn open(log: &Path) -> Self {
        Self { file: BufReader::new(File::open(log).expect("this cluster keeps no audit log")), partial: Vec::new() }
    }

    pub fn from_now(log: &Path) -> Self {
        let mut tail = Self::open(log);
        tail.file.seek(SeekFrom::End(0)).unwrap();
        tail
    }

    /// The writes since the last call.
    pub fn take(&mut self) -> Vec<Write> {
        let mut writes = Vec::new();
        while self.file.read_until(b'\n', &mut self.partial).unwrap() > 0 && self.partial.ends_with(b"\n") {
            writes.extend(serde_json::from_slice(&self.partial).ok().map(|line| Write::from_line(&line)));
            self.partial.clear();
        }
        writes
    }

    /// Takes writes until the service has made none for `quiet`, or `limit` has passed.
    pub async fn until_quiet(&mut self, quiet: Duration, limit: Duration) -> Vec<Write> {
        let (started, mut last, mut writes) = (Instant::now(), Instant::now(), Vec::new());
        while last.elapsed() < quiet && started.elapsed() < limit {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let new = self.take();
            if new.iter().any(Write::is_service_work) {
                last = Instant::now();
            }
            writes.extend(new);
        }
        writes
    }
}
