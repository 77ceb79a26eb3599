//! The shipped manifests on an empty cluster, from install to uninstall.

use crate::support::operations::*;
use crate::support::*;

/// The commands under "Uninstall" in the manual.
fn uninstall_commands() -> Vec<Vec<&'static str>> {
    let section = include_str!("../../../docs/install.md").split_once("## Uninstall").unwrap().1;
    let block = section.split("```").nth(1).unwrap();
    block.lines().filter_map(|line| line.strip_prefix("kubectl ")).map(|line| line.split(' ').collect()).collect()
}

#[tokio::test]
async fn the_manifests_grant_enough_guard_the_metrics_and_uninstall_cleanly() {
    let strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
    let cluster = Cluster::builder()
        .crds(Vec::new())
        .no_service()
        .audit()
        .garbage_collector()
        .api_server_flag(strict)
        .start()
        .await;
    let (ns, system) = (cluster.namespace().await, cluster.existing_namespace(SYSTEM).await);
    system.kubectl(&["apply", "-k", "manifests"]).await.success();

    // The namespace enforces the restricted level.
    let template = system.get(Kind("apps/v1", "Deployment"), ACCOUNT).await["spec"]["template"].take();
    let dry_run = format!("{}?dryRun=All", POD.path(SYSTEM));
    system.api.post(&dry_run, &POD.named("ours").with(template)).await.unwrap();
    assert!(
        system.api.post(&dry_run, &pod("lax", "app:1")).await.err().unwrap().message.contains("violates PodSecurity")
    );

    let kubeconfig = cluster.service_account_kubeconfig(SYSTEM, ACCOUNT).await;
    let serve = Serve::default().flag("--leader-elect").flag("--metrics-secure").flag("--log-level=debug");
    let mut service = cluster.spawn_service(&serve.env("KUBECONFIG", kubeconfig.to_str().unwrap()));
    service.wait_ready().await;
    exercise_every_controller(&ns).await;

    let mut tokens = Vec::new();
    for name in ["prometheus", "stranger"] {
        ns.kubectl(&["create", "serviceaccount", name]).await.success();
        tokens.push(ns.kubectl(&["create", "token", name]).await.success().trim().to_owned());
    }
    let subject = format!("--serviceaccount={}:prometheus", ns.name);
    ns.kubectl(&["create", "clusterrolebinding", "scrape", "--clusterrole=sandkeeper-metrics-reader", &subject])
        .await
        .success();
    let scraper = Https::trusting_anyone(service.metrics_port);
    for (token, code) in [(None, 401), (Some("not-a-token"), 401), (Some(&tokens[1]), 403)] {
        let (answered, text) = scraper.get("/metrics", token).await.unwrap();
        assert!(answered == code && !text.contains("sandbox_"), "{answered} {text}");
    }
    let scrape =
        eventually("the binding to take effect", async || match scraper.get("/metrics", Some(&tokens[0])).await? {
            (200, text) => Ok(Scrape(text)),
            (_, text) => Err(text),
        })
        .await;
    for (series, label) in
        [("sandboxset_claims_total", ("result", "success")), ("sandboxset_sandboxes_claimed_total", ("name", "pool"))]
    {
        assert_eq!(scrape.sum(series, &[label]), 2.0, "{series}");
    }
    assert_eq!(scrape.sum("sandkeeper_ops", &[("phase", "Completed")]), 1.0);
    assert_eq!(scrape.sum("sandboxclaim_expired_total", &[]), 1.0);
    assert!(scrape.sum("sandbox_creation_total", &[("result", "success")]) >= 3.0);

    for command in uninstall_commands() {
        // kubectl refuses to delete in all namespaces once one is named.
        system.sibling("").kubectl(&command).await.success();
        if command[1] != "-k" {
            let log = service.log();
            assert_eq!(Vec::from_iter(forbidden_writes(&cluster)), [""; 0]);
            assert!(!log.contains("forbidden") && !log.contains("no right"), "{log}");
        }
    }
    assert!(tokens.iter().all(|token| !service.log().contains(token)));
    ns.wait_for_list(POD, "", <[_]>::is_empty).await;
    let left = ns.kubectl(&[
        "get",
        "crd,namespace,clusterrole,validatingwebhookconfiguration,mutatingwebhookconfiguration",
        "-o=name",
    ]);
    let left = left.await.success();
    assert!(!left.contains("sand"), "{left}");
}
