//! A cluster's objects, joined: each workload with its pods, each Service with its workload, and who is set to call whom.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use regex::Regex;

use crate::{
    correlate::logs::Trend,
    domain::{Target, Time, Window, cluster::*},
};

/// What happened longer ago than this is over.
pub const RECENT: Duration = Duration::from_secs(10 * 60);

/// A namespace and a name.
pub type Key<'a> = (&'a str, &'a str);

/// A workload, or pods whose owner was not listed.
pub struct App<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub workload: Option<&'a Workload>,
    /// Newest first.
    pub pods: Vec<&'a Pod>,
}

/// An address in a workload's environment.
pub struct Call<'a> {
    pub from: Key<'a>,
    pub variable: &'a Variable,
    /// The Service that it names, which may not exist.
    pub to: Key<'a>,
    pub port: Option<u16>,
}

pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub window: Window,
    pub apps: BTreeMap<Key<'a>, App<'a>>,
    pub calls: Vec<Call<'a>>,
    /// The error patterns that still occur.
    pub complaints: Vec<&'a Trend>,
    services: BTreeMap<Key<'a>, &'a Service>,
    /// By each of their pods' labels.
    labelled: BTreeMap<(&'a str, &'a str, &'a str), Vec<Key<'a>>>,
    events: BTreeMap<Key<'a>, Vec<&'a Event>>,
    pub(super) nodes: BTreeMap<&'a str, &'a Node>,
}

fn key(metadata: &Meta) -> Key<'_> {
    (&metadata.namespace, &metadata.name)
}

impl<'a> App<'a> {
    /// A CronJob's runs are all called by its name.
    pub fn target(&self) -> Target {
        let owner = self
            .workload
            .and_then(|workload| workload.metadata.owner_references.iter().find(|owner| owner.kind == "CronJob"));
        Target {
            namespace: Some(self.namespace.into()),
            ..Target::service(owner.map_or(self.name, |owner| &owner.name))
        }
    }

    pub fn kind(&self) -> &str {
        self.workload.map_or("pod", |workload| &workload.kind)
    }

    /// What its pods are, or would be.
    pub fn template(&self) -> Option<&'a Pod> {
        self.workload.map(|workload| &workload.spec.template).or(self.pods.first().copied())
    }

    pub fn is_serving(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_ready())
    }

    pub fn edited_at(&self) -> Time {
        self.workload.map(|workload| workload.metadata.edited_at()).unwrap_or_default()
    }
}

impl<'a> Call<'a> {
    fn all_in(from: Key<'a>, variable: &'a Variable) -> impl Iterator<Item = Self> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            let host = r"([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(\.svc(?:\.[a-z.]+)?)?)?";
            Regex::new(&format!(r"^([a-z][a-z0-9+:]*://(?:[^@/]*@)?)?{host}(?::([0-9]{{1,5}}))?(?:[/?].*)?$"))
                .expect("a valid pattern")
        });
        let is_named_so =
            ["HOST", "ADDR", "ENDPOINT", "SERVER"].iter().any(|word| variable.name.to_uppercase().contains(word));
        variable.value.split(',').filter_map(move |address| {
            let found = ADDRESS.captures(address.trim())?;
            let part = |place| found.get(place).map(|part| part.as_str());
            let (name, port) =
                (part(2).filter(|name| *name != "localhost")?, part(5).and_then(|port| port.parse().ok()));
            (part(1).is_some() || port.is_some() || is_named_so).then_some(Self {
                from,
                variable,
                to: (part(3).unwrap_or(from.0), name),
                port,
            })
        })
    }

    /// Also a workload whose Service is missing.
    pub fn callee<'v>(&self, view: &'v View<'a>) -> Option<&'v App<'a>> {
        view.service(self.to).and_then(|service| view.behind(service)).or(view.apps.get(&self.to))
    }
}

