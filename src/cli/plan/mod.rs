//! `sandkeeper plan`: what an op would do to the cluster. It only reads, and asks by dry runs.

mod diff;
mod dry_runs;
mod forecast;
#[cfg(test)]
mod tests;
mod text;

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{bail, ensure};
use serde::Serialize;
use serde_json::json;

use self::dry_runs::DryRuns;
pub(super) use self::forecast::why_held;
use self::forecast::{Facts, Forecast};
use super::connection::{self, Connection};
use super::manifest::{Manifests, Severity};
use super::screen::{self, Format, Screen};
use crate::admission::{self, Judged};
use crate::api::{Kind, Op, Replacement, Sandbox, Template, Time, Version};
use crate::client::{Cluster, Request};
use crate::controller;
use crate::fleet::{Fleet, Item, Priority, Source};
use crate::plan::op::turn;
use crate::plan::{Settings, World};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if every op would be admitted or queued and no Sandbox would fail, 1 otherwise, and 2 \
                        on misuse or a cluster that cannot be read."
)]
pub(super) struct Args {
    /// A file or folder with SandboxUpdateOps, or - for standard input
    #[arg(short, long, value_name = "FILE|DIR", required = true)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    cluster: connection::Flags,
    /// Name every Sandbox, however many there are
    #[arg(long)]
    all: bool,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Admission {
    Admitted,
    Queued,
    Refused,
}

#[derive(Serialize)]
struct OpPlan {
    name: String,
    namespace: String,
    admission: Admission,
    /// Who is in its way.
    #[serde(skip_serializing_if = "String::is_empty")]
    by: String,
    faults: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    /// Absent for an op that is invalid in itself.
    #[serde(flatten)]
    forecast: Option<Forecast>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (manifests, plans) = super::block_on(plan_all(args))?;
    screen::print(&match args.output {
        Format::Json => screen::json(&json!({"findings": manifests.findings, "ops": plans}), true),
        Format::Text => {
            let (mut screen, colour) = (Screen::default(), screen::has_colour());
            plans.iter().for_each(|plan| text::draw(plan, args.all, &mut screen));
            let findings: String = manifests.findings.iter().map(|finding| finding.render(colour)).collect();
            let gap = if findings.is_empty() || plans.is_empty() { "" } else { "\n" };
            findings + gap + &screen.render(colour)
        }
    })?;
    let is_sound = manifests.count(Severity::Error) == 0 && plans.iter().all(OpPlan::is_sound);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each op is planned as if those before it had just been created.
async fn plan_all(args: &Args) -> anyhow::Result<(Manifests, Vec<OpPlan>)> {
    let connection = args.cluster.connect().await?;
    let manifests = Manifests::read(&args.filename, &connection.namespace)?;
    let (mut plans, mut sites) = (Vec::new(), BTreeMap::new());
    for judged in manifests.objects.iter().filter(|judged| judged.kind == Kind::Op) {
        let op = Op::decode(&judged.stored.to_string())?;
        let namespace = op.metadata.namespace.clone();
        if let Some(asked) = args.cluster.namespace.as_ref().filter(|asked| **asked != *namespace) {
            bail!("op {} names namespace {namespace}, but -n says {asked}: leave one of them out", op.metadata.name);
        }
        if !judged.verdict.is_allowed() {
            plans.push(OpPlan {
                admission: Admission::Refused,
                by: "the faults in its file".into(),
                ..OpPlan::new(&op)
            });
            continue;
        }
        let site = match sites.entry(namespace.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Site::read(&connection, &namespace).await?),
        };
        plans.push(site.plan(op, judged).await);
    }
    let is_explained = !plans.is_empty() || manifests.count(Severity::Error) > 0;
    ensure!(is_explained, "the files hold no SandboxUpdateOps: for other kinds, use `sandkeeper check`");
    Ok((manifests, plans))
}

/// One namespace as it was read, and the ops that have been planned in it since.
struct Site {
    cluster: Cluster,
    fleet: Fleet,
    stored_ops: Vec<Op>,
}

impl Site {
    async fn read(connection: &Connection, namespace: &str) -> anyhow::Result<Self> {
        let (cluster, namespace) = (connection.cluster(), Some(namespace));
        for kind in [Kind::Sandbox, Kind::Op] {
            cluster.list(kind, namespace).await.map_err(|error| connection.explain(&error, "list", kind, namespace))?;
        }
        let fleet = cluster.update(std::mem::take);
        Ok(Self { stored_ops: fleet.ops.iter().map(|op| Op::clone(op)).collect(), cluster, fleet })
    }

