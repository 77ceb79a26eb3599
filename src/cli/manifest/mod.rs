//! Reads manifests as kubectl does, and remembers where in its file each field is.

mod finding;
mod node;
mod scalar;
mod text;
mod yaml;

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

pub use self::finding::{Finding, Severity};
use self::node::{Content, Node, Note};
use crate::admission::{self, Judged, Policy};
use crate::api::{API_VERSION, GROUP, Kind};
use crate::kubernetes::{FieldError, closest, quoted};

/// Room for `kubectl get -o yaml` on thousands of Sandboxes.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Everything in the files that were named.
#[derive(Default)]
pub struct Manifests {
    /// Our objects, in the order in which kubectl would create them.
    pub objects: Vec<Judged>,
    /// How many documents are of other kinds.
    pub passed_over: usize,
    /// In order of file and line.
    pub findings: Vec<Finding>,
}

struct Source {
    name: String,
    lines: Vec<String>,
    notes: Vec<(Note, Option<String>)>,
}

impl Manifests {
    /// Reads files, the YAML and JSON files under folders, and standard input for `-`, and judges our objects in them.
    /// An object that names no namespace goes to `namespace`. Fails only when there is something that cannot be opened.
    pub fn read(paths: &[PathBuf], namespace: &str) -> anyhow::Result<Self> {
        let (mut manifests, mut sources, mut ours) = (Self::default(), Vec::new(), Vec::new());
        for path in files(paths)? {
            let (source, documents) = Source::read(&path)?;
            let index = sources.len();
            let source: &mut Source = sources.push_mut(source);
            for node in documents.into_iter().flat_map(list_items) {
                match kind_of(&node) {
                    Ok(Some(kind)) => ours.push((index, kind, node)),
                    Ok(None) => manifests.passed_over += 1,
                    Err(fault) => source.notes.push((node.note_at(&fault.path, Severity::Error, &fault), None)),
                }
            }
        }
        let objects = ours.iter().map(|(_, kind, node)| (*kind, node.to_value()));
        manifests.objects = admission::judge_all(objects, namespace, &Policy::default());
        for ((index, _, node), judged) in ours.iter().zip(&manifests.objects) {
            let faults = judged.verdict.faults.iter().map(|it| node.note_at(&it.path, Severity::Error, it));
            let warnings = judged.verdict.warnings.iter().map(|it| node.note_at(&it.path, Severity::Warning, it));
            let name = node.field("metadata").and_then(|metadata| metadata.text("name")).unwrap_or_default();
            let object = format!("{}/{name}", judged.kind);
            let notes = node.notes().into_iter().chain(faults).chain(warnings);
            sources[*index].notes.extend(notes.map(|note| (note, Some(object.clone()))));
        }
        manifests.findings = sources.into_iter().flat_map(Source::into_findings).collect();
        Ok(manifests)
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl Source {
    fn read(path: &Path) -> anyhow::Result<(Self, Vec<Node>)> {
        let is_stdin = path == "-";
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let mut bytes = Vec::new();
        let mut read = |from: &mut dyn Read| from.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
        let size = if is_stdin {
            read(&mut std::io::stdin())
        } else {
            std::fs::File::open(path).and_then(|mut file| read(&mut file))
        };
        let size = size.with_context(|| format!("cannot read {name}"))?;
        ensure!(size as u64 <= MAX_FILE_BYTES, "{name} is larger than {} MiB: split it", MAX_FILE_BYTES >> 20);

        let (text, fault) = text::decode(&bytes);
        let (documents, fault) = if fault.is_none() { yaml::parse(&text) } else { (Vec::new(), fault) };
        let notes = fault.map(|fault| (fault, None)).into_iter().collect();
        Ok((Self { name, lines: text.lines().map(str::to_owned).collect(), notes }, documents))
    }

    fn into_findings(mut self) -> Vec<Finding> {
        self.notes.sort();
        self.notes.dedup();
        self.notes.into_iter().map(|(note, object)| Finding::new(&self.name, &self.lines, note, object)).collect()
    }
}

/// The files that `paths` stand for, each once.
fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path != "-" && path.is_dir() {
            add_files_under(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            bail!("{} holds no .yaml, .yml or .json file", path.display());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// Leaves out hidden entries, and follows no link to a folder, which could lead in a circle.
fn add_files_under(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries = std::fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type()?.is_dir() {
            add_files_under(&path, files)?;
        } else if path.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known) {
            files.push(path);
        }
    }
    Ok(())
}

/// The objects in a document: none in an empty one, and the items of a `List`.
fn list_items(node: Node) -> Vec<Node> {
    let is_list = node.text("kind").is_some_and(|kind| kind.ends_with("List"));
    match (&node.content, node.field("items").map(|items| &items.content)) {
        (Content::Scalar { value: Value::Null, .. }, _) => Vec::new(),
        (_, Some(Content::List(items))) if is_list => items.iter().cloned().flat_map(list_items).collect(),
        _ => vec![node],
    }
}

/// `None` for what is clearly somebody else's. A slip in `apiVersion` or `kind` must not get an object passed over.
fn kind_of(node: &Node) -> Result<Option<Kind>, FieldError> {
    match &node.content {
        Content::Map(_) => {}
        Content::List(items) if items.iter().all(|item| item.text("apiVersion") != Some(API_VERSION)) => {
            return Ok(None);
        }
        _ => {
            let wanted = "an object with apiVersion and kind (put --- between several)";
            return Err(FieldError::wrong_type("document", &node.to_value(), wanted));
        }
    }
    let (version, name) = (node.text("apiVersion").unwrap_or_default(), node.text("kind").unwrap_or_default());
    let group = version.split('/').next().unwrap_or_default();
    let is_our_group = closest(group, [GROUP]).is_some();
    let meant = closest(name, admission::kinds().map(Kind::name));
    match (admission::kinds().find(|kind| kind.name() == name), meant) {
        (Some(kind), _) if version == API_VERSION => Ok(Some(kind)),
        (Some(_), _) if version.is_empty() => Err(FieldError::required("apiVersion", API_VERSION)),
        (Some(_), _) if is_our_group || !version.contains('/') => {
            Err(FieldError::unsupported("apiVersion", version, &[API_VERSION]))
        }
        (None, _) if is_our_group && name.is_empty() => Err(FieldError::required("kind", "such as SandboxSet")),
        (None, Some(meant)) if is_our_group => {
            Err(FieldError::invalid("kind", name, format_args!("did you mean {}?", quoted(meant))))
        }
        (None, None) if is_our_group && !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            Err(FieldError::invalid("kind", name, "must be ASCII letters, such as SandboxSet"))
        }
        _ => Ok(None),
    }
}
