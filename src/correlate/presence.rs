//! Series that appear or vanish: a pod that went away, a new one, a new image.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt};

use super::{Clue, knowledge::Meaning};
use crate::domain::{Kind, Series, Signal, Target, Time, Unit, first_of};

/// When a target's series were first and last seen.
#[derive(Clone, Copy)]
struct Life {
    first: u32,
    last: u32,
    /// The longest silence that it came back from.
    longest_gap: u32,
    samples: usize,
}

pub struct Watch {
    /// The first and last sample of all.
    span: (u32, u32),
    /// The first sample from each `instance`: before that, nobody was looking.
    scraped_since: HashMap<String, u32>,
    lives: HashMap<Target, Life>,
    /// When each version of each service was first seen.
    versions: BTreeMap<(String, String), (u32, Target, String)>,
}

fn interval(series: &Series) -> u32 {
    series.samples.windows(2).take(8).map(|pair| pair[1].0.saturating_sub(pair[0].0)).min().unwrap_or(15).max(1)
}

fn event(target: &Target, kind: Kind, at: u32, name: &str, quote: Option<String>, strength: f32) -> Clue {
    let signal = Signal {
        kind,
        name: name.into(),
        before: None,
        after: None,
        unit: Unit::None,
        onset: Time::from_secs(at),
        quote,
    };
    Clue { target: target.clone(), signal, strength }
}

impl Watch {
    pub fn new(all: &[Series]) -> Self {
        let mut watch = Self {
            span: (u32::MAX, 0),
            scraped_since: HashMap::new(),
            lives: HashMap::new(),
            versions: BTreeMap::new(),
        };
        for series in all {
            let (Some(first), Some(last)) = (series.samples.first(), series.samples.last()) else { continue };
            watch.span = (watch.span.0.min(first.0), watch.span.1.max(last.0));
            if let Some(instance) = series.labels.get("instance") {
                let since = watch.scraped_since.entry(instance.clone()).or_insert(first.0);
                *since = first.0.min(*since);
            }
        }
        watch
    }

    /// The moments at which this series would have been seen, had it existed.
    pub fn times_before(&self, series: &Series, target: &Target) -> impl Iterator<Item = u32> + use<> {
        let scraped = series.labels.get("instance").and_then(|instance| self.scraped_since.get(instance));
        let since = scraped.filter(|_| target.pod.is_none()).copied().unwrap_or(self.span.0);
        let (first, step) = (series.samples[0].0, interval(series));
        let missed = (first.saturating_sub(since) / step).min(600);
        (1..=missed).rev().map(move |back| first - back * step)
    }

    /// Returns true for a series that only names a version, and has nothing more to tell.
    pub fn observe(&mut self, series: &Series, target: &Target, meaning: Meaning) -> bool {
        let (first, last) = (series.samples[0].0, series.samples[series.samples.len() - 1].0);
        if let Some(version) = first_of(&series.labels, &["image", "version"]).filter(|_| meaning.kind == Kind::Rollout)
        {
            let seen = self.versions.entry((target.name(), version.into())).or_insert((
                first,
                target.clone(),
                series.name.clone(),
            ));
            seen.0 = seen.0.min(first);
            return true;
        }
        let longest_gap = series.samples.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].0)).max().unwrap_or(0);
        let life = Life { first, last, longest_gap, samples: series.samples.len() };
        match self.lives.get_mut(target) {
            Some(known) => {
                let steadiest = if life.samples > known.samples { life } else { *known };
                *known = Life { first: known.first.min(first), last: known.last.max(last), ..steadiest };
            }
            None => drop(self.lives.insert(target.clone(), life)),
        }
        false
    }

    pub fn events(self) -> Vec<Clue> {
        let (start, end) = self.span;
        let mut lives: Vec<_> = self.lives.iter().collect();
        lives.sort_by_key(|(target, _)| *target);
        let is_gone = |life: &Life| life.samples >= 5 && end - life.last > life.longest_gap.saturating_mul(3);
        let alive: BTreeSet<_> =
            lives.iter().filter(|(_, life)| !is_gone(life)).map(|(target, _)| target.name()).collect();
        let mut events = Vec::new();
        for (target, life) in lives {
            if is_gone(life) {
                // Replicas and short jobs come and go; the last one of a long-lived service does not.
                let was_steady = life.first - start <= life.longest_gap && target.pid.is_none();
                let strength = if was_steady && !alive.contains(&target.name()) { 3.0 } else { 0.8 };
                events.push(event(target, Kind::Vanished, life.last + life.longest_gap, "", None, strength));
            } else if life.first - start > life.longest_gap.max(15).saturating_mul(4) && target.pid.is_none() {
                events.push(event(target, Kind::Appeared, life.first, "", None, 0.8));
            }
        }
        let mut oldest: BTreeMap<&str, u32> = BTreeMap::new();
        for ((service, _), (first, ..)) in &self.versions {
            oldest.entry(service).and_modify(|at| *at = (*at).min(*first)).or_insert(*first);
        }
        for ((service, version), (first, target, name)) in &self.versions {
            if *first > oldest[service.as_str()] {
                events.push(event(target, Kind::Rollout, *first, name, Some(version.clone()), 3.0));
            }
        }
        events
    }
}
