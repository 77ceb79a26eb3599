use serde_json::json;

use super::*;
use crate::support::runtime::{Fault, StandIn, frame, spare_ip};

#[tokio::test]
async fn a_hook_runs_once_with_the_variables_from_init() {
    let (pod, runtime) = (StandIn::start(None).await, runtime());
    let request = json!({ "envVars": { "K": "V" }, "accessToken": TOKEN }).to_string();
    runtime.init(&target(pod.ip), &request).await.unwrap();

    runtime.run_hook(&target(pod.ip), &shell("echo $K >> log"), AMPLE).await.unwrap();
    assert_eq!(std::fs::read_to_string(pod.root().join("log")).unwrap(), "V\n");
}

#[tokio::test]
async fn a_hook_that_fails_or_does_not_exist_says_why() {
    let (pod, runtime) = (StandIn::start(None).await, runtime());
    let mut messages = Vec::new();
    for command in
        [&shell("echo saving; echo no space left >&2; exit 7")[..], &shell("kill -9 $$"), &["/nope".into()], &[]]
    {
        messages.push(failed(runtime.run_hook(&target(pod.ip), command, AMPLE).await));
    }
    pod.state().fault = Some(Fault::Stream(frame(0, json!({ "event": { "end": { "exitCode": 3 } } }))));
    messages.push(failed(runtime.run_hook(&target(pod.ip), &shell("exit 3"), AMPLE).await));
    insta::assert_snapshot!(messages.join("\n"));
}

#[tokio::test]
async fn a_reply_without_an_end_event_is_a_failure_and_is_not_repeated() {
    let start = frame(0, json!({ "event": { "start": {} } }));
    let refused_late = [start.clone(), frame(2, json!({ "error": { "code": "unauthenticated" } }))].concat();
    for (fault, cause) in [
        (Fault::NoEndEvent, "reply ended before the process did, stderr: half way"),
        (Fault::Stream(Vec::new()), "reply ended before the process did"),
        (Fault::Stream(start[..8].to_vec()), "reply ended before the process did"),
        (Fault::Stream(refused_late), "unauthenticated"),
        (Fault::Rubbish, "cannot read the agent runtime's reply"),
        (Fault::Stream(frame(0, "not JSON")), "cannot read the agent runtime's reply"),
        (Fault::Stream(vec![0, 0xff, 0xff, 0xff, 0xff]), "a frame of 4294967295 bytes is over the limit"),
        (Fault::Echo(503), "returned status 503"),
    ] {
        let pod = StandIn::start(None).await;
        pod.state().fault = Some(fault);
        let message = failed(runtime().run_hook(&target(pod.ip), &shell("backup"), AMPLE).await);
        assert!(message.contains(cause), "{message}");
        assert_eq!(pod.commands(), ["sh -c backup"]);
    }
}

#[tokio::test]
async fn a_hook_that_times_out_is_killed_in_the_pod() {
    let pod = StandIn::start(None).await;
    // The lock is free again only once its holder is dead.
    let hook = shell("exec flock lock sleep 600");
    let message = failed(runtime().run_hook(&target(pod.ip), &hook, Duration::from_secs(1)).await);
    assert!(message.starts_with("hook execution error: deadline_exceeded: timed out after 1s"), "{message}");
    assert_eq!(pod.state().calls[0].header("connect-timeout-ms"), Some("1000"));
    runtime().run_hook(&target(pod.ip), &shell("flock lock true"), AMPLE).await.unwrap();
}

#[tokio::test]
async fn a_runtime_that_is_silent_or_never_stops_cannot_hold_a_hook_past_its_timeout() {
    let outcome = async |fault| {
        let pod = StandIn::start(None).await;
        pod.state().fault = Some(fault);
        failed(runtime().run_hook(&target(pod.ip), &shell("backup"), Duration::from_millis(100)).await)
    };
    let messages = tokio::join!(outcome(Fault::Silence), outcome(Fault::EndlessOutput));
    for message in [messages.0, messages.1] {
        assert!(message.contains("timed out after 100ms") && message.len() <= 1024, "{message}");
    }
}

#[tokio::test]
async fn the_end_of_stderr_survives_megabytes_of_output_and_no_character_is_split() {
    let pod = StandIn::start(None).await;
    let hook = shell("yes ééé | head -n 300000; yes üüü | head -n 300000 >&2; echo disk full >&2; exit 1");
    let message = failed(runtime().run_hook(&target(pod.ip), &hook, AMPLE).await);
    assert!(message.len() <= 1024 && !message.contains('\u{fffd}'), "{message}");
    assert!(message.contains("üüü\ndisk full, stdout: ...") && message.ends_with("ééé"), "{message}");
}

#[tokio::test]
async fn a_hook_that_prints_the_token_does_not_get_it_into_the_message() {
    let pod = StandIn::start(None).await;
    let hook = shell(&format!("echo {TOKEN}; printf {TOKEN} | base64 >&2; exit 1"));
    let message = failed(runtime().run_hook(&target(pod.ip), &hook, AMPLE).await);
    assert!(message.ends_with("stderr: [redacted], stdout: [redacted]"), "{message}");
}

#[tokio::test]
async fn a_hook_that_certainly_did_not_start_is_not_reached() {
    let (pod, runtime, hook) = (StandIn::start(None).await, runtime(), shell("touch ran"));
    pod.state().token = Some("another".into());
    let message = not_reached(runtime.run_hook(&target(pod.ip), &hook, AMPLE).await);
    assert!(message.contains("returned status 401: unauthorized access"), "{message}");

    pod.state().fault = Some(Fault::Stream(frame(2, json!({ "error": { "code": "unauthenticated" } }))));
    not_reached(runtime.run_hook(&target(pod.ip), &hook, AMPLE).await);

    let message = not_reached(runtime.run_hook(&Target { ip: String::new(), ..target(pod.ip) }, &hook, AMPLE).await);
    assert_eq!(message, "hook execution error: Pod box has no IP address yet");
    assert!(!pod.root().join("ran").exists());
}

#[tokio::test]
async fn exec_is_tried_only_when_chosen_or_when_no_runtime_is_expected_and_none_listens() {
    use sandkeeper::runtime::HookTransport::{Auto, Exec, Runtime};
    let pod = StandIn::start(None).await;
    for (hook_transport, ip, expects_runtime, cause) in [
        (Auto, spare_ip(), false, "no API server"),
        (Auto, spare_ip(), true, "Connection refused"),
        (Runtime, spare_ip(), false, "Connection refused"),
        (Exec, pod.ip, true, "no API server"),
    ] {
        let runtime = try_runtime(Options { hook_transport, ..Options::default() }).unwrap();
        let message =
            not_reached(runtime.run_hook(&Target { expects_runtime, ..target(ip) }, &shell("true"), AMPLE).await);
        assert!(message.contains(cause), "{hook_transport:?}, {expects_runtime}: {message}");
    }
    assert!(pod.paths().is_empty());
    let without = Target { expects_runtime: false, token: None, ..target(pod.ip) };
    assert_eq!(runtime().run_hook(&without, &shell("true"), AMPLE).await, Ok(()));
}
