//! What the service answers on the network: admission over TLS, probes and metrics.

mod api;
pub mod certificates;
pub mod listener;
pub mod probes;
pub mod registration;
pub mod review;
pub mod rights;
pub mod scrape;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;

use crate::metrics::Metrics;

/// Counts and times the requests to each webhook path.
pub fn measured(reviews: Router, metrics: Arc<Metrics>) -> Router {
    registration::paths().for_each(|path| metrics.webhook().declare(path));
    reviews.layer(middleware::from_fn_with_state(metrics, measure))
}

async fn measure(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let Some(path) = registration::paths().find(|path| *path == request.uri().path()) else {
        return next.run(request).await;
    };
    let measurement = metrics.webhook().request(path);
    let response = next.run(request).await;
    measurement.answered(response.status().as_str());
    response
}
