//! What a model may ask for. Every tool only reads, and answers with a short summary.
//!
//! A result never repeats the call's own words, since evidence is checked against results.

mod digest;
mod expand_topology;
mod get_incident_detail;
mod kubernetes;
mod list_changes;
mod list_metrics;
mod mcp;
mod query_promql;
mod search_logs;
mod search_runbooks;
mod search_traces;

use std::{sync::Arc, time::Duration};

pub use digest::first_step;
pub use mcp::McpServer;
use schemars::{JsonSchema, generate::SchemaSettings};
pub use search_runbooks::Runbooks;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    config::Config,
    domain::{Incident, LabelNames, Message, Proof, Redactor, Role, Time, ToolCall, Window, lenient, millis, text},
    gather::{Effort, Errand, Gathered, Gatherer},
    llm::ToolSpec,
    metrics::Metrics,
    net::HttpError,
    sources::Client,
    store::{self, Store},
};

pub const CORRELATE: &str = "correlate_incident";
/// In characters.
const RESULT_LIMIT: usize = 4000;
const TIMEOUT: Duration = Duration::from_secs(45);

/// A result, and how far it can serve as evidence.
type Output = (String, Proof);

/// Goes back to the model as text.
#[derive(Debug, thiserror::Error)]
enum ToolError {
    #[error("bad arguments: {0}")]
    Arguments(String),
    #[error(transparent)]
    Source(#[from] HttpError),
    #[error("the database did not answer: {0}")]
    Store(#[from] store::Error),
    #[error("{0}")]
    Other(String),
}

pub struct Toolbox {
    store: Store,
    pub gatherer: Gatherer,
    pub runbooks: Option<Runbooks>,
    pub mcp: Vec<McpServer>,
    built_in: Vec<ToolSpec>,
    names: LabelNames,
    redactor: Arc<Redactor>,
    metrics: Arc<Metrics>,
}

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

/// The stretch of time that a call asks about.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct When {
    /// RFC 3339, or an offset from the firing such as -2h
    #[serde(deserialize_with = "lenient::text")]
    start: String,
    #[serde(deserialize_with = "lenient::text")]
    end: String,
}

impl When {
    fn window(&self, incident: &Incident) -> Result<Window, ToolError> {
        let read = |text: &str| {
            let offset = text.trim().trim_start_matches("now");
            let length = humantime::parse_duration(offset.trim_start_matches(['-', '+']));
            match (text.trim(), length) {
                ("", _) => Ok(None),
                ("now", _) => Ok(Some(Time::now())),
                (_, Ok(length)) if offset.starts_with('+') => Ok(Some(incident.fired_at + length)),
                (_, Ok(length)) => Ok(Some(incident.fired_at - length)),
                (text, Err(_)) => text.parse().map(Some).map_err(ToolError::Arguments),
            }
        };
        let usual = incident.window();
        let end = read(&self.end)?.unwrap_or(usual.end).min(Time::now());
        let start = read(&self.start)?.unwrap_or(end - usual.length()).max(end - Duration::from_secs(7 * 24 * 3600));
        if start < end {
            Ok(Window { start, end })
        } else {
            Err(ToolError::Arguments("start must be before end, and in the past".into()))
        }
    }
}

/// The plainest schema that says it, since some providers refuse nullable types and formats.
fn spec<A: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let schema = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<A>();
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        property.retain(|key, _| key == "type" || key == "description");
        if let Some(plain) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), plain);
        }
    }
    let mut parameters = serde_json::json!({"type": "object", "properties": properties});
    if let Some(required) = schema.get("required") {
        parameters["required"] = required.clone();
    }
    ToolSpec { name: name.into(), description: description.into(), parameters }
}

fn arguments<A: DeserializeOwned>(call: &ToolCall) -> Result<A, ToolError> {
    let text = Some(call.arguments.trim()).filter(|text| !["", "null"].contains(text)).unwrap_or("{}");
    lenient::json(text.as_bytes()).map_err(ToolError::Arguments)
}

/// The first `limit` lines, and how many were cut.
fn listed(lines: impl IntoIterator<Item = String>, limit: usize, advice: &str) -> String {
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(limit).collect();
    match lines.count() {
        0 => {}
        more => shown.push(format!("({more} more not shown{advice})")),
    }
    shown.join("\n")
}

