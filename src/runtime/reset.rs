//! The empty file that tells a Pod's storage sidecar to drop the last user's mounts.

use std::time::Duration;

use super::call::Call;
use super::endpoint::AS_ROOT;
use super::redact::Secrets;
use super::{Error, Runtime};
use crate::api::runtime::Target;

const BOUNDARY: &str = "sandkeeper-reset";

impl Runtime {
    pub async fn write_reset_file(&self, target: &Target, path: &str) -> Result<(), Error> {
        let name = path.rsplit('/').next().unwrap_or_default();
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "the reset file {path:?} is not a file's path: set --csi-reset-signal-dir and --csi-reset-signal-file"
            )));
        }
        let endpoint = self.endpoint(target)?;
        // Before the call, since the file may land even if the reply does not.
        self.mounted.forget(&target.pod_uid);

        let name = name.replace('\\', "\\\\").replace('"', "\\\"");
        let body = format!(
            "--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n\r\n--{BOUNDARY}--\r\n"
        );
        let path: String = form_urlencoded::byte_serialize(path.as_bytes()).collect();
        let call = Call {
            path: &format!("/files?path={path}&username=root"),
            headers: &[
                ("content-type", &format!("multipart/form-data; boundary={BOUNDARY}")),
                ("authorization", AS_ROOT),
            ],
            body: body.into(),
            timeout: Duration::from_secs(3),
            pauses: &[Duration::from_secs(1); 2],
            secrets: &Secrets::of(endpoint.token()),
        };
        call.accept(call.send(&endpoint).await?).map(drop)
    }
}
