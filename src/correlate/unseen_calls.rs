//! Calls that no label and no line names, told from the two ends going wrong together.
//!
//! A service whose calls to *somebody* turned slow, or are refused, and a service with no known caller that turned as
//! slow, or died, in the same seconds, are very likely those two ends.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;

use super::{
    Map,
    candidate::Weighed,
    map::{Link, Links},
    weights::Family,
};
use crate::domain::{Kind, Target, Unit};

/// Both ends must be this plainly in trouble.
const PLAIN: f32 = 1.5;
const NOTICED: f32 = 0.8;
/// The caller's delay is at most so many times the callee's, and the other way round.
const ALIKE: f64 = 4.0;
const MOST: usize = 50;

fn tells_of_a_call(line: &str) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"refused|conn\w* ?reset|unreachable|unavailable|upstream|remote|dial |timed out|deadline exceeded|(status|answered|returned|responded)\D{0,12}5\d\d\b[^=]*$|bad gateway";
        super::lines::pattern(&format!("(?i){words}"))
    });
    CALL.is_match(line)
}

/// By how many seconds it slowed, where the unit is known.
fn delay(clue: &Weighed<'_>) -> Option<f64> {
    let signal = &clue.clue.signal;
    let units = [(Unit::Seconds, 1.0), (Unit::Milliseconds, 1e-3), (Unit::Microseconds, 1e-6)];
    Some((signal.after? - signal.before?) * units.into_iter().find(|(unit, _)| *unit == signal.unit)?.1)
}

/// A caller's trouble with a call that names no callee.
fn is_open_end(clue: &Weighed<'_>) -> bool {
    let is_a_failed_call = clue.kind() == Kind::Logs
        && clue.family == Family::Failing
        && clue.clue.signal.quote.as_deref().is_some_and(tells_of_a_call);
    clue.clue.caller.is_none()
        && !clue.is_shared
        && clue.clue.strength >= PLAIN
        && (clue.kind() == Kind::ClientLatency || is_a_failed_call)
}

fn could_answer(open: &Weighed<'_>, other: &Weighed<'_>) -> bool {
    match (open.kind(), other.family) {
        (Kind::ClientLatency, Family::Slow) => {
            delay(open).zip(delay(other)).is_some_and(|(asked, took)| asked <= ALIKE * took && took <= ALIKE * asked)
        }
        // Only some of its requests may need the call.
        (Kind::Latency, Family::Slow) => delay(open).zip(delay(other)).is_some_and(|(own, took)| own <= took),
        (Kind::Logs, Family::Broken | Family::Death | Family::Failing) => other.kind() != Kind::Restart,
        _ => false,
    }
}

/// For each open end on the alert's path, the call to the likeliest other end.
pub fn infer(clues: &[Weighed<'_>], map: &Map, links: &Links<'_>, together: Duration) -> Vec<(Target, Target)> {
    let is_unplaced = |entity: &Target| {
        entity.service.is_some()
            && matches!(links.of(entity), Link::Possible | Link::Unrelated)
            && map.graph.callers(entity).next().is_none()
            && map.role(entity).is_none()
    };
    let others: Vec<_> = clues
        .iter()
        .filter(|clue| {
            clue.clue.strength >= PLAIN && clue.clue.caller.is_none() && !clue.is_undated && is_unplaced(&clue.entity)
        })
        .collect();
    // Where nothing says whom the alert's service calls, its own slowness is an open end too.
    let is_in_the_dark = |clue: &Weighed<'_>| {
        clue.kind() == Kind::Latency
            && clue.clue.strength >= NOTICED
            && links.subject() == Some(&clue.entity)
            && map.graph.callees(&clue.entity).next().is_none()
    };
    let open_ends = clues
        .iter()
        .filter(|clue| is_in_the_dark(clue) || is_open_end(clue) && links.of(&clue.entity) == Link::Path)
        .take(MOST);
    let call = |open: &Weighed<'_>| {
        let at = open.clue.signal.onset;
        let is_together = |other: &&&Weighed<'_>| {
            at.since(other.clue.signal.onset).max(other.clue.signal.onset.since(at)) <= together
        };
        let fitting = others.iter().filter(is_together).filter(|other| could_answer(open, other));
        Some((open.entity.clone(), fitting.max_by(|a, b| a.clue.strength.total_cmp(&b.clue.strength))?.entity.clone()))
    };
    open_ends.filter_map(call).collect()
}
