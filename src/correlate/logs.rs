//! Which log patterns are new, surging or gone.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    sync::LazyLock,
    time::Duration,
};

use regex::Regex;

use super::{
    Clue,
    lines::{self, Read},
    patterns::{Pattern, group_lines},
    shift::saturating,
};
use crate::{
    domain::{Kind, Level, Mechanism, Signal, Target, Time, Unit, Window},
    knowledge::{Blames, Explained, Knowledge},
    scene::Logs,
};

/// In characters.
const QUOTE: usize = 240;
/// A pattern that was never seen counts as seen this often.
const UNSEEN: f32 = 0.7;
const VARIANTS: usize = 12;
/// The logarithm of a rise beyond which more does not count, and the surprise that counts by half.
const LARGEST_RISE: f32 = 4.0;
const DOUBTFUL: f32 = 3.0;
const WARNING: f32 = 0.5;
/// A line that a knowledge file explains needs little repeating. Without a baseline it is only a hint.
const KNOWN_AND_NEW: f32 = 3.0;
const KNOWN: f32 = 1.0;
/// A single line that tells of a change, such as a reload.
const EVENT: f32 = 3.0;
const MOST_EVENT_LINES: usize = 5;
/// The onsets that are tried for each pattern.
const TRIES: usize = 8;
/// A burst in the last part of the window, or in its last minute, has not yet shown that it lasts.
const LAST_PART: u32 = 4;
const LAST_MINUTE: Duration = Duration::from_secs(60);
/// A pattern holds until this many of its usual gaps have passed.
const GAPS_UNTIL_OVER: u32 = 4;
/// So many ordinary lines are a steady stream, whose beginning or end means something.
const STEADY: usize = 20;
const LEAST_BASELINE: Duration = Duration::from_secs(30);
/// Per writer. The rarest beyond these are noise.
const MOST_PATTERNS: usize = 300;
/// One client made a surge if it sent this share of the lines since, and less than that before.
const ONE_CLIENT: f32 = 0.5;
const USUAL_CLIENT: f32 = 0.2;

/// So many events in so much time, or in so many tries.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub events: f32,
    pub exposure: f32,
}

/// How surprising `after` is, given `before`. About 1 at the edge of chance.
pub(super) fn surge(before: Count, after: Count) -> f32 {
    let expected = (before.events + UNSEEN) * after.exposure / before.exposure;
    let ratio = after.events / expected;
    if !ratio.is_finite() || ratio <= 1.0 {
        return 0.0;
    }
    ratio.ln().min(LARGEST_RISE) * saturating(after.events * ratio.ln() - (after.events - expected), DOUBTFUL)
}

/// One pattern of one writer.
pub struct Trend {
    pub writer: Target,
    pub level: Level,
    /// All that its newest line says.
    pub said: String,
    pub rules: Vec<Explained>,
    /// What its newest few lines say, if it is trouble.
    variants: BTreeSet<String>,
    quote: String,
    /// The name and message of the exception that it ends in.
    exception: Option<String>,
    times: Vec<Time>,
    /// The first address in each line.
    clients: Vec<Option<Ipv4Addr>>,
    /// From when the writer's lines are known, without `unread`.
    known: Window,
    unread: Option<Window>,
}

fn first_address(read: &Read<'_>) -> Option<Ipv4Addr> {
    let words = [&*read.message, &read.details]
        .into_iter()
        .flat_map(|text| text.split(|c: char| c != '.' && !c.is_ascii_digit()));
    words.filter(|word| word.len() >= "0.0.0.0".len()).find_map(|word| word.parse().ok())
}

fn tells_of_a_change(said: &str) -> bool {
    static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(alter|drop|lock) (table|index|system|role|user)|create (unique )?index|vacuum full|migrat|reload|sighup|shutdown|shutting down|sigterm|config(uration)?\S* (changed|updated)|feature.?flag|starting .*version|failover|promot";
        lines::pattern(&format!("(?i){words}"))
    });
    CHANGE.is_match(said)
}

