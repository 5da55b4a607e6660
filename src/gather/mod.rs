//! Reads the sources around an alert into a scene.
//!
//! Incidents close in time share one *moment*, and each source is read once for it, so that a storm costs the sources
//! about what a single alert does. A reading that a passing failure has cut short is used as far as it goes, and never
//! kept for the next alert.

mod cluster;
mod history;
mod logs;
mod metrics;
mod moments;
mod screen;
mod selectors;
mod shared;
mod symptom;
mod traces;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use moka::future::Cache;
use moments::{KEPT_FOR, Moment, Moments};
pub use shared::{SharedReading, off_thread};
use tokio::{sync::Semaphore, time::Instant};

use crate::{
    config::Config,
    correlate::{self, Observations},
    domain::{Alert, Change, Correlation, Redactor, Series, Target, Time, Window},
    knowledge::Knowledge,
    net::HttpError,
    scene::{Question, Reading, Scene},
    sources::{Client, Source, Sources},
};

/// Bounds the memory of the metrics that are being read.
const READ_AT_ONCE: usize = 2;
/// In samples and lines: what is kept for later alerts. No reading counts for more than 40% of it.
const KEPT: u64 = 1_200_000;
const KEPT_RULES: u64 = 200;
const LONGEST_READING: Duration = Duration::from_secs(60);

/// How much a reading may cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Reads the sources anew.
    Fresh,
    /// Shares what was read for other incidents of the moment.
    Usual,
    /// For a skipped incident: only the parts that a whole storm can share.
    SharedOnly,
}

/// Hears of each source as it has been read, and how long that took.
pub type Progress<'a> = &'a (dyn Fn(&Reading, Duration) + Sync);

#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub alert: &'a Alert,
    pub fired_at: Time,
    pub effort: Effort,
    pub progress: Progress<'a>,
}

impl<'a> Errand<'a> {
    pub fn quiet(alert: &'a Alert, fired_at: Time, effort: Effort) -> Self {
        Self { alert, fired_at, effort, progress: &|_, _| {} }
    }
}

/// What one source is asked.
struct Ask<'a> {
    window: Window,
    /// What the first alert of the moment is about.
    subject: &'a Target,
    config: &'a Arc<Config>,
    knowledge: &'a Arc<Knowledge>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    moment: Moment,
    source: String,
    /// The service whose traces are read, the name of the host, a namespace, or a rule's expression.
    focus: Option<String>,
}

pub struct Gatherer {
    config: Arc<Config>,
    pub sources: Sources,
    pub knowledge: Arc<Knowledge>,
    redactor: Arc<Redactor>,
    moments: Moments,
    readings: Cache<Key, Arc<SharedReading>>,
    rules: Cache<Key, Arc<Vec<Series>>>,
    turns: Semaphore,
}

/// A scene whose readings may be shared.
#[derive(Clone)]
pub struct Gathered {
    pub question: Question,
    pub readings: Vec<Arc<SharedReading>>,
    knowledge: Arc<Knowledge>,
}

impl Gathered {
    pub fn with_changes(mut self, changes: Vec<Change>) -> Self {
        self.question.changes = changes;
        self
    }

    pub fn scene(&self) -> Scene {
        Scene { question: self.question.clone(), readings: self.readings.iter().map(|it| it.reading.clone()).collect() }
    }

    pub async fn observations(&self) -> Vec<Arc<Observations>> {
        join_all(self.readings.iter().map(|shared| shared.observations(&self.question, &self.knowledge))).await
    }

    /// What [`correlate::diagnose`] makes of the scene, with each reading boiled down once for all that share it.
    pub async fn diagnose(&self) -> Correlation {
        let (observed, question, knowledge) =
            (self.observations().await, self.question.clone(), self.knowledge.clone());
        let has_data = !observed.is_empty() || !question.changes.is_empty();
        let diagnose = move || correlate::conclude(&question, &observed, &knowledge);
        if has_data { off_thread(diagnose).await } else { diagnose() }
    }
}

