//! `sandkeeper check`, run as people run it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sandkeeper::cli::manifest::Manifests;
use sandkeeper::dev::programs::{self, KUBERNETES};
use serde_json::{Value, json};

const CLEAN: &str = "Checked 1 object: no faults.\n";
const POOL: &str = "\
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata:
  name: python
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: main
          image: python:3.13
";

/// The exit code and all that was printed.
fn check(args: &[&str], input: impl AsRef<[u8]>) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sandkeeper"));
    command.arg("check").args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn findings(args: &[&str], input: impl AsRef<[u8]>) -> Vec<Value> {
    let (_, report) = check(&[args, &["-o", "json"]].concat(), input);
    serde_json::from_value(serde_json::from_str::<Value>(&report).unwrap()["findings"].take()).unwrap()
}

fn op(name: &str, selector: &str) -> String {
    format!(
        "---\napiVersion: agents.kruise.io/v1alpha1\nkind: SandboxUpdateOps\nmetadata: {{name: {name}}}\nspec:\n  \
         selector: {selector}\n  patch: {{metadata: {{labels: {{a: b}}}}}}\n"
    )
}

fn files_under(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_wanted = |path: &PathBuf| extensions.iter().any(|wanted| path.extension().is_some_and(|it| it == *wanted));
    let within = |path: PathBuf| if path.is_dir() { files_under(&path, extensions) } else { vec![path] };
    entries.flat_map(within).filter(is_wanted).collect()
}

#[test]
fn every_rule_says_what_is_wrong_and_the_way_out() {
    let mut report = String::new();
    for group in findings(&["tests/corpus"], "").chunk_by(|a, b| a["object"] == b["object"]) {
        report += &format!("{}\n", group[0]["object"].as_str().unwrap());
        for finding in group {
            report +=
                &format!("  {}: {}\n", finding["severity"].as_str().unwrap(), finding["message"].as_str().unwrap());
        }
    }
    insta::assert_snapshot!(report);
}

#[test]
fn the_exit_code_tells_clean_from_faults_from_misuse() {
    let suspect = POOL.replace("image:", "Args: []\n          image:");
    assert_eq!(check(&["-"], POOL), (0, CLEAN.to_owned()));
    assert_eq!(check(&["-f", "-"], &suspect).0, 0);
    assert_eq!(check(&["--strict", "-"], &suspect).0, 1);
    assert_eq!(check(&["-"], POOL.replace('2', "-2")).0, 1);
    assert_eq!(check(&[], "").0, 2);
    assert_eq!(
        check(&["src/admission"], ""),
        (2, "error: src/admission holds no .yaml, .yml or .json file\n".to_owned())
    );
    let (code, message) = check(&["missing.yaml"], "");
    assert!(code == 2 && message.starts_with("error: cannot read missing.yaml: No such file"), "{message}");
}

#[test]
fn files_as_people_save_them_give_the_clean_files_result() {
    let faulty = POOL.replace("image: python:3.13", "image: python:3.13\n          ports: [{containerPort: 0}]");
    for (text, expected) in [(POOL, 0), (&faulty, 1)] {
        let object: Value = serde_saphyr::from_str(text).unwrap();
        let other = json!({"apiVersion": "agents.x-k8s.io/v1alpha1", "kind": "Sandbox", "spec": 1});
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        let mut exported = object.clone();
        exported["status"] = json!({"replicas": 2, "future": true});
        exported["metadata"] = json!({"name": "python", "resourceVersion": "7", "creationTimestamp": null, "uid": "u"});
        let anchored =
            text.replace("  name: python\n", "  <<: [&named {name: python}, {name: Not_This}]\n  labels: *named\n");
        let forms: [Vec<u8>; 12] = [
            format!("---\n# nothing\n---\n{text}...\n---\n{other}\n---\n").into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            format!("\u{feff}{other}\n\u{feff}---\n{text}").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            object.to_string().into(),
            format!("{object:#}").replace("  ", "\t").into(),
            format!("{other:#}\n{object:#}\n").into(),
            json!({"apiVersion": "v1", "kind": "List", "items": [other, object]}).to_string().into(),
            serde_saphyr::to_string(&exported).unwrap().into(),
            anchored.into(),
        ];
        let messages =
            |input: &[u8]| findings(&["-"], input).iter().map(|it| it["message"].clone()).collect::<Vec<_>>();
        let clean = messages(text.as_bytes());
        assert_eq!(clean.len(), expected);
        for form in forms {
            let shown = String::from_utf8_lossy(&form);
            assert_eq!(messages(&form), clean, "{shown}");
            assert!(check(&["-"], &form).1.contains("Checked 1 object"), "{shown}");
        }
    }
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let text = r#"
apiVersion: agents.kruise.io/v1alpha1
kind: Sandbox
metadata: {name: a}
spec:
  template:
    words: [yes, No, ON, y, n, yEs, ~, Null, "no", !!str 1, !!int "2", 12:30, 2030-01-31, 2030-01-31T12:00:00Z, 1Gi, =]
    numbers: [010, 089, 0o17, 0x1F, 0b11, -0x1F, 1_000, +1, 1.10, 2.0, .5, 1., 1e3, 1e999, 1.2.3, 0_8, 1234567e8]
    keys: {on: a, 1.10: b, 0x10: c, "off": d}
    texts:
      - |
        kept
          as it is
      - >-
        folded
        lines
      - 'it''s'
    first: &first {a: 1, b: 1}
    second: &second {b: 2, c: 2}
    above: {<<: [*first, *second], a: own}
    below: {a: own, <<: *first}
    quoted: {"<<": {a: 1}}
"#;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sandbox.yaml");
    std::fs::write(&file, text).unwrap();
    let mut kubectl = Command::new(programs::find("kubectl", KUBERNETES).unwrap());
    kubectl.args(["label", "--local", "--output=json", "a=b", "--filename"]).arg(&file);
    let output = kubectl.env("KUBECONFIG", folder.path().join("no-cluster")).output().unwrap();
    let theirs: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let ours = Manifests::read(&[file], "default").unwrap().objects.remove(0).stored;
    assert_eq!(json!(json_patch::diff(&ours["spec"], &theirs["spec"])), json!([]));
}

