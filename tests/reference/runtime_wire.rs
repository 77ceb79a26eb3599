//! The stand-in runtime is worth testing against only if it answers as the real one was seen to.

use std::collections::BTreeMap;

use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::runtime::{PLAIN_PORT, StandIn, frame};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exchange {
    case: String,
    path: String,
    headers: BTreeMap<String, String>,
    request: String,
    status: u16,
    content_type: Option<String>,
    body: Option<String>,
    frames: Option<Vec<Frame>>,
}

#[derive(Deserialize)]
struct Frame {
    flag: u8,
    json: String,
}

/// A frame's flag and content, but for the process ID.
fn comparable(flag: u8, payload: &[u8]) -> (u8, Value) {
    let mut content: Value = serde_json::from_slice(payload).unwrap();
    if let Some(pid) = content.pointer_mut("/event/start/pid") {
        *pid = json!(pid.is_u64());
    }
    (flag, content)
}

fn frames(mut body: &[u8]) -> Vec<(u8, Value)> {
    let mut frames = Vec::new();
    while let Some((&[flag, length @ ..], rest)) = body.split_first_chunk::<5>() {
        let (payload, rest) = rest.split_at(u32::from_be_bytes(length) as usize);
        frames.push(comparable(flag, payload));
        body = rest;
    }
    assert!(body.is_empty());
    frames
}

#[tokio::test]
async fn the_stand_in_runtime_gives_every_recorded_reply() {
    let recorded = std::fs::read_to_string(crate::data("observed/runtime-wire.jsonl")).unwrap();
    let exchanges: Vec<Exchange> = recorded.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(exchanges.len(), 12);

    let pod = StandIn::start(None).await;
    let client = Client::builder(TokioExecutor::new()).build_http::<Full<bytes::Bytes>>();
    for Exchange { case, path, headers, request, status, content_type, body, frames: expected } in exchanges {
        // The recorded commands had a Pod's /tmp to themselves.
        let request = request.replace("/tmp/", "./");
        let sent = if path == "/init" { request.into_bytes() } else { frame(0, request) };
        let mut builder = http::Request::post(format!("http://{}:{PLAIN_PORT}{path}", pod.ip));
        for (name, value) in headers {
            builder = builder.header(name, value);
        }
        let (head, reply) = client.request(builder.body(sent.into()).unwrap()).await.unwrap().into_parts();
        let reply = reply.collect().await.unwrap().to_bytes();

        let kind = head.headers.get("content-type").map_or("", |kind| kind.to_str().unwrap());
        assert_eq!((head.status.as_u16(), kind), (status, content_type.as_deref().unwrap_or_default()), "{case}");
        match expected {
            Some(expected) => {
                let expected: Vec<_> = expected.iter().map(|it| comparable(it.flag, it.json.as_bytes())).collect();
                assert_eq!(frames(&reply), expected, "{case}");
            }
            None => assert_eq!(String::from_utf8_lossy(&reply), body.unwrap(), "{case}"),
        }
    }
}
