//! The API server's verdicts on the templates that a forecast meets.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::api::{Sandbox, Template};
use crate::client::Cluster;
use crate::plan::op::claim_volumes;

/// Bounds the load that one `plan` puts on the API server.
const MOST: usize = 256;
const AT_ONCE: usize = 4;

/// A Pod spec and its claimed volumes. Claims give each Sandbox labels of its own, which would make each a question.
type Question = (String, Vec<String>);

#[derive(Default)]
pub struct DryRuns {
    open: HashMap<Question, Value>,
    answers: HashMap<Question, Vec<String>>,
    /// Whether any template went unchecked.
    pub incomplete: bool,
}

impl DryRuns {
    /// The faults that are known so far. A new template is kept for [`Self::ask`].
    pub fn faults(&mut self, sandbox: &Sandbox, template: &Template) -> Vec<String> {
        let template = template.to_value();
        let question = (template["spec"].to_string(), claim_volumes(sandbox, &template));
        if let Some(faults) = self.answers.get(&question) {
            return faults.clone();
        } else if self.open.len() + self.answers.len() < MOST {
            self.open.entry(question).or_insert(template);
        } else {
            self.incomplete |= !self.open.contains_key(&question);
        }
        Vec::new()
    }

    /// Returns whether a fault was found, so that the forecast has to be made again.
    pub async fn ask(&mut self, cluster: &Cluster, namespace: &str) -> bool {
        let asked = stream::iter(self.open.drain()).map(async |(question, template): (Question, Value)| {
            let volumes: Vec<_> = question.1.iter().map(String::as_str).collect();
            let faults = cluster.check_template(namespace, &template, &volumes).await;
            (question, faults)
        });
        let (mut answers, mut is_news) = (asked.buffer_unordered(AT_ONCE), false);
        while let Some((question, faults)) = answers.next().await {
            self.incomplete |= faults.is_none();
            let faults = faults.unwrap_or_default();
            is_news |= !faults.is_empty();
            self.answers.insert(question, faults.to_vec());
        }
        is_news
    }
}
