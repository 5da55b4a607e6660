//! Faults below the workloads: a node, its routing, or the cluster's DNS.

use std::collections::BTreeSet;

use super::{
    fault::{Fault, WORKLOAD},
    view::{App, View},
};
use crate::domain::{Mechanism::*, Target, Time, cluster::*};

const PRESSURES: [&str; 4] = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
/// So many healthy Services that one pod can't reach are no coincidence.
const SEVERAL: usize = 2;
const MOST_NAMED: usize = 3;
const NOT_RESOLVED: [&str; 5] = ["no such host", "ENOTFOUND", "UnknownHost", "name resolution", ":53"];
const NOT_REACHED: [&str; 4] = ["i/o timeout", "ETIMEDOUT", "no route to host", "onnect timed out"];

fn trouble(node: &Node) -> Option<&Condition> {
    let conditions = &node.status.conditions;
    let pressure = || conditions.iter().find(|it| it.status == "True" && PRESSURES.contains(&it.kind.as_str()));
    condition(conditions, "Ready").filter(|ready| ready.status != "True").or_else(pressure)
}

/// A workload that can't reach several Services which are well.
struct CutOff<'v, 'a> {
    app: &'v App<'a>,
    services: BTreeSet<&'a str>,
    since: Time,
    /// Whether only names fail, and no address.
    is_of_names: bool,
}

impl<'a> View<'a> {
    pub(super) fn is_on_a_broken_node(&self, pod: &Pod) -> bool {
        let trouble = self.nodes.get(pod.spec.node_name.as_str()).and_then(|node| trouble(node));
        trouble.is_some_and(|trouble| {
            trouble.kind == "Ready" || trouble.kind == "NetworkUnavailable" || pod.status.reason == "Evicted"
        })
    }

    fn broken(&self, node: &Node) -> Option<Fault> {
        let (name, trouble) = (&node.metadata.name, trouble(node)?);
        let key = match (trouble.kind.as_str(), trouble.status.as_str()) {
            ("Ready", "Unknown") => "node_silent",
            ("Ready", _) => "node_not_ready",
            _ => "node_pressure",
        };
        let fault = Fault::new(NodeDown, key)
            .with("condition", &trouble.kind)
            .with("message", &trouble.message)
            .since(trouble.last_transition_time);
        let mut fault = fault.blaming(Target::host(name.clone())).look(&["describe", "node", name]).mend(&[
            "drain",
            name,
            "--ignore-daemonsets",
        ]);
        let tenants = self
            .apps
            .values()
            .filter(|app| app.pods.iter().any(|pod| pod.spec.node_name == *name && self.is_on_a_broken_node(pod)));
        fault.victims = tenants.map(App::target).collect();
        Some(fault)
    }

    fn cut_off<'v>(&'v self, app: &'v App<'a>) -> Option<CutOff<'v, 'a>> {
        let own: Vec<_> =
            self.complaints.iter().filter(|trend| trend.writer.service.as_deref() == Some(app.name)).collect();
        let mut cut = CutOff { app, services: BTreeSet::new(), since: self.cluster.at, is_of_names: true };
        for call in self
            .calls
            .iter()
            .filter(|call| !own.is_empty() && call.from == (app.namespace, app.name) && self.blocked(call).is_none())
        {
            let is_well = |service: &&'a Service| {
                self.selected_by(service)
                    .is_some_and(|callee| callee.pods.iter().all(|pod| pod.is_ready()) && callee.is_serving())
            };
            let Some(service) = self.service(call.to).filter(is_well) else { continue };
            for (name, signs, is_a_name) in [
                (call.to.1.to_owned(), &NOT_RESOLVED[..], true),
                (format!("{}:", service.spec.cluster_ip), &NOT_REACHED[..], false),
            ] {
                let lines =
                    own.iter().filter(|trend| trend.mentions(&name) && signs.iter().any(|sign| trend.mentions(sign)));
                if let Some(since) = lines.map(|trend| trend.span().start).min() {
                    cut.services.insert(call.to.1);
                    (cut.since, cut.is_of_names) = (cut.since.min(since), cut.is_of_names && is_a_name);
                }
            }
        }
        Some(cut).filter(|cut| cut.services.len() >= SEVERAL)
    }

    /// Where those that are cut off run tells a pod's own DNS from a node's routing and the cluster's DNS.
    fn unreachable(&self) -> Option<Fault> {
        let cut: Vec<_> = self.apps.values().filter_map(|app| self.cut_off(app)).collect();
        let nodes: BTreeSet<_> = cut.iter().flat_map(|cut| &cut.app.pods).map(|pod| &pod.spec.node_name).collect();
        let (first, are_names) = (cut.first()?, cut.iter().all(|cut| cut.is_of_names));
        let policy = first.app.template().map_or("", |pod| &pod.spec.dns_policy);
        let fault = match nodes.first().filter(|_| nodes.len() == 1) {
            _ if are_names && ["Default", "None"].contains(&policy) => {
                Fault::new(Dns, "own_dns").with("policy", policy).mend(&["edit", WORKLOAD])
            }
            Some(node) if !are_names => {
                let on_it = format!("spec.nodeName={node}");
                Fault::new(Network, "node_routing").blaming(Target::host((*node).clone())).look(&[
                    "-n",
                    "kube-system",
                    "get",
                    "pods",
                    "--field-selector",
                    &on_it,
                ])
            }
            _ if are_names => Fault::new(Dns, "dns").blaming(Target::service("coredns")).look(&[
                "-n",
                "kube-system",
                "get",
                "pods",
                "-l",
                "k8s-app=kube-dns",
            ]),
            _ => Fault::new(Network, "routing").blaming(Target::service("kube-proxy")).look(&[
                "-n",
                "kube-system",
                "get",
                "pods",
                "-l",
                "k8s-app=kube-proxy",
            ]),
        };
        let services: Vec<_> = first.services.iter().copied().take(MOST_NAMED).collect();
        let mut fault =
            fault.with("caller", first.app.name).with("services", services.join(", ")).since(first.since).of(first.app);
        fault.victims.extend(cut[1..].iter().map(|cut| cut.app.target()));
        Some(fault)
    }

    pub(super) fn node_faults(&self) -> impl Iterator<Item = Fault> {
        self.cluster.nodes.iter().filter_map(|node| self.broken(node)).chain(self.unreachable())
    }
}
