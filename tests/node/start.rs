//! The service's start on a cluster that it did not set up.

use crate::harness::node_without_service;
use crate::support::Serve;

#[tokio::test]
async fn the_service_registers_with_an_api_server_whose_certificate_is_its_own_authority() {
    let node = node_without_service().await;
    let urls = async || {
        let query = ["get", "validatingwebhookconfigurations", "-o=jsonpath={..clientConfig.url}"];
        node.kubectl(&query).await.success()
    };
    assert_eq!(urls().await, "");

    let service = node.serve(&Serve::default()).await;
    assert!(urls().await.starts_with(&format!("https://127.0.0.1:{}/", service.webhook_port)));
}
