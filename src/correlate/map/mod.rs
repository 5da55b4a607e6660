//! Who is who: the entities of a scene, their other names, and who calls and runs on whom.
//!
//! An entity is a service in its cluster and namespace, whatever its replicas; or a host; or a process or a volume on one.

mod calls;
mod links;
mod sightings;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use links::{Link, Links};
pub use sightings::Sightings;
use sightings::is_like;
pub use survey::Survey;

use super::{Graph, Observations};
use crate::{
    domain::{Edge, Target},
    knowledge::{Knowledge, Role, System},
    scene::Question,
};

#[derive(Default)]
pub struct Map {
    /// What the alert is about, as it is on this map.
    pub(super) subject: Target,
    /// A service's other names, and its own.
    aliases: BTreeMap<String, String>,
    host_aliases: BTreeMap<String, String>,
    /// Each service's entities, one for each cluster and namespace.
    services: BTreeMap<String, Vec<Target>>,
    /// Those with telemetry of their own.
    observed: BTreeSet<Target>,
    addresses: BTreeMap<String, Target>,
    /// By a service's name.
    systems: BTreeMap<String, Vec<Arc<System>>>,
    hosts: BTreeMap<Target, BTreeSet<String>>,
    pub(super) graph: Graph<Target>,
}

/// `postgres-exporter` and `prometheus-redis-exporter` are the systems that they report.
fn without_exporter(name: &str, is_system: bool) -> &str {
    let suffixes = ["-exporter", "_exporter", if is_system { "-metrics" } else { "-exporter" }];
    match suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).filter(|rest| !rest.is_empty()) {
        Some(rest) => rest.strip_prefix("prometheus-").or(rest.strip_suffix("-prometheus")).unwrap_or(rest),
        None => name,
    }
}

fn specificity(target: &Target) -> usize {
    usize::from(target.cluster.is_some()) + usize::from(target.namespace.is_some())
}

impl Map {
    pub fn draw(question: &Question, observed: &[Arc<Observations>], knowledge: &Knowledge) -> Self {
        let mut map = Self { subject: question.names.subject_of(&question.alert), ..Self::default() };
        let seen = |pick: fn(&Sightings) -> Vec<&Target>| -> BTreeSet<Target> {
            observed.iter().flat_map(|it| pick(&it.sightings).into_iter().map(|target| it.placed(target))).collect()
        };
        let (things, writers) = (seen(|it| it.things.iter().collect()), seen(|it| it.writers.iter().collect()));
        map.learn_host_names(observed, &things);
        observed.iter().flat_map(|it| &it.sightings.service_names).for_each(|(other, name)| map.join(other, name));
        map.learn_service_names(observed, &things, &writers, knowledge);
        map.learn_services(things.iter().chain(&writers));
        for thing in things.iter().chain(&writers) {
            let (entity, host) = (map.entity(thing), map.rename(thing).device_id);
            map.hosts.entry(entity.clone()).or_default().extend(host);
            map.observed.insert(entity);
        }
        for it in observed {
            let addresses = it
                .sightings
                .addresses
                .iter()
                .map(|(address, target)| (address.clone(), map.entity(&it.placed(target))));
            map.addresses.extend(addresses.collect::<Vec<_>>());
        }
        map.learn_calls(question, observed, knowledge);
        map.subject = map.locate_subject(question, observed);
        map
    }

    /// A host goes by its name where both that and its address are in use.
    fn learn_host_names(&mut self, observed: &[Arc<Observations>], things: &BTreeSet<Target>) {
        let used: BTreeSet<_> =
            things.iter().chain([&self.subject]).filter_map(|thing| thing.device_id.as_ref()).collect();
        let names = observed.iter().flat_map(|it| &it.sightings.host_names).filter(|(_, name)| used.contains(name));
        self.host_aliases = names.map(|(address, name)| (address.clone(), name.clone())).collect();
    }

