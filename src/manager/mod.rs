//! The manager: intake, the API and the pages. It never talks to a model or a telemetry source.

mod alerts;
mod api;
mod auth;
mod commits;
mod error;
mod guesses;
mod intake;
mod pages;
mod uploads;

use std::time::Duration;

use auth::Doors;
use axum::{Json, Router, extract::DefaultBodyLimit, middleware, routing::get};
use error::ApiError;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

use crate::{
    app::App,
    complaint::Complaint,
    health::{self, Health},
};

/// For every request but intake, which has its own.
const BODY_LIMIT: usize = 64 << 10;

const TICK: Duration = Duration::from_secs(1);
/// In ticks.
const PRUNE_EVERY: u64 = 10;

#[derive(OpenApi)]
#[openapi(info(title = "inquest"), security((), ("token" = [])))]
struct Api;

pub fn router(health: Health) -> Router {
    let doors = Doors::new(health.app.clone());
    let operators =
        api::routes(health.app.clone()).layer(middleware::from_fn_with_state(doors.clone(), auth::operators));
    let (router, mut spec) = OpenApiRouter::with_openapi(Api::openapi())
        .merge(intake::routes(doors.clone()))
        .merge(operators)
        .merge(health::routes(health))
        .split_for_parts();
    spec.components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    router
        .route("/openapi.json", get(Json(serde_json::to_value(spec).unwrap_or_default())))
        .merge(pages::routes(doors))
        .fallback(async || ApiError::not_found("there is no such path; /openapi.json lists the API"))
        .method_not_allowed_fallback(async || ApiError::method_not_allowed())
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(middleware::map_response(pages::with_security_headers))
}

/// Closes silent incidents and applies the retention setting. Safe to run on every manager.
pub async fn keep_up(app: App) {
    let mut complaint = Complaint::new("can't close silent incidents or delete old ones");
    for tick in 0_u64.. {
        complaint.check(app.store.age().await);
        if tick % PRUNE_EVERY == 0 {
            complaint.check(app.store.prune(&app.config.database).await);
        }
        tokio::time::sleep(TICK).await;
    }
}
