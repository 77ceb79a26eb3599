//! The status that a kubelet would report for a Pod.
//!
//! The node keeps no memory of what it wrote. Every trouble that it makes up is signed in its message, and it takes
//! back only those, so a status that someone else set stays for as long as it agrees with the spec.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    PodCondition, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::images::Fate;
use super::pod::{Container, Pod};
use super::{READY, RESIZE};

const SIGNATURE: &str = "(simulated)";
const RESIZE_PENDING: &str = "PodResizePending";

pub fn unschedulable(pod: &Pod, now: &Time) -> PodStatus {
    let mut status = pod.status.clone();
    let why = format!("0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. {SIGNATURE}");
    set_condition(&mut status, "PodScheduled", false, Some(("Unschedulable", why)), now);
    status
}

pub fn next(pod: &Pod, fate: &mut dyn FnMut(&str) -> Fate, now: &Time) -> PodStatus {
    let old = &pod.status;
    let ended = matches!(old.phase.as_deref(), Some("Succeeded" | "Failed"));
    if ended || (pod.has_started() && old.container_statuses.is_none()) {
        return old.clone();
    }
    let mut kubelet = Kubelet { pod, fate, now, initialized: true, resize_refused: false };
    let init: Vec<_> = pod.spec.init_containers.iter().map(|container| kubelet.init_container(container)).collect();
    let main: Vec<_> = (pod.spec.containers.iter())
        .map(|container| kubelet.container(container, find(&old.container_statuses, container)))
        .collect();

    let mut status = old.clone();
    match pod.annotation(RESIZE).filter(|_| kubelet.resize_refused) {
        Some(reason) => {
            let why = format!("Node didn't have enough capacity {SIGNATURE}");
            set_condition(&mut status, RESIZE_PENDING, true, Some((reason, why)), now);
        }
        None => status
            .conditions
            .iter_mut()
            .for_each(|all| all.retain(|c| c.type_ != RESIZE_PENDING || !signed(&c.message))),
    }
    let unchanged = old.container_statuses.as_ref() == Some(&main)
        && old.init_container_statuses.as_ref().is_none_or(|old| *old == init);
    if unchanged && pod.spec.readiness_gates.is_empty() {
        return status;
    }

    let sidecars = pod.spec.init_containers.iter().zip(&init).filter(|(spec, _)| is_sidecar(spec)).map(|(_, c)| c);
    let unready: Vec<_> = sidecars.chain(&main).filter(|c| !c.ready).map(|c| c.name.as_str()).collect();
    let not_ready = (!unready.is_empty()).then(|| {
        ("ContainersNotReady", format!("containers with unready status: [{}] {SIGNATURE}", unready.join(" ")))
    });
    let gate_open = |kind: &str| condition(old, kind).is_some_and(|c| c.status == "True");
    let gated = (pod.spec.readiness_gates.iter().find(|gate| !gate_open(&gate.condition_type)))
        .map(|gate| ("ReadinessGatesNotReady", format!("readiness gate {:?} is not True", gate.condition_type)));
    let incomplete = (!kubelet.initialized).then(|| ("ContainersNotInitialized", SIGNATURE.to_owned()));
    for (kind, trouble) in [
        ("PodScheduled", None),
        ("Initialized", incomplete),
        ("ContainersReady", not_ready.clone()),
        ("Ready", not_ready.or(gated)),
    ] {
        set_condition(&mut status, kind, trouble.is_none(), trouble, now);
    }
    let all_created = main.iter().all(|c| !c.image_id.is_empty());
    status.phase = Some(if all_created { "Running" } else { "Pending" }.to_owned());
    status.start_time.get_or_insert_with(|| now.clone());
    status.init_container_statuses = (!init.is_empty()).then_some(init);
    status.container_statuses = Some(main);
    status
}

struct Kubelet<'a> {
    pod: &'a Pod,
    fate: &'a mut dyn FnMut(&str) -> Fate,
    now: &'a Time,
    /// Whether every init container so far has let the next one start.
    initialized: bool,
    resize_refused: bool,
}

