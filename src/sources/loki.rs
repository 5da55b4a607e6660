//! Loki's query API.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::{End, Entry, Group, Lens, LogQuery, LogSearch, LogStore, Result, Server, Wanted, Writers};
use crate::{
    correlate::lines::NOTABLE,
    domain::{Labels, Level, Target, Time, Window, first_of, service_in, text},
    net::HttpError,
};

/// Loki gives every stream one, while other labels may be on some streams only.
const GUESSED_SERVICE: &str = "service_name";
/// `detected_level` is left out: it is a guess from the line's words.
const LEVELS: [&str; 3] = ["severity_text", "level", "severity"];
const NANOS_PER_MILLI: i64 = 1_000_000;

pub struct Loki(pub(super) Server);

struct Search<'a> {
    server: &'a Server,
    /// The labels that streams can be selected by. The first selects them all.
    indexed: Vec<String>,
}

#[derive(Deserialize)]
struct Envelope {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<Stream>,
}

#[derive(Deserialize)]
struct Stream {
    #[serde(default)]
    stream: Labels,
    #[serde(default)]
    values: Vec<Vec<Value>>,
}

/// By the label that names its service, if streams can be selected by that.
fn group_of(labels: &Labels, lens: &Lens, indexed: &[String]) -> Group {
    let naming =
        lens.names.service_label(labels).map(|(label, _)| label).filter(|it| indexed.iter().any(|label| label == it));
    let label = naming.or(indexed.first().map(String::as_str)).unwrap_or_default();
    Group { label: label.into(), value: labels.get(label).cloned().unwrap_or_default() }
}

/// Oldest first.
pub(super) fn parse(body: &[u8], lens: &Lens, indexed: &[String]) -> Result<Vec<Entry>> {
    let Envelope { data } = serde_json::from_slice(body)?;
    if data.result_type != "streams" {
        return Err(HttpError::Malformed("this is a metric query; ask for lines instead".into()));
    }
    let mut entries = Vec::new();
    for Stream { stream: mut labels, values } in data.result {
        let group = group_of(&labels, lens, indexed);
        lens.mark(&mut labels);
        let writer = match (lens.names.service_of(&labels), lens.names.host_of(&labels)) {
            (None, Some(host)) => Target { cluster: lens.names.scope_of(&labels).cluster, ..Target::host(host.into()) },
            (service, _) => {
                lens.names.scope_of(&labels).neighbour(&service.map_or_else(|| lens.clean(&group.value), String::from))
            }
        };
        let level = first_of(&labels, &LEVELS).and_then(Level::named);
        let mut lines: Vec<_> = values
            .iter()
            .filter_map(|entry| Some((entry.first()?.as_str()?.parse::<i64>().ok()?, entry.get(1)?.as_str()?)))
            .collect();
        if !lines.is_sorted_by_key(|(nanos, _)| *nanos) {
            lines.reverse();
        }
        entries.extend(lines.into_iter().map(|(nanos, text)| {
            let line = lens.line(Time(nanos.max(0) / NANOS_PER_MILLI), text, level);
            (nanos, Entry { group: group.clone(), writer: writer.clone(), line })
        }));
    }
    entries.sort_by_key(|(nanos, _)| *nanos);
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// In nanoseconds, with an end that Loki leaves out.
fn bounds(window: Window) -> [(&'static str, String); 2] {
    [("start", format!("{}000000", window.start.0)), ("end", format!("{}000000", window.end.0 + 1))]
}

fn line_filter(wanted: Wanted<'_>) -> String {
    let any_of = |words: &[&str]| {
        text::literal(&format!("(?i){}", words.iter().map(|word| regex::escape(word)).collect::<Vec<_>>().join("|")))
    };
    match wanted {
        Wanted::All | Wanted::LogQl(_) => String::new(),
        // Loki logs each query's text, and those lines would come back as a new pattern.
        Wanted::Notable => format!(" |~ {} != {}", any_of(NOTABLE), text::literal(&NOTABLE[..3].join("|"))),
        Wanted::Ordinary => format!(" !~ {}", any_of(NOTABLE)),
        Wanted::Containing(words) => format!(" |~ {}", any_of(words)),
    }
}

#[async_trait]
impl LogStore for Loki {
    async fn open<'a>(&'a self, window: Window) -> Result<Option<Box<dyn LogSearch + 'a>>> {
        let server = &self.0;
        let mut indexed =
            server.list(server.endpoint.get(&["loki", "api", "v1", "labels"]).query(&bounds(window))).await?;
        indexed.retain(|label| !label.starts_with("__"));
        let names = &server.lens.names;
        let preferred =
            || [GUESSED_SERVICE].into_iter().chain(names.service.iter().chain(&names.host).map(String::as_str));
        indexed.sort_by_key(|label| preferred().position(|name| name == label).unwrap_or(usize::MAX));
        Ok((!indexed.is_empty()).then(|| Box::new(Search { server, indexed }) as _))
    }
}

