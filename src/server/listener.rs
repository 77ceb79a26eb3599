//! The accept loop behind every port: TLS, limits and a graceful end.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use http::{HeaderValue, StatusCode, Version, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::certificates::Served;
use crate::metrics::{Metrics, Refusal};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    pub handshake: Duration,
    /// From a request's headers to its answer, reading the body included.
    pub request: Duration,
    pub idle: Duration,
    pub header_bytes: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        // An API server has at most 600 requests in flight by default, each on a connection of its own.
        connections: 2048,
        handshake: Duration::from_secs(10),
        // The longest timeout that a webhook configuration can ask for.
        request: Duration::from_secs(30),
        // Go closes an idle connection after 90 s. If we closed first, a request could be on its way already.
        idle: Duration::from_secs(120),
        header_bytes: 64 * 1024,
    };
}

/// The two steps of stopping.
#[derive(Clone, Default)]
pub struct Drain {
    /// Requests are still served, and each answer tells its client to connect anew, which leads it to another replica.
    pub leaving: CancellationToken,
    /// No new request is taken. Those under way finish.
    pub closed: CancellationToken,
}

/// A bound port that is not served yet.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    name: &'static str,
    tls: Option<TlsAcceptor>,
    http2: bool,
    limits: Limits,
}

impl Listener {
    /// An empty `host` means every address, of both families where the system has IPv6.
    pub async fn bind(name: &'static str, host: &str, port: u16) -> io::Result<Self> {
        let socket = match host {
            "" => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
                }
                bound => bound,
            },
            host => TcpListener::bind((host, port)).await,
        }?;
        let address = socket.local_addr()?;
        tracing::info!(listener = name, %address, "listening");
        Ok(Self { socket, address, name, tls: None, http2: false, limits: Limits::DEFAULT })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves TLS, with whatever `certificate` holds at each handshake.
    pub fn with_tls(self, certificate: Arc<Served>, http2: bool) -> Self {
        let mut config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .expect("the default provider has the default versions")
                .with_no_client_auth()
                .with_cert_resolver(certificate);
        config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        // The API server keeps its connections and never resumes a session.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Self { tls: Some(TlsAcceptor::from(Arc::new(config))), http2, ..self }
    }

    /// Returns once `drain` has closed and the last connection has ended.
    pub async fn serve(self, routes: Router, metrics: Arc<Metrics>, drain: Drain) {
        let Self { socket, name, tls, http2, limits, .. } = self;
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(limits.header_bytes);
        http.http2().max_concurrent_streams(100);
        let http = if http2 { http } else { http.http1_only() };
        let port = Arc::new(Port { name, tls, http, limits, routes, metrics, drain });

        let connections = TaskTracker::new();
        while let Some(accepted) = port.drain.closed.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok(_) if connections.len() >= limits.connections => {
                    port.metrics.connection_refused(name, Refusal::TooManyConnections);
                }
                Ok((stream, _)) => drop(connections.spawn(port.clone().connection(stream))),
                Err(error) => {
                    // Out of file descriptors, most likely. Trying again at once would only spin.
                    tracing::warn!(listener = name, %error, "cannot accept a connection");
                    sleep(Duration::from_millis(500)).await;
                }
            }
        }
        drop(socket);
        connections.close();
        connections.wait().await;
    }
}

struct Port {
    name: &'static str,
    tls: Option<TlsAcceptor>,
    http: auto::Builder<TokioExecutor>,
    limits: Limits,
    routes: Router,
    metrics: Arc<Metrics>,
    drain: Drain,
}

impl Port {
    async fn connection(self: Arc<Self>, stream: TcpStream) {
        // Without it, an answer in two segments waits 40 ms for a delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.requests(Box::new(stream)).await };
        let handshake = timeout(self.limits.handshake, tls.accept(stream));
        match self.drain.closed.run_until_cancelled(handshake).await.map(|shaken| shaken?) {
            Some(Ok(stream)) => self.requests(Box::new(stream)).await,
            Some(Err(error)) => {
                tracing::debug!(listener = self.name, %error, "TLS handshake failed");
                self.metrics.connection_refused(self.name, Refusal::Handshake);
            }
            None => {}
        }
    }

