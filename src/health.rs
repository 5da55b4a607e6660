//! `/healthz`, `/readyz` and `/metrics`. They need no token, and show no incident's content.

use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::Serialize;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{app::App, store};

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Health {
    pub app: App,
    /// A manager takes alerts without the queue, so it must stay in service while Redis is down.
    pub needs_queue: bool,
    pub shutdown: CancellationToken,
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    /// Whether the database takes writes.
    database: bool,
    /// Why it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(required = false)]
    problem: Option<&'static str>,
    queue: bool,
    shutting_down: bool,
}

pub fn routes(health: Health) -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics)).with_state(health)
}

/// The process is alive.
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// In words of our own, since the database's may name its address.
async fn database_problem(app: &App) -> Option<&'static str> {
    match timeout(PATIENCE, app.store.check_writable()).await {
        Ok(Ok(())) => None,
        Ok(Err(store::Error::OutOfSpace)) => Some("the database's disk is full"),
        Ok(Err(store::Error::Database(sqlx::Error::Database(_)))) => {
            Some("the database refuses writes: its disk may be full, or it is read-only")
        }
        _ => Some("the database does not answer"),
    }
}

/// The process can do its work.
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses((status = 200, body = Readiness), (status = 503, body = Readiness)))]
async fn readyz(State(Health { app, needs_queue, shutdown }): State<Health>) -> (StatusCode, Json<Readiness>) {
    let (problem, queue) = tokio::join!(database_problem(&app), app.queue.check());
    let state = Readiness {
        database: problem.is_none(),
        problem,
        queue: queue.is_ok(),
        shutting_down: shutdown.is_cancelled(),
    };
    let is_ready = state.database && (state.queue || !needs_queue) && !state.shutting_down;
    (if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(state))
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", tag = "health", security(()),
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(Health { app, .. }): State<Health>) -> impl IntoResponse {
    let refresh = async {
        let (fleet, backlog, tokens) =
            tokio::try_join!(app.store.fleet(), app.store.backlog(), app.store.tokens_today())?;
        let metrics = &app.metrics;
        metrics.fleet_pods.set(fleet.pods);
        metrics.fleet_slots.set(fleet.slots);
        metrics.fleet_slots_busy.set(fleet.running);
        metrics.queue_depth.set(backlog.depth);
        metrics.queue_age.set(backlog.age_seconds);
        metrics.tokens_today.set(tokens);
        for verdict in crate::domain::Verdict::ALL {
            let count = app.store.count_verdicts(verdict).await?;
            metrics.verdicts.get_or_create(&[("verdict", verdict.name())]).set(count);
        }
        store::Result::Ok(())
    };
    let is_up = matches!(timeout(PATIENCE, refresh).await, Ok(Ok(())));
    app.metrics.database_up.set(is_up.into());
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.metrics.render())
}
