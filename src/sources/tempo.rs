//! Tempo's search and trace API.

use async_trait::async_trait;
use serde::Deserialize;

use super::{Result, Server, TraceQuery, TraceStore, otlp};
use crate::domain::{Trace, text};

/// Each trace takes a request of its own.
const SAMPLE_SIZE: usize = 5;
/// Tempo 3 does not search its last half minute, and refuses a search that lies within it.
const TOO_RECENT: &str = "start must be before end";

pub struct Tempo(pub(super) Server);

#[derive(Deserialize)]
struct Found {
    #[serde(default)]
    traces: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "traceID")]
    id: String,
}

fn traceql(query: &TraceQuery) -> String {
    let conditions = [
        query.service.as_ref().map(|service| format!("resource.service.name = {}", text::literal(service))),
        query.errors_only.then(|| "status = error".into()),
        query.slower_than.map(|least| format!("duration > {}ms", least.as_millis())),
    ];
    format!("{{ {} }}", conditions.into_iter().flatten().collect::<Vec<_>>().join(" && "))
}

#[async_trait]
impl TraceStore for Tempo {
    fn sample_size(&self) -> usize {
        SAMPLE_SIZE
    }

    async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        let bounds =
            [("start", query.window.start.secs()), ("end", query.window.end.secs() + 1), ("limit", query.limit as u32)];
        let request = self.0.endpoint.get(&["api", "search"]).query(&[("q", traceql(query))]).query(&bounds);
        let hits = match self.0.json::<Found>(request).await {
            Err(error) if error.has_status(400) && error.to_string().contains(TOO_RECENT) => Vec::new(),
            found => found?.traces,
        };
        let mut traces = Vec::new();
        for Hit { id } in hits.into_iter().take(query.limit) {
            match self.0.read(self.0.endpoint.get(&["api", "traces", &id]), otlp::parse).await {
                // The search's id is the one that people can look up.
                Ok(parts) => traces.push(Trace { id, spans: parts.into_iter().flat_map(|part| part.spans).collect() }),
                Err(error) if error.has_status(404) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(traces)
    }
}
