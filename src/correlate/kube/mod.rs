//! What Kubernetes objects say: who is where, who calls whom, and what a person must change.
//!
//! Each check starts from a state that holds now, and turns to the events only for its words, so a stale warning blames
//! nobody. A workload gets the one fault that is deepest in its chain.

mod admission;
mod containers;
mod fault;
mod nodes;
mod policies;
mod probes;
mod rollouts;
mod routing;
mod scheduling;
mod view;
mod volumes;

use fault::Fault;
use view::{App, View};

use super::{Clue, Observations, checks::Finding, map::Sightings};
use crate::domain::{Target, Window, cluster::Cluster};

impl<'a> View<'a> {
    fn fault_of(&self, app: &App<'a>) -> Option<Fault> {
        let mut pods =
            app.pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && !self.is_on_a_broken_node(pod));
        let of_a_pod =
            pods.find_map(|pod| self.unscheduled(pod).or_else(|| self.failing(pod)).map(|fault| fault.in_pod(pod)));
        self.not_created(app).or(of_a_pod).or_else(|| self.stalled(app))
    }

    fn sight(&self, sightings: &mut Sightings) {
        for app in self.apps.values() {
            let nodes = app.pods.iter().map(|pod| &pod.spec.node_name).filter(|node| !node.is_empty());
            sightings.things.extend(
                nodes.map(|node| Target { device_id: Some(node.clone()), ..app.target() }).chain([app.target()]),
            );
        }
        for node in &self.cluster.nodes {
            sightings.things.extend([Target::host(node.metadata.name.clone())]);
            sightings
                .host_names
                .extend(node.status.addresses.iter().map(|it| (it.address.clone(), node.metadata.name.clone())));
        }
        for (service, app) in self.services().filter_map(|service| Some((service, self.behind(service)?))) {
            let hosts = [&service.spec.cluster_ip, &service.metadata.name];
            let addresses =
                service.spec.ports.iter().flat_map(|port| hosts.map(|host| format!("{host}:{}", port.port)));
            sightings.addresses.extend(addresses.map(|address| (address, app.target())));
            // An alert or a log line may use the Service's name for its workload.
            let is_another_name = self.app(app.namespace, &service.metadata.name).is_none();
            sightings
                .service_names
                .extend(is_another_name.then(|| (service.metadata.name.clone(), app.name.to_owned())));
        }
        sightings.calls.extend(
            self.calls.iter().filter_map(|call| Some((self.apps[&call.from].target(), call.callee(self)?.target()))),
        );
    }
}

impl Observations {
    pub(super) fn add_cluster(&mut self, cluster: &Cluster) {
        let Window { start, .. } = self.origin.window;
        let view = View::new(cluster, &self.trends, self.origin.window);
        view.sight(&mut self.sightings);
        let own = view.apps.values().filter_map(|app| Some(view.fault_of(app)?.of(app)));
        let faults = own.chain(view.routing_faults()).chain(view.blocked_calls()).chain(view.node_faults());
        let (mut findings, mut reach) = (Vec::new(), Vec::new());
        for fault in faults {
            reach.extend(fault.victims.iter().map(|victim| (victim.clone(), fault.target.clone())));
            let clue: Clue = fault.into_clue(cluster.at);
            findings.push(Finding { is_old: clue.signal.onset < start, is_notice: false, metrics: Vec::new(), clue });
        }
        self.events.extend(view.rollouts());
        self.findings.extend(findings);
        self.sightings.dependencies.extend(reach);
    }
}
