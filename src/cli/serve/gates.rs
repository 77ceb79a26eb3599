//! `--feature-gates`, with the names and defaults of OpenKruise's controller.

use std::collections::BTreeMap;

use super::values::{List, boolean};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Sandbox,
    SandboxSet,
    SandboxClaim,
    SandboxInPlaceResourceResize,
    SandboxUpgradeResumeFromFailedStep,
    SandboxCreatePodRateLimitGate,
    SandboxMultiClusterNaming,
    CachePodLabelSelector,
    SandboxPauseCheckpoint,
    SandboxCreatePodInjectConfigGate,
    SecurityIdentityProvider,
    Commit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Works,
    NoEffect,
    /// Turning it on is an error.
    Missing,
}

/// Each gate, its default, and what it does here.
pub const GATES: [(Gate, bool, Support); 12] = [
    (Gate::Sandbox, true, Support::Works),
    (Gate::SandboxSet, true, Support::Works),
    (Gate::SandboxClaim, true, Support::Works),
    (Gate::SandboxInPlaceResourceResize, true, Support::Works),
    (Gate::SandboxUpgradeResumeFromFailedStep, true, Support::NoEffect),
    (Gate::SandboxCreatePodRateLimitGate, false, Support::Works),
    (Gate::SandboxMultiClusterNaming, false, Support::Works),
    (Gate::CachePodLabelSelector, true, Support::Works),
    (Gate::SandboxPauseCheckpoint, false, Support::NoEffect),
    (Gate::SandboxCreatePodInjectConfigGate, false, Support::NoEffect),
    (Gate::SecurityIdentityProvider, false, Support::Missing),
    (Gate::Commit, false, Support::Missing),
];

/// What the operator set. The flag may be given more than once, and the later setting wins.
#[derive(Clone, Debug, Default)]
pub struct Gates {
    named: BTreeMap<Gate, bool>,
    all_alpha: Option<bool>,
}

impl Gates {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        for setting in List::of(text).0 {
            let malformed = || format!("{setting:?} must be NAME=true or NAME=false, such as SandboxClaim=false");
            let (name, value) = setting.split_once('=').ok_or_else(malformed)?;
            let on = boolean(value.trim()).map_err(|_| malformed())?;
            match (name.trim(), GATES.iter().find(|(gate, ..)| format!("{gate:?}") == name.trim())) {
                (_, Some(&(gate, ..))) => drop(gates.named.insert(gate, on)),
                ("AllAlpha", _) => gates.all_alpha = Some(on),
                // Every gate is alpha.
                ("AllBeta", _) => {}
                (name, _) => {
                    return Err(format!("no gate is named {name:?}; there are {:?}", GATES.map(|(gate, ..)| gate)));
                }
            }
        }
        Ok(gates)
    }

    pub fn merge(all: &[Self]) -> anyhow::Result<Self> {
        let named = all.iter().flat_map(|gates| gates.named.clone()).collect();
        let gates = Self { named, all_alpha: all.iter().rev().find_map(|gates| gates.all_alpha) };
        match GATES.iter().find(|(gate, _, support)| *support == Support::Missing && gates.is_on(*gate)) {
            Some((gate, ..)) => anyhow::bail!("--feature-gates: sandkeeper does not have {gate:?}; set {gate:?}=false"),
            None => Ok(gates),
        }
    }

    pub fn is_on(&self, gate: Gate) -> bool {
        let default = || GATES.iter().any(|&(known, on, _)| known == gate && on);
        self.named.get(&gate).copied().or(self.all_alpha).unwrap_or_else(default)
    }

    pub fn set_without_effect(&self) -> impl Iterator<Item = Gate> {
        let inert =
            GATES.iter().filter(|(gate, _, support)| *support == Support::NoEffect && self.named.contains_key(gate));
        inert.map(|(gate, ..)| *gate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gates(flags: &[&str]) -> anyhow::Result<Gates> {
        Gates::merge(&flags.iter().map(|text| Gates::parse(text).unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn a_named_gate_beats_all_alpha_which_beats_the_default() {
        let set = gates(&["Sandbox=false, AllAlpha=false", "Sandbox=true,AllBeta=true"]).unwrap();
        assert!(set.is_on(Gate::Sandbox) && !set.is_on(Gate::SandboxSet));
        assert!(gates(&[]).unwrap().is_on(Gate::SandboxSet));
    }

    #[test]
    fn turning_on_what_we_lack_is_an_error_however_it_is_spelled() {
        let error = gates(&["Commit=true"]).unwrap_err();
        assert_eq!(error.to_string(), "--feature-gates: sandkeeper does not have Commit; set Commit=false");
        assert!(gates(&["AllAlpha=true"]).is_err());
        assert!(gates(&["AllAlpha=true,Commit=false,SecurityIdentityProvider=false"]).is_ok());
    }
}