    /// A system's exporter, its logs and its processes are one service, as long as there is only one of it.
    fn learn_service_names(
        &mut self,
        observed: &[Arc<Observations>],
        things: &BTreeSet<Target>,
        writers: &BTreeSet<Target>,
        knowledge: &Knowledge,
    ) {
        let shown: Vec<_> = observed
            .iter()
            .flat_map(|it| &it.sightings.systems)
            .map(|(target, system)| (target.name(), system))
            .collect();
        let services: BTreeSet<_> = things.iter().chain(writers).filter_map(|thing| thing.service.clone()).collect();
        for name in &services {
            let own = without_exporter(name, shown.iter().any(|(service, _)| service == name));
            self.aliases.extend((own != name).then(|| (name.clone(), own.into())));
        }
        let processes: BTreeSet<_> = things.iter().filter_map(|thing| thing.cmd.clone()).collect();
        for system in knowledge.systems().filter(|system| !system.names.is_empty()) {
            let exporting = shown
                .iter()
                .filter(|(_, shown)| Arc::ptr_eq(shown, system))
                .map(|(name, _)| self.name(name).to_owned());
            let exporting: BTreeSet<_> = exporting.collect();
            let is_called = |name: &&String| system.is_called(&name.to_lowercase());
            let logging: BTreeSet<_> =
                writers.iter().filter_map(|writer| writer.service.as_ref()).filter(is_called).collect();
            if system.role != Some(Role::Observer) && exporting.len() <= 1 && logging.len() <= 1 {
                // The logs have the name that people use, unless the exporter's says which database it is.
                let is_own_name = |name: &&String| !is_called(name);
                let name =
                    exporting.iter().find(is_own_name).or(logging.first().copied()).or(exporting.first()).cloned();
                let others = exporting.iter().chain(logging.iter().copied()).chain(processes.iter().filter(is_called));
                name.iter()
                    .flat_map(|name| others.clone().map(move |other| (other, name)))
                    .for_each(|(other, name)| self.join(other, name));
            }
            for name in services
                .iter()
                .filter(|name| exporting.contains(self.name(name)) || is_like(system, name))
                .cloned()
                .collect::<Vec<_>>()
            {
                self.note_system(&name, system);
            }
        }
    }

    fn join(&mut self, other: &str, name: &str) {
        self.aliases.values_mut().filter(|own| *own == other).for_each(|own| *own = name.into());
        self.aliases.extend((other != name).then(|| (other.into(), name.into())));
    }

    fn note_system(&mut self, service: &str, system: &Arc<System>) {
        // `loki-gateway` observes, while `checkout-agent` need not.
        let is_meant = system.role != Some(Role::Observer)
            || system.is_called(service)
            || service.split('-').next().is_some_and(|first| system.is_called(first));
        let is_meant =
            is_meant && (system.role != Some(Role::Observer) || !self.systems.contains_key(self.name(service)));
        let known = self.systems.entry(self.name(service).to_owned()).or_default();
        known.extend((is_meant && !known.iter().any(|it| Arc::ptr_eq(it, system))).then(|| system.clone()));
    }

