//! `/init` and the reset file.

use sandkeeper::runtime::{Error, Initialised};
use serde_json::json;

use super::*;
use crate::support::runtime::{Fault, StandIn};

fn request() -> String {
    json!({ "envVars": { "API_KEY": "sk-\"very\"-private" }, "accessToken": TOKEN }).to_string()
}

#[tokio::test]
async fn init_can_be_repeated_and_tells_when_the_runtime_holds_another_token() {
    let (pod, runtime) = (StandIn::start(None).await, runtime());
    assert_eq!(runtime.init(&target(pod.ip), &request()).await, Ok(Initialised::Done));
    assert_eq!(runtime.init(&Target { token: None, ..target(pod.ip) }, &request()).await, Ok(Initialised::Done));
    assert_eq!(pod.state().token.as_deref(), Some(TOKEN));

    let stranger = Target { token: Some("another".into()), ..target(pod.ip) };
    assert_eq!(runtime.init(&stranger, r#"{"envVars":{},"accessToken":"another"}"#).await, Ok(Initialised::OtherToken));
    assert_eq!(pod.state().calls.last().unwrap().json(), json!({ "accessToken": "another" }));
}

#[tokio::test]
async fn init_outlasts_a_server_error_and_a_silence() {
    let pod = StandIn::start(None).await;
    pod.state().passing_faults = vec![Fault::Silence, Fault::Echo(503)];
    assert_eq!(runtime().init(&target(pod.ip), &request()).await, Ok(Initialised::Done));
    assert_eq!(pod.state().variables["API_KEY"], "sk-\"very\"-private");
}

#[tokio::test]
async fn init_gives_up_after_five_attempts_or_one_refusal_and_repeats_no_secret() {
    let outcome = async |status| {
        let pod = StandIn::start(None).await;
        pod.state().fault = Some(Fault::Echo(status));
        (runtime().init(&target(pod.ip), &request()).await, pod.paths().len())
    };
    let detail = r#"token [redacted] sent {"accessToken":"[redacted]","envVars":{"API_KEY":"[redacted]"}}"#;
    let error = |status| Err(Error::Failed(format!("runtime API /init returned status {status}: {detail}")));
    assert_eq!(tokio::join!(outcome(500), outcome(400)), ((error(500), 5), (error(400), 1)));
}

#[tokio::test]
async fn a_reply_without_end_is_read_only_so_far() {
    let pod = StandIn::start(None).await;
    pod.state().fault = Some(Fault::EndlessOutput);
    assert_eq!(runtime().write_reset_file(&target(pod.ip), "/reset").await, Ok(()));
}

#[tokio::test]
async fn a_malformed_init_request_is_refused_without_being_quoted_or_sent() {
    let pod = StandIn::start(None).await;
    for request in [r#"{"envVars":"hunter2"}"#, r#""hunter2""#, "{hunter2"] {
        let error = runtime().init(&target(pod.ip), request).await.unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(error.is_permanent() && text.contains("init-runtime-request") && !text.contains("hunter2"), "{text}");
    }
    let forged = Target { token: Some("a\r\nHost: elsewhere".into()), ..target(pod.ip) };
    assert!(runtime().init(&forged, "{}").await.unwrap_err().is_permanent());
    assert!(pod.paths().is_empty());
}

#[tokio::test]
async fn the_reset_file_arrives_empty_at_its_path_after_a_failed_attempt() {
    let pod = StandIn::start(None).await;
    pod.state().passing_faults = vec![Fault::Echo(502)];
    runtime().write_reset_file(&target(pod.ip), "/run/a b&c/reset").await.unwrap();
    assert_eq!(std::fs::read(pod.root().join("run/a b&c/reset")).unwrap(), b"");
    assert_eq!(pod.state().calls[1].header("authorization"), Some("Basic cm9vdDo="));

    let error = runtime().write_reset_file(&target(pod.ip), "").await.unwrap_err();
    assert!(error.is_permanent() && error.to_string().contains("--csi-reset-signal-dir"), "{error}");
}
