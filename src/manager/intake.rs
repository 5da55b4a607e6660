//! Takes alerts and changes: commit, answer, then push.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::Response,
};
use axum_extra::headers::{ContentLength, HeaderMapExt};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc, oneshot};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    alerts::{self, LabelledAlert, PlainAlert, Reader, Webhook},
    auth,
    error::{ApiError, Body},
};
use crate::{
    app::App,
    domain::{
        Change, IncidentId, Matcher, Time,
        episode::{Notification, Sender},
        lenient, text,
    },
};

const BODY_LIMIT: usize = 8 << 20;
/// The bytes of all requests in progress, each counting as at least `LEAST_WEIGHT`. Beyond it, load is shed.
const IN_PROGRESS: usize = 64 << 20;
const LEAST_WEIGHT: usize = 32 << 10;
const WEBHOOK: &str = "/v1/alerts/webhook";

/// A request's alerts, and where its incident ids go.
type Waiting = (Vec<Notification>, oneshot::Sender<Result<Vec<Option<IncidentId>>, ApiError>>);

#[derive(Clone)]
struct Intake {
    app: App,
    room: Arc<Semaphore>,
    commits: mpsc::UnboundedSender<Waiting>,
}

#[derive(Serialize, ToSchema)]
struct Receipt {
    /// In the alerts' order. Null for one that was refused or ignored, or that resolves nothing known.
    incidents: Vec<Option<IncidentId>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    rejected: Vec<Rejected>,
}

#[derive(Serialize, ToSchema)]
struct Rejected {
    index: usize,
    #[serde(flatten)]
    error: ApiError,
}

pub fn routes(app: App) -> OpenApiRouter {
    let (commits, waiting) = mpsc::unbounded_channel();
    tokio::spawn(commit_in_groups(app.clone(), waiting));
    let intake = Intake { app, room: Arc::new(Semaphore::new(IN_PROGRESS)), commits };
    OpenApiRouter::new()
        .routes(routes!(webhook))
        .routes(routes!(direct))
        .routes(routes!(plain))
        .routes(routes!(change))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .route_layer(middleware::from_fn_with_state(intake.clone(), admit))
        .with_state(intake)
}

/// Refuses what it can before the body is read.
async fn admit(
    State(Intake { app, room, .. }): State<Intake>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if !(request.uri().path() == WEBHOOK && auth::is_signed(&app.config.auth, request.headers())) {
        auth::check_sender(&app.config, request.method(), request.headers())?;
    }
    let length = request
        .headers()
        .typed_get()
        .map_or(1 << 20, |ContentLength(length)| usize::try_from(length).unwrap_or(usize::MAX));
    if length > BODY_LIMIT {
        // A sender that is still writing would see a broken connection in place of the answer.
        let _ = tokio::time::timeout(
            Duration::from_secs(1),
            futures::StreamExt::count(request.into_body().into_data_stream()),
        )
        .await;
        return Err(ApiError::too_large(format!("the body is larger than the limit of {} MiB", BODY_LIMIT >> 20)));
    }
    let _room = room
        .try_acquire_many(length.max(LEAST_WEIGHT) as u32)
        .map_err(|_| ApiError::unavailable("too many requests at once; try again"))?;
    tokio::time::timeout(Duration::from_secs(30), next.run(request))
        .await
        .map_err(|_| ApiError::unavailable("the request took too long; try again"))
}

/// Requests that arrive during one commit share the next.
async fn commit_in_groups(app: App, mut waiting: mpsc::UnboundedReceiver<Waiting>) {
    while let Some(first) = waiting.recv().await {
        let (mut batch, mut requests, mut next) = (Vec::new(), Vec::new(), Some(first));
        while let Some((notifications, answer)) = next {
            requests.push((notifications.len(), answer));
            batch.extend(notifications);
            next = (batch.len() < 2000).then(|| waiting.try_recv().ok()).flatten();
        }
        let accepted = app.store.accept(&batch).await.map_err(ApiError::from);
        let mut done = 0;
        for (count, answer) in requests {
            let _ = answer.send(
                accepted.as_ref().map(|accepted| accepted.incidents[done..done + count].to_vec()).map_err(Clone::clone),
            );
            done += count;
        }
        if let Some(accepted) = accepted.ok().filter(|accepted| !accepted.jobs.is_empty()) {
            accepted.jobs.iter().for_each(|job| tracing::debug!(incident_id = job.incident_id.0, "incident opened"));
            let queue = app.queue.clone();
            tokio::spawn(async move { queue.push(&accepted.jobs).await });
        }
    }
}

