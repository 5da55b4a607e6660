//! What one reading says about who is who.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashSet;

use crate::{
    correlate::owner::Owner,
    domain::{LabelNames, Labels, Series, Target, first_of, without_port},
    knowledge::{Knowledge, System},
};

/// A client library may share a system's prefix. The system itself has this many such metrics, or its name, or its `up`.
const METRICS_OF_A_SYSTEM: usize = 8;

#[derive(Default)]
pub struct Sightings {
    /// All that has series or spans of its own.
    pub things: HashSet<Target>,
    pub writers: BTreeSet<Target>,
    pub calls: BTreeSet<(Target, Target)>,
    /// What something needs without calling it, such as its node.
    pub dependencies: BTreeSet<(Target, Target)>,
    /// A Kubernetes Service's name, and its workload's.
    pub service_names: BTreeMap<String, String>,
    /// The services whose metrics show which system they are.
    pub systems: Vec<(Target, Arc<System>)>,
    /// The services whose metrics show that they call a system.
    pub clients: Vec<(Target, Arc<System>)>,
    /// `host:port` and the service there.
    pub addresses: BTreeMap<String, Target>,
    /// A host's address and its name.
    pub host_names: BTreeMap<String, String>,
    /// The `instance` of each exporter.
    exporters: BTreeSet<String>,
}

/// One scraped target.
#[derive(Default)]
struct Scraped<'a> {
    metrics: BTreeSet<&'a str>,
    /// Where an exporter says that its subject is.
    server: Option<&'a str>,
}

/// Whether one of the words in a name is what a system is called.
pub fn is_like(system: &System, name: &str) -> bool {
    let name = name.to_lowercase();
    system.is_called(&name) || name.split(['-', '_', '.', ':']).any(|word| system.is_called(word))
}

fn shows(system: &System, service: Option<&str>, metrics: &BTreeSet<&str>) -> bool {
    let own: Vec<_> = metrics.iter().filter(|metric| system.has_metric(metric)).collect();
    let has_up =
        own.iter().any(|metric| system.prefixes.iter().any(|prefix| metric.strip_prefix(prefix) == Some("up")));
    has_up || own.len() >= METRICS_OF_A_SYSTEM || !own.is_empty() && service.is_none_or(|name| is_like(system, name))
}

fn host_name(series: &Series) -> Option<(&str, &str)> {
    let label = |name| first_of(&series.labels, &[name]);
    let (address, name) = match series.name.as_str() {
        "node_uname_info" => (label("instance"), label("nodename")),
        "kube_node_info" => (label("internal_ip"), label("node")),
        // The kubelet is scraped at its node's address.
        name if name.starts_with("container_") || name.starts_with("kubelet_") => (label("instance"), label("node")),
        _ => return None,
    };
    address.map(without_port).zip(name)
}

impl Sightings {
    /// Finds the systems and their clients, before any series is judged.
    pub fn recognise(&mut self, all: &[Series], names: &LabelNames, knowledge: &Knowledge) {
        let mut targets: BTreeMap<_, (&Labels, Scraped<'_>)> = BTreeMap::new();
        for series in all {
            let key = (
                names.service_of(&series.labels),
                first_of(&series.labels, &["instance"]),
                first_of(&series.labels, &names.namespace),
            );
            let (_, scraped) = targets.entry(key).or_insert((&series.labels, Scraped::default()));
            scraped.metrics.insert(&series.name);
            scraped.server = scraped.server.or(first_of(&series.labels, &["server", "addr"]));
            if let Some((address, name)) =
                host_name(series).filter(|(address, _)| !self.host_names.contains_key(*address))
            {
                self.host_names.insert(address.into(), name.into());
            }
        }
        for ((service, instance, _), (labels, Scraped { metrics, server })) in targets {
            let target = service.map(|service| names.scope_of(labels).neighbour(service));
            for system in knowledge.systems() {
                if shows(system, service, &metrics) {
                    self.exporters.extend(instance.filter(|_| system.exporter).map(String::from));
                    if let Some(target) = target.as_ref().filter(|_| !system.names.is_empty()) {
                        self.systems.push((target.clone(), system.clone()));
                        self.addresses.extend(server.map(|address| (address.into(), target.clone())));
                    }
                } else if system
                    .clients
                    .as_ref()
                    .is_some_and(|pattern| metrics.iter().any(|metric| pattern.fits(metric)))
                {
                    self.clients.extend(target.clone().map(|target| (target, system.clone())));
                }
            }
        }
    }

    pub fn is_exporter(&self, labels: &Labels) -> bool {
        labels.get("instance").is_some_and(|instance| self.exporters.contains(instance))
    }

    pub fn note(&mut self, Owner { target, caller, is_callers_view, .. }: &Owner, series: &Series) {
        self.calls.extend(caller.as_ref().map(|caller| (caller.neighbour(&caller.name()), target.clone())));
        let reporter = caller.as_ref().filter(|_| *is_callers_view).unwrap_or(target);
        if !self.things.contains(reporter) {
            self.things.insert(reporter.clone());
            let address =
                series.labels.get("instance").filter(|_| reporter.service.is_some() && reporter.device_id.is_some());
            let address = address.filter(|_| !series.name.starts_with("container_"));
            self.addresses.extend(address.map(|address| (address.clone(), reporter.neighbour(&reporter.name()))));
        }
    }
}
