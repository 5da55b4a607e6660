//! Reading incidents, and an operator's verdict on one.

use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};
use utoipa::{IntoParams, ToSchema};

use super::{Columns, Result, Store, to_json};
use crate::domain::{
    Alert, Feedback, Incident, IncidentId, IncidentStatus, Lane, ReportStatus, Severity, Time, Work, lenient,
};

/// No index serves a text search, or several filters at once. Those read this many incidents per
/// page, so that their cost does not grow with history.
const SEARCH_SPAN: i64 = 10_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub status: Option<IncidentStatus>,
    #[serde(deserialize_with = "lenient::parsed")]
    pub severity: Option<Severity>,
    /// The state of the investigation.
    pub state: Option<ReportStatus>,
    pub rule: Option<String>,
    pub service: Option<String>,
    /// Words that must all occur in the alert or its root cause. With this, or with several filters, a
    /// page reads 10,000 incidents, so it may be empty and still have a `next`.
    pub q: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    /// Default 50.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u16>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page {
    pub incidents: Vec<Incident>,
    pub next: Option<i64>,
}

pub(super) fn incident(row: &AnyRow) -> Result<Incident> {
    let resolved_at = row.time("resolved_at")?;
    Ok(Incident {
        id: IncidentId(row.try_get("id")?),
        fingerprint: row.try_get("fingerprint")?,
        alert: row.json::<Alert>("alert")?.unwrap_or_default(),
        status: IncidentStatus::of(resolved_at),
        fired_at: Time(row.try_get("fired_at")?),
        resolved_at,
        investigation: ReportStatus::named(&row.try_get::<String, _>("state")?).unwrap_or_default(),
        root_cause: row.try_get("root_cause")?,
        top_suspect: row.try_get("top_suspect")?,
        reused_from: row.try_get::<Option<i64>, _>("reused_from")?.map(IncidentId),
        feedback: row.json("feedback")?,
        work: Work {
            requested: row.try_get("requested")?,
            settled: row.try_get("settled")?,
            lane: row.variant("lane", &Lane::ALL)?,
            locale: row.try_get::<Option<String>, _>("locale")?.and_then(|tag| tag.parse().ok()),
            hint: row.try_get("hint")?,
        },
    })
}

/// A LIKE pattern for a word.
fn containing(word: &str) -> String {
    format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

impl Store {
    pub async fn incident(&self, id: IncidentId) -> Result<Option<Incident>> {
        let row = self.sql("SELECT * FROM incidents WHERE id = $1").bind(id.0).fetch_optional(&self.reader).await?;
        row.as_ref().map(incident).transpose()
    }

    /// Newest first.
    pub async fn incidents(&self, filter: &Filter) -> Result<Page> {
        let limit = usize::from(filter.limit.unwrap_or(50).clamp(1, 1000));
        let words: Vec<_> = filter.q.iter().flat_map(|q| q.split_whitespace()).take(8).collect();
        let before = filter.cursor.unwrap_or(i64::MAX);
        let mut floor = 0;
        let Filter { status, severity, state, rule, service, .. } = filter;
        let filters = [status.is_some(), severity.is_some(), state.is_some(), rule.is_some(), service.is_some()];
        if !words.is_empty() || filters.into_iter().filter(|is_set| *is_set).count() > 1 {
            let edge = format!("SELECT id FROM incidents WHERE id < $1 ORDER BY id DESC LIMIT 1 OFFSET {SEARCH_SPAN}");
            let edge = self.sql(&edge).bind(before).fetch_optional(&self.reader).await?;
            floor = edge.map_or(Ok(0), |row| row.try_get(0))?;
        }

        // Only our own constants go into the text; what users typed is bound.
        let mut text = String::from("SELECT * FROM incidents WHERE id < $1 AND id > $2");
        let mut bound = Vec::new();
        let mut bind = |value: String| {
            bound.push(value.replace('\0', "\u{fffd}"));
            format!("${}", bound.len() + 2)
        };
        let conditions = [
            filter.status.map(|status| {
                format!("resolved_at IS {}NULL", if status == IncidentStatus::Open { "" } else { "NOT " })
            }),
            filter.severity.map(|severity| format!("severity = {}", severity as i64)),
            filter.state.map(|state| format!("state = '{}'", state.name())),
            filter.rule.clone().map(|rule| format!("rule = {}", bind(rule))),
            filter.service.clone().map(|service| format!("service = {}", bind(service))),
        ];
        text.extend(conditions.into_iter().flatten().map(|condition| format!(" AND {condition}")));
        for word in words {
            // SQLite folds only ASCII, so the alert's words were folded when they were stored.
            let (folded, typed) = (bind(containing(&word.to_lowercase())), bind(containing(word)));
            text +=
                &format!(" AND (words LIKE {folded} ESCAPE '!' OR lower(root_cause) LIKE lower({typed}) ESCAPE '!')");
        }
        text += &format!(" ORDER BY id DESC LIMIT {}", limit + 1);

        // Planned afresh each time: the best index depends on how rare the values are.
        let query = self.sql(&text).persistent(bound.is_empty()).bind(before).bind(floor);
        let rows = bound.into_iter().fold(query, |query, value| query.bind(value)).fetch_all(&self.reader).await?;
        let incidents: Vec<_> = rows.iter().take(limit).map(incident).collect::<Result<_>>()?;
        let next =
            if rows.len() > limit { incidents.last().map(|last| last.id.0) } else { (floor > 0).then_some(floor + 1) };
        Ok(Page { incidents, next })
    }

    pub async fn save_feedback(&self, id: IncidentId, feedback: &Feedback) -> Result<()> {
        let save = self.sql("UPDATE incidents SET feedback = $2 WHERE id = $1").bind(id.0).bind(to_json(feedback));
        save.execute(&self.writer).await.map(drop)
    }
}
