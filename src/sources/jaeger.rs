//! Jaeger: the HTTP API behind its own pages, or the v3 API where that one is gone.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use serde::Deserialize;

use super::{
    Lens, Result, Server, TraceQuery, TraceStore, otlp,
    traces::{NAMESPACE_KEYS, PEER_KEYS},
};
use crate::domain::{
    Edge, Span, Trace, Window,
    lenient::{Scalar, or_default},
};

/// Jaeger searches one service at a time. This many are tried when the query names none.
const SERVICES: usize = 5;
const SAMPLE_SIZE: usize = 12;
const FAILED: &str = r#"{"error":"true"}"#;
const DAY_IN_MILLIS: i64 = 24 * 3_600_000;

pub struct Jaeger {
    server: Server,
    has_only_v3: AtomicBool,
}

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
    #[serde(default, deserialize_with = "or_default")]
    tags: Vec<Tag>,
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

fn tag<'a>(tags: &'a [Tag], keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| tags.iter().find(|tag| tag.key == *key)).map(|tag| tag.value.0.as_str())
}

fn span(written: WrittenSpan, process: Option<&Process>, lens: &Lens) -> Span {
    let own = |keys: &[&str]| tag(&written.tags, keys);
    let has_failed =
        own(&["error"]).is_some_and(|value| value != "false") || own(&["otel.status_code"]) == Some("ERROR");
    let message = own(&["error.message", "otel.status_description", "exception.message"]).unwrap_or_default();
    Span {
        service: lens.clean(process.map_or("unknown", |process| &process.service_name)),
        namespace: process.and_then(|process| tag(&process.tags, &NAMESPACE_KEYS)).map(|name| lens.clean(name)),
        operation: lens.clean(&written.operation_name),
        start_micros: written.start_time,
        micros: written.duration,
        error: has_failed.then(|| lens.clean(message)),
        peer: own(&PEER_KEYS).map(|peer| lens.clean(peer)),
        is_client: own(&["span.kind"]) == Some("client"),
        parent: written.references.into_iter().next().map(|reference| reference.id),
        id: written.id,
    }
}

pub(super) fn parse(body: &[u8], lens: &Lens) -> Result<Vec<Trace>> {
    let trace = |WrittenTrace { id, spans, processes }| {
        let read = |written: WrittenSpan| {
            let process = processes.get(&written.process);
            span(written, process, lens)
        };
        Trace { id, spans: spans.into_iter().map(read).collect() }
    };
    Ok(serde_json::from_slice::<Envelope<WrittenTrace>>(body)?.data.into_iter().flatten().map(trace).collect())
}

impl Jaeger {
    pub(super) fn new(server: Server) -> Self {
        Self { server, has_only_v3: AtomicBool::new(false) }
    }

    async fn services(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Listed {
            services: Option<Vec<String>>,
        }
        if self.has_only_v3.load(Relaxed) {
            let listed: Listed = self.server.json(self.server.endpoint.get(&["api", "v3", "services"])).await?;
            return Ok(listed.services.unwrap_or_default());
        }
        self.server.list(self.server.endpoint.get(&["api", "services"])).await
    }

    async fn traces_of(&self, service: &str, query: &TraceQuery) -> Result<Vec<Trace>> {
        let least = query.slower_than.map(|least| format!("{}ms", least.as_millis()));
        let (Window { start, end }, failed) = (query.window, query.errors_only.then_some(FAILED));
        if !self.has_only_v3.load(Relaxed) {
            let request = self.server.endpoint.get(&["api", "traces"]).query(&[("service", service)]);
            let request =
                request.query(&[("start", start.0 * 1000), ("end", end.0 * 1000), ("limit", query.limit as i64)]);
            return self
                .server
                .read(request.query(&[("tags", failed), ("minDuration", least.as_deref())]), parse)
                .await;
        }
        // The names in snake case are the ones that every version takes.
        let request = self.server.endpoint.get(&["api", "v3", "traces"]).query(&[("query.service_name", service)]);
        let request = request.query(&[("query.start_time_min", start), ("query.start_time_max", end)]);
        let request = request.query(&[("query.attributes", failed), ("query.duration_min", least.as_deref())]);
        match self.server.read(request.query(&[("query.num_traces", query.limit)]), otlp::parse).await {
            Err(error) if error.has_status(404) => Ok(Vec::new()),
            traces => traces,
        }
    }

    async fn search_services(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        let services = match &query.service {
            Some(service) => vec![service.clone()],
            None => self.services().await?,
        };
        let mut traces = Vec::new();
        for service in services.iter().filter(|service| !service.starts_with("jaeger")).take(SERVICES) {
            traces.extend(self.traces_of(service, query).await?);
        }
        Ok(traces)
    }
}

#[async_trait]
impl TraceStore for Jaeger {
    fn sample_size(&self) -> usize {
        SAMPLE_SIZE
    }

    async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        match self.search_services(query).await {
            Err(error) if error.has_status(404) => {
                // A wrong address answers 404 too, which v3 would take for no traces. Only a list of services tells.
                self.server.read(self.server.endpoint.get(&["api", "v3", "services"]), |_, _| Ok(())).await?;
                self.has_only_v3.store(true, Relaxed);
                self.search_services(query).await
            }
            traces => traces,
        }
    }

    async fn calls(&self, window: Window) -> Result<Vec<Edge>> {
        #[derive(Deserialize)]
        struct Link {
            parent: String,
            child: String,
        }
        let request = self.server.endpoint.get(&["api", "dependencies"]);
        let parse = |body: &[u8], lens: &Lens| {
            let links = serde_json::from_slice::<Envelope<Link>>(body)?.data.into_iter().flatten();
            Ok(links.map(|link| (lens.clean(&link.parent), lens.clean(&link.child))).collect())
        };
        self.server.read(request.query(&[("endTs", window.end.0), ("lookback", DAY_IN_MILLIS)]), parse).await
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = include_str!("../../tests/fixtures/jaeger/search.json");

    #[test]
    fn the_deepest_failure_of_a_captured_trace_is_found() {
        let traces = parse(REPLY.as_bytes(), &Lens::default()).unwrap();
        let [(service, span)] = crate::correlate::deepest_failures(&traces[0])[..] else { panic!("{traces:?}") };
        assert_eq!((service, span.error.as_deref()), ("payments", Some("pool timeout")));
    }
}
