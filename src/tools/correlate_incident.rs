//! Gathers what every source saw around an incident, and ranks the suspects.

use std::sync::Arc;

use futures::future::{OptionFuture, join_all};

use super::{
    Toolbox,
    snapshots::{MetricsPart, Snapshot, computed},
};
use crate::{
    correlate::{self, Observations, Question, Rule},
    domain::{Chart, Correlation, Edge, Firing, Gap, Incident, Series},
    sources::Scope,
    store,
};

/// How much a correlation may cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Reads the sources anew.
    Fresh,
    /// Shares what was read for other incidents of the moment.
    Usual,
    /// For a skipped incident: only the parts that a whole storm can share.
    SharedOnly,
}

#[derive(Default)]
struct Gathered {
    metrics: Option<Arc<MetricsPart>>,
    others: Vec<Arc<Observations>>,
    sources: Vec<String>,
    gaps: Vec<Gap>,
}

impl Gathered {
    fn observations(&self) -> Vec<&Observations> {
        self.metrics.iter().map(|part| &part.observations).chain(self.others.iter().map(|part| &**part)).collect()
    }

    fn note<T>(&mut self, source: &str, part: Result<T, String>) -> Option<T> {
        self.sources.push(source.into());
        part.map_err(|detail| self.gaps.push(Gap { source: source.into(), detail })).ok()
    }
}

impl Toolbox {
    pub async fn correlate(&self, incident: &Incident, effort: Effort) -> store::Result<Correlation> {
        let snapshot = self.snapshots.around(incident, effort == Effort::Fresh);
        let mut gathered = self.gather(incident, &snapshot, effort).await?;
        let window = gathered.metrics.as_ref().map_or(snapshot.window, |part| part.window);
        let firing = match (&incident.alert.expr, &gathered.metrics) {
            (Some(expr), Some(part)) if effort != Effort::SharedOnly => firing(incident, expr, &snapshot, part).await,
            _ => None,
        };
        let changes = self.store.changes(incident.window()).await?;
        gathered.gaps.iter_mut().for_each(|gap| self.redactor.clean_in_place(&mut gap.detail));

        let (config, alert, fired_at) = (self.config.clone(), incident.alert.clone(), incident.fired_at);
        let has_data = !gathered.sources.is_empty() || !changes.is_empty();
        let rank = move || {
            let question = Question { alert: &alert, fired_at, edges: &config.topology.edges, changes: &changes };
            let ranked = correlate::rank(&gathered.observations(), &question);
            let coverage = gathered.metrics.map(|part| part.coverage.clone()).unwrap_or_default();
            Correlation {
                examined: Some(window),
                firing,
                coverage,
                sources: gathered.sources,
                gaps: gathered.gaps,
                ..ranked
            }
        };
        Ok(if has_data { computed(rank).await } else { rank() })
    }

    pub fn has_sources(&self) -> bool {
        self.config.sources.named().next().is_some() || self.sources.host.is_some()
    }

    /// The calls from the settings and from every source, and the sources that did not answer.
    pub(super) async fn edges(&self, incident: &Incident) -> store::Result<(Vec<Edge>, Vec<Gap>)> {
        let gathered = self.gather(incident, &self.snapshots.around(incident, false), Effort::Usual).await?;
        let discovered = gathered.observations().into_iter().flat_map(|observations| &observations.edges);
        Ok((self.config.topology.edges.iter().chain(discovered).cloned().collect(), gathered.gaps))
    }

    async fn gather(&self, incident: &Incident, snapshot: &Snapshot, effort: Effort) -> store::Result<Gathered> {
        let alert = &incident.alert;
        let own = Scope {
            services: alert.service.iter().cloned().collect(),
            hosts: alert.device_id.iter().cloned().collect(),
            namespaces: alert.labels.get("namespace").into_iter().cloned().collect(),
        };
        let mut wide = own.clone();
        if self.sources.prometheus.is_some() {
            for other in self.store.alerts_around(incident).await? {
                wide.services.extend(other.service);
                wide.hosts.extend(other.device_id);
            }
        }
        let stores = self.sources.traces.iter().enumerate().filter(|_| effort != Effort::SharedOnly);
        let (metrics, logs, traces) = tokio::join!(
            OptionFuture::from(self.sources.prometheus.as_ref().map(|_| snapshot.metrics(&own, wide))),
            OptionFuture::from(self.sources.loki.as_ref().map(|_| snapshot.logs())),
            join_all(stores.map(|(index, _)| snapshot.traces(index, alert.service.as_deref()))),
        );

        let mut gathered = Gathered::default();
        gathered.metrics = metrics.and_then(|part| gathered.note("prometheus", part));
        let trouble = gathered.metrics.as_ref().and_then(|part| part.trouble.clone());
        gathered.gaps.extend(trouble.map(|detail| Gap { source: "prometheus".into(), detail }));
        let traces = self.sources.traces.iter().map(|store| store.name()).zip(traces);
        for (source, part) in logs.map(|part| ("loki", part)).into_iter().chain(traces) {
            let part = gathered.note(source, part);
            gathered.others.extend(part);
        }
        if let Some(series) = self.sources.host.as_ref().and_then(|host| host.series(alert, incident.window())) {
            let config = self.config.clone();
            gathered.sources.push("host".into());
            gathered.others.push(Arc::new(computed(move || Observations::from_series(series, &config.labels)).await));
        }
        Ok(gathered)
    }
}

/// The rule's series whose labels are the alert's. The alert may have more, such as external ones.
async fn firing(incident: &Incident, expr: &str, snapshot: &Snapshot, metrics: &MetricsPart) -> Option<Firing> {
    let (alert, rule) = (&incident.alert, Rule::parse(expr));
    let all = snapshot.rule(&rule.series, metrics.window, metrics.step).await.unwrap_or_default();
    let agreement = |series: &&Series| {
        let agree = series.labels.iter().filter(|(name, value)| alert.labels.get(*name) == Some(value)).count();
        (series.labels.len() - agree, usize::MAX - agree)
    };
    let best = all.iter().min_by_key(agreement).filter(|series| all.len() == 1 || agreement(series).0 == 0);
    let points: Vec<_> = best
        .iter()
        .flat_map(|series| &series.samples)
        .map(|&(at, value)| (at, value.clamp(-1e30, 1e30) as f32))
        .collect();
    let at_firing =
        best.and_then(|series| series.samples.iter().min_by_key(|(at, _)| at.abs_diff(incident.fired_at.secs())));
    let chart = Chart { name: rule.series, unit: rule.unit, samples: correlate::chart_samples(&points) };
    Some(Firing {
        chart,
        value: alert.value.or(at_firing.map(|sample| sample.1)),
        threshold: alert.threshold.or(rule.threshold),
    })
}