impl<'a> View<'a> {
    pub fn new(cluster: &'a Cluster, trends: &'a [Trend], window: Window) -> Self {
        let mut apps = BTreeMap::new();
        for workload in &cluster.workloads {
            let (namespace, name) = key(&workload.metadata);
            apps.insert((namespace, name), App { namespace, name, workload: Some(workload), pods: Vec::new() });
        }
        for pod in cluster.pods.iter().flatten() {
            let (namespace, name) = (pod.metadata.namespace.as_str(), pod.workload());
            apps.entry((namespace, name))
                .or_insert(App { namespace, name, workload: None, pods: Vec::new() })
                .pods
                .push(pod);
        }
        let (mut labelled, mut calls, mut events) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (&key, app) in &mut apps {
            app.pods.sort_by_key(|pod| std::cmp::Reverse(pod.metadata.creation_timestamp));
            let labels: std::collections::BTreeSet<_> =
                app.pods.iter().copied().chain(app.template()).flat_map(|pod| &pod.metadata.labels).collect();
            labels.into_iter().for_each(|(name, value)| {
                labelled.entry((key.0, name.as_str(), value.as_str())).or_default().push(key)
            });
            let variables =
                app.template().into_iter().flat_map(|pod| &pod.spec.containers).flat_map(|container| &container.env);
            calls.extend(variables.flat_map(|variable| Call::all_in(key, variable)));
        }
        for event in &cluster.events {
            events
                .entry((event.involved_object.namespace.as_str(), event.involved_object.name.as_str()))
                .or_default()
                .push(event);
        }
        Self {
            services: cluster.services.iter().flatten().map(|service| (key(&service.metadata), service)).collect(),
            nodes: cluster.nodes.iter().map(|node| (node.metadata.name.as_str(), node)).collect(),
            complaints: trends
                .iter()
                .filter(|trend| trend.is_trouble() && window.end.since(trend.span().end) <= RECENT / 3)
                .collect(),
            cluster,
            window,
            apps,
            calls,
            labelled,
            events,
        }
    }

    pub fn is_recent(&self, at: impl Into<Option<Time>>) -> bool {
        at.into().is_some_and(|at| self.cluster.at.since(at) <= RECENT)
    }

    pub fn app(&self, namespace: &'a str, name: &'a str) -> Option<&App<'a>> {
        self.apps.get(&(namespace, name))
    }

    pub fn service(&self, key: Key<'a>) -> Option<&'a Service> {
        self.services.get(&key).copied()
    }

    pub fn services(&self) -> impl Iterator<Item = &'a Service> {
        self.services.values().copied()
    }

    /// Those that have any of a Service's labels.
    fn near(&self, service: &'a Service) -> impl Iterator<Item = &App<'a>> {
        let keys = service
            .spec
            .selector
            .iter()
            .filter_map(|(name, value)| self.labelled.get(&(&service.metadata.namespace, name, value)));
        keys.flatten().map(|key| &self.apps[key])
    }

    pub fn selected_by(&self, service: &'a Service) -> Option<&App<'a>> {
        let is_selected = |app: &&App<'a>| {
            app.pods
                .iter()
                .copied()
                .chain(app.template())
                .any(|pod| has_labels(&pod.metadata.labels, &service.spec.selector))
        };
        self.near(service).filter(is_selected).max_by_key(|app| app.is_serving())
    }

    /// The workload that a Service selects, or else the one that it is plainly meant to.
    pub fn behind(&self, service: &'a Service) -> Option<&App<'a>> {
        let only_one_near =
            || self.near(service).next().filter(|first| self.near(service).all(|app| app.name == first.name));
        self.selected_by(service).or_else(|| self.apps.get(&key(&service.metadata))).or_else(only_one_near)
    }

    /// The newest warning about an object that fits.
    pub fn warning(&self, about: &'a Meta, fits: impl Fn(&Event) -> bool) -> Option<&'a Event> {
        let all = self.events.get(&key(about)).into_iter().flatten().copied();
        all.filter(|event| event.last_at() >= about.created_at() && fits(event)).max_by_key(|event| event.last_at())
    }

    /// When a workload's errors that hold one of these words began.
    pub fn complaint(&self, writer: Option<Key<'_>>, words: &[&str]) -> Option<Time> {
        let is_theirs = |trend: &&&Trend| writer.is_none_or(|(_, name)| trend.writer.service.as_deref() == Some(name));
        let fitting = self
            .complaints
            .iter()
            .filter(is_theirs)
            .filter(|trend| words.iter().any(|word| !word.is_empty() && trend.mentions(word)));
        fitting.map(|trend| trend.span().start).min()
    }
}