    /// A sighting that lacks its namespace is of the entity that has one.
    fn learn_services<'a>(&mut self, seen: impl Iterator<Item = &'a Target>) {
        let renamed = seen.filter(|thing| thing.service.is_some()).map(|thing| self.rename(thing));
        let mut entities: Vec<_> = renamed.map(|thing| thing.neighbour(&thing.name())).collect();
        entities.sort_by_key(|entity| std::cmp::Reverse(specificity(entity)));
        entities.into_iter().for_each(|entity| self.add_service(entity));
    }

    fn add_service(&mut self, entity: Target) {
        let known = self.services.entry(entity.name()).or_default();
        known.extend((!known.iter().any(|other| other.may_share_scope_with(&entity))).then_some(entity));
    }

    fn name<'a>(&'a self, service: &'a str) -> &'a str {
        self.aliases.get(service).map_or(service, String::as_str)
    }

    /// With its service's and its host's own names. What names no cluster is in the alert's.
    fn rename(&self, target: &Target) -> Target {
        let process = target.cmd.as_deref().map(|cmd| self.name(cmd)).filter(|name| self.services.contains_key(*name));
        Target {
            service: target.service.as_deref().map(|service| self.name(service)).or(process).map(String::from),
            cmd: target.cmd.clone().filter(|_| process.is_none()),
            device_id: target.device_id.as_ref().map(|host| self.host_aliases.get(host).unwrap_or(host).clone()),
            cluster: target.cluster.clone().or(self.subject.cluster.clone()),
            ..target.clone()
        }
    }

    pub(super) fn entity(&self, target: &Target) -> Target {
        let renamed = self.rename(target);
        let Some(service) = &renamed.service else { return renamed };
        let fitting =
            self.services.get(service).into_iter().flatten().filter(|entity| entity.may_share_scope_with(&renamed));
        let nearest = fitting.min_by_key(|entity| !entity.may_share_scope_with(&self.subject));
        nearest.cloned().unwrap_or_else(|| renamed.neighbour(service))
    }

    /// A target under its entity's names, with its own replica and host.
    pub(super) fn place(&self, target: &Target) -> Target {
        let (Target { service, namespace, cluster, .. }, renamed) = (self.entity(target), self.rename(target));
        // The pod of an exporter is not where its subject runs.
        let is_an_exporters = target.service.as_ref().is_some_and(|name| name.contains("exporter"));
        let [pod, container] =
            [renamed.pod.clone(), renamed.container.clone()].map(|part| part.filter(|_| !is_an_exporters));
        Target { service, namespace, cluster, pod, container, ..renamed }
    }

    /// An alert that leaves open which cluster or namespace it means is about the one in which its service moved most.
    fn likeliest_namesake(&self, observed: &[Arc<Observations>]) -> Option<&Target> {
        let namesakes = self.services.get(self.name(self.subject.service.as_ref()?))?;
        let namesakes: Vec<_> = namesakes.iter().filter(|entity| entity.may_share_scope_with(&self.subject)).collect();
        let movement = |entity: &Target| {
            let shifts =
                observed.iter().flat_map(|it| it.tracks.iter().filter_map(move |track| Some((it, track, track.own?))));
            let own = shifts.filter(|(it, track, _)| self.entity(&it.placed(&track.owner.target)) == *entity);
            own.map(|(.., shift)| shift.strength.to_bits()).max()
        };
        namesakes.iter().filter(|_| namesakes.len() > 1).max_by_key(|entity| movement(entity)).copied()
    }

    /// An alert on a probe, or on a proxy's view of a backend, is about what is probed or behind it.
    fn locate_subject(&self, question: &Question, observed: &[Arc<Observations>]) -> Target {
        let Target { namespace, cluster, .. } = self.likeliest_namesake(observed).unwrap_or(&self.subject).clone();
        let own = self.place(&Target { namespace, cluster, ..self.subject.clone() });
        let probed = question
            .alert
            .labels
            .get("instance")
            .filter(|address| own.service.is_none() && self.services.contains_key(*address));
        probed.map_or(own, |address| self.entity(&self.subject.neighbour(address)))
    }

    fn systems_of(&self, entity: &Target) -> impl Iterator<Item = &Arc<System>> {
        entity.service.as_ref().and_then(|service| self.systems.get(service)).into_iter().flatten()
    }

    pub(super) fn role(&self, entity: &Target) -> Option<Role> {
        // An exporter's name may have become that of the system which it reports.
        self.systems_of(entity).find_map(|system| system.role.filter(|_| !self.is_store(entity)))
    }

    /// A database, a cache or a broker: it is called, and calls nobody.
    pub(super) fn is_store(&self, entity: &Target) -> bool {
        self.systems_of(entity).any(|system| system.role.is_none() && !system.ports.is_empty())
    }

    pub(super) fn is_observed(&self, entity: &Target) -> bool {
        self.observed.contains(entity)
    }

    pub(super) fn hosts_of(&self, entity: &Target) -> impl Iterator<Item = &String> {
        self.hosts.get(entity).into_iter().flatten()
    }

    pub(super) fn lacks_the_alerts_service(&self) -> bool {
        self.subject.service.as_ref().is_some_and(|service| !self.services.contains_key(service))
    }

    /// An entity's name, with its namespace where another of that name is nearer to the alert.
    pub(super) fn label(&self, entity: &Target) -> String {
        let has_namesake =
            entity.service.as_ref().is_some_and(|service| self.entity(&Target::service(service)) != *entity);
        let scope = entity.cluster.iter().filter(|_| entity.cluster != self.subject.cluster).chain(&entity.namespace);
        scope.filter(|_| has_namesake).cloned().chain([entity.name()]).collect::<Vec<_>>().join("/")
    }

    pub fn edges(&self) -> Vec<Edge> {
        self.graph.edges().map(|(caller, callee)| (self.label(caller), self.label(callee))).collect()
    }
}

impl Observations {
    /// In the cluster that its source is marked with, unless it names its own.
    pub(super) fn placed(&self, target: &Target) -> Target {
        Target { cluster: target.cluster.clone().or(self.origin.cluster.clone()), ..target.clone() }
    }
}
