//! Raw series become tracks: rates for counters, means for histograms, each with a meaning and an owner.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::{
    Clue,
    map::Sightings,
    owner::{Naming, Owner},
    presence::Watch,
    shift::{self, Gauge, Shift},
    units::{as_judged, unit_of},
};
use crate::{
    domain::{Kind, LabelNames, Labels, Point, Sample, Series, Signal, Target, Time, Unit},
    knowledge::{Knowledge, Meaning, Rows, Shape, Worse},
};

/// What a chart can show.
const CHART_POINTS: usize = 180;
/// Labels that only slice one quantity, which is judged whole.
const SLICES: [&str; 2] = ["cpu", "mode"];
/// What is left of a series that is only lent to its target, and of the word that an exporter itself is down.
const LENT: f32 = 0.2;
const EXPORTER_DOWN: f32 = 0.5;
/// Leaves room to add and square values in an `f32`.
const LARGEST: f64 = 1e30;

/// A tiny series that triples matters little beside its peers. Its floor is a part of what the larger ones hold at first.
const PEERS_QUANTILE: f32 = 0.8;
const FIRST_SAMPLES: usize = 15;
const PART_OF_PEERS: f32 = 0.5;
const PART_OF_PEERS_LATENCY: f32 = 0.1;
const LEAST_PERCENT: f32 = 5.0;
const LEAST_SECONDS: f32 = 0.002;

pub struct Track {
    pub owner: Owner,
    pub name: Arc<str>,
    pub details: Vec<(String, String)>,
    pub gauge: Gauge,
    pub meaning: Option<Meaning>,
    pub unit: Unit,
    pub points: Vec<Point>,
    /// The places of the series that it was made from.
    pub made_from: Vec<usize>,
    pub weight: f32,
    /// The best shift at a time of its own.
    pub own: Option<Shift>,
    /// It did the same at this time yesterday.
    pub is_routine: bool,
}

impl Track {
    pub fn new(owner: Owner, name: Arc<str>, gauge: Gauge, unit: Unit, points: Vec<Point>) -> Self {
        let (details, made_from) = (Vec::new(), Vec::new());
        let weight = if owner.is_lent { LENT } else { 1.0 };
        Self {
            owner,
            name,
            details,
            gauge,
            meaning: None,
            unit,
            points,
            made_from,
            weight,
            own: None,
            is_routine: false,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, self.gauge.kind, &self.owner, &self.details)
            == (&other.name, other.gauge.kind, &other.owner, &other.details)
    }

    pub fn clue(&self, shift: Shift) -> Clue {
        let shows_values = self.gauge.shape != Shape::State || self.gauge.floor == 0.0;
        let row = self.meaning.as_ref().map(Meaning::row);
        let signal = Signal {
            name: self.name.to_string(),
            before: shows_values.then_some(shift.before.into()),
            after: shows_values.then_some(shift.after.into()),
            unit: self.unit,
            labels: self.details.iter().cloned().collect(),
            mechanism: row.and_then(|row| row.mechanism),
            title: row.and_then(|row| row.title.clone()),
            ..Signal::new(self.gauge.kind, Time::from_secs(shift.at))
        };
        Clue {
            held_until: Some(Time::from_secs(shift.until))
                .filter(|_| !matches!(signal.kind, Kind::Restart | Kind::Oom | Kind::Rollout)),
            caller: self.owner.caller.clone().filter(|_| self.owner.is_callers_view),
            ..Clue::event(self.owner.target.clone(), signal, shift.strength * self.weight)
        }
    }

    pub fn mean(&self, from: u32, to: u32) -> f32 {
        let within: Vec<_> = self.points.iter().filter(|point| (from..to).contains(&point.0)).collect();
        within.iter().map(|point| point.1).sum::<f32>() / within.len().max(1) as f32
    }
}

pub fn is_named_as_counter(name: &str) -> bool {
    ["_total", "_count", "_sum"].iter().any(|suffix| name.ends_with(suffix))
}

/// Judged by the samples, since metadata is often missing and a `_total` may hold a recorded rate.
pub fn is_counter(name: &str, samples: &[Sample]) -> bool {
    let (mut rises, mut falls, mut resets) = (0, 0, 0);
    for pair in samples.windows(2) {
        let (before, after) = (pair[0].1, pair[1].1);
        rises += usize::from(after > before);
        resets += usize::from(after < before && after <= before / 2.0);
        falls += usize::from(after < before && after > before / 2.0);
    }
    let steps = samples.len().saturating_sub(1);
    if is_named_as_counter(name) {
        (falls + resets) * 4 <= rises + 3 && falls * 10 <= rises
    } else {
        steps >= 8 && falls == 0 && resets <= 1 && rises * 10 >= steps * 8
    }
}

