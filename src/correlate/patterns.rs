//! Groups one writer's log lines into patterns.

use std::{hash::Hasher, time::Duration};

use fnv::FnvHasher;
use foldhash::{HashMap, HashMapExt};

use super::lines::{self, Read};
use crate::domain::{Level, LogLine, Time};

/// Later words are mostly payload, and would split one message into many patterns.
const WORDS: usize = 24;
const BYTES: usize = 600;
const PATTERNS_PER_SHAPE: usize = 32;
/// Lines are alike when three in four of their words are the same.
const ALIKE: (usize, usize) = (3, 4);
/// A stack trace's lines follow its message within this time.
const SAME_EVENT: Duration = Duration::from_millis(500);

/// A line, with the stack trace that follows it on lines of their own.
#[derive(Debug)]
pub struct Event<'a> {
    pub line: &'a LogLine,
    pub read: Read<'a>,
}

#[derive(Debug)]
pub struct Pattern<'a> {
    /// Oldest first.
    pub events: Vec<Event<'a>>,
    pub level: Level,
    /// Hashes of its words. Zero is a place that varies.
    words: Vec<u64>,
}

fn events(all: &[LogLine]) -> Vec<Event<'_>> {
    let mut events: Vec<Event<'_>> = Vec::with_capacity(all.len());
    for line in all.iter().filter(|line| line.text.trim_end().contains('\n') || !lines::is_a_frame(&line.text)) {
        let is_its_trace = |last: &&mut Event<'_>| {
            line.at.since(last.line.at) <= SAME_EVENT
                && lines::is_a_cause(&line.text)
                && !lines::is_a_cause(&last.line.text)
        };
        match events.last_mut().filter(is_its_trace) {
            Some(last) => {
                last.read.cause = line.text.lines().next().map(|cause| cause.trim_start_matches("Caused by: ").into())
            }
            None => {
                let read = lines::read(&line.text);
                events.push(Event { line, read: Read { level: read.level.max(line.level), ..read } });
            }
        }
    }
    events
}

/// Hashes the first words of a text. Any with a digit in it is a value, and is left out.
fn words(text: &str, into: &mut Vec<u64>) {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || *byte == b'-' || *byte == b'_';
    let all = text.as_bytes()[..text.len().min(BYTES)].split(|byte| !is_in_word(byte));
    let constant = all.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit));
    into.extend(constant.take(WORDS).map(|word| {
        let mut hasher = FnvHasher::default();
        hasher.write(word);
        hasher.finish()
    }));
}

/// Lines of one level with as many words, most of them the same, are one pattern. Takes them oldest first.
pub fn group_lines(all: &[LogLine]) -> Vec<Pattern<'_>> {
    let mut patterns: Vec<Pattern<'_>> = Vec::new();
    let mut shapes: HashMap<(Level, usize, u64), Vec<usize>> = HashMap::new();
    let mut hashes = Vec::new();
    for event in events(all) {
        hashes.clear();
        let Read { message, cause, details, .. } = &event.read;
        let said = [cause.as_deref().unwrap_or_default(), if message.is_empty() { details } else { message }];
        said.into_iter().for_each(|text| words(text, &mut hashes));
        let level = event.read.gravity();
        let shape = shapes.entry((level, hashes.len(), hashes.first().copied().unwrap_or(0))).or_default();
        let same_words = |&id: &usize| (patterns[id].words.iter().zip(&hashes).filter(|(a, b)| a == b).count(), id);
        match shape.iter().map(same_words).max() {
            Some((same, id)) if same * ALIKE.1 >= hashes.len() * ALIKE.0 || shape.len() == PATTERNS_PER_SHAPE => {
                patterns[id].words.iter_mut().zip(&hashes).filter(|(a, b)| a != b).for_each(|(word, _)| *word = 0);
                patterns[id].events.push(event);
            }
            _ => {
                shape.push(patterns.len());
                patterns.push(Pattern { events: vec![event], level, words: hashes.clone() });
            }
        }
    }
    patterns
}

impl Pattern<'_> {
    pub fn began(&self) -> Time {
        self.events[0].line.at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quotes(texts: &[&str]) -> Vec<(usize, String)> {
        let all: Vec<_> =
            texts.iter().map(|text| LogLine { at: Time(0), text: text.to_string(), level: None }).collect();
        group_lines(&all).iter().map(|pattern| (pattern.events.len(), pattern.events[0].read.quote(40))).collect()
    }

    #[test]
    fn lines_that_differ_in_their_values_are_one_pattern() {
        let found = quotes(&[
            "12:00:01 ERROR charge of order 17 failed for user anna: card declined",
            "12:00:02 ERROR pool exhausted: 50 of 50 in use",
            "12:00:03 ERROR charge of order 9f3a-11 failed for user bob: card declined",
        ]);
        assert_eq!(found.iter().map(|(count, _)| *count).collect::<Vec<_>>(), [2, 1]);
    }

    #[test]
    fn json_lines_are_told_apart_by_their_messages() {
        let line = |message| {
            format!(
                r#"{{"@timestamp":"x","ecs.version":"1","log.level":"ERROR","log.logger":"a.b.c","message":"{message}"}}"#
            )
        };
        assert_eq!(
            quotes(&[&line("no stock"), &line("card declined")]),
            [(1, "no stock".into()), (1, "card declined".into())]
        );
    }

    #[test]
    fn a_stack_trace_on_lines_of_its_own_gives_its_message_its_cause() {
        let python = ["ERROR unhandled", "Traceback (most recent call last):", "  File \"a\"", "KeyError: 'code'"];
        let java = ["ERROR save failed", "a.Outer: x", "\tat a.ErrorHandler", "Caused by: a.Deep: z", "\t... 7 more"];
        let expected = [(1, "ERROR unhandled: KeyError: 'code'".into()), (1, "ERROR save failed: a.Deep: z".into())];
        assert_eq!(quotes(&[&python[..], &java].concat()), expected);
    }
}
