//! Who a series speaks of.

use crate::{
    domain::{LabelNames, Labels, Target, first_of, service_in},
    knowledge::About,
};

/// The labels in which service graphs, Istio and Linkerd name both ends of a call.
const CALLS: [(&str, &[&str]); 3] = [
    ("client", &["server"]),
    ("source_workload", &["destination_workload", "destination_service_name"]),
    ("deployment", &["dst_deployment"]),
];
const CALLEE_NAMESPACES: [&str; 3] =
    ["destination_workload_namespace", "destination_service_namespace", "dst_namespace"];
/// A label that names the callee on any metric.
const CALLEES: [&str; 9] = [
    "upstream",
    "peer_service",
    "target_service",
    "destination_service",
    "remote_service",
    "callee",
    "dependency",
    "downstream",
    "backend",
];
/// A label that does so only on a client's metric.
const CLIENTS_CALLEES: [&str; 7] =
    ["client_name", "server_address", "net_peer_name", "peer", "target", "destination", "host"];
const CLIENT_WORDS: [&str; 6] = ["client", "outbound", "outgoing", "upstream", "downstream", "dependency"];

/// The labels that a sum must keep for its calls to be known.
pub const CALL_LABELS: [&str; 18] = [
    "client",
    "server",
    "source_workload",
    "destination_workload",
    "destination_workload_namespace",
    "reporter",
    "dst_deployment",
    "upstream",
    "peer_service",
    "target_service",
    "remote_service",
    "callee",
    "dependency",
    "downstream",
    "backend",
    "client_name",
    "server_address",
    "net_peer_name",
];

/// Labels that say whose series it is or how it was scraped, and explain nothing.
const PLUMBING: &str = "job instance pod container endpoint prometheus prometheus_replica metrics_path id uid image name \
                        datid server fstype device mountpoint groupname cmd pid memtype cpu mode le exported_service \
                        source_workload_namespace destination_service_name";
const MOST_DETAILS: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Owner {
    pub target: Target,
    pub caller: Option<Target>,
    /// Whether the caller measured it, network included, and not the target itself.
    pub is_callers_view: bool,
    /// Whether it is a host's series that carries only a service's name.
    pub is_lent: bool,
}

/// How a knowledge file says that its series are named.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    pub about: About,
    pub named_by: &'a [String],
    pub names: &'a LabelNames,
}

impl Owner {
    pub fn own(target: Target) -> Self {
        Self { target, caller: None, is_callers_view: false, is_lent: false }
    }
}

fn known(name: &&str) -> bool {
    !["unknown", "none", "PassthroughCluster"].contains(name)
}

fn of_mesh(metric: &str, labels: &Labels, scope: &Target) -> Option<Owner> {
    let (caller, callee) = CALLS.iter().find_map(|(caller, callees)| {
        let callee = callees.iter().filter_map(|label| first_of(labels, &[label])).find(known)?;
        Some((first_of(labels, &[caller])?, callee)).filter(|(caller, callee)| caller != callee)
    })?;
    let within = |names: &[&str], service: &str| {
        let namespace = first_of(labels, names).filter(known).map(String::from).or(scope.namespace.clone());
        Target { namespace, ..scope.neighbour(service) }
    };
    let is_outbound =
        first_of(labels, &["reporter", "direction"]).is_some_and(|side| ["source", "outbound"].contains(&side));
    Some(Owner {
        target: within(&CALLEE_NAMESPACES, callee),
        caller: known(&caller).then(|| within(&["source_workload_namespace"], caller)),
        is_callers_view: is_outbound || metric.contains("_client_"),
        is_lent: false,
    })
}

