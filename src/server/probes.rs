//! `/healthz` and `/readyz`. Each answer lists its checks, so `curl` shows what a replica waits for.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;

/// Says what is wrong, if anything.
type Check = Box<dyn Fn() -> Option<String> + Send + Sync>;

#[derive(Default)]
pub struct Checks(Vec<(&'static str, Check)>);

impl Checks {
    pub fn add(&mut self, name: &'static str, fault: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.0.push((name, Box::new(fault)));
    }

    fn answer(&self) -> (StatusCode, String) {
        let (mut status, mut text) = (StatusCode::OK, String::new());
        for (name, fault) in &self.0 {
            text += &match fault() {
                None => format!("[+]{name} ok\n"),
                Some(fault) => {
                    status = StatusCode::SERVICE_UNAVAILABLE;
                    format!("[-]{name}: {fault}\n")
                }
            };
        }
        text += if status.is_success() { "ok\n" } else { "failed\n" };
        (status, text)
    }
}

pub fn routes(live: Checks, ready: Checks) -> Router {
    let probe = |checks: Arc<Checks>| get(move || async move { checks.answer() });
    Router::new().route("/healthz", probe(live.into())).route("/readyz", probe(ready.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failing_check_fails_the_probe_and_says_why() {
        let mut checks = Checks::default();
        checks.add("webhooks", || None);
        assert_eq!(checks.answer(), (StatusCode::OK, "[+]webhooks ok\nok\n".into()));

        checks.add("caches", || Some("still listing".into()));
        let text = "[+]webhooks ok\n[-]caches: still listing\nfailed\n";
        assert_eq!(checks.answer(), (StatusCode::SERVICE_UNAVAILABLE, text.into()));
    }
}