impl Gatherer {
    pub fn new(config: Arc<Config>, redactor: Arc<Redactor>) -> anyhow::Result<Self> {
        let weigher = |_: &Key, shared: &Arc<SharedReading>| shared.weight().min(KEPT * 2 / 5) as u32;
        let readings = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru()).weigher(weigher);
        Ok(Self {
            sources: Sources::new(&config, &redactor)?,
            knowledge: Arc::new(Knowledge::load(&config.knowledge)?),
            moments: Moments::default(),
            readings: readings.max_capacity(KEPT).time_to_live(KEPT_FOR).build(),
            rules: Cache::builder().max_capacity(KEPT_RULES).time_to_live(KEPT_FOR).build(),
            turns: Semaphore::new(READ_AT_ONCE),
            config,
            redactor,
        })
    }

    /// Frees what is out of date, which the caches otherwise do only when they are used.
    pub async fn tidy_forever(&self) {
        loop {
            tokio::time::sleep(KEPT_FOR / 4).await;
            tokio::join!(self.readings.run_pending_tasks(), self.rules.run_pending_tasks());
        }
    }

    /// The scene still lacks its changes, which no source knows.
    pub async fn gather(&self, errand: Errand<'_>) -> Gathered {
        let deadline = Instant::now() + (self.config.investigator.timeout / 3).min(LONGEST_READING);
        let (moment, symptom) = self.find_symptom(errand, deadline).await;
        let is_affordable =
            |source: &&Source| errand.effort != Effort::SharedOnly || !matches!(source.client, Client::Traces(_));
        let sources = self.sources.0.iter().filter(|source| source.bears_on(errand.alert)).filter(is_affordable);
        let readings = join_all(sources.map(|source| self.share(source, moment, errand, deadline))).await;
        let question = Question {
            alert: errand.alert.clone(),
            fired_at: errand.fired_at,
            window: moment.window_for(errand.fired_at),
            symptom,
            changes: Vec::new(),
            edges: self.config.topology.edges.clone(),
            names: self.config.labels.clone(),
        };
        Gathered { question, readings, knowledge: self.knowledge.clone() }
    }

    /// Those who ask while it is being read get the same reading, even one that is not kept.
    async fn share(
        &self,
        source: &Source,
        moment: Moment,
        errand: Errand<'_>,
        deadline: Instant,
    ) -> Arc<SharedReading> {
        let focus = match source.client {
            Client::Traces(_) => errand.alert.service.clone(),
            Client::Host(_) => errand.alert.device_id.clone(),
            Client::Kubernetes(_) => self.config.labels.scope_of(&errand.alert.labels).namespace,
            Client::Metrics(_) | Client::Logs(_) => None,
        };
        let (started, subject) = (Instant::now(), self.config.labels.subject_of(errand.alert));
        let ask = Ask { window: moment.window, subject: &subject, config: &self.config, knowledge: &self.knowledge };
        let key = Key { moment, source: source.name.clone(), focus };
        let shared = self.readings.try_get_with(key, self.read(source, &ask, deadline)).await;
        let shared = shared.unwrap_or_else(Arc::unwrap_or_clone);
        self.readings.run_pending_tasks().await;
        (errand.progress)(&shared.reading, started.elapsed());
        shared
    }

    /// An error holds what could be read, and says that asking again may give more.
    async fn read(
        &self,
        source: &Source,
        ask: &Ask<'_>,
        deadline: Instant,
    ) -> Result<Arc<SharedReading>, Arc<SharedReading>> {
        let cluster = self.config.labels.scope_of(&source.labels).cluster;
        let mut reading = Reading { source: source.name.clone(), cluster, window: ask.window, ..Reading::default() };
        let observed = tokio::time::timeout_at(deadline, self.observe(source, ask, &mut reading)).await;
        let failure = observed.unwrap_or(Err(HttpError::TimedOut)).err();
        metrics::tidy(&mut reading.metrics);
        reading.gap = match &failure {
            Some(error) => Some(self.redactor.clean(&error.to_string()).into_owned()),
            None => reading.gap.take(),
        };
        let may_pass = failure.is_some_and(|error| reading.is_empty() || error.retry().is_some());
        let shared = match &source.client {
            Client::Metrics(server) => history::add(server, ask, reading, deadline).await,
            _ => SharedReading::new(reading),
        };
        if may_pass || shared.reading.is_empty() && shared.reading.gap.is_some() {
            Err(shared.into())
        } else {
            Ok(shared.into())
        }
    }

    /// Fills the reading as it goes, so that a failure or the deadline costs only the rest.
    async fn observe(&self, source: &Source, ask: &Ask<'_>, reading: &mut Reading) -> Result<(), HttpError> {
        let (what, has_any) = match &source.client {
            Client::Metrics(server) => {
                let _turn = self.turns.acquire().await;
                ("series", metrics::read(server, ask, reading).await?)
            }
            Client::Logs(store) => ("log line", logs::read(&**store, ask.window, &mut reading.logs).await?),
            Client::Traces(store) => ("trace", traces::read(&**store, ask, reading).await?),
            Client::Kubernetes(api) => return cluster::read(api, ask, reading).await,
            Client::Host(host) => {
                reading.metrics.step_seconds = 1;
                reading.metrics.series = host.series(ask.subject.device_id.as_deref().unwrap_or_default(), ask.window);
                ("sample", !reading.is_empty())
            }
        };
        if !has_any {
            let [start, end] = [ask.window.start, ask.window.end].map(|time| time.format("%F %H:%MZ"));
            reading.gap = Some(format!(
                "it holds no {what} from {start} to {end}; that time may be outside its retention, or the tenant wrong"
            ));
        }
        Ok(())
    }
}