#[test]
fn what_cannot_be_read_or_reads_as_something_else_is_named_at_its_line() {
    let with = |old: &str, new: &str| POOL.replace(old, new).into_bytes();
    let in_metadata = |line: &str| with("  name: python\n", &format!("  name: python\n  {line}\n"));
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}]\n", m = n - 1)).collect();
    let inputs = [
        with("  replicas", "\treplicas"),
        with("  replicas", "\u{a0}\u{a0}replicas"),
        with("replicas: 2", "replicas: 2\n  replicas: 3"),
        with("replicas: 2", "replicas: {{ .Values.replicas }}"),
        with("spec:\n  replicas", "{{- if .Values.pool }}\nspec:\n  replicas"),
        with("python:3.13", "python:{{ .Values.tag }}"),
        with("python:3.13", "\"python:3.13"),
        with("replicas: 2", "replicas: 010"),
        with("replicas: 2", "replicas: \"2\"\n  updateStrategy: {maxUnavailable: '1'}"),
        with("image:", "tty: \"true\"\n          image:"),
        with("replicas: 2", "replicas: 2\n  <<: {replicas: 3}"),
        with("replicas: 2", "replicas: *missing"),
        in_metadata("labels: {version: 1.10, enabled: yes, on: call}"),
        with("apiVersion: ", "apiVersion:\u{a0}"),
        with("  name: ", "  name:\u{a0}"),
        format!("```yaml\n{POOL}```\n").into(),
        with("SandboxSet", "ＳａｎｄｂｏｘＳｅｔ"),
        with("v1alpha1", "v1"),
        with("kruise", "kriuse"),
        with("SandboxSet", "Sandboxset"),
        with("kind: SandboxSet\n", ""),
        [POOL.as_bytes(), b"# caf\xe9\n"].concat(),
        b"- apiVersion: agents.kruise.io/v1alpha1".into(),
        b"just some words".into(),
        format!("a0: &a0 x\n{doubling}").into(),
        "[".repeat(200).into(),
        Vec::new(),
    ];
    let reports: Vec<_> = inputs.iter().map(|input| check(&["-"], input).1).collect();
    insta::assert_snapshot!(reports.join("\n"));
}

#[test]
fn ops_of_one_namespace_are_held_against_those_before_them() {
    let ops = [
        op("python", "{matchLabels: {language: python}}"),
        op("node", "{matchLabels: {language: node}}"),
        op("elsewhere, namespace: other", "{matchLabels: {language: node}}"),
        op(
            "research",
            "{matchExpressions: [{key: team, operator: Exists}, {key: language, operator: NotIn, values: [node]}]}",
        ),
        op("queued, annotations: {agents.kruise.io/on-conflict: Queue}", "{matchLabels: {language: node, team: a}}"),
    ];
    insta::assert_snapshot!(check(&["-"], ops.concat()).1);
}

#[test]
fn every_example_passes() {
    let examples = files_under(Path::new("examples"), &["yaml", "yml", "json"]);
    assert!(!examples.is_empty());
    for file in examples {
        let (code, report) = check(&["--strict", file.to_str().unwrap()], "");
        assert_eq!(code, 0, "{report}");
    }
}

/// A block that is meant to fail opens with `yaml refused`.
#[test]
fn every_manifest_in_the_manual_passes() {
    let mut checked = 0;
    let top_level = std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().path());
    let top_level = top_level.filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in files_under(Path::new("docs"), &["md"]).into_iter().chain(top_level) {
        let text = std::fs::read_to_string(&page).unwrap();
        for (label, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            // In a shell block, a manifest is what lies between `<<EOF` and `EOF`.
            let here = block.split("<<").skip(1).filter_map(|rest| Some(rest.split_once('\n')?.1.split_once("EOF")?.0));
            let manifests: Vec<_> = if label.starts_with("yaml") { vec![block] } else { here.collect() };
            for manifest in manifests.into_iter().filter(|it| it.contains("apiVersion: agents.kruise.io")) {
                let (code, report) = check(&["--strict", "-"], manifest);
                assert_eq!(code, i32::from(label == "yaml refused"), "{}:\n{manifest}\n{report}", page.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 0);
}
