use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::domain::Edge;

type Links<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Who calls whom.
#[derive(Default)]
pub struct Graph<'a> {
    callees: Links<'a>,
    callers: Links<'a>,
}

/// A service that a walk reached, and the one that it came through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reached<'a> {
    pub service: &'a str,
    pub hops: usize,
    pub via: &'a str,
}

fn walk<'a>(links: &Links<'a>, from: &str, max_hops: usize) -> Vec<Reached<'a>> {
    let Some((&start, _)) = links.get_key_value(from) else { return Vec::new() };
    let (mut seen, mut next, mut reached) = (BTreeSet::from([start]), VecDeque::from([(start, 1)]), Vec::new());
    while let Some((via, hops)) = next.pop_front().filter(|(_, hops)| *hops <= max_hops) {
        for &service in links.get(via).into_iter().flatten().filter(|service| seen.insert(service)) {
            reached.push(Reached { service, hops, via });
            next.push_back((service, hops + 1));
        }
    }
    reached
}

impl<'a> Graph<'a> {
    pub fn new(edges: impl IntoIterator<Item = &'a Edge>) -> Self {
        let mut graph = Self::default();
        for (caller, callee) in edges.into_iter().filter(|(caller, callee)| caller != callee) {
            graph.callees.entry(caller).or_default().insert(callee);
            graph.callers.entry(callee).or_default().insert(caller);
        }
        graph
    }

    /// What a service depends on, nearest first: where its trouble may come from.
    pub fn dependencies(&self, service: &str, max_hops: usize) -> Vec<Reached<'a>> {
        walk(&self.callees, service, max_hops)
    }

    /// What depends on a service, nearest first: its blast radius.
    pub fn dependents(&self, service: &str, max_hops: usize) -> Vec<Reached<'a>> {
        walk(&self.callers, service, max_hops)
    }

    pub fn services(&self) -> BTreeSet<&'a str> {
        self.callees.keys().chain(self.callers.keys()).copied().collect()
    }

    /// A shortest chain of calls, or nothing.
    pub fn path(&self, from: &str, to: &str) -> Vec<Edge> {
        let reached = self.dependencies(from, usize::MAX);
        let step = |service: &str| reached.iter().find(|reached| reached.service == service);
        let back = std::iter::successors(step(to), |reached| step(reached.via));
        let mut path: Vec<_> = back.map(|reached| (reached.via.into(), reached.service.into())).collect();
        path.reverse();
        path
    }
}
