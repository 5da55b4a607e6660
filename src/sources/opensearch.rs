//! OpenSearch and Elasticsearch, with documents as ECS, OpenTelemetry's exporters and Fluent Bit write them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{End, Entry, Group, Lens, LogQuery, LogSearch, LogStore, Result, Server, Wanted, Writers};
use crate::{
    config::{self, Fields},
    correlate::lines::{self, NOTABLE},
    domain::{Labels, Level, Target, Time, Window, first_of, service_in},
    net::HttpError,
};

const DEFAULT_INDEX: &str = "logs*,filebeat-*,fluent*,otel*,ss4o_logs*";

const TIMES: &[&str] = &["@timestamp", "time", "timestamp", "observedTimestamp", "observedTime"];
const MESSAGES: &[&str] = &["message", "body", "body.text", "Body", "log", "msg"];
const CAUSES: &[&str] = &[
    "error.stack_trace",
    "attributes.exception.stacktrace",
    "log.attributes.exception@stacktrace",
    "stack_trace",
    "error.message",
    "attributes.exception.message",
    "error",
];
const LEVELS: &[&str] =
    &["log.level", "level", "severity_text", "severity.text", "severityText", "SeverityText", "severity"];
const SERVICES: &[&str] = &[
    "service.name",
    "resource.attributes.service.name",
    "resource.service.name",
    "Resource.service.name",
    "serviceName",
    "kubernetes.labels.app",
    "kubernetes.labels.app.kubernetes.io/name",
    "kubernetes.labels.app_kubernetes_io/name",
    "kubernetes.deployment.name",
];
const PODS: &[&str] =
    &["kubernetes.pod_name", "kubernetes.pod.name", "resource.attributes.k8s.pod.name", "resource.k8s.pod.name"];
const CONTAINERS: &[&str] = &["container.name", "container_name", "kubernetes.container_name"];
const NAMESPACES: &[&str] = &[
    "kubernetes.namespace",
    "kubernetes.namespace_name",
    "resource.attributes.k8s.namespace.name",
    "resource.attributes.k8s@namespace@name",
    "resource.k8s.namespace.name",
    "Resource.k8s.namespace.name",
];
const CLUSTERS: &[&str] =
    &["orchestrator.cluster.name", "resource.attributes.k8s.cluster.name", "resource.k8s.cluster.name"];
const TROUBLED_LEVELS: &str =
    "error ERROR Error fatal FATAL critical CRITICAL warn WARN warning WARNING Warning 40 50 60";

pub struct OpenSearch {
    server: Server,
    index: String,
    own: Fields,
}

/// The fields to look in, the operator's own first.
fn fields<'a>(own: &'a Option<String>, usual: &'a [&'a str]) -> Vec<&'a str> {
    own.as_deref().into_iter().chain(usual.iter().copied()).collect()
}

fn service_fields<'a>(own: &'a Fields, lens: &'a Lens) -> Vec<&'a str> {
    let labels = lens.names.service.iter().map(String::as_str);
    fields(&own.service, SERVICES).into_iter().chain(labels).chain([PODS, CONTAINERS].concat()).collect()
}

#[derive(Deserialize)]
struct Found {
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_source", default)]
    document: Value,
    /// The time in milliseconds, then the place in its shard.
    sort: Vec<i64>,
}

fn writer(document: &Labels, lens: &Lens, own: &Fields) -> (Group, Target) {
    let named = service_fields(own, lens).into_iter().find_map(|field| {
        let value = first_of(document, &[field])?;
        let service = service_in(if PODS.contains(&field) { "pod" } else { field }, value)?;
        Some((Group { label: field.into(), value: value.into() }, service.trim_start_matches('/')))
    });
    let (group, service) = named.unwrap_or((Group::default(), "unknown"));
    let (labelled, marked) = (lens.names.scope_of(document), lens.names.scope_of(&lens.marks));
    let part = |fields: &[&str], others: [Option<String>; 2]| {
        first_of(document, fields)
            .map(String::from)
            .into_iter()
            .chain(others.into_iter().flatten())
            .next()
            .map(|it| lens.clean(&it))
    };
    let writer = Target {
        namespace: part(NAMESPACES, [labelled.namespace, marked.namespace]),
        cluster: part(CLUSTERS, [labelled.cluster, marked.cluster]),
        ..Target::service(&lens.clean(service))
    };
    (group, writer)
}

