//! Pod templates, kept as the text that was stored and read on demand.
//!
//! A claim gives each Sandbox's template labels of its own and leaves the Pod spec alone, so the two halves are held
//! apart: a fleet shares one spec, and works out its canonical form once.

use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::{RawJson, Revision, digest, merge_diff, tight};
use crate::kubernetes::{Root, StringMap, canonical_json};

/// Any JSON is a `Template`; [`Template::fault`] says when it is not a Pod template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Template {
    metadata: Arc<Half<Form>>,
    spec: Arc<Half<PodSpec>>,
    rest: Rest,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Rest {
    Fields(BTreeMap<String, RawJson>),
    NotAnObject(RawJson),
}

#[derive(Debug)]
struct Half<T> {
    raw: Option<RawJson>,
    read: OnceLock<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: StringMap,
    annotations: StringMap,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    #[serde(deserialize_with = "tight")]
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    #[serde(skip)]
    form: Form,
}

#[derive(Debug, Default)]
struct Form {
    /// The canonical text. `None` stands for the stored text: either that is canonical, or there is a fault and the
    /// broken template still needs a revision.
    canonical: Option<Box<str>>,
    /// The same without what can change in place.
    immutable: Option<Box<str>>,
    fault: Option<Box<str>>,
}

/// What can change in a running container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: Box<str>,
    pub image: Box<str>,
    #[serde(skip_serializing_if = "super::is_default")]
    pub resources: Resources,
}

/// Quantities by resource name, in canonical spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub requests: StringMap,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub limits: StringMap,
}

impl<T> Half<T> {
    fn new(raw: Option<RawJson>) -> Arc<Self> {
        Arc::new(Self { raw, read: OnceLock::new() })
    }

    fn value(&self) -> serde_json::Result<Value> {
        self.raw.as_ref().map_or(Ok(Value::Null), RawJson::parse)
    }

    fn form(&self, root: Root, path: &str, strip: fn(&mut Value)) -> Form {
        let forms = self.value().map_err(|error| format!("{path}: {error}")).and_then(|mut value| {
            let canonical = |value: &Value| {
                canonical_json(root, value)
                    .map_err(|error| format!("{path}{}{error}", if error.path.is_empty() { "" } else { "." }))
            };
            let whole = canonical(&value)?;
            strip(&mut value);
            Ok((whole, canonical(&value)?))
        });
        match forms {
            Ok((whole, stripped)) => {
                let canonical = (whole != self.text_or_stored(None)).then(|| whole.into());
                Form { canonical, immutable: Some(stripped.into()), fault: None }
            }
            Err(fault) => Form { fault: Some(fault.into()), ..Form::default() },
        }
    }

    fn text_or_stored<'a>(&'a self, text: Option<&'a str>) -> &'a str {
        text.or_else(|| self.raw.as_ref().map(RawJson::text)).unwrap_or_default()
    }
}

impl<T> PartialEq for Half<T> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl<T> Eq for Half<T> {}

impl<T> Hash for Half<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw.hash(state);
    }
}

fn strip_metadata(metadata: &mut Value) {
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|key, _| key != "labels" && key != "annotations");
    }
}

fn strip_spec(spec: &mut Value) {
    for list in ["containers", "initContainers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            container.retain(|key, _| key != "image" && key != "resources");
        }
    }
}

impl Template {
    fn metadata_form(&self) -> &Form {
        self.metadata
            .read
            .get_or_init(|| self.metadata.form(Root::ObjectMeta, "spec.template.metadata", strip_metadata))
    }

    /// Not kept: it is seldom needed, and each claimed Sandbox has its own.
    fn read_metadata(&self) -> Metadata {
        serde_json::from_str(self.metadata.text_or_stored(self.metadata_form().canonical.as_deref()))
            .unwrap_or_default()
    }

    fn read_spec(&self) -> &PodSpec {
        self.spec.read.get_or_init(|| {
            let form = self.spec.form(Root::PodSpec, "spec.template.spec", strip_spec);
            let read = serde_json::from_str(self.spec.text_or_stored(form.canonical.as_deref())).unwrap_or_default();
            PodSpec { form, ..read }
        })
    }

