//! Where a Sandbox's runtime is, and one request to it. Every kind of call takes the same way in.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::redact::head;
use super::{Error, tls};
use crate::api::keys::annotation::{RUNTIME_TLS_PORT, RUNTIME_URL};
use crate::api::runtime::Target;

const PLAIN_PORT: u16 = 49983;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Basic credentials for `root` with no password. They only choose the user that a process or file belongs to.
pub const AS_ROOT: &str = "Basic cm9vdDo=";

pub struct Endpoint {
    /// `host:port`, to dial.
    address: String,
    /// The `Host` header.
    host: String,
    path_prefix: String,
    tls: Option<tls::Connector>,
    token: Option<HeaderValue>,
}

/// The port and certificates to use, if the Sandbox advertises TLS. There is no falling back to plain text.
pub fn tls_choice<'a>(
    target: &Target,
    connector: Option<&'a tls::Connector>,
) -> Result<Option<(NonZeroU16, &'a tls::Connector)>, Error> {
    let Some(text) = target.tls_port.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
    let invalid = |rule: String| Error::Invalid(format!("annotation {RUNTIME_TLS_PORT} {rule}"));
    let port = text.parse().map_err(|_| invalid(format!("is {:?}: set a port from 1 to 65535", head(text, 32))))?;
    let connector = connector.ok_or_else(|| {
        invalid("asks for TLS, but the controller has no certificates: start it with --runtime-client-cert-dir".into())
    })?;
    Ok(Some((port, connector)))
}

impl Endpoint {
    pub fn choose(target: &Target, connector: Option<&tls::Connector>, allow_url: bool) -> Result<Self, Error> {
        let in_pod = |port| match target.ip.parse::<IpAddr>() {
            Ok(ip) => Ok(SocketAddr::new(ip, port).to_string()),
            Err(_) => Err(Error::Failed(format!("Pod {} has no IP address yet", target.pod))),
        };
        let url = target.url.as_deref().filter(|url| allow_url && !url.is_empty());
        let tls = tls_choice(target, connector)?;
        let (address, host, path_prefix) = match (tls, url) {
            (Some((port, _)), _) => (in_pod(port.get())?, format!("{}:{port}", tls::SERVER_NAME), String::new()),
            (None, Some(url)) => split_url(url)?,
            (None, None) => (in_pod(PLAIN_PORT)?, in_pod(PLAIN_PORT)?, String::new()),
        };
        let endpoint = Self { address, host, path_prefix, tls: tls.map(|(_, tls)| tls.clone()), token: None };
        endpoint.or_token(target.token.as_ref().map_or("", |token| token.expose()))
    }

    /// Presents `token`, unless there already is one.
    pub fn or_token(mut self, token: &str) -> Result<Self, Error> {
        if self.token.is_none() && !token.is_empty() {
            let mut value = HeaderValue::from_str(token).map_err(|_| {
                Error::Invalid("the runtime access token holds a control character: set one of plain text".into())
            })?;
            value.set_sensitive(true);
            self.token = Some(value);
        }
        Ok(self)
    }

    pub fn token(&self) -> &[u8] {
        self.token.as_ref().map_or(&[], HeaderValue::as_bytes)
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: Bytes) -> Result<Request<Full<Bytes>>, Error> {
        let mut request = Request::post(format!("{}{path}", self.path_prefix)).header(HOST, &self.host);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if let Some(token) = &self.token {
            request = request.header("x-access-token", token);
        }
        request.body(Full::new(body)).map_err(|error| Error::Invalid(format!("cannot form the request: {error}")))
    }

    /// Sends nothing yet, so after a failure here nothing has happened in the Pod.
    pub async fn connect(&self) -> Result<Connection, DialError> {
        let dial = async {
            let stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            match &self.tls {
                Some(tls) => Connection::over(tls.secure(stream).await?).await,
                None => Connection::over(stream).await,
            }
        };
        let result = tokio::time::timeout(CONNECT_TIMEOUT, dial).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        result.map_err(|cause| DialError { address: self.address.clone(), cause })
    }
}

/// The error leaves the URL out, since it may hold a password.
fn split_url(url: &str) -> Result<(String, String, String), Error> {
    let parts = url.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http")).and_then(|uri| {
        let address = format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(80));
        Some((address.clone(), address, uri.path().trim_end_matches('/').to_owned()))
    });
    parts.ok_or_else(|| {
        Error::Invalid(format!("annotation {RUNTIME_URL} must be like http://HOST:PORT: fix or remove it"))
    })
}

pub struct DialError {
    address: String,
    cause: io::Error,
}

impl DialError {
    /// The Pod is there, and nothing in it listens on the port.
    pub fn is_refused(&self) -> bool {
        self.cause.kind() == io::ErrorKind::ConnectionRefused
    }
}

impl fmt::Display for DialError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot connect to the agent runtime at {}: {}", self.address, self.cause)
    }
}

/// Carries one request. Dropping it, or its reply, closes the socket.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    task: AbortOnDropHandle<hyper::Result<()>>,
}

impl Connection {
    async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> io::Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Self { sender, task: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    pub async fn send(mut self, request: Request<Full<Bytes>>) -> Result<Reply, SendError> {
        match self.sender.try_send_request(request).await {
            Ok(response) => Ok(Reply { status: response.status(), body: response.into_body(), _task: self.task }),
            Err(mut error) => {
                let unsent = error.take_message().is_some();
                let cause = error.into_error();
                Err(SendError { maybe_received: !unsent && !tls::refused_our_certificate(&cause), cause })
            }
        }
    }
}

pub struct SendError {
    pub maybe_received: bool,
    pub cause: hyper::Error,
}

pub struct Reply {
    pub status: StatusCode,
    body: Incoming,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

impl Reply {
    pub async fn chunk(&mut self) -> hyper::Result<Option<Bytes>> {
        Ok(self.body.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The start of the body, as far as it can be read.
    pub async fn read_up_to(&mut self, limit: usize) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Ok(Some(chunk)) = self.chunk().await
        {
            body.extend_from_slice(&chunk[..chunk.len().min(limit - body.len())]);
        }
        body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(ip: &str, url: Option<&str>) -> Target {
        Target { pod: "box".into(), ip: ip.into(), url: url.map(Into::into), ..Target::default() }
    }

    #[test]
    fn an_ipv6_address_is_bracketed() {
        let endpoint = Endpoint::choose(&target("fd00::8", None), None, false).unwrap();
        assert_eq!(endpoint.address, "[fd00::8]:49983");
        assert_eq!(endpoint.post("/init", &[], Bytes::new()).unwrap().headers()[HOST], "[fd00::8]:49983");
    }

    #[test]
    fn an_allowed_url_keeps_its_path_and_loses_its_password() {
        let endpoint = Endpoint::choose(&target("", Some("http://me:pw@[::1]/box/")), None, true).unwrap();
        let request = endpoint.post("/init", &[], Bytes::new()).unwrap();
        assert_eq!((endpoint.address.as_str(), request.uri().path()), ("[::1]:80", "/box/init"));

        let error = Endpoint::choose(&target("", Some("ftp://me:hunter2@box")), None, true).err().unwrap();
        assert!(error.is_permanent() && !error.to_string().contains("hunter2"), "{error}");
    }

    #[test]
    fn a_pod_without_an_address_is_waited_for() {
        let error = Endpoint::choose(&target("", None), None, false).err();
        assert_eq!(error, Some(Error::Failed("Pod box has no IP address yet".into())));
    }
}