impl Kubelet<'_> {
    fn init_container(&mut self, spec: &Container) -> ContainerStatus {
        let old = find(&self.pod.status.init_container_statuses, spec);
        if let Some(done) = old.filter(|old| !is_sidecar(spec) && state(old).terminated.is_some()) {
            return done.clone();
        }
        let mut status = self.container(spec, old);
        let running = state(&status).running.is_some();
        if running && !is_sidecar(spec) {
            (status.state, status.ready, status.started) = (Some(self.exited(0, "Completed")), true, Some(false));
        }
        self.initialized &= running || self.pod.status.phase.as_deref() == Some("Running");
        status
    }

    fn container(&mut self, spec: &Container, old: Option<&ContainerStatus>) -> ContainerStatus {
        let mut status = old.cloned().unwrap_or_else(|| ContainerStatus {
            name: spec.name.clone(),
            image: spec.image.clone(),
            last_state: Some(ContainerState::default()),
            ..ContainerStatus::default()
        });
        if !self.initialized {
            wait(&mut status, "PodInitializing", SIGNATURE.to_owned());
            return status;
        }
        let fate = (self.fate)(&spec.image);
        let ready = fate != Fate::NeverReady && self.pod.annotation(READY) != Some("false");
        // A real runtime reports the image with its registry.
        let same_image =
            status.image.strip_suffix(&spec.image).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let ours_to_retry =
            state(&status).waiting.is_some_and(|waiting| signed(&waiting.message) || fate == Fate::Runs);
        if old.is_none() || !same_image || ours_to_retry {
            self.start(spec, &mut status, fate, ready);
        } else if state(&status).running.is_some() {
            let held_back = condition(&self.pod.status, "ContainersReady").is_some_and(|c| signed(&c.message));
            status.ready = ready && (status.ready || held_back);
            self.resize(spec, &mut status);
        }
        status
    }

    fn start(&self, spec: &Container, status: &mut ContainerStatus, fate: Fate, ready: bool) {
        let before = state(status);
        if before.running.is_some() {
            status.last_state = Some(self.exited(137, "Error"));
        }
        if fate == Fate::PullFails {
            // As on a real node, image and imageID stay those of the last container that ran.
            return wait(status, "ImagePullBackOff", format!("Back-off pulling image {:?} {SIGNATURE}", spec.image));
        }
        let crashing = before.waiting.is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"));
        if fate == Fate::Crashes && crashing && status.image == spec.image {
            return;
        }
        status.restart_count += i32::from(!status.image_id.is_empty());
        status.image = spec.image.clone();
        status.image_id = format!("{}@sha256:{}", spec.image, digest(&spec.image));
        let id = digest((&self.pod.metadata.uid, &spec.name, status.restart_count));
        status.container_id = Some(format!("simulated://{id}"));
        status.resources = Some(spec.resources.clone());
        if fate == Fate::Crashes {
            status.last_state = Some(self.exited(1, "Error"));
            return wait(status, "CrashLoopBackOff", format!("back-off restarting failed container {SIGNATURE}"));
        }
        let running = Some(ContainerStateRunning { started_at: Some(self.now.clone()) });
        status.state = Some(ContainerState { running, ..ContainerState::default() });
        (status.ready, status.started) = (ready, Some(true));
    }

    fn resize(&mut self, spec: &Container, status: &mut ContainerStatus) {
        // The API server writes both sides in canonical form, so equal amounts are equal text.
        if status.resources.as_ref().is_none_or(|actual| *actual == spec.resources) {
            return;
        }
        if self.pod.annotation(RESIZE).is_some() {
            self.resize_refused = true;
        } else if condition(&self.pod.status, RESIZE_PENDING).is_none_or(|c| signed(&c.message)) {
            status.resources = Some(spec.resources.clone());
        }
    }

    fn exited(&self, exit_code: i32, reason: &str) -> ContainerState {
        let (reason, finished_at) = (Some(reason.to_owned()), Some(self.now.clone()));
        let terminated = Some(ContainerStateTerminated { exit_code, reason, finished_at, ..Default::default() });
        ContainerState { terminated, ..ContainerState::default() }
    }
}

fn wait(status: &mut ContainerStatus, reason: &str, message: String) {
    let waiting = Some(ContainerStateWaiting { reason: Some(reason.to_owned()), message: Some(message) });
    status.state = Some(ContainerState { waiting, ..ContainerState::default() });
    (status.ready, status.started) = (false, Some(false));
}

fn set_condition(status: &mut PodStatus, kind: &str, holds: bool, why: Option<(&str, String)>, now: &Time) {
    let value = if holds { "True" } else { "False" };
    let since =
        condition(status, kind).filter(|old| old.status == value).and_then(|old| old.last_transition_time.clone());
    let (reason, message) = why.map(|(reason, message)| (reason.to_owned(), message)).unzip();
    let new = PodCondition {
        type_: kind.to_owned(),
        status: value.to_owned(),
        reason,
        message,
        last_transition_time: since.or_else(|| Some(now.clone())),
        ..PodCondition::default()
    };
    let all = status.conditions.get_or_insert_default();
    match all.iter_mut().find(|old| old.type_ == kind) {
        Some(old) => *old = new,
        None => all.push(new),
    }
}

