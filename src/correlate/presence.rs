//! Series that appear or vanish: a pod that went away, a new one, a new image.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt};

use super::{Clue, owner::Owner};
use crate::domain::{Kind, Sample, Series, Signal, Target, Time, first_of};

/// In seconds, for a series of one sample.
const USUAL_INTERVAL: u32 = 15;
const GAPS_MEASURED: usize = 8;
const MOST_ZEROS: u32 = 600;
/// A target is gone after this many times its longest silence, if it lived for some samples.
const SILENCES_UNTIL_GONE: u32 = 3;
const SILENCES_UNTIL_NEW: u32 = 4;
const LEAST_LIFE: usize = 5;
/// The last replica of a long-lived service vanishing, or a new version.
const PLAIN: f32 = 3.0;
/// Replicas and short jobs come and go.
const ORDINARY: f32 = 0.8;

/// When a target's series were first and last seen.
#[derive(Clone, Copy)]
struct Life {
    first: u32,
    last: u32,
    /// The longest silence that it came back from.
    longest_gap: u32,
    samples: usize,
}

/// Where a version was first seen.
struct Debut {
    at: u32,
    target: Target,
    metric: String,
}

pub struct Watch {
    end: Time,
    /// Of all the samples.
    first: u32,
    last: u32,
    /// The first sample from each `instance`: before that, nobody was looking.
    scraped_since: HashMap<String, u32>,
    lives: HashMap<Target, Life>,
    /// By service and container, and then by version.
    versions: BTreeMap<Target, BTreeMap<String, Debut>>,
}

fn gaps(samples: &[Sample]) -> impl Iterator<Item = u32> {
    samples.windows(2).map(|pair| pair[1].0.saturating_sub(pair[0].0))
}

fn event(target: &Target, kind: Kind, at: u32, strength: f32) -> Clue {
    Clue::event(target.clone(), Signal::new(kind, Time::from_secs(at)), strength)
}

/// The same for all of a service's replicas.
fn workload(target: &Target) -> Target {
    Target { container: target.container.clone(), ..target.neighbour(&target.name()) }
}

impl Watch {
    pub fn new(all: &[Series], end: Time) -> Self {
        let (scraped_since, lives, versions) = (HashMap::new(), HashMap::new(), BTreeMap::new());
        let mut watch = Self { end, first: u32::MAX, last: 0, scraped_since, lives, versions };
        for series in all {
            let samples = series.samples_until(end);
            let (Some(first), Some(last)) = (samples.first(), samples.last()) else { continue };
            (watch.first, watch.last) = (watch.first.min(first.0), watch.last.max(last.0));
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
        let since = scraped.filter(|_| target.pod.is_none()).copied().unwrap_or(self.first);
        let (first, step) =
            (series.samples[0].0, gaps(&series.samples).take(GAPS_MEASURED).min().unwrap_or(USUAL_INTERVAL).max(1));
        let missed = (first.saturating_sub(since) / step).min(MOST_ZEROS);
        (1..=missed).rev().map(move |back| first - back * step)
    }

    /// Returns true for a series that only names a version, and has nothing more to tell.
    pub fn observe(&mut self, series: &Series, owner: &Owner, kind: Kind) -> bool {
        let (samples, target) = (series.samples_until(self.end), &owner.target);
        let (first, last) = (samples[0].0, samples[samples.len() - 1].0);
        if let Some(version) = first_of(&series.labels, &["image", "version"]).filter(|_| kind == Kind::Rollout) {
            let debut = || Debut { at: first, target: target.clone(), metric: series.name.clone() };
            let known = self.versions.entry(workload(target)).or_default().entry(version.into()).or_insert_with(debut);
            known.at = known.at.min(first);
            return true;
        }
        // A caller's series come and go with the caller.
        if !owner.is_callers_view {
            let life = Life { first, last, longest_gap: gaps(samples).max().unwrap_or(0), samples: samples.len() };
            match self.lives.get_mut(target) {
                Some(known) => {
                    let steadiest = if life.samples > known.samples { life } else { *known };
                    *known = Life { first: known.first.min(first), last: known.last.max(last), ..steadiest };
                }
                None => drop(self.lives.insert(target.clone(), life)),
            }
        }
        false
    }

    fn is_gone(&self, life: &Life) -> bool {
        life.samples >= LEAST_LIFE && self.last - life.last > life.longest_gap.saturating_mul(SILENCES_UNTIL_GONE)
    }

    fn rollouts(&self) -> impl Iterator<Item = Clue> {
        self.versions.values().flat_map(|debuts| {
            let oldest = debuts.values().map(|debut| debut.at).min();
            debuts.iter().filter(move |(_, debut)| Some(debut.at) > oldest).map(|(version, debut)| {
                let mut clue = event(&debut.target, Kind::Rollout, debut.at, PLAIN);
                (clue.signal.name, clue.signal.quote) = (debut.metric.clone(), Some(version.clone()));
                clue
            })
        })
    }

    pub fn events(&self) -> Vec<Clue> {
        let lives: BTreeMap<_, _> = self.lives.iter().collect();
        let service = |target: &Target| target.neighbour(&target.name());
        let alive: BTreeSet<_> =
            lives.iter().filter(|(_, life)| !self.is_gone(life)).map(|(target, _)| service(target)).collect();
        let mut events: Vec<_> = self.rollouts().collect();
        for (target, life) in lives {
            let (age, is_lasting) = (life.first - self.first, target.pid.is_none());
            if self.is_gone(life) {
                let was_the_last = age <= life.longest_gap && is_lasting && !alive.contains(&service(target));
                let at = life.last.saturating_add(life.longest_gap);
                events.push(event(target, Kind::Vanished, at, if was_the_last { PLAIN } else { ORDINARY }));
            } else if age > life.longest_gap.max(USUAL_INTERVAL).saturating_mul(SILENCES_UNTIL_NEW) && is_lasting {
                events.push(event(target, Kind::Appeared, life.first, ORDINARY));
            }
        }
        events
    }
}
