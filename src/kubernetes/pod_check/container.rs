//! The faults in one container.

use std::collections::HashSet;

use super::MAX_ID;
use super::node::Node;
use crate::kubernetes::shape::MAX_SUGGESTIONS;
use crate::kubernetes::{FieldError, Problem, Quantity, closest, names, quoted};

const PORTS: std::ops::RangeInclusive<i64> = 1..=65535;
const PROBE_NUMBERS: [&str; 6] = [
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
    "terminationGracePeriodSeconds",
];

pub fn check(container: &Node<'_>, volumes: &HashSet<&str>) {
    container.at("image").required().follows(|image| {
        if image.trim() == image { Ok(()) } else { Err("must not have leading or trailing whitespace") }
    });
    container.at("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.at("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    container.at("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    check_ports(container);
    check_env(container);
    check_mounts(container, volumes);
    check_resources(&container.at("resources"));
    check_handlers(container);
    if let Some(security) = container.object("securityContext") {
        security.at("runAsUser").within(0..=MAX_ID);
        security.at("runAsGroup").within(0..=MAX_ID);
        if security.value["privileged"] == true && security.value["allowPrivilegeEscalation"] == false {
            security
                .at("privileged")
                .invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }
    }
}

fn check_ports(container: &Node<'_>) {
    let mut seen = HashSet::new();
    for port in container.items("ports") {
        port.at("name").follows(names::check_port_name).unique(&mut seen);
        port.at("containerPort").required().within(PORTS);
        if port.at("hostPort").number() != Some(0) {
            port.at("hostPort").within(PORTS);
        }
        port.at("protocol").one_of(&["SCTP", "TCP", "UDP"]);
    }
}

fn check_env(container: &Node<'_>) {
    for variable in container.items("env") {
        variable.at("name").required().follows(|name| {
            let is_valid = name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=');
            if is_valid { Ok(()) } else { Err("must consist only of printable ASCII characters other than '='") }
        });
        let Some(from) = variable.object("valueFrom") else { continue };
        if !variable.at("value").is_unset() {
            from.forbidden("may not be specified when `value` is not empty");
        }
        let sources = ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
        from.exactly_one_of(&sources, &[], "source");
        for reference in ["configMapKeyRef", "secretKeyRef"].into_iter().filter_map(|field| from.object(field)) {
            reference.at("name").required().follows(names::check_dns_subdomain);
            reference.at("key").required();
        }
    }
    for from in container.items("envFrom") {
        from.exactly_one_of(&["configMapRef", "secretRef"], &["prefix"], "source");
    }
}

fn check_mounts(container: &Node<'_>, volumes: &HashSet<&str>) {
    let mut paths = HashSet::new();
    for mount in container.items("volumeMounts") {
        if let Some(name) = mount.at("name").required().text().filter(|name| !volumes.contains(name)) {
            let is_cheap = volumes.len().max(mount.faults_so_far()) < MAX_SUGGESTIONS;
            let hint = is_cheap.then(|| closest(name, volumes.iter().copied())).flatten();
            let hint = hint.map(|known| format!("; did you mean {}?", quoted(known)));
            let detail = format_args!("{}: no volume has this name{}", quoted(name), hint.unwrap_or_default());
            mount.report([FieldError::new("name", Problem::NotFound, detail)]);
        }
        mount.at("mountPath").required().unique(&mut paths);
        mount.at("subPath").follows(|path| {
            let escapes = path.starts_with('/') || path.split('/').any(|part| part == "..");
            if escapes { Err("must be a relative path without '..'") } else { Ok(()) }
        });
    }
}

fn check_resources(resources: &Node<'_>) {
    let (limits, requests) = (resources.at("limits"), resources.at("requests"));
    // Kubernetes rounds before it compares.
    let amount = |value| Quantity::from_json(value).ok().map(|quantity| quantity.rounded_to_milli());
    for (name, entry) in limits.entries().chain(requests.entries()) {
        let is_standard = matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
        if !is_standard && !name.contains('/') {
            let rule = "must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name with a domain";
            entry.report([FieldError::invalid("", name, rule)]);
        }
        if amount(entry.value).is_some_and(|quantity| quantity.is_negative()) {
            entry.invalid("must be greater than or equal to 0");
        }
    }
    for (name, entry) in requests.entries() {
        if let Some((request, limit)) = amount(entry.value).zip(amount(&limits.value[name]))
            && request > limit
        {
            let rule = format_args!("must be less than or equal to {} limit of {limit}", name.escape_debug());
            requests.report([FieldError::invalid("", request.to_string(), rule)]);
        }
    }
}

fn check_handlers(container: &Node<'_>) {
    for kind in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.object(kind) else { continue };
        probe.exactly_one_of(&["exec", "httpGet", "tcpSocket", "grpc"], &PROBE_NUMBERS, "handler type");
        check_action(&probe);
        for number in PROBE_NUMBERS.map(|field| probe.at(field)) {
            if number.number().is_some_and(i64::is_negative) {
                number.invalid("must be greater than or equal to 0");
            }
        }
        if kind != "readinessProbe" && probe.at("successThreshold").number().is_some_and(|count| count > 1) {
            probe.at("successThreshold").invalid("must be 1");
        }
    }
    let lifecycle = container.at("lifecycle");
    for hook in ["postStart", "preStop"].into_iter().filter_map(|field| lifecycle.object(field)) {
        hook.exactly_one_of(&["exec", "httpGet", "tcpSocket", "sleep"], &[], "handler type");
        check_action(&hook);
    }
}

fn check_action(handler: &Node<'_>) {
    if let Some(exec) = handler.object("exec") {
        exec.at("command").required();
    }
    for action in ["httpGet", "tcpSocket", "grpc"].into_iter().filter_map(|field| handler.object(field)) {
        action.at("port").required().follows(names::check_port_name).within(PORTS);
    }
    handler.at("httpGet").at("scheme").one_of(&["HTTP", "HTTPS"]);
}
