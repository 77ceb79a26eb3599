//! Reviews sent straight to the webhook's HTTPS port.

use std::time::Instant;

use futures::{StreamExt, stream};
use sandkeeper::api::keys::annotation;

use crate::Args;
use crate::report::{Report, ms, percentile};
use crate::rig::{CONNECTIONS, NAMESPACE, POOL, Rig, sandboxes};
use crate::support::*;
use crate::template::template_with;

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// The validating webhook for one kind, reached as the API server would reach it.
struct Webhook {
    client: Api,
    path: String,
}

impl Webhook {
    async fn find(rig: &Rig, kind: Kind<'_>) -> Option<Self> {
        let list = rig.api.get(CONFIGURATIONS).await.unwrap();
        let mut all = list["items"].as_array()?.iter().filter_map(|item| item["webhooks"].as_array()).flatten();
        let Some(hook) = all.find(|hook| hook.text("/rules/0/resources/0") == kind.plural()) else {
            eprintln!("  this controller has no webhook for {}", kind.plural());
            return None;
        };
        let url: http::Uri = hook.text("/clientConfig/url").parse().expect("the webhook is registered by URL");
        let cluster = json!({"server": format!("https://{}", url.authority()?), "certificate-authority-data": hook["clientConfig"]["caBundle"]});
        let config = json!({
            "clusters": [{"name": "webhook", "cluster": cluster}],
            "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
            "current-context": "webhook",
        });
        let file = rig.plane.folder().join("webhook.kubeconfig");
        std::fs::write(&file, config.to_string()).unwrap();
        Some(Self { client: Api::connect(&file).await.unwrap(), path: url.path().to_owned() })
    }

    /// The time in ms to admit the review.
    async fn admit(&self, review: &Value) -> f64 {
        let started = Instant::now();
        let reply = self.client.post(&self.path, review).await.unwrap();
        let (took, verdict) = (started.elapsed(), reply.json::<Value>().unwrap());
        assert_eq!(verdict["response"]["allowed"], true, "{verdict}");
        ms(took)
    }

    /// One after another, leaving out a first that opens the connection and fills caches.
    async fn times(&self, review: &Value, count: usize) -> Vec<f64> {
        self.admit(review).await;
        stream::iter(0..count).then(|_| self.admit(review)).collect().await
    }
}

fn review(object: Value) -> Value {
    let object = object.with(json!({"metadata": {"namespace": NAMESPACE}}));
    let (kind, group, version) = (Kind::of(&object), "agents.kruise.io", "v1alpha1");
    let request = json!({
        "uid": "00000000-0000-4000-8000-000000000000",
        "kind": {"group": group, "version": version, "kind": kind.1},
        "resource": {"group": group, "version": version, "resource": kind.plural()},
        "name": object.name(),
        "namespace": NAMESPACE,
        "operation": "CREATE",
        "userInfo": {"username": "admin"},
        "object": object,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub async fn reviews(args: &Args, report: &mut Report) {
    let rig = Rig::start(args).await;
    rig.fill_pool(1).await;
    if let Some(webhook) = Webhook::find(&rig, CLAIM).await {
        let review = review(claim("job", POOL, 1).with_spec(json!({"labels": {"user": "someone"}})));
        let times = webhook.times(&review, args.scaled(5000)).await;
        report.add("Admitting a claim, median", percentile(&times, 50), "ms", None);
        report.add("Admitting a claim, p99", percentile(&times, 99), "ms", Some(2.0));
        let (count, started) = (args.scaled(20_000), Instant::now());
        stream::iter(0..count).map(|_| webhook.admit(&review)).buffer_unordered(CONNECTIONS).count().await;
        report.add("Claims admitted, from 16 connections", count as f64 / started.elapsed().as_secs_f64(), "/s", None);
    }
    let Some(webhook) = Webhook::find(&rig, SET).await else { return };
    let with_variables = |count| review(set("large", 1).with_spec(json!({"template": template_with(count)})));
    let usual = with_variables(10);
    let times_larger = |factor| {
        (10..).step_by(10).map(with_variables).find(|r| r.to_string().len() >= usual.to_string().len() * factor)
    };
    // Memory is a high-water mark, so the sizes go up. A hundred times shows what ten times is too small to.
    for (name, review) in [
        ("Admitting a usual pool", usual.clone()),
        ("Admitting a pool 10 times the size", times_larger(10).unwrap()),
        ("Admitting a pool 100 times the size", times_larger(100).unwrap()),
    ] {
        let before = rig.usage().peak_mib;
        report.add(name, percentile(&webhook.times(&review, args.scaled(200)).await, 50), "ms", None);
        report.add(name, rig.usage().peak_mib - before, "+MiB", None);
    }
}

pub async fn overlap(args: &Args, report: &mut Report) {
    // One paused op keeps all the others queued, and so active.
    let (rig, count) = (Rig::start(args).await, args.scaled(1000));
    rig.create_all(sandboxes(1)).await;
    let queued = |n| {
        op(&format!("queued-{n}"), &format!("app=interpreter,shard={n}"), "app:3")
            .annotated(annotation::ON_CONFLICT, "Queue")
    };
    rig.wait_until(SANDBOX, 1, |sandbox| sandbox.is("Ready")).await;
    rig.create(&op("first", "app=interpreter", "app:2").with_spec(json!({"paused": true}))).await;
    rig.wait_until(OP, 1, |op| op.phase() == "Updating").await;
    // Admitting each would list all the others, which is what is measured later and would take minutes here.
    let Some(webhook) = Webhook::find(&rig, OP).await else { return };
    rig.api.delete(CONFIGURATIONS, &json!({})).await.unwrap();
    rig.create_all((1..count).map(queued)).await;
    rig.wait_until(OP, count - 1, |op| op.phase() == "Pending").await;
    rig.wait_quiet().await;
    rig.wait_idle().await;

    let times = webhook.times(&review(op("disjoint", "app=other", "app:2")), args.scaled(50)).await;
    report.add("The overlap verdict with 1,000 active ops, median", percentile(&times, 50), "ms", None);
}
