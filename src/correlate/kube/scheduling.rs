//! Pods with no node: which of their demands leaves none.

use std::time::Duration;

use super::{
    fault::{Fault, POD, WORKLOAD},
    view::View,
};
use crate::domain::{Mechanism::*, Target, Unit, cluster::*, text};

/// A scheduler that works has said something by then.
const UNSEEN_FOR: Duration = Duration::from_secs(20);
const MOST_NAMED: usize = 3;

fn tolerates(pod: &Pod, taint: &Taint) -> bool {
    let fits = |own: &Taint| {
        let is_same = if own.operator == "Exists" {
            own.key.is_empty() || own.key == taint.key
        } else {
            (&own.key, &own.value) == (&taint.key, &taint.value)
        };
        is_same && (own.effect.is_empty() || own.effect == taint.effect)
    };
    taint.effect == "PreferNoSchedule" || pod.spec.tolerations.iter().any(fits)
}

fn amount(resource: &str, value: f64) -> String {
    if resource.contains("memory") || resource.contains("storage") {
        Unit::Bytes.show(value)
    } else {
        text::number(value)
    }
}

fn is_control_plane(node: &Node) -> bool {
    let is_its_role = |text: &str| text.ends_with("master") || text.ends_with("control-plane");
    node.metadata.labels.iter().any(|(name, value)| name.contains("role") && (is_its_role(name) || is_its_role(value)))
}

/// Keeps the nodes that fit, or else tells of those that were left.
fn narrow<'a>(
    nodes: Vec<&'a Node>,
    fits: impl Fn(&Node) -> bool,
    fault: impl FnOnce(&[&'a Node]) -> Fault,
) -> Result<Vec<&'a Node>, Box<Fault>> {
    if nodes.iter().any(|node| fits(node)) {
        Ok(nodes.into_iter().filter(|node| fits(node)).collect())
    } else {
        Err(fault(&nodes).into())
    }
}

impl<'a> View<'a> {
    fn lack_of(&self, resource: &str, pod: &Pod, nodes: &[&Node]) -> Option<Fault> {
        let size =
            |node: &&Node| node.status.allocatable.get(resource).and_then(|amount| quantity(amount)).unwrap_or(0.0);
        let free = |node: &&Node| {
            size(node) - self.cluster.reserved.get(&node.metadata.name).and_then(|it| it.get(resource)).unwrap_or(&0.0)
        };
        let (asked, largest, most_free) = (
            pod.request(resource),
            nodes.iter().map(size).reduce(f64::max)?,
            nodes.iter().map(free).fold(0.0, f64::max),
        );
        let (key, most) = if asked > largest { ("too_large", largest) } else { ("no_room", most_free) };
        let [name, unit] = if resource == "cpu" { ["CPU", " CPUs"] } else { [resource, ""] };
        let fault = Fault::new(Unschedulable, key)
            .with("resource", name)
            .with("asked", amount(resource, asked) + unit)
            .with("most", amount(resource, most));
        (asked > most).then(|| fault.look(&["describe", "nodes"]).mend(&["edit", WORKLOAD]))
    }

    /// The nodes that the pod's labels, affinity and tolerations allow.
    fn allowed_nodes(&self, pod: &Pod) -> Result<Vec<&'a Node>, Box<Fault>> {
        let labels =
            |key| Fault::new(Unschedulable, key).look(&["get", "nodes", "--show-labels"]).mend(&["edit", WORKLOAD]);
        // The control plane is closed to workloads as a matter of course.
        let is_closed = |node: &&Node| {
            is_control_plane(node)
                && (node.spec.unschedulable || node.spec.taints.iter().any(|taint| !tolerates(pod, taint)))
        };
        let open: Vec<_> = self.cluster.nodes.iter().filter(|node| !is_closed(node)).collect();
        let open = if open.is_empty() { self.cluster.nodes.iter().collect() } else { open };
        let (wanted, terms) = (&pod.spec.node_selector, &pod.spec.affinity.node_affinity.required.node_selector_terms);
        let nodes = narrow(
            open,
            |node| has_labels(&node.metadata.labels, wanted),
            |_| labels("selector").with("labels", show_labels(wanted)),
        )?;
        let has_affinity = |node: &Node| terms.is_empty() || terms.iter().any(|term| term.fits(&node.metadata.labels));
        let nodes = narrow(nodes, has_affinity, |_| labels("affinity").with("rule", &terms[0]))?;

        let nodes = narrow(
            nodes,
            |node| !node.spec.unschedulable,
            |left| {
                let names: Vec<_> = left.iter().take(MOST_NAMED).map(|node| node.metadata.name.as_str()).collect();
                Fault::new(Unschedulable, "cordon").with("nodes", names.join(", ")).mend(&["uncordon", names[0]])
            },
        )?;
        let barring = |node: &Node| node.spec.taints.iter().find(|taint| !tolerates(pod, taint)).cloned();
        narrow(
            nodes,
            |node| barring(node).is_none(),
            |left| {
                let (name, Taint { key, value, effect, .. }) =
                    (&left[0].metadata.name, barring(left[0]).unwrap_or_default());
                let fault = Fault::new(Unschedulable, "taint")
                    .with("taint", format!("{key}={value}:{effect}").replace("=:", ":"));
                fault.look(&["describe", "node", name]).mend(&["edit", WORKLOAD])
            },
        )
    }

    fn no_node(&self, pod: &Pod, message: &str) -> Fault {
        let message = message.split(" preemption:").next().unwrap_or(message);
        let nodes = match Some(self).filter(|view| !view.cluster.nodes.is_empty()).map(|view| view.allowed_nodes(pod)) {
            Some(Err(fault)) => return *fault,
            nodes => nodes.and_then(Result::ok).unwrap_or_default(),
        };
        let mut lacking = message.split("Insufficient ").skip(1).filter_map(|rest| rest.split([',', ' ']).next());
        let own_words = || {
            Fault::new(Unschedulable, if message.contains("anti-affinity") { "anti_affinity" } else { "unschedulable" })
                .with("message", message)
        };
        lacking
            .find_map(|resource| self.lack_of(resource.trim_end_matches('.'), pod, &nodes))
            .unwrap_or_else(|| own_words().look(&["describe", "pod", POD]))
    }

    fn never_considered(&self, pod: &Pod) -> Option<Fault> {
        let waited = Some(self.cluster.at.since(pod.metadata.created_at()))
            .filter(|waited| *waited >= UNSEEN_FOR && pod.spec.scheduling_gates.is_empty())?;
        let fault = match pod.spec.scheduler_name.as_str() {
            "" | "default-scheduler" => Fault::new(Down, "scheduler")
                .blaming(Target::service("kube-scheduler"))
                .look(&["-n", "kube-system", "get", "lease", "kube-scheduler", "-o", "yaml"]),
            other => Fault::new(Unschedulable, "other_scheduler").with("scheduler", other).mend(&["edit", WORKLOAD]),
        };
        Some(fault.with("pod", &pod.metadata.name).with("age", Unit::Seconds.show(waited.as_secs() as f64)))
    }

    pub(super) fn unscheduled(&self, pod: &'a Pod) -> Option<Fault> {
        if !pod.spec.node_name.is_empty() || pod.is_over() {
            return None;
        }
        let refusal = condition(&pod.status.conditions, "PodScheduled").map(|it| &it.message);
        match refusal
            .or(self.warning(&pod.metadata, |event| event.reason == "FailedScheduling").map(|event| &event.message))
        {
            Some(message) => Some(self.unbound(pod, message).unwrap_or_else(|| self.no_node(pod, message))),
            None => self.never_considered(pod),
        }
    }
}
