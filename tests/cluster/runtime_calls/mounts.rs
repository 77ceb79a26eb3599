use sandkeeper::api::runtime::Mount;

use super::*;
use crate::support::runtime::{Authority, Fault, StandIn};
use crate::support::{Namespace, Object, SECRET, Value, eventually, json, shared};

const DRIVER: &str = "oss.example.com";
const PASSWORD: &str = "correct-horse-battery-staple";

/// PersistentVolumes belong to no namespace, so their names start with the test's.
struct Scene {
    ns: Namespace,
    pod: StandIn,
    runtime: Runtime,
}

impl Scene {
    /// With volume `data`, which has a Secret.
    async fn new() -> Self {
        let (ns, authority) = (shared().await, Authority::generate());
        let options = Options {
            cert_dir: Some(authority.dir().into()),
            storage_drivers: vec![DRIVER.into()],
            ..Options::default()
        };
        let runtime = Runtime::new(ns.api.kube().clone(), options).unwrap();
        let secret = SECRET.named(&ns.name).with(json!({ "stringData": { "password": PASSWORD } }));
        ns.sibling("sandbox-system").create(secret).await;
        let scene = Self { ns, pod: StandIn::start(Some(&authority)).await, runtime };
        scene.volume("data", json!({})).await;
        scene
    }

    async fn volume(&self, name: &str, change: Value) {
        let spec = json!({
            "capacity": { "storage": "1Gi" },
            "accessModes": ["ReadWriteMany"],
            "mountOptions": ["noatime", "nosuid"],
            "csi": {
                "driver": DRIVER,
                "volumeHandle": name,
                "fsType": "fuse",
                "volumeAttributes": { "path": "/users" },
                "nodePublishSecretRef": { "name": self.ns.name, "namespace": "sandbox-system" },
            },
        });
        let volume = json!({ "metadata": { "name": format!("{}-{name}", self.ns.name) }, "spec": spec.with(change) });
        self.ns.api.post("/api/v1/persistentvolumes", &volume).await.unwrap();
    }

    fn mount(&self, volume: &str, path: &str) -> Mount {
        Mount { pv_name: format!("{}-{volume}", self.ns.name), mount_path: path.into(), ..Mount::default() }
    }

    /// The requests that the runtime has taken since the last look, by path.
    fn taken(&self) -> Vec<Value> {
        let mut requests = std::mem::take(&mut self.pod.state().mounts);
        requests.sort_by_key(|request| request.text("/publishRequest/targetPath").to_owned());
        requests
    }

    fn taken_paths(&self) -> Vec<String> {
        self.taken().iter().map(|request| request.text("/publishRequest/targetPath").to_owned()).collect()
    }
}

#[tokio::test]
async fn both_transports_carry_the_same_csi_request() {
    let scene = Scene::new().await;
    let by_identity = json!({ "volumeAttributes": { "authType": "agent-identity" } });
    scene.volume("shared", json!({ "accessModes": ["ReadOnlyMany"], "csi": by_identity })).await;
    let mounts = [Mount { sub_path: "/ann/./work".into(), ..scene.mount("data", "/a") }, scene.mount("shared", "/b")];

    for (target, path, pod_uid) in [
        (target(scene.pod.ip), "/process.Process/Start", json!("first-pod")),
        (over_tls(scene.pod.ip), "/v1/storage/mounts", Value::Null),
    ] {
        scene.runtime.mount(&target, &mounts, path).await.unwrap();
        assert_eq!(scene.pod.paths().last().unwrap(), path);
        let taken = scene.taken();
        let id = taken[0].text("/publishRequest/volumeId");
        assert_eq!(id.strip_prefix(&format!("{}-", mounts[0].pv_name)).map(str::len), Some(6));
        assert_eq!((taken[0].text("/driver"), &taken[0]["podUID"]), (DRIVER, &pod_uid));
        let expected = json!({
            "volumeId": id,
            "targetPath": "/a",
            "volumeCapability": {
                "mount": { "fsType": "fuse", "mountFlags": ["noatime", "nosuid"] },
                "accessMode": { "mode": "SINGLE_NODE_WRITER" },
            },
            "readonly": false,
            "secrets": { "password": PASSWORD },
            "volumeContext": { "path": "/users/ann/work" },
        });
        assert_eq!(taken[0]["publishRequest"], expected);
        let shared = &taken[1]["publishRequest"];
        assert_eq!((&shared["readonly"], &shared["secrets"]), (&json!(true), &json!({})));
        assert_eq!(shared.text("/volumeCapability/accessMode/mode"), "SINGLE_NODE_READER_ONLY");
    }
}

#[tokio::test]
async fn a_retry_makes_only_the_missing_mounts_until_the_pod_restarts_is_replaced_or_is_reset() {
    let scene = Scene::new().await;
    let (runtime, target) = (&scene.runtime, target(scene.pod.ip));
    let mounts = ["/a", "/b", "/c"].map(|path| scene.mount("data", path));
    scene.pod.state().failing_mounts = vec!["/a".into()];
    assert!(!runtime.mount(&target, &mounts, "0").await.unwrap_err().is_permanent());
    assert_eq!(scene.taken_paths(), ["/b", "/c"]);

    scene.pod.state().failing_mounts.clear();
    runtime.mount(&target, &mounts, "0").await.unwrap();
    runtime.mount(&target, &mounts, "0").await.unwrap();
    assert_eq!(scene.taken_paths(), ["/a"]);

    runtime.mount(&target, &mounts, "1").await.unwrap();
    assert_eq!(scene.taken().len(), 3);
    runtime.mount(&Target { pod_uid: "second-pod".into(), ..target.clone() }, &mounts, "1").await.unwrap();
    assert_eq!(scene.taken().len(), 3);
    runtime.write_reset_file(&target, "/reset").await.unwrap();
    runtime.mount(&target, &mounts, "1").await.unwrap();
    assert_eq!(scene.taken().len(), 3);
}

