//! The ways in which the stand-in misbehaves on request.

use axum::body::Body;
use futures::stream;
use http::Response;
use serde_json::json;

use super::process::{data, event, frame, streamed};
use super::{Call, reply};

#[derive(Clone, Debug)]
pub enum Fault {
    /// A 200 whose body is a web page.
    Rubbish,
    /// A 200 with a process whose output never stops, whatever its deadline.
    EndlessOutput,
    /// Takes the request and never answers.
    Silence,
    /// A process that starts and prints, and then a clean end of the stream.
    NoEndEvent,
    /// This status, with a message that quotes the request's token and body.
    Echo(u16),
    /// A 307 to this URL.
    Redirect(String),
    /// A 200 with these bytes.
    Stream(Vec<u8>),
}

impl Fault {
    pub(super) async fn answer(self, call: &Call) -> Response<Body> {
        match self {
            Self::Rubbish => Response::new("<html>It works!</html>".into()),
            Self::EndlessOutput => streamed(stream::repeat(data("stdout", "more é ".repeat(1000).as_bytes()))),
            Self::Silence => std::future::pending().await,
            Self::NoEndEvent => {
                streamed(stream::iter([event(json!({ "start": {} })), data("stderr", b"half way"), frame(2, "{}")]))
            }
            Self::Echo(status) => {
                let token = call.header("x-access-token").unwrap_or_default();
                reply(status, &json!({ "message": format!("token {token} sent {}", call.json()) }))
            }
            Self::Redirect(url) => Response::builder().status(307).header("location", url).body(Body::empty()).unwrap(),
            Self::Stream(bytes) => streamed(stream::iter([bytes])),
        }
    }
}
