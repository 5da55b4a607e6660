use std::{fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Correlation, Feedback, Gap, IncidentId, IncidentStatus, Job, Locale, Mechanism, Severity, Target, Time, Verdict,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReportStatus {
    #[default]
    NotStarted,
    Pending,
    Running,
    Ready,
    Skipped,
    Failed,
}

impl ReportStatus {
    pub const ALL: [Self; 6] =
        [Self::NotStarted, Self::Pending, Self::Running, Self::Ready, Self::Skipped, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::NotStarted => "not_started",
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Ready => "ready",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// Why a report was not written, or not by a model that finished its work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "code", content = "detail", rename_all = "snake_case")]
pub enum Reason {
    BelowFloor,
    ResolvedOnArrival,
    /// The number of runs in flight.
    Cap(i64),
    Crashed,
    NoProvider,
    BudgetSpent,
    RunTokens,
    MaxSteps,
    Timeout,
    NoAnswer,
    CutOff,
    /// The provider's error.
    Provider(String),
    /// The sources that could not be read.
    Sources(String),
}

impl Reason {
    fn key(&self) -> String {
        serde_json::to_value(self).ok().and_then(|value| value["code"].as_str().map(String::from)).unwrap_or_default()
    }

    pub fn text(&self, locale: &Locale) -> String {
        let detail: &dyn fmt::Display = match self {
            Self::Cap(workers) => workers,
            Self::Provider(detail) | Self::Sources(detail) => detail,
            _ => &"",
        };
        locale.fill(&format!("reason.{}", self.key()), &[("detail", detail)])
    }

    /// What the operator can do about it.
    pub fn remedy(&self, locale: &Locale) -> String {
        locale.text(&format!("remedy.{}", self.key()))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&Locale::default()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Model,
    Computed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Includes the cached ones.
    pub prompt_tokens: i64,
    pub completion_tokens: i64,
    pub cached_tokens: i64,
    pub total_tokens: i64,
    /// In the currency of the configured prices.
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.completion_tokens += other.completion_tokens;
        self.cached_tokens += other.cached_tokens;
        self.total_tokens += other.total_tokens;
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AffectedWindow {
    pub start: Time,
    /// Null while it lasts.
    pub end: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pinpoint {
    #[serde(flatten)]
    pub target: Target,
    /// Whether every part occurs in a tool's result or in the alert.
    pub verified: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    pub step: Option<u32>,
    pub tool: String,
    pub quote: String,
    pub summary: String,
    /// Whether the quote and the numbers are in that step's stored result.
    pub verified: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Danger {
    #[default]
    Low,
    Medium,
    High,
}

impl Danger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// Shown, never run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    pub label: String,
    pub command: Option<String>,
    pub danger: Danger,
}

/// Something that raised or lowered the confidence. The effects add up to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Factor {
    pub name: String,
    pub effect: f64,
}

/// What a finished run concluded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    pub engine: Option<Engine>,
    pub root_cause: String,
    pub inconclusive: bool,
    /// Null when it is not known.
    #[serde(default)]
    pub mechanism: Option<Mechanism>,
    /// The run was cut short, and this was put together from its trail.
    pub salvaged: bool,
    pub affected_window: Option<AffectedWindow>,
    pub pinpointed_target: Option<Pinpoint>,
    /// From the cause to the alert.
    pub causal_chain: Vec<String>,
    pub ruled_out: Vec<String>,
    pub unavailable: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub suggested_actions: Vec<Action>,
    pub confidence: f64,
    pub confidence_factors: Vec<Factor>,
    pub findings_md: String,
    pub usage: Usage,
    pub model: Option<String>,
}

#[derive(PartialEq, PartialOrd)]
enum Thoroughness {
    Computed,
    Salvaged,
    Whole,
}

impl Findings {
    fn thoroughness(&self) -> Thoroughness {
        match self.engine {
            Some(Engine::Model) if self.salvaged => Thoroughness::Salvaged,
            Some(Engine::Model) => Thoroughness::Whole,
            Some(Engine::Computed) | None => Thoroughness::Computed,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct RelatedAlert {
    pub incident_id: IncidentId,
    pub rule: String,
    pub severity: Severity,
    pub status: IncidentStatus,
    pub fired_at: Time,
    pub service: Option<String>,
    pub device_id: Option<String>,
    pub shares: Shares,
}

/// What two alerts have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shares {
    Service,
    Host,
    Edge,
    /// Nothing else.
    Time,
}

/// One generation of an incident's investigation, as users see it.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct Report {
    pub incident_id: IncidentId,
    pub generation: i64,
    pub status: ReportStatus,
    pub status_reason: Option<String>,
    /// `status_reason` for programs.
    pub reason: Option<Reason>,
    #[serde(flatten)]
    pub findings: Findings,
    #[serde(flatten)]
    pub correlation: Correlation,
    pub related_alerts: Vec<RelatedAlert>,
    pub tool_call_count: i64,
    pub locale: Option<Locale>,
    pub worker_id: Option<String>,
    pub created_at: Option<Time>,
    pub ready_at: Option<Time>,
    /// The earlier incident that this report was written for.
    pub reused_from: Option<IncidentId>,
    /// The earlier generation that this report is. The newest run did worse, for the `reason` that is given.
    pub kept_from: Option<i64>,
    /// For a skipped incident, an investigated one with the same top suspect.
    pub same_suspect_as: Option<IncidentId>,
    /// The verdict on this generation.
    pub feedback: Option<Feedback>,
    /// The last ready report, while this one is not ready. If this one is computed or salvaged, the last that was neither.
    #[schema(no_recursion)]
    pub previous: Option<Box<Report>>,
}

impl Report {
    pub fn because(self, reason: Option<Reason>) -> Self {
        Self { status_reason: reason.as_ref().map(Reason::to_string), reason, ..self }
    }

    /// Where this report's trail is stored.
    pub fn job(&self) -> Job {
        Job {
            incident_id: self.reused_from.unwrap_or(self.incident_id),
            generation: self.kept_from.unwrap_or(self.generation),
        }
    }

    /// Whether this report is worth more than a later run that went wrong in some way.
    pub fn outranks(&self, later: &Findings, why: Option<&Reason>, gaps: &[Gap]) -> bool {
        let has_failed = match why {
            None | Some(Reason::NoProvider) => false,
            // The model was at work until a limit stopped it, and may have found something new.
            Some(Reason::CutOff | Reason::MaxSteps | Reason::RunTokens) => later.confidence < self.findings.confidence,
            Some(_) => true,
        };
        let has_lost_sight =
            later.inconclusive && !self.findings.inconclusive && gaps.len() > self.correlation.gaps.len();
        let is_refuted = self.feedback.as_ref().is_some_and(|feedback| feedback.verdict == Verdict::Wrong);
        !is_refuted && (has_lost_sight || has_failed && self.findings.thoroughness() > later.thoroughness())
    }

    /// This report if it is ready, or else the last one that was.
    pub fn readable(&self) -> Option<&Self> {
        if self.status == ReportStatus::Ready { Some(self) } else { self.previous.as_deref() }
    }
}
