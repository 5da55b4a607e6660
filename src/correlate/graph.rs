use std::collections::{BTreeMap, BTreeSet, VecDeque};

type Links<T> = BTreeMap<T, BTreeSet<T>>;

/// Who depends on whom.
#[derive(Clone)]
pub struct Graph<T> {
    callees: Links<T>,
    callers: Links<T>,
}

/// A node that a walk reached, and the one that it came through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reached<'a, T> {
    pub node: &'a T,
    pub hops: usize,
    pub via: &'a T,
}

fn walk<'a, T: Ord>(links: &'a Links<T>, from: &T, max_hops: usize) -> Vec<Reached<'a, T>> {
    let Some((start, _)) = links.get_key_value(from) else { return Vec::new() };
    let (mut seen, mut next, mut reached) = (BTreeSet::from([start]), VecDeque::from([(start, 1)]), Vec::new());
    while let Some((via, hops)) = next.pop_front().filter(|(_, hops)| *hops <= max_hops) {
        for node in links.get(via).into_iter().flatten().filter(|node| seen.insert(node)) {
            reached.push(Reached { node, hops, via });
            next.push_back((node, hops + 1));
        }
    }
    reached
}

impl<T> Default for Graph<T> {
    fn default() -> Self {
        Self { callees: Links::new(), callers: Links::new() }
    }
}

impl<T: Ord + Clone> Graph<T> {
    pub fn new(edges: impl IntoIterator<Item = (T, T)>) -> Self {
        let mut graph = Self::default();
        edges.into_iter().for_each(|(caller, callee)| graph.add(caller, callee));
        graph
    }

    pub fn add(&mut self, caller: T, callee: T) {
        if caller != callee {
            self.callees.entry(caller.clone()).or_default().insert(callee.clone());
            self.callers.entry(callee).or_default().insert(caller);
        }
    }

    pub fn calls(&self, caller: &T, callee: &T) -> bool {
        self.callees.get(caller).is_some_and(|callees| callees.contains(callee))
    }

    pub fn callees(&self, node: &T) -> impl Iterator<Item = &T> + use<'_, T> {
        self.callees.get(node).into_iter().flatten()
    }

    pub fn callers(&self, node: &T) -> impl Iterator<Item = &T> + use<'_, T> {
        self.callers.get(node).into_iter().flatten()
    }

    /// What a node depends on, nearest first: where its trouble may come from.
    pub fn dependencies(&self, node: &T, max_hops: usize) -> Vec<Reached<'_, T>> {
        walk(&self.callees, node, max_hops)
    }

    /// What depends on a node, nearest first: its blast radius.
    pub fn dependents(&self, node: &T, max_hops: usize) -> Vec<Reached<'_, T>> {
        walk(&self.callers, node, max_hops)
    }

    pub fn nodes(&self) -> BTreeSet<&T> {
        self.callees.keys().chain(self.callers.keys()).collect()
    }

    pub fn edges(&self) -> impl Iterator<Item = (&T, &T)> {
        self.callees.iter().flat_map(|(caller, callees)| callees.iter().map(move |callee| (caller, callee)))
    }

    /// A shortest chain of calls, or nothing.
    pub fn path(&self, from: &T, to: &T) -> Vec<(&T, &T)> {
        let reached = self.dependencies(from, usize::MAX);
        let step = |node: &T| reached.iter().find(|reached| reached.node == node);
        let back = std::iter::successors(step(to), |reached| step(reached.via));
        let mut path: Vec<_> = back.map(|reached| (reached.via, reached.node)).collect();
        path.reverse();
        path
    }
}
