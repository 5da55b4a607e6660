//! The objects around an alert: those of its namespace, the nodes, and the logs that say why a container failed.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use futures::future::join_all;

use super::Ask;
use crate::{
    config::SourceKind,
    domain::{LogStream, Target, Time, Window, cluster::*},
    net::HttpError,
    scene::Reading,
    sources::{Among, Kubernetes, LogOf, Object, Resource},
};

/// The API knows only the present, which says little of an older alert.
const STILL_TELLING: Duration = Duration::from_secs(30 * 60);
const WORKLOADS: [Resource; 4] =
    [Resource::DEPLOYMENTS, Resource::STATEFUL_SETS, Resource::DAEMON_SETS, Resource::JOBS];
/// For all of them together, since they are asked for at once.
const PATIENCE_WITH_LOGS: Duration = Duration::from_secs(3);
const MOST_CRASHES: usize = 10;
const LINES_OF_A_CRASH: i64 = 40;
const MOST_LOGS: usize = 48;
const LINES_OF_A_LOG: i64 = 300;

struct Reader<'a> {
    api: &'a Kubernetes,
    namespace: Option<&'a str>,
    failures: Mutex<BTreeMap<&'static str, HttpError>>,
}

/// A pod that runs well matters only as somebody's replica, on some node.
fn trimmed(mut pod: Pod) -> Option<Pod> {
    if pod.is_ready() && pod.containers().all(|(_, status)| status.restart_count == 0) {
        let bare = |Container { name, ports, .. }: Container| Container { name, ports, ..Container::default() };
        let [containers, init_containers] =
            [pod.spec.containers, pod.spec.init_containers].map(|all| all.into_iter().map(bare).collect());
        pod.spec = PodSpec { node_name: pod.spec.node_name, containers, init_containers, ..PodSpec::default() };
        pod.status.conditions.retain(|condition| condition.kind == "Ready");
        (pod.status.container_statuses, pod.status.init_container_statuses) = (Vec::new(), Vec::new());
    }
    pod.metadata.managed_fields = Vec::new();
    (pod.status.phase != "Succeeded").then_some(pod)
}