impl Trend {
    fn new(
        pattern: Pattern<'_>,
        writer: &Target,
        known: Window,
        unread: Option<Window>,
        knowledge: &Knowledge,
    ) -> Self {
        let newest = &pattern.events[pattern.events.len() - 1].read;
        let said = newest.whole();
        let in_message = || Some(lines::exception_in(&newest.message)?).filter(|_| pattern.level > Level::Warning);
        let exception = newest.cause.as_deref().filter(|cause| lines::is_a_cause(cause)).or_else(in_message);
        // A line that says of itself that all is well may quote anybody's error.
        let mut rules = knowledge.explain(&said);
        rules.retain(|it| it.rule().about == Blames::System || newest.level.is_none_or(|level| level > Level::Info));
        Self {
            writer: writer.clone(),
            level: pattern.level,
            rules,
            variants: pattern
                .events
                .iter()
                .rev()
                .take(if pattern.level > Level::Info { VARIANTS } else { 0 })
                .map(|event| event.read.whole())
                .collect(),
            said,
            quote: newest.quote(QUOTE),
            exception: exception.map(|cause| Read { message: cause.into(), ..Read::default() }.quote(QUOTE)),
            times: pattern.events.iter().map(|event| event.line.at).collect(),
            clients: pattern.events.iter().map(|event| first_address(&event.read)).collect(),
            known,
            unread,
        }
    }

    pub fn is_trouble(&self) -> bool {
        self.level > Level::Info || self.rules.iter().any(|explained| explained.rule().mechanism.is_some())
    }

    /// Whether any of its lines has this in it. Lines of one pattern may differ in the address that they name.
    pub fn mentions(&self, text: &str) -> bool {
        self.variants.iter().any(|said| said.contains(text))
    }

    /// From its first line to its last.
    pub fn span(&self) -> Window {
        Window { start: self.times[0], end: self.times[self.times.len() - 1] }
    }

    /// Whether it tells of a request that was understood, and refused.
    pub fn is_turned_down(&self) -> bool {
        static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)unauthori[sz]ed|unauthenticated|forbidden|bad request|invalid.?argument|(status|code|answered|returned)\W{1,3}4(00|01|03|22)\b").expect("a valid pattern")
        });
        REFUSAL.is_match(&self.said)
    }

    /// The lines in a stretch, and the minutes of it that were read.
    fn count(&self, lines: usize, stretch: Window) -> Count {
        let missing = self.unread.map(|gap| gap.end.min(stretch.end).since(gap.start.max(stretch.start)));
        let read = stretch.length().saturating_sub(missing.unwrap_or_default()).max(Duration::from_millis(100));
        Count { events: lines as f32, exposure: read.as_secs_f32() / 60.0 }
    }

    fn around(&self, onset: Time) -> (usize, Count, Count) {
        let split = self.times.partition_point(|at| *at < onset);
        let before = self.count(split, Window { end: onset, ..self.known });
        (split, before, self.count(self.times.len() - split, Window { start: onset, ..self.known }))
    }

    fn signal(&self, kind: Kind, onset: Time, rates: Option<(Count, Count)>) -> Signal {
        let rate = |count: Count| f64::from(count.events / count.exposure);
        Signal {
            before: rates.map(|(before, _)| rate(before)),
            after: rates.map(|(_, after)| rate(after)),
            unit: Unit::PerMinute,
            quote: Some(self.exception.clone().unwrap_or_else(|| self.quote.clone())),
            mechanism: self.exception.as_ref().map(|_| Mechanism::Exception),
            ..Signal::new(kind, onset)
        }
    }

    fn has_baseline(&self) -> bool {
        self.times[0].since(self.known.start) >= LEAST_BASELINE
    }

    pub fn clue_from(&self, onset: Time) -> Option<Clue> {
        let (split, before, after) = self.around(onset);
        let (first, last) = (*self.times.get(split)?, self.times[self.times.len() - 1]);
        let is_known = self.rules.iter().any(|explained| explained.rule().mechanism.is_some());
        let strength = match (surge(before, after), self.level) {
            (surprise, _) if is_known && split == 0 && self.has_baseline() => {
                surprise.max(KNOWN_AND_NEW * saturating(after.events, 1.0))
            }
            (surprise, _) if is_known && split == 0 => surprise.max(KNOWN * saturating(after.events, 1.0)),
            (surprise, Level::Warning) if !is_known => surprise * WARNING,
            // More of the same ordinary lines is only more traffic.
            (_, Level::Info) if !is_known && split > 0 => 0.0,
            (surprise, _) => surprise,
        };
        let signal =
            self.signal(if self.is_trouble() { Kind::Logs } else { Kind::NewLogs }, first, Some((before, after)));
        let usual_gap = last.since(first) / (after.events as u32 - 1).max(1);
        let clue = Clue {
            held_until: Some(last + usual_gap * GAPS_UNTIL_OVER),
            ..Clue::event(self.writer.clone(), signal, strength)
        };
        (strength > 0.0).then_some(clue)
    }

    /// A few new lines that tell of a change.
    fn event(&self) -> Option<Clue> {
        let is_event = self.times.len() <= MOST_EVENT_LINES && self.has_baseline() && self.level < Level::Error;
        (is_event && tells_of_a_change(&self.said))
            .then(|| Clue::event(self.writer.clone(), self.signal(Kind::NewLogs, self.times[0], None), EVENT))
    }

    /// Ordinary lines that came steadily, and then no more.
    fn stop(&self) -> Option<Clue> {
        let last = *self.times.last().filter(|_| self.times.len() >= STEADY && !self.is_trouble())?;
        let (_, before, after) = self.around(Time(last.0 + 1));
        let longest_gap = self
            .times
            .windows(2)
            .map(|pair| self.count(0, Window { start: pair[0], end: pair[1] }).exposure)
            .fold(0.0, f32::max);
        let missed = before.events * after.exposure / before.exposure;
        let is_steady =
            self.count(0, Window { end: self.times[0], ..self.known }).exposure <= GAPS_UNTIL_OVER as f32 * longest_gap;
        let strength = missed.ln_1p().min(LARGEST_RISE) * saturating(missed, STEADY as f32 / 2.0);
        (is_steady && after.exposure > GAPS_UNTIL_OVER as f32 * longest_gap).then(|| {
            Clue::event(self.writer.clone(), self.signal(Kind::StoppedLogs, last, Some((before, after))), strength)
        })
    }

    /// Its surge at the onset that suits it best, and what else it shows.
    pub fn own_clues(&self) -> impl Iterator<Item = Clue> {
        let latest = self.known.end - (self.known.length() / LAST_PART).min(LAST_MINUTE);
        let onsets = self.times.iter().step_by(self.times.len().div_ceil(TRIES));
        let best =
            onsets.filter_map(|at| self.clue_from(latest.min(*at))).max_by(|a, b| a.strength.total_cmp(&b.strength));
        [best, self.event(), self.stop()].into_iter().flatten()
    }
}

