use std::{fmt, num::ParseIntError, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Feedback, Labels, Locale, ReportStatus, Severity, Time, Window, lenient};

/// How long after its firing an incident is looked at.
pub const AFTERMATH: Duration = Duration::from_secs(120);
pub const USUAL_WINDOW: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct IncidentId(pub i64);

impl fmt::Display for IncidentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for IncidentId {
    type Err = ParseIntError;
    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.trim().trim_start_matches('#').parse().map(Self)
    }
}

/// What an alert says, redacted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub rule: String,
    pub severity: Severity,
    pub service: Option<String>,
    pub device_id: Option<String>,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
    pub summary: String,
    pub labels: Labels,
    pub annotations: Labels,
    /// The PromQL of the rule that fired, where the sender gave it.
    pub expr: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IncidentStatus {
    #[default]
    Open,
    Resolved,
}

impl IncidentStatus {
    pub fn of(resolved_at: Option<Time>) -> Self {
        if resolved_at.is_some() { Self::Resolved } else { Self::Open }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Resolved => "resolved",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct Incident {
    pub id: IncidentId,
    pub fingerprint: String,
    #[serde(flatten)]
    pub alert: Alert,
    pub status: IncidentStatus,
    pub fired_at: Time,
    pub resolved_at: Option<Time>,
    /// The state of the newest investigation.
    pub investigation: ReportStatus,
    /// The root cause of the last ready report.
    pub root_cause: Option<String>,
    pub top_suspect: Option<String>,
    /// The earlier incident whose report stands in for this one's.
    pub reused_from: Option<IncidentId>,
    /// The newest verdict on any of its reports.
    pub feedback: Option<Feedback>,
    #[serde(skip)]
    pub work: Work,
}

impl Incident {
    /// The stretch that tools look at. It surrounds the firing, since a backfill comes hours late.
    pub fn window(&self) -> Window {
        Window::ending((self.fired_at + AFTERMATH).min(Time::now()), USUAL_WINDOW)
    }
}

/// The investigation that an incident is owed, if any.
#[derive(Debug, Clone, Default)]
pub struct Work {
    pub requested: i64,
    pub settled: i64,
    pub lane: Lane,
    pub locale: Option<Locale>,
    pub hint: Option<String>,
}

impl Work {
    pub fn is_owed(&self) -> bool {
        self.requested > self.settled
    }
}

/// How owed work competes for a slot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Lane {
    /// An alert or a single re-trigger: runs now, or is skipped.
    #[default]
    Live,
    /// Has had a slot before (a resumed run, or the heir of a superseded one): waits for any slot.
    Admitted,
    /// Bulk work: waits, and leaves one slot for live work.
    Paced,
    /// Paced, and counted against the backfill's limit.
    Backfill,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Live, Self::Admitted, Self::Paced, Self::Backfill];

    pub fn is_paced(self) -> bool {
        matches!(self, Self::Paced | Self::Backfill)
    }

    /// How many of `cap` slots this lane must leave free.
    pub fn reserve(self, cap: usize) -> usize {
        usize::from(self.is_paced() && cap > 1)
    }
}

/// What travels through the queue. Everything else is read from SQL at dequeue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Job {
    pub incident_id: IncidentId,
    pub generation: i64,
}

/// What an operator may add to a re-trigger.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retrigger {
    /// A BCP 47 tag. Wins over `Accept-Language`.
    #[serde(deserialize_with = "lenient::parsed")]
    pub locale: Option<Locale>,
    /// Where to look, in plain words.
    #[serde(deserialize_with = "lenient::parsed")]
    pub hint: Option<String>,
}

/// A deploy, flag or configuration change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub service: String,
    pub summary: String,
    pub at: Time,
    pub labels: Labels,
    pub url: Option<String>,
}