impl Reader<'_> {
    fn or_note<T>(&self, what: &'static str, result: Result<T, HttpError>) -> Option<T> {
        result.map_err(|error| self.failures.lock().expect("no panic while locked").insert(what, error)).ok()
    }

    async fn list<T: Object>(
        &self,
        resource: Resource,
        fields: &str,
        keep: impl FnMut(T) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.or_note(
            resource.plural,
            self.api.list_as(resource, Among { namespace: self.namespace, fields }, keep).await,
        )
    }

    async fn all<T: Object>(&self, resource: Resource) -> Option<Vec<T>> {
        self.list(resource, "", Some).await
    }

    async fn workloads(&self) -> Vec<Workload> {
        let of_kind = |resource: Resource| {
            self.list(resource, "", move |it: Workload| Some(Workload { kind: resource.kind.into(), ..it }))
        };
        join_all(WORKLOADS.map(of_kind)).await.into_iter().flatten().flatten().collect()
    }

    async fn objects(&self, window: Window) -> Cluster {
        let recent = |event: Event| (event.last_at() >= window.start).then_some(event);
        let (workloads, pods, services, events, nodes, claims, quotas, policies) = tokio::join!(
            self.workloads(),
            self.list(Resource::PODS, "", trimmed),
            self.all(Resource::SERVICES),
            self.list(Resource::EVENTS, "type=Warning", recent),
            self.all(Resource::NODES),
            self.all(Resource::CLAIMS),
            self.all(Resource::QUOTAS),
            self.all(Resource::POLICIES),
        );
        let (events, nodes) = (events.unwrap_or_default(), nodes.unwrap_or_default());
        let (quotas, policies) = (quotas.unwrap_or_default(), policies.unwrap_or_default());
        Cluster {
            at: Time::now(),
            workloads,
            pods,
            services,
            events,
            nodes,
            claims,
            quotas,
            policies,
            ..Cluster::default()
        }
    }

    /// What only a few faults need.
    async fn add_details(&self, cluster: &mut Cluster, window: Window) {
        let is_edited =
            |workload: &&Workload| workload.kind == "Deployment" && workload.metadata.edited_at() >= window.start;
        let edited: Vec<_> =
            cluster.workloads.iter().filter(is_edited).map(|workload| &workload.metadata.name).collect();
        if !edited.is_empty() {
            let is_theirs = |set: Workload| {
                set.metadata.owner_references.iter().any(|owner| edited.contains(&&owner.name)).then_some(set)
            };
            cluster.replica_sets = self.list(Resource::REPLICA_SETS, "", is_theirs).await.unwrap_or_default();
        }
        if cluster.claims.iter().flatten().any(|claim| claim.status.phase != "Bound") {
            (cluster.volumes, cluster.storage_classes) =
                tokio::join!(self.all(Resource::VOLUMES), self.all(Resource::STORAGE_CLASSES));
        }
        if cluster
            .pods
            .iter()
            .flatten()
            .flat_map(|pod| &pod.status.conditions)
            .any(|it| it.message.contains("Insufficient"))
        {
            let add = |pod: Pod| {
                let node = cluster.reserved.entry(pod.spec.node_name.clone()).or_default();
                ["cpu", "memory"]
                    .into_iter()
                    .for_each(|resource| *node.entry(resource.into()).or_default() += pod.request(resource));
                None::<()>
            };
            let running = Among { namespace: None, fields: "status.phase!=Succeeded,status.phase!=Failed" };
            if self.or_note("other namespaces' pods", self.api.list_as(Resource::PODS, running, add).await).is_none() {
                cluster.reserved.clear();
            }
        }
    }

    /// `None` when there is none, as for a container that never started.
    async fn log(&self, of: LogOf<'_>) -> Option<Vec<crate::domain::LogLine>> {
        match tokio::time::timeout(PATIENCE_WITH_LOGS, self.api.log(of)).await.ok()? {
            Err(error) if error.has_status(403) => self.or_note("pods/log", Err(error)),
            lines => lines.ok(),
        }
    }

    async fn last_lines(&self, pods: &[Pod]) -> BTreeMap<String, Vec<String>> {
        let crashed = pods.iter().flat_map(|pod| {
            pod.containers().filter(|(_, status)| status.crash().is_some()).map(move |(_, status)| (pod, status))
        });
        let mut crashed: Vec<_> = crashed.collect();
        crashed.sort_by_key(|(_, status)| std::cmp::Reverse(status.crash().and_then(|end| end.finished_at)));
        let one_each: BTreeMap<_, _> = crashed
            .into_iter()
            .enumerate()
            .rev()
            .map(|(place, (pod, status))| ((&pod.metadata.namespace, pod.workload()), (place, pod, status)))
            .collect();
        let mut newest: Vec<_> = one_each.into_values().collect();
        newest.sort_by_key(|(place, ..)| *place);
        let read = newest.into_iter().take(MOST_CRASHES).map(|(_, pod, status)| async move {
            let of = LogOf {
                pod: &pod.metadata,
                container: &status.name,
                previous: status.state.terminated.is_none(),
                lines: LINES_OF_A_CRASH,
            };
            Some((pod.log_name(&status.name), self.log(of).await?.into_iter().map(|line| line.text).collect()))
        });
        join_all(read).await.into_iter().flatten().collect()
    }

    /// One pod's for each workload: the alert's own first, then those that it names in its environment.
    async fn logs(&self, cluster: &Cluster, subject: &str, window: Window) -> Vec<LogStream> {
        let own = cluster
            .workloads
            .iter()
            .filter(|workload| workload.metadata.name == subject)
            .flat_map(|it| &it.spec.template.spec.containers);
        let addresses: Vec<_> = own.flat_map(|container| &container.env).map(|variable| &variable.value).collect();
        let running = cluster.pods.iter().flatten().filter(|pod| pod.status.phase == "Running");
        let mut pods: Vec<_> = running
            .map(|pod| ((&pod.metadata.namespace, pod.workload()), pod))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect();
        pods.sort_by_key(|pod| {
            (pod.workload() != subject, !addresses.iter().any(|address| address.contains(pod.workload())))
        });
        let read = pods.into_iter().take(MOST_LOGS).map(|pod| async move {
            let container = &pod.spec.containers.iter().find(|container| !container.name.ends_with("-proxy"))?.name;
            let mut lines =
                self.log(LogOf { pod: &pod.metadata, container, previous: false, lines: LINES_OF_A_LOG }).await?;
            let is_cut = lines.len() >= LINES_OF_A_LOG as usize;
            lines.retain(|line| line.at >= window.start);
            let unread = is_cut.then_some(Window { start: window.start, end: lines.first()?.at });
            let writer = Target { namespace: Some(pod.metadata.namespace.clone()), ..Target::service(pod.workload()) };
            Some(LogStream { writer, lines, unread })
        });
        join_all(read).await.into_iter().flatten().collect()
    }
}

/// A kind that can't be listed is a gap, and costs only the checks that need it.
pub(super) async fn read(api: &Kubernetes, ask: &Ask<'_>, reading: &mut Reading) -> Result<(), HttpError> {
    if Time::now().since(ask.window.end) > STILL_TELLING {
        reading.gap = Some("it holds only the present, and this alert is older".into());
        return Ok(());
    }
    let reader = Reader { api, namespace: ask.subject.namespace.as_deref(), failures: Mutex::default() };
    let mut cluster = reader.objects(ask.window).await;
    reader.add_details(&mut cluster, ask.window).await;
    let is_of_logs = |(name, source): (&String, &crate::config::Source)| {
        matches!(source.kind(name), Some(SourceKind::Loki | SourceKind::Opensearch))
    };
    let subject = ask.subject.service.as_deref().unwrap_or_default();
    let logs = futures::future::OptionFuture::from(
        (!ask.config.sources.iter().any(is_of_logs)).then(|| reader.logs(&cluster, subject, ask.window)),
    );
    let (last_lines, logs) = tokio::join!(reader.last_lines(cluster.pods.as_deref().unwrap_or_default()), logs);
    (cluster.last_lines, reading.logs.streams) = (last_lines, logs.unwrap_or_default());

    let is_empty = cluster.workloads.is_empty() && cluster.pods.iter().all(Vec::is_empty) && cluster.nodes.is_empty();
    reading.kubernetes = Some(cluster).filter(|_| !is_empty);
    let failures = reader.failures.into_inner().expect("no panic while locked");
    let (forbidden, others): (Vec<_>, Vec<_>) = failures.into_iter().partition(|(_, error)| error.has_status(403));
    let forbidden: Vec<_> = forbidden.into_iter().map(|(what, _)| what).collect();
    reading.gap = (!forbidden.is_empty())
        .then(|| format!("it may not read {}", forbidden.join(", ")))
        .or(is_empty.then(|| "it holds no workload and no node".into()));
    others.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}
