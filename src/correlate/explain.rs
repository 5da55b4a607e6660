//! Tells cause from symptom: moves suspicion down the calls, from a host to what runs on it, and up to a surge.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Graph, Map,
    candidate::{Candidate, Candidates, Weighed},
    weights::{Family, NAMED},
};
use crate::domain::{Kind, Mechanism, Target};

/// Weaker trouble is not worth explaining, and only so many entities' is.
const TROUBLED: f32 = 0.3;
const MOST_TROUBLED: usize = 200;
const MOST_HOPS: usize = 5;
/// Trouble of another sort explains less, and so does each hop further away.
const OTHER_SORT: f32 = 0.7;
/// A known fault explains more than its weight says.
const KNOWN_FAULT: f32 = 1.6;
const EACH_HOP: f32 = 0.85;
/// An explanation is whole once it has this part of the weight of what it explains, and is past the noise.
const AS_TROUBLED: f32 = 0.8;
const AS_LOADED: f32 = 0.5;
const NOISE: f32 = 1.0;
/// From this share on, the report calls it a symptom.
const SYMPTOM: f32 = 0.7;
/// What a whole explanation takes.
const TAKEN_BY_DEPENDENCY: f32 = 0.7;
const TAKEN_BY_TENANT: f32 = 0.6;
/// A callee is calm while its own latency has less than this part of the weight of its caller's view.
const CALM: f32 = 0.25;
/// So many calm callees that all seem slow point at their caller.
const SEVERAL: usize = 2;

fn share(shown: f32, needed: f32) -> f32 {
    (shown / needed.max(NOISE)).min(1.0).powi(2)
}

fn lend<'a>(candidates: &mut Candidates<'_>, support: impl IntoIterator<Item = (&'a Target, f32)>) {
    for (entity, amount) in support {
        candidates.get_mut(entity).into_iter().for_each(|candidate| candidate.support += amount);
    }
}

/// An entity's trouble before any of it is explained.
struct Trouble {
    /// Broken or dead, which explains anything.
    stopped: f32,
    resource: f32,
    failing: f32,
    slow: f32,
}

impl Trouble {
    fn of(candidate: &Candidate<'_>) -> Self {
        let [broken, death, resource, failing, slow] =
            [Family::Broken, Family::Death, Family::Resource, Family::Failing, Family::Slow]
                .map(|family| candidate.strongest(family));
        Self { stopped: death.max(KNOWN_FAULT * broken), resource, failing, slow }
    }

    /// How much of a caller's clue it can account for.
    fn bearing_on(&self, clue: &Weighed<'_>) -> f32 {
        let (same, other) = match clue.family {
            // A full pool can come from a slow callee. Any other known fault only from a fault.
            Family::Broken if clue.kind() != Kind::Saturation && clue.mechanism() != Some(Mechanism::LimitReached) => {
                return self.stopped;
            }
            Family::Failing => (self.failing, self.slow),
            _ => (self.slow, self.failing),
        };
        self.stopped.max(same).max(OTHER_SORT * other.max(self.resource))
    }
}

