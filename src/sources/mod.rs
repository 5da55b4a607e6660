//! Read-only clients for telemetry. What they return is bounded in size and already redacted.
//!
//! A new kind of source is one file that implements [`LogStore`] or [`TraceStore`], and one arm in [`Client::new`].

mod host;
mod jaeger;
mod kubernetes;
mod logs;
mod loki;
mod opensearch;
mod otlp;
mod prometheus;
mod server;
mod tempo;
mod traces;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
pub use host::Host;
pub use kubernetes::{Among, Kubernetes, LogOf, Object, Resource};
pub use logs::{End, Entry, Group, LogQuery, LogSearch, LogStore, Wanted, Writers};
pub use prometheus::{AlertingRule, Prometheus};
use server::{Lens, Server};
pub use traces::{TraceQuery, TraceStore};

use crate::{
    config::{self, Config, SourceKind},
    domain::{Alert, Labels, Redactor, Time, Window},
    net::{Endpoint, HttpError},
};

pub type Result<T> = std::result::Result<T, HttpError>;

const PROBED: Duration = Duration::from_secs(3600);

pub enum Client {
    Metrics(Prometheus),
    Logs(Box<dyn LogStore>),
    Traces(Box<dyn TraceStore>),
    Kubernetes(Box<Kubernetes>),
    Host(Host),
}

impl Client {
    fn new(kind: SourceKind, settings: &config::Source, lens: Lens) -> anyhow::Result<Self> {
        let server = |lens| {
            let url = settings.url.as_ref().context("it needs a url")?;
            anyhow::Ok(Server::new(Endpoint::new(url.expose(), &settings.access(), Default::default())?, lens))
        };
        Ok(match kind {
            SourceKind::Prometheus => Self::Metrics(Prometheus(server(lens)?)),
            SourceKind::Loki => Self::Logs(Box::new(loki::Loki(server(lens)?))),
            SourceKind::Opensearch => Self::Logs(Box::new(opensearch::OpenSearch::new(server(lens)?, settings))),
            SourceKind::Jaeger => Self::Traces(Box::new(jaeger::Jaeger::new(server(lens)?))),
            SourceKind::Tempo => Self::Traces(Box::new(tempo::Tempo(server(lens)?))),
            SourceKind::Kubernetes => Self::Kubernetes(Kubernetes::new(settings, lens).into()),
            SourceKind::Host => Self::Host(Host::start(&settings.names, lens)?),
        })
    }
}

pub struct Source {
    pub name: String,
    pub labels: Labels,
    pub client: Client,
}

impl Source {
    /// An alert about one cluster is not looked for in another's sources.
    pub fn bears_on(&self, alert: &Alert) -> bool {
        let agrees = self.labels.iter().all(|(name, value)| alert.labels.get(name).is_none_or(|given| given == value));
        agrees && !matches!(&self.client, Client::Host(host) if !host.is_named(alert.device_id.as_deref()))
    }

    /// A real call, and what it found.
    pub async fn probe(&self) -> anyhow::Result<String> {
        let hour = Window::ending(Time::now(), PROBED);
        match &self.client {
            Client::Metrics(prometheus) => {
                prometheus.instant("vector(1)", hour.end).await?;
                let names = prometheus.metric_names(None, hour).await?.len();
                ensure!(names > 0, "it answers, but holds no metric from the last hour; is the tenant right?");
                Ok(format!("{names} metrics"))
            }
            Client::Logs(store) => Ok(store
                .open(hour)
                .await?
                .map_or("no lines in the last hour; is the tenant right?".into(), |search| search.describe())),
            Client::Traces(store) => {
                let found = store.search(&TraceQuery { window: hour, limit: 1, ..TraceQuery::default() }).await?;
                Ok(format!("found {} recent traces", found.len()))
            }
            Client::Kubernetes(api) => {
                let mut forbidden = Vec::new();
                for resource in Resource::ALL {
                    match api.try_listing(*resource).await {
                        Err(error) if error.has_status(403) => forbidden.push(resource.plural),
                        other => other?,
                    }
                }
                let limits = format!("; it may not list these across the cluster: {}", forbidden.join(", "));
                Ok(format!("answers{}", if forbidden.is_empty() { "" } else { &limits }))
            }
            Client::Host(_) => Ok(format!("serves alerts about {}", Host::name())),
        }
    }
}

