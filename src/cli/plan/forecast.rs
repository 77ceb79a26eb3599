//! What an op would do to the Sandboxes as they are now, from the survey that the op itself acts on.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;
use serde_json::Value;

use super::diff::{Difference, diff};
use crate::api::keys::annotation;
use crate::api::upgrade::Stage;
use crate::api::{Op, Replacement, Sandbox, SandboxPhase, Template, volume_claim_names, volume_claims};
use crate::fleet::Selection;
use crate::plan::World;
use crate::plan::op::survey::{Entry, Hold, Rules, Standing, Survey};
use crate::plan::op::{Changes, checked};

/// The kinds of volume that are made anew with each Pod.
const TRANSIENT: [&str; 9] =
    ["emptyDir", "ephemeral", "csi", "configMap", "secret", "downwardAPI", "projected", "image", "gitRepo"];

/// Every Sandbox that the selector matches is in one of the first four lists.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub replaced: Vec<Change>,
    pub failed: Vec<Group>,
    /// Those whose turn never comes, because failures fill `maxUnavailable` before it.
    pub not_reached: Vec<String>,
    pub skipped: Vec<Group>,
    /// Those that the op would have to come back to.
    pub held: Vec<Group>,
    /// Paused, and woken for the upgrade.
    pub woken: Vec<String>,
    /// Those whose Pod would go with nothing to save or keep its files.
    pub unprotected: Vec<String>,
    pub max_unavailable: usize,
    pub waves: usize,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub sandboxes: Vec<String>,
    pub diff: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub sandboxes: Vec<String>,
    pub reason: String,
}

/// What only the API server can tell.
pub struct Facts<'a> {
    /// The faults of a template in that Sandbox.
    pub dry_run: &'a mut dyn FnMut(&Sandbox, &Template) -> Vec<String>,
    pub has_checkpoint_crd: bool,
}

impl Forecast {
    /// `op` is in the fleet, and younger than all else there.
    pub fn new(op: &Op, selection: &Selection, world: World<'_>, facts: &mut Facts<'_>) -> Self {
        let rules = Rules::new(op, world, op.metadata.created(), None);
        let survey = Survey::new(&rules, selection, &mut Changes::default());
        let mut forecast = Self { max_unavailable: survey.limit(op), ..Self::default() };
        let (mut replaced, mut failed) = (Vec::new(), Vec::new());
        let mut room_in_wave = 0;
        // The op takes those that are ready by name, and the others as they come free.
        let (ready, held): (Vec<_>, Vec<_>) = survey
            .entries
            .iter()
            .filter(|it| it.standing.is_candidate())
            .partition(|it| it.standing == Standing::Ready);
        for Entry { sandbox, .. } in ready.iter().chain(&held) {
            let name = sandbox.metadata.name.to_string();
            // A failed Sandbox keeps its slot.
            let slots = forecast.max_unavailable - failed.len();
            if slots == 0 {
                forecast.not_reached.push(name);
                continue;
            }
            match change(op, sandbox, facts) {
                Ok(differences) => {
                    if room_in_wave == 0 {
                        (forecast.waves, room_in_wave) = (forecast.waves + 1, slots);
                    }
                    let asleep = sandbox.is_in(SandboxPhase::Paused);
                    forecast.woken.extend(asleep.then(|| name.clone()));
                    forecast.unprotected.extend((!asleep && !keeps_data(op, sandbox)).then(|| name.clone()));
                    replaced.push((differences, name));
                }
                Err(cause) => failed.push((cause, name)),
            }
            room_in_wave = room_in_wave.saturating_sub(1);
        }
        forecast.replaced = grouped(replaced).map(|(diff, sandboxes)| Change { sandboxes, diff }).collect();
        forecast.failed = groups(failed);
        forecast.skipped = groups(skipped(&survey, selection, world));
        forecast.held = groups(held.iter().filter_map(|entry| match &entry.standing {
            Standing::Held(hold) => {
                Some((why_held(hold, entry.sandbox, world), entry.sandbox.metadata.name.to_string()))
            }
            _ => None,
        }));
        forecast
    }
}

