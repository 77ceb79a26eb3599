//! `sandkeeper dev`, and the tour that runs on it.

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::*;

/// Everything that this `dev` starts inherits `TMPDIR`, which is how the tests find it.
fn dev(temp: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("dev").args(args).env("TMPDIR", temp).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// The command lines of the live processes that have `temp` as their `TMPDIR`.
fn processes(temp: &Path) -> Vec<String> {
    let mark = format!("TMPDIR={}\0", temp.display());
    let read = |path| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
    let all = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|path| read(path.join("environ")).contains(&mark)).map(|path| read(path.join("cmdline"))).collect()
}

async fn assert_nothing_is_left(temp: &Path) {
    eventually("every process and file to go", async || {
        let (processes, files) = (processes(temp), std::fs::read_dir(temp).unwrap().count());
        if processes.is_empty() && files == 0 { Ok(()) } else { Err(format!("{files} files and {processes:?}")) }
    })
    .await;
}

#[tokio::test]
async fn the_tour_runs_and_dev_exits_with_its_commands_status() {
    let (_turn, temp) = (private_turn().await, tempfile::tempdir().unwrap());
    let script = "sleep 600 & examples/tour.sh && exit 7";
    let Output { code, stdout, stderr } = Output::of(&mut dev(temp.path(), &["--", "sh", "-c", script]), "").await;
    assert_eq!(code, Some(7), "{stdout}\n{stderr}");
    assert!(stderr.contains("simulated"), "{stderr}");
    assert!(stdout.contains("denied the request") && stdout.contains("on-conflict"), "{stdout}");
    for shown in ["no faults", "SandboxClaim default/job-1: 1 Sandbox", "Replace 3 Sandboxes in 3 waves", "Recovering"]
    {
        assert!(stdout.contains(shown), "{shown:?} is not in {stdout}");
    }
    for (pod, image) in [("python-3", "python:3.13"), ("node-3", "node:24")] {
        assert!(stdout.lines().any(|line| line.split_whitespace().eq([pod, image])), "{stdout}");
    }
    assert_nothing_is_left(temp.path()).await;
}

#[tokio::test]
async fn killing_dev_leaves_no_process_and_no_file() {
    let (_turn, temp) = (private_turn().await, tempfile::tempdir().unwrap());
    let script = "sleep 600 & kubectl get nodes -o name; wait";
    let mut dev = dev(temp.path(), &["--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(dev.stdout.take().unwrap()).lines().next_line().await.unwrap();
    assert_eq!(first_line.as_deref(), Some("node/simulated-node"));
    let running = processes(temp.path()).join("\n");
    for program in ["etcd\0", "kube-apiserver\0", "serve\0", "sleep\0"] {
        assert!(running.contains(program), "{running}");
    }

    dev.kill().await.unwrap();
    assert_nothing_is_left(temp.path()).await;
}
