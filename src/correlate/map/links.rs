//! How each entity is linked to what the alert is about.

use std::collections::BTreeSet;

use super::Map;
use crate::domain::{Target, may_agree};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The subject, or something that it depends on.
    Path,
    /// The alert's own host, or something on it.
    Host,
    /// Something on a host that the subject or a dependency runs on.
    SharedHost,
    /// It calls the subject.
    Caller,
    /// No call to it is known, but the map may lack one.
    Possible,
    /// The map knows where it belongs, and that is elsewhere.
    Unrelated,
    OtherNamespace,
    OtherCluster,
}

impl Link {
    pub fn is_known(self) -> bool {
        matches!(self, Self::Path | Self::Host | Self::SharedHost | Self::Caller)
    }
}

pub struct Links<'a> {
    map: &'a Map,
    subject: Option<Target>,
    dependencies: BTreeSet<Target>,
    callers: BTreeSet<Target>,
    shared_hosts: BTreeSet<String>,
    /// Whether the map knows of any call that the subject makes to another service.
    knows_calls: bool,
}

impl Map {
    pub(in crate::correlate) fn links(&self, graph: &crate::correlate::Graph<Target>) -> Links<'_> {
        let subject = self.subject.service.as_ref().map(|_| self.entity(&self.subject));
        let reached = subject.iter().flat_map(|subject| graph.dependencies(subject, usize::MAX));
        let dependencies: BTreeSet<_> = reached.map(|reached| reached.node.clone()).collect();
        let callers = subject.iter().flat_map(|subject| graph.dependents(subject, usize::MAX));
        Links {
            map: self,
            callers: callers.map(|reached| reached.node.clone()).collect(),
            shared_hosts: dependencies
                .iter()
                .chain(&subject)
                .flat_map(|entity| self.hosts_of(entity))
                .cloned()
                .collect(),
            knows_calls: dependencies.iter().any(|entity| entity.service.is_some() && !self.is_store(entity)),
            subject,
            dependencies,
        }
    }
}

impl Links<'_> {
    /// Whether the alert names anything that a cause could be linked to.
    pub fn has_subject(&self) -> bool {
        self.subject.is_some() || self.map.subject.device_id.is_some()
    }

    pub fn subject(&self) -> Option<&Target> {
        self.subject.as_ref()
    }

    pub fn of(&self, entity: &Target) -> Link {
        let (map, alerted) = (self.map, &self.map.subject);
        let hosts: Vec<_> = map.hosts_of(entity).chain(&entity.device_id).collect();
        let is_on_alerted_host = alerted.device_id.as_ref().is_some_and(|host| hosts.contains(&host));
        let is_about_the_host = self.subject.as_ref().is_none_or(|subject| !map.is_observed(subject));
        let has_callers = map.graph.callers(entity).next().is_some();
        match () {
            () if !may_agree(&entity.cluster, &alerted.cluster) && !self.dependencies.contains(entity) => {
                Link::OtherCluster
            }
            () if self.subject.as_ref() == Some(entity) || self.dependencies.contains(entity) => Link::Path,
            () if is_on_alerted_host && is_about_the_host => Link::Host,
            () if self.callers.contains(entity) => Link::Caller,
            () if entity.service.is_none()
                && (is_on_alerted_host || hosts.iter().any(|host| self.shared_hosts.contains(*host))) =>
            {
                Link::SharedHost
            }
            () if !may_agree(&entity.namespace, &alerted.namespace) => Link::OtherNamespace,
            () if self.subject.is_none() && alerted.device_id.is_some() && !hosts.is_empty() => Link::Unrelated,
            // Calls to a database seldom show in labels.
            () if !self.knows_calls || map.is_store(entity) && !has_callers => Link::Possible,
            () => Link::Unrelated,
        }
    }
}