/// Slowness and errors travel up to callers: what a dependency shows too is not the caller's own.
pub fn by_dependencies(candidates: &mut Candidates<'_>, graph: &Graph<Target>) {
    let trouble: BTreeMap<_, _> =
        candidates.iter().map(|(entity, candidate)| (entity.clone(), Trouble::of(candidate))).collect();
    let caught = |candidate: &Candidate<'_>| {
        candidate.clues.iter().filter(|clue| clue.can_be_caught()).map(|clue| clue.weight).fold(0.0, f32::max)
    };
    let mut troubled: Vec<_> = candidates.iter_mut().filter(|(_, candidate)| caught(candidate) > TROUBLED).collect();
    troubled.sort_by(|a, b| caught(b.1).total_cmp(&caught(a.1)));
    let mut support = Vec::new();
    for (entity, candidate) in troubled.into_iter().take(MOST_TROUBLED) {
        let dependencies = graph.dependencies(entity, MOST_HOPS);
        let best = candidate.clues.iter().map(|clue| clue.weight).fold(0.0, f32::max);
        let has_its_own = candidate.clues.iter().any(|clue| clue.is_its_own && clue.weight >= NOISE);
        let mut lent: BTreeMap<&Target, f32> = BTreeMap::new();
        for clue in candidate.clues.iter_mut().filter(|clue| clue.can_be_caught()) {
            let (mut most, mut cause) = (0.0, None);
            for (reached, trouble) in
                dependencies.iter().filter_map(|reached| Some((reached, trouble.get(reached.node)?)))
            {
                let share = share(
                    trouble.bearing_on(clue) * EACH_HOP.powi(reached.hops as i32 - 1),
                    if clue.family == Family::Broken { NAMED.min(clue.weight) } else { AS_TROUBLED * clue.weight },
                );
                lent.entry(reached.node)
                    .and_modify(|lent| *lent = lent.max(share * clue.weight))
                    .or_insert(share * clue.weight);
                if share >= most {
                    (most, cause) = (share, Some(reached.node));
                }
            }
            if most > SYMPTOM && clue.weight >= best && !has_its_own {
                candidate.explained_by = cause.cloned();
            }
            clue.weight *= 1.0 - TAKEN_BY_DEPENDENCY * most;
        }
        support.extend(lent);
    }
    lend(candidates, support);
}

/// The heaviest tenant of each host, for each resource.
fn heaviest_tenants(candidates: &Candidates<'_>) -> BTreeMap<(String, Kind), (f32, Target)> {
    let mut tenants: BTreeMap<_, (f32, Target)> = BTreeMap::new();
    for (entity, candidate) in candidates.iter().filter(|(entity, _)| !entity.is_host() && entity.file.is_none()) {
        for (clue, host) in candidate.clues.iter().filter_map(|clue| Some((clue, clue.clue.target.device_id.as_ref()?)))
        {
            // Whoever writes the most is who fills the disk.
            for kind in [clue.kind()].into_iter().chain((clue.kind() == Kind::DiskIo).then_some(Kind::DiskSpace)) {
                let best = tenants.entry((host.clone(), kind)).or_default();
                if clue.weight > best.0 {
                    *best = (clue.weight, entity.clone());
                }
            }
        }
    }
    tenants
}

/// A host's load is that of the process or container on it that moved the same way.
pub fn by_tenants(candidates: &mut Candidates<'_>) {
    let (tenants, mut support) = (heaviest_tenants(candidates), Vec::new());
    for (entity, candidate) in candidates.iter_mut().filter(|(entity, _)| entity.is_host() || entity.file.is_some()) {
        let is_load = |clue: &&mut Weighed<'_>| {
            clue.family == Family::Resource
                || clue.restates_the_alert
                || entity.is_host() && matches!(clue.kind(), Kind::Oom | Kind::Cpu | Kind::Memory)
        };
        for clue in candidate.clues.iter_mut().filter(is_load) {
            let Some((shown, tenant)) = entity.device_id.clone().and_then(|host| tenants.get(&(host, clue.kind())))
            else {
                continue;
            };
            let share = share(*shown, if clue.restates_the_alert { NAMED } else { AS_LOADED * clue.weight });
            if share > SYMPTOM {
                candidate.explained_by = Some(tenant.clone());
            }
            support.push((tenant, share * clue.weight));
            clue.weight *= 1.0 - TAKEN_BY_TENANT * share;
        }
    }
    lend(candidates, support);
}

