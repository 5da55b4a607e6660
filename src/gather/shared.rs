//! A reading, with the work on it that is done once for all the incidents that share it.

use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use crate::{
    correlate::Observations,
    domain::Time,
    knowledge::Knowledge,
    scene::{PackedReading, Question, Reading},
};

/// What a log line or a span, an object and a set of labels weigh in memory, in samples.
const LINE: usize = 16;
const OBJECT: usize = 100;
const LABELS: usize = 40;

/// Runs heavy work where it can't starve the heartbeats.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error))),
    }
}

pub struct SharedReading {
    /// Names it in the database.
    pub id: String,
    pub reading: Arc<Reading>,
    pub stored: OnceCell<()>,
    /// Made ahead, and held until it is stored.
    packed: Mutex<Option<PackedReading>>,
    /// For the last end that was asked for.
    observed: Mutex<Option<(Time, Arc<Observations>)>>,
}

impl SharedReading {
    pub(super) fn new(reading: Reading) -> Self {
        let id = hex::encode(rand::random::<[u8; 16]>());
        Self {
            id,
            reading: Arc::new(reading),
            stored: OnceCell::new(),
            packed: Mutex::default(),
            observed: Mutex::default(),
        }
    }

    /// With what has been made of it up to `end`.
    pub(super) fn observed(
        reading: Reading,
        end: Time,
        observations: Observations,
        packed: Option<PackedReading>,
    ) -> Self {
        Self {
            packed: Mutex::new(packed),
            observed: Mutex::new(Some((end, Arc::new(observations)))),
            ..Self::new(reading)
        }
    }

    pub async fn pack(&self) -> PackedReading {
        let (ready, reading) = (self.packed.lock().await.take(), self.reading.clone());
        match ready {
            Some(packed) => packed,
            None => off_thread(move || PackedReading::of(&reading)).await,
        }
    }

    pub(super) fn weight(&self) -> u64 {
        let Reading { metrics, logs, traces, kubernetes, .. } = &*self.reading;
        let samples: usize = metrics.series.iter().map(|series| series.samples.len() + LABELS).sum();
        let lines =
            logs.streams.iter().map(|stream| stream.lines.len()).chain(traces.iter().map(|trace| trace.spans.len()));
        let objects = kubernetes
            .iter()
            .map(|cluster| cluster.workloads.len() + cluster.events.len() + cluster.pods.iter().flatten().count());
        (samples + OBJECT * objects.sum::<usize>() + LINE * (1 + lines.sum::<usize>())) as u64
    }

    pub(super) async fn observations(&self, question: &Question, knowledge: &Arc<Knowledge>) -> Arc<Observations> {
        let (mut observed, end) = (self.observed.lock().await, question.window.end);
        if let Some((_, known)) = observed.as_ref().filter(|(known_end, _)| *known_end == end) {
            return known.clone();
        }
        observed.take();
        let (reading, names, knowledge) = (self.reading.clone(), question.names.clone(), knowledge.clone());
        let made = Arc::new(off_thread(move || Observations::of(&reading, end, &names, &knowledge)).await);
        observed.insert((end, made)).1.clone()
    }
}
