//! `sandkeeper status`: what everything is doing or waiting for.

mod feed;
mod members;
mod report;
mod stuck;
mod subject;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use std::process::ExitCode;

use anyhow::{anyhow, bail};

use self::feed::Feed;
use self::report::{Report, Scope};
use self::subject::Named;
use self::text::View;
use super::connection;
use super::screen::{self, Format};
use crate::api::{Key, Kind};
use crate::controller;
use crate::fleet::Fleet;
use crate::kubernetes::{closest, quoted};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0, or 2 on misuse or a cluster that cannot be read. With --watch on an op, it ends with \
                        the op and exits 0 only for Completed."
)]
pub(super) struct Args {
    /// Go into one object. kubectl's names for the kinds, and KIND/NAME, work too
    #[arg(value_parser = subject::Parser, conflicts_with = "all_namespaces")]
    kind: Option<Named>,
    /// That object's name
    name: Option<String>,
    #[command(flatten)]
    cluster: connection::Flags,
    /// Show every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Follow changes as they happen
    #[arg(short, long)]
    watch: bool,
    /// Cut nothing to fit one screen
    #[arg(long)]
    all: bool,
    /// How to print the status
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

impl Args {
    fn subject(&self) -> anyhow::Result<Option<(Kind, &str)>> {
        let Some(Named { kind, name }) = &self.kind else { return Ok(None) };
        match (name, &self.name) {
            (Some(name), None) | (None, Some(name)) => Ok(Some((*kind, name))),
            (Some(_), Some(_)) => bail!("name one object: KIND NAME, or KIND/NAME"),
            (None, None) => bail!("say which {}, or leave the kind out to see everything", subject::word(*kind)),
        }
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let subject = args.subject()?;
    super::block_on(async {
        let connection = args.cluster.connect().await?;
        let scope = Scope {
            namespace: (!args.all_namespaces).then(|| connection.namespace.clone()),
            subject: subject.map(|(kind, name)| (kind, Key::new(&connection.namespace, name))),
            flags: args.cluster.repeated(),
        };
        let (feed, now) = (Feed::list(&connection, &scope).await?, controller::now());
        let report =
            feed.cluster.read(|fleet| Report::new(fleet, &scope, now).ok_or_else(|| not_found(fleet, &scope)))?;
        if args.watch {
            return watch::follow(args, &connection, &scope, &feed).await;
        }
        screen::print(&match args.output {
            Format::Text => View { report: &report, scope: &scope, now }.draw(args.all).render(screen::has_colour()),
            Format::Json => screen::json(&report, true),
        })?;
        Ok(ExitCode::SUCCESS)
    })
}

fn not_found(fleet: &Fleet, scope: &Scope) -> anyhow::Error {
    let Some((kind, Key { namespace, name })) = &scope.subject else { return anyhow!("nothing was found") };
    let known: Vec<&str> = match kind {
        Kind::Op => fleet.ops.iter().map(|it| &*it.metadata.name).collect(),
        Kind::Set => fleet.sets.iter().map(|it| &*it.metadata.name).collect(),
        Kind::Claim => fleet.claims.iter().map(|it| &*it.metadata.name).collect(),
        _ => fleet.sandboxes.iter().map(|it| &*it.metadata.name).collect(),
    };
    let hint = closest(name, known).map(|meant| format!("; did you mean {}?", quoted(meant))).unwrap_or_default();
    anyhow!("there is no {} {} in namespace {namespace}{hint}", subject::word(*kind), quoted(name))
}