impl Search<'_> {
    fn service_labels(&self) -> impl Iterator<Item = &String> {
        self.server.lens.names.service.iter().filter(|name| self.indexed.contains(name))
    }

    /// The first label that has this service among its values.
    async fn matcher_for(&self, service: &str, window: Window) -> Result<String> {
        for label in self.service_labels() {
            let request =
                self.server.endpoint.get(&["loki", "api", "v1", "label", label, "values"]).query(&bounds(window));
            let values = match self.server.list(request).await {
                Err(error) if error.has_status(404) => break,
                values => values?,
            };
            let own: Vec<_> = values.iter().filter(|value| service_in(label, value) == Some(service)).collect();
            if !own.is_empty() {
                return Ok(format!("{label}=~{}", text::any_of(own.into_iter().map(String::as_str))));
            }
        }
        Ok(format!("{}={}", self.indexed[0], text::literal(service)))
    }

    async fn selector(&self, query: &LogQuery<'_>) -> Result<String> {
        Ok(match query.writers {
            Writers::Service(service) => self.matcher_for(service, query.window).await?,
            Writers::Only(Group { label, value }) => format!("{label}={}", text::literal(value)),
            Writers::AllBut(groups) => {
                let mut by_label: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
                groups.iter().for_each(|group| by_label.entry(&group.label).or_default().push(&group.value));
                let others = by_label.into_iter().map(|(label, values)| format!(", {label}!~{}", text::any_of(values)));
                format!("{}=~\".+\"{}", self.indexed[0], others.collect::<String>())
            }
        })
    }
}

#[async_trait]
impl LogSearch for Search<'_> {
    fn describe(&self) -> String {
        format!("services are told apart by `{}`", self.service_labels().next().unwrap_or(&self.indexed[0]))
    }

    async fn lines(&self, query: &LogQuery<'_>) -> Result<Vec<Entry>> {
        let logql = match query.wanted {
            Wanted::LogQl(logql) => logql.into(),
            wanted => format!("{{{}}}{}", self.selector(query).await?, line_filter(wanted)),
        };
        let direction = if query.from == End::Oldest { "forward" } else { "backward" };
        let request = self.server.endpoint.get(&["loki", "api", "v1", "query_range"]).query(&bounds(query.window));
        let request =
            request.query(&[("query", logql), ("direction", direction.into()), ("limit", query.limit.to_string())]);
        let indexed = self.indexed.clone();
        self.server.read(request, move |body, lens| parse(body, lens, &indexed)).await
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = r#"{"status":"success","data":{"resultType":"streams","result":[
        {"stream":{"app":"checkout","service_name":"unknown_service"},"values":[["1798874412000000000","error: password=hunter2"]]},
        {"stream":{"service_name":"payments","severity_text":"ERROR"},"values":[["1798874382000000000","pool exhausted",{"structuredMetadata":{}}]]}]}}"#;

    #[test]
    fn streams_are_merged_by_time_and_redacted() {
        let entries = parse(REPLY.as_bytes(), &Lens::default(), &["service_name".into(), "app".into()]).unwrap();
        let read: Vec<_> =
            entries.iter().map(|it| (it.writer.name(), it.group.label.as_str(), it.line.level)).collect();
        assert_eq!(read, [("payments".into(), "service_name", Some(Level::Error)), ("checkout".into(), "app", None)]);
        assert!(!entries[1].line.text.contains("hunter2"));
    }
}
