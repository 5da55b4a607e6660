//! Groups log lines into patterns, and finds those that are new or surging.

use std::sync::LazyLock;

use foldhash::{HashMap, HashMapExt};
use regex::Regex;

use super::Clue;
use crate::domain::{Kind, LogLine, LogSample, Signal, Target, Time, Unit, Window, text};

/// The lines worth fetching, as a pattern that Loki reads too.
pub const TROUBLE_WORDS: &str =
    "(?i)error|exception|fatal|panic|warn|fail|timeout|timed out|refused|denied|unable|killed|out of memory";

static SEVERE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)error|exception|fatal|panic|refused|killed|out of memory").expect("a valid pattern")
});

/// Later words are mostly payload, and would split one message into many patterns.
const WORDS: usize = 24;
const PATTERNS_PER_SHAPE: usize = 32;

#[derive(Debug)]
pub struct Pattern<'a> {
    /// The earliest line.
    pub first: &'a LogLine,
    /// The positions of its lines, oldest first.
    pub lines: Vec<usize>,
    /// Hashes of its words. Zero is a place that varies.
    words: Vec<u64>,
}

/// Hashes the first words of a line. Any with a digit in it is a value, and is left out.
fn words(line: &str, into: &mut Vec<u64>) {
    const SEED: u64 = 0xcbf2_9ce4_8422_2325;
    into.clear();
    let (mut hash, mut is_value) = (SEED, false);
    for &byte in line.as_bytes().iter().take(600).chain(b" ") {
        if byte.is_ascii_alphanumeric() || byte >= 0x80 || byte == b'-' || byte == b'_' {
            is_value |= byte.is_ascii_digit();
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        } else {
            if hash != SEED && !is_value {
                into.push(hash);
            }
            if into.len() == WORDS {
                return;
            }
            (hash, is_value) = (SEED, false);
        }
    }
}

/// Lines of one service with as many words, most of them the same, are one pattern. Takes them oldest first.
pub fn group_lines(lines: &[LogLine]) -> Vec<Pattern<'_>> {
    let mut patterns: Vec<Pattern<'_>> = Vec::new();
    let mut shapes: HashMap<(&str, usize, u64), Vec<usize>> = HashMap::new();
    let mut hashes = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        words(&line.text, &mut hashes);
        let shape = shapes.entry((&line.service, hashes.len(), hashes.first().copied().unwrap_or(0))).or_default();
        let alike = |&id: &usize| (patterns[id].words.iter().zip(&hashes).filter(|(a, b)| a == b).count(), id);
        match shape.iter().map(alike).max() {
            Some((same, id)) if same * 4 >= hashes.len() * 3 || shape.len() == PATTERNS_PER_SHAPE => {
                patterns[id].words.iter_mut().zip(&hashes).filter(|(a, b)| a != b).for_each(|(word, _)| *word = 0);
                patterns[id].lines.push(index);
            }
            _ => {
                shape.push(patterns.len());
                patterns.push(Pattern { first: line, lines: vec![index], words: hashes.clone() });
            }
        }
    }
    patterns
}

/// How surprising `after` events are, given `before`, and the exposure of each. About 1 at the edge of chance.
pub(super) fn surge(before: (f32, f32), after: (f32, f32)) -> f32 {
    let expected = (before.0 + 0.7) * after.1 / before.1;
    let ratio = after.0 / expected;
    if !ratio.is_finite() || ratio <= 1.0 {
        return 0.0;
    }
    let surprise = after.0 * ratio.ln() - (after.0 - expected);
    ratio.ln().min(4.0) * surprise / (surprise + 3.0)
}

#[derive(Default)]
pub struct Patterns {
    sample: LogSample,
    groups: Vec<Vec<usize>>,
}

impl Patterns {
    pub fn new(mut sample: LogSample) -> Self {
        sample.lines.sort_by_key(|line| line.at);
        let groups = group_lines(&sample.lines).into_iter().map(|pattern| pattern.lines).collect();
        Self { sample, groups }
    }

    /// The minutes of `window` for which a service's lines were read.
    fn minutes_read(&self, service: &str, window: Window) -> f32 {
        let unread = self.sample.unread.iter().filter(|(of, _)| of == service);
        let missing = unread.map(|(_, gap)| gap.end.min(window.end).since(gap.start.max(window.start))).sum();
        window.length().saturating_sub(missing).as_secs_f32().max(0.1) / 60.0
    }

    fn clue(&self, group: &[usize], onset: Time) -> Option<Clue> {
        let LogSample { lines, window, .. } = &self.sample;
        let split = group.partition_point(|&line| lines[line].at < onset);
        let first = &lines[*group.get(split)?];
        let before = (split as f32, self.minutes_read(&first.service, Window { end: onset, ..*window }));
        let after =
            ((group.len() - split) as f32, self.minutes_read(&first.service, Window { start: onset, ..*window }));
        let strength = surge(before, after) * if SEVERE.is_match(&first.text) { 1.0 } else { 0.5 };
        (strength > 0.0).then(|| Clue {
            target: Target::service(&first.service),
            strength,
            signal: Signal {
                kind: Kind::Logs,
                name: String::new(),
                before: Some((before.0 / before.1).into()),
                after: Some((after.0 / after.1).into()),
                unit: Unit::PerMinute,
                onset: first.at,
                quote: Some(text::line(&first.text, 300)),
            },
        })
    }

    /// Each pattern at the onset that suits it best.
    pub fn own_clues(&self) -> impl Iterator<Item = Clue> {
        self.groups.iter().filter_map(|group| {
            let starts = group.iter().step_by(group.len().div_ceil(8)).map(|&line| self.sample.lines[line].at);
            // A burst in the last seconds has not yet shown that it lasts.
            let latest =
                self.sample.window.end - (self.sample.window.length() / 4).min(std::time::Duration::from_secs(60));
            starts.filter_map(|at| self.clue(group, at.min(latest))).max_by(|a, b| a.strength.total_cmp(&b.strength))
        })
    }

    pub fn clues_from(&self, onset: Time) -> impl Iterator<Item = Clue> {
        self.groups.iter().filter_map(move |group| self.clue(group, onset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_differ_in_their_values_are_one_pattern() {
        let lines: Vec<_> = [
            ("pay", "12:00:01 ERROR charge of order 17 failed for user anna: card declined"),
            ("pay", "12:00:02 ERROR pool exhausted: 50 of 50 in use"),
            ("pay", "12:00:03 ERROR charge of order 9f3a-11 failed for user bob: card declined"),
            ("cart", "12:00:04 ERROR pool exhausted: 8 of 8 in use"),
        ]
        .map(|(service, text)| LogLine { at: Time(0), service: service.into(), text: text.into() })
        .into();
        let groups: Vec<_> = group_lines(&lines).into_iter().map(|pattern| pattern.lines).collect();
        assert_eq!(groups, [vec![0, 2], vec![1], vec![3]]);
    }
}