/// Every writer's patterns up to the window's end.
pub fn trends(logs: &Logs, window: Window, knowledge: &Knowledge) -> Vec<Trend> {
    let mut trends = Vec::new();
    let known = Window { start: logs.begin.unwrap_or(window.start), ..window };
    for stream in &logs.streams {
        let mut patterns = group_lines(&stream.lines[..stream.lines.partition_point(|line| line.at <= window.end)]);
        patterns.sort_by_key(|pattern| Reverse((pattern.level, pattern.events.len())));
        let kept = patterns.into_iter().take(MOST_PATTERNS);
        trends.extend(kept.map(|pattern| Trend::new(pattern, &stream.writer, known, stream.unread, knowledge)));
    }
    let beginnings = late_beginnings(&trends);
    trends
        .iter_mut()
        .for_each(|trend| trend.known.start = beginnings.get(&trend.writer).copied().unwrap_or(trend.known.start));
    trends
}

/// Where the logs of each writer begin that has a steady stream of ordinary lines. For the others, silence is normal.
fn late_beginnings(trends: &[Trend]) -> BTreeMap<Target, Time> {
    let mut writers: BTreeMap<&Target, Vec<&Trend>> = BTreeMap::new();
    trends.iter().for_each(|trend| writers.entry(&trend.writer).or_default().push(trend));
    let begin = |(writer, own): (&Target, Vec<&Trend>)| {
        let lines = |is_trouble| {
            own.iter().filter(|trend| trend.is_trouble() == is_trouble).map(|trend| trend.times.len()).sum::<usize>()
        };
        let is_steady = lines(false) >= STEADY.max(lines(true)) && own.iter().all(|trend| trend.rules.is_empty());
        Some((writer.clone(), own.iter().map(|trend| trend.times[0]).min().filter(|_| is_steady)?))
    };
    writers.into_iter().filter_map(begin).collect()
}

/// The address that has sent most of these lines since the onset, if it did not before.
pub fn new_client<'a>(trends: impl Iterator<Item = &'a Trend>, onset: Time) -> Option<Ipv4Addr> {
    let mut sides = [BTreeMap::<Ipv4Addr, f32>::new(), BTreeMap::new()];
    for (at, client) in trends.flat_map(|trend| trend.times.iter().zip(&trend.clients)) {
        client.iter().for_each(|client| *sides[usize::from(*at >= onset)].entry(*client).or_default() += 1.0);
    }
    let [before, after] = &sides;
    let share =
        |side: &BTreeMap<_, f32>, client| side.get(client).map_or(0.0, |lines| lines / side.values().sum::<f32>());
    after
        .keys()
        .find(|client| share(after, client) > ONE_CLIENT && !before.is_empty() && share(before, client) < USUAL_CLIENT)
        .copied()
}
