//! What needs no facts from a cluster. The API server here answers every request with an error.

use std::convert::Infallible;

use axum::body::{Body, to_bytes};
use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::*;
use crate::kubernetes::testing::{damaged, seeded, sound_template};
use crate::metrics::Metrics;

fn router() -> Router {
    let unavailable = tower::service_fn(async |_: http::Request<kube::client::Body>| {
        Ok::<_, Infallible>((StatusCode::SERVICE_UNAVAILABLE, "down for repairs").into_response())
    });
    let cluster = Cluster::new(kube::Client::new(unavailable, "default"), Arc::new(Metrics::new()), Default::default());
    Reviewer { cluster, policy: Policy::default(), username: "sandkeeper".into() }.into_router()
}

async fn send(router: &Router, path: &str, body: String) -> (u16, String) {
    let response = router.clone().oneshot(http::Request::post(path).body(Body::from(body)).unwrap()).await.unwrap();
    let code = response.status().as_u16();
    (code, String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap())
}

fn creating(spec: Value) -> Value {
    let object = json!({"metadata": {"name": "a"}, "spec": spec});
    let request = json!({"uid": "7", "operation": "CREATE", "namespace": "team", "object": object, "oldObject": null});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

async fn response(path: &str, review: impl ToString) -> Value {
    let (code, body) = send(&router(), path, review.to_string()).await;
    assert_eq!(code, 200, "{body}");
    let response = serde_json::from_str::<Value>(&body).unwrap()["response"].take();
    assert_eq!(response["uid"], "7");
    response
}

#[tokio::test]
async fn what_is_no_review_gets_a_4xx_on_every_registered_path() {
    let router = router();
    let sound = creating(json!({})).to_string();
    for path in crate::server::registration::paths() {
        assert_eq!(send(&router, path, sound.clone()).await.0, 200, "{path}");
        assert_eq!(send(&router, path, "{".into()).await.0, 400, "{path}");
    }
    let mut answers = String::new();
    for body in [
        "not JSON".to_owned(),
        "7".to_owned(),
        r#"{"apiVersion": "admission.k8s.io/v1"}"#.to_owned(),
        sound.replace("/v1", "/v2"),
        sound.replace("\"7\"", "\"\""),
        sound.replace("CREATE", "MAKE"),
        " ".repeat(MAX_REVIEW_BYTES) + &sound,
    ] {
        let (code, text) = send(&router, "/validate-sandboxset", body).await;
        answers += &format!("{code} {text}");
    }
    insta::assert_snapshot!(answers);
}

#[tokio::test]
async fn an_object_that_does_not_decode_is_denied_with_its_uid_and_the_fields_path() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let wrong_type = json!({"template": {"spec": {"containers": [{"name": "main", "image": 3.13}]}}});
    let mut messages = String::new();
    for (path, review) in [
        ("/default-sandboxset", creating(json!({"replicas": "three"})).to_string()),
        ("/default-sandboxtemplate", creating(wrong_type.clone()).to_string()),
        ("/validate-sandboxset", creating(wrong_type).to_string()),
        ("/validate-sandboxset", creating(json!({"template": "DEEP"})).to_string().replace("\"DEEP\"", &deep)),
        ("/validate-sandboxtemplate", creating(json!({})).to_string().replace("\"a\"", "1")),
        ("/validate-sandboxupdateops", creating(json!({"selector": {"matchLabels": {"a": 1}}})).to_string()),
        ("/validate-sandboxclaim", creating(json!({"shutdownTime": "noon"})).to_string()),
        ("/validate-sandbox", creating(json!({})).to_string().replace("CREATE", "UPDATE")),
    ] {
        let response = response(path, review).await;
        assert_eq!((&response["allowed"], &response["status"]["code"]), (&json!(false), &json!(400)), "{response}");
        messages += &format!("{}\n", response["status"]["message"].as_str().unwrap());
    }
    insta::assert_snapshot!(messages);
}

#[tokio::test]
async fn the_reply_is_in_the_version_of_the_review() {
    let review = creating(json!({})).to_string().replace("/v1", "/v1beta1");
    let (_, body) = send(&router(), "/validate-sandboxtemplate", review).await;
    let status =
        json!({"status": "Failure", "code": 422, "message": "spec.template: Required value: template is required"});
    let response = json!({"uid": "7", "allowed": false, "status": status});
    let expected = json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "response": response});
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), expected);
}

#[tokio::test]
async fn the_patch_holds_the_defaults_alone_and_a_defaulted_object_gets_none() {
    let container = json!({"name": "main", "image": "app:1", "future": 1, "resources": {"limits": {"cpu": "1000m"}}});
    let mut review = creating(json!({"replicas": 1, "template": {"spec": {"containers": [container]}}}));
    let first = response("/default-sandboxset", &review).await;
    assert_eq!(first["patchType"], "JSONPatch");
    let patch: json_patch::Patch =
        serde_json::from_slice(&BASE64_STANDARD.decode(first["patch"].as_str().unwrap()).unwrap()).unwrap();
    insta::assert_snapshot!(patch.iter().map(|operation| format!("{operation}\n")).collect::<String>());

    json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
    assert_eq!(response("/default-sandboxset", &review).await.get("patch"), None);
}

