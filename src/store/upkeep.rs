//! What the passing of time does to stored rows. Each statement is bounded and safe to repeat.

use std::time::Duration;

use super::{Result, Store};
use crate::{config, domain::millis};

const BATCH: u64 = 500;
/// A reading is stored before the scenes that share it.
const UNCLAIMED: Duration = Duration::from_secs(10 * 60);

impl Store {
    /// Closes silent incidents, investigates flapping ones that stayed on, and forgets dead pods.
    pub async fn age(&self) -> Result<()> {
        for statement in [
            "UPDATE incidents SET resolved_at = expires_at, expired = 1 WHERE id IN (
                 SELECT id FROM incidents WHERE resolved_at IS NULL AND expires_at <= @now ORDER BY expires_at LIMIT 1000 @skip_locked)",
            "UPDATE incidents
             SET recheck_at = NULL, requested_at = @now,
                 requested = CASE WHEN resolved_at IS NULL THEN requested + 1 ELSE requested END,
                 state = CASE WHEN resolved_at IS NULL THEN 'pending' ELSE state END
             WHERE id IN (SELECT id FROM incidents WHERE recheck_at <= @now ORDER BY recheck_at LIMIT 1000 @skip_locked)",
            "DELETE FROM pods WHERE alive_until + 60000 < @now",
        ] {
            self.sql(statement).execute(&self.writer).await?;
        }
        Ok(())
    }

    /// Deletes what is older than the settings keep. Returns how many rows went.
    pub async fn prune(&self, settings: &config::Database) -> Result<u64> {
        let scenes = self.prune_scenes(settings.scene_retention).await?;
        let Some(retention) = settings.retention else { return Ok(scenes) };
        let incidents = "
            DELETE FROM incidents WHERE id IN (
                SELECT id FROM incidents i
                WHERE fired_at < @now - $1 AND resolved_at < @now - $1 AND requested_at < @now - $1 AND requested = settled
                  AND NOT EXISTS (SELECT 1 FROM incidents WHERE reused_from = i.id)
                LIMIT $2 @skip_locked)";
        let changes = "DELETE FROM changes WHERE id IN (SELECT id FROM changes WHERE at < @now - $1 LIMIT $2)";
        Ok(scenes + self.delete_all(incidents, retention).await? + self.delete_all(changes, retention).await?)
    }

    /// A judged scene stays for as long as its incident does.
    async fn prune_scenes(&self, retention: Duration) -> Result<u64> {
        let scenes = "
            DELETE FROM scenes WHERE (incident_id, generation) IN (
                SELECT incident_id, generation FROM scenes s WHERE stored_at < @now - $1
                  AND NOT EXISTS (SELECT 1 FROM verdicts v WHERE written_for = s.incident_id AND v.generation = s.generation)
                LIMIT $2)";
        let readings = "
            DELETE FROM readings WHERE id IN (
                SELECT id FROM readings WHERE stored_at < @now - $1
                  AND NOT EXISTS (SELECT 1 FROM scene_readings WHERE reading_id = id) LIMIT $2)";
        Ok(self.delete_all(scenes, retention).await? + self.delete_all(readings, UNCLAIMED).await?)
    }

    /// Repeats a statement that deletes up to `$2` rows older than `$1`.
    async fn delete_all(&self, statement: &str, age: Duration) -> Result<u64> {
        let mut total = 0;
        loop {
            let deleted = self.sql(statement).bind(millis(age)).bind(BATCH as i64).execute(&self.writer).await?;
            total += deleted;
            if deleted < BATCH {
                return Ok(total);
            }
        }
    }
}
