//! Open incidents that should have a report, or a better one.

use sqlx::Row;

use super::{Result, Store, Tx, requests::request_paced, to_json};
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

/// `+ 0` keeps SQLite from walking the severity index, which holds nearly all of history.
const ELIGIBLE: &str = "resolved_at IS NULL AND fired_at >= $1 AND severity + 0 >= $2 AND requested = settled";

impl Store {
    /// Requests paced work for the incidents without a report. Returns how many it took and how many it left.
    pub async fn backfill(&self, backfill: Backfill) -> Result<(usize, i64)> {
        let mut tx = self.begin().await?;
        self.lock_installation(&mut tx).await?;
        // Pods that boot together share one limit.
        let under_way = self.sql("SELECT COUNT(*) FROM incidents WHERE requested > settled AND lane = $1");
        let under_way: i64 = under_way.bind(Lane::Backfill as i64).fetch_one(&mut *tx).await?.try_get(0)?;
        let limit = (i64::from(backfill.limit) - under_way).max(0);
        let (ids, found) = self.list_incidents_without_report(&mut tx, backfill, limit).await?;

        let request = format!(
            "{} WHERE id IN (SELECT CAST(value ->> 0 AS BIGINT) FROM @rows) AND requested = settled",
            request_paced(Lane::Backfill)
        );
        let rows: Vec<_> = ids.iter().map(|id| [id]).collect();
        self.sql(&request).bind(to_json(&rows)).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok((ids.len(), found - ids.len() as i64))
    }

    /// Newest first, with the number there would be without the limit.
    async fn list_incidents_without_report(
        &self,
        tx: &mut Tx,
        backfill: Backfill,
        limit: i64,
    ) -> Result<(Vec<IncidentId>, i64)> {
        let list = format!(
            "SELECT id, COUNT(*) OVER () FROM incidents
             WHERE {ELIGIBLE} AND CASE WHEN state = 'not_started' THEN 1 WHEN modelless_at IS NOT NULL THEN $3 END = 1
             ORDER BY fired_at DESC, id DESC LIMIT $4"
        );
        let list = self.sql(&list).bind(backfill.since.0).bind(backfill.floor as i64);
        let rows = list.bind(i64::from(backfill.has_model)).bind(limit.max(1)).fetch_all(&mut **tx).await?;
        let ids = rows.iter().take(limit as usize).map(|row| row.try_get(0).map(IncidentId)).collect::<Result<_>>()?;
        Ok((ids, rows.first().map_or(Ok(0), |row| row.try_get(1))?))
    }

    /// During a rollout, pods with no model go on settling incidents after the boot backfill.
    pub async fn backfill_settled_since(&self, backfill: Backfill, booted: Time) -> Result<u64> {
        let request = format!(
            "{} WHERE id IN (SELECT id FROM incidents WHERE modelless_at >= $3 AND {ELIGIBLE} LIMIT $4 @skip_locked)",
            request_paced(Lane::Backfill)
        );
        let request = self.sql(&request).bind(backfill.since.0).bind(backfill.floor as i64).bind(booted.0);
        let request = request.bind(i64::from(backfill.limit));
        Ok(request.execute(&self.writer).await?.rows_affected())
    }
}
