//! Replaces credentials and e-mail addresses in outside text, once, where it comes in.
//!
//! `scan` looks for trigger words in one pass, and hands each to the reader that knows the structure around it. A name
//! alone proves little, since errors speak of tokens and secrets all the time, so `judge` weighs three things: what the
//! name promises, how firmly the value is bound to it, and what the value looks like.

mod addresses;
mod commands;
mod cursor;
mod decode;
mod fields;
mod headers;
mod judge;
mod kubernetes;
mod names;
mod pairs;
mod placeholder;
mod scan;
mod shape;
#[cfg(test)]
mod tests;
mod urls;
mod values;
mod vendors;
mod words;

use std::{borrow::Cow, cmp::Reverse, ops::Range};

use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use sha2::Sha256;

use super::Labels;

/// Byte offsets into the text being read.
type Span = Range<usize>;

/// Hiding one secret can change how its neighbour reads, so text is read again until it settles. The bound keeps the
/// time linear.
const MOST_PASSES: usize = 4;

pub struct Redactor {
    /// Keys the placeholders, so that nobody can test guesses against one.
    salt: String,
    /// The configured secrets, and the operator's patterns.
    configured: Vec<Regex>,
}

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    hex::encode(mac.finalize().into_bytes())
}

impl Redactor {
    pub fn new(salt: &str, secrets: &[String], patterns: &[Regex]) -> Self {
        let literals = secrets.iter().filter_map(|secret| Regex::new(&regex::escape(secret)).ok());
        Self { salt: salt.into(), configured: literals.chain(patterns.iter().cloned()).collect() }
    }

    /// The text without its secrets, and without NUL, which PostgreSQL can't store.
    pub fn clean<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut secrets = scan::secrets(text);
        secrets.extend(self.configured_secrets(text));
        let Some(mut cleaned) = self.hide(text, secrets) else { return text.into() };
        for _ in 1..MOST_PASSES {
            let Some(cleaner) = self.hide(&cleaned, scan::secrets(&cleaned)) else { break };
            cleaned = cleaner;
        }
        cleaned.into()
    }

    /// For a model's text. It was shown only redacted text, and the general rules could break its JSON.
    pub fn clean_configured<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide(text, self.configured_secrets(text)).map_or(text.into(), Cow::Owned)
    }

    pub fn clean_in_place(&self, text: &mut String) {
        if let Cow::Owned(cleaned) = self.clean(text) {
            *text = cleaned;
        }
    }

    /// Also hides the whole value of a label whose name and value say that it is a secret.
    pub fn clean_labels(&self, labels: &mut Labels) {
        if labels.keys().any(|name| name.bytes().any(|byte| matches!(byte, b'\0' | b'@'))) {
            *labels = std::mem::take(labels).into_iter().map(|(k, v)| (self.clean(&k).into_owned(), v)).collect();
        }
        let in_kubernetes = labels.contains_key(kubernetes::NAMESPACE);
        for (name, value) in labels {
            if scan::has_trigger(name) && judge::is_secret_label(name, value, in_kubernetes) {
                *value = placeholder::of(value, &self.salt);
            } else {
                self.clean_in_place(value);
            }
        }
    }

    /// Of each match, the first group that takes part in it, or else all of it.
    fn configured_secrets(&self, text: &str) -> Vec<Span> {
        let mut secrets = Vec::new();
        // Testing first spares most text the allocation that capturing needs.
        for pattern in self.configured.iter().filter(|pattern| pattern.is_match(text)) {
            for found in pattern.captures_iter(text) {
                secrets.extend(found.iter().skip(1).flatten().next().or(found.get(0)).map(|group| group.range()));
            }
        }
        secrets
    }

    /// `None` when there is nothing to change.
    fn hide(&self, text: &str, mut secrets: Vec<Span>) -> Option<String> {
        secrets.retain(|secret| !secret.is_empty() && !placeholder::covers(text, secret));
        if secrets.is_empty() && !text.contains('\0') {
            return None;
        }
        secrets.sort_by_key(|secret| (secret.start, Reverse(secret.end)));
        let (mut cleaned, mut done) = (String::new(), 0);
        for secret in secrets {
            if secret.start >= done {
                cleaned += &text[done..secret.start];
                cleaned += &placeholder::of(&text[secret.clone()], &self.salt);
            }
            done = done.max(secret.end);
        }
        Some((cleaned + &text[done..]).replace('\0', "\u{fffd}"))
    }
}
