//! `sandkeeper serve`: the service.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub(super) fn run(_: Args) -> anyhow::Result<ExitCode> {
    super::block_on(async { anyhow::bail!("this build cannot serve") })
}
