//! A host's network: several calls that cross it turn slow together, with nothing wrong at either end.
//!
//! Such a fault slows the callees on other hosts as much as its own, so it is the host's TCP trouble that picks the end.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Clue, Graph, Map,
    candidate::{Candidate, Candidates, Weighed},
    rank::Inquiry,
    weights::Family,
};
use crate::domain::{Mechanism, Signal, Target, Words};

const SLOW: f32 = 0.8;
const SEVERAL: usize = 2;
const EARLY_PART: usize = 4;
const MOST_NAMED: usize = 3;
/// One host's retransmissions must have risen so many times as far as any other's.
const CLEARLY: f32 = 2.0;
/// What is left of a callee's own slowness, and the least that the host gets.
const EXPLAINED: f32 = 0.3;
const PLAIN: f32 = 4.0;

fn is_slow(candidate: &Candidate<'_>) -> bool {
    candidate.strongest(Family::Slow) >= SLOW
}

/// The slow services with no slow dependency, unless any has a reason of its own.
fn slow_by_themselves(candidates: &Candidates<'_>, graph: &Graph<Target>) -> Option<Vec<Target>> {
    let is_deepest = |entity: &Target| !graph.callees(entity).filter_map(|callee| candidates.get(callee)).any(is_slow);
    let slow: Vec<_> = candidates
        .iter()
        .filter(|(entity, candidate)| entity.service.is_some() && is_slow(candidate) && is_deepest(entity))
        .collect();
    let has_a_reason = |candidate: &Candidate<'_>| {
        candidate.hard_evidence().max(candidate.strongest(Family::Resource)) >= candidate.strongest(Family::Slow)
    };
    let is_one_thing = slow.len() >= SEVERAL && !slow.iter().any(|(_, candidate)| has_a_reason(candidate));
    is_one_thing.then(|| slow.into_iter().map(|(entity, _)| entity.clone()).collect())
}

/// The hosts at either end of the calls to a service that leave its own.
fn ends<'a>(callee: &Target, graph: &Graph<Target>, map: &'a Map) -> BTreeSet<&'a String> {
    let all: BTreeSet<_> = graph.callers(callee).chain([callee]).flat_map(|entity| map.hosts_of(entity)).collect();
    if all.len() > 1 { all } else { BTreeSet::new() }
}

impl Inquiry<'_> {
    /// The host whose TCP trouble rose clearly the most.
    fn retransmitting(&self) -> Option<Target> {
        let mut rises: BTreeMap<Target, f32> = BTreeMap::new();
        let is_of_tcp = |name: &str| {
            name.to_lowercase()
                .split('_')
                .collect::<Vec<_>>()
                .windows(2)
                .any(|words| words[0] == "tcp" && words[1].starts_with("ret"))
        };
        for (from, track) in self.tracks().filter(|(_, track)| track.owner.target.is_host() && is_of_tcp(&track.name)) {
            // They come in bursts, which have no one moment of change.
            let Some(&(early, _)) = track.points.get(track.points.len() / EARLY_PART) else { continue };
            let rise = track.mean(early, u32::MAX) - track.mean(0, early);
            *rises.entry(self.map.entity(&from.placed(&track.owner.target))).or_default() += rise.max(0.0);
        }
        let (host, most) = rises.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        rises.iter().all(|(other, rise)| other == host && *most > 0.0 || CLEARLY * rise < *most).then(|| host.clone())
    }
}

pub fn explain(inquiry: &Inquiry<'_>, candidates: &mut Candidates<'_>, graph: &mut Graph<Target>) {
    let map = inquiry.map;
    let Some((tenants, host)) =
        slow_by_themselves(candidates, graph).and_then(|slow| Some((slow, inquiry.retransmitting()?)))
    else {
        return;
    };
    let crossing = tenants.iter().filter(|callee| ends(callee, graph, map).contains(&host.name()));
    let tenants: Vec<_> = crossing.cloned().collect();
    if tenants.len() < SEVERAL {
        return;
    }
    let mut slowness: Vec<Weighed<'_>> = Vec::new();
    for (tenant, candidate) in candidates.iter_mut().filter(|(entity, _)| tenants.contains(entity)) {
        slowness.extend(
            candidate
                .clues
                .iter()
                .filter(|clue| clue.family == Family::Slow)
                .max_by(|a, b| a.weight.total_cmp(&b.weight))
                .cloned(),
        );
        candidate.clues.iter_mut().filter(|clue| clue.can_be_caught()).for_each(|clue| clue.weight *= EXPLAINED);
        candidate.explained_by = Some(host.clone());
        graph.add(tenant.clone(), host.clone());
    }
    slowness.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let names: Vec<_> = slowness.iter().take(MOST_NAMED).map(|clue| map.label(&clue.entity)).collect();
    let says = Some(Words::from_catalogue("why.host_network", &[("services", names.join(", "))]));
    let signal = Signal {
        mechanism: Some(Mechanism::Network),
        says,
        seen_by: Some(names[0].clone()),
        ..slowness[0].clue.signal.clone()
    };
    let (clue, weight) = (
        Clue { target: host.clone(), signal, caller: None, ..slowness[0].clue },
        PLAIN.max(slowness[0].weight + slowness[1].weight),
    );
    candidates.entry(host.clone()).or_default().add(Weighed {
        clue,
        entity: host,
        family: Family::Broken,
        weight,
        ..slowness[0]
    });
}