/// A process that takes a host's processors slows the services beside it.
pub fn by_neighbours(candidates: &mut Candidates<'_>, map: &Map) {
    let hogs = heaviest_tenants(candidates)
        .into_iter()
        .filter(|((_, kind), (_, tenant))| *kind == Kind::Cpu && tenant.service.is_none());
    for ((host, _), (load, hog)) in hogs.collect::<Vec<_>>() {
        let is_beside = |entity: &Target| entity.service.is_some() && map.hosts_of(entity).any(|own| *own == host);
        let is_only_slow = |candidate: &Candidate<'_>| {
            candidate.strongest(Family::Slow)
                >= NOISE.max(candidate.hard_evidence()).max(candidate.strongest(Family::Resource))
        };
        let slowed: Vec<_> = candidates
            .iter_mut()
            .filter(|(entity, candidate)| {
                is_beside(entity) && is_only_slow(candidate) && candidate.explained_by.is_none()
            })
            .collect();
        // One slow service may have a reason of its own.
        let share = share(load, NAMED / AS_TROUBLED) * if slowed.len() >= SEVERAL { 1.0 } else { AS_LOADED };
        let mut lent = 0.0;
        for (_, candidate) in slowed {
            lent += share * candidate.strongest(Family::Slow);
            candidate
                .clues
                .iter_mut()
                .filter(|clue| clue.family == Family::Slow)
                .for_each(|clue| clue.weight *= 1.0 - TAKEN_BY_TENANT * share);
            candidate.explained_by = (share > SYMPTOM).then(|| hog.clone());
        }
        lend(candidates, [(&hog, lent)]);
    }
}

/// Load travels down: what a surge's service calls is busy because of it.
pub fn by_surges(candidates: &mut Candidates<'_>, graph: &Graph<Target>) {
    let surges = candidates.values().flat_map(|candidate| &candidate.clues).filter(|clue| clue.kind() == Kind::Surge);
    let surges: Vec<_> = surges.map(|surge| (surge.entity.clone(), surge.weight)).collect();
    for (source, surge) in &surges {
        let (share, mut lent) = (share(*surge, NAMED / AS_LOADED), 0.0);
        for reached in graph.dependencies(source, MOST_HOPS) {
            let Some(candidate) = candidates.get_mut(reached.node) else { continue };
            lent += share * candidate.trouble();
            let is_load = |clue: &&mut Weighed<'_>| clue.family == Family::Resource || clue.can_be_caught();
            candidate
                .clues
                .iter_mut()
                .filter(is_load)
                .for_each(|clue| clue.weight *= 1.0 - TAKEN_BY_DEPENDENCY * share);
            candidate.explained_by = (share > SYMPTOM).then(|| source.clone()).or(candidate.explained_by.take());
        }
        lend(candidates, [(source, lent)]);
    }
}

/// A call that is slow for its caller and quick for its callee is slow on the way. When several of one caller's calls
/// are, the delay is at the caller.
pub fn by_network(candidates: &mut Candidates<'_>, times_itself: &BTreeSet<Target>) {
    let mut delayed: BTreeMap<Target, Vec<Weighed<'_>>> = BTreeMap::new();
    for (_, candidate) in candidates.iter_mut().filter(|(entity, _)| times_itself.contains(entity)) {
        let own = candidate.clues.iter().filter(|clue| {
            clue.clue.caller.is_none()
                && (matches!(clue.family, Family::Slow | Family::Broken | Family::Death) || clue.kind() == Kind::Cpu)
        });
        let own = own.map(|clue| clue.weight).fold(0.0, f32::max);
        let is_on_the_way =
            |clue: &&mut Weighed<'_>| clue.family == Family::Slow && clue.weight >= NOISE && own < CALM * clue.weight;
        for clue in candidate.clues.iter_mut().filter(is_on_the_way) {
            clue.clue.signal.mechanism = Some(Mechanism::Network);
            clue.clue.caller.iter().for_each(|caller| delayed.entry(caller.clone()).or_default().push(clue.clone()));
        }
    }
    for (caller, calls) in delayed {
        let callees: BTreeSet<_> = calls.iter().map(|call| &call.entity).collect();
        for callee in callees.iter().filter(|_| callees.len() >= SEVERAL) {
            let clues = candidates.get_mut(*callee).into_iter().flat_map(|candidate| &mut candidate.clues);
            clues
                .filter(|clue| clue.clue.caller.as_ref() == Some(&caller))
                .for_each(|clue| clue.weight *= 1.0 - TAKEN_BY_DEPENDENCY);
        }
        for mut call in calls.iter().filter(|_| callees.len() >= SEVERAL).cloned() {
            (call.entity, call.clue.target, call.clue.caller, call.clue.signal.seen_by) =
                (caller.clone(), caller.clone(), None, None);
            candidates.entry(caller.clone()).or_default().add(call);
        }
    }
}
