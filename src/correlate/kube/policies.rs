//! Calls that a NetworkPolicy blocks. One that is old, with no error to show for it, may not be enforced at all.

use super::{
    fault::Fault,
    view::{Call, View},
};
use crate::domain::{Mechanism, cluster::*};

/// The policy that shuts `own` off from `other`, unless any lets the call through.
fn barrier<'a>(
    policies: &'a [Policy],
    direction: &str,
    [own, other]: [(&str, &Pod); 2],
    port: Option<&ContainerPort>,
) -> Option<&'a Policy> {
    let applies = |it: &&Policy| {
        it.metadata.namespace == own.0
            && it.spec.policy_types.iter().any(|kind| kind == direction)
            && it.spec.pod_selector.fits(&own.1.metadata.labels)
    };
    let is_peer = |peer: &Peer| {
        peer.pod_selector.as_ref().is_none_or(|selector| {
            selector.fits(&other.1.metadata.labels) && (own.0 == other.0 || peer.namespace_selector.is_some())
        })
    };
    let is_port = |allowed: &PolicyPort| match (&allowed.port, allowed.end_port, port) {
        (Some(Port::Number(first)), Some(last), Some(port)) => (*first..=last).contains(&port.container_port),
        (Some(allowed), _, Some(port)) => port.is(allowed),
        _ => true,
    };
    let allows = |rule: &PolicyRule| {
        (rule.peers.is_empty() || rule.peers.iter().any(is_peer))
            && (rule.ports.is_empty() || rule.ports.iter().any(is_port))
    };
    let rules = |policy: &'a Policy| if direction == "Ingress" { &policy.spec.ingress } else { &policy.spec.egress };
    let applying = || policies.iter().filter(applies);
    applying().max_by_key(|policy| policy.metadata.edited_at()).filter(|_| !applying().flat_map(rules).any(allows))
}

impl<'a> View<'a> {
    pub(super) fn blocked(&self, call: &Call<'a>) -> Option<Fault> {
        let (caller, service) = (&self.apps[&call.from], self.service(call.to)?);
        let callee = self.selected_by(service)?;
        let (from, to) = ((caller.namespace, caller.template()?), (callee.namespace, callee.template()?));
        let target = service
            .spec
            .ports
            .iter()
            .find(|port| call.port.is_none_or(|given| given == port.port))?
            .target_port
            .as_ref();
        let port = to.1.ports().find(|port| target.is_some_and(|target| port.is(target)));
        let (policies, failing) = (
            &self.cluster.policies,
            self.complaint(Some(call.from), &[call.to.1, &format!("{}:", service.spec.cluster_ip)]),
        );
        let inward = barrier(policies, "Ingress", [to, from], port).map(|policy| (policy, callee));
        let (policy, owner) = inward.or_else(|| Some((barrier(policies, "Egress", [from, to], port)?, caller)))?;
        let (name, edited) = (&policy.metadata.name, policy.metadata.edited_at());
        let fault = Fault::new(Mechanism::Network, "policy")
            .with("policy", name)
            .with("caller", caller.name)
            .with("callee", callee.name);
        Some(
            fault
                .since(failing.max(Some(edited)))
                .look(&["describe", "networkpolicy", name])
                .mend(&["edit", "networkpolicy", name])
                .of(owner),
        )
    }

    pub(super) fn blocked_calls(&self) -> impl Iterator<Item = Fault> {
        self.calls.iter().filter(|_| !self.cluster.policies.is_empty()).filter_map(|call| self.blocked(call))
    }
}
