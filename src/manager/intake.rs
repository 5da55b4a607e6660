//! Takes alerts and changes: commit, answer, then push.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRef, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tower_http::decompression::RequestDecompressionLayer;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    alerts::{Fields, Group, LabelledAlert, PlainAlert, Read, Reader, Webhook},
    auth::{self, Doors},
    commits::Commits,
    error::ApiError,
    uploads::{Upload, Uploads},
};
use crate::{
    app::App,
    domain::{
        Change, IncidentId, Time,
        episode::{Notice, Sender},
        lenient, text,
    },
};

const WEBHOOK: &str = "/v1/alerts/webhook";
const DEADLINE: Duration = Duration::from_secs(30);
/// Parsed alerts take many times the room of their text. So a group is parsed and committed in slices of this many
/// bytes of text, and only a few slices at once.
const SLICE: usize = 512 << 10;
const SLICES_AT_ONCE: usize = 4;
/// More text than this is parsed off the async threads.
const QUICK: usize = 64 << 10;

#[derive(Clone, FromRef)]
struct Intake {
    app: App,
    uploads: Uploads,
    commits: Commits,
    /// In bytes of text.
    parsing: Arc<Semaphore>,
}

#[derive(Default, Serialize, ToSchema)]
struct Receipt {
    /// In the alerts' order. Null for one that was refused or ignored, or that resolves nothing known.
    incidents: Vec<Option<IncidentId>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    rejected: Vec<Rejected>,
    /// Fields that were not understood. Their alerts were kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<Warning>,
}

#[derive(Serialize, ToSchema)]
struct Rejected {
    index: usize,
    #[serde(flatten)]
    error: ApiError,
}

#[derive(Serialize, ToSchema)]
struct Warning {
    index: usize,
    message: String,
}

pub fn routes(doors: Doors) -> OpenApiRouter {
    let app = doors.app.clone();
    let parsing = Arc::new(Semaphore::new(SLICE * SLICES_AT_ONCE));
    let intake = Intake { commits: Commits::start(app.clone()), app, uploads: Uploads::default(), parsing };
    OpenApiRouter::new()
        .routes(routes!(webhook))
        .routes(routes!(direct))
        .routes(routes!(plain))
        .routes(routes!(change))
        .route_layer(RequestDecompressionLayer::new().pass_through_unaccepted(true))
        .route_layer(middleware::from_fn_with_state(doors, admit))
        .with_state(intake)
}

/// Refuses strangers before the body is read.
async fn admit(State(doors): State<Doors>, request: Request, next: Next) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    if !(head.uri.path() == WEBHOOK && auth::is_signed(&doors.app.config.auth, &head.headers)) {
        doors.check_sender(&head).await?;
    }
    tokio::time::timeout(DEADLINE, next.run(Request::from_parts(head, body)))
        .await
        .map_err(|_| ApiError::unavailable("the request took too long; try again"))
}

fn parse<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > QUICK { tokio::task::block_in_place(work) } else { work() }
}

/// The first alerts that fit a slice, and at least one.
fn first_slice<'a, 'b>(alerts: &'a [&'b RawValue]) -> &'a [&'b RawValue] {
    let mut bytes = 0;
    let fitting = alerts.iter().take_while(|alert| {
        bytes += alert.get().len();
        bytes <= SLICE
    });
    &alerts[..fitting.count().max(1)]
}

impl Intake {
    async fn accept(&self, sender: Sender, body: Upload) -> Result<Json<Receipt>, ApiError> {
        let group = parse(body.bytes.len(), || Group::split(sender, &body.bytes))?;
        let mut receipt = Receipt::default();
        while receipt.incidents.len() < group.alerts.len() {
            self.accept_slice(&group, first_slice(&group.alerts[receipt.incidents.len()..]), &mut receipt).await?;
        }
        if let Some(Rejected { error, .. }) = receipt.rejected.first() {
            let count = receipt.rejected.len();
            self.app.metrics.alerts.add("invalid", count as u64);
            tracing::warn!("refused {count} alerts, the first because: {}", self.app.redactor.clean(&error.message));
            if count == receipt.incidents.len() {
                return Err(error.clone());
            }
        }
        Ok(Json(receipt))
    }

