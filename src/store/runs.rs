//! The transitions of one generation: below the floor, skipped, claimed, renewed, released, finished.

use std::time::Duration;

use serde::Serialize;
use sqlx::FromRow;

use super::{Result, Statement, Store, Tx, columns::to_json};
use crate::domain::{
    Correlation, Engine, Findings, Job, Lane, Locale, Reason, ReportStatus, Severity, Time, millis, text,
};

const MAX_CRASHES: i64 = 3;
/// In characters: how much of a root cause its incident repeats.
pub(super) const HEADLINE: usize = 500;

/// Holds while the lease in `$1`, `$2` and `$3` is the current one.
pub(super) const STILL_OWNER: &str = "incident_id = $1 AND generation = $2 AND fence = $3 AND status = 'running'";

/// The right to write one generation's trail and report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, FromRow)]
pub struct Lease {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub job: Job,
    pub fence: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Written {
    Yes,
    /// Another pod or a newer generation has taken over.
    Stale,
}

impl Written {
    pub(super) fn of(rows: u64) -> Self {
        if rows > 0 { Self::Yes } else { Self::Stale }
    }
}

/// Why a lease is given back before its run has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    HandedOver,
    Crashed,
}

impl Release {
    /// What `lease_until` holds in place of a time. Both lie in the past, so that any pod may resume the run.
    const fn mark(self) -> i64 {
        match self {
            Self::HandedOver => 0,
            Self::Crashed => 1,
        }
    }
}

#[derive(FromRow)]
struct Taken {
    fence: i64,
    crashes: i64,
}

#[derive(FromRow)]
struct Settled {
    now: Time,
    requested_at: Time,
}

/// The pod that asks for a generation.
#[derive(Debug, Clone)]
pub struct Claimant {
    pub worker_id: String,
    pub lease: Duration,
    pub fleet_cap: Option<usize>,
    pub has_model: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    Won(Lease),
    /// It has taken down its pod too often. The lease serves to record the failure.
    Poisoned(Lease),
    /// In flight, settled or stale.
    Coalesced,
    FleetFull,
}

/// How a run ended.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Absent when it failed.
    pub findings: Option<Findings>,
    pub reason: Option<Reason>,
    /// The channels to notify, and whether the work was paced.
    pub channels: Vec<String>,
    pub paced: bool,
    /// The provider failed it, and may come back.
    pub is_unserved: bool,
    /// The earlier generation that stays the incident's report, being the better one.
    pub kept_from: Option<i64>,
}

impl Outcome {
    fn status(&self) -> ReportStatus {
        if self.findings.is_some() { ReportStatus::Ready } else { ReportStatus::Failed }
    }
}

impl Store {
    pub(super) fn lease_sql(&self, text: &str, lease: Lease) -> Statement {
        self.job_sql(text, lease.job).bind(lease.fence)
    }

    /// Locks the incident, and returns its lane if this generation is the one that it is owed.
    async fn lock_if_owed(&self, tx: &mut Tx, job: Job) -> Result<Option<Lane>> {
        let lock = "SELECT lane FROM incidents WHERE id = $1 AND requested = $2 AND settled < $2 @for_update";
        self.job_sql(lock, job).value(tx).await
    }

    /// Settles a generation with no report row. Work that has started is past this gate.
    pub async fn settle_if_below_floor(&self, job: Job, floor: Severity) -> Result<()> {
        let settle = "
            UPDATE incidents SET settled = $2, state = 'not_started'
            WHERE id = $1 AND requested = $2 AND settled < $2 AND severity < $3 AND state = 'pending'";
        self.job_sql(settle, job).bind(floor).execute(&self.writer).await.map(drop)
    }

    pub async fn claim(&self, job: Job, locale: &Locale, claimant: &Claimant) -> Result<Claim> {
        let mut tx = self.writer.begin().await?;
        if claimant.fleet_cap.is_some() {
            self.lock_installation(&mut tx).await?;
        }
        let Some(lane) = self.lock_if_owed(&mut tx, job).await? else { return Ok(Claim::Coalesced) };
        let take = "
            INSERT INTO investigation_reports AS r (incident_id, generation, status, locale, worker_id, lease_until, created_at)
            VALUES ($1, $2, 'running', $3, $4, @now + $5, @now)
            ON CONFLICT (incident_id, generation) DO UPDATE
            SET fence = r.fence + 1, worker_id = excluded.worker_id, lease_until = excluded.lease_until,
                crashes = r.crashes + CASE WHEN r.lease_until = $6 THEN 0 ELSE 1 END
            WHERE r.status = 'running' AND r.lease_until <= @now
            RETURNING fence, crashes";
        let take = self
            .job_sql(take, job)
            .bind(locale.clone())
            .bind(claimant.worker_id.clone())
            .bind(millis(claimant.lease))
            .bind(Release::HandedOver.mark());
        let Some(Taken { fence, crashes }) = take.optional(&mut tx).await? else { return Ok(Claim::Coalesced) };
        if let Some(cap) = claimant.fleet_cap {
            let running = "SELECT COUNT(*) FROM investigation_reports WHERE status = 'running' AND lease_until > @now";
            let running: i64 = self.sql(running).value(&mut tx).await?.unwrap_or(0);
            if running as usize + lane.reserve(cap) > cap {
                return Ok(Claim::FleetFull);
            }
        }
        let admit = self.sql("UPDATE incidents SET state = 'running', lane = $2 WHERE id = $1");
        admit.bind(job.incident_id).bind(Lane::Admitted).execute(&mut tx).await?;
        tx.commit().await?;
        let lease = Lease { job, fence };
        Ok(if crashes >= MAX_CRASHES { Claim::Poisoned(lease) } else { Claim::Won(lease) })
    }