/// A counter's increase per second.
pub fn rates(samples: &[Sample]) -> Vec<Sample> {
    let increases = samples.windows(2).map(|pair| {
        let ((from, before), (to, after)) = (pair[0], pair[1]);
        (to, if after < before { after } else { after - before } / f64::from(to.saturating_sub(from).max(1)))
    });
    increases.collect()
}

pub fn narrow(samples: &[Sample]) -> Vec<Point> {
    let finite = samples.iter().filter(|sample| !sample.1.is_nan());
    let mut points = Vec::with_capacity(samples.len());
    points.extend(finite.map(|&(at, value)| (at, value.clamp(-LARGEST, LARGEST) as f32)));
    points
}

pub fn chart_samples(points: &[Point]) -> Vec<Point> {
    let mean =
        |chunk: &[Point]| (chunk[chunk.len() - 1].0, chunk.iter().map(|point| point.1 / chunk.len() as f32).sum());
    points.chunks(points.len().div_ceil(CHART_POINTS).max(1)).map(mean).collect()
}

/// The series of one reading, up to a moment.
pub struct Table<'a> {
    pub series: &'a [Series],
    pub end: Time,
    pub names: &'a LabelNames,
    pub knowledge: &'a Knowledge,
}

/// What makes slices one quantity: their metric, their kind and their other labels.
type Whole = (Arc<str>, Kind, Labels);

/// Makes a table's tracks.
struct Maker<'a> {
    table: &'a Table<'a>,
    rows: HashMap<&'a str, (Rows, Arc<str>)>,
    /// Each histogram's `_count`, by its stem and labels.
    counts: HashMap<(&'a str, &'a Labels), usize>,
    watch: Watch,
    sightings: &'a mut Sightings,
}

impl Table<'_> {
    /// The tracks, and the things that came or went.
    pub fn tracks(&self, sightings: &mut Sightings) -> (Vec<Track>, Vec<Clue>) {
        sightings.recognise(self.series, self.names, self.knowledge);
        let counts = self.series.iter().enumerate();
        let counts =
            counts.filter_map(|(place, series)| Some(((series.name.strip_suffix("_count")?, &series.labels), place)));
        let watch = Watch::new(self.series, self.end);
        let mut maker = Maker { table: self, rows: HashMap::new(), counts: counts.collect(), watch, sightings };
        let (mut tracks, mut wholes) = (Vec::with_capacity(self.series.len()), BTreeMap::<Whole, Vec<Track>>::new());
        for (place, series) in self.series.iter().enumerate() {
            let Some((track, is_rate)) = maker.track(place) else { continue };
            if is_rate && SLICES.iter().any(|slice| series.labels.contains_key(*slice)) {
                let mut others = series.labels.clone();
                others.retain(|label, _| !SLICES.contains(&label.as_str()));
                wholes.entry((track.name.clone(), track.gauge.kind, others)).or_default().push(track);
            } else {
                tracks.push(track);
            }
        }
        tracks.extend(wholes.into_values().filter_map(sum));
        set_floors(&mut tracks);
        (tracks, maker.watch.events())
    }
}

fn sum(slices: Vec<Track>) -> Option<Track> {
    let mut sums: BTreeMap<u32, f32> = BTreeMap::new();
    slices.iter().flat_map(|slice| &slice.points).for_each(|(at, value)| *sums.entry(*at).or_default() += value);
    let made_from = slices.iter().flat_map(|slice| slice.made_from.clone()).collect();
    Some(Track { points: sums.into_iter().collect(), made_from, ..slices.into_iter().next()? })
}