/// What each source gave. One that fails costs only its own part, unless all do.
async fn from_each<'a, S: ?Sized, T, F: Future<Output = Result<T, HttpError>>>(
    sources: Vec<(&str, &'a S)>,
    ask: impl Fn(&'a S) -> F,
) -> Result<(Vec<T>, String), ToolError> {
    let (mut parts, mut missing, mut failure) = (Vec::new(), String::new(), None);
    for ((name, _), answer) in
        sources.iter().zip(futures::future::join_all(sources.iter().map(|(_, source)| ask(source))).await)
    {
        match answer {
            Ok(part) => parts.push(part),
            Err(error) => missing += &format!("\nNot available: {name} ({})", failure.insert(error)),
        }
    }
    match failure {
        _ if sources.is_empty() => Err(ToolError::Other("no such source covers this alert's cluster".into())),
        Some(error) if parts.is_empty() => Err(error.into()),
        _ => Ok((parts, missing)),
    }
}

impl Toolbox {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        redactor: Arc<Redactor>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let gatherer = Gatherer::new(config.clone(), redactor.clone())?;
        let has = |is_of_sort: fn(&Client) -> bool| gatherer.sources.0.iter().any(|source| is_of_sort(&source.client));
        let has_cluster = has(|client| matches!(client, Client::Kubernetes(_)));
        let has_metrics = has(|client| matches!(client, Client::Metrics(_)));
        let runbooks = config.runbooks.folder.as_deref().map(Runbooks::new).transpose()?;
        let built_in = [
            Some(spec::<NoArguments>(CORRELATE, "Suspects ranked by computation. Already run as step 1.")),
            Some(get_incident_detail::spec()),
            Some(expand_topology::spec()),
            Some(list_changes::spec()),
            has_metrics.then(query_promql::spec),
            has_metrics.then(list_metrics::spec),
            has(|client| matches!(client, Client::Logs(_))).then(search_logs::spec),
            has(|client| matches!(client, Client::Traces(_))).then(search_traces::spec),
            runbooks.as_ref().map(|_| search_runbooks::spec()),
        ];
        Ok(Self {
            mcp: config
                .mcp
                .iter()
                .map(|(name, settings)| McpServer::new(name, settings))
                .collect::<anyhow::Result<_>>()?,
            built_in: built_in
                .into_iter()
                .flatten()
                .chain(kubernetes::specs().into_iter().filter(|_| has_cluster))
                .collect(),
            names: config.labels.clone(),
            store,
            gatherer,
            runbooks,
            redactor,
            metrics,
        })
    }

    pub fn has_sources(&self) -> bool {
        !self.gatherer.sources.0.is_empty()
    }

    /// What every source holds around an incident, and the changes that were recorded then.
    pub async fn gather(&self, incident: &Incident, effort: Effort) -> store::Result<Gathered> {
        let gathered = self.gatherer.gather(Errand::quiet(&incident.alert, incident.fired_at, effort)).await;
        let usual = incident.window();
        let changes =
            self.store.changes(Window { start: usual.start.min(gathered.question.window.start), ..usual }).await?;
        Ok(gathered.with_changes(changes))
    }

    /// The tools on offer, and why any MCP server offers none.
    pub async fn specs(&self) -> (Vec<ToolSpec>, Vec<String>) {
        let (mut specs, mut unavailable) = (self.built_in.clone(), Vec::new());
        for listed in futures::future::join_all(self.mcp.iter().map(McpServer::specs)).await {
            match listed {
                Ok(offered) => specs.extend(offered),
                Err(error) => unavailable.push(self.redactor.clean(&format!("{error:#}")).into_owned()),
            }
        }
        (specs, unavailable)
    }

    /// Runs a call. Whatever goes wrong is in the message, for the model to read.
    pub async fn run(&self, incident: &Incident, call: &ToolCall, offered: &[ToolSpec]) -> Message {
        let started = Instant::now();
        let (content, proof) = match offered.iter().find(|spec| spec.name == call.name) {
            None => {
                self.metrics.tool_errors.count("unknown");
                let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
                (format!("Error: unknown tool. Use one of: {}.", names.join(", ")), Proof::None)
            }
            Some(spec) => {
                let result = tokio::time::timeout(TIMEOUT, self.dispatch(incident, call)).await;
                result.unwrap_or_else(|_| Err(ToolError::Other("it took too long".into()))).unwrap_or_else(|error| {
                    self.metrics.tool_errors.count(&spec.name);
                    let help = matches!(error, ToolError::Arguments(_))
                        .then(|| format!("\nThe arguments are: {}", spec.parameters));
                    (format!("Error: {error}{}", help.unwrap_or_default()), Proof::None)
                })
            }
        };
        let content = self.redactor.clean(&content);
        let shown = text::clip(&content, RESULT_LIMIT);
        let cut = if shown.len() < content.len() { "\n(cut here: the result was too long)" } else { "" };
        Message {
            call: Some(call.clone()),
            proof,
            duration_ms: millis(started.elapsed()),
            ..Message::new(Role::Tool, format!("{shown}{cut}"))
        }
    }

    async fn dispatch(&self, incident: &Incident, call: &ToolCall) -> Result<Output, ToolError> {
        let (sources, alert) = (&self.gatherer.sources, &incident.alert);
        let clusters =
            || kubernetes::Clusters { all: sources.clusters(alert), namespace: self.names.subject_of(alert).namespace };
        match (call.name.as_str(), &self.runbooks) {
            (kubernetes::LIST, _) => clusters().list(arguments(call)?).await,
            (kubernetes::DESCRIBE, _) => clusters().describe(arguments(call)?).await,
            (kubernetes::EVENTS, _) => clusters().events(arguments(call)?).await,
            (kubernetes::LOGS, _) => clusters().logs(arguments(call)?).await,
            (get_incident_detail::NAME, _) => get_incident_detail::run(self, incident).await,
            (expand_topology::NAME, _) => expand_topology::run(self, incident, arguments(call)?).await,
            (list_changes::NAME, _) => list_changes::run(&self.store, incident, arguments(call)?).await,
            (query_promql::NAME, _) => query_promql::run(sources.metrics(alert), incident, arguments(call)?).await,
            (list_metrics::NAME, _) => list_metrics::run(&self.gatherer, incident, arguments(call)?).await,
            (search_logs::NAME, _) => search_logs::run(sources.logs(alert), incident, arguments(call)?).await,
            (search_traces::NAME, _) => search_traces::run(sources.traces(alert), incident, arguments(call)?).await,
            (search_runbooks::NAME, Some(runbooks)) => Ok(runbooks.search(arguments(call)?).await),
            (name, ..) => match self.mcp.iter().find(|server| server.offers(name)) {
                Some(server) => server.call(name, arguments(call)?).await,
                None => Err(ToolError::Other("its result is step 1".into())),
            },
        }
    }
}
