//! What the sources return, in one shape for all of them.

use super::{Labels, Time, Window};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series {
    pub name: String,
    pub labels: Labels,
    /// Epoch seconds and finite values, oldest first.
    pub samples: Vec<(u32, f64)>,
}

impl Series {
    /// `name{label="value", …}`
    pub fn selector(&self) -> String {
        let pairs: Vec<_> = self.labels.iter().map(|(k, v)| format!("{k}={}", super::text::literal(v))).collect();
        format!("{}{{{}}}", self.name, pairs.join(","))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct LogLine {
    pub at: Time,
    pub service: String,
    pub text: String,
}

/// Lines, and how much of the window they stand for.
#[derive(Debug, Clone, Default)]
pub struct LogSample {
    pub lines: Vec<LogLine>,
    /// From the oldest line that the store holds.
    pub window: Window,
    /// The stretches left unread for services that wrote too much.
    pub unread: Vec<(String, Window)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Span {
    pub id: String,
    pub parent: Option<String>,
    pub service: String,
    pub operation: String,
    pub start_micros: i64,
    pub micros: i64,
    /// The message of a failed span; it may be empty.
    pub error: Option<String>,
    /// The service that a client span called, where it says so.
    pub peer: Option<String>,
    pub is_client: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    pub id: String,
    pub spans: Vec<Span>,
}

/// A caller and its callee.
pub type Edge = (String, String);
