use sandkeeper::admission::{self, Policy};
use sandkeeper::api::{Kind, SandboxSetSpec, SandboxSpec};
use serde::de::DeserializeOwned;
use serde_json::Value;

fn decode<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn pool_revision(spec: &Value) -> String {
    let spec: SandboxSetSpec = decode(spec);
    spec.content(spec.template.as_ref().unwrap()).revision().unwrap().to_string()
}

#[test]
fn every_sandbox_gets_the_same_two_hashes() {
    for row in crate::rows("observed/sandbox-revisions.jsonl") {
        let spec: SandboxSpec = decode(&row["spec"]);
        let (revision, immutable) = match (&spec.template, &spec.template_ref) {
            (Some(template), _) => (template.revision(), template.immutable_hash()),
            (None, reference) => reference.as_ref().map(|named| (named.revision(), named.revision())).unwrap(),
        };
        assert_eq!(row["revision"], revision.as_str(), "{row}");
        assert_eq!(row["immutable"], immutable.as_str(), "{row}");
    }
}

#[test]
fn every_stored_pool_gets_the_same_revision() {
    for row in crate::rows("observed/pool-revisions.jsonl") {
        assert_eq!(row["revision"], pool_revision(&row["stored"]), "{row}");
    }
}

/// OpenKruise's controller also respells the spec, so the two are compared by all that they are read for.
#[test]
fn our_defaults_give_every_pool_a_stored_spec_that_means_the_same() {
    for row in crate::rows("observed/pool-revisions.jsonl") {
        let ours = admission::defaults(Kind::Set, &row["sent"], None, &Policy::default());
        assert_eq!(row["revision"], pool_revision(&ours), "{row}");
        let meaning = |spec: &Value| {
            let spec: SandboxSetSpec = decode(spec);
            let canonical = spec.template.as_ref().unwrap().canonical().unwrap();
            (canonical, SandboxSetSpec { template: None, volume_claim_templates: None, ..spec })
        };
        assert_eq!(meaning(&ours), meaning(&row["stored"]));
    }
}
