//! The Dockerfile's image under the shipped manifests, on a real kubelet.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::harness::*;
use crate::support::operations::*;
use crate::support::*;

const IMAGE: &str = concat!("sandkeeper:", env!("CARGO_PKG_VERSION"));
const DEPLOYMENT: &str = "deployment/sandbox-controller-manager";

async fn run(command: &mut Command) -> String {
    Output::of(command, "").await.success()
}

/// Builds and loads the image. No base image can be pulled here, so the test's binary stands in for the compiler's
/// step; the Dockerfile does the rest.
async fn load_service_image(folder: &Path) {
    let (stage, archive) = (folder.join("build"), folder.join("image.tar"));
    let release = stage.join("src/target/release");
    std::fs::create_dir_all(&release).unwrap();
    run(Command::new("strip").arg(BINARY).arg("-o").arg(release.join("sandkeeper"))).await;
    let dockerfile = std::fs::read_to_string("Dockerfile").unwrap();
    let (compiling, final_stage) = dockerfile.split_at(dockerfile.rfind("\nFROM ").unwrap());
    run(Command::new("sh").args(["-c", compiling.rsplit_once("\nRUN ").unwrap().1]).current_dir(stage.join("src")))
        .await;
    std::fs::write(folder.join("Dockerfile"), final_stage).unwrap();

    let buildah = || {
        let mut command = Command::new("buildah");
        command
            .arg("--storage-driver=vfs")
            .arg("--root")
            .arg(folder.join("store"))
            .arg("--runroot")
            .arg(folder.join("run"));
        command
    };
    run(buildah().args(["build", "--tag=built"]).arg(format!("--build-context=build={}", stage.display())).arg(folder))
        .await;
    run(buildah().args(["push", "built"]).arg(format!("docker-archive:{}:{IMAGE}", archive.display()))).await;
    let socket = PathBuf::from(std::env::var_os("KUBECONFIG").unwrap()).with_file_name("containerd.sock");
    run(Command::new("ctr").arg("--address").arg(socket).args(["--namespace=k8s.io", "images", "import"]).arg(archive))
        .await;
}

async fn load_busybox_as(names: &[&str]) {
    run(Command::new(std::env::var_os("REALNODE").unwrap()).arg("image").args(names)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_shipped_manifests_run_the_tour_and_restart_without_failing_a_request() {
    let (node, folder) = (node_without_service().await, tempfile::tempdir().unwrap());
    let (system, default) = (node.sibling(SYSTEM), node.sibling("default"));
    load_service_image(folder.path()).await;
    load_busybox_as(&["python:3.12", "node:22"]).await;

    system.kubectl(&["apply", "-k", "manifests"]).await.success();
    system.kubectl(&["rollout", "status", DEPLOYMENT, "--timeout=3m"]).await.success();
    assert!(webhook_entries(&node.api).await.iter().all(|entry| entry["clientConfig"]["service"].is_object()));
    let replicas = system.list(POD, "").await;
    let version = system.kubectl(&["exec", replicas[0].name(), "--", "/manager", "--version"]).await.success();
    assert_eq!(version.trim(), IMAGE.replace(':', " "));

    // The tour's curl gets a token, since these metrics are secure.
    let subject = format!("--serviceaccount={}:default", node.name);
    node.kubectl(&["create", "clusterrolebinding", &node.name, "--clusterrole=sandkeeper-metrics-reader", &subject])
        .await
        .success();
    let token = node.kubectl(&["create", "token", "default"]).await.success().trim().to_owned();
    std::fs::write(folder.path().join(".curlrc"), format!("insecure\nheader = \"Authorization: Bearer {token}\"\n"))
        .unwrap();
    let metrics_url = format!("https://{}:8443/metrics", replicas[0].text("/status/podIP"));
    let mut tour = Command::new("examples/tour.sh");
    tour.env("PATH", format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap()));
    // Where the tour lets the simulated node have its new images, the real one gets them.
    let images_arrive = async {
        let namespace = "/api/v1/namespaces/default";
        default.wait_for(OP, "upgrade-python", |_| true).await;
        eventually("the tour to release its images", async || match default.api.get(namespace).await.unwrap() {
            held if held.annotation(node::IMAGES).is_some() => Err(held.to_string()),
            _ => Ok(()),
        })
        .await;
        load_busybox_as(&["python:3.13", "node:24"]).await;
    };
    let (transcript, ()) =
        tokio::join!(run(tour.env("METRICS_URL", metrics_url).env("CURL_HOME", folder.path())), images_arrive);
    println!("{transcript}");

    // Hooks need pods/exec, which only a real kubelet can show to be granted.
    node.run_sandboxes([sandbox("a").labelled("app", "web").with_spec(json!({"template": template(APP[0])}))]).await;
    let hook = json!({"lifecycle": {"postUpgrade": {"exec": {"command": ["touch", "/tmp/hooked"]}}}});
    node.create(op("roll", "app=web", APP[1]).with_spec(hook)).await;
    node.wait_for_phase(OP, "roll", "Completed").await;
    node.shell("a", "test -e /tmp/hooked").await.success();
    for replica in &replicas {
        let log = system.kubectl(&["logs", replica.name()]).await.success();
        assert!(!log.contains("forbidden") && !log.contains("no right"), "{log}");
    }

    let done = CancellationToken::new();
    let restart = async {
        system.delete(SECRET, CERTIFICATES).await;
        system.kubectl(&["rollout", "restart", DEPLOYMENT]).await.success();
        system.kubectl(&["rollout", "status", DEPLOYMENT, "--timeout=3m"]).await.success();
        for replica in &replicas {
            system.wait_gone(POD, replica.name()).await;
        }
        done.cancel();
    };
    let creates = async {
        let mut created = 0;
        while done.run_until_cancelled(tokio::time::sleep(Duration::from_millis(100))).await.is_some() {
            node.create(set(&format!("pool-{created}"), 0)).await;
            created += 1;
        }
        created
    };
    let ((), created) = tokio::join!(restart, creates);
    assert!(created > 0);
    println!("{created} creates passed during the restart");

    default.kubectl(&["delete", "sandboxupdateops,sandboxclaims,sandboxsets,sandboxes", "--all"]).await.success();
    node.kubectl(&["delete", "sandboxupdateops,sandboxsets", "--all"]).await.success();
}
