//! The node has no registry: only images loaded here, or at its start, can run.

use std::path::Path;

use tokio::process::Command;
use tokio::sync::{Mutex, OnceCell};

use crate::support::{BINARY, Object, Output, Value, json, pod_template};

/// Busybox, idling. Each has an image ID of its own.
pub const APP: [&str; 3] = ["realnode.test/app:1", "realnode.test/app:2", "realnode.test/app:3"];
const WITH_RUNTIME: [&str; 2] = ["realnode.test/runtime:1", "realnode.test/runtime:2"];

/// A Pod template with a container `main`, which stops quickly.
pub fn template(image: &str) -> Value {
    pod_template(image).with_spec(json!({"terminationGracePeriodSeconds": 1}))
}

/// Like [`template`], with the stand-in runtime as process 1, so `kill 1` restarts the container. `version` is 0 or 1.
pub async fn runtime_template(version: usize) -> Value {
    static LOADED: OnceCell<()> = OnceCell::const_new();
    let program = Path::new(BINARY).with_file_name("examples/stand-in-runtime");
    let load =
        || load_image(&program, "/bin/stand-in-runtime", &["--run", "exec stand-in-runtime 0.0.0.0"], &WITH_RUNTIME);
    LOADED.get_or_init(load).await;

    let mut template = template(WITH_RUNTIME[version]);
    template["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 49983}, "periodSeconds": 1});
    template
}

/// Loads busybox with `program` at `path`, and the shared libraries that it needs, under each of `names`.
pub async fn load_image(program: &Path, path: &str, flags: &[&str], names: &[&str]) {
    // The script builds every image in the same file.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;

    let libraries = Output::of(Command::new("ldd").arg(program), "").await.success();
    let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    let mut command = Command::new(std::env::var_os("REALNODE").expect("REALNODE must name the realnode script"));
    command.arg("image").arg(format!("--add={}:{path}", program.display()));
    command.args(libraries.map(|library| format!("--add={library}:{library}"))).args(flags).args(names);
    Output::of(&mut command, "").await.success();
}