fn condition<'a>(status: &'a PodStatus, kind: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn find<'a>(statuses: &'a Option<Vec<ContainerStatus>>, spec: &Container) -> Option<&'a ContainerStatus> {
    statuses.iter().flatten().find(|status| status.name == spec.name)
}

fn state(status: &ContainerStatus) -> ContainerState {
    status.state.clone().unwrap_or_default()
}

fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn signed(message: &Option<String>) -> bool {
    message.as_ref().is_some_and(|message| message.ends_with(SIGNATURE))
}

/// 64 hex digits that depend on nothing but `of`.
fn digest(of: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    (0..4)
        .map(|_| {
            of.hash(&mut hasher);
            format!("{:016x}", hasher.finish())
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod() -> Pod {
        let spec = json!({"containers": [{"name": "main", "image": "a", "resources": {"limits": {"cpu": "1"}}}]});
        serde_json::from_value(json!({"spec": spec, "status": {"phase": "Pending"}})).unwrap()
    }

    /// One pass, after which a later one must find nothing to write.
    fn settle(pod: &mut Pod) -> Value {
        let mut fate = |image: &str| match image {
            "missing" => Fate::PullFails,
            "broken" => Fate::Crashes,
            "healed" => Fate::Runs,
            _ => Fate::Unspecified,
        };
        let at = |second| Time(jiff::Timestamp::from_second(second).unwrap());
        pod.status = next(pod, &mut fate, &at(1));
        assert_eq!(next(pod, &mut fate, &at(2)), pod.status);
        json!(pod.status)
    }

    fn is_ready(pod: &Pod) -> bool {
        condition(&pod.status, "Ready").is_some_and(|ready| ready.status == "True")
    }

    #[test]
    fn an_image_that_cannot_be_pulled_keeps_the_old_image_id_until_a_good_one_comes() {
        let mut pod = pod();
        let mut with_image = |image: &str| {
            pod.spec.containers[0].image = image.to_owned();
            let status = settle(&mut pod)["containerStatuses"][0].take();
            (status["imageID"].clone(), status["restartCount"].as_i64().unwrap(), is_ready(&pod))
        };
        let (first, ..) = with_image("a");
        assert_eq!(with_image("missing"), (first.clone(), 0, false));
        assert_eq!(with_image("a"), (first.clone(), 1, true));
        assert!(matches!(with_image("broken"), (_, 2, false)));
        assert!(matches!(with_image("b"), (id, 3, true) if id != first));
    }

    #[test]
    fn containers_wait_for_a_failing_init_container() {
        let mut pod = pod();
        pod.spec.init_containers.push(Container { name: "init".into(), image: "missing".into(), ..Default::default() });
        let status = settle(&mut pod);
        assert_eq!(status["phase"], "Pending");
        assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "PodInitializing");
        pod.spec.init_containers[0].image = "a".into();
        assert_eq!(settle(&mut pod)["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
        assert!(is_ready(&pod));
    }

    #[test]
    fn refusals_last_as_long_as_their_annotations() {
        let mut pod = pod();
        settle(&mut pod);
        pod.spec.containers[0].resources = serde_json::from_value(json!({"limits": {"cpu": "2"}})).unwrap();
        pod.metadata.annotations = [(RESIZE.into(), "Infeasible".into()), (READY.into(), "false".into())].into();
        assert_eq!(settle(&mut pod)["containerStatuses"][0]["resources"]["limits"]["cpu"], "1");
        assert_eq!(condition(&pod.status, RESIZE_PENDING).unwrap().reason.as_deref(), Some("Infeasible"));
        assert!(!is_ready(&pod));

        pod.metadata.annotations.clear();
        assert_eq!(settle(&mut pod)["containerStatuses"][0]["resources"]["limits"]["cpu"], "2");
        assert!(is_ready(&pod) && condition(&pod.status, RESIZE_PENDING).is_none());
    }

    #[test]
    fn a_status_from_elsewhere_stays_until_its_image_is_healed() {
        let foreign = |image: &str, state: Value| {
            let mut pod = pod();
            pod.spec.containers[0].image = image.to_owned();
            let container = json!({"name": "main", "image": image, "state": state});
            pod.status = serde_json::from_value(json!({"phase": "Running", "containerStatuses": [container]})).unwrap();
            json!(pod.status) == settle(&mut pod)
        };
        let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
        assert!(foreign("a", json!({"running": {}})));
        assert!(foreign("a", json!({"terminated": {"exitCode": 1}})));
        assert!(foreign("a", waiting.clone()));
        assert!(!foreign("healed", waiting));
    }
}
