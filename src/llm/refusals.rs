//! What a provider's error means, and how long it is worth waiting for.

use std::time::Duration;

use crate::net::{Again, HttpError};

/// A run that waits holds back the computed report too, and a provider that is down is asked again when it is back.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const SHORT_PATIENCE: Duration = Duration::from_secs(3);

const OVERFLOW: [&str; 6] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "prompt is too long",
    "maximum number of tokens",
];
const NO_CREDIT: [&str; 3] = ["insufficient_quota", "spend_limit_reached", "credit balance"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    Overflow,
    WantsCompletionTokens,
    BadRequest,
    /// No credit, or credentials that it refuses.
    Account,
    /// It asks us to come back.
    Busy,
    Broken,
    Unreachable,
    Other,
}

impl Failure {
    pub fn of(error: &HttpError) -> Self {
        let (status, retry_after, body) = match error {
            HttpError::Status { status, retry_after, body } => (status.as_u16(), retry_after, body.to_lowercase()),
            HttpError::Transport(_) | HttpError::TimedOut => return Self::Unreachable,
            HttpError::TooLarge(_) | HttpError::Malformed(_) => return Self::Other,
        };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
        match status {
            _ if says(&OVERFLOW) => Self::Overflow,
            _ if says(&NO_CREDIT) => Self::Account,
            400 | 422 if says(&["use 'max_completion_tokens'"]) => Self::WantsCompletionTokens,
            400 | 422 => Self::BadRequest,
            401..=403 => Self::Account,
            429 | 529 => Self::Busy,
            _ if error.retry().is_none() => Self::Other,
            _ if retry_after.is_some() => Self::Busy,
            _ => Self::Broken,
        }
    }

    /// Whether the same request may be served later.
    pub fn passes(self) -> bool {
        matches!(self, Self::Account | Self::Busy | Self::Broken | Self::Unreachable)
    }

    /// A model that has a fallback is not waited for.
    pub fn again(self, error: &HttpError, has_fallback: bool) -> Option<Again> {
        let patience = match self {
            Self::Busy if !has_fallback => Duration::MAX,
            Self::Broken if !has_fallback => OUTAGE_PATIENCE,
            Self::Busy | Self::Broken | Self::Unreachable => SHORT_PATIENCE,
            _ => return None,
        };
        Some(Again { after: error.retry()?, patience })
    }
}
