//! Asking for an investigation, and finding the ones that are owed.

use std::time::Duration;

use sqlx::FromRow;

use super::{Result, Store, columns::to_json};
use crate::domain::{IncidentId, Job, Lane, Retrigger, Severity, millis};

#[derive(Debug, PartialEq, Eq)]
pub enum Retriggered {
    Requested(Job),
    BelowFloor,
    NotFound,
}

/// Which incidents a bulk re-trigger takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bulk {
    Skipped,
    /// Skipped, and still firing.
    SkippedAndOpen,
    Failed,
    Computed,
}

/// An incident's work, read under its lock.
#[derive(FromRow)]
struct Standing {
    requested: i64,
    settled: i64,
    severity: Severity,
    lane: Lane,
    request_id: Option<String>,
}

/// Keeps each statement of a bulk re-trigger short.
const BULK_CHUNK: usize = 1000;

/// The start of every request for paced work.
pub(super) fn request_paced(lane: Lane) -> String {
    format!(
        "UPDATE incidents SET requested = requested + 1, requested_at = @now, lane = {}, state = 'pending',
                              recheck_at = NULL, modelless_at = NULL, unserved_at = NULL",
        lane as i64
    )
}

/// True for an incident that no pod is running.
const UNLEASED: &str = "NOT EXISTS (
    SELECT 1 FROM investigation_reports r WHERE r.incident_id = incidents.id AND r.status = 'running' AND r.lease_until > @now)";

impl Store {
    /// Raises the generation and supersedes any running report. Repeating a `request_id` changes nothing.
    pub async fn retrigger(
        &self,
        id: IncidentId,
        request: &Retrigger,
        request_id: Option<&str>,
        floor: Severity,
    ) -> Result<Retriggered> {
        let mut tx = self.writer.begin().await?;
        let lock = "SELECT requested, settled, severity, lane, request_id FROM incidents WHERE id = $1 @for_update";
        let Some(standing) = self.sql(lock).bind(id).optional::<Standing>(&mut tx).await? else {
            return Ok(Retriggered::NotFound);
        };
        if standing.severity < floor {
            return Ok(Retriggered::BelowFloor);
        }
        if request_id.is_some() && standing.request_id.as_deref() == request_id {
            return Ok(Retriggered::Requested(Job { incident_id: id, generation: standing.requested }));
        }
        let supersede =
            "UPDATE investigation_reports SET status = 'superseded' WHERE incident_id = $1 AND status = 'running'";
        self.sql(supersede).bind(id).execute(&mut tx).await?;
        let inherits_slot = standing.requested > standing.settled && standing.lane == Lane::Admitted;
        let job = Job { incident_id: id, generation: standing.requested + 1 };
        let raise = "
            UPDATE incidents
            SET requested = $2, requested_at = @now, lane = $3, locale = $4, hint = $5,
                request_id = COALESCE($6, request_id), state = 'pending', recheck_at = NULL, modelless_at = NULL,
                unserved_at = NULL, comebacks = 0
            WHERE id = $1";
        self.job_sql(raise, job)
            .bind(if inherits_slot { Lane::Admitted } else { Lane::Live })
            .bind(request.locale.clone())
            .bind(request.hint.clone())
            .bind(request_id.map(String::from))
            .execute(&mut tx)
            .await?;
        tx.commit().await?;
        Ok(Retriggered::Requested(job))
    }

    /// Requests paced work for up to `limit` incidents, the most severe first.
    pub async fn retrigger_in_bulk(
        &self,
        bulk: Bulk,
        request: &Retrigger,
        floor: Severity,
        limit: i64,
    ) -> Result<Vec<Job>> {
        let condition = match bulk {
            Bulk::Skipped => "state = 'skipped'",
            // Asked for all the time, so it must walk the open incidents and not every skipped one.
            Bulk::SkippedAndOpen => "state || '' = 'skipped' AND resolved_at IS NULL",
            Bulk::Failed => "state = 'failed'",
            Bulk::Computed => "state = 'ready' AND engine = 'computed'",
        };
        let select = format!(
            "SELECT id FROM incidents WHERE {condition} AND severity + 0 >= $1 ORDER BY severity + 0 DESC, id DESC LIMIT $2"
        );
        let ids: Vec<(IncidentId,)> = self.sql(&select).bind(floor).bind(limit).all(&self.reader).await?;
        let update = format!(
            "{}, locale = COALESCE($2, locale), hint = COALESCE($3, hint)
             WHERE id IN (SELECT CAST(value ->> 0 AS BIGINT) FROM @rows) AND {condition}
             RETURNING id AS incident_id, requested AS generation",
            request_paced(Lane::Paced)
        );
        let mut jobs = Vec::new();
        for chunk in ids.chunks(BULK_CHUNK) {
            let query = self.sql(&update).bind(to_json(&chunk));
            let query = query.bind(request.locale.clone()).bind(request.hint.clone());
            jobs.extend(query.all::<Job>(&self.writer).await?);
        }
        Ok(jobs)
    }

    /// Owed work in a lane that no pod runs and that has waited at least `age`, the most severe first.
    pub async fn owed(&self, lane: Lane, age: Duration, limit: usize) -> Result<Vec<Job>> {
        let owed = format!(
            "SELECT id AS incident_id, requested AS generation FROM incidents
             WHERE requested > settled AND lane = $1 AND requested_at + $2 <= @now AND {UNLEASED}
             ORDER BY severity DESC, id DESC LIMIT $3"
        );
        let query = self.sql(&owed).bind(lane).bind(millis(age)).bind(limit as i64);
        query.all(&self.reader).await
    }
}