#[tokio::test]
async fn a_restarted_controller_repeats_a_mount_under_the_same_volume_id() {
    let scene = Scene::new().await;
    for _ in 0..2 {
        let options = Options { storage_drivers: vec![DRIVER.into()], ..Options::default() };
        let runtime = Runtime::new(scene.ns.api.kube().clone(), options).unwrap();
        runtime.mount(&target(scene.pod.ip), &[scene.mount("data", "/a")], "0").await.unwrap();
    }
    let taken = scene.taken();
    assert_eq!(taken[0], taken[1]);
}

#[tokio::test]
async fn mounts_go_three_at_a_time() {
    let scene = Scene::new().await;
    let (target, mounts) =
        (target(scene.pod.ip), Vec::from_iter((0..8).map(|n| scene.mount("data", &format!("/{n}")))));
    scene.pod.state().hold_mounts = true;
    let release = eventually("three mounts at once", async || {
        let mut state = scene.pod.state();
        state.hold_mounts = state.mounts_under_way < 3;
        if state.hold_mounts { Err(state.mounts_under_way.to_string()) } else { Ok(()) }
    });
    tokio::join!(scene.runtime.mount(&target, &mounts, "0"), release).0.unwrap();
    assert_eq!((scene.taken().len(), scene.pod.state().most_mounts_at_once), (8, 3));
}

#[tokio::test]
async fn a_failed_mount_is_reported_without_the_secret_that_the_runtime_quotes() {
    let scene = Scene::new().await;
    let mounts = [scene.mount("data", "/a")];
    scene.pod.state().failing_mounts = vec!["/a".into()];
    for (target, fault, shown) in [
        (target(scene.pod.ip), None, "--config [redacted])"),
        (over_tls(scene.pod.ip), None, r#""password":"[redacted]""#),
        (over_tls(scene.pod.ip), Some(Fault::Echo(400)), "returned status 400: token [redacted]"),
        (over_tls(scene.pod.ip), Some(Fault::Rubbish), "did not report success: <html>"),
        (target(scene.pod.ip), Some(Fault::NoEndEvent), "reply ended before the process did"),
    ] {
        scene.pod.state().fault = fault;
        let error = scene.runtime.mount(&target, &mounts, "0").await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot mount volume {} at /a: ", mounts[0].pv_name)), "{error}");
        assert!(error.contains(shown) && !error.contains(PASSWORD) && !error.contains(TOKEN), "{error}");
    }
    assert_eq!(scene.pod.paths().len(), 5);
}

#[tokio::test]
async fn one_mount_that_can_never_work_stops_all_and_says_why() {
    let scene = Scene::new().await;
    let binary = SECRET.named(&format!("{}-binary", scene.ns.name)).with(json!({ "data": { "key": "/w==" } }));
    let binary = scene.ns.sibling("sandbox-system").create(binary).await;
    let secret = |reference| json!({ "csi": { "nodePublishSecretRef": reference } });
    let volumes = [
        ("local", json!({ "csi": null, "mountOptions": null, "hostPath": { "path": "/data" } })),
        ("other-driver", json!({ "csi": { "driver": "nfs.example.com" } })),
        ("foreign-secret", secret(json!({ "namespace": "kube-system" }))),
        ("no-secret", secret(json!({ "name": "absent" }))),
        ("binary-secret", secret(json!({ "name": binary.name() }))),
        ("relative", json!({ "csi": { "volumeAttributes": { "path": "users" } } })),
    ];
    let mut bad = vec![
        scene.mount("absent", "/b"),
        scene.mount("data/status", "/b"),
        scene.mount("data", ""),
        Mount { sub_path: "a/../..".into(), ..scene.mount("data", "/b") },
    ];
    for (name, change) in volumes {
        scene.volume(name, change).await;
        bad.push(Mount { sub_path: "ann".into(), ..scene.mount(name, "/b") });
    }

    let mut messages = Vec::new();
    for bad in bad {
        let mounts = [scene.mount("data", "/a"), bad];
        let error = scene.runtime.check_mounts(&mounts).await.unwrap_err();
        assert!(error.is_permanent(), "{error}");
        messages.push(error.to_string().replace(&format!("{}-", scene.ns.name), "").replace(&scene.ns.name, "login"));
        assert_eq!(scene.runtime.mount(&target(scene.pod.ip), &mounts, "0").await, Err(error));
    }
    insta::assert_snapshot!(messages.join("\n"));

    let good = [scene.mount("data", "/a")];
    assert_eq!(scene.runtime.check_mounts(&good).await, Ok(()));
    assert!(!runtime().check_mounts(&good).await.unwrap_err().is_permanent(), "an outage is not bad input");
    assert!(scene.pod.paths().is_empty());
}