    async fn requests(self: &Arc<Self>, stream: Box<dyn Stream>) {
        let used = Arc::new(Notify::new());
        let service = hyper::service::service_fn(|request| {
            used.notify_one();
            self.clone().answer(request)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        loop {
            tokio::select! {
                _ = connection.as_mut() => return,
                () = used.notified() => {}
                () = sleep(self.limits.idle) => break,
                () = self.drain.closed.cancelled() => break,
            }
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(self.limits.request, connection).await;
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<hyper::body::Incoming>,
    ) -> Result<axum::response::Response, Infallible> {
        let (limit, version) = (self.limits.request, request.version());
        let mut response = match timeout(limit, self.routes.clone().oneshot(request)).await {
            Ok(response) => response?,
            Err(_) => (StatusCode::REQUEST_TIMEOUT, format!("the request took more than {limit:?}\n")).into_response(),
        };
        if self.drain.leaving.is_cancelled() && version < Version::HTTP_2 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }
}

/// Boxed, so that hyper's server is compiled once and not for each transport.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[cfg(test)]
mod tests {
    use axum::routing::{get, post};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;

    use super::*;

    const SHORT: Duration = Duration::from_millis(50);
    const GET: &str = "GET / HTTP/1.1\r\nhost: test\r\n\r\n";

    struct Running {
        address: SocketAddr,
        metrics: Arc<Metrics>,
        drain: Drain,
        task: JoinHandle<()>,
    }

    async fn start(routes: Router, adjust: impl FnOnce(Listener) -> Listener) -> Running {
        let listener = adjust(Listener::bind("test", "127.0.0.1", 0).await.unwrap());
        let (address, metrics, drain) = (listener.address(), Arc::new(Metrics::new()), Drain::default());
        let task = tokio::spawn(listener.serve(routes, metrics.clone(), drain.clone()));
        Running { address, metrics, drain, task }
    }

    async fn start_with(limits: Limits) -> Running {
        let routes = Router::new().route("/", get(async || "hello")).route("/echo", post(async |body: String| body));
        start(routes, |listener| Listener { limits, ..listener }).await
    }

    impl Running {
        async fn send(&self, text: &str) -> TcpStream {
            let mut stream = TcpStream::connect(self.address).await.unwrap();
            stream.write_all(text.as_bytes()).await.unwrap();
            stream
        }
    }

    /// All that the server says before it hangs up.
    async fn until_closed(mut stream: TcpStream) -> String {
        let mut reply = Vec::new();
        // A reset is a hang-up too.
        let _ = timeout(Duration::from_secs(20), stream.read_to_end(&mut reply)).await.expect("the server hangs up");
        String::from_utf8_lossy(&reply).into_owned()
    }

    #[tokio::test]
    async fn a_connection_over_the_limit_is_closed_and_counted_while_the_others_are_served() {
        let server = start_with(Limits { connections: 1, ..Limits::DEFAULT }).await;
        let mut first = server.send("").await;

        assert_eq!(until_closed(server.send("").await).await, "");
        assert!(server.metrics.render().contains(r#"connections_refused_total{cause="limit",listener="test"} 1"#));
        first.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(until_closed(first).await.ends_with("hello"));
    }

    #[tokio::test]
    async fn a_client_that_never_shakes_hands_is_dropped() {
        let limits = Limits { handshake: SHORT, ..Limits::DEFAULT };
        let server =
            start(Router::new(), |listener| Listener { limits, ..listener.with_tls(Arc::default(), false) }).await;

        assert_eq!(until_closed(server.send("").await).await, "");
        server.drain.closed.cancel();
        server.task.await.unwrap();
        assert!(server.metrics.render().contains(r#"connections_refused_total{cause="handshake",listener="test"} 1"#));
    }

    #[tokio::test]
    async fn a_silent_client_and_one_that_never_ends_its_headers_are_dropped() {
        let server = start_with(Limits { idle: SHORT, request: SHORT, ..Limits::DEFAULT }).await;
        assert_eq!(until_closed(server.send("").await).await, "");
        assert_eq!(until_closed(server.send("GET / HTTP/1.1\r\nhost:").await).await, "");
    }

    #[tokio::test]
    async fn a_body_that_never_arrives_gets_408() {
        let server = start_with(Limits { request: SHORT, ..Limits::DEFAULT }).await;
        let reply = until_closed(server.send("POST /echo HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf").await).await;
        assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
    }

    #[tokio::test]
    async fn headers_over_the_limit_get_431() {
        let server = start_with(Limits::DEFAULT).await;
        let mut head = String::from("GET / HTTP/1.1\r\nlong: ");
        head.push_str(&"x".repeat(Limits::DEFAULT.header_bytes - head.len()));
        let reply = until_closed(server.send(&head).await).await;
        assert!(reply.starts_with("HTTP/1.1 431"), "{reply}");
    }

    #[tokio::test]
    async fn a_leaving_server_still_answers_and_sends_its_clients_away() {
        let server = start_with(Limits::DEFAULT).await;
        server.drain.leaving.cancel();
        let reply = until_closed(server.send(GET).await).await;
        assert!(reply.contains("connection: close") && reply.ends_with("hello"), "{reply}");
    }

    #[tokio::test]
    async fn closing_lets_a_request_under_way_finish() {
        let (entered, release) = (CancellationToken::new(), CancellationToken::new());
        let (enter, released) = (entered.clone(), release.clone());
        let slow = move || async move {
            enter.cancel();
            released.cancelled().await;
            "late"
        };
        let server = start(Router::new().route("/", get(slow)), |listener| listener).await;
        let idle = server.send("").await;
        let busy = server.send(GET).await;
        entered.cancelled().await;

        server.drain.closed.cancel();
        assert_eq!(until_closed(idle).await, "");
        assert!(!server.task.is_finished());
        release.cancel();
        assert!(until_closed(busy).await.ends_with("late"));
        server.task.await.unwrap();
    }
}
