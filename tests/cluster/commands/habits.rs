//! What users of kubectl expect of any command that talks to a cluster.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use super::*;

/// What `status` and `plan` both say, with no kubeconfig but this one.
async fn complaint(kubeconfig: &Path, flags: &[&str]) -> String {
    let mut said = Vec::new();
    for words in [&["status"][..], &["plan", "-f", "examples/upgrade-python.yaml"]] {
        let mut command = Command::new(BINARY);
        let output = Output::of(command.args(words).args(flags).env_clear().env("KUBECONFIG", kubeconfig), "").await;
        assert_eq!((output.code, &*output.stdout, output.stderr.lines().count()), (Some(2), "", 1), "{output:?}");
        said.push(output.stderr);
    }
    assert_eq!(said[0], said[1]);
    said[0].trim_start_matches("error: ").trim_end().to_owned()
}

#[tokio::test]
async fn no_cluster_and_no_crds_each_get_one_sentence() {
    let (cluster, folder) =
        (Cluster::builder().crds(Vec::new()).no_service().no_node().start().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("config");
    assert!(complaint(&file, &[]).await.starts_with("no cluster is configured: set KUBECONFIG"));
    std::fs::write(&file, "users: [{name: a, user: {token: [secret]}}]").unwrap();
    assert_eq!(complaint(&file, &[]).await, format!("{} is not a kubeconfig that can be read", file.display()));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    cluster.plane.credentials().write_kubeconfig(&file, &server, "token").unwrap();
    assert!(complaint(&file, &[]).await.starts_with(&format!("cannot reach the cluster at {server}: ")));

    cluster.plane.credentials().write_kubeconfig(&file, cluster.plane.url(), "expired").unwrap();
    assert!(complaint(&file, &[]).await.ends_with("does not accept your credentials: sign in again"));
    assert!(complaint(&file, &["--context", "prod"]).await.starts_with("the kubeconfig has no context \"prod\""));
    assert_eq!(
        complaint(&cluster.kubeconfig(), &[]).await,
        "the cluster has no Sandbox CRD: install it with `sandkeeper crds | kubectl apply -f -`"
    );
}

#[tokio::test]
async fn the_right_to_list_in_one_namespace_is_enough_and_its_lack_gets_one_sentence() {
    let ns = shared().await;
    ns.run_sandboxes([sandbox("a").labelled("language", "python")]).await;
    ns.create(Kind("v1", "ServiceAccount").named("reader")).await;
    let kubeconfig = shared_cluster().await.service_account_kubeconfig(&ns.name, "reader").await;
    let as_reader =
        async |words: &str| Output::of(command(&ns, words).await.arg("--kubeconfig").arg(&kubeconfig), "").await;
    let refused = as_reader("plan -f examples/upgrade-python.yaml").await;
    let said =
        format!("error: you may not list sandboxes in namespace {}: ask an administrator for that right\n", ns.name);
    assert_eq!((refused.code, refused.stderr), (Some(2), said));

    let resources = "--resource=sandboxes,sandboxsets,sandboxclaims,sandboxupdateops";
    ns.kubectl(&["create", "role", "reader", "--verb=list", resources]).await.success();
    let subject = format!("--serviceaccount={}:reader", ns.name);
    ns.kubectl(&["create", "rolebinding", "reader", "--role=reader", &subject]).await.success();
    eventually("the role to take effect", async || match as_reader("status").await {
        Output { code: Some(0), .. } => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
    let plan = as_reader("plan -f examples/upgrade-python.yaml").await.success();
    for part in ["Replace 1 Sandbox", "You may not create ops here", "did not check every patched template"] {
        assert!(plan.contains(part), "{part:?} is not in\n{plan}");
    }
    let watch = as_reader("status --watch").await;
    assert!(watch.code == Some(2) && watch.stderr.starts_with("error: you may not watch "), "{watch:?}");
}

#[tokio::test]
async fn it_runs_and_completes_as_a_kubectl_plugin_in_the_namespace_of_the_context() {
    let (cluster, folder) = (shared_cluster().await, tempfile::tempdir().unwrap());
    let (ns, file) = (cluster.namespace().await, folder.path().join("config"));
    for name in ["kubectl-sandkeeper", "kubectl_complete-sandkeeper"] {
        symlink(BINARY, folder.path().join(name)).unwrap();
    }
    let context = json!({"cluster": "sandkeeper-dev", "user": "sandkeeper-dev", "namespace": ns.name});
    let more = json!({"apiVersion": "v1", "kind": "Config", "contexts": [{"name": "team", "context": context}]});
    std::fs::write(&file, more.to_string()).unwrap();
    let files = std::env::join_paths([folder.path().join("absent"), cluster.kubeconfig(), file]).unwrap();
    let kubectl = async |words: &str| {
        let mut command = Command::new(&cluster.plane.programs().kubectl);
        command.args(words.split(' ')).env("PATH", folder.path()).env("KUBECONFIG", &files);
        Output::of(&mut command, "").await.success()
    };
    let empty = format!("Namespace {}: no Sandboxes\n\nNothing is stuck.\n", ns.name);
    assert_eq!(kubectl("sandkeeper status --context team").await, empty);
    assert_eq!(kubectl(&format!("sandkeeper -n {} status", ns.name)).await, empty);
    assert!(kubectl("sandkeeper plan --help").await.contains("Usage: kubectl sandkeeper plan"));
    assert_eq!(kubectl("__complete sandkeeper status cl").await, "claim\n:4\n");
}

#[tokio::test]
async fn bash_completes_commands_and_kinds() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(sandkeeper status po); COMP_CWORD=2
        _sandkeeper sandkeeper po status; echo "${COMPREPLY[@]}""#;
    assert_eq!(Output::of(Command::new("bash").args(["-c", script, BINARY]), "").await.success(), "pool\n");
}

#[tokio::test]
async fn a_closed_pipe_changes_no_verdict() {
    let ns = shared().await;
    for words in
        ["status", "status -o json", "plan -f examples/upgrade-python.yaml", "check examples/upgrade-node.yaml"]
    {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let child = command(&ns, words).await.stdout(closed).stderr(Stdio::piped()).spawn().unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}
