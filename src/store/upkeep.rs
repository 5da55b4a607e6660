//! What the passing of time does to stored rows. Each statement is bounded and safe to repeat.

use std::time::Duration;

use super::{Result, Store};
use crate::domain::millis;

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

    /// Deletes up to 1,000 incidents that ended over `retention` ago, with all that belongs to them,
    /// and as many changes. Returns how many rows went.
    pub async fn prune(&self, retention: Duration) -> Result<u64> {
        let mut deleted = 0;
        for statement in [
            "DELETE FROM incidents WHERE id IN (
                 SELECT id FROM incidents i
                 WHERE fired_at < @now - $1 AND resolved_at < @now - $1 AND requested_at < @now - $1 AND requested = settled
                   AND NOT EXISTS (SELECT 1 FROM incidents WHERE reused_from = i.id)
                 LIMIT 1000 @skip_locked)",
            "DELETE FROM changes WHERE id IN (SELECT id FROM changes WHERE at < @now - $1 LIMIT 1000)",
        ] {
            deleted += self.sql(statement).bind(millis(retention)).execute(&self.writer).await?;
        }
        Ok(deleted)
    }
}
