//! What was seen around an alert: redacted, versioned and complete, so that the diagnosis is a pure function of it.
//!
//! Scenes are stored and exported. A field that is added here needs a default, and any other change a new format.

mod file;

use std::sync::Arc;

pub use file::{PackedReading, SceneError, SceneFile, is_packed, pack, unpack};
use serde::{Deserialize, Serialize};

use crate::domain::{
    Alert, Change, Coverage, Edge, LabelNames, LogStream, Series, Time, Trace, Window, cluster::Cluster,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    pub question: Question,
    /// One for each source that was asked. Incidents that are close in time share them.
    pub readings: Vec<Arc<Reading>>,
}

/// The part of a scene that is one incident's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub alert: Alert,
    pub fired_at: Time,
    /// A reading that was made for a later incident counts only up to this window's end.
    pub window: Window,
    /// The series of the alert's rule, without its threshold.
    pub symptom: Option<Series>,
    pub changes: Vec<Change>,
    /// From the settings, like the names.
    pub edges: Vec<Edge>,
    pub names: LabelNames,
}

/// What one source held, or why it is not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub source: String,
    /// The cluster that the source's `labels` name.
    pub cluster: Option<String>,
    pub window: Window,
    /// Why all or a part of it is missing.
    pub gap: Option<String>,
    pub metrics: Metrics,
    pub logs: Logs,
    pub traces: Vec<Trace>,
    pub kubernetes: Option<Cluster>,
    /// The calls that the source keeps a list of.
    pub edges: Vec<Edge>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub step_seconds: u32,
    /// Sorted by name and labels.
    pub series: Vec<Series>,
    /// The last day of a few series that moved, coarsely.
    pub history: Vec<Series>,
    pub coverage: Coverage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Logs {
    /// The oldest line that the store holds in the window.
    pub begin: Option<Time>,
    /// A writer has two: one of the lines with a notable word, and one of the others.
    pub streams: Vec<LogStream>,
}

impl Reading {
    pub fn is_empty(&self) -> bool {
        self.metrics.series.is_empty()
            && self.logs.streams.is_empty()
            && self.traces.is_empty()
            && self.kubernetes.is_none()
    }
}
