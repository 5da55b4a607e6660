//! Probes that fail: the probe's port, protocol and patience, beside the container's.

use super::{
    fault::{Fault, POD, WORKLOAD},
    view::View,
};
use crate::domain::{Mechanism, cluster::*};

/// In seconds. A liveness probe with less patience kills most programs while they start.
const HASTY: u32 = 10;
/// A container that has just started fails a probe or two.
const PERSISTENT: u32 = 3;
const WRONG_PROTOCOL: [&str; 4] =
    ["malformed HTTP", "HTTP response to HTTPS", "HTTP request to an HTTPS", "error reading server preface"];

fn misfit(key: &'static str) -> Fault {
    Fault::new(Mechanism::Misconfigured, key).mend(&["edit", WORKLOAD])
}

fn wrong_side(pod: &Pod, container: &Container, probe: &Probe, message: &str) -> Option<Fault> {
    let requests = [(&probe.http_get, "HTTP"), (&probe.grpc, "gRPC"), (&probe.tcp_socket, "TCP")];
    let (request, protocol) =
        requests.into_iter().find_map(|(request, protocol)| Some((request.as_ref()?, protocol)))?;
    let (port, protocol) = (request.port.as_ref()?, if request.scheme == "HTTPS" { "HTTPS" } else { protocol });
    let own: Vec<_> = container.ports.iter().map(|port| port.container_port.to_string()).collect();
    let has_answered = message.contains("statuscode");
    match () {
        () if WRONG_PROTOCOL.iter().any(|words| message.contains(words)) => {
            Some(misfit("probe_protocol").with("protocol", protocol))
        }
        () if !own.is_empty() && !has_answered && !pod.ports().any(|declared| declared.is(port)) => {
            Some(misfit("probe_port").with("ports", own.join(", ")))
        }
        () if message.contains("statuscode: 404") => Some(misfit("probe_path").with("path", &request.path)),
        () => None,
    }
    .map(|fault| fault.with("port", port))
}

impl<'a> View<'a> {
    fn failed_probe(
        &self,
        pod: &'a Pod,
        container: &Container,
        name: &'static str,
        probe: &Probe,
    ) -> Option<(Fault, &'a Event)> {
        let is_its = |event: &Event| {
            event.reason == "Unhealthy"
                && event.message.to_lowercase().starts_with(name)
                && self.is_recent(event.last_at())
        };
        let event = self
            .warning(&pod.metadata, |event| {
                is_its(event) && WRONG_PROTOCOL.iter().any(|words| event.message.contains(words))
            })
            .or(self.warning(&pod.metadata, is_its))?;
        let patience =
            probe.initial_delay_seconds.saturating_add(probe.period_seconds.saturating_mul(probe.failure_threshold));
        let is_hasty =
            name != "readiness" && patience < HASTY && (name == "startup" || container.startup_probe.is_none());
        let hasty = || {
            is_hasty
                .then(|| misfit("probe_timing").with("seconds", patience).with("delay", probe.initial_delay_seconds))
        };
        let in_its_words = || {
            Fault::new(Mechanism::Probe, "probe_fails")
                .with("message", event.message.split_once(": ").map_or("", |(_, why)| why))
        };
        let fault = wrong_side(pod, container, probe, &event.message).or_else(hasty).unwrap_or_else(in_its_words);
        Some((fault.with("probe", name).since(event.first_at()).look(&["describe", "pod", POD]), event))
    }

    /// For a container that was stopped by a signal, or that exited in good order.
    pub(super) fn killed_by_probe(&self, pod: &'a Pod, container: &Container) -> Option<Fault> {
        let end = pod.containers().find(|(own, _)| own.name == container.name)?.1.crash()?;
        let probes = [("liveness", &container.liveness_probe), ("startup", &container.startup_probe)];
        let failed = probes.into_iter().find_map(|(name, probe)| {
            Some((self.failed_probe(pod, container, name, probe.as_ref()?)?, probe.as_ref()?))
        });
        // Go programs answer SIGTERM with 2.
        let was_stopped = [0, 2, 137, 143].contains(&end.exit_code);
        failed
            .filter(|((_, event), probe)| {
                was_stopped && event.count.unwrap_or(1) >= probe.failure_threshold.min(PERSISTENT - 1)
            })
            .map(|((fault, _), _)| fault)
    }

    pub(super) fn not_ready(&self, pod: &'a Pod, container: &Container, status: &ContainerStatus) -> Option<Fault> {
        let probes = [("startup", &container.startup_probe), ("readiness", &container.readiness_probe)];
        let mut failed =
            probes.into_iter().filter_map(|(name, probe)| self.failed_probe(pod, container, name, probe.as_ref()?));
        failed
            .find(|(_, event)| {
                !status.ready && status.state.running.is_some() && event.count.unwrap_or(1) >= PERSISTENT
            })
            .map(|(fault, _)| fault)
    }
}
