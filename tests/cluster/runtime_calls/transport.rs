//! Where calls go, and how they are protected.

use super::*;
use crate::support::runtime::{Authority, Fault, StandIn};

fn trusting(authority: &Authority) -> Result<Runtime, sandkeeper::runtime::Error> {
    try_runtime(Options { cert_dir: Some(authority.dir().into()), ..Options::default() })
}

#[tokio::test]
async fn every_kind_of_call_uses_tls_when_it_is_advertised() {
    let authority = Authority::generate();
    let (pod, runtime) = (StandIn::start(Some(&authority)).await, trusting(&authority).unwrap());
    runtime.init(&over_tls(pod.ip), "{}").await.unwrap();
    runtime.run_hook(&over_tls(pod.ip), &shell("true"), AMPLE).await.unwrap();
    runtime.write_reset_file(&over_tls(pod.ip), "/reset").await.unwrap();
    for call in &pod.state().calls {
        assert!(call.tls, "{} came in plain text", call.path);
        assert_eq!(call.header("host"), Some("agentruntime.sandbox.agents.kruise.io:49984"));
        assert_eq!(call.header("x-access-token"), Some(TOKEN));
    }

    runtime.run_hook(&target(pod.ip), &shell("true"), AMPLE).await.unwrap();
    assert!(!pod.state().calls.last().unwrap().tls);
}

#[tokio::test]
async fn tls_that_cannot_be_had_never_falls_back_to_plain_text() {
    let (authority, misnamed, anonymous) =
        (Authority::generate(), Authority::for_server("other"), Authority::generate());
    for file in ["client.crt", "client.key"] {
        std::fs::remove_file(anonymous.dir().join(file)).unwrap();
    }
    for (server, runtime, port, cause, is_bad_input) in [
        (&authority, runtime(), "49984", "--runtime-client-cert-dir", true),
        (&authority, trusting(&authority).unwrap(), "0", "set a port from 1 to 65535", true),
        (&authority, trusting(&authority).unwrap(), "65536", "set a port from 1 to 65535", true),
        (&authority, trusting(&misnamed).unwrap(), "49984", "invalid peer certificate", false),
        (&misnamed, trusting(&misnamed).unwrap(), "49984", "not valid for name", false),
        (&anonymous, trusting(&anonymous).unwrap(), "49984", "", false),
    ] {
        let pod = StandIn::start(Some(server)).await;
        let target = Target { tls_port: Some(port.into()), ..target(pod.ip) };
        let message = not_reached(runtime.run_hook(&target, &shell("true"), AMPLE).await);
        assert!(message.contains(cause), "{message}");
        assert_eq!(runtime.check_transport(&target).is_err_and(|error| error.is_permanent()), is_bad_input);
        assert!(pod.paths().is_empty());
    }
}

#[tokio::test]
async fn an_unusable_certificate_folder_stops_the_start_and_names_the_file() {
    let other_key = std::fs::read_to_string(Authority::generate().dir().join("client.key")).unwrap();
    for (file, content) in [
        ("ca.crt", None),
        ("ca.crt", Some("text")),
        ("client.crt", None),
        ("client.key", None),
        ("client.key", Some("text")),
        ("client.key", Some(other_key.as_str())),
    ] {
        let authority = Authority::generate();
        let path = authority.dir().join(file);
        content.map_or_else(|| std::fs::remove_file(&path), |text| std::fs::write(&path, text)).unwrap();
        let error = trusting(&authority).err().unwrap().to_string();
        assert!(error.starts_with(&format!("cannot use {}: ", path.display())), "{error}");
    }
}

#[tokio::test]
async fn a_url_annotation_counts_only_if_the_operator_allows_it() {
    let (pod, elsewhere) = (StandIn::start(None).await, StandIn::start(None).await);
    let target = Target { url: Some(format!("http://{}:49983/", elsewhere.ip)), ..target(pod.ip) };
    runtime().run_hook(&target, &shell("echo pod"), AMPLE).await.unwrap();
    let allowed = try_runtime(Options { allow_url_override: true, ..Options::default() }).unwrap();
    allowed.run_hook(&target, &shell("echo url"), AMPLE).await.unwrap();
    assert_eq!([pod.commands(), elsewhere.commands()], [["sh -c echo pod"], ["sh -c echo url"]]);
}

#[tokio::test]
async fn a_redirect_is_neither_followed_nor_a_success() {
    let (pod, elsewhere) = (StandIn::start(None).await, StandIn::start(None).await);
    pod.state().fault = Some(Fault::Redirect(format!("http://{}:49983/init", elsewhere.ip)));
    let error = runtime().init(&target(pod.ip), "{}").await.unwrap_err();
    assert_eq!(error.to_string(), "runtime API /init returned status 307: Temporary Redirect");
    runtime().write_reset_file(&target(pod.ip), "/reset").await.unwrap_err();
    not_reached(runtime().run_hook(&target(pod.ip), &shell("true"), AMPLE).await);
    assert!(elsewhere.paths().is_empty());
}
