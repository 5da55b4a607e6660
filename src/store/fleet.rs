//! The pods that are alive, and what they are doing.

use std::time::Duration;

use sqlx::FromRow;

use super::{Result, Store, columns::to_json};
use crate::domain::{Lane, Severity, Time, millis};

pub struct PodRecord<'a> {
    pub id: &'a str,
    /// Zero while it drains.
    pub slots: usize,
    pub min_severity: Severity,
    pub has_model: bool,
    pub channels: &'a [String],
    pub alive_for: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromRow)]
pub struct Fleet {
    pub pods: i64,
    pub slots: i64,
    pub running: i64,
    /// Slots that live pods could fill now.
    pub free: i64,
}

/// The incidents that wait for a run.
#[derive(FromRow)]
pub struct Backlog {
    pub depth: i64,
    /// How long the oldest live one has waited.
    pub age_seconds: i64,
}

impl Store {
    /// Returns the database's time.
    pub async fn record_pod(&self, pod: PodRecord<'_>) -> Result<Time> {
        let record = "
            INSERT INTO pods (id, slots, min_severity, alive_until, has_model, channels)
            VALUES ($1, $2, $3, @now + $4, $5, $6)
            ON CONFLICT (id) DO UPDATE SET slots = excluded.slots, alive_until = excluded.alive_until RETURNING @now";
        let record = self.sql(record).bind(pod.id.to_owned()).bind(pod.slots as i64).bind(pod.min_severity);
        let record = record.bind(millis(pod.alive_for)).bind(i64::from(pod.has_model));
        let (now,) = record.bind(to_json(&pod.channels)).one(&self.urgent).await?;
        Ok(now)
    }

    pub async fn fleet(&self) -> Result<Fleet> {
        let fleet = "
            WITH runs AS (SELECT worker_id FROM investigation_reports WHERE status = 'running' AND lease_until > @now)
            SELECT COUNT(*) AS pods, CAST(COALESCE(SUM(slots), 0) AS BIGINT) AS slots,
                   (SELECT COUNT(*) FROM runs) AS running,
                   CAST(COALESCE(SUM(slots - (SELECT COUNT(*) FROM runs WHERE worker_id = pods.id)), 0) AS BIGINT) AS free
            FROM pods WHERE alive_until > @now AND slots > 0";
        self.sql(fleet).one(&self.reader).await
    }

    pub async fn any_pod_has_model(&self) -> Result<bool> {
        let any = self.sql("SELECT id FROM pods WHERE alive_until > @now AND has_model = 1 LIMIT 1");
        Ok(any.value::<String>(&self.reader).await?.is_some())
    }

    /// The lowest floor among the live pods, whose settings may differ from a manager's.
    pub async fn fleet_floor(&self) -> Result<Option<Severity>> {
        let lowest = self.sql("SELECT min_severity FROM pods WHERE alive_until > @now ORDER BY min_severity LIMIT 1");
        lowest.value(&self.reader).await
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let backlog = "
            SELECT COUNT(*) AS depth,
                   COALESCE(@now - MIN(CASE WHEN lane = $1 THEN requested_at END), 0) / 1000 AS age_seconds
            FROM incidents WHERE state = 'pending'";
        self.sql(backlog).bind(Lane::Live).one(&self.reader).await
    }
}
