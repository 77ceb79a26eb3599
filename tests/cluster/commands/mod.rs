//! `sandkeeper plan` and `sandkeeper status`, run as people and pipelines run them.

mod habits;
mod plan;
mod status;

use tokio::process::Command;

use crate::support::*;

/// The program with these words, as the administrator of the shared cluster.
async fn command(ns: &Namespace, words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(words.split(' ')).args(["-n", &ns.name]).env("KUBECONFIG", shared_cluster().await.kubeconfig());
    command
}

async fn sandkeeper(ns: &Namespace, words: &str, input: &str) -> Output {
    Output::of(&mut command(ns, words).await, input).await
}

fn web(name: &str) -> Value {
    sandbox(name).labelled("app", "web")
}
