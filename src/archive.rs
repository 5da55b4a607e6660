//! Keeps scenes in the database, and brings them back.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{
    domain::Job,
    gather::{Gathered, SharedReading, off_thread},
    scene::{self, Reading, Scene},
    store::{self, PackedScene, Store},
};

/// In bytes, compressed. The sources' budgets keep a reading far below it.
const LARGEST_READING: usize = 32 << 20;

fn packed(reading: &Reading) -> Vec<u8> {
    let whole = scene::pack(reading);
    if whole.len() <= LARGEST_READING {
        return whole;
    }
    let gap = Some(format!("it was larger than the {} MiB that are stored", LARGEST_READING >> 20));
    scene::pack(&Reading { source: reading.source.clone(), window: reading.window, gap, ..Reading::default() })
}

async fn keep_reading(store: &Store, shared: &SharedReading) -> store::Result<()> {
    let reading = shared.reading.clone();
    let save = || async { store.save_reading(&shared.id, off_thread(move || packed(&reading)).await).await };
    shared.stored.get_or_try_init(save).await.map(drop)
}

/// A report is worth more than its scene, so a failure here only costs the scene.
pub async fn keep(store: &Store, job: Job, gathered: &Gathered) {
    let save = async {
        futures::future::try_join_all(gathered.readings.iter().map(|shared| keep_reading(store, shared))).await?;
        let ids: Vec<_> = gathered.readings.iter().map(|shared| shared.id.as_str()).collect();
        store.save_scene(job, scene::pack(&gathered.question), &ids).await
    };
    if !gathered.readings.is_empty()
        && let Err(error) = save.await
    {
        tracing::warn!(incident_id = job.incident_id.0, "its scene was not stored: {error}");
    }
}

/// `None` for a run whose scene was never stored, or is past its retention.
pub async fn recall(store: &Store, job: Job) -> Result<Option<Scene>> {
    let Some(PackedScene { question, readings }) = store.scene(job).await? else { return Ok(None) };
    let readings = readings.iter().map(|packed| scene::unpack(&packed[..]).map(Arc::new)).collect::<Result<_, _>>();
    let scene = scene::unpack(&question[..]).and_then(|question| Ok(Scene { question, readings: readings? }));
    scene.map(Some).with_context(|| format!("can't read the scene of incident {}", job.incident_id))
}
