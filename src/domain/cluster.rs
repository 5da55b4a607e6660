//! Kubernetes objects, with only the fields that a diagnosis needs. They have the API's own shape.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Labels, Time};

macro_rules! objects {
    ($($(#[$note:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$note])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

/// Amounts by resource, such as `cpu: 250m`.
pub type Amounts = BTreeMap<String, String>;

objects! {
    /// What was listed at one moment. A kind that could not be listed is `None`, where its absence would mislead.
    Cluster {
        at: Time,
        workloads: Vec<Workload>,
        replica_sets: Vec<Workload>,
        pods: Option<Vec<Pod>>,
        services: Option<Vec<Service>>,
        events: Vec<Event>,
        nodes: Vec<Node>,
        claims: Option<Vec<Claim>>,
        volumes: Option<Vec<Volume>>,
        storage_classes: Option<Vec<Named>>,
        quotas: Vec<Quota>,
        policies: Vec<Policy>,
        /// What all pods have requested, by node and resource. Read only when a pod finds no room.
        reserved: BTreeMap<String, BTreeMap<String, f64>>,
        /// The end of each crashed container's log, by `namespace/pod/container`.
        last_lines: BTreeMap<String, Vec<String>>,
    }
    Meta {
        name: String,
        namespace: String,
        labels: Labels,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        owner_references: Vec<Reference>,
        managed_fields: Vec<Edit>,
    }
    Edit { time: Option<Time>, subresource: String }
    Named { metadata: Meta }
    Reference { kind: String, name: String, namespace: String }
    Condition { #[serde(rename = "type")] kind: String, status: String, reason: String, message: String, last_transition_time: Option<Time> }
    Selector { match_labels: Labels, match_expressions: Vec<Requirement> }
    Requirement { key: String, operator: String, values: Vec<String> }

    /// A Deployment, a StatefulSet, a DaemonSet, a Job or a ReplicaSet.
    Workload { kind: String, metadata: Meta, spec: WorkloadSpec, status: WorkloadStatus }
    WorkloadSpec { replicas: Option<u32>, template: Pod }
    WorkloadStatus { conditions: Vec<Condition>, desired_number_scheduled: Option<u32> }

    Pod { metadata: Meta, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: String,
        scheduler_name: String,
        scheduling_gates: Vec<Reference>,
        dns_policy: String,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Taint>,
        volumes: Vec<PodVolume>,
    }
    Affinity { node_affinity: NodeAffinity }
    NodeAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: NodeTerms }
    NodeTerms { node_selector_terms: Vec<Selector> }
    /// Or a toleration.
    Taint { key: String, operator: String, value: String, effect: String }
    PodVolume { name: String, persistent_volume_claim: Option<ClaimName> }
    ClaimName { claim_name: String }
    Container {
        name: String,
        image: String,
        ports: Vec<ContainerPort>,
        env: Vec<Variable>,
        resources: Resources,
        volume_mounts: Vec<Mount>,
        liveness_probe: Option<Probe>,
        readiness_probe: Option<Probe>,
        startup_probe: Option<Probe>,
    }
    ContainerPort { name: String, container_port: u16, protocol: String }
    Variable { name: String, value: String }
    Resources { requests: Amounts, limits: Amounts }
    Mount { name: String, mount_path: String, read_only: bool }
    Probe {
        http_get: Option<Request>,
        tcp_socket: Option<Request>,
        grpc: Option<Request>,
        initial_delay_seconds: u32,
        period_seconds: u32,
        failure_threshold: u32,
    }
    Request { port: Option<Port>, path: String, scheme: String }
    PodStatus {
        phase: String,
        reason: String,
        message: String,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { name: String, ready: bool, restart_count: u32, state: States, last_state: States }
    States { waiting: Option<State>, running: Option<State>, terminated: Option<State> }
    State { reason: String, message: String, exit_code: i32, started_at: Option<Time>, finished_at: Option<Time> }

    Service { metadata: Meta, spec: ServiceSpec }
    ServiceSpec { selector: Labels, ports: Vec<ServicePort>, #[serde(rename = "clusterIP")] cluster_ip: String }
    ServicePort { port: u16, target_port: Option<Port>, protocol: String }
    Event {
        involved_object: Reference,
        reason: String,
        message: String,
        count: Option<u32>,
        first_timestamp: Option<Time>,
        last_timestamp: Option<Time>,
        event_time: Option<Time>,
    }
    Node { metadata: Meta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { allocatable: Amounts, conditions: Vec<Condition>, addresses: Vec<Address> }
    Address { address: String }
    Claim { metadata: Meta, spec: Storage, status: Phase }
    Volume { metadata: Meta, spec: Storage, status: Phase }
    /// What a claim asks for, or a volume offers.
    Storage {
        access_modes: Vec<String>,
        storage_class_name: Option<String>,
        resources: Resources,
        capacity: Amounts,
        selector: Option<Selector>,
        claim_ref: Option<Reference>,
    }
    Phase { phase: String }
    Quota { metadata: Meta, status: QuotaStatus }
    QuotaStatus { hard: Amounts, used: Amounts }
    Policy { metadata: Meta, spec: PolicySpec }
    PolicySpec { pod_selector: Selector, policy_types: Vec<String>, ingress: Vec<PolicyRule>, egress: Vec<PolicyRule> }
    PolicyRule { #[serde(alias = "from", alias = "to")] peers: Vec<Peer>, ports: Vec<PolicyPort> }
    Peer { pod_selector: Option<Selector>, namespace_selector: Option<Selector> }
    PolicyPort { port: Option<Port>, end_port: Option<u16> }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(String),
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// `250m`, `1.5Gi` or `2e3` as a number.
pub fn quantity(written: &str) -> Option<f64> {
    let scales =
        [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5)].map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let mut scales = scales.into_iter().chain([
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("", 1.0),
    ]);
    scales.find_map(|(suffix, scale)| Some(written.strip_suffix(suffix)?.parse::<f64>().ok()? * scale))
}

pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(name, value)| labels.get(name) == Some(value))
}

/// As `kubectl` writes them.
pub fn show_labels(labels: &Labels) -> String {
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

impl Meta {
    /// When somebody last changed it.
    pub fn edited_at(&self) -> Time {
        let edits = self.managed_fields.iter().filter(|edit| edit.subresource != "status").filter_map(|edit| edit.time);
        edits.chain(self.creation_timestamp).max().unwrap_or_default()
    }

    pub fn created_at(&self) -> Time {
        self.creation_timestamp.unwrap_or_default()
    }
}

impl Selector {
    pub fn fits(&self, labels: &Labels) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| {
            let (value, number) =
                (labels.get(key), |text: Option<&String>| text.and_then(|text| text.parse::<i64>().ok()));
            match operator.as_str() {
                "In" => value.is_some_and(|value| values.contains(value)),
                "NotIn" => value.is_none_or(|value| !values.contains(value)),
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                order => number(value)
                    .zip(number(values.first()))
                    .is_some_and(|(own, bound)| if order == "Gt" { own > bound } else { own < bound }),
            }
        };
        has_labels(labels, &self.match_labels) && self.match_expressions.iter().all(holds)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules =
            self.match_expressions.iter().map(|it| format!("{} {} [{}]", it.key, it.operator, it.values.join(", ")));
        let all: Vec<_> = Some(show_labels(&self.match_labels))
            .filter(|labels| !labels.is_empty())
            .into_iter()
            .chain(rules)
            .collect();
        f.write_str(&all.join(", "))
    }
}

impl Event {
    pub fn first_at(&self) -> Time {
        self.first_timestamp.or(self.event_time).unwrap_or_default()
    }

    pub fn last_at(&self) -> Time {
        self.last_timestamp.unwrap_or(self.first_at())
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        condition(&self.status.conditions, "Ready").is_some_and(|ready| ready.status == "True")
    }

    pub fn is_over(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
        let statuses = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        statuses.filter_map(|status| {
            Some((
                self.spec.init_containers.iter().chain(&self.spec.containers).find(|it| it.name == status.name)?,
                status,
            ))
        })
    }

    /// The name of what made it: a Deployment for a ReplicaSet's pod, or its own for a bare one.
    pub fn workload(&self) -> &str {
        let Some(owner) = self.metadata.owner_references.first().filter(|owner| owner.kind != "Node") else {
            return &self.metadata.name;
        };
        let hash = self.metadata.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
        hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')).unwrap_or(&owner.name)
    }

    pub fn request(&self, resource: &str) -> f64 {
        let of = |container: &Container| {
            container.resources.requests.get(resource).and_then(|amount| quantity(amount)).unwrap_or(0.0)
        };
        self.spec.init_containers.iter().map(of).fold(self.spec.containers.iter().map(of).sum(), f64::max)
    }

    pub fn ports(&self) -> impl Iterator<Item = &ContainerPort> + Clone {
        self.spec.containers.iter().chain(&self.spec.init_containers).flat_map(|container| &container.ports)
    }

    pub fn log_name(&self, container: &str) -> String {
        format!("{}/{}/{container}", self.metadata.namespace, self.metadata.name)
    }
}

impl ContainerPort {
    pub fn is(&self, port: &Port) -> bool {
        match port {
            Port::Number(number) => self.container_port == *number,
            Port::Name(name) => self.name == *name,
        }
    }
}

impl ContainerStatus {
    /// Its last run, if that failed.
    pub fn crash(&self) -> Option<&State> {
        self.state
            .terminated
            .as_ref()
            .or(self.last_state.terminated.as_ref())
            .filter(|end| end.exit_code != 0 || self.restart_count > 0 && self.state.terminated.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        let read = ["250m", "1.5Gi", "2e3", "1M", "4", "lots"].map(quantity);
        assert_eq!(read, [Some(0.25), Some(1_610_612_736.0), Some(2000.0), Some(1e6), Some(4.0), None]);
    }
}