    async fn plan(&mut self, op: Op, judged: &Judged) -> OpPlan {
        let namespace = op.metadata.namespace.clone();
        let (mut plan, op) = admit(op, &mut self.fleet, &self.stored_ops, controller::now());
        if plan.admission != Admission::Refused {
            // Another webhook, a quota or a missing namespace may still be in the way.
            let request = Request::create(Kind::Op, &namespace, judged.stored.to_string()).dry_run();
            match self.cluster.send(request, Priority::InUse).await.map_err(|error| error.to_string()) {
                Ok(_) => {}
                Err(cause) if cause.contains("cannot create resource") => {
                    plan.notes.push("You may not create ops here, so only sandkeeper's own rules were asked.".into());
                }
                Err(cause) => plan.refuse("the API server".into(), vec![cause]),
            }
        }
        let mut has_checkpoint_crd = true;
        if op.spec.update_strategy.r#type == Some(Replacement::CheckpointRestore) {
            let listed =
                self.cluster.send(Request::list(Kind::Checkpoint, Some(&namespace), "limit=1"), Priority::InUse);
            has_checkpoint_crd = !listed.await.is_err_and(|error| error.code() == Some(404));
        }
        let mut dry_runs = DryRuns::default();
        loop {
            let dry_run = &mut |sandbox: &Sandbox, template: &Template| dry_runs.faults(sandbox, template);
            plan.forecast = forecast(&op, &self.fleet, &mut Facts { dry_run, has_checkpoint_crd });
            if !dry_runs.ask(&self.cluster, &namespace).await {
                break;
            }
        }
        if dry_runs.incomplete {
            let note = "The API server did not check every patched template, so more may fail than are named here. That \
                        check needs the right to create podtemplates, as a dry run.";
            plan.notes.push(note.into());
        }
        if plan.admission == Admission::Refused {
            self.fleet.remove(Kind::Op, &op.key(), &op.metadata.uid, Source::Watch);
        }
        plan
    }
}

/// Judges a valid op as the webhook would, and puts it into the fleet as the newest object there.
fn admit(mut op: Op, fleet: &mut Fleet, stored_ops: &[Op], now: Time) -> (OpPlan, Arc<Op>) {
    let sandboxes: Vec<_> = fleet.sandboxes.within(&op.metadata.namespace).cloned().collect();
    // Overlaps among the ops in the files are findings already.
    let verdict = admission::op_among(&op, stored_ops, Some(&sandboxes));
    let mut plan = OpPlan { warnings: verdict.warnings.iter().map(ToString::to_string).collect(), ..OpPlan::new(&op) };
    if op.spec.paused {
        plan.notes.push("spec.paused is true, so it starts nothing until that is set to false.".into());
    }

    let is_taken = fleet.ops.get(&op.key()).is_some();
    let dates =
        sandboxes.iter().map(|it| it.metadata.created()).chain(fleet.ops.iter().map(|it| it.metadata.created()));
    let uid = format!("planned-{}", fleet.ops.len());
    op.metadata.creation_timestamp = Some(dates.fold(now, Time::max).end_of_second());
    (op.metadata.uid, op.metadata.version) = (uid.as_str().into(), Version(1));
    if is_taken || op.metadata.name.is_empty() {
        op.metadata.name = format!("{} ({uid})", plan.name).into();
    }
    let op = Arc::new(op);
    fleet.apply(Item::Op(op.clone()), Source::Watch);

    let rival = fleet.selection(&op.key()).and_then(|selection| turn::rival(fleet, &op, selection));
    let rival = rival.map(|rival| format!("op {}", rival.metadata.name));
    if is_taken {
        let way_out = "Its selector, patch and hooks cannot be edited: delete it, or give this one another name.";
        plan.refuse("an op of that name".into(), vec![way_out.into()]);
    } else if !verdict.is_allowed() {
        plan.refuse(rival.unwrap_or_default(), verdict.faults.iter().map(ToString::to_string).collect());
    } else if let Some(rival) = rival {
        (plan.admission, plan.by) = (Admission::Queued, rival);
    }
    (plan, op)
}

fn forecast(op: &Op, fleet: &Fleet, facts: &mut Facts<'_>) -> Option<Forecast> {
    let settings = Settings::default();
    let world =
        World { fleet, settings: &settings, now: op.metadata.created(), leading_since: Time::default(), random: &|| 0 };
    Some(Forecast::new(op, fleet.selection(&op.key())?, world, facts))
}

impl OpPlan {
    fn new(Op { metadata, .. }: &Op) -> Self {
        let name =
            if metadata.name.is_empty() { format!("{}*", metadata.generate_name) } else { metadata.name.to_string() };
        let (by, faults, warnings, notes, forecast) = Default::default();
        let namespace = metadata.namespace.to_string();
        Self { name, namespace, admission: Admission::Admitted, by, faults, warnings, notes, forecast }
    }

    fn refuse(&mut self, by: String, faults: Vec<String>) {
        (self.admission, self.by, self.faults) = (Admission::Refused, by, faults);
    }

    fn is_sound(&self) -> bool {
        self.admission != Admission::Refused && self.forecast.iter().all(|forecast| forecast.failed.is_empty())
    }
}
