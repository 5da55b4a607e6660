//! Scenes as compressed parts: a question for each run, and readings that several runs share.

use sqlx::FromRow;

use super::{Result, Store};
use crate::{
    domain::{IncidentId, Job},
    scene::PackedReading,
};

#[derive(FromRow)]
struct Part {
    content: Vec<u8>,
}

pub struct PackedScene {
    pub question: Vec<u8>,
    pub readings: Vec<PackedReading>,
}

impl Store {
    pub async fn save_reading(&self, id: &str, PackedReading { content, history }: PackedReading) -> Result<()> {
        let save = self.sql(
            "INSERT INTO readings (id, stored_at, content, history) VALUES ($1, @now, $2, $3) ON CONFLICT DO NOTHING",
        );
        save.bind(id.to_owned()).bind(content).bind(history).execute(&self.writer).await.map(drop)
    }

    /// Replaces the scene of a run that was begun twice.
    pub async fn save_scene(&self, job: Job, question: Vec<u8>, readings: &[&str]) -> Result<()> {
        let mut tx = self.writer.begin().await?;
        self.job_sql("DELETE FROM scenes WHERE incident_id = $1 AND generation = $2", job).execute(&mut tx).await?;
        let scene = "INSERT INTO scenes (incident_id, generation, stored_at, question) VALUES ($1, $2, @now, $3)";
        self.job_sql(scene, job).bind(question).execute(&mut tx).await?;
        for (place, id) in (0_i64..).zip(readings) {
            let link =
                "INSERT INTO scene_readings (incident_id, generation, place, reading_id) VALUES ($1, $2, $3, $4)";
            self.job_sql(link, job).bind(place).bind((*id).to_owned()).execute(&mut tx).await?;
        }
        tx.commit().await
    }

    pub async fn scene(&self, job: Job) -> Result<Option<PackedScene>> {
        let question =
            self.job_sql("SELECT question AS content FROM scenes WHERE incident_id = $1 AND generation = $2", job);
        let Some(Part { content: question }) = question.optional(&self.reader).await? else { return Ok(None) };
        let readings = "
            SELECT content, history FROM scene_readings JOIN readings ON id = reading_id
            WHERE incident_id = $1 AND generation = $2 ORDER BY place";
        let readings: Vec<(Vec<u8>, Vec<u8>)> = self.job_sql(readings, job).all(&self.reader).await?;
        Ok(Some(PackedScene {
            question,
            readings: readings.into_iter().map(|(content, history)| PackedReading { content, history }).collect(),
        }))
    }

    /// The newest of an incident's runs that has a scene.
    pub async fn last_scene_of(&self, id: IncidentId) -> Result<Option<Job>> {
        let last = "SELECT incident_id, generation FROM scenes WHERE incident_id = $1 ORDER BY generation DESC LIMIT 1";
        self.sql(last).bind(id).optional(&self.reader).await
    }
}