    /// Writes the `skipped` row, unless some pod has taken the job meanwhile.
    pub async fn skip_if_unclaimed(
        &self,
        job: Job,
        running: i64,
        locale: &Locale,
        claimant: &Claimant,
    ) -> Result<bool> {
        let mut tx = self.writer.begin().await?;
        let settle = "
            UPDATE incidents SET settled = $2, state = 'skipped', modelless_at = CASE WHEN $3 = 0 THEN @now END
            WHERE id = $1 AND requested = $2 AND settled < $2 AND lane = $4";
        let settle = self.job_sql(settle, job).bind(i64::from(claimant.has_model)).bind(Lane::Live);
        if settle.execute(&mut tx).await? == 0 {
            return Ok(false);
        }
        let record = "
            INSERT INTO investigation_reports (incident_id, generation, status, reason, locale, worker_id, created_at)
            VALUES ($1, $2, 'skipped', $3, $4, $5, @now)";
        let record = self.job_sql(record, job).bind(to_json(&Reason::Cap(running))).bind(locale.clone());
        record.bind(claimant.worker_id.clone()).execute(&mut tx).await?;
        tx.commit().await?;
        Ok(true)
    }

    /// Extends the leases that are still current, and returns those.
    pub async fn renew(&self, leases: &[Lease], by: Duration) -> Result<Vec<Lease>> {
        let renew = "
            UPDATE investigation_reports SET lease_until = @now + $2 FROM @rows AS r
            WHERE incident_id = CAST(r.value ->> 'incident_id' AS BIGINT)
              AND generation = CAST(r.value ->> 'generation' AS BIGINT)
              AND fence = CAST(r.value ->> 'fence' AS BIGINT) AND status = 'running' AND lease_until > $3
            RETURNING incident_id, generation, fence";
        self.sql(renew).bind(to_json(&leases)).bind(millis(by)).bind(Release::Crashed.mark()).all(&self.urgent).await
    }

    /// Ends a lease now, so that any pod may resume the run. Only a crash counts against it.
    pub async fn release_if_still_owner(&self, lease: Lease, release: Release) -> Result<()> {
        let end = format!("UPDATE investigation_reports SET lease_until = $4 WHERE {STILL_OWNER}");
        self.lease_sql(&end, lease).bind(release.mark()).execute(&self.writer).await.map(drop)
    }

    /// Commits the report, the settled generation and the notifications together.
    /// Returns how long the report took since it was requested.
    pub async fn finish_if_still_owner(&self, lease: Lease, outcome: &Outcome) -> Result<Option<Duration>> {
        let findings = outcome.findings.as_ref();
        let mut tx = self.writer.begin().await?;
        let Some(Settled { now, requested_at }) = self.settle(&mut tx, lease.job, outcome).await? else {
            return Ok(None);
        };
        let finish = format!(
            "UPDATE investigation_reports SET status = $4, reason = $5, findings = $6, ready_at = $7, kept_from = $8
             WHERE {STILL_OWNER}"
        );
        let finish = self.lease_sql(&finish, lease).bind(outcome.status()).bind(outcome.reason.as_ref().map(to_json));
        let finish = finish.bind(findings.map(to_json)).bind(findings.map(|_| now)).bind(outcome.kept_from);
        if finish.execute(&mut tx).await? == 0 {
            return Ok(None);
        }
        self.post(&mut tx, lease.job, &outcome.channels, outcome.paced).await?;
        tx.commit().await?;
        Ok(Some(now.since(requested_at)))
    }

    /// Copies a new report's headline to its incident, unless a newer generation has been requested.
    async fn settle(&self, tx: &mut Tx, job: Job, outcome: &Outcome) -> Result<Option<Settled>> {
        let shown = outcome.findings.as_ref().filter(|_| outcome.kept_from.is_none());
        let settle = "
            UPDATE incidents
            SET settled = $2, state = $3, engine = COALESCE($4, engine), root_cause = COALESCE($5, root_cause),
                ready_at = CASE WHEN $5 IS NULL THEN ready_at ELSE @now END,
                reused_from = CASE WHEN $5 IS NULL THEN reused_from END,
                modelless_at = CASE WHEN $6 = 1 THEN @now END, unserved_at = CASE WHEN $7 = 1 THEN @now END
            WHERE id = $1 AND requested = $2 RETURNING @now AS now, requested_at";
        self.job_sql(settle, job)
            .bind(outcome.status())
            .bind(shown.map(|findings| if findings.engine == Some(Engine::Model) { "model" } else { "computed" }))
            .bind(shown.map(|findings| text::line(&findings.root_cause, HEADLINE)))
            .bind(i64::from(outcome.reason == Some(Reason::NoProvider)))
            .bind(i64::from(outcome.is_unserved))
            .optional(tx)
            .await
    }

    /// Adds suspects to a `skipped` row, which nobody owns.
    pub async fn add_suspects_to_skipped(&self, job: Job, correlation: &Correlation) -> Result<()> {
        let mut tx = self.writer.begin().await?;
        self.note_top_suspect(&mut tx, job, correlation).await?;
        let add = "UPDATE investigation_reports SET correlation = $3 WHERE incident_id = $1 AND generation = $2 AND status = 'skipped'";
        self.job_sql(add, job).bind(to_json(correlation)).execute(&mut tx).await?;
        tx.commit().await
    }

    pub(super) async fn note_top_suspect(&self, tx: &mut Tx, job: Job, correlation: &Correlation) -> Result<()> {
        if let Some(suspect) = correlation.patient_zero() {
            let note = self.job_sql("UPDATE incidents SET top_suspect = $3 WHERE id = $1 AND requested = $2", job);
            note.bind(text::line(&suspect.target.name(), 200)).execute(tx).await?;
        }
        Ok(())
    }
}