    fn joined(&self, text: fn(&Form) -> &Option<Box<str>>) -> [&str; 5] {
        let metadata = self.metadata.text_or_stored(text(self.metadata_form()).as_deref());
        let spec = self.spec.text_or_stored(text(&self.read_spec().form).as_deref());
        [r#"{"metadata":"#, metadata, r#","spec":"#, spec, "}"]
    }

    pub fn labels(&self) -> StringMap {
        self.read_metadata().labels
    }

    pub fn annotations(&self) -> StringMap {
        self.read_metadata().annotations
    }

    pub fn containers(&self) -> &[Container] {
        &self.read_spec().containers
    }

    pub fn init_containers(&self) -> &[Container] {
        &self.read_spec().init_containers
    }

    /// The field that keeps this from being a Pod template, and why.
    pub fn fault(&self) -> Option<&str> {
        if matches!(self.rest, Rest::NotAnObject(_)) {
            return Some("spec.template: must be an object with a Pod's metadata and spec");
        }
        self.metadata_form().fault.as_deref().or(self.read_spec().form.fault.as_deref())
    }

    pub fn canonical(&self) -> Result<String, String> {
        self.fault().map_or_else(|| Ok(self.joined(|form| &form.canonical).concat()), |fault| Err(fault.to_owned()))
    }

    pub fn revision(&self) -> Revision {
        digest(&self.joined(|form| &form.canonical))
    }

    /// The hash of all that cannot change without a new Pod.
    pub fn immutable_hash(&self) -> Revision {
        digest(&self.joined(|form| &form.immutable))
    }

    /// The whole template, unknown fields included; `null` if it is nested too deeply to read.
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    /// The Pod spec alone, unknown fields included.
    pub fn spec_value(&self) -> Option<Value> {
        self.spec.value().ok()
    }

    /// The template with these labels and annotations in place of its own.
    pub fn with_metadata(&self, labels: &StringMap, annotations: &StringMap) -> Self {
        let Ok(Value::Object(mut metadata)) = self.metadata.value().map(|v| if v.is_null() { json!({}) } else { v })
        else {
            return self.clone();
        };
        for (field, map) in [("labels", labels), ("annotations", annotations)] {
            if !map.is_empty() || metadata.get(field).is_some_and(Value::is_object) {
                metadata.insert(field.into(), json!(map));
            }
        }
        let raw = (self.metadata.raw.is_some() || !metadata.is_empty()).then(|| (&Value::Object(metadata)).into());
        Self { metadata: Half::new(raw), ..self.clone() }
    }

    /// The merge patch that makes `old` into this template.
    pub(super) fn patch_from(&self, old: Option<&Self>) -> Value {
        let (old, new) = match old {
            Some(old) if old.spec == self.spec && old.rest == self.rest => {
                let metadata = |template: &Self| json!({"metadata": template.metadata.value().unwrap_or_default()});
                (metadata(old), metadata(self))
            }
            _ => (old.map(Self::to_value).unwrap_or_default(), self.to_value()),
        };
        merge_diff(&old, &new).unwrap_or_else(|| json!({}))
    }
}

impl From<RawJson> for Template {
    fn from(raw: RawJson) -> Self {
        let Ok(mut fields) = raw.parse::<BTreeMap<String, RawJson>>() else {
            return Self { metadata: Half::new(None), spec: Half::new(None), rest: Rest::NotAnObject(raw) };
        };
        let (metadata, spec) = (Half::new(fields.remove("metadata")), Half::new(fields.remove("spec")));
        // An emptied map keeps its node, which is larger than the rest of the template.
        Self { metadata, spec, rest: Rest::Fields(fields.into_iter().collect()) }
    }
}

impl From<&Value> for Template {
    fn from(value: &Value) -> Self {
        RawJson::from(value).into()
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RawJson::deserialize(deserializer).map(Self::from)
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rest = match &self.rest {
            Rest::NotAnObject(raw) => return raw.serialize(serializer),
            Rest::Fields(rest) => rest.iter().map(|(key, raw)| (key.as_str(), Some(raw))),
        };
        let mut map = serializer.serialize_map(None)?;
        for (key, raw) in rest.chain([("metadata", self.metadata.raw.as_ref()), ("spec", self.spec.raw.as_ref())]) {
            raw.map(|raw| map.serialize_entry(key, raw)).transpose()?;
        }
        map.end()
    }
}

/// Makes equal templates share their memory.
#[derive(Clone, Debug, Default)]
pub struct TemplatePool {
    metadata: Shared<Half<Form>>,
    specs: Shared<Half<PodSpec>>,
}

impl TemplatePool {
    pub fn share(&mut self, template: &mut Template) {
        self.metadata.share(&mut template.metadata);
        self.specs.share(&mut template.spec);
    }
}

/// Values that many objects hold, each kept once.
#[derive(Debug)]
pub struct Shared<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: 0 }
    }
}

/// A copy starts empty: two sets that held one value would each keep it alive.
impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T: Eq + Hash + ?Sized> Shared<T> {
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            *value = known.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 5 / 4 + 16;
        }
        self.values.insert(value.clone());
    }
}

/// The entries of a `volumeClaimTemplates` field, or the field and the cause when it does not decode.
pub fn volume_claims(field: Option<&RawJson>) -> Result<Vec<Value>, String> {
    let Some(raw) = field else { return Ok(Vec::new()) };
    let claims: Vec<Value> =
        raw.parse().map_err(|_| "spec.volumeClaimTemplates: must be a list of PersistentVolumeClaims".to_owned())?;
    for (index, claim) in claims.iter().enumerate() {
        canonical_json(Root::VolumeClaim, claim)
            .map_err(|error| format!("spec.volumeClaimTemplates[{index}].{error}"))?;
    }
    Ok(claims)
}

/// The names of the volumes that a `volumeClaimTemplates` field adds to a Pod.
pub fn volume_claim_names(claims: &[Value]) -> Vec<&str> {
    claims.iter().filter_map(|claim| claim["metadata"]["name"].as_str()).collect()
}
