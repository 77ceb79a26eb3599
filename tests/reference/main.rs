//! Checks against what OpenKruise's controller and runtime were seen to do. `REFERENCE_DATA` names the records' folder.

#[path = "../support/mod.rs"]
mod support;

mod crds;
mod examples;
mod installation;
mod revisions;
mod runtime_wire;
mod takeover;

/// A file or folder of the records.
fn data(path: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var_os("REFERENCE_DATA").expect("REFERENCE_DATA must name a folder")).join(path)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(data(file)).unwrap_or_else(|error| panic!("cannot read {file}: {error}"))
}

fn rows(file: &str) -> Vec<serde_json::Value> {
    let rows: Vec<_> = read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!rows.is_empty(), "{file} is empty");
    rows
}
