//! Raw series become tracks: rates for counters, means for histograms, each with a meaning and an owner.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::{
    Clue,
    knowledge::{Meaning, Rows, Shape, edge_of, unit_of},
    presence,
    shift::{self, Shift},
};
use crate::domain::{Kind, LabelNames, Labels, Point, Series, Signal, Target, Time, Unit, first_of};

pub struct Track {
    pub target: Target,
    pub name: Arc<str>,
    pub meaning: Meaning,
    pub unit: Unit,
    pub points: Vec<Point>,
    /// Below 1 for a series that is only lent to its target, such as its node's.
    pub weight: f32,
    /// The best shift at a time of its own.
    pub own: Option<Shift>,
}

impl Track {
    pub fn new(target: Target, name: Arc<str>, meaning: Meaning, unit: Unit, points: Vec<Point>) -> Self {
        Self { target, name, meaning, unit, points, weight: 1.0, own: None }
    }

    pub fn clue(&self, shift: Shift) -> Clue {
        let shows_values = self.meaning.shape != Shape::State || self.meaning.floor == 0.0;
        let signal = Signal {
            kind: self.meaning.kind,
            name: self.name.to_string(),
            before: shows_values.then_some(shift.before.into()),
            after: shows_values.then_some(shift.after.into()),
            unit: self.unit,
            onset: Time::from_secs(shift.at),
            quote: None,
        };
        Clue { target: self.target.clone(), signal, strength: shift.strength * self.weight }
    }
}

/// Judged by the samples, since metadata is often missing and a `_total` may hold a recorded rate.
pub fn is_counter(series: &Series) -> bool {
    let (mut rises, mut falls, mut resets) = (0, 0, 0);
    for pair in series.samples.windows(2) {
        let (before, after) = (pair[0].1, pair[1].1);
        rises += usize::from(after > before);
        resets += usize::from(after < before && after <= before / 2.0);
        falls += usize::from(after < before && after > before / 2.0);
    }
    let steps = series.samples.len().saturating_sub(1);
    if ["_total", "_count", "_sum"].iter().any(|suffix| series.name.ends_with(suffix)) {
        (falls + resets) * 4 <= rises + 3 && falls * 10 <= rises
    } else {
        steps >= 8 && falls == 0 && resets <= 1 && rises * 10 >= steps * 8
    }
}

/// A counter's increase per second.
pub fn rates(samples: &[(u32, f64)]) -> Vec<(u32, f64)> {
    let increases = samples.windows(2).map(|pair| {
        let ((from, before), (to, after)) = (pair[0], pair[1]);
        (to, if after < before { after } else { after - before } / f64::from(to.saturating_sub(from).max(1)))
    });
    increases.collect()
}

/// At most 180 points, which is what a chart can show.
pub fn chart_samples(points: &[Point]) -> Vec<Point> {
    let mean =
        |chunk: &[Point]| (chunk[chunk.len() - 1].0, chunk.iter().map(|point| point.1 / chunk.len() as f32).sum());
    points.chunks(points.len().div_ceil(180).max(1)).map(mean).collect()
}

/// Who a series speaks of, and how far it is that target's own.
fn owner(name: &str, labels: &Labels, names: &LabelNames) -> Option<(Target, f32)> {
    let label = |keys: &[&str]| first_of(labels, keys).map(String::from);
    let host = names.host_of(labels).map(String::from);
    let on_host = Target { device_id: host.clone(), ..Target::default() };
    let is_of_node = name.starts_with("node_") || name.starts_with("kube_node_");
    let target = if let Some((_, callee)) = edge_of(labels) {
        Target::service(&callee)
    } else if let Some(cmd) =
        label(&["groupname", "cmd"]).or_else(|| name.starts_with("node_systemd").then(|| label(&["name"]))?)
    {
        Target { cmd: Some(cmd), pid: labels.get("pid").and_then(|pid| pid.parse().ok()), ..on_host }
    } else if let Some(file) = label(&["mountpoint", "persistentvolumeclaim"]) {
        Target { file: Some(file), ..on_host }
    } else if is_of_node && host.is_some() {
        on_host
    } else {
        let container =
            name.starts_with("container_").then(|| label(&["name"]).filter(|_| !labels.contains_key("pod"))).flatten();
        match container.clone().or_else(|| names.service_of(labels).map(String::from)) {
            // kube-state-metrics' `instance` is its own address, and not where the pod runs.
            Some(service) => Target {
                service: Some(service),
                device_id: if name.starts_with("kube_") { label(&["node"]) } else { host },
                pod: label(&["pod"]),
                container: container.or_else(|| label(&["container"])),
                ..Target::default()
            },
            None => on_host,
        }
    };
    let weight = if is_of_node && target.service.is_some() { 0.2 } else { 1.0 };
    (target != Target::default()).then_some((target, weight))
}

/// Labels that only slice one quantity, which is judged whole.
const SLICES: [&str; 2] = ["cpu", "mode"];

