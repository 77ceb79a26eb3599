//! The command line: a file per command, with wiring and printing only.

mod check;
mod completions;
mod connection;
mod crds;
mod dev;
pub mod manifest;
mod plan;
mod screen;
pub mod serve;
mod status;
#[cfg(test)]
mod testing;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use tokio::runtime::Runtime;

/// The names under which kubectl runs `kubectl sandkeeper`, and asks how to complete it.
const PLUGIN: &str = "kubectl-sandkeeper";
const PLUGIN_COMPLETION: &str = "kubectl_complete-sandkeeper";
/// The exit status of a command that could give no answer, where 1 is an answer.
const NO_ANSWER: u8 = 2;

/// Runs fleets of AI-agent sandboxes on Kubernetes.
#[derive(Parser)]
#[command(name = "sandkeeper", version, after_help = "With flags and no command, sandkeeper serves.")]
enum Command {
    /// Run the admission webhook and the controllers
    Serve(Box<serve::Args>),
    /// Run the service on a throwaway local cluster: a real API server and a simulated node
    Dev(dev::Args),
    /// Say what admission would say about the objects in files, without a cluster
    Check(check::Args),
    /// Say what an op would do to the cluster, without doing it
    Plan(plan::Args),
    /// Show pools, claims and ops, and what is stuck and why
    Status(status::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds(crds::Args),
    /// Print a shell's completions
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> ExitCode {
        let (outcome, on_error) = match self {
            Self::Serve(args) => (serve::run(*args), 1),
            Self::Dev(args) => (dev::run(args), 1),
            Self::Check(args) => (check::run(&args), NO_ANSWER),
            Self::Plan(args) => (plan::run(&args), NO_ANSWER),
            Self::Status(args) => (status::run(&args), NO_ANSWER),
            Self::Crds(args) => (crds::run(args), 1),
            Self::Completions(args) => (completions::run(&args), 1),
        };
        outcome.unwrap_or_else(|error| {
            screen::complain(format_args!("error: {error:#}"));
            on_error.into()
        })
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // An error means that a provider is already installed, which serves as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let args: Vec<_> = std::env::args_os().collect();
    if args.first().is_some_and(|program| Path::new(program).ends_with(PLUGIN_COMPLETION)) {
        let words: Vec<_> = args[1..].iter().map(|word| word.to_string_lossy().into_owned()).collect();
        return screen::print(&completions::for_kubectl(&words)).map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS);
    }
    Command::parse_from(with_command(args)).run()
}

/// Puts the command first: kubectl's users give `-n` before it, and a Deployment starts `/manager` with flags alone.
fn with_command(mut args: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(flag) = args.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        at += if ["-n", "--namespace", "--context", "--kubeconfig", "-o", "--output"].contains(&flag) { 2 } else { 1 };
    }
    if args.get(at).is_some_and(|word| ["check", "plan", "status"].iter().any(|command| word == command)) {
        args[1..=at].rotate_right(1);
    }
    let serves = match args.as_slice() {
        [] => false,
        // A slip at somebody's desk must not start controllers on their cluster.
        [program, ..] if Path::new(program).ends_with(PLUGIN) => {
            args[0] = "kubectl sandkeeper".into();
            false
        }
        [program] => Path::new(program).ends_with("manager"),
        [_, first, ..] => first
            .to_str()
            .is_some_and(|flag| flag.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&flag)),
    };
    if serves {
        args.insert(1, "serve".into());
    }
    args
}

/// Runs a command's asynchronous part to its end.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = threads()?;
    let result = runtime.block_on(work);
    end_threads(runtime);
    result
}

fn threads() -> anyhow::Result<Runtime> {
    // Each thread costs a stack and an allocator arena, and the API server is saturated long before four are.
    let workers = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).max_blocking_threads(8).enable_all().build().context("cannot start threads")
}

/// A name lookup that hangs must not keep the process alive.
fn end_threads(runtime: Runtime) {
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_may_follow_its_flags_and_flags_without_one_serve() {
        for (given, read) in [
            ("/manager", "/manager serve"),
            ("/manager --leader-elect", "/manager serve --leader-elect"),
            ("sandkeeper -v=2", "sandkeeper serve -v=2"),
            ("sandkeeper", "sandkeeper"),
            ("sandkeeper --help", "sandkeeper --help"),
            ("sandkeeper status", "sandkeeper status"),
            ("sandkeeper -n plan --context=a -A status op x", "sandkeeper status -n plan --context=a -A op x"),
            ("sandkeeper --kubeconfig status", "sandkeeper serve --kubeconfig status"),
            ("/bin/kubectl-sandkeeper --kubeconfig a", "kubectl sandkeeper --kubeconfig a"),
        ] {
            let args = with_command(given.split(' ').map(OsString::from).collect());
            assert_eq!(args.join(" ".as_ref()), read);
        }
    }
}