impl Naming<'_> {
    fn named<'a>(&self, labels: &'a Labels) -> Option<(&str, &'a str)> {
        // cAdvisor's `name` is a container's name under Docker, and a hash under Kubernetes.
        let usable = self.named_by.iter().filter(|label| *label != "name" || !labels.contains_key("pod"));
        usable.into_iter().find_map(|label| Some((label.as_str(), first_of(labels, &[label])?)))
    }

    /// The service that exposes the series, or that a label names.
    fn service(&self, metric: &str, labels: &Labels, named: Option<&str>) -> Option<Target> {
        let label = |name: &str| first_of(labels, &[name]).and_then(|value| service_in("", value)).map(String::from);
        let service = named.or(self.names.service_of(labels)).map(String::from).or_else(|| label("container"))?;
        // An exporter that speaks of its system's clients does not know where they run.
        let is_of_workloads = ["container_", "kube_", "probe_"].iter().any(|prefix| metric.starts_with(prefix));
        if !is_of_workloads && named.is_some() && self.names.service_of(labels).is_some_and(|own| own != service) {
            return Some(Target { cluster: self.names.scope_of(labels).cluster, ..Target::service(&service) });
        }
        // kube-state-metrics' `instance` is its own address, and a probe's is its target.
        let is_elsewhere =
            metric.starts_with("kube_") || named.is_some() && self.named_by.iter().any(|it| it == "instance");
        Some(Target {
            service: Some(service),
            device_id: if is_elsewhere { label("node") } else { self.names.host_of(labels).map(String::from) },
            pod: label("pod"),
            container: label("container").or(named
                .filter(|_| metric.starts_with("container_") && !labels.contains_key("pod"))
                .map(String::from)),
            ..self.names.scope_of(labels)
        })
    }

    fn callee<'a>(&self, metric: &str, labels: &'a Labels) -> Option<&'a str> {
        let is_a_clients = || metric.split('_').any(|word| CLIENT_WORDS.contains(&word));
        match self.about {
            About::Callee => self.named(labels).map(|(_, callee)| callee),
            _ => first_of(labels, &CALLEES).or_else(|| first_of(labels, &CLIENTS_CALLEES).filter(|_| is_a_clients())),
        }
    }

    /// Who exposes a series about its callee. A proxy may put the callee into the label that usually names a service.
    fn caller(&self, metric: &str, labels: &Labels, callee: &str) -> Option<Target> {
        let mut own = labels.clone();
        own.retain(|name, value| value != callee && !name.starts_with("exported_"));
        self.service(metric, &own, None)
    }

    pub fn owner(&self, metric: &str, labels: &Labels) -> Option<Owner> {
        let (scope, named) = (self.names.scope_of(labels), self.named(labels));
        let host = self.names.host_of(labels).map(String::from);
        let on_host = Target { device_id: host.clone(), cluster: scope.cluster.clone(), ..Target::default() };
        let name = named.map(|(_, name)| name.to_owned());
        let owner = match (self.about, first_of(labels, &["mountpoint", "persistentvolumeclaim"])) {
            (About::Process, _) if name.is_some() => {
                Owner::own(Target { cmd: name, pid: labels.get("pid").and_then(|pid| pid.parse().ok()), ..on_host })
            }
            (About::Volume | About::Service, Some(file)) if labels.contains_key("persistentvolumeclaim") => {
                Owner::own(Target { file: Some(file.into()), ..scope })
            }
            (About::Volume, _) if name.is_some() => Owner::own(Target { file: name, ..on_host }),
            (About::Volume | About::Service, Some(file)) => Owner::own(Target { file: Some(file.into()), ..on_host }),
            (About::Host | About::Process | About::Volume, _) if host.is_some() => Owner::own(on_host),
            _ => self.of_service(metric, labels, &scope).unwrap_or(Owner::own(on_host)),
        };
        (!owner.target.name().is_empty() && owner.target != owner.target.scope()).then_some(owner)
    }

    fn of_service(&self, metric: &str, labels: &Labels, scope: &Target) -> Option<Owner> {
        if let Some(owner) = of_mesh(metric, labels, scope) {
            return Some(owner);
        }
        if let Some(callee) = self.callee(metric, labels).filter(known) {
            let caller = self.caller(metric, labels, callee);
            return Some(Owner { is_callers_view: caller.is_some(), caller, ..Owner::own(scope.neighbour(callee)) });
        }
        let named = self.named(labels).and_then(|(label, value)| service_in(label, value));
        Some(Owner { is_lent: metric.starts_with("node_"), ..Owner::own(self.service(metric, labels, named)?) })
    }

    /// The labels that tell a series from its owner's others, such as a route or a state.
    pub fn details(&self, labels: &Labels) -> Vec<(String, String)> {
        let LabelNames { service, host, namespace, cluster, .. } = self.names;
        let is_plumbing = |label: &String| {
            [&service[..], host, namespace, cluster, self.named_by].iter().any(|names| names.contains(label))
                || CALL_LABELS.contains(&label.as_str())
                || PLUMBING.split(' ').any(|name| name == label)
        };
        let details = labels.iter().filter(|(label, _)| !is_plumbing(label)).take(MOST_DETAILS);
        details.map(|(label, value)| (label.clone(), crate::domain::text::line(value, 80))).collect()
    }
}