pub(super) fn prepare(series: Vec<Series>, names: &LabelNames) -> (Vec<Track>, Vec<Clue>) {
    let mut rows: HashMap<&str, (Rows, Arc<str>)> = HashMap::new();
    let counts: HashMap<(&str, &Labels), &Series> = series
        .iter()
        .filter_map(|series| Some(((series.name.strip_suffix("_count")?, &series.labels), series)))
        .collect();
    let mut watch = presence::Watch::new(&series);
    let mut tracks: Vec<Track> = Vec::with_capacity(series.len());
    let mut sliced: BTreeMap<_, (usize, BTreeMap<u32, f32>)> = BTreeMap::new();

    for series in series.iter().filter(|series| !series.samples.is_empty()) {
        let (rows, name) =
            rows.entry(&series.name).or_insert_with(|| (Rows::of(&series.name), series.name.as_str().into()));
        let Some(meaning) = rows.meaning(&series.labels) else { continue };
        let Some((target, weight)) = owner(&series.name, &series.labels, names) else { continue };
        if watch.observe(series, &target, meaning) {
            continue;
        }
        let count = series.name.strip_suffix("_sum").and_then(|stem| counts.get(&(stem, &series.labels)));
        let Some((points, is_rate)) = measure(series, count.copied(), meaning, &target, &watch) else { continue };
        let mut track = Track { weight, ..Track::new(target, name.clone(), meaning, unit_of(name, is_rate), points) };
        if is_rate && SLICES.iter().any(|slice| series.labels.contains_key(*slice)) {
            let mut whole = series.labels.clone();
            whole.retain(|label, _| !SLICES.contains(&label.as_str()));
            let (index, sums) =
                sliced.entry((name.clone(), meaning.kind, whole)).or_insert((tracks.len(), BTreeMap::new()));
            track.points.drain(..).for_each(|(at, value)| *sums.entry(at).or_default() += value);
            if *index < tracks.len() {
                continue;
            }
        }
        tracks.push(track);
    }
    for (index, sums) in sliced.into_values() {
        tracks[index].points = sums.into_iter().collect();
    }
    detect(&mut tracks);
    (tracks, watch.events())
}

/// The points to judge, and whether they are a rate.
fn measure(
    series: &Series,
    count: Option<&Series>,
    meaning: Meaning,
    target: &Target,
    watch: &presence::Watch,
) -> Option<(Vec<Point>, bool)> {
    let narrow = |samples: &[(u32, f64)]| {
        samples
            .iter()
            .filter(|sample| !sample.1.is_nan())
            .map(|&(at, value)| (at, value.clamp(-1e30, 1e30) as f32))
            .collect::<Vec<_>>()
    };
    if let Some(count) = count {
        let events: HashMap<u32, f64> = rates(&count.samples).into_iter().filter(|(_, rate)| *rate > 0.0).collect();
        let means: Vec<_> =
            rates(&series.samples).into_iter().filter_map(|(at, sum)| Some((at, sum / events.get(&at)?))).collect();
        return matches!(meaning.kind, Kind::Latency | Kind::ClientLatency).then(|| (narrow(&means), false));
    }
    if meaning.shape == Shape::State && meaning.floor > 0.0 {
        // A start time is too large for f32 to show a restart.
        let first = series.samples[0].1;
        return Some((series.samples.iter().map(|&(at, value)| (at, (value - first) as f32)).collect(), false));
    }
    let is_rate = meaning.shape == Shape::Flow && is_counter(series);
    let points = if is_rate { narrow(&rates(&series.samples)) } else { narrow(&series.samples) };
    // A process that did not exist used nothing, and an error or a write that had no series did not happen.
    let was_zero = target.cmd.is_some()
        || matches!(meaning.kind, Kind::Errors | Kind::Oom | Kind::Down | Kind::Restart | Kind::DiskIo);
    if was_zero && meaning.worse == super::knowledge::Worse::Higher {
        let zeros = watch.times_before(series, target).map(|at| (at, 0.0));
        return Some((zeros.chain(points).collect(), is_rate));
    }
    Some((points, is_rate))
}

/// Sets the floors that a metric's other series imply, then finds each track's own shift.
pub(super) fn detect(tracks: &mut [Track]) {
    let mut levels: HashMap<(Arc<str>, Kind), Vec<f32>> = HashMap::new();
    for track in tracks.iter() {
        let early = &track.points[..track.points.len().div_ceil(2).min(15)];
        let level = shift::quantile(&mut early.iter().map(|point| point.1.abs()).collect::<Vec<_>>(), 0.5);
        levels.entry((track.name.clone(), track.meaning.kind)).or_default().push(level);
    }
    let usual: HashMap<_, _> =
        levels.into_iter().map(|(key, mut levels)| (key, shift::quantile(&mut levels, 0.8))).collect();
    let mut scratch = Vec::new();
    for track in tracks {
        let meaning = &mut track.meaning;
        if meaning.shape != Shape::State && meaning.floor == 0.0 {
            // A tiny series that triples matters little beside its peers.
            let share = match meaning.kind {
                Kind::Success => 0.0,
                Kind::Latency | Kind::SelfTime => 0.1,
                _ => 0.5,
            };
            meaning.floor = usual[&(track.name.clone(), meaning.kind)] * share * meaning.headroom;
            if track.unit == Unit::Percent && meaning.kind != Kind::Success {
                meaning.floor = meaning.floor.max(5.0);
            }
            if track.unit == Unit::Seconds {
                meaning.floor = meaning.floor.max(0.002);
            }
        }
        track.own = shift::best(&track.points, track.meaning, &mut scratch);
    }
}
