//! What many objects have in common, kept once.

use std::sync::Arc;

use super::{Pod, PodContainers};
use crate::api::{Meta, Resources, Sandbox, Shared, Template, TemplatePool};

#[derive(Clone, Debug, Default)]
pub(super) struct Commons {
    templates: TemplatePool,
    containers: Shared<PodContainers>,
    resources: Shared<Resources>,
    words: Shared<str>,
}

impl Commons {
    pub fn template(&mut self, template: &mut Option<Template>) {
        template.iter_mut().for_each(|template| self.templates.share(template));
    }

    pub fn sandbox(&mut self, sandbox: &mut Sandbox) {
        self.meta(&mut sandbox.metadata);
        self.template(&mut sandbox.spec.template);
        self.words([&mut sandbox.status.node_name, &mut sandbox.status.pod_info.node_name]);
    }

    pub fn pod(&mut self, pod: &mut Pod) {
        self.meta(&mut pod.metadata);
        self.containers.share(&mut pod.containers);
        self.words([&mut pod.node_name]);
        for status in pod.status.container_statuses.iter_mut().chain(&mut pod.status.init_container_statuses) {
            self.words([&mut status.name, &mut status.image, &mut status.image_id]);
            status.resources.iter_mut().for_each(|resources| self.resources.share(resources));
        }
    }

    fn meta(&mut self, meta: &mut Meta) {
        self.words([&mut meta.namespace, &mut meta.generate_name]);
        meta.owner_references.iter_mut().for_each(|owner| self.words([&mut owner.api_version, &mut owner.kind]));
    }

    fn words<const N: usize>(&mut self, words: [&mut Arc<str>; N]) {
        words.into_iter().filter(|word| !word.is_empty()).for_each(|word| self.words.share(word));
    }
}
