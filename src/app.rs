//! What every role and command shares, and the one action that they all offer: a re-trigger.

use std::sync::Arc;

use crate::{
    config::Config,
    domain::{IncidentId, Redactor, Retrigger, Severity, text},
    metrics::Metrics,
    queue::{Event, ForeignQueue, Queue},
    store::{self, Retriggered, Store},
};

/// In characters, for a hint or a real cause.
pub const NOTE_LIMIT: usize = 2000;

#[derive(Clone)]
pub struct App {
    pub config: Arc<Config>,
    pub store: Store,
    pub queue: Queue,
    pub redactor: Arc<Redactor>,
    pub metrics: Arc<Metrics>,
}

impl App {
    /// Needs the database. Redis may come up later.
    pub async fn open(config: Config) -> anyhow::Result<Self> {
        let store = Store::open(&config.database).await?;
        let metrics = Arc::new(Metrics::default());
        let queue_file = store::sqlite_file(&config.database).unwrap_or("inquest".into()).with_extension("queue.db");
        let queue = Queue::open(&config.queue, &queue_file, &store.installation.id, metrics.rejected.clone()).await?;
        match queue.check().await {
            Err(error) if error.is::<ForeignQueue>() => return Err(error),
            Err(error) => {
                tracing::warn!("Redis can't be reached; work is taken from the database until it can: {error}")
            }
            Ok(()) => {}
        }
        let redactor = Arc::new(config.redactor(&store.installation.redaction_salt));
        Ok(Self { config: Arc::new(config), store, queue, redactor, metrics })
    }

    /// The floor that the gates will apply: the live pods', or else our own setting.
    pub async fn floor(&self) -> store::Result<Severity> {
        Ok(self.store.fleet_floor().await?.unwrap_or(self.config.investigator.min_severity))
    }

    /// An operator's words, fit to store.
    pub fn note(&self, text: Option<String>) -> Option<String> {
        text.map(|text| text::line(&self.redactor.clean(&text), NOTE_LIMIT)).filter(|text| !text.is_empty())
    }

    /// Stops any run of the incident, and asks for a new one.
    pub async fn retrigger(
        &self,
        id: IncidentId,
        request: Retrigger,
        request_id: Option<&str>,
    ) -> store::Result<Retriggered> {
        let request = Retrigger { hint: self.note(request.hint), ..request };
        let outcome = self.store.retrigger(id, &request, request_id, self.floor().await?).await?;
        if let Retriggered::Requested(job) = outcome {
            tracing::info!(incident_id = id.0, generation = job.generation, "re-triggered");
            let deliver = async {
                self.queue.announce(Event::Superseded(job)).await;
                self.queue.push(&[job]).await;
            };
            let _ = tokio::time::timeout(std::time::Duration::from_secs(2), deliver).await;
        }
        Ok(outcome)
    }
}
