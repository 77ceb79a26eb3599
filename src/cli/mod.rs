//! The command line: a file per command, with wiring and printing only.

mod check;
mod crds;
mod dev;
pub mod manifest;
pub mod serve;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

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
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds(crds::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(*args),
            Self::Dev(args) => dev::run(args),
            Self::Check(args) => Ok(check::run(&args)),
            Self::Crds(args) => crds::run(args),
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // An error means that a provider is already installed, which serves as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Command::parse_from(with_command(std::env::args_os().collect())).run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Spells out `serve` for a Deployment that starts `/manager` with flags alone.
fn with_command(mut args: Vec<OsString>) -> Vec<OsString> {
    let serves = match args.as_slice() {
        [] => false,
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
    // Each thread costs a stack and an allocator arena, and the API server is saturated long before four are.
    let workers = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(8)
        .enable_all()
        .build()
        .context("cannot start threads")?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_without_a_command_serve() {
        for (given, read) in [
            ("/manager", "/manager serve"),
            ("/manager --leader-elect", "/manager serve --leader-elect"),
            ("sandkeeper -v=2", "sandkeeper serve -v=2"),
            ("sandkeeper", "sandkeeper"),
            ("sandkeeper --help", "sandkeeper --help"),
            ("sandkeeper status", "sandkeeper status"),
        ] {
            let args = with_command(given.split(' ').map(OsString::from).collect());
            assert_eq!(args.join(" ".as_ref()), read);
        }
    }
}