#[tokio::test]
async fn without_the_api_server_our_own_rules_stand_but_no_op_is_admitted_unchecked() {
    let pool = response("/validate-sandboxset", creating(json!({"template": sound_template()}))).await;
    assert_eq!(pool["allowed"], true);
    let op = response("/validate-sandboxupdateops", creating(json!({"selector": {}}))).await;
    let message = "cannot list the namespace's ops to look for an overlap, so try again: status 503: down for repairs";
    assert_eq!(op["status"], json!({"status": "Failure", "code": 500, "message": message}));
}

#[tokio::test]
async fn a_guard_whose_look_up_fails_lets_the_request_pass() {
    let labels = json!({"agents.kruise.io/created-by": "sandbox", "agents.kruise.io/upgrade-lock": "1"});
    let owner = json!({"apiVersion": "agents.kruise.io/v1alpha1", "kind": "Sandbox", "uid": "1"});
    let mut review = creating(json!({}));
    review["request"]["oldObject"] = json!({"metadata": {"name": "a", "labels": labels, "ownerReferences": [owner]}});
    for (path, operation) in [("/validate-pod-delete", "DELETE"), ("/validate-sandbox", "UPDATE")] {
        review["request"]["operation"] = json!(operation);
        assert_eq!(response(path, &review).await["allowed"], true, "{path}");
    }
}

#[tokio::test]
async fn a_flood_of_warnings_is_cut_short() {
    let mut template = sound_template();
    (0..1000).for_each(|n| template["spec"][format!("unknown{n}")] = json!(1));
    let response = response("/validate-sandboxset", creating(json!({"template": template}))).await;
    assert_eq!(response["warnings"].as_array().unwrap().len(), 17);
    assert_eq!(response["warnings"][16], "and 984 more: `sandkeeper check` lists them all");
}

/// Nothing here may cost the square of its size.
#[tokio::test]
async fn objects_as_large_as_the_api_server_takes_get_an_answer() {
    let many = |item: fn(usize) -> Value| (0..20_000).map(item).collect::<Value>();
    let (mounts, volumes) = (many(|n| json!({"name": format!("m{n}")})), many(|n| json!({"name": format!("v{n}")})));
    let long = |letter: &str| json!([{"name": letter.repeat(1 << 20), "mountPath": "/"}]);
    let pool = |mounts, volumes| json!({"template": {"spec": {"containers": [{"name": "main", "volumeMounts": mounts}], "volumes": volumes}}});
    let terms = many(|n| json!({"key": "a", "operator": "NotIn", "values": [format!("v{n}")]}));
    for (path, spec) in [
        ("/validate-sandboxset", pool(mounts, volumes)),
        ("/validate-sandboxset", pool(long("a"), long("b"))),
        ("/validate-sandboxupdateops", json!({"selector": {"matchExpressions": terms}, "patch": []})),
    ] {
        let response = response(path, creating(spec)).await;
        assert_eq!(response["status"]["code"], 422);
        assert!(response.to_string().len() < 20_000);
    }
}

/// An update to a spec that has the fields of every kind.
fn sound_review() -> Value {
    let mut review = creating(json!({
        "replicas": 1,
        "template": sound_template(),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": 1}}}}],
        "selector": {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]},
        "patch": sound_template(),
        "updateStrategy": {"maxUnavailable": "20%"},
        "lifecycle": {"preUpgrade": {"exec": {"command": ["sync"]}}},
        "inplaceUpdate": {"resources": {"limits": {"cpu": "1"}}},
        "dynamicVolumesMount": [{"pvName": "a", "mountPath": "/a", "subPath": "b"}],
    }));
    review["request"]["oldObject"] = json!({"metadata": {"name": "a"}, "spec": {}});
    review["request"]["operation"] = json!("UPDATE");
    review
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_review_gets_an_answer_with_its_uid_or_a_400(review in damaged(sound_review())) {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let router = router();
            for (path, _) in WEBHOOKS {
                match send(&router, path, review.to_string()).await {
                    (200, body) => {
                        let reply: Value = serde_json::from_str(&body).unwrap();
                        assert_eq!(reply["response"]["uid"], review["request"]["uid"]);
                    }
                    (code, body) => assert_eq!(code, 400, "{body}"),
                }
            }
        });
    }
}

#[tokio::test]
async fn large_reviews_take_turns_and_small_ones_pass_them() {
    use futures::FutureExt;

    let (router, path) = (router(), "/validate-sandboxclaim");
    let endless = || Body::from_stream(futures::stream::pending::<Result<Bytes, Infallible>>());
    let upload = || router.clone().oneshot(http::Request::post(path).body(endless()).unwrap()).boxed();
    let mut uploads: Vec<_> = (0..LARGE_REVIEWS_AT_ONCE).map(|_| upload()).collect();
    assert!(uploads.iter_mut().all(|upload| upload.now_or_never().is_none()));

    let small = creating(json!({})).to_string();
    let mut large = send(&router, path, " ".repeat(LARGE_REVIEW_BYTES) + &small).boxed();
    assert!((&mut large).now_or_never().is_none());
    assert_eq!(send(&router, path, small).await.0, 200);
    uploads.pop();
    assert_eq!(large.await.0, 200);
}
