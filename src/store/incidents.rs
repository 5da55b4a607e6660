//! Reading incidents, and an operator's verdict on one.

use serde::{Deserialize, Serialize};
use sqlx::{FromRow, Row, any::AnyRow};
use utoipa::{IntoParams, ToSchema};

use super::{Result, Store, columns::json};
use crate::domain::{Incident, IncidentId, IncidentStatus, ReportStatus, Severity, Work, lenient};

const DEFAULT_PAGE: u16 = 50;
const LARGEST_PAGE: u16 = 1000;
const SEARCH_WORDS: usize = 8;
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

impl FromRow<'_, AnyRow> for Incident {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let resolved_at = row.try_get("resolved_at")?;
        Ok(Self {
            id: row.try_get("id")?,
            fingerprint: row.try_get("fingerprint")?,
            alert: json(row, "alert")?.unwrap_or_default(),
            status: IncidentStatus::of(resolved_at),
            fired_at: row.try_get("fired_at")?,
            resolved_at,
            investigation: row.try_get("state")?,
            root_cause: row.try_get("root_cause")?,
            top_suspect: row.try_get("top_suspect")?,
            reused_from: row.try_get("reused_from")?,
            feedback: json(row, "feedback")?,
            work: Work {
                requested: row.try_get("requested")?,
                settled: row.try_get("settled")?,
                lane: row.try_get("lane")?,
                locale: row.try_get("locale")?,
                hint: row.try_get("hint")?,
            },
        })
    }
}

/// A LIKE pattern for a word.
fn containing(word: &str) -> String {
    format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

/// A filter as SQL. Only our own constants go into the text; what users typed is bound, from `$3` on.
#[derive(Default)]
struct Conditions {
    all: Vec<String>,
    bound: Vec<String>,
}

impl Conditions {
    fn of(filter: &Filter) -> Self {
        let mut conditions = Self::default();
        conditions.all.extend(filter.status.map(|status| match status {
            IncidentStatus::Open => "resolved_at IS NULL".into(),
            IncidentStatus::Resolved => "resolved_at IS NOT NULL".into(),
        }));
        conditions.all.extend(filter.severity.map(|severity| format!("severity = {}", severity as i64)));
        conditions.all.extend(filter.state.map(|state| format!("state = '{}'", state.name())));
        for (column, value) in [("rule", &filter.rule), ("service", &filter.service)] {
            let place = value.as_ref().map(|value| conditions.bind(value));
            conditions.all.extend(place.map(|place| format!("{column} = {place}")));
        }
        for word in filter.words() {
            // SQLite folds only ASCII, so the alert's words were folded when they were stored.
            let (folded, typed) =
                (conditions.bind(&containing(&word.to_lowercase())), conditions.bind(&containing(word)));
            conditions
                .all
                .push(format!("(words LIKE {folded} ESCAPE '!' OR lower(root_cause) LIKE lower({typed}) ESCAPE '!')"));
        }
        conditions
    }

    fn bind(&mut self, value: &str) -> String {
        self.bound.push(value.replace('\0', "\u{fffd}"));
        format!("${}", self.bound.len() + 2)
    }
}

impl Filter {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.q.iter().flat_map(|q| q.split_whitespace()).take(SEARCH_WORDS)
    }
}

impl Store {
    pub async fn incident(&self, id: IncidentId) -> Result<Option<Incident>> {
        self.sql("SELECT * FROM incidents WHERE id = $1").bind(id).optional(&self.reader).await
    }

    /// Newest first.
    pub async fn incidents(&self, filter: &Filter) -> Result<Page> {
        let limit = usize::from(filter.limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE));
        let (before, conditions) = (filter.cursor.unwrap_or(i64::MAX), Conditions::of(filter));
        let mut floor = None;
        if filter.words().next().is_some() || conditions.all.len() > 1 {
            let edge = format!("SELECT id FROM incidents WHERE id < $1 ORDER BY id DESC LIMIT 1 OFFSET {SEARCH_SPAN}");
            floor = self.sql(&edge).bind(before).value::<i64>(&self.reader).await?;
        }

        let narrowed: String = conditions.all.iter().map(|condition| format!(" AND {condition}")).collect();
        let text =
            format!("SELECT * FROM incidents WHERE id < $1 AND id > $2{narrowed} ORDER BY id DESC LIMIT {}", limit + 1);
        // Planned afresh each time: the best index depends on how rare the values are.
        let query = self.sql(&text).persistent(conditions.bound.is_empty()).bind(before).bind(floor.unwrap_or(0));
        let query = conditions.bound.into_iter().fold(query, |query, value| query.bind(value));
        let mut incidents: Vec<Incident> = query.all(&self.reader).await?;
        let has_more = incidents.len() > limit;
        incidents.truncate(limit);
        let next = if has_more { incidents.last().map(|last| last.id.0) } else { floor.map(|floor| floor + 1) };
        Ok(Page { incidents, next })
    }
}
