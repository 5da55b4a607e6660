//! Calls that can't arrive: a Service beside its pods, and an address beside its Service.

use super::{
    fault::{Fault, WORKLOAD},
    view::{App, Call, View},
};
use crate::domain::{Mechanism::*, Time, cluster::*};

/// How alike a name must be to a Service's to be a slip for it.
const ALIKE: f64 = 0.6;
/// Containers need not declare their ports, so a mismatch that no error confirms is less sure.
const UNCONFIRMED: f32 = 2.5;

fn listed<T: ToString>(items: impl Iterator<Item = T>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn wrong_port(service: &Service, pod: &Pod) -> Option<Fault> {
    let misfit = |port: &ServicePort| {
        let target = port.target_port.clone().unwrap_or(Port::Number(port.port));
        let declared: Vec<_> = pod.ports().filter(|own| own.is(&target)).collect();
        match declared.first() {
            None => pod.ports().next().map(|_| {
                Fault::new(
                    Misconfigured,
                    if matches!(target, Port::Name(_)) { "service_port_name" } else { "service_port" },
                )
                .with("target", &target)
                .with("ports", listed(pod.ports().map(|own| own.container_port)))
            }),
            Some(own) if declared.iter().all(|own| own.protocol != port.protocol) => Some(
                Fault::new(Misconfigured, "service_protocol")
                    .with("port", port.port)
                    .with("protocol", &port.protocol)
                    .with("own", &own.protocol),
            ),
            Some(_) => None,
        }
    };
    // One that works beside it shows that the others are spare.
    service.spec.ports.iter().map(misfit).collect::<Option<Vec<_>>>()?.into_iter().next()
}

impl<'a> View<'a> {
    /// When the callers' errors about a Service began.
    fn missed_since(&self, service: &'a Service) -> Option<Time> {
        self.complaint(None, &[&service.metadata.name, &format!("{}:", service.spec.cluster_ip)])
    }

    fn misrouted(&self, service: &'a Service) -> Option<Fault> {
        let app = self.behind(service).filter(|app| app.is_serving() && !service.spec.selector.is_empty())?;
        let (name, pod, missed) =
            (&service.metadata.name, app.pods.iter().find(|pod| pod.is_ready())?, self.missed_since(service));
        let fault = match self.selected_by(service) {
            Some(_) if missed.is_none() => wrong_port(service, pod)?.strength(UNCONFIRMED),
            Some(_) => wrong_port(service, pod)?,
            None => {
                let own = app.template().map(|template| show_labels(&template.metadata.labels)).unwrap_or_default();
                Fault::new(Misconfigured, "service_selector")
                    .with("selector", show_labels(&service.spec.selector))
                    .with("labels", own)
            }
        };
        let since = missed.max(Some(service.metadata.edited_at().max(app.edited_at())));
        Some(
            fault
                .with("service", name)
                .since(since)
                .look(&["describe", "service", name])
                .mend(&["edit", "service", name])
                .of(app),
        )
    }

    /// A Service that nobody is set to call, and whose name is much like this one.
    fn meant_by(&self, call: &Call<'a>) -> Option<&'a Service> {
        let is_alike = |name: &str| {
            call.to.1.starts_with(name)
                || name.starts_with(call.to.1)
                || strsim::normalized_damerau_levenshtein(name, call.to.1) >= ALIKE
        };
        let has_its_port =
            |service: &Service| service.spec.ports.iter().any(|port| call.port.is_none_or(|given| given == port.port));
        let is_called = |name: &str| self.calls.iter().any(|other| other.from == call.from && other.to.1 == name);
        self.services().find(|it| {
            it.metadata.namespace == call.to.0
                && is_alike(&it.metadata.name)
                && has_its_port(it)
                && !is_called(&it.metadata.name)
        })
    }

    fn without_service(&self, app: &App<'a>, since: Option<Time>) -> Fault {
        let quota = self.full_quota(app.namespace, "quota_service", |resource| resource.ends_with("services"));
        quota
            .unwrap_or_else(|| Fault::new(MissingConfig, "service_missing").mend(&["expose", WORKLOAD]))
            .since(since.max(Some(app.edited_at())))
            .of(app)
    }

    fn misdirected(&self, call: &Call<'a>) -> Option<Fault> {
        let (caller, failing) = (&self.apps[&call.from], self.complaint(Some(call.from), &[call.to.1]));
        let fault = match (self.service(call.to), self.apps.get(&call.to)) {
            // A headless Service passes any port on.
            (Some(service), _) if service.spec.cluster_ip.parse::<std::net::IpAddr>().is_ok() => {
                call.port.filter(|given| service.spec.ports.iter().all(|port| port.port != *given))?;
                Fault::new(Misconfigured, "address_port")
                    .with("ports", listed(service.spec.ports.iter().map(|port| port.port)))
                    .since(failing.or(self.missed_since(service)))
            }
            (Some(_), _) => return None,
            (None, Some(callee)) => return Some(self.without_service(callee, failing)),
            // Only its own namespace was listed, and an address may be for something optional.
            (None, None) if call.to.0 != call.from.0 || failing.is_none() && self.meant_by(call).is_none() => {
                return None;
            }
            (None, None) => Fault::new(Misconfigured, "address_host").since(failing),
        };
        let fault =
            fault.with("name", &call.variable.name).with("address", &call.variable.value).since(caller.edited_at());
        Some(fault.look(&["get", "services"]).mend(&["edit", WORKLOAD]).of(caller))
    }

    pub(super) fn routing_faults(&self) -> impl Iterator<Item = Fault> {
        let calls =
            self.calls.iter().filter(|call| self.cluster.services.is_some() && !self.apps[&call.from].pods.is_empty());
        self.services()
            .filter_map(|service| self.misrouted(service))
            .chain(calls.filter_map(|call| self.misdirected(call)))
    }
}
