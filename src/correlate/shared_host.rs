//! Services that have nothing in common but their host, and turn slow together while those elsewhere don't.

use std::collections::BTreeMap;

use super::{
    Clue, Graph, Map,
    candidate::{Candidate, Candidates, Weighed},
    weights::Family,
};
use crate::domain::{Mechanism, Signal, Target, Words};

const SLOW: f32 = 1.2;
const SEVERAL: usize = 2;
const MOST_NAMED: usize = 3;
/// What is left of a tenant's own slowness.
const EXPLAINED: f32 = 0.3;

fn is_slow(candidate: &Candidate<'_>) -> bool {
    candidate.strongest(Family::Slow) >= SLOW
}

/// The slow services with no slow dependency and no reason of their own, by their only host.
fn slow_by_themselves(
    candidates: &Candidates<'_>,
    graph: &Graph<Target>,
    map: &Map,
) -> BTreeMap<Option<String>, Vec<Target>> {
    let mut by_host: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (entity, candidate) in
        candidates.iter().filter(|(entity, candidate)| entity.service.is_some() && is_slow(candidate))
    {
        let has_a_reason =
            candidate.hard_evidence().max(candidate.strongest(Family::Resource)) >= candidate.strongest(Family::Slow);
        if !graph.callees(entity).filter_map(|callee| candidates.get(callee)).any(is_slow) {
            let mut hosts = map.hosts_of(entity);
            by_host
                .entry(hosts.next().filter(|_| hosts.next().is_none() && !has_a_reason).cloned())
                .or_default()
                .push(entity.clone());
        }
    }
    by_host
}

pub fn explain(candidates: &mut Candidates<'_>, graph: &mut Graph<Target>, map: &Map) {
    let by_host = slow_by_themselves(candidates, graph, map);
    let Some((Some(name), tenants)) =
        by_host.first_key_value().filter(|(_, tenants)| by_host.len() == 1 && tenants.len() >= SEVERAL)
    else {
        return;
    };
    let host = map.entity(&Target::host(name.clone()));
    let is_loaded = candidates.get(&host).is_some_and(|host| host.strongest(Family::Resource) >= SLOW);
    if is_loaded || !map.has_services_beside(name) {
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
    let says = Some(Words::from_catalogue("why.shared_host", &[("services", names.join(", "))]));
    let signal = Signal {
        mechanism: Some(Mechanism::Network),
        says,
        seen_by: Some(names[0].clone()),
        ..slowness[0].clue.signal.clone()
    };
    let (clue, weight) = (
        Clue { target: host.clone(), signal, caller: None, ..slowness[0].clue },
        slowness[0].weight + slowness[1].weight,
    );
    candidates.entry(host.clone()).or_default().add(Weighed {
        clue,
        entity: host,
        family: Family::Broken,
        weight,
        ..slowness[0]
    });
}
