//! Which services and hosts of a large system moved, judged from sums at a few moments.

use std::collections::{BTreeMap, BTreeSet};

use super::{map::Sightings, shift, tracks::Table, weights};
use crate::{
    domain::{Edge, LabelNames, Series, Target, Time},
    knowledge::Knowledge,
};

/// Sums blur a fault, so less counts than in the ranking.
const MOVED: f32 = 0.5;
/// How much sooner a known dependency is read, and something in another namespace.
const CALLED: f32 = 2.0;
const ELSEWHERE: f32 = 0.3;

#[derive(Default)]
pub struct Screened {
    /// A service in its scope, or a host.
    moved: BTreeMap<Target, f32>,
    pub edges: BTreeSet<Edge>,
}

impl Screened {
    fn note(&mut self, target: &Target, weight: f32) {
        let host = || target.device_id.clone().map(Target::host);
        if let Some(whole) =
            target.service.as_ref().map(|service| target.neighbour(service)).or_else(host).filter(|_| weight >= MOVED)
        {
            let known = self.moved.entry(whole).or_default();
            *known = known.max(weight);
        }
    }

    pub fn add(&mut self, other: Self) {
        other.moved.iter().for_each(|(target, weight)| self.note(target, *weight));
        self.edges.extend(other.edges);
    }

    /// By name alone, the likeliest to matter first.
    pub fn movers(&self, subject: &Target, called: &[Target]) -> Vec<Target> {
        let rate = |(target, weight): (&Target, &f32)| {
            let named = Target { namespace: None, cluster: None, ..target.clone() };
            let closeness = match () {
                () if called.contains(&named) => CALLED,
                () if target.may_share_scope_with(subject) => 1.0,
                () => ELSEWHERE,
            };
            (weight * closeness, named)
        };
        let mut movers: Vec<_> = self.moved.iter().map(rate).collect();
        movers.sort_by(|a, b| b.0.total_cmp(&a.0));
        movers.into_iter().map(|(_, target)| target).collect()
    }
}

pub fn screen(sums: &[Series], names: &LabelNames, knowledge: &Knowledge) -> Screened {
    let (mut screened, mut sightings) = (Screened::default(), Sightings::default());
    let (tracks, events) =
        Table { series: sums, end: Time::from_secs(u32::MAX), names, knowledge }.tracks(&mut sightings);
    for track in &tracks {
        let weight =
            shift::coarse(&track.points, track.gauge).unwrap_or(0.0) * weights::of_kind(track.gauge.kind).weight;
        screened.note(&track.owner.target, weight);
        track.owner.caller.iter().for_each(|caller| screened.note(caller, weight / 2.0));
    }
    events
        .iter()
        .for_each(|event| screened.note(&event.target, event.strength * weights::of_kind(event.signal.kind).weight));
    screened.edges = sightings.calls.iter().map(|(caller, callee)| (caller.name(), callee.name())).collect();
    screened
}
