//! All replicas serve admission, and one leads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::support::operations::*;
use crate::support::*;

/// What a Service is to the API server: each new connection goes to the next endpoint, and stays there.
struct Balancer {
    port: u16,
    endpoints: Arc<Mutex<Vec<u16>>>,
    _task: AbortOnDropHandle<()>,
}

impl Balancer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, endpoints) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::<u16>::new())));
        let shared = endpoints.clone();
        let task = tokio::spawn(async move {
            for turn in 0.. {
                let (mut client, _) = listener.accept().await.unwrap();
                let endpoints = shared.lock().unwrap().clone();
                let mut server = TcpStream::connect(("127.0.0.1", endpoints[turn % endpoints.len()])).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
        });
        Self { port, endpoints, _task: AbortOnDropHandle::new(task) }
    }

    fn route_to<'a>(&self, services: impl IntoIterator<Item = &'a Service>) {
        *self.endpoints.lock().unwrap() = services.into_iter().map(|service| service.webhook_port).collect();
    }
}

async fn leads(service: &Service) -> bool {
    service.metrics().await.sum("leader_election_master_status", &[]) == 1.0
}

/// The index of the one that leads.
async fn leader(services: &[Service]) -> usize {
    eventually("one leader", async || {
        let mut leaders = Vec::new();
        for (index, service) in services.iter().enumerate() {
            leaders.extend(leads(service).await.then_some(index));
        }
        assert!(leaders.len() < 2, "two replicas lead");
        leaders.pop().ok_or_else(|| services[0].log())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ca_rotation_and_a_rolling_restart_under_a_stream_of_creates_fail_no_request() {
    let cluster = Cluster::builder().no_service().no_node().start().await;
    let (ns, system, balancer) =
        (cluster.namespace().await, cluster.existing_namespace(SYSTEM).await, Balancer::start().await);
    // With a Lease this long, only a release can explain a hand-over.
    let serve = ["--leader-elect", "--leader-elect-lease-duration=1h", "--shutdown-delay=1s"]
        .into_iter()
        .fold(Serve::default(), Serve::flag);
    let serve = serve.flag(&format!("--webhook-url=https://127.0.0.1:{}", balancer.port));
    let authority = async || decoded(&system.wait_for(SECRET, CERTIFICATES, |_| true).await, "/data/ca-cert.pem");

    // Replicas that start together share one CA.
    let mut replicas = vec![cluster.spawn_service(&serve), cluster.spawn_service(&serve)];
    let old = authority().await;
    for replica in &mut replicas {
        replica.wait_ready().await;
        Https::trusting(replica.webhook_port, &old).handshake().await.unwrap();
    }
    wait_for_bundle(&ns.api, &[&old]).await;
    balancer.route_to(&replicas);

    // Both webhooks of a SandboxSet fail closed.
    let (created, done) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new());
    let streams = [0, 1, 2].map(|stream| {
        let (ns, created, done) = (ns.clone(), created.clone(), done.clone());
        tokio::spawn(async move {
            let mut failures = Vec::new();
            while done.run_until_cancelled(tokio::time::sleep(Duration::from_millis(150))).await.is_some() {
                let name = format!("pool-{stream}-{}", created.fetch_add(1, Ordering::Relaxed));
                failures.extend(ns.try_create(set(&name, 0)).await.err().map(|error| error.message));
            }
            failures
        })
    });
    let more_creates = async || {
        let enough = created.load(Ordering::Relaxed) + 9;
        eventually("more creates", async || {
            (created.load(Ordering::Relaxed) >= enough).then_some(()).ok_or_else(String::new)
        })
        .await;
    };

    more_creates().await;
    system.delete(SECRET, CERTIFICATES).await;
    let new = authority().await;
    assert_ne!(new, old);
    for replica in &replicas {
        eventually("the new certificate", async || Https::trusting(replica.webhook_port, &new).handshake().await).await;
    }
    wait_for_bundle(&ns.api, &[&new, &old]).await;

    // The leader goes first, so the Lease changes hands at least once.
    let first = leader(&replicas).await;
    replicas.swap(0, first);
    for _ in 0..2 {
        replicas.push_mut(cluster.spawn_service(&serve)).wait_ready().await;
        balancer.route_to(&replicas);
        more_creates().await;

        let (mut leaving, signalled) = (replicas.remove(0), Instant::now());
        balancer.route_to(&replicas);
        let (exit, handed_over) = tokio::join!(leaving.terminate(), async {
            leader(&replicas).await;
            signalled.elapsed()
        });
        assert!(exit.success(), "{}", leaving.log());
        println!("a replica led {handed_over:?} after SIGTERM");
        more_creates().await;
    }

    done.cancel();
    for stream in streams {
        assert_eq!(stream.await.unwrap(), Vec::<String>::new());
    }
    assert_eq!(ns.list(SET, "").await.len(), created.load(Ordering::Relaxed));
    println!("{created:?} creates");
}

#[tokio::test]
async fn a_replica_writes_only_while_it_holds_the_lease_and_serves_admission_throughout() {
    let mut cluster = Cluster::builder().replicas(0).flag("--leader-elect-lease-duration=3s").proxy().start().await;
    let (ns, system) = (cluster.namespace().await, cluster.existing_namespace(SYSTEM).await);
    let looks_at_the_lease = async |cluster: &Cluster| {
        cluster.proxy().add(Rule::new("GET", "/leases/", Fault::Delay(Duration::ZERO)).times(3)).wait_for_hits(3).await;
    };

    // Another controller holds it, with a clock that is years behind.
    let theirs =
        json!({"holderIdentity": "theirs", "leaseDurationSeconds": 3600, "renewTime": "2020-01-01T00:00:00.000000Z"});
    system.create(LEASE.named(LEASE_NAME).with_spec(theirs)).await;
    cluster.serve().await;
    ns.create(sandbox("a")).await;
    ns.create(set("pool", 0)).await;
    looks_at_the_lease(&cluster).await;
    assert_eq!(ns.get(SANDBOX, "a").await.phase(), "");
    assert_eq!(cluster.service().metrics().await.values("sandbox_info", &[]), [0.0; 0]);

    // It dies, and its Lease runs out.
    system.patch(LEASE, LEASE_NAME, json!({"spec": {"leaseDurationSeconds": 1}})).await;
    ns.wait_ready(SANDBOX, "a").await;

    // Now our own renewals fail, while every other request would go through.
    let losses = |service: &Service| service.log().matches("lost the Lease").count();
    let before = losses(cluster.service());
    cluster.proxy().add(Rule::new("PUT", "/leases/", Fault::Status(500)));
    let service = &cluster.services[0];
    eventually("the term to end", async || (losses(service) > before).then_some(()).ok_or_else(|| service.log())).await;
    ns.create(sandbox("b")).await;
    ns.create(set("other", 0)).await;
    looks_at_the_lease(&cluster).await;
    assert!(!leads(service).await);
    assert_eq!((ns.get(SANDBOX, "b").await.phase(), ns.find(POD, "b").await), ("", None));

    cluster.proxy().heal();
    ns.wait_ready(SANDBOX, "b").await;
}
