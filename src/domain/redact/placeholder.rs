//! What stands in for a secret.

use super::{Span, hmac_sha256};

const OPENING: &str = "[redacted:";
const DIGITS: usize = 8;
const LENGTH: usize = OPENING.len() + DIGITS + "]".len();

pub fn of(secret: &str, salt: &str) -> String {
    format!("{OPENING}{}]", &hmac_sha256(salt.as_bytes(), &[secret.as_bytes()])[..DIGITS])
}

/// The text after the placeholder that it starts with.
pub fn strip(text: &str) -> Option<&str> {
    let (digits, rest) = text.strip_prefix(OPENING)?.split_at_checked(DIGITS)?;
    rest.strip_prefix(']').filter(|_| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Whether the span lies within one placeholder.
pub fn covers(text: &str, span: &Span) -> bool {
    (span.end.saturating_sub(LENGTH)..=span.start).any(|start| text.get(start..).and_then(strip).is_some())
}
