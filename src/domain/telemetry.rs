//! What the sources return, in one shape for all of them.

use serde::{Deserialize, Serialize};

use super::{Labels, Target, Time, Window};

/// Epoch seconds and a finite value.
pub type Sample = (u32, f64);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub labels: Labels,
    /// Oldest first.
    #[serde(with = "super::runs")]
    pub samples: Vec<Sample>,
}

impl Series {
    /// `name{label="value", …}`
    pub fn selector(&self) -> String {
        let pairs: Vec<_> = self.labels.iter().map(|(k, v)| format!("{k}={}", super::text::literal(v))).collect();
        format!("{}{{{}}}", self.name, pairs.join(","))
    }

    pub fn samples_until(&self, end: Time) -> &[Sample] {
        &self.samples[..self.samples.partition_point(|sample| sample.0 <= end.secs())]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

impl Level {
    /// A word, or a number as pino and bunyan write it.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "error" | "err" | "eror" | "fatal" | "panic" | "critical" | "crit" | "severe" | "emerg" | "alert"
            | "50" | "60" => Some(Self::Error),
            "warning" | "warn" | "wrn" | "40" => Some(Self::Warning),
            "info" | "information" | "inf" | "notice" | "note" | "log" | "debug" | "trace" | "10" | "20" | "30" => {
                Some(Self::Info)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Time,
    pub text: String,
    /// Where the store keeps it apart from the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
}

/// Some of one writer's lines.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LogStream {
    pub writer: Target,
    /// Oldest first.
    pub lines: Vec<LogLine>,
    /// The stretch that was left unread, because it wrote too much.
    pub unread: Option<Window>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub id: String,
    pub parent: Option<String>,
    pub service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub operation: String,
    pub start_micros: i64,
    pub micros: i64,
    /// The message of a failed span; it may be empty.
    pub error: Option<String>,
    /// The service that a client span called, where it says so.
    pub peer: Option<String>,
    pub is_client: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub id: String,
    pub spans: Vec<Span>,
}

/// A caller and its callee.
pub type Edge = (String, String);
