//! Which resources to change, and what became of the change.

use super::named;
use crate::api::{Container, Resources};
use crate::fleet::{Pod, PodConditionType};
use crate::kubernetes::{Quantity, StringMap};
use crate::plan::sandbox::applied::Applied;

fn amount(list: &StringMap, resource: &str) -> Option<Quantity> {
    // The API server rounds a Pod's amounts so.
    list.get(resource)?.parse().ok().as_ref().map(Quantity::rounded_to_milli)
}

/// The entries of `wanted` that `held` lacks, or has with another amount.
fn differing(wanted: &StringMap, held: &StringMap) -> StringMap {
    wanted.iter().filter(|(resource, _)| amount(wanted, resource) != amount(held, resource)).collect()
}

fn missing_from(wanted: &Resources, held: &Resources) -> Resources {
    Resources { requests: differing(&wanted.requests, &held.requests), limits: differing(&wanted.limits, &held.limits) }
}

/// The values that the template has changed, or that an earlier update never got through. All others stay as the Pod
/// has them.
pub(super) fn targets(pod: &Pod, applied: &Applied, template: &[Container]) -> Vec<Container> {
    let changes = template.iter().filter_map(|wanted| {
        let (before, on_pod) =
            (named(&applied.containers, &wanted.name)?, named(&pod.containers.regular, &wanted.name)?);
        let mut resources = missing_from(&wanted.resources, &before.resources);
        // A request that Kubernetes copied from the limit moves with it, or the Pod would change its QoS class.
        let follows = |(resource, _): &(&str, &str)| {
            !wanted.resources.requests.contains(resource)
                && amount(&on_pod.resources.requests, resource) == amount(&on_pod.resources.limits, resource)
        };
        resources.requests.merge(resources.limits.iter().filter(follows));
        if let Some(Container { resources: earlier, .. }) = named(&applied.resize, &wanted.name) {
            // Taking a refused value out of the template withdraws it.
            let Resources { requests, limits } = &wanted.resources;
            let under = |earlier: &StringMap, newer: &StringMap, own: &StringMap| {
                let stands = |(resource, _): &(&str, &str)| own.contains(resource) || limits.contains(resource);
                earlier.iter().filter(stands).chain(newer.iter()).collect()
            };
            resources = Resources {
                requests: under(&earlier.requests, &resources.requests, requests),
                limits: under(&earlier.limits, &resources.limits, limits),
            };
        }
        Some(Container { name: wanted.name.clone(), resources, ..Container::default() })
    });
    unsent(pod, &changes.collect::<Vec<_>>())
}

/// The part of `targets` that the Pod's spec does not have yet.
pub(super) fn unsent(pod: &Pod, targets: &[Container]) -> Vec<Container> {
    let rest = |target: &Container| {
        let resources = missing_from(&target.resources, &named(&pod.containers.regular, &target.name)?.resources);
        (resources != Resources::default()).then(|| Container { resources, ..target.clone() })
    };
    targets.iter().filter_map(rest).collect()
}

/// Whether the containers run with what the Pod's spec says.
pub(super) fn is_done(pod: &Pod) -> bool {
    pod.containers.regular.iter().all(|spec| {
        let actual = pod.container_status(&spec.name).and_then(|status| status.resources.clone()).unwrap_or_default();
        let Resources { requests, limits } = missing_from(&spec.resources, &actual);
        requests.keys().chain(limits.keys()).all(|resource| !matches!(resource, "cpu" | "memory"))
    })
}

pub(super) fn failure(pod: &Pod) -> Option<String> {
    // Until the kubelet has seen this resize, the conditions are about the one before.
    if (1..pod.metadata.generation).contains(&pod.status.observed_generation) {
        return None;
    }
    let said = |r#type, reason: &str, words: &str| {
        let condition = pod.condition(r#type).filter(|condition| condition.status && &*condition.reason == reason)?;
        Some(format!("pod resize {words}: {}", condition.message))
    };
    let legacy = matches!(&*pod.status.resize, "Infeasible" | "Deferred");
    said(PodConditionType::PodResizePending, "Infeasible", "is infeasible")
        .or_else(|| said(PodConditionType::PodResizePending, "Deferred", "is deferred"))
        .or_else(|| said(PodConditionType::PodResizeInProgress, "Error", "error"))
        .or_else(|| legacy.then(|| format!("pod resize is {} (status.resize)", pod.status.resize.to_lowercase())))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum QosClass {
    BestEffort,
    Burstable,
    Guaranteed,
}

/// The Pod's class now and after the resize, if they differ. Kubernetes refuses that.
pub(super) fn class_change(pod: &Pod, targets: &[Container]) -> Option<(QosClass, QosClass)> {
    let class = |targets: &[Container]| {
        let mut amounts = Vec::new();
        for container in pod.containers.regular.iter().chain(&pod.containers.init) {
            let target = named(targets, &container.name);
            let after = |list: fn(&Resources) -> &StringMap, resource| {
                let new = target.and_then(|target| amount(list(&target.resources), resource));
                new.or_else(|| amount(list(&container.resources), resource)).filter(Quantity::is_positive)
            };
            amounts
                .extend(["cpu", "memory"].map(|name| (after(|of| &of.requests, name), after(|of| &of.limits, name))));
        }
        if amounts.iter().all(|(request, limit)| request.is_none() && limit.is_none()) {
            QosClass::BestEffort
        } else if amounts.iter().all(|(request, limit)| limit.is_some() && request == limit) {
            QosClass::Guaranteed
        } else {
            QosClass::Burstable
        }
    };
    targets.first().map(|_| (class(&[]), class(targets))).filter(|(old, new)| old != new)
}
