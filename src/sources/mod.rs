//! Read-only clients for telemetry. What they return is bounded in size and already redacted.

mod discovery;
mod host;
mod jaeger;
mod loki;
mod prometheus;
mod tempo;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
pub use discovery::Scope;
pub use host::Host;
pub use loki::Loki;
pub use prometheus::Prometheus;
use reqwest::RequestBuilder;
use tokio::sync::Semaphore;

use crate::{
    config::{self, Config},
    domain::{Edge, Redactor, Trace, Window},
    net::{self, Endpoint, HttpError},
};

pub type Result<T> = std::result::Result<T, HttpError>;

const REPLY_LIMIT: usize = 24 << 20;
/// Requests in flight per source and pod: it may be struggling already.
const IN_FLIGHT: usize = 3;

struct Server {
    endpoint: Endpoint,
    turns: Semaphore,
    redactor: Arc<Redactor>,
}

impl Server {
    /// Sends a request, and parses its reply off the async threads.
    async fn read<T: Send + 'static>(
        &self,
        request: RequestBuilder,
        parse: impl FnOnce(&[u8], &Redactor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.turns.acquire().await;
        let body = net::fetch(request.timeout(Duration::from_secs(20)), REPLY_LIMIT).await?;
        if body.len() < 64 << 10 {
            return parse(&body, &self.redactor);
        }
        let redactor = self.redactor.clone();
        let parsed = tokio::task::spawn_blocking(move || parse(&body, &redactor)).await;
        parsed.map_err(|error| HttpError::Malformed(error.to_string()))?
    }

    /// The `data` of a reply that lists names. Servers leave it out, or null, when there are none.
    async fn list(&self, request: RequestBuilder) -> Result<Vec<String>> {
        #[derive(serde::Deserialize)]
        struct Listed {
            data: Option<Vec<String>>,
        }
        self.read(request, |body, _| Ok(serde_json::from_slice::<Listed>(body)?.data.unwrap_or_default())).await
    }
}

#[derive(Debug, Clone, Default)]
pub struct TraceQuery {
    pub service: Option<String>,
    pub window: Window,
    pub errors_only: bool,
    pub slower_than: Option<Duration>,
    pub limit: usize,
}

pub enum TraceStore {
    Jaeger(jaeger::Jaeger),
    Tempo(tempo::Tempo),
}

impl TraceStore {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Jaeger(_) => "jaeger",
            Self::Tempo(_) => "tempo",
        }
    }

    pub async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        match self {
            Self::Jaeger(jaeger) => jaeger.search(query).await,
            Self::Tempo(tempo) => tempo.search(query).await,
        }
    }

    /// A few traces from each of several stretches that double in length going back, so that both
    /// sides of any onset are seen, and the calls that the store knows of.
    pub async fn sample(&self, service: Option<&str>, window: Window) -> Result<(Vec<Trace>, Vec<Edge>)> {
        // Tempo needs one request per trace.
        let limit = if matches!(self, Self::Tempo(_)) { 5 } else { 12 };
        let stretch = |(near, far): (u64, u64), errors_only| TraceQuery {
            service: service.map(String::from),
            window: Window {
                start: window.end - Duration::from_secs(far),
                end: window.end - Duration::from_secs(near),
            },
            errors_only,
            slower_than: None,
            limit,
        };
        let marks = [0, 15, 30, 60, 120, 240, 480, 960, 1800];
        let mut queries: Vec<_> = marks.windows(2).map(|pair| stretch((pair[0], pair[1]), false)).collect();
        queries.extend([stretch((0, 600), true), stretch((600, 1800), true)]);
        let found = futures::future::try_join_all(queries.iter().map(|query| self.search(query))).await?;
        let mut traces: Vec<_> = found.into_iter().flatten().collect();
        traces.sort_by(|a, b| a.id.cmp(&b.id));
        traces.dedup_by(|a, b| a.id == b.id);
        let edges = match self {
            // Many installations never run the job that fills this table.
            Self::Jaeger(jaeger) => jaeger.dependencies(window).await.unwrap_or_default(),
            Self::Tempo(_) => Vec::new(),
        };
        Ok((traces, edges))
    }
}

/// Attributes in which a client span names the service that it calls.
const PEER_KEYS: [&str; 3] = ["peer.service", "db.system.name", "db.system"];

pub struct Sources {
    pub prometheus: Option<Prometheus>,
    pub loki: Option<Loki>,
    pub traces: Vec<TraceStore>,
    pub host: Option<Host>,
}

impl Sources {
    pub fn new(config: &Config, redactor: &Arc<Redactor>) -> anyhow::Result<Self> {
        let server = |name: &str, source: &Option<config::Source>| {
            let connect = |source: &config::Source| {
                let endpoint = Endpoint::new(source.url.expose(), &source.access(), Default::default())?;
                anyhow::Ok(Server { endpoint, turns: Semaphore::new(IN_FLIGHT), redactor: redactor.clone() })
            };
            source.as_ref().map(connect).transpose().with_context(|| format!("bad setting `sources.{name}`"))
        };
        let config::Sources { prometheus, loki, tempo, jaeger, host } = &config.sources;
        let jaeger = server("jaeger", jaeger)?.map(|server| TraceStore::Jaeger(jaeger::Jaeger(server)));
        let tempo = server("tempo", tempo)?.map(|server| TraceStore::Tempo(tempo::Tempo(server)));
        Ok(Self {
            prometheus: server("prometheus", prometheus)?.map(Prometheus),
            loki: server("loki", loki)?.map(|server| Loki { server, names: config.labels.clone() }),
            traces: jaeger.into_iter().chain(tempo).collect(),
            host: host.as_ref().map(|settings| Host::start(settings, redactor.clone())).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{correlate, domain::LabelNames, mangle::mangled};

    proptest! {
        #[test]
        fn no_reply_panics_a_parser_or_the_ranking(
            metrics in mangled(prometheus::tests::REPLY),
            logs in mangled(loki::tests::REPLY),
            jaeger in mangled(jaeger::tests::REPLY),
            tempo in mangled(tempo::tests::REPLY),
        ) {
            let (redactor, names) = (Redactor::new("", &[], &[]), LabelNames::default());
            let series = prometheus::parse(&metrics, &redactor).map(|reply| reply.series).unwrap_or_default();
            prop_assert!(series.iter().flat_map(|series| &series.samples).all(|sample| sample.1.is_finite()));
            let lines = loki::parse(&logs, &redactor, &names, "app").unwrap_or_default();
            let mut traces = jaeger::parse(&jaeger, &redactor).unwrap_or_default();
            traces.extend(tempo::parse(&tempo, &redactor).map(|spans| Trace { id: String::new(), spans }));
            let observed = [
                &correlate::Observations::from_series(series, &names),
                &correlate::Observations::from_logs(crate::domain::LogSample { lines, ..Default::default() }),
                &correlate::Observations::from_traces(&traces),
            ];
            let question = correlate::Question { alert: &Default::default(), fired_at: Default::default(), edges: &[], changes: &[] };
            prop_assert!(correlate::rank(&observed, &question).suspects.iter().all(|suspect| (0.0..=1.0).contains(&suspect.score)));
        }
    }
}
