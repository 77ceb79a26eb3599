//! The CRDs that are shipped are the ones that the types generate.

use std::path::Path;
use std::process::Command;

#[test]
fn the_shipped_crds_are_current() {
    let output = Command::new(env!("CARGO_BIN_EXE_sandkeeper")).arg("crds").output().unwrap();
    assert!(output.status.success());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/crds");
    let definitions = sandkeeper::api::crd::definitions();
    let files = definitions.iter().map(|(kind, _)| folder.join(kind.plural()).with_extension("yaml"));
    let shipped: Vec<_> = files.map(|file| std::fs::read_to_string(file).unwrap()).collect();
    assert!(shipped.concat().as_bytes() == output.stdout, "run `cargo run -- crds --output-dir manifests/crds`");
    for (text, (_, definition)) in shipped.iter().zip(&definitions) {
        assert_eq!(&serde_saphyr::from_str::<serde_json::Value>(text).unwrap(), definition);
    }
}
