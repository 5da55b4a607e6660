//! Finds every trigger in one pass, and hands each to its reader.
//!
//! The time is linear because of one rule: a reader either looks a bounded way around its trigger, or reports how far
//! it has read, and is not called again before that point.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{Span, addresses, commands, cursor::Cursor, decode::Decoded, fields, kubernetes, names, urls, vendors};

/// Text can hide a trigger behind these. Every other encoding leaves its triggers whole.
const ESCAPES: [&str; 5] = ["%", "\\", "\x1b", "#033", "&quot;"];

#[derive(Clone, Copy)]
enum Trigger {
    Escape,
    Name,
    Url,
    Webhook,
    AtSign,
    PrivateKey,
    SecretObject,
    Vendor(&'static str),
    Program(usize),
}

struct Triggers {
    searcher: AhoCorasick,
    by_pattern: Vec<Trigger>,
}

static TRIGGERS: LazyLock<Triggers> = LazyLock::new(|| {
    let mut all = vec![("://", Trigger::Url), ("@", Trigger::AtSign), (vendors::PEM_OPENING, Trigger::PrivateKey)];
    all.extend(ESCAPES.map(|escape| (escape, Trigger::Escape)));
    all.extend(names::STEMS.split_whitespace().map(|stem| (stem, Trigger::Name)));
    all.extend(urls::WEBHOOKS.map(|address| (address, Trigger::Webhook)));
    all.extend(kubernetes::MARKERS.map(|marker| (marker, Trigger::SecretObject)));
    all.extend(vendors::prefixes().map(|prefix| (prefix, Trigger::Vendor(prefix))));
    all.extend(commands::names().map(|(name, program)| (name, Trigger::Program(program))));
    let (patterns, by_pattern): (Vec<_>, _) = all.into_iter().unzip();
    let searcher = AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(patterns);
    Triggers { searcher: searcher.expect("a few hundred short patterns fit"), by_pattern }
});

/// For each reader that may read far, the offset up to which it has read.
#[derive(Default)]
struct Progress {
    fields: usize,
    webhooks: usize,
    private_keys: usize,
    secret_objects: usize,
    vendors: usize,
    programs: [usize; commands::PROGRAMS.len()],
}

pub fn has_trigger(text: &str) -> bool {
    TRIGGERS.searcher.is_match(text)
}

/// In no order, and they may overlap.
pub fn secrets(text: &str) -> Vec<Span> {
    if !has_trigger(text) {
        return Vec::new();
    }
    match Decoded::unescaped(text) {
        Some(plain) => in_unescaped(&plain.text).into_iter().map(|span| plain.original(span)).collect(),
        None => in_unescaped(text),
    }
}

/// Percent-encoded text is read both ways: `%20` separates words in a nested query, but not in a password.
fn in_unescaped(text: &str) -> Vec<Span> {
    let mut found = in_plain(text);
    if let Some(decoded) = Decoded::percent_decoded(text) {
        found.extend(in_plain(&decoded.text).into_iter().map(|span| decoded.original(span)));
    }
    found
}

fn in_plain(text: &str) -> Vec<Span> {
    let (mut found, mut done) = (Vec::new(), Progress::default());
    for hit in TRIGGERS.searcher.find_overlapping_iter(text) {
        let (start, end) = (Cursor { text, at: hit.start() }, Cursor { text, at: hit.end() });
        let found = &mut found;
        let unless_read = |done: &mut usize, read: &mut dyn FnMut() -> usize| {
            if start.at >= *done {
                *done = read();
            }
        };
        match TRIGGERS.by_pattern[hit.pattern()] {
            Trigger::Escape => {}
            Trigger::Url => found.extend(urls::user_info(end)),
            Trigger::AtSign => found.extend(addresses::around(start)),
            Trigger::Name => unless_read(&mut done.fields, &mut || fields::read(start, found)),
            Trigger::Webhook => unless_read(&mut done.webhooks, &mut || urls::read_webhook(end, found)),
            Trigger::PrivateKey => unless_read(&mut done.private_keys, &mut || vendors::read_pem(start, found)),
            Trigger::SecretObject => unless_read(&mut done.secret_objects, &mut || kubernetes::read(end, found)),
            Trigger::Vendor(prefix) => unless_read(&mut done.vendors, &mut || vendors::read(start, prefix, found)),
            Trigger::Program(program) => {
                unless_read(&mut done.programs[program], &mut || commands::read(start, program, found));
            }
        }
    }
    found.retain(|span| !span.is_empty());
    found
}
