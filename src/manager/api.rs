//! What operators read and do.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::error::{ApiError, Body, Path, Query};
use crate::{
    app::App,
    domain::{
        Feedback, Findings, Incident, IncidentId, Job, Locale, Message, Report, ReportStatus, Retrigger, Time, Verdict,
        lenient,
    },
    store::{Filter, Judged, Page, Retriggered},
};

pub fn routes(app: App) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_incidents))
        .routes(routes!(get_incident))
        .routes(routes!(get_report, retrigger))
        .routes(routes!(get_messages))
        .routes(routes!(give_feedback, list_feedback))
        .with_state(app)
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// Default: the newest.
    pub generation: Option<i64>,
}

fn no_incident(id: IncidentId) -> ApiError {
    ApiError::not_found(format!("there is no incident {id}"))
}

async fn find_incident(app: &App, id: IncidentId) -> Result<Incident, ApiError> {
    app.store.incident(id).await?.ok_or_else(|| no_incident(id))
}

pub async fn find_report(app: &App, id: IncidentId, which: &Which) -> Result<(Incident, Report), ApiError> {
    let incident = find_incident(app, id).await?;
    let report = app.store.report(&incident, which.generation).await?;
    Ok((incident, report.ok_or_else(|| ApiError::not_found("this incident has no such generation"))?))
}

pub fn accepted_languages(headers: &HeaderMap) -> impl Iterator<Item = Locale> + use<> {
    Locale::accepted(headers.get(header::ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok()).unwrap_or_default())
}

pub async fn request_run(app: &App, id: IncidentId, request: Retrigger) -> Result<Job, ApiError> {
    match app.retrigger(id, request, None).await? {
        Retriggered::Requested(job) => Ok(job),
        Retriggered::BelowFloor => Err(ApiError::below_floor("severity below floor")),
        Retriggered::NotFound => Err(no_incident(id)),
    }
}

pub async fn save_feedback(app: &App, id: IncidentId, given: Feedback) -> Result<Feedback, ApiError> {
    let incident = find_incident(app, id).await?;
    let shown = app.store.last_ready_report(&incident).await?;
    let report = match given
        .generation
        .filter(|generation| shown.as_ref().is_none_or(|shown| shown.generation != *generation))
    {
        Some(generation) => app.store.report(&incident, Some(generation)).await?,
        None => shown,
    };
    let report = report.filter(|report| report.status == ReportStatus::Ready);
    let report = report.ok_or_else(|| ApiError::no_report("this incident has no such report to judge"))?;
    let (job, Findings { root_cause, pinpointed_target, inconclusive, .. }) = (report.job(), report.findings);
    let feedback = Feedback {
        verdict: given.verdict,
        real_cause: app.note(given.real_cause),
        real_target: given.real_target.map(|target| target.map(|part| app.note(Some(part)))),
        generation: Some(job.generation),
        judged: Some(root_cause),
        judged_target: pinpointed_target.filter(|_| !inconclusive).map(|pinpoint| pinpoint.target),
        at: Some(Time::now()),
    };
    let names_another = feedback
        .real_target
        .as_ref()
        .is_some_and(|real| feedback.judged_target.as_ref().is_none_or(|named| !named.answers_to(real)));
    if feedback.verdict == Verdict::Right && names_another {
        return Err(ApiError::bad_request("real_target: the report did not name it, so it can't be right as well"));
    }
    app.store.save_verdict(&Judged { incident_id: id, job, feedback: feedback.clone() }).await?;
    Ok(feedback)
}

/// Incidents, newest first.
#[utoipa::path(get, path = "/v1/alerts/incidents", tag = "incidents", params(Filter),
    responses((status = 200, body = Page), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn list_incidents(State(app): State<App>, Query(filter): Query<Filter>) -> Result<Json<Page>, ApiError> {
    if filter.limit.is_some_and(|limit| !(1..=1000).contains(&limit)) {
        return Err(ApiError::bad_request("limit: expected 1 to 1000"));
    }
    Ok(Json(app.store.incidents(&filter).await?))
}

/// One incident.
#[utoipa::path(get, path = "/v1/alerts/incidents/{id}", tag = "incidents", params(("id" = i64, Path)),
    responses((status = 200, body = Incident), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn get_incident(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<Json<Incident>, ApiError> {
    find_incident(&app, id).await.map(Json)
}

/// The report.
#[utoipa::path(get, path = "/v1/alerts/incidents/{id}/investigation", tag = "investigations", params(("id" = i64, Path), Which),
    responses((status = 200, body = Report), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn get_report(
    State(app): State<App>,
    Path(id): Path<IncidentId>,
    Query(which): Query<Which>,
) -> Result<Json<Report>, ApiError> {
    Ok(Json(find_report(&app, id, &which).await?.1))
}

#[derive(Serialize, ToSchema)]
struct Requested {
    incident_id: IncidentId,
    generation: i64,
    status: ReportStatus,
}

/// Stops any run, and investigates again in the `Accept-Language`.
#[utoipa::path(post, path = "/v1/alerts/incidents/{id}/investigation", tag = "investigations", params(("id" = i64, Path)),
    request_body = Option<Retrigger>,
    responses((status = 202, body = Requested), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn retrigger(
    State(app): State<App>,
    Path(id): Path<IncidentId>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Requested>), ApiError> {
    let body = body?;
    let request =
        if body.trim_ascii().is_empty() { None } else { lenient::object(&body).map_err(ApiError::bad_request)? };
    let Retrigger { locale, hint } = request.unwrap_or_default();
    let job = request_run(&app, id, Retrigger { locale: locale.or(accepted_languages(&headers).next()), hint }).await?;
    Ok((
        StatusCode::ACCEPTED,
        Json(Requested { incident_id: id, generation: job.generation, status: ReportStatus::Pending }),
    ))
}

#[derive(Serialize, ToSchema)]
struct Messages {
    messages: Vec<Message>,
}

/// The trail: every turn and tool result, in order.
#[utoipa::path(get, path = "/v1/alerts/incidents/{id}/investigation/messages", tag = "investigations", params(("id" = i64, Path), Which),
    responses((status = 200, body = Messages), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn get_messages(
    State(app): State<App>,
    Path(id): Path<IncidentId>,
    Query(which): Query<Which>,
) -> Result<Json<Messages>, ApiError> {
    let (_, report) = find_report(&app, id, &which).await?;
    Ok(Json(Messages { messages: app.store.trail(report.job()).await? }))
}

/// Every verdict that was given on an incident's reports, oldest first.
#[utoipa::path(get, path = "/v1/alerts/incidents/{id}/feedback", tag = "investigations", params(("id" = i64, Path)),
    responses((status = 200, body = Vec<Feedback>), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn list_feedback(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<Json<Vec<Feedback>>, ApiError> {
    let verdicts = app.store.verdicts(find_incident(&app, id).await?.id).await?;
    Ok(Json(verdicts.into_iter().map(|judged| judged.feedback).collect()))
}

/// Marks one generation of a report right or wrong. Later investigations are told.
#[utoipa::path(post, path = "/v1/alerts/incidents/{id}/feedback", tag = "investigations", params(("id" = i64, Path)), request_body = Feedback,
    responses((status = 200, body = Feedback), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn give_feedback(
    State(app): State<App>,
    Path(id): Path<IncidentId>,
    body: Body,
) -> Result<Json<Feedback>, ApiError> {
    save_feedback(&app, id, lenient::object(&body?).map_err(ApiError::bad_request)?).await.map(Json)
}
