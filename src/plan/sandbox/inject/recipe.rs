//! One value of the injection ConfigMap.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Object;
use crate::kubernetes::StringMap;

pub struct Recipe {
    pub env: Vec<Named>,
    pub volume_mounts: Vec<Named>,
    pub post_start: Option<Object>,
    pub sidecars: Vec<Named>,
    pub volumes: Vec<Named>,
    pub init_containers: Vec<Named>,
    pub containers: Vec<Named>,
    pub labels: StringMap,
    pub annotations: StringMap,
}

/// A container, volume, variable or mount. All but its name passes through unread.
#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
pub struct Named {
    #[serde(alias = "Name")]
    pub name: String,
    #[serde(flatten)]
    rest: Object,
}

impl From<Named> for Value {
    fn from(Named { name, mut rest }: Named) -> Self {
        rest.insert("name".into(), name.into());
        rest.into()
    }
}

impl Recipe {
    pub fn parse(text: &str) -> Result<Self, String> {
        let root: Object = serde_json::from_str(text).map_err(|error| format!("not a JSON object: {error}"))?;
        let main = member(&root, "mainContainer")?;
        let lifecycle = member(&main, "mainContainer.lifecycle")?;
        Ok(Self {
            env: member(&main, "mainContainer.env")?,
            volume_mounts: member(&main, "mainContainer.volumeMounts")?,
            post_start: member(&lifecycle, "mainContainer.lifecycle.postStart")?,
            sidecars: member(&root, "csiSidecar")?,
            volumes: member(&root, "volume")?,
            init_containers: member(&root, "initContainers")?,
            containers: member(&root, "containers")?,
            labels: member(&root, "labels")?,
            annotations: member(&root, "annotations")?,
        })
    }
}

/// The member of `owner` that ends `path`. Existing ConfigMaps were written for Go's decoder, which ignores case.
fn member<T: DeserializeOwned + Default>(owner: &Object, path: &str) -> Result<T, String> {
    let name = path.rsplit('.').next().unwrap_or(path);
    let found = owner.iter().rfind(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
    let Some((_, value)) = found else { return Ok(T::default()) };
    serde_path_to_error::deserialize(value)
        .map_err(|error| format!("{path}{}: {}", error.path().to_string().trim_start_matches('.'), error.inner()))
}
