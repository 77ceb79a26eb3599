//! The annotation that tells when a change of image has reached a Pod's containers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::named;
use crate::api::keys::annotation;
use crate::api::{Container, Revision, Time};
use crate::fleet::Pod;

/// OpenKruise's controller reads and writes the same JSON, but for `restartCount`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub revision: Revision,
    update_timestamp: Option<Time>,
    last_container_statuses: Option<BTreeMap<Box<str>, Before>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    update_images: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub update_resources: bool,
}

/// A container just before its image was changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Before {
    #[serde(rename = "imageID", skip_serializing_if = "str::is_empty")]
    image_id: Arc<str>,
    #[serde(rename = "restartCount")]
    restart_count: Option<i32>,
}

impl State {
    pub fn read(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.metadata.annotations.get(annotation::INPLACE_STATE)?).ok()
    }

    /// The state of a new update, which takes over whatever the last one has not finished.
    pub fn begin(pod: &Pod, revision: &Revision, images: &[&Container], resizes: bool, now: Time) -> Self {
        let earlier = Self::read(pod).unwrap_or_default();
        let mut containers = earlier.last_container_statuses.unwrap_or_default();
        containers.retain(|name, before| !before.is_replaced(pod, name));
        for Container { name, .. } in images {
            let status = pod.container_status(name);
            let image_id = status.map(|status| status.image_id.clone()).unwrap_or_default();
            containers
                .insert(name.clone(), Before { image_id, restart_count: status.map(|status| status.restart_count) });
        }
        Self {
            revision: revision.clone(),
            update_timestamp: Some(now.whole_seconds()),
            update_images: !containers.is_empty(),
            update_resources: resizes || (earlier.update_resources && !super::resize::is_done(pod)),
            last_container_statuses: Some(containers),
        }
    }

    pub fn images_done(&self, pod: &Pod) -> bool {
        self.last_container_statuses.iter().flatten().all(|(name, before)| before.is_replaced(pod, name))
    }
}

impl Before {
    /// The digest alone cannot tell: another tag, or the way back from a failed pull, can have the same one.
    fn is_replaced(&self, pod: &Pod, name: &str) -> bool {
        let Some(status) = pod.container_status(name) else { return false };
        let asked_for =
            named(&pod.containers.regular, name).is_some_and(|spec| short(&spec.image) == short(&status.image));
        let restarted = self.restart_count.is_some_and(|count| status.restart_count > count);
        (!status.image_id.is_empty() && status.image_id != self.image_id)
            || (status.state.running.is_some() && (asked_for || restarted))
    }
}

/// An image's name without the parts that a runtime fills in.
fn short(image: &str) -> &str {
    let image = image.strip_prefix("docker.io/").unwrap_or(image);
    let image = image.strip_prefix("library/").unwrap_or(image);
    image.strip_suffix(":latest").unwrap_or(image)
}
