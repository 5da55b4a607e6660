//! The HTTP API behind Jaeger's own pages.

use std::collections::HashMap;

use serde::Deserialize;

use super::{PEER_KEYS, Result, Server, TraceQuery};
use crate::domain::{
    Edge, Redactor, Span, Trace, Window,
    lenient::{Scalar, or_default},
};

/// Jaeger searches one service at a time. This many are tried when the query names none.
const SERVICES: usize = 5;

pub struct Jaeger(pub(super) Server);

#[derive(Deserialize)]
struct Envelope<T> {
    data: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct WrittenTrace {
    #[serde(rename = "traceID")]
    id: String,
    spans: Vec<WrittenSpan>,
    processes: HashMap<String, Process>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    service_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenSpan {
    #[serde(rename = "spanID")]
    id: String,
    operation_name: String,
    #[serde(default, deserialize_with = "or_default")]
    references: Vec<Reference>,
    start_time: i64,
    duration: i64,
    #[serde(default, deserialize_with = "or_default")]
    tags: Vec<Tag>,
    #[serde(rename = "processID")]
    process: String,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(rename = "spanID")]
    id: String,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    value: Scalar,
}

pub(super) fn parse(body: &[u8], redactor: &Redactor) -> Result<Vec<Trace>> {
    let clean = |text: &str| redactor.clean(text).into_owned();
    let trace = |WrittenTrace { id, spans, processes }| {
        let span = |span: WrittenSpan| {
            let tag = |keys: &[&str]| {
                keys.iter().find_map(|key| span.tags.iter().find(|tag| tag.key == *key)).map(|tag| tag.value.0.as_str())
            };
            let failed =
                tag(&["error"]).is_some_and(|value| value != "false") || tag(&["otel.status_code"]) == Some("ERROR");
            Span {
                service: clean(processes.get(&span.process).map_or("unknown", |process| &process.service_name)),
                operation: clean(&span.operation_name),
                start_micros: span.start_time,
                micros: span.duration,
                error: failed.then(|| {
                    clean(tag(&["error.message", "otel.status_description", "exception.message"]).unwrap_or_default())
                }),
                peer: tag(&PEER_KEYS).map(clean),
                is_client: tag(&["span.kind"]) == Some("client"),
                parent: span.references.into_iter().next().map(|reference| reference.id),
                id: span.id,
            }
        };
        Trace { id, spans: spans.into_iter().map(span).collect() }
    };
    Ok(serde_json::from_slice::<Envelope<WrittenTrace>>(body)?.data.into_iter().flatten().map(trace).collect())
}

impl Jaeger {
    pub(super) async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        let services = match &query.service {
            Some(service) => vec![service.clone()],
            None => self.0.list(self.0.endpoint.get(&["api", "services"])).await?,
        };
        let mut traces = Vec::new();
        for service in services.iter().filter(|service| !service.starts_with("jaeger")).take(SERVICES) {
            let mut request = self.0.endpoint.get(&["api", "traces"]).query(&[("service", service)]).query(&[
                ("start", query.window.start.0 * 1000),
                ("end", query.window.end.0 * 1000),
                ("limit", query.limit as i64),
            ]);
            if query.errors_only {
                request = request.query(&[("tags", r#"{"error":"true"}"#)]);
            }
            if let Some(least) = query.slower_than {
                request = request.query(&[("minDuration", format!("{}ms", least.as_millis()))]);
            }
            traces.extend(self.0.read(request, parse).await?);
        }
        Ok(traces)
    }

    pub(super) async fn dependencies(&self, window: Window) -> Result<Vec<Edge>> {
        #[derive(Deserialize)]
        struct Link {
            parent: String,
            child: String,
        }
        let request = self
            .0
            .endpoint
            .get(&["api", "dependencies"])
            .query(&[("endTs", window.end.0), ("lookback", 24 * 3_600_000)]);
        let parse = |body: &[u8], redactor: &Redactor| {
            let links = serde_json::from_slice::<Envelope<Link>>(body)?.data.into_iter().flatten();
            Ok(links.map(|link| (redactor.clean(&link.parent).into(), redactor.clean(&link.child).into())).collect())
        };
        self.0.read(request, parse).await
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = include_str!("../../tests/fixtures/jaeger/search.json");

    #[test]
    fn the_deepest_failure_of_a_captured_trace_is_found() {
        let traces = parse(REPLY.as_bytes(), &Redactor::new("", &[], &[])).unwrap();
        let [(service, span)] = crate::correlate::deepest_failures(&traces[0])[..] else { panic!("{traces:?}") };
        assert_eq!((service, span.error.as_deref()), ("payments", Some("pool timeout")));
    }
}
