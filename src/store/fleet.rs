//! The pods that are alive, and what they are doing.

use std::time::Duration;

use sqlx::Row;

use super::{Columns, Result, Store};
use crate::domain::{Severity, Time, millis};

pub struct PodRecord<'a> {
    pub id: &'a str,
    /// Zero while it drains.
    pub slots: usize,
    pub min_severity: Severity,
    pub has_model: bool,
    pub alive_for: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fleet {
    pub pods: i64,
    pub slots: i64,
    pub running: i64,
    /// Slots that live pods could fill now.
    pub free: i64,
}

impl Store {
    /// Returns the database's time.
    pub async fn record_pod(&self, pod: PodRecord<'_>) -> Result<Time> {
        let record = "
            INSERT INTO pods (id, slots, min_severity, alive_until, has_model) VALUES ($1, $2, $3, @now + $4, $5)
            ON CONFLICT (id) DO UPDATE SET slots = excluded.slots, alive_until = excluded.alive_until RETURNING @now";
        let record = self.sql(record).bind(pod.id.to_owned()).bind(pod.slots as i64).bind(pod.min_severity as i64);
        let rows = record.bind(millis(pod.alive_for)).bind(i64::from(pod.has_model)).fetch_all(&self.urgent).await?;
        rows.first().ok_or(super::Error::RowNotFound)?.try_get(0).map(Time)
    }

    pub async fn fleet(&self) -> Result<Fleet> {
        let fleet = "
            WITH runs AS (SELECT worker_id FROM investigation_reports WHERE status = 'running' AND lease_until > @now)
            SELECT COUNT(*), CAST(COALESCE(SUM(slots), 0) AS BIGINT), (SELECT COUNT(*) FROM runs),
                   CAST(COALESCE(SUM(slots - (SELECT COUNT(*) FROM runs WHERE worker_id = pods.id)), 0) AS BIGINT)
            FROM pods WHERE alive_until > @now AND slots > 0";
        let row = self.sql(fleet).fetch_one(&self.reader).await?;
        Ok(Fleet { pods: row.try_get(0)?, slots: row.try_get(1)?, running: row.try_get(2)?, free: row.try_get(3)? })
    }

    pub async fn any_pod_has_model(&self) -> Result<bool> {
        let any = self.sql("SELECT id FROM pods WHERE alive_until > @now AND has_model = 1 LIMIT 1");
        Ok(any.fetch_optional(&self.reader).await?.is_some())
    }

    /// The lowest floor among the live pods, whose settings may differ from a manager's.
    pub async fn fleet_floor(&self) -> Result<Option<Severity>> {
        let lowest = self.sql("SELECT min_severity FROM pods WHERE alive_until > @now ORDER BY min_severity LIMIT 1");
        lowest.fetch_optional(&self.reader).await?.map(|row| row.variant("min_severity", &Severity::ALL)).transpose()
    }

    /// How many incidents wait for a run, and for how long the oldest live one has.
    pub async fn backlog(&self) -> Result<(i64, Duration)> {
        let backlog = "
            SELECT COUNT(*), COALESCE(@now - MIN(CASE WHEN lane = 0 THEN requested_at END), 0)
            FROM incidents WHERE state = 'pending'";
        let row = self.sql(backlog).fetch_one(&self.reader).await?;
        Ok((row.try_get(0)?, Time(row.try_get(1)?).since(Time(0))))
    }
}
