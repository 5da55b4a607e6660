//! What traces say: where a failure starts, and whose own time grew.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{
    Clue,
    logs::{Count, surge},
    owner::Owner,
    shift::Gauge,
    tracks::{self, Track},
};
use crate::{
    domain::{Kind, Signal, Span, Target, Time, Trace, Unit, text},
    knowledge::Worse,
};

const SELF_TIME: Gauge = Gauge { kind: Kind::SelfTime, worse: Worse::Higher, floor: 0.01, headroom: 1.0, ..Gauge::ANY };
/// Failures are rare by default, even when no healthy trace was sampled: as if this many more had been.
const HEALTHY_BY_DEFAULT: f32 = 10.0;
/// In characters.
const OPERATION: usize = 100;
const MESSAGE: usize = 200;

/// The seconds of a span that no child covers.
pub struct SelfTime<'a> {
    /// The service to blame.
    pub service: &'a str,
    pub span: &'a Span,
    pub seconds: f32,
}

/// A service in the namespace of a span's own.
fn beside(span: &Span, service: &str) -> Target {
    Target { namespace: span.namespace.clone().filter(|_| service == span.service), ..Target::service(service) }
}

fn children(trace: &Trace) -> HashMap<&str, Vec<&Span>> {
    let mut children: HashMap<&str, Vec<&Span>> = HashMap::default();
    for span in &trace.spans {
        children.entry(span.parent.as_deref().unwrap_or_default()).or_default().push(span);
    }
    children
}

/// A client span that waits or fails with nothing below it speaks of the service that it called.
fn blamed<'a>(span: &'a Span, below: &[&'a Span]) -> &'a str {
    let callee = below.iter().map(|child| child.service.as_str()).find(|service| *service != span.service);
    callee.or(span.peer.as_deref()).filter(|_| span.is_client).unwrap_or(&span.service)
}

/// The failed spans with no failed span right below them, each with the service to blame.
pub fn deepest_failures(trace: &Trace) -> Vec<(&str, &Span)> {
    let children = children(trace);
    let failed = trace.spans.iter().filter(|span| span.error.is_some());
    let with_below = failed.map(|span| (span, children.get(span.id.as_str()).map_or(&[][..], Vec::as_slice)));
    let deepest = with_below.filter(|(_, below)| below.iter().all(|child| child.error.is_none()));
    deepest.map(|(span, below)| (blamed(span, below), span)).collect()
}

pub fn self_times<'a>(trace: &'a Trace) -> Vec<SelfTime<'a>> {
    let mut children = children(trace);
    let own = |span: &'a Span| {
        let Span { id, start_micros, micros, .. } = span;
        let mut below = children.remove(id.as_str()).unwrap_or_default();
        below.sort_by_key(|child| child.start_micros);
        let end = start_micros.saturating_add(*micros);
        let (mut covered, mut reached) = (0_i64, *start_micros);
        for child in &below {
            let until = child.start_micros.saturating_add(child.micros).min(end);
            covered = covered.saturating_add(until.saturating_sub(child.start_micros.max(reached)).max(0));
            reached = reached.max(until);
        }
        SelfTime { service: blamed(span, &below), span, seconds: micros.saturating_sub(covered).max(0) as f32 / 1e6 }
    };
    trace.spans.iter().map(own).collect()
}

pub(super) fn started(span: &Span) -> Time {
    Time(span.start_micros / 1000)
}

pub(super) fn tracks(traces: &[&Trace]) -> Vec<Track> {
    let mut points: BTreeMap<(Target, &str), Vec<_>> = BTreeMap::new();
    for SelfTime { service, span, seconds } in traces.iter().copied().flat_map(self_times) {
        points.entry((beside(span, service), &span.operation)).or_default().push((started(span).secs(), seconds));
    }
    let track = |((target, operation), mut points): ((Target, &str), Vec<(u32, f32)>)| {
        points.sort_by_key(|point| point.0);
        Track::new(Owner::own(target), text::line(operation, OPERATION).into(), SELF_TIME, Unit::Seconds, points)
    };
    let mut tracks: Vec<_> = points.into_iter().map(track).collect();
    tracks::find_shifts(&mut tracks);
    tracks
}

pub(super) fn calls(traces: &[&Trace]) -> BTreeSet<(Target, Target)> {
    let mut calls = BTreeSet::new();
    for trace in traces {
        let children = children(trace);
        for span in &trace.spans {
            let below = children.get(span.id.as_str()).map_or(&[][..], Vec::as_slice);
            let callees =
                below.iter().map(|child| beside(child, &child.service)).chain([beside(span, blamed(span, below))]);
            let others = callees.filter(|callee| callee.service.as_ref() != Some(&span.service));
            calls.extend(others.map(|callee| (beside(span, &span.service), callee)));
        }
    }
    calls
}

/// Where failures started, among the sampled traces.
#[derive(Default)]
pub struct Failures {
    trace_starts: Vec<Time>,
    /// Per service, oldest first, one per trace.
    origins: BTreeMap<Target, Vec<Span>>,
}

impl Failures {
    pub fn new(traces: &[&Trace]) -> Self {
        let mut failures = Self::default();
        for trace in traces {
            failures.trace_starts.extend(trace.spans.iter().map(started).min());
            let mut seen = HashSet::default();
            for (service, span) in deepest_failures(trace).into_iter().filter(|(service, _)| seen.insert(*service)) {
                failures.origins.entry(beside(span, service)).or_default().push(span.clone());
            }
        }
        failures.origins.values_mut().for_each(|spans| spans.sort_by_key(started));
        failures
    }

    /// From `onset`, or else from each service's first failure.
    pub fn clues(&self, onset: Option<Time>) -> impl Iterator<Item = Clue> {
        self.origins.iter().filter_map(move |(target, spans)| {
            let onset = onset.unwrap_or(started(&spans[0]));
            let (earlier, later) = spans.split_at(spans.partition_point(|span| started(span) < onset));
            let first = later.first()?;
            let traces_before = self.trace_starts.iter().filter(|at| **at < onset).count();
            let before = Count { events: earlier.len() as f32, exposure: traces_before as f32 };
            let after = Count {
                events: later.len() as f32,
                exposure: (self.trace_starts.len() - traces_before).max(later.len()) as f32,
            };
            let percent = |count: Count| f64::from(100.0 * count.events / count.exposure).min(100.0);
            let signal = Signal {
                name: text::line(&first.operation, OPERATION),
                before: (traces_before > 0).then(|| percent(before)),
                after: Some(percent(after)),
                unit: Unit::Percent,
                quote: first.error.as_deref().filter(|error| !error.is_empty()).map(|error| text::line(error, MESSAGE)),
                ..Signal::new(Kind::FailedSpan, started(first))
            };
            let strength = surge(Count { exposure: before.exposure + HEALTHY_BY_DEFAULT, ..before }, after);
            Some(Clue::event(target.clone(), signal, strength))
        })
    }
}
