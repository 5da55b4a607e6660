//! Keeps scenes in the database, and brings them back.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{
    app::App,
    domain::Job,
    gather::{Gathered, SharedReading},
    scene::{self, Scene},
    store::{self, PackedScene, Store},
};

async fn keep_reading(store: &Store, shared: &SharedReading) -> store::Result<()> {
    let save = || async { store.save_reading(&shared.id, shared.pack().await).await };
    shared.stored.get_or_try_init(save).await.map(drop)
}

/// A report is worth more than its scene, so a failure here only costs the scene.
pub async fn keep(App { store, config, .. }: &App, job: Job, gathered: &Gathered) {
    let save = async {
        futures::future::try_join_all(gathered.readings.iter().map(|shared| keep_reading(store, shared))).await?;
        let ids: Vec<_> = gathered.readings.iter().map(|shared| shared.id.as_str()).collect();
        store.save_scene(job, scene::pack(&gathered.question), &ids).await
    };
    if !gathered.readings.is_empty()
        && !config.database.scene_retention.is_zero()
        && let Err(error) = save.await
    {
        tracing::warn!(incident_id = job.incident_id.0, "its scene was not stored: {error}");
    }
}

/// `None` for a run whose scene was never stored, or is past its retention.
pub async fn recall(store: &Store, job: Job) -> Result<Option<Scene>> {
    let Some(PackedScene { question, readings }) = store.scene(job).await? else { return Ok(None) };
    let readings = readings.iter().map(|packed| packed.unpack().map(Arc::new)).collect::<Result<_, _>>();
    let scene = scene::unpack(&question[..]).and_then(|question| Ok(Scene { question, readings: readings? }));
    scene.map(Some).with_context(|| format!("can't read the scene of incident {}", job.incident_id))
}
