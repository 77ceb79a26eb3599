//! The faults in a Pod template that people meet most.
//!
//! Only the API server knows all of Kubernetes' rules. These work without one, on templates with or without
//! defaults, and must never refuse a valid Pod.

mod container;
mod node;

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::Value;

use self::node::Node;
use super::fields::Record;
use super::{FieldError, Root, names, shape};

const MAX_ID: i64 = i32::MAX as i64;

/// `claim_volumes` are the volumes that the Pod gets from volume claim templates. Paths start at the template and,
/// as in Kubernetes, have no `metadata` before `labels` and `annotations`.
pub fn check_pod_template(template: &Value, claim_volumes: &[&str]) -> Vec<FieldError> {
    let faults = RefCell::new(shape(Root::PodTemplate, template).errors);
    let root = Node::root(template, &faults);
    let metadata = root.at("metadata");
    let labels = names::check_labels(metadata.at("labels").text_entries());
    root.report(labels.into_iter().map(|fault| fault.under("labels")));
    let annotations = names::check_annotations(metadata.at("annotations").text_entries());
    root.report(annotations.into_iter().map(|fault| fault.under("annotations")));

    let spec = root.at("spec");
    let volumes = check_volumes(&spec, claim_volumes);
    let mut container_names = HashSet::new();
    spec.at("containers").required();
    for container in spec.items("containers").chain(spec.items("initContainers")) {
        container.at("name").required().follows(names::check_dns_label).unique(&mut container_names);
        container::check(&container, &volumes);
    }
    if !spec.at("ephemeralContainers").is_unset() {
        spec.at("ephemeralContainers").forbidden("ephemeral containers not allowed in pod template");
    }
    check_settings(&spec);
    spec.items("tolerations").for_each(|toleration| check_toleration(&toleration));
    faults.take()
}

/// Returns the names that a mount may use.
fn check_volumes<'a>(spec: &Node<'a>, claim_volumes: &[&'a str]) -> HashSet<&'a str> {
    let mut known: HashSet<_> = claim_volumes.iter().copied().collect();
    let sources = Record::named("Volume").fields().iter().map(|field| field.name).filter(|name| *name != "name");
    for volume in spec.items("volumes") {
        volume.at("name").required().follows(names::check_dns_label).unique(&mut known);
        for extra in sources.clone().filter_map(|source| volume.object(source)).skip(1) {
            extra.forbidden("may not specify more than 1 volume type");
        }
        for (source, field) in [
            ("hostPath", "path"),
            ("secret", "secretName"),
            ("configMap", "name"),
            ("persistentVolumeClaim", "claimName"),
            ("nfs", "server"),
            ("nfs", "path"),
            ("csi", "driver"),
            ("ephemeral", "volumeClaimTemplate"),
        ] {
            if let Some(source) = volume.object(source) {
                source.at(field).required();
            }
        }
    }
    known
}

fn check_settings(spec: &Node<'_>) {
    spec.at("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    spec.at("dnsPolicy").one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if spec.value["dnsPolicy"] == "None" {
        spec.at("dnsConfig").at("nameservers").required();
    }
    spec.at("activeDeadlineSeconds").within(1..=MAX_ID);
    let node_selector = spec.at("nodeSelector");
    node_selector.report(names::check_labels(node_selector.text_entries()));
    for field in ["serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"] {
        spec.at(field).follows(names::check_dns_subdomain);
    }
    for field in ["hostname", "subdomain"] {
        spec.at(field).follows(names::check_dns_label);
    }
    if let Some(security) = spec.object("securityContext") {
        for field in ["runAsUser", "runAsGroup", "fsGroup"] {
            security.at(field).within(0..=MAX_ID);
        }
    }
}

fn check_toleration(toleration: &Node<'_>) {
    let operator = toleration.at("operator");
    toleration.at("key").follows(names::check_label_key);
    toleration.at("effect").one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    operator.one_of(&["Equal", "Exists", "Lt", "Gt"]);
    if operator.text() != Some("Exists") && toleration.at("key").is_unset() {
        operator.report([FieldError::required("", "operator must be Exists when `key` is empty")]);
    }
    if operator.text() == Some("Exists") && !toleration.at("value").is_unset() {
        toleration.at("value").invalid("value must be empty when `operator` is 'Exists'");
    }
}