impl<'a> Maker<'a> {
    /// The track of a series that says something, and whether it is a rate.
    fn track(&mut self, place: usize) -> Option<(Track, bool)> {
        let Table { series: all, end, names, knowledge } = *self.table;
        let (series, samples) = (&all[place], all[place].samples_until(end));
        let (rows, name) = self
            .rows
            .entry(&series.name)
            .or_insert_with(|| (knowledge.rows(&series.name), series.name.as_str().into()));
        let (meaning, name) = (rows.meaning(&series.labels).filter(|_| !samples.is_empty())?.clone(), name.clone());
        let (row, naming) = (meaning.row(), Naming { about: meaning.about(), named_by: meaning.named_by(), names });
        let gauge = Gauge {
            kind: row.kind?,
            worse: row.worse,
            shape: row.shape,
            floor: row.floor,
            headroom: row.headroom.unwrap_or(1.0),
        };
        let is_exporters_own = meaning.system.prefixes.is_empty() && self.sightings.is_exporter(&series.labels);
        if is_exporters_own && (name.starts_with("process_") || name.starts_with("go_") || gauge.kind == Kind::Rollout)
        {
            return None;
        }
        let owner = naming.owner(&series.name, &series.labels)?;
        self.sightings.note(&owner, series);
        if self.watch.observe(series, &owner, gauge.kind) {
            return None;
        }

        let count = series.name.strip_suffix("_sum").and_then(|stem| self.counts.get(&(stem, &series.labels))).copied();
        let (points, is_rate) = match count {
            Some(count) if matches!(gauge.kind, Kind::Latency | Kind::ClientLatency) => {
                (means(samples, &all[count].samples), false)
            }
            Some(_) if meaning.system.prefixes.is_empty() => return None,
            _ => self.measure(series, gauge, &owner.target),
        };
        let unit = row.unit.map_or_else(|| unit_of(&name, is_rate), |unit| as_judged(unit, is_rate));
        let mut track = Track::new(owner, name, gauge, unit, points);
        (track.details, track.made_from) = (naming.details(&series.labels), [place].into_iter().chain(count).collect());
        track.weight *= if is_exporters_own && &*track.name == "up" { EXPORTER_DOWN } else { 1.0 };
        Some((Track { meaning: Some(meaning), ..track }, is_rate))
    }

    /// The points to judge, and whether they are a rate.
    fn measure(&self, series: &Series, gauge: Gauge, target: &Target) -> (Vec<Point>, bool) {
        let samples = series.samples_until(self.table.end);
        if gauge.shape == Shape::State && gauge.floor > 0.0 {
            // A start time is too large for f32 to show a restart.
            return (narrow(&samples.iter().map(|&(at, value)| (at, value - samples[0].1)).collect::<Vec<_>>()), false);
        }
        let is_rate = gauge.shape == Shape::Counter || gauge.shape == Shape::Flow && is_counter(&series.name, samples);
        let points = if is_rate { narrow(&rates(samples)) } else { narrow(samples) };
        // A process that did not exist used nothing, and an error or a write that had no series did not happen.
        let was_zero = matches!(gauge.kind, Kind::Errors | Kind::Oom | Kind::Down | Kind::Restart | Kind::DiskIo);
        if (was_zero || target.cmd.is_some()) && gauge.worse == Worse::Higher {
            return (self.watch.times_before(series, target).map(|at| (at, 0.0)).chain(points).collect(), is_rate);
        }
        (points, is_rate)
    }
}

/// A histogram's mean between each two samples.
fn means(sum: &[Sample], count: &[Sample]) -> Vec<Point> {
    let events = rates(count);
    let mean = |(at, sum): Sample| {
        let events = events[events.binary_search_by_key(&at, |sample| sample.0).ok()?].1;
        (events > 0.0).then(|| (at, sum / events))
    };
    narrow(&rates(sum).into_iter().filter_map(mean).collect::<Vec<_>>())
}

/// Gives a floor to each track that has none, from its metric's other series.
pub fn set_floors(tracks: &mut [Track]) {
    let mut levels: HashMap<(Arc<str>, Kind), Vec<f32>> = HashMap::new();
    for track in tracks.iter() {
        let early = track.points.iter().take(track.points.len().div_ceil(2).min(FIRST_SAMPLES));
        levels
            .entry((track.name.clone(), track.gauge.kind))
            .or_default()
            .push(shift::median(early.map(|point| point.1.abs())));
    }
    let usual: HashMap<_, _> =
        levels.into_iter().map(|(key, mut levels)| (key, shift::quantile(&mut levels, PEERS_QUANTILE))).collect();
    for Track { gauge, name, unit, .. } in
        tracks.iter_mut().filter(|track| track.gauge.shape != Shape::State && track.gauge.floor == 0.0)
    {
        let (part, least) = match (gauge.kind, *unit) {
            (Kind::Success, _) => (0.0, 0.0),
            (Kind::Latency | Kind::SelfTime, Unit::Seconds) => (PART_OF_PEERS_LATENCY, LEAST_SECONDS),
            (Kind::Latency | Kind::SelfTime, _) => (PART_OF_PEERS_LATENCY, 0.0),
            (_, Unit::Percent) => (PART_OF_PEERS, LEAST_PERCENT),
            (_, Unit::Seconds) => (PART_OF_PEERS, LEAST_SECONDS),
            _ => (PART_OF_PEERS, 0.0),
        };
        gauge.floor = (usual[&(name.clone(), gauge.kind)] * part * gauge.headroom).max(least);
    }
}

pub fn find_shifts(tracks: &mut [Track]) {
    let mut scratch = Vec::new();
    tracks.iter_mut().for_each(|track| track.own = shift::best(&track.points, track.gauge, &mut scratch));
}
