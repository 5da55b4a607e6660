//! Open incidents that should have a report, or a better one.

use sqlx::FromRow;

use super::{Result, Store, Tx, columns::to_json, requests::request_paced};
use crate::domain::{IncidentId, Lane, Severity, Time};

#[derive(Debug, Clone, Copy)]
pub struct Backfill {
    /// The oldest firing that counts.
    pub since: Time,
    pub limit: u32,
    pub floor: Severity,
    /// A pod with a model also takes what was computed or skipped while there was none.
    pub has_model: bool,
}

#[derive(FromRow)]
struct WithoutReport {
    id: IncidentId,
    /// How many there are, whatever the limit.
    total: i64,
}

/// `+ 0` keeps SQLite from walking the severity index, which holds nearly all of history.
const ELIGIBLE: &str = "resolved_at IS NULL AND fired_at >= $1 AND severity + 0 >= $2 AND requested = settled";

/// A provider that answers a probe and fails every run must not keep an incident running for ever.
const MOST_COMEBACKS: i64 = 5;

impl Store {
    /// Whether any firing incident waits for its provider. Those that no longer do are forgotten.
    pub async fn has_unserved(&self) -> Result<bool> {
        let any = self.sql("SELECT id FROM incidents WHERE unserved_at > 0 LIMIT 1");
        if any.value::<IncidentId>(&self.reader).await?.is_none() {
            return Ok(false);
        }
        let forget = "
            UPDATE incidents SET unserved_at = NULL WHERE id IN (
                SELECT id FROM incidents WHERE unserved_at > 0 AND (resolved_at IS NOT NULL OR comebacks >= $1) @skip_locked)";
        self.sql(forget).bind(MOST_COMEBACKS).execute(&self.writer).await?;
        let any = self.sql("SELECT id FROM incidents WHERE unserved_at > 0 LIMIT 1");
        Ok(any.value::<IncidentId>(&self.reader).await?.is_some())
    }

    /// Requests paced work for the firing incidents that a provider has failed. Returns how many.
    pub async fn request_unserved(&self) -> Result<u64> {
        let request = format!(
            "{}, comebacks = comebacks + 1 WHERE id IN (
                 SELECT id FROM incidents
                 WHERE unserved_at > 0 AND resolved_at IS NULL AND comebacks < $1 AND requested = settled @skip_locked)",
            request_paced(Lane::Paced)
        );
        self.sql(&request).bind(MOST_COMEBACKS).execute(&self.writer).await
    }

    /// Requests paced work for the incidents without a report. Returns how many it took and how many it left.
    pub async fn backfill(&self, backfill: Backfill) -> Result<(usize, i64)> {
        let mut tx = self.writer.begin().await?;
        self.lock_installation(&mut tx).await?;
        // Pods that boot together share one limit.
        let under_way = self.sql("SELECT COUNT(*) FROM incidents WHERE requested > settled AND lane = $1");
        let under_way: i64 = under_way.bind(Lane::Backfill).value(&mut tx).await?.unwrap_or(0);
        let limit = (i64::from(backfill.limit) - under_way).max(0);
        let found = self.newest_without_report(&mut tx, backfill, limit.max(1)).await?;
        let ids: Vec<_> = found.iter().take(limit as usize).map(|incident| [incident.id]).collect();
        let request = format!(
            "{} WHERE id IN (SELECT CAST(value ->> 0 AS BIGINT) FROM @rows) AND requested = settled",
            request_paced(Lane::Backfill)
        );
        self.sql(&request).bind(to_json(&ids)).execute(&mut tx).await?;
        tx.commit().await?;
        Ok((ids.len(), found.first().map_or(0, |first| first.total) - ids.len() as i64))
    }

    async fn newest_without_report(&self, tx: &mut Tx, backfill: Backfill, limit: i64) -> Result<Vec<WithoutReport>> {
        let list = format!(
            "SELECT id, COUNT(*) OVER () AS total FROM incidents
             WHERE {ELIGIBLE} AND CASE WHEN state = 'not_started' THEN 1 WHEN modelless_at IS NOT NULL THEN $3 END = 1
             ORDER BY fired_at DESC, id DESC LIMIT $4"
        );
        let list = self.sql(&list).bind(backfill.since).bind(backfill.floor);
        list.bind(i64::from(backfill.has_model)).bind(limit).all(tx).await
    }

    /// During a rollout, pods with no model go on settling incidents after the boot backfill.
    pub async fn backfill_settled_since(&self, backfill: Backfill, booted: Time) -> Result<u64> {
        let request = format!(
            "{} WHERE id IN (SELECT id FROM incidents WHERE modelless_at >= $3 AND {ELIGIBLE} LIMIT $4 @skip_locked)",
            request_paced(Lane::Backfill)
        );
        let request = self.sql(&request).bind(backfill.since).bind(backfill.floor).bind(booted);
        request.bind(i64::from(backfill.limit)).execute(&self.writer).await
    }
}
