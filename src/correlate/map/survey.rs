//! The map as `doctor` prints it: what was found, what could not be placed, and what would help most.

use std::collections::BTreeSet;

use super::Map;
use crate::domain::{Edge, Target};

/// How alike two names must be for one to be a misspelling of the other.
const MISSPELT: f64 = 0.7;

#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// Each service, with what it is and its other names.
    pub services: Vec<String>,
    pub hosts: Vec<String>,
    pub calls: Vec<Edge>,
    /// Services with no known call in either direction.
    pub unplaced: Vec<String>,
    /// Services that are called, and have no telemetry of their own.
    pub unobserved: Vec<String>,
    /// Names in `topology.edges` that no source knows, each with the known one that it may mean.
    pub misspelt: Vec<(String, Option<String>)>,
}

impl Map {
    fn described(&self, entity: &Target) -> String {
        let name = entity.name();
        let systems = self.systems_of(entity).map(|system| system.name.clone()).filter(|system| *system != name);
        let aliases = self.aliases.iter().filter(|(_, own)| **own == name).map(|(alias, _)| format!("also {alias}"));
        let scope = entity.scope().parts().into_iter().map(|(key, value)| format!("{key} {value}"));
        let notes: Vec<_> = systems.chain(aliases).chain(scope).collect();
        if notes.is_empty() { name } else { format!("{name} ({})", notes.join(", ")) }
    }

    fn meant_by(&self, name: &str) -> Option<String> {
        let known = self.observed.iter().filter_map(|entity| entity.service.as_ref());
        let likeness =
            |known: &&String| strsim::normalized_damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
        known.filter(|known| likeness(known) >= MISSPELT).max_by(|a, b| likeness(a).total_cmp(&likeness(b))).cloned()
    }

    pub fn survey(&self, configured: &[Edge]) -> Survey {
        let (linked, services) =
            (self.graph.nodes(), || self.observed.iter().filter(|entity| entity.service.is_some()));
        let written: BTreeSet<_> = configured.iter().flat_map(|(caller, callee)| [caller, callee]).collect();
        let unknown: Vec<_> = written.into_iter().filter(|name| !self.is_observed(&self.configured(name))).collect();
        let unobserved = linked.iter().filter(|entity| !self.is_observed(entity)).map(|entity| self.label(entity));
        let is_unplaced =
            |entity: &&Target| !linked.contains(entity) && self.role(entity) != Some(crate::knowledge::Role::Observer);
        Survey {
            services: services().map(|entity| self.described(entity)).collect(),
            hosts: self.observed.iter().filter(|entity| entity.is_host()).map(Target::name).collect(),
            calls: self.edges(),
            unplaced: services().filter(is_unplaced).map(|entity| self.label(entity)).collect(),
            unobserved: unobserved.filter(|name| !unknown.contains(&name)).collect(),
            misspelt: unknown.into_iter().map(|name| (name.clone(), self.meant_by(name))).collect(),
        }
    }
}