/// In the order of the reply.
pub(super) fn parse(body: &[u8], lens: &Lens, own: &Fields) -> Result<Vec<Entry>> {
    let entry = |Hit { document, sort }| {
        let flat = lines::flatten(&document);
        let message = fields(&own.message, MESSAGES).into_iter().find_map(|field| flat.get(field));
        let text = match (message, first_of(&flat, CAUSES)) {
            (Some(message), Some(cause)) if !message.contains(cause) => format!("{}\n{cause}", message.trim_end()),
            (Some(message), _) => message.trim_end().into(),
            (None, _) => document.to_string(),
        };
        let level = first_of(&flat, &fields(&own.level, LEVELS)).and_then(Level::named);
        let (group, writer) = writer(&flat, lens, own);
        Some(Entry { group, writer, line: lens.line(Time((*sort.first()?).max(0)), &text, level) })
    };
    Ok(serde_json::from_slice::<Found>(body)?.hits.hits.into_iter().filter_map(entry).collect())
}

impl OpenSearch {
    pub(super) fn new(server: Server, settings: &config::Source) -> Self {
        Self { server, index: settings.index.clone().unwrap_or(DEFAULT_INDEX.into()), own: settings.fields.clone() }
    }
}

struct Search<'a> {
    source: &'a OpenSearch,
    /// The types that each field has in the indices.
    mapped: BTreeMap<String, BTreeMap<String, Value>>,
}

#[async_trait]
impl LogStore for OpenSearch {
    async fn open<'a>(&'a self, _: Window) -> Result<Option<Box<dyn LogSearch + 'a>>> {
        #[derive(Deserialize)]
        struct Capabilities {
            fields: BTreeMap<String, BTreeMap<String, Value>>,
        }
        let services = service_fields(&self.own, &self.server.lens);
        let exact: Vec<_> = services.iter().map(|field| format!("{field},{field}.keyword")).collect();
        let asked = format!("{},{}", fields(&self.own.time, TIMES).join(","), exact.join(","));
        let request = self.server.endpoint.get(&[&self.index, "_field_caps"]).query(&[("fields", asked)]);
        let Capabilities { fields: mapped } = self.server.json(request).await?;
        let search = Search { source: self, mapped };
        match (search.mapped.is_empty(), search.time_fields().is_empty()) {
            (true, _) => Ok(None),
            (false, true) => Err(HttpError::Malformed("no date field is known; name it in `fields.time`".into())),
            (false, false) => Ok(Some(Box::new(search))),
        }
    }
}

fn any(clauses: impl IntoIterator<Item = Value>) -> Value {
    json!({"bool": {"should": clauses.into_iter().collect::<Value>(), "minimum_should_match": 1}})
}

fn none(clauses: impl IntoIterator<Item = Value>) -> Value {
    json!({"bool": {"must_not": clauses.into_iter().collect::<Value>()}})
}

fn exists(field: &str) -> Value {
    json!({"exists": {"field": field}})
}

impl Search<'_> {
    fn has_type(&self, field: &str, kinds: &[&str]) -> bool {
        self.mapped.get(field).is_some_and(|types| kinds.iter().any(|kind| types.contains_key(*kind)))
    }

    fn time_fields(&self) -> Vec<&str> {
        let all = fields(&self.source.own.time, TIMES).into_iter();
        all.filter(|field| self.has_type(field, &["date", "date_nanos"])).collect()
    }

    fn service_fields(&self) -> Vec<&str> {
        let all = service_fields(&self.source.own, &self.source.server.lens).into_iter();
        all.filter(|field| self.has_type(field, &["keyword", "constant_keyword", "text"])).collect()
    }

    /// A `term` or a `prefix` on a field's whole value, as nearly as its mappings allow.
    fn whole(&self, field: &str, query: &str, value: &str) -> Value {
        let keyword = format!("{field}.keyword");
        let mut clauses = Vec::new();
        clauses.extend(self.mapped.contains_key(&keyword).then(|| json!({query: {keyword: value}})));
        clauses.extend(self.has_type(field, &["keyword", "constant_keyword"]).then(|| json!({query: {field: value}})));
        if clauses.is_empty() { json!({"match_phrase": {field: value}}) } else { any(clauses) }
    }

    fn group(&self, Group { label, value }: &Group) -> Value {
        match label.as_str() {
            "" => none(self.service_fields().into_iter().map(exists)),
            field => self.whole(field, "term", value),
        }
    }

    fn writers(&self, writers: Writers<'_>) -> Value {
        match writers {
            Writers::AllBut(groups) => none(groups.iter().map(|group| self.group(group))),
            Writers::Only(group) => self.group(group),
            Writers::Service(service) => {
                let fields = self.service_fields();
                let has_better = |place: usize| fields[..place].iter().copied().map(exists);
                let named = fields.iter().enumerate().map(|(place, field)| match PODS.contains(field) {
                    true => json!({"bool": {"filter": [self.whole(field, "prefix", &format!("{service}-")), none(has_better(place))]}}),
                    false => self.whole(field, "term", service),
                });
                any(named.chain([json!({"match_none": {}})]))
            }
        }
    }

    fn wanted(&self, wanted: Wanted<'_>) -> Result<Value> {
        let own = &self.source.own;
        let texts = [&fields(&own.message, MESSAGES), CAUSES].concat();
        let holds =
            |words: &str| json!({"multi_match": {"query": words, "fields": texts, "type": "phrase", "lenient": true}});
        let search =
            |query: &str, fields: &[&str]| json!({"query_string": {"query": query, "fields": fields, "lenient": true}});
        let is_one_word = |words: &str| words.chars().all(|c| c.is_alphanumeric() || c == '_');
        let notable = || {
            // A search by a word's end reads every term of the index, so only the names of exceptions get one.
            let starts: Vec<_> =
                NOTABLE.iter().filter(|word| is_one_word(word)).map(|word| format!("{word}*")).collect();
            let phrases = NOTABLE.iter().filter(|word| word.contains(' ')).map(|phrase| holds(phrase));
            let words = search(&format!("*error *exception {}", starts.join(" ")), &texts);
            any(phrases.chain([words, search(TROUBLED_LEVELS, &fields(&own.level, LEVELS))]))
        };
        Ok(match wanted {
            Wanted::All => json!({"match_all": {}}),
            Wanted::Notable => notable(),
            Wanted::Ordinary => none([notable()]),
            Wanted::Containing(all) => {
                let parts = all
                    .iter()
                    .filter(|words| is_one_word(words))
                    .map(|word| search(&format!("*{}*", word.to_lowercase()), &texts));
                any(all.iter().map(|words| holds(words)).chain(parts))
            }
            Wanted::LogQl(_) => return Err(HttpError::Malformed("this store reads no LogQL; give plain words".into())),
        })
    }
}