/// Metrics first, then logs and traces.
pub struct Sources(pub Vec<Source>);

impl Sources {
    pub fn new(config: &Config, redactor: &Arc<Redactor>) -> anyhow::Result<Self> {
        let mut all: Vec<_> = config.sources.iter().filter_map(|(name, it)| Some((it.kind(name)?, name, it))).collect();
        all.sort_by_key(|(kind, ..)| *kind);
        let connect = |(kind, name, settings): (SourceKind, &String, &config::Source)| {
            let lens =
                Lens { redactor: redactor.clone(), names: config.labels.clone(), marks: settings.labels.clone() };
            let client = Client::new(kind, settings, lens).with_context(|| format!("bad setting `sources.{name}`"))?;
            Ok(Source { name: name.clone(), labels: settings.labels.clone(), client })
        };
        all.into_iter().map(connect).collect::<anyhow::Result<_>>().map(Self)
    }

    /// The clients of one sort that bear on an alert, with their sources' names.
    fn clients<'a, T: ?Sized>(&'a self, alert: &Alert, pick: fn(&'a Client) -> Option<&'a T>) -> Vec<(&'a str, &'a T)> {
        let bearing = self.0.iter().filter(|source| source.bears_on(alert));
        bearing.filter_map(|source| Some((source.name.as_str(), pick(&source.client)?))).collect()
    }

    pub fn metrics(&self, alert: &Alert) -> Vec<(&str, &Prometheus)> {
        self.clients(alert, |client| if let Client::Metrics(server) = client { Some(server) } else { None })
    }

    pub fn logs(&self, alert: &Alert) -> Vec<(&str, &(dyn LogStore + 'static))> {
        self.clients(alert, |client| if let Client::Logs(store) = client { Some(&**store) } else { None })
    }

    pub fn clusters(&self, alert: &Alert) -> Vec<(&str, &Kubernetes)> {
        self.clients(alert, |client| if let Client::Kubernetes(api) = client { Some(&**api) } else { None })
    }

    pub fn traces(&self, alert: &Alert) -> Vec<(&str, &(dyn TraceStore + 'static))> {
        self.clients(alert, |client| if let Client::Traces(store) = client { Some(&**store) } else { None })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        correlate,
        domain::LogStream,
        knowledge::Knowledge,
        mangle::mangled,
        scene::{Logs, Reading, Scene},
    };

    static KNOWLEDGE: std::sync::LazyLock<Knowledge> = std::sync::LazyLock::new(Knowledge::default);

    proptest! {
        #[test]
        fn no_reply_panics_a_parser_or_the_ranking(
            metrics in mangled(prometheus::tests::REPLY),
            loki in mangled(loki::tests::REPLY),
            documents in mangled(opensearch::tests::REPLY),
            jaeger in mangled(jaeger::tests::REPLY),
            tempo in mangled(otlp::tests::REPLY),
        ) {
            let (lens, mut reading) = (Lens::default(), Reading::default());
            reading.metrics.series = prometheus::parse(&metrics, &lens).map(|reply| reply.series).unwrap_or_default();
            prop_assert!(reading.metrics.series.iter().flat_map(|series| &series.samples).all(|sample| sample.1.is_finite()));
            let entries = [loki::parse(&loki, &lens, &["app".into()]), opensearch::parse(&documents, &lens, &Default::default())];
            let stream = |entry: Entry| LogStream { writer: entry.writer, lines: vec![entry.line], unread: None };
            reading.logs = Logs { begin: None, streams: entries.into_iter().flatten().flatten().map(stream).collect() };
            reading.traces = [jaeger::parse(&jaeger, &lens), otlp::parse(&tempo, &lens)].into_iter().flatten().flatten().collect();
            let mut scene = Scene { readings: vec![reading.into()], ..Scene::default() };
            scene.question.window.end = Time::from_secs(u32::MAX);
            let suspects = correlate::diagnose(&scene, &KNOWLEDGE).suspects;
            prop_assert!(suspects.iter().all(|suspect| (0.0..=1.0).contains(&suspect.score)));
        }
    }
}
