use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use tokio::time::timeout;

use super::*;

struct Watch {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Watch {
    async fn start(ns: &Namespace, words: &str) -> Self {
        Self::of(&mut command(ns, &format!("status --watch {words}")).await)
    }

    fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn line_with(&mut self, part: &str) -> String {
        let mut seen = Vec::new();
        while let Ok(Ok(Some(line))) = timeout(PATIENCE, self.lines.next_line()).await {
            assert!(!line.contains('\x1b'), "{line:?}");
            if line.contains(part) {
                return line;
            }
            seen.push(line);
        }
        panic!("no line has {part:?}: {seen:#?}")
    }
}

async fn exit_code(mut child: Child) -> Option<i32> {
    timeout(PATIENCE, child.wait()).await.expect("the watch does not end").unwrap().code()
}

async fn report(ns: &Namespace, words: &str) -> Value {
    serde_json::from_str(&sandkeeper(ns, &format!("status {words} -o json"), "").await.success()).unwrap()
}

#[tokio::test]
async fn a_watched_op_shows_its_lock_step_and_time_left_and_exits_0_once_completed() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    ns.run_sandboxes([web("a"), web("b")]).await;
    ns.create(op("roll", "app=web", "app:2")).await;
    let mut watch = Watch::start(&ns, "suo/roll").await;
    assert!(watch.line_with("Recovering").await.contains("0/2 updated, 1 updating, 0 failed"));

    let (report, stored) = (report(&ns, "op roll").await, ns.get(OP, "roll").await);
    let [a, b] =
        [0, 1].map(|at| ["name", "state", "lock", "step"].map(|field| report["sandboxes"][at][field].as_str()));
    assert_eq!(a, ["a", "Recovering", "roll", "UpgradePodFailed"].map(Some));
    assert_eq!(b, [Some("b"), Some("Waiting"), None, None]);
    let second = &report.text("/sandboxes/0/deadline")[..19];
    assert!(stored.message("Recovering").contains(second), "{report:#}\n{stored}");
    assert!(report.text("/stuck/0/cause").contains("app:2"), "{report:#}");

    ns.images("app:2=ok").await;
    assert!(watch.line_with("Completed").await.contains("2/2"));
    watch.line_with("Nothing is stuck").await;
    assert_eq!(exit_code(watch.child).await, Some(0));
    assert_eq!(sandkeeper(&ns, "status op roll --watch", "").await.code, Some(0));
}

#[tokio::test]
async fn a_watch_never_exits_0_for_an_op_that_fails_goes_or_is_no_longer_read_about() {
    let ns = shared().await;
    ns.images("app:2=fail").await;
    ns.run_sandboxes([web("a"), sandbox("b").labelled("app", "db")]).await;
    ns.create(op("failing", "app=web", "app:2").annotated("agents.kruise.io/recovery-window", "0")).await;
    let failed = sandkeeper(&ns, "status op failing -w", "").await;
    assert!(failed.code == Some(1) && failed.stdout.contains("0 updated, 1 failed"), "{failed:?}");

    ns.create(op("idle", "app=db", "app:2").with_spec(json!({"paused": true}))).await;
    let (mut deleted, mut unread) = (Watch::start(&ns, "op idle").await, Watch::start(&ns, "op idle").await);
    deleted.line_with("Paused").await;
    unread.line_with("Paused").await;
    drop(unread.lines);
    ns.patch(OP, "idle", json!({"spec": {"paused": false}})).await;
    assert_eq!(exit_code(unread.child).await, Some(141));
    ns.delete(OP, "idle").await;
    assert_eq!(exit_code(deleted.child).await, Some(1));

    let missing = sandkeeper(&ns, "status op faling -w", "").await;
    let said = format!("error: there is no op \"faling\" in namespace {}; did you mean \"failing\"?\n", ns.name);
    assert_eq!((missing.code, missing.stderr), (Some(2), said));
}

#[tokio::test]
async fn a_claim_on_a_pool_that_cannot_fill_is_explained_until_it_has_its_sandbox() {
    let ns = shared().await;
    ns.images("app:1=fail").await;
    let mut watch = Watch::start(&ns, "-ojson").await;
    ns.create(set("python", 1)).await;
    ns.create(claim("job", "python", 1).with_spec(json!({"createOnNoStock": false, "claimTimeout": "10m"}))).await;
    watch.line_with("NoAvailableSandboxes").await;
    ns.wait_for(SET, "python", |set| set.reason("Stocked") == "MembersFailing").await;
    let screen = sandkeeper(&ns, "status", "").await.success();
    for part in ["0/1", "MembersFailing", "app:1", "No available sandboxes in pool python", "Next:"] {
        assert!(screen.contains(part), "{part:?} is not in\n{screen}");
    }
    let everywhere = report(&ns.sibling("default"), "-A").await;
    assert!(everywhere["claims"].as_array().unwrap().iter().any(|claim| claim["namespace"] == ns.name));

    ns.images("app:1=ok").await;
    ns.wait_for_phase(CLAIM, "job", "Completed").await;
    let (report, taken) = (report(&ns, "sbc job").await, ns.list(SANDBOX, "agents.kruise.io/claim-name=job").await);
    assert_eq!((report.text("/sandboxes/0/name"), report["sandboxes"].get(1)), (taken[0].name(), None));
}

#[tokio::test]
async fn a_watch_outlasts_an_outage_in_which_its_op_completed() {
    let cluster = Cluster::builder().proxy().no_service().no_node().start().await;
    let (ns, proxy) = (cluster.namespace().await, cluster.proxy());
    ns.create(op("roll", "app=web", "app:2")).await;
    proxy.hold_watches("sandboxupdateops");
    let mut command = Command::new(BINARY);
    let mut watch =
        Watch::of(command.args(["status", "op/roll", "-wn", &ns.name]).env("KUBECONFIG", proxy.kubeconfig()));
    watch.line_with("0/0 updated").await;

    let outage = proxy.add(Rule::new("GET", "sandboxupdateops?limit", Fault::Status(503)).times(2));
    let counts = json!({"replicas": 1, "updatedReplicas": 1, "updatingReplicas": 0, "failedReplicas": 0});
    ns.patch(OP, "roll/status", json!({"status": counts.with(json!({"phase": "Completed"}))})).await;
    eventually("the watch to be open", async || match proxy.expire_watches("sandboxupdateops") {
        0 => Err(String::new()),
        _ => Ok(()),
    })
    .await;
    assert!(watch.line_with("Completed").await.contains("1/1"));
    assert_eq!((exit_code(watch.child).await, outage.hits()), (Some(0), 2));
}