/// Completes "held because ...".
pub fn why_held(hold: &Hold, sandbox: &Sandbox, world: World<'_>) -> String {
    match hold {
        Hold::ByOp(uid) => match world.fleet.op_by_uid(&sandbox.metadata.namespace, uid) {
            Some(other) => format!("op {} has it", other.metadata.name),
            None => "its lock is about to be cleared".to_owned(),
        },
        Hold::RunsHook => "it runs a hook".to_owned(),
        Hold::Changing => "it is pausing, resuming or being changed".to_owned(),
    }
}

fn change(op: &Op, sandbox: &Sandbox, facts: &mut Facts<'_>) -> Result<Vec<Difference>, String> {
    let Some(old) = &sandbox.spec.template else { return Ok(Vec::new()) };
    let new = checked(op, sandbox, old, |template| Some((facts.dry_run)(sandbox, template)));
    let new = new.transpose().map_err(|cause| format!("the patched template is invalid: {cause}"))?;
    if op.spec.update_strategy.r#type == Some(Replacement::CheckpointRestore) && !facts.has_checkpoint_crd {
        return Err("the Checkpoint CRD is not installed: install it, or use Recreate".to_owned());
    }
    Ok(diff(&old.to_value(), &new.as_ref().unwrap_or(old).to_value()))
}

fn skipped(survey: &Survey<'_>, selection: &Selection, world: World<'_>) -> Vec<(String, String)> {
    let surveyed = survey.entries.iter().filter(|entry| selection.selects(entry.sandbox));
    let passed_over = surveyed.filter_map(|Entry { sandbox, standing, .. }| match standing {
        Standing::Skipped(skip) => Some((skip.explanation().to_owned(), sandbox.metadata.name.to_string())),
        _ => None,
    });
    let stock = world.fleet.sandboxes.within(&selection.op.namespace).filter_map(|sandbox| {
        let pool =
            sandbox.pool().filter(|_| selection.selector.iter().any(|by| by.matches(&sandbox.metadata.labels)))?;
        Some((format!("it is unclaimed stock of pool {}: edit the pool", pool.name), sandbox.metadata.name.to_string()))
    });
    passed_over.chain(stock).collect()
}

fn keeps_data(op: &Op, sandbox: &Sandbox) -> bool {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let saves = op.spec.lifecycle.as_ref().is_some_and(|hooks| hooks.hook(Stage::PreUpgrade).is_some())
        || op.spec.update_strategy.r#type == Some(Replacement::CheckpointRestore);
    if saves || sandbox.metadata.annotations.non_empty(annotation::CSI_VOLUME_CONFIG).is_some() {
        return true;
    }
    let template = sandbox.spec.template.as_ref().map(Template::to_value).unwrap_or_default();
    let claims = volume_claims(sandbox.spec.volume_claim_templates.as_ref()).unwrap_or_default();
    let lasts = |volume: &&Value| {
        let mut fields = volume.as_object().into_iter().flatten();
        fields.any(|(field, source)| source.is_object() && source["readOnly"] != true && !TRANSIENT.contains(&&**field))
    };
    let mut lasting = volume_claim_names(&claims);
    lasting.extend(items(&template["spec"]["volumes"]).filter(lasts).filter_map(|volume| volume["name"].as_str()));
    let containers = items(&template["spec"]["containers"]);
    let mut mounts = containers.flat_map(|it| items(&it["volumeMounts"]).chain(items(&it["volumeDevices"])));
    mounts.any(|mount| mount["readOnly"] != true && lasting.iter().any(|name| mount["name"] == *name))
}

fn groups(named: impl IntoIterator<Item = (String, String)>) -> Vec<Group> {
    grouped(named).map(|(reason, sandboxes)| Group { sandboxes, reason }).collect()
}

/// The largest group first.
fn grouped<K: Eq + Hash>(named: impl IntoIterator<Item = (K, String)>) -> impl Iterator<Item = (K, Vec<String>)> {
    let mut groups = HashMap::<K, Vec<String>>::new();
    named.into_iter().for_each(|(key, name)| groups.entry(key).or_default().push(name));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by(|(_, a), (_, b)| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    groups.into_iter()
}
