use super::*;

fn injected(mut pod: Value, runtimes: &[&str], config: &Value) -> Result<Value, String> {
    let text = |recipe: &Value| recipe.as_str().map_or_else(|| recipe.to_string(), str::to_owned);
    let config: StringMap = config.as_object().unwrap().iter().map(|(key, recipe)| (key, text(recipe))).collect();
    let before = pod.clone();
    match inject(&mut pod, runtimes, &config) {
        Ok(()) => Ok(pod),
        Err(error) => {
            assert_eq!(pod, before, "a failed injection changed the Pod");
            Err(error.to_string())
        }
    }
}

fn pod_of(main: Value) -> Value {
    json!({ "spec": { "containers": [main] } })
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

fn built_in(sidecar: &str) -> Value {
    json!({
        "MainContainer": {
            "env": [{ "name": "A", "value": "injected" }, { "name": "B" }],
            "VOLUMEMOUNTS": [{ "name": "shared", "mountPath": "/injected" }],
            "lifecycle": { "postStart": { "exec": { "command": ["start"] } } },
        },
        "csisidecar": [{ "name": sidecar, "novel": 1 }],
        "volume": [{ "name": "shared", "emptyDir": {} }],
    })
}

#[test]
fn agent_runtime_appends_everything_while_csi_gives_way_to_existing_names() {
    let pod = json!({ "spec": {
        "novel": true,
        "volumes": [{ "name": "shared" }],
        "containers": [{ "name": "main", "env": [{ "name": "A" }], "volumeMounts": [{ "name": "shared" }] }, {}],
    }});
    for (key, env, shared, hook) in [
        ("agent-runtime", &["A", "A", "B"][..], 2, json!({ "postStart": { "exec": { "command": ["start"] } } })),
        ("csi", &["A", "B"], 1, Value::Null),
    ] {
        let spec = &injected(pod.clone(), &[key], &json!({ key: built_in("side") })).unwrap()["spec"];
        let main = &spec["containers"][0];
        assert_eq!(spec["initContainers"], json!([{ "name": "side", "novel": 1 }]));
        assert_eq!((names(&main["env"]).as_slice(), &main["lifecycle"]), (env, &hook));
        assert_eq!((names(&spec["volumes"]).len(), names(&main["volumeMounts"]).len()), (shared, shared));
        assert_eq!((&spec["novel"], &spec["containers"][1]), (&json!(true), &json!({})));
    }
}

#[test]
fn a_pod_that_already_has_the_sidecar_is_left_alone() {
    for key in ["agent-runtime", "csi"] {
        for spec in [
            json!({ "containers": [{ "name": "main" }, { "name": "side" }] }),
            json!({ "containers": [{ "name": "main" }], "initContainers": [{ "name": "side" }] }),
        ] {
            let pod = json!({ "spec": spec });
            assert_eq!(injected(pod.clone(), &[key], &json!({ key: built_in("side") })), Ok(pod));
        }
    }
}

#[test]
fn the_users_post_start_hook_is_chained_or_kept() {
    let exec = |command: &[&str]| json!({ "exec": { "command": command } });
    let get = json!({ "httpGet": { "port": 80 } });
    for (own, added, result) in [
        (Value::Null, get.clone(), get.clone()),
        (json!({}), exec(&["start"]), exec(&["start"])),
        (exec(&["mine", "-x"]), exec(&["start"]), exec(&["start", "--", "mine", "-x"])),
        (exec(&[]), exec(&["start"]), exec(&["start"])),
        (get.clone(), exec(&["start"]), get.clone()),
        (exec(&["mine"]), get.clone(), exec(&["mine"])),
        (exec(&["mine"]), Value::Null, exec(&["mine"])),
    ] {
        let pod = |hook| pod_of(json!({ "lifecycle": { "postStart": hook, "preStop": get } }));
        let config = json!({ "agent-runtime": { "mainContainer": { "lifecycle": { "postStart": added } } } });
        assert_eq!(injected(pod(own), &["agent-runtime"], &config), Ok(pod(result)));
    }
}

#[test]
fn built_in_runtimes_go_first_and_each_goes_once() {
    let other = |name| json!({ "initContainers": [{ "name": name }] });
    let config = json!({ "a": other("a"), "z": other("z"), "csi": built_in("c"), "agent-runtime": built_in("r") });
    let pod = injected(pod_of(json!({})), &["z", "csi", "a", "z", "agent-runtime", "csi"], &config).unwrap();
    assert_eq!(names(&pod["spec"]["initContainers"]), ["r", "c", "z", "a"]);
}

#[test]
fn another_runtime_adds_containers_and_only_the_labels_that_are_missing() {
    let pod = json!({ "metadata": { "labels": { "a": "mine" } }, "spec": { "containers": [{ "name": "main" }] } });
    let config = json!({ "log": {
        "containers": [{ "name": "log" }], "volume": [{ "name": "log" }], "csiSidecar": [{ "name": "unused" }],
        "labels": { "a": "added", "b": "added" }, "annotations": { "c": "added" },
    }});
    let expected = json!({
        "metadata": { "labels": { "a": "mine", "b": "added" }, "annotations": { "c": "added" } },
        "spec": { "containers": [{ "name": "main" }, { "name": "log" }], "volumes": [{ "name": "log" }] },
    });
    assert_eq!(injected(pod, &["log"], &config), Ok(expected));
}

#[test]
fn every_error_names_its_key_and_a_way_out() {
    let main = json!({ "name": "main" });
    let errors = [
        (main.clone(), "csi", json!({})),
        (main.clone(), "csi", json!({ "csi": "{\"volume\": [" })),
        (main.clone(), "csi", json!({ "csi": { "volume": { "name": "v" } } })),
        (main.clone(), "csi", json!({ "csi": { "mainContainer": { "env": [{ "name": "A" }, { "value": "b" }] } } })),
        (main.clone(), "log", json!({ "log": { "volume": [{ "name": "v" }], "containers": [main] } })),
        (json!("main"), "csi", json!({ "csi": built_in("side") })),
        (json!({ "env": {} }), "csi", json!({ "csi": built_in("side") })),
    ]
    .map(|(main, key, config)| injected(pod_of(main), &[key], &config).unwrap_err());
    insta::assert_snapshot!(errors.join("\n"));
}

fn behind_proxy(annotations: Value, main: Value) -> Value {
    let mut pod = pod_of(main);
    pod["metadata"] = json!({ "annotations": annotations });
    let proxy = json!({ "name": "istio-proxy", "readinessProbe": { "tcpSocket": { "port": 15021 } } });
    injected(pod, &["traffic-proxy"], &json!({ "traffic-proxy": { "initContainers": [proxy] } })).unwrap()["spec"]
        .take()
}

const REWRITE: &str = "networking.agents.kruise.io/health-probe-rewrite";

#[test]
fn probes_and_hooks_go_through_the_proxy_which_learns_the_originals() {
    let ports = json!([{ "name": "web", "containerPort": 8443 }]);
    let spec = behind_proxy(
        json!({ REWRITE: "true" }),
        json!({
            "name": "app",
            "ports": ports,
            "readinessProbe": { "httpGet": { "path": "/up", "port": "web", "scheme": "HTTPS" }, "timeoutSeconds": 3 },
            "livenessProbe": { "grpc": { "port": 9000, "service": "s" }, "periodSeconds": 7 },
            "startupProbe": { "tcpSocket": { "port": "unknown" } },
            "lifecycle": { "preStop": { "tcpSocket": { "port": 22 } }, "postStart": { "httpGet": { "port": 15020 } } },
        }),
    );
    let get = |path: &str| json!({ "path": path, "port": 15020 });
    let expected = json!({
        "name": "app",
        "ports": ports,
        "readinessProbe": {
            "httpGet": { "path": "/app-health/app/readyz", "port": 15020, "scheme": "HTTP" }, "timeoutSeconds": 3,
        },
        "livenessProbe": { "httpGet": get("/app-health/app/livez"), "periodSeconds": 7 },
        "startupProbe": { "httpGet": get("/app-health/app/startupz") },
        "lifecycle": {
            "preStop": { "httpGet": get("/app-lifecycle/app/prestopz") },
            "postStart": { "httpGet": get("/app-lifecycle/app/poststartz") },
        },
    });
    assert_eq!(spec["containers"][0], expected);

    let proxy = &spec["initContainers"][0];
    assert_eq!(proxy["readinessProbe"], json!({ "tcpSocket": { "port": 15021 } }));
    assert_eq!(names(&proxy["env"]), ["ISTIO_KUBE_APP_PROBERS"]);
    let originals = json!({
        "/app-health/app/readyz": { "httpGet": { "path": "/up", "port": 8443, "scheme": "HTTPS" }, "timeoutSeconds": 3 },
        "/app-health/app/livez": { "grpc": { "port": 9000, "service": "s" } },
        "/app-lifecycle/app/prestopz": { "tcpSocket": { "port": 22 } },
    });
    assert_eq!(serde_json::from_str::<Value>(proxy["env"][0]["value"].as_str().unwrap()).unwrap(), originals);
}

#[test]
fn probes_stay_without_the_annotation_without_the_named_proxy_or_when_they_run_a_command() {
    let tcp = json!({ "tcpSocket": { "port": 80 } });
    for (annotations, probe) in [
        (json!({}), &tcp),
        (json!({ REWRITE: "true", "networking.agents.kruise.io/sidecar-proxy": "envoy" }), &tcp),
        (json!({ REWRITE: "true" }), &json!({ "exec": { "command": ["true"] } })),
    ] {
        let main = json!({ "name": "app", "readinessProbe": probe });
        let spec = behind_proxy(annotations, main.clone());
        assert_eq!((&spec["containers"][0], &spec["initContainers"][0]["env"]), (&main, &Value::Null));
    }
}
