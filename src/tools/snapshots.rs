//! What the sources held around a moment. Incidents close in time share one, so that a storm of
//! alerts costs the sources about what a single alert does.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::{sync::Semaphore, time::Instant};

use crate::{
    config::Config,
    correlate::Observations,
    domain::{Coverage, Incident, Series, Window},
    net::HttpError,
    sources::{Scope, Sources},
};

const KEPT: usize = 3;
const KEPT_FOR: Duration = Duration::from_secs(60);
/// A snapshot may end this long before the firing: the fault is older than its alert.
const SLACK: Duration = Duration::from_secs(20);

/// One source's part, or why it is missing.
pub(super) type Part<T> = Result<Arc<T>, String>;
type Pending<T> = Shared<BoxFuture<'static, Part<T>>>;

type Started<K, T> = Mutex<HashMap<K, Pending<T>>>;

pub(super) struct MetricsPart {
    pub observations: Observations,
    pub coverage: Coverage,
    pub window: Window,
    pub step: Duration,
    pub trouble: Option<String>,
    /// `None` when the whole system was read.
    scope: Option<Scope>,
}

/// Each part is fetched when it is first asked for.
pub(super) struct Snapshot {
    config: Arc<Config>,
    sources: Arc<Sources>,
    /// Bounds the memory of the snapshots that are being built.
    builders: Arc<Semaphore>,
    pub window: Window,
    taken: Instant,
    metrics: Started<usize, MetricsPart>,
    logs: Started<(), Observations>,
    traces: Started<(usize, Option<String>), Observations>,
    rules: Started<String, Vec<Series>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) async fn computed<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error))),
    }
}

impl Snapshot {
    /// Starts `fetch` unless it has been started for this key. It is a task of its own, so that it
    /// outlives a cancelled run that others wait with.
    fn once<K: Eq + std::hash::Hash, T: Send + Sync + 'static>(
        &self,
        started: &Started<K, T>,
        key: K,
        fetch: impl Future<Output = Result<T, HttpError>> + Send + 'static,
    ) -> Pending<T> {
        let patience = (self.config.investigator.timeout / 3).min(Duration::from_secs(45));
        let start = || {
            let task = tokio::spawn(tokio::time::timeout(patience, fetch));
            let part = task.map(move |ended| match ended {
                Ok(Ok(fetched)) => fetched.map(Arc::new).map_err(|error| error.to_string()),
                Ok(Err(_)) => Err(format!("no answer within {} s", patience.as_secs_f32().ceil())),
                Err(error) => Err(error.to_string()),
            });
            part.boxed().shared()
        };
        locked(started).entry(key).or_insert_with(start).clone()
    }

    /// `wide` also holds the other alerts of the moment, so that they can use what is read for this one.
    pub async fn metrics(&self, own: &Scope, wide: Scope) -> Part<MetricsPart> {
        for attempt in 0.. {
            let (config, sources, builders) = (self.config.clone(), self.sources.clone(), self.builders.clone());
            let (window, scope) = (self.window, wide.clone());
            let fetch = async move {
                let _turn = builders.acquire().await;
                let server = sources.prometheus.as_ref().ok_or(HttpError::Transport("not configured".into()))?;
                let budget = config.correlate.series_budget.get();
                let found = server.discover(window, &scope, &config.topology.edges, &config.labels, budget).await?;
                let mut observations = computed(move || Observations::from_series(found.series, &config.labels)).await;
                observations.edges.extend(found.edges);
                let scope = (!found.is_whole).then_some(scope);
                Ok(MetricsPart {
                    observations,
                    coverage: found.coverage,
                    window: found.window,
                    step: found.step,
                    trouble: found.trouble,
                    scope,
                })
            };
            let part = self.once(&self.metrics, attempt, fetch).await?;
            if part.scope.as_ref().is_none_or(|scope| scope.covers(own)) {
                return Ok(part);
            }
        }
        unreachable!("an attempt with the caller's own scope covers it")
    }

    pub async fn logs(&self) -> Part<Observations> {
        let (sources, window) = (self.sources.clone(), self.window);
        let fetch = async move {
            let sample =
                sources.loki.as_ref().ok_or(HttpError::Transport("not configured".into()))?.sample(window).await?;
            Ok(computed(|| Observations::from_logs(sample)).await)
        };
        self.once(&self.logs, (), fetch).await
    }

    pub async fn traces(&self, store: usize, service: Option<&str>) -> Part<Observations> {
        let (sources, window, service) = (self.sources.clone(), self.window, service.map(String::from));
        let key = (store, service.clone());
        let fetch = async move {
            let (traces, edges) = sources.traces[store].sample(service.as_deref(), window).await?;
            let mut observations = computed(move || Observations::from_traces(&traces)).await;
            observations.edges.extend(edges);
            Ok(observations)
        };
        self.once(&self.traces, key, fetch).await
    }

    pub async fn rule(&self, expr: &str, window: Window, step: Duration) -> Part<Vec<Series>> {
        let (sources, owned) = (self.sources.clone(), expr.to_owned());
        let fetch = async move {
            let server = sources.prometheus.as_ref().ok_or(HttpError::Transport("not configured".into()))?;
            Ok(server.range(&owned, window, step).await?.series)
        };
        self.once(&self.rules, expr.to_owned(), fetch).await
    }
}

pub(super) struct Snapshots {
    config: Arc<Config>,
    sources: Arc<Sources>,
    builders: Arc<Semaphore>,
    recent: Arc<Mutex<Vec<Arc<Snapshot>>>>,
}

impl Snapshots {
    pub fn new(config: Arc<Config>, sources: Arc<Sources>) -> Self {
        Self { config, sources, builders: Arc::new(Semaphore::new(2)), recent: Arc::default() }
    }

    /// With `fresh`, as for an operator's re-trigger, only a snapshot taken just now will do.
    pub fn around(&self, incident: &Incident, fresh: bool) -> Arc<Snapshot> {
        let window = incident.window();
        let usable =
            Window { start: (incident.fired_at - SLACK).max(window.end - KEPT_FOR), end: window.end + KEPT_FOR };
        let max_age = if fresh { Duration::from_millis(500) } else { KEPT_FOR };
        let mut recent = locked(&self.recent);
        if let Some(shared) =
            recent.iter().rfind(|snapshot| usable.contains(snapshot.window.end) && snapshot.taken.elapsed() < max_age)
        {
            return shared.clone();
        }
        let snapshot = Arc::new(Snapshot {
            config: self.config.clone(),
            sources: self.sources.clone(),
            builders: self.builders.clone(),
            window,
            taken: Instant::now(),
            metrics: Mutex::default(),
            logs: Mutex::default(),
            traces: Mutex::default(),
            rules: Mutex::default(),
        });
        if recent.len() == KEPT {
            recent.remove(0);
        }
        recent.push(snapshot.clone());
        let all = self.recent.clone();
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            locked(&all).retain(|snapshot| snapshot.taken.elapsed() < KEPT_FOR);
        });
        snapshot
    }
}
