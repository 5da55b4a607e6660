//! Lists, describes, and reads events and logs. Only the fields that a diagnosis needs are ever seen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Output, ToolError, ToolSpec, from_each, listed};
use crate::{
    domain::{Proof, Time, cluster::*, lenient, text},
    net::HttpError,
    sources::{Among, Kubernetes, LogOf, Object, Resource},
};

pub(super) const LIST: &str = "list_objects";
pub(super) const DESCRIBE: &str = "describe_object";
pub(super) const EVENTS: &str = "list_warnings";
pub(super) const LOGS: &str = "read_pod_log";
const SHOWN: usize = 40;
const EVENTS_SHOWN: usize = 14;
const LOG_LINES: i64 = 25;
/// In characters.
const LINE: usize = 260;
const SHORT_NAMES: [(&str, Resource); 6] = [
    ("svc", Resource::SERVICES),
    ("pvc", Resource::CLAIMS),
    ("pv", Resource::VOLUMES),
    ("deploy", Resource::DEPLOYMENTS),
    ("quota", Resource::QUOTAS),
    ("netpol", Resource::POLICIES),
];

#[derive(Deserialize, JsonSchema)]
pub(super) struct OfKind {
    /// Such as pods, deployments, services, nodes or pvc
    kind: String,
    name: Option<String>,
    /// Default: the alert's
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct OfName {
    /// A pod or a workload
    name: Option<String>,
    namespace: Option<String>,
    container: Option<String>,
    /// The run before the last restart
    #[serde(default, deserialize_with = "lenient::parsed")]
    previous: Option<bool>,
}

pub(super) fn specs() -> [ToolSpec; 4] {
    [
        super::spec::<OfKind>(LIST, "Kubernetes objects as they are now, one per line, troubled ones first."),
        super::spec::<OfKind>(DESCRIBE, "One Kubernetes object's spec and status, by kind and name."),
        super::spec::<OfName>(EVENTS, "Kubernetes warnings, newest first."),
        super::spec::<OfName>(LOGS, "The last lines of a pod's log."),
    ]
}

fn resource(kind: &str) -> Result<Resource, ToolError> {
    let kind = kind.trim().to_lowercase();
    let short = SHORT_NAMES.iter().find(|(name, _)| *name == kind).map(|(_, resource)| resource);
    let found = short
        .or(Resource::ALL.iter().find(|it| it.plural == kind || it.kind.eq_ignore_ascii_case(&kind)))
        .filter(|it| **it != Resource::EVENTS);
    let known = || {
        Resource::ALL.iter().filter(|it| **it != Resource::EVENTS).map(|it| it.plural).collect::<Vec<_>>().join(", ")
    };
    found.copied().ok_or_else(|| ToolError::Arguments(format!("kind is one of {}", known())))
}

/// Without the fields that are empty.
fn pruned(value: Value) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let kept = fields
                .into_iter()
                .filter(|(name, _)| name != "managedFields")
                .filter_map(|(name, value)| Some((name, pruned(value)?)));
            Some(kept.collect::<serde_json::Map<_, _>>()).filter(|kept| !kept.is_empty()).map(Value::Object)
        }
        Value::Array(items) => Some(items.into_iter().filter_map(pruned).collect::<Vec<_>>())
            .filter(|kept| !kept.is_empty())
            .map(Value::Array),
        other => Some(other).filter(|other| !other.is_null() && other != ""),
    }
}

async fn objects(api: &Kubernetes, resource: Resource, among: Among<'_>, name: &str) -> Result<Vec<Value>, HttpError> {
    async fn typed<T: Object + Serialize>(
        api: &Kubernetes,
        resource: Resource,
        among: Among<'_>,
        name: &str,
    ) -> Result<Vec<Value>, HttpError> {
        let is_meant = |object: &Value| object["metadata"]["name"].as_str().is_some_and(|own| own.starts_with(name));
        api.list_as(resource, among, |object: T| serde_json::to_value(object).ok().filter(is_meant).and_then(pruned))
            .await
    }
    match resource {
        Resource::PODS => typed::<Pod>(api, resource, among, name).await,
        Resource::SERVICES => typed::<Service>(api, resource, among, name).await,
        Resource::NODES => typed::<Node>(api, resource, among, name).await,
        Resource::CLAIMS | Resource::VOLUMES => typed::<Volume>(api, resource, among, name).await,
        Resource::QUOTAS => typed::<Quota>(api, resource, among, name).await,
        Resource::POLICIES => typed::<Policy>(api, resource, among, name).await,
        Resource::STORAGE_CLASSES => typed::<Named>(api, resource, among, name).await,
        _ => typed::<Workload>(api, resource, among, name).await,
    }
}

fn compact(value: &Value) -> String {
    value.to_string().replace('"', "")
}

