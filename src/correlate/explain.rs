//! Tells cause from symptom: moves suspicion down the call graph, and from a host to what runs on it.

use std::collections::BTreeMap;

use super::{
    Clue, Graph,
    candidate::{Candidate, Family, Weighed},
};
use crate::domain::{Kind, Signal, Target};

/// An error line that names one of the writer's dependencies is half about that dependency.
pub fn share_with_named_dependencies(clues: &mut Vec<Weighed<'_>>, graph: &Graph<'_>) {
    let mut shared = Vec::new();
    for weighed in clues.iter_mut().filter(|weighed| weighed.clue.signal.kind == Kind::Logs) {
        let Clue { target, signal, .. } = &weighed.clue;
        let words: Vec<_> = signal
            .quote
            .iter()
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_'))
            .collect();
        if let Some(named) =
            graph.dependencies(&target.name(), 1).into_iter().find(|reached| words.contains(&reached.service))
        {
            let clue = Clue {
                target: Target::service(named.service),
                signal: Signal { name: target.name(), ..signal.clone() },
                ..weighed.clue
            };
            shared.push(Weighed { clue, track: None, weight: weighed.weight * 0.6 });
            weighed.weight *= 0.5;
        }
    }
    clues.extend(shared);
}

/// A slow network, or a dependency with no metrics, shows only in the latency of its callers' calls.
pub fn share_with_callees(clues: &mut Vec<Weighed<'_>>, graph: &Graph<'_>) {
    let mut shared = Vec::new();
    for Weighed { clue, .. } in clues.iter().filter(|weighed| weighed.clue.signal.kind == Kind::ClientLatency) {
        let (caller, callees) = (clue.target.name(), graph.dependencies(&clue.target.name(), 1));
        let weight = 0.5 * clue.strength / (callees.len() as f32).sqrt();
        shared.extend(callees.iter().map(|callee| {
            let signal = Signal { name: format!("{caller}: {}", clue.signal.name), ..clue.signal.clone() };
            Weighed { clue: Clue { target: Target::service(callee.service), signal, ..*clue }, track: None, weight }
        }));
    }
    clues.extend(shared);
}

/// Slowness and errors travel up to callers: what a dependency shows too is not the caller's own.
pub fn explain_by_dependencies(candidates: &mut BTreeMap<Target, Candidate<'_>>, graph: &Graph<'_>) {
    use Family::*;
    let trouble: BTreeMap<String, [f32; 4]> = candidates
        .iter()
        .filter_map(|(target, c)| {
            Some((target.service.clone()?, [Death, Resource, Failing, Slow].map(|family| c.strongest(&[family]))))
        })
        .collect();
    let mut troubled: Vec<_> = trouble.iter().filter(|(_, [_, _, failing, slow])| failing.max(*slow) > 0.3).collect();
    troubled.sort_by(|a, b| b.1[2].max(b.1[3]).total_cmp(&a.1[2].max(a.1[3])));
    let mut support: BTreeMap<&str, f32> = BTreeMap::new();
    for (service, _) in troubled.into_iter().take(200) {
        let dependencies = graph.dependencies(service, 5);
        let Some(candidate) = candidates.get_mut(&Target::service(service)) else { continue };
        let best = candidate.clues.values().map(|clue| clue.weight).fold(0.0, f32::max);
        let mut lent: BTreeMap<&str, f32> = BTreeMap::new();
        for clue in candidate.clues.values_mut() {
            let (kind, family) = (clue.clue.signal.kind, clue.family());
            // Traces have already told a service's own time and failures from its callees'.
            if !matches!(family, Failing | Slow) && kind != Kind::Saturation
                || matches!(kind, Kind::SelfTime | Kind::FailedSpan)
            {
                continue;
            }
            let explanations = dependencies.iter().filter_map(|reached| {
                let [death, resource, failing, slow] = *trouble.get(reached.service)?;
                let (same, other) = if family == Failing { (failing, slow) } else { (slow, failing) };
                // Trouble of another sort explains less, and so does each hop further away.
                let shown = death.max(same).max(0.7 * other).max(0.7 * resource);
                Some((shown * 0.85_f32.powi(reached.hops as i32 - 1), reached.service))
            });
            let mut explained = (0.0, "");
            for (shown, cause) in explanations {
                // Whole once the dependency is about as troubled as its caller, and past the noise.
                let share = (shown / (0.8 * clue.weight).max(1.0)).min(1.0).powi(2);
                let lent = lent.entry(cause).or_default();
                *lent = lent.max(share * clue.weight);
                if share >= explained.0 {
                    explained = (share, cause);
                }
            }
            if explained.0 > 0.7 && clue.weight >= best {
                candidate.explained_by = Some(explained.1.into());
            }
            clue.weight *= 1.0 - 0.7 * explained.0;
        }
        lent.into_iter().for_each(|(cause, amount)| *support.entry(cause).or_default() += amount);
    }
    for (service, amount) in support {
        candidates.entry(Target::service(service)).and_modify(|candidate| candidate.support += amount);
    }
}

/// A host's load is that of the process, container or mount point on it that moved the same way.
pub fn explain_by_tenants(candidates: &mut BTreeMap<Target, Candidate<'_>>) {
    let is_host = |target: &Target| target.parts().len() == 1 && target.device_id.is_some();
    let mut tenants: BTreeMap<(String, Kind), (f32, Target)> = BTreeMap::new();
    for (target, candidate) in candidates.iter().filter(|(target, _)| !is_host(target)) {
        for (kind, weighed) in &candidate.clues {
            let Some(host) = weighed.clue.target.device_id.clone() else { continue };
            // Whoever writes the most is who fills the disk.
            let also = (*kind == Kind::DiskIo).then_some(Kind::DiskSpace);
            for kind in [*kind].into_iter().chain(also).filter(|_| target.file.is_none()) {
                let best = tenants.entry((host.clone(), kind)).or_default();
                if weighed.weight > best.0 {
                    *best = (weighed.weight, target.clone());
                }
            }
        }
    }
    let mut support = Vec::new();
    for (target, candidate) in candidates.iter_mut().filter(|(target, _)| is_host(target) || target.file.is_some()) {
        for (kind, clue) in candidate
            .clues
            .iter_mut()
            .filter(|(_, clue)| clue.family() == Family::Resource || clue.clue.signal.kind == Kind::Oom)
        {
            let Some((shown, tenant)) = target.device_id.clone().and_then(|host| tenants.get(&(host, *kind))) else {
                continue;
            };
            let share = (shown / (0.5 * clue.weight).max(1.0)).min(1.0).powi(2);
            if share > 0.7 {
                candidate.explained_by = Some(tenant.name());
            }
            support.push((tenant.clone(), share * clue.weight));
            clue.weight *= 1.0 - 0.6 * share;
        }
    }
    for (tenant, amount) in support {
        candidates.entry(tenant).and_modify(|candidate| candidate.support += amount);
    }
}