impl Intake {
    async fn accept(&self, sender: Sender, body: axum::body::Bytes) -> Result<Json<Receipt>, ApiError> {
        let (app, is_large) = (self.app.clone(), body.len() > 256 << 10);
        let read =
            move || Reader { names: &app.config.labels, redactor: &app.redactor, now: Time::now() }.read(sender, &body);
        let parsed = if is_large { tokio::task::block_in_place(read) } else { read() }?;

        let tally = &self.app.metrics.alerts;
        let mut receipt = Receipt { incidents: vec![None; parsed.len()], rejected: Vec::new() };
        let (mut places, mut notifications) = (Vec::new(), Vec::new());
        for (index, alert) in parsed.into_iter().enumerate() {
            match alert {
                Ok(notification)
                    if self.app.config.intake.ignore.iter().any(|all| Matcher::all_match(all, &notification.alert)) =>
                {
                    tally.count("ignored")
                }
                Ok(notification) => {
                    places.push(index);
                    notifications.push(notification);
                }
                Err(error) => receipt.rejected.push(Rejected { index, error }),
            }
        }
        if let Some(Rejected { error, .. }) = receipt.rejected.first() {
            tally.add("invalid", receipt.rejected.len() as u64);
            tracing::warn!(
                "refused {} alerts, the first because: {}",
                receipt.rejected.len(),
                self.app.redactor.clean(&error.message)
            );
            if receipt.rejected.len() == receipt.incidents.len() {
                return Err(error.clone());
            }
        }
        if !notifications.is_empty() {
            let (answer, answered) = oneshot::channel();
            let _ = self.commits.send((notifications, answer));
            let ids = answered.await.map_err(|_| ApiError::unavailable("shutting down; try again"))??;
            tally.add("accepted", ids.len() as u64);
            places.into_iter().zip(ids).for_each(|(place, id)| receipt.incidents[place] = id);
        }
        Ok(Json(receipt))
    }
}

/// An Alertmanager or Grafana notification. One bad alert does not cost the others.
#[utoipa::path(post, path = WEBHOOK, tag = "intake", request_body = Webhook,
    responses((status = 202, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn webhook(
    State(intake): State<Intake>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>), ApiError> {
    let (body, auth) = (body?, &intake.app.config.auth);
    if auth::is_signed(auth, &headers) {
        auth::check_signature(auth, &headers, &body)?;
    }
    Ok((StatusCode::ACCEPTED, intake.accept(Sender::Webhook, body).await?))
}

/// What Prometheus or vmalert sends to an Alertmanager.
#[utoipa::path(post, path = "/api/v2/alerts", tag = "intake", request_body = Vec<LabelledAlert>,
    responses((status = 200, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn direct(State(intake): State<Intake>, body: Body) -> Result<Json<Receipt>, ApiError> {
    intake.accept(Sender::Direct, body?).await
}

/// One alert, from a script.
#[utoipa::path(post, path = "/v1/alerts", tag = "intake", request_body = PlainAlert,
    responses((status = 202, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn plain(State(intake): State<Intake>, body: Body) -> Result<(StatusCode, Json<Receipt>), ApiError> {
    Ok((StatusCode::ACCEPTED, intake.accept(Sender::Plain, body?).await?))
}

#[derive(Deserialize, ToSchema)]
struct NewChange {
    #[serde(deserialize_with = "lenient::text")]
    #[schema(min_length = 1)]
    service: String,
    #[serde(deserialize_with = "lenient::text")]
    #[schema(min_length = 1)]
    summary: String,
    /// Default: now.
    #[serde(default, deserialize_with = "lenient::parsed")]
    at: Option<Time>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    labels: BTreeMap<String, lenient::Scalar>,
    #[serde(default, deserialize_with = "lenient::parsed")]
    url: Option<String>,
}

/// A deploy, flag or configuration change.
#[utoipa::path(post, path = "/v1/changes", tag = "intake", request_body = NewChange,
    responses((status = 202, body = Change), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn change(State(Intake { app, .. }): State<Intake>, body: Body) -> Result<(StatusCode, Json<Change>), ApiError> {
    let written: NewChange = lenient::object(&body?).map_err(ApiError::bad_request)?;
    let clean = |text: &str, limit| text::line(&app.redactor.clean(text), limit);
    let mut change = Change {
        service: clean(&written.service, 200),
        summary: clean(&written.summary, 1000),
        at: written.at.filter(|at| at.0 > 0).unwrap_or_else(Time::now),
        labels: alerts::labels(written.labels)?,
        url: written.url.map(|url| clean(&url, 2000)),
    };
    if change.service.is_empty() || change.summary.is_empty() {
        return Err(ApiError::bad_request("a change needs a service and a summary"));
    }
    app.redactor.clean_labels(&mut change.labels);
    app.store.record_change(&change).await?;
    Ok((StatusCode::ACCEPTED, Json(change)))
}
