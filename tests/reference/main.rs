//! Checks against what OpenKruise's controller and runtime were seen to do. `REFERENCE_DATA` names the records' folder.

#[path = "../support/mod.rs"]
mod support;

mod runtime_wire;

/// A file or folder of the records.
fn data(path: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var_os("REFERENCE_DATA").expect("REFERENCE_DATA must name a folder")).join(path)
}