    async fn accept_slice(
        &self,
        group: &Group<'_>,
        alerts: &[&RawValue],
        receipt: &mut Receipt,
    ) -> Result<(), ApiError> {
        let bytes: usize = alerts.iter().map(|alert| alert.get().len()).sum();
        let _turn = self.parsing.acquire_many(bytes.min(SLICE * SLICES_AT_ONCE) as u32).await;
        let reader = Reader { names: &self.app.config.labels, redactor: &self.app.redactor };
        let all: Vec<_> = parse(bytes, || alerts.iter().map(|alert| reader.read(group, alert)).collect());

        let (mut places, mut notices) = (Vec::new(), Vec::new());
        for read in all {
            let index = receipt.incidents.len();
            receipt.incidents.push(None);
            match read {
                Ok(read) if self.is_ignored(&read.notice) => self.app.metrics.alerts.count("ignored"),
                Ok(Read { notice, warnings }) => {
                    receipt.warnings.extend(warnings.into_iter().map(|message| Warning { index, message }));
                    places.push(index);
                    notices.push(notice);
                }
                Err(error) => receipt.rejected.push(Rejected { index, error }),
            }
        }
        if !notices.is_empty() {
            let ids = self.commits.accept(notices).await?;
            self.app.metrics.alerts.add("accepted", ids.len() as u64);
            places.into_iter().zip(ids).for_each(|(place, id)| receipt.incidents[place] = id);
        }
        Ok(())
    }

    fn is_ignored(&self, notice: &Notice) -> bool {
        self.app.config.ignores(&notice.alert)
    }
}

/// An Alertmanager or Grafana notification. One bad alert does not cost the others.
#[utoipa::path(post, path = WEBHOOK, tag = "intake", request_body = Webhook,
    responses((status = 202, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn webhook(
    State(intake): State<Intake>,
    headers: HeaderMap,
    body: Upload,
) -> Result<(StatusCode, Json<Receipt>), ApiError> {
    let auth = &intake.app.config.auth;
    if auth::is_signed(auth, &headers) {
        auth::check_signature(auth, &headers, &body.bytes)?;
    }
    Ok((StatusCode::ACCEPTED, intake.accept(Sender::Webhook, body).await?))
}

/// What Prometheus or vmalert sends to an Alertmanager.
#[utoipa::path(post, path = "/api/v2/alerts", tag = "intake", request_body = Vec<LabelledAlert>,
    responses((status = 200, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn direct(State(intake): State<Intake>, body: Upload) -> Result<Json<Receipt>, ApiError> {
    intake.accept(Sender::Direct, body).await
}

/// One alert, from a script.
#[utoipa::path(post, path = "/v1/alerts", tag = "intake", request_body = PlainAlert,
    responses((status = 202, body = Receipt), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn plain(State(intake): State<Intake>, body: Upload) -> Result<(StatusCode, Json<Receipt>), ApiError> {
    Ok((StatusCode::ACCEPTED, intake.accept(Sender::Plain, body).await?))
}

#[derive(Deserialize, ToSchema)]
struct NewChange<'a> {
    #[serde(deserialize_with = "lenient::text")]
    #[schema(min_length = 1)]
    service: String,
    #[serde(deserialize_with = "lenient::text")]
    #[schema(min_length = 1)]
    summary: String,
    /// Default: now.
    #[serde(default, deserialize_with = "lenient::parsed")]
    at: Option<Time>,
    #[serde(default, borrow)]
    #[schema(value_type = BTreeMap<String, String>)]
    labels: Fields<'a>,
    #[serde(default, deserialize_with = "lenient::parsed")]
    url: Option<String>,
}

/// A deploy, flag or configuration change.
#[utoipa::path(post, path = "/v1/changes", tag = "intake", request_body = NewChange,
    responses((status = 202, body = Change), (status = "4XX", body = ApiError), (status = 503, body = ApiError)))]
async fn change(State(app): State<App>, body: Upload) -> Result<(StatusCode, Json<Change>), ApiError> {
    let change = parse(body.bytes.len(), || read_change(&app, &body.bytes))?;
    app.store.record_change(&change).await?;
    Ok((StatusCode::ACCEPTED, Json(change)))
}

fn read_change(app: &App, body: &[u8]) -> Result<Change, ApiError> {
    let written: NewChange<'_> = lenient::object(body).map_err(ApiError::bad_request)?;
    let clean = |text: &str, limit| text::line(&app.redactor.clean(text), limit);
    let mut change = Change {
        service: clean(&written.service, 200),
        summary: clean(&written.summary, 1000),
        at: written.at.filter(|at| at.0 > 0).unwrap_or_else(Time::now),
        labels: written.labels.labels()?,
        url: written.url.map(|url| clean(&url, 2000)),
    };
    if change.service.is_empty() || change.summary.is_empty() {
        return Err(ApiError::bad_request("a change needs a service and a summary"));
    }
    app.redactor.clean_labels(&mut change.labels);
    Ok(change)
}
