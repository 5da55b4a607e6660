//! What traces say: where a failure starts, and whose own time grew.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{
    Clue,
    knowledge::{Meaning, Shape, Worse},
    logs::surge,
    tracks::{self, Track},
};
use crate::domain::{Edge, Kind, Signal, Span, Target, Time, Trace, Unit, text};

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

/// Each span's seconds that no child covers, with the service to blame.
pub fn self_times<'a>(trace: &'a Trace) -> Vec<(&'a str, &'a Span, f32)> {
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
        (blamed(span, &below), span, micros.saturating_sub(covered).max(0) as f32 / 1e6)
    };
    trace.spans.iter().map(own).collect()
}

fn started(span: &Span) -> Time {
    Time(span.start_micros / 1000)
}

pub(super) fn tracks(traces: &[Trace]) -> Vec<Track> {
    let mut points: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
    for (service, span, seconds) in traces.iter().flat_map(self_times) {
        points.entry((service, &span.operation)).or_default().push((started(span).secs(), seconds));
    }
    let meaning =
        Meaning { kind: Kind::SelfTime, worse: Worse::Higher, shape: Shape::Flow, floor: 0.01, headroom: 1.0 };
    let track = |((service, operation), mut points): ((&str, &str), Vec<(u32, f32)>)| {
        points.sort_by_key(|point| point.0);
        Track::new(Target::service(service), text::line(operation, 100).into(), meaning, Unit::Seconds, points)
    };
    let mut tracks: Vec<_> = points.into_iter().map(track).collect();
    tracks::detect(&mut tracks);
    tracks
}

pub(super) fn edges(traces: &[Trace]) -> Vec<Edge> {
    let mut edges = BTreeSet::new();
    for trace in traces {
        let children = children(trace);
        for span in &trace.spans {
            let below = children.get(span.id.as_str()).map_or(&[][..], Vec::as_slice);
            let callees = below.iter().map(|child| child.service.as_str()).chain([blamed(span, below)]);
            edges
                .extend(callees.filter(|callee| *callee != span.service).map(|callee| (span.service.as_str(), callee)));
        }
    }
    edges.into_iter().map(|(caller, callee)| (caller.into(), callee.into())).collect()
}

/// Where failures started, among the sampled traces.
#[derive(Default)]
pub struct Failures {
    trace_starts: Vec<Time>,
    /// Per service, oldest first, one per trace.
    origins: BTreeMap<String, Vec<Span>>,
}

impl Failures {
    pub fn new(traces: &[Trace]) -> Self {
        let mut failures = Self::default();
        for trace in traces {
            failures.trace_starts.extend(trace.spans.iter().map(started).min());
            let mut seen = HashSet::default();
            for (service, span) in deepest_failures(trace).into_iter().filter(|(service, _)| seen.insert(*service)) {
                failures.origins.entry(service.into()).or_default().push(span.clone());
            }
        }
        failures.origins.values_mut().for_each(|spans| spans.sort_by_key(started));
        failures
    }

    /// From `onset`, or else from each service's first failure.
    pub fn clues(&self, onset: Option<Time>) -> impl Iterator<Item = Clue> {
        self.origins.iter().filter_map(move |(service, spans)| {
            let onset = onset.unwrap_or(started(&spans[0]));
            let split = spans.partition_point(|span| started(span) < onset);
            let first = spans.get(split)?;
            let traces_before = self.trace_starts.iter().filter(|at| **at < onset).count();
            let before = (split as f32, traces_before as f32);
            let after = (
                (spans.len() - split) as f32,
                (self.trace_starts.len() - traces_before).max(spans.len() - split) as f32,
            );
            let signal = Signal {
                kind: Kind::FailedSpan,
                name: text::line(&first.operation, 100),
                before: (traces_before > 0).then(|| (100.0 * before.0 / before.1).min(100.0).into()),
                after: Some((100.0 * after.0 / after.1).into()),
                unit: Unit::Percent,
                onset: started(first),
                quote: first.error.as_deref().filter(|error| !error.is_empty()).map(|error| text::line(error, 200)),
            };
            // Failures are rare by default, even when no healthy trace was sampled.
            Some(Clue { target: Target::service(service), signal, strength: surge((before.0, before.1 + 10.0), after) })
        })
    }
}
