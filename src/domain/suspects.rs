//! The result of `correlate_incident`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Change, Edge, Mechanism, Signal, Target, Time, Unit, Window};

/// Epoch seconds and a value.
pub type Point = (u32, f32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub target: Target,
    /// 0 to 1.
    pub score: f64,
    pub onset: Time,
    /// The most telling first.
    pub signals: Vec<Signal>,
    /// The suspect that this one's trouble comes from, if it looks like a symptom.
    pub explained_by: Option<String>,
    pub chart: Option<Chart>,
    #[serde(default)]
    pub mechanism: Option<Mechanism>,
    /// Whether nothing is known to lead from the alert to it.
    #[serde(default)]
    pub unlinked: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Chart {
    /// A metric's name, or a rule's expression without its threshold.
    pub name: String,
    pub unit: Unit,
    #[schema(value_type = Vec<Vec<f64>>)]
    pub samples: Vec<Point>,
}

/// The series that the alert's rule watches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Firing {
    #[serde(flatten)]
    pub chart: Chart,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
    /// When it left its baseline.
    #[serde(default)]
    pub since: Option<Time>,
}

/// A source that could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub source: String,
    pub detail: String,
    /// Whether the rest of it was read.
    #[serde(default)]
    pub partial: bool,
}

/// How much of the metrics the ranking saw.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub series: usize,
    /// Series beyond the budget.
    pub left_out: usize,
    /// The largest metrics among those left out.
    pub left_out_metrics: Vec<String>,
    /// Of those left out, the series that Prometheus did not screen either.
    #[serde(default)]
    pub unscreened: usize,
    /// Services and hosts that moved in the screening, and did not fit the budget.
    #[serde(default)]
    pub moved_but_unread: usize,
}

impl Coverage {
    /// Of two sources together.
    pub fn with(self, other: &Self) -> Self {
        Self {
            series: self.series + other.series,
            left_out: self.left_out + other.left_out,
            left_out_metrics: [&self.left_out_metrics[..], &other.left_out_metrics].concat(),
            unscreened: self.unscreened + other.unscreened,
            moved_but_unread: self.moved_but_unread + other.moved_but_unread,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Correlation {
    /// Ranked. Weak ones are listed too when nothing stands out.
    pub suspects: Vec<Suspect>,
    /// Whether the first suspect stands out from ordinary noise.
    pub stands_out: bool,
    /// The estimated chance that the first suspect is the cause.
    pub suspect_confidence: f64,
    pub onset: Option<Time>,
    pub examined: Option<Window>,
    pub firing: Option<Firing>,
    pub changes: Vec<Change>,
    /// The calls between the alert's service and the suspects.
    #[schema(value_type = Vec<Vec<String>>)]
    pub edges: Vec<Edge>,
    /// The sources that were asked.
    pub sources: Vec<String>,
    pub gaps: Vec<Gap>,
    pub coverage: Coverage,
    /// What explains the alert with nobody to blame, such as a certificate's date.
    #[serde(default)]
    pub notice: Option<Suspect>,
    /// Whether no source knows the service that the alert names.
    #[serde(default)]
    pub unknown_service: bool,
}

impl Correlation {
    /// Whether every source that was asked gave nothing.
    pub fn is_blind(&self) -> bool {
        self.sources.iter().all(|source| self.gaps.iter().any(|gap| gap.source == *source && !gap.partial))
    }

    pub fn patient_zero(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|_| self.stands_out)
    }
}