#[async_trait]
impl LogSearch for Search<'_> {
    fn describe(&self) -> String {
        match self.service_fields().join("`, `") {
            fields if fields.is_empty() => "no field tells services apart; name one in `fields.service`".into(),
            fields => format!("services are told apart by `{fields}`"),
        }
    }

    async fn lines(&self, query: &LogQuery<'_>) -> Result<Vec<Entry>> {
        let (OpenSearch { server, index, own }, times) = (self.source, self.time_fields());
        let order = if query.from == End::Oldest { "asc" } else { "desc" };
        let mut entries = Vec::new();
        // Indices from different shippers keep their time in different fields.
        for (place, time) in times.iter().copied().enumerate() {
            let within = json!({"range": {time: {"gte": query.window.start.0, "lte": query.window.end.0, "format": "epoch_millis"}}});
            let not_yet_read = none(times[..place].iter().copied().map(exists));
            let body = json!({
                "size": query.limit,
                "track_total_hits": false,
                "query": {"bool": {"filter": [within, not_yet_read, self.writers(query.writers), self.wanted(query.wanted)?]}},
                "sort": [{time: {"order": order, "numeric_type": "date", "unmapped_type": "date"}}, {"_doc": order}],
            });
            let request = server.endpoint.post(&[index, "_search"]).query(&[("allow_partial_search_results", false)]);
            let own = own.clone();
            entries.extend(server.read(request.json(&body), move |body, lens| parse(body, lens, &own)).await?);
        }
        entries.sort_by_key(|entry| if query.from == End::Oldest { entry.line.at.0 } else { -entry.line.at.0 });
        entries.truncate(query.limit);
        if query.from == End::Newest {
            entries.reverse();
        }
        Ok(entries)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = r#"{"hits": {"hits": [
        {"sort": [1798874412000, 0], "_source": {"message": "failed", "log.level": "error", "service": {"name": "cart"},
            "error": {"stack_trace": "A: a\n\tat x\nCaused by: B: password=hunter2"}}},
        {"sort": [1798874413000, 1], "_source": {"body": "slow", "severity": {"text": "WARN"},
            "resource": {"service.name": "pay", "k8s.namespace.name": "shop"}}},
        {"sort": [1798874414000, 2], "_source": {"log": "ok\n", "kubernetes": {"pod_name": "web-7d9c5b6f4d-x2k9p"}}}]}}"#;

    #[test]
    fn each_shippers_document_gives_its_writer_its_level_and_its_text() {
        let entries = parse(REPLY.as_bytes(), &Lens::default(), &Fields::default()).unwrap();
        let read: Vec<_> = entries.iter().map(|entry| (entry.writer.label(), entry.line.level)).collect();
        let expected = [("cart", Some(Level::Error)), ("pay (namespace shop)", Some(Level::Warning)), ("web", None)];
        assert_eq!(read, expected.map(|(writer, level)| (writer.into(), level)));
        assert!(entries[0].line.text.contains("Caused by: B: password=[redacted:"));
    }
}