/// An object on one line, and whether all is well with it.
fn row(object: &Value) -> (bool, String) {
    let all = |pointer: &str| object.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let is_bad = |it: &&Value| {
        (it["status"] == "True")
            != ["Ready", "Available", "Progressing", "Complete", "PodScheduled"].iter().any(|good| it["type"] == *good)
    };
    let telling = all("/status/conditions").filter(|it| {
        !["Initialized", "ContainersReady", "PodReadyToStartContainers"].iter().any(|name| it["type"] == *name)
    });
    let conditions = telling.filter(is_bad).map(|it| format!("{}={}", compact(&it["type"]), compact(&it["status"])));
    let waits = all("/status/containerStatuses").filter_map(|it| it.pointer("/state/waiting/reason")).map(compact);
    let restarts = all("/status/containerStatuses")
        .filter(|it| it["restartCount"] != 0)
        .map(|it| format!("{} restarts", it["restartCount"]));
    let troubles: Vec<_> = conditions.chain(waits).chain(restarts).collect();
    let facts = [
        "/metadata/name",
        "/status/phase",
        "/spec/nodeName",
        "/spec/selector",
        "/spec/ports",
        "/status/hard",
        "/status/used",
    ];
    let facts = facts.iter().filter_map(|pointer| object.pointer(pointer)).map(compact);
    let replicas = object.pointer("/spec/replicas").map(|count| format!("{count} replicas"));
    (troubles.is_empty(), text::line(&facts.chain(replicas).chain(troubles).collect::<Vec<_>>().join(" "), LINE))
}

/// The clusters that bear on an alert, and its namespace.
pub(super) struct Clusters<'a> {
    pub all: Vec<(&'a str, &'a Kubernetes)>,
    pub namespace: Option<String>,
}

fn or_none(text: String, missing: &str) -> Output {
    (if text.is_empty() { "Nothing matched.".to_owned() } else { text } + missing, Proof::Observed)
}

impl Clusters<'_> {
    fn among<'a>(&'a self, given: &'a Option<String>) -> Among<'a> {
        Among {
            namespace: given.as_deref().filter(|given| !given.is_empty()).or(self.namespace.as_deref()),
            fields: "",
        }
    }

    async fn objects(&self, OfKind { kind, name, namespace }: &OfKind) -> Result<(Vec<Value>, String), ToolError> {
        let (resource, name) = (resource(kind)?, name.as_deref().unwrap_or_default());
        let (found, missing) =
            from_each(self.all.clone(), |api| objects(api, resource, self.among(namespace), name)).await?;
        Ok((found.concat(), missing))
    }

    pub async fn list(&self, asked: OfKind) -> Result<Output, ToolError> {
        let (found, missing) = self.objects(&asked).await?;
        let mut rows: Vec<_> = found.iter().map(row).collect();
        rows.sort();
        Ok(or_none(listed(rows.into_iter().map(|(_, line)| line), SHOWN, "; give a name"), &missing))
    }

    pub async fn describe(&self, asked: OfKind) -> Result<Output, ToolError> {
        let (found, missing) = self.objects(&asked).await?;
        let best = found
            .iter()
            .min_by_key(|object| (object["metadata"]["name"].as_str() != asked.name.as_deref(), row(object).0));
        // The status comes first, since a long result is cut at its end.
        let parts = best.iter().flat_map(|object| {
            ["status", "spec", "metadata"]
                .into_iter()
                .filter_map(|part| Some(format!("{part}: {}", compact(object.get(part)?))))
        });
        Ok(or_none(parts.collect::<Vec<_>>().join("\n"), &missing))
    }

    pub async fn events(&self, OfName { name, namespace, .. }: OfName) -> Result<Output, ToolError> {
        let warnings = Among { fields: "type=Warning", ..self.among(&namespace) };
        let (found, missing) = from_each(self.all.clone(), |api| api.list::<Event>(Resource::EVENTS, warnings)).await?;
        let mut events = found.concat();
        events.retain(|event| event.involved_object.name.starts_with(name.as_deref().unwrap_or_default()));
        events.sort_by_key(|event| std::cmp::Reverse(event.last_at()));
        let line = |it: &Event| {
            text::line(
                &format!(
                    "{} {}× {} {}: {}",
                    it.last_at().clock(),
                    it.count.unwrap_or(1),
                    it.involved_object.name,
                    it.reason,
                    it.message
                ),
                LINE,
            )
        };
        Ok(or_none(listed(events.iter().map(line), EVENTS_SHOWN, "; give a name"), &missing))
    }

    pub async fn logs(&self, OfName { name, namespace, container, previous }: OfName) -> Result<Output, ToolError> {
        let name = name.ok_or_else(|| ToolError::Arguments("name a pod or a workload".into()))?;
        let (name, container, among) = (&name, &container, self.among(&namespace));
        let read = |api| async move {
            let own = Kubernetes::list_as(api, Resource::PODS, among, |pod: Pod| {
                (pod.metadata.name == *name || pod.workload() == name).then_some(pod)
            })
            .await?;
            let Some(pod) = own.iter().min_by_key(|pod| pod.is_ready()) else { return Ok(Vec::new()) };
            let container =
                container.as_ref().or(pod.spec.containers.first().map(|first| &first.name)).map_or("", String::as_str);
            api.log(LogOf { pod: &pod.metadata, container, previous: previous.unwrap_or(false), lines: LOG_LINES })
                .await
        };
        let (found, missing) = from_each(self.all.clone(), read).await?;
        let lines: Vec<_> = found
            .concat()
            .iter()
            .map(|line| {
                format!(
                    "{} {}",
                    Time::clock(line.at),
                    text::line(&line.text, super::RESULT_LIMIT / LOG_LINES as usize - 12)
                )
            })
            .collect();
        Ok(or_none(lines.join("\n"), &missing))
    }
}
