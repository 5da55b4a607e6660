//! Warnings from loops that try again at once, and would otherwise flood the log.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

const QUIET: Duration = Duration::from_secs(30);

pub struct Complaint {
    what: &'static str,
    last: Option<Instant>,
}

impl Complaint {
    pub fn new(what: &'static str) -> Self {
        Self { what, last: None }
    }

    /// Warns of an error, unless it has just done so.
    pub fn check<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &result
            && self.last.is_none_or(|last| last.elapsed() > QUIET)
        {
            self.last = Some(Instant::now());
            tracing::warn!("{}: {error}", self.what);
        }
        result.ok()
    }
}
