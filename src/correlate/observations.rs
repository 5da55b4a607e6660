//! One reading, boiled down to what the ranking needs. Incidents that share the reading share this too.

use std::cmp::Reverse;

use super::{
    Clue,
    checks::{self, Finding},
    logs::{self, Trend},
    map::Sightings,
    shift::{self, Gauge},
    traces::{self, Failures},
    tracks::{self, Table, Track},
};
use crate::{
    domain::{Coverage, Kind, LabelNames, Series, Target, Time, Window},
    knowledge::Knowledge,
    scene::Reading,
};

/// The last day is read for this many of the strongest shifts, and of the fastest growths.
const RECALLED_SHIFTS: usize = 12;
const RECALLED_GROWTHS: usize = 6;
/// A sum of more series than this is not worth it.
const MOST_PARTS: usize = 8;
const WORTH_RECALLING: f32 = 1.0;
/// In seconds. Daily jobs start a little early or late.
const DAY: u32 = 24 * 3600;
const LEEWAY: u32 = 600;

/// What a report says of a reading.
#[derive(Default)]
pub(super) struct Origin {
    pub source: String,
    pub cluster: Option<String>,
    pub window: Window,
    pub gap: Option<String>,
    pub is_empty: bool,
    pub coverage: Coverage,
}

#[derive(Default)]
pub struct Observations {
    pub(super) origin: Origin,
    pub(super) sightings: Sightings,
    pub(super) tracks: Vec<Track>,
    /// Growth that only the last day shows.
    pub(super) leaks: Vec<Track>,
    /// Things that came or went, which need no onset to be judged.
    pub(super) events: Vec<Clue>,
    pub(super) findings: Vec<Finding>,
    pub(super) trends: Vec<Trend>,
    pub(super) failures: Failures,
}

fn can_leak(track: &Track) -> bool {
    matches!(track.gauge.kind, Kind::Memory | Kind::DiskSpace)
}

/// Sorts a strength, which is never negative.
fn strongest_first(strength: f32) -> Reverse<u32> {
    Reverse(strength.to_bits())
}

impl Observations {
    /// Of a reading up to `end`.
    pub fn of(reading: &Reading, end: Time, names: &LabelNames, knowledge: &Knowledge) -> Self {
        let origin = Origin {
            source: reading.source.clone(),
            cluster: reading.cluster.clone(),
            window: Window { end: end.min(reading.window.end).max(reading.window.start), ..reading.window },
            gap: reading.gap.clone(),
            is_empty: reading.is_empty() && reading.gap.is_some(),
            coverage: reading.metrics.coverage.clone(),
        };
        let mut observed =
            Self { trends: logs::trends(&reading.logs, origin.window, knowledge), origin, ..Self::default() };
        if !reading.metrics.series.is_empty() {
            let table = Table { series: &reading.metrics.series, end, names, knowledge };
            (observed.tracks, observed.events) = table.tracks(&mut observed.sightings);
            tracks::find_shifts(&mut observed.tracks);
            observed.findings = checks::findings(&table, reading.metrics.step_seconds);
            observed.recall(&reading.metrics.history, names, knowledge);
        }
        observed.add_traces(reading, end);
        reading.kubernetes.iter().for_each(|cluster| observed.add_cluster(cluster));
        observed.sightings.writers.extend(reading.logs.streams.iter().map(|stream| stream.writer.clone()));
        let listed = reading.edges.iter().map(|(caller, callee)| (Target::service(caller), Target::service(callee)));
        observed.sightings.calls.extend(listed);
        observed
    }

    fn add_traces(&mut self, reading: &Reading, end: Time) {
        let earlier = reading.traces.iter().filter(|trace| trace.spans.iter().any(|span| traces::started(span) <= end));
        let earlier: Vec<_> = earlier.collect();
        let tracks = traces::tracks(&earlier);
        self.sightings.things.extend(tracks.iter().map(|track| track.owner.target.clone()));
        self.sightings.calls.extend(traces::calls(&earlier));
        self.tracks.extend(tracks);
        self.failures = Failures::new(&earlier);
    }

    /// The places of the series whose last day is worth reading.
    pub fn worth_recalling(&self) -> Vec<usize> {
        let affordable = || self.tracks.iter().filter(|track| track.made_from.len() <= MOST_PARTS);
        let mut shifted: Vec<_> = affordable().filter_map(|track| Some((track.own?.strength, track))).collect();
        shifted.retain(|(strength, _)| *strength >= WORTH_RECALLING);
        shifted.sort_by_key(|(strength, _)| strongest_first(*strength));
        let growth =
            |track: &Track| shift::leak(&track.points, Gauge { floor: 0.0, ..track.gauge }).map(|leak| leak.strength);
        let mut growing: Vec<_> =
            affordable().filter(|track| can_leak(track)).filter_map(|track| Some((growth(track)?, track))).collect();
        growing.sort_by_key(|(strength, _)| strongest_first(*strength));
        let chosen = shifted.into_iter().take(RECALLED_SHIFTS).chain(growing.into_iter().take(RECALLED_GROWTHS));
        let mut places: Vec<_> = chosen.flat_map(|(_, track)| track.made_from.clone()).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Learns from the last day which shifts are routine, and what has been growing for hours.
    pub fn recall(&mut self, history: &[Series], names: &LabelNames, knowledge: &Knowledge) {
        let table = Table { series: history, end: self.origin.window.end, names, knowledge };
        for mut day in table.tracks(&mut Sightings::default()).0 {
            let Some(track) = self.tracks.iter_mut().find(|track| track.is_same_as(&day)) else { continue };
            track.is_routine = track.own.is_some_and(|shift| {
                let yesterday = shift.at.saturating_sub(DAY + LEEWAY)..shift.until.saturating_sub(DAY - LEEWAY);
                shift::is_repeated_in(
                    &day.points.iter().copied().filter(|point| yesterday.contains(&point.0)).collect::<Vec<_>>(),
                    shift,
                )
            });
            day.own = shift::leak(&day.points, track.gauge).filter(|_| can_leak(track));
            self.leaks.extend(day.own.is_some().then_some(day));
        }
    }
}
