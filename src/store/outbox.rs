//! Notifications that are committed but not yet delivered.

use std::time::Duration;

use sqlx::FromRow;

use super::{Result, Store, columns::to_json};
use crate::domain::{Job, Lane, millis};

/// How long paced reports wait for the rest of their batch, at most.
const PACED_HOLD: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, FromRow)]
pub struct Delivery {
    #[sqlx(flatten)]
    pub job: Job,
    /// Including this one.
    pub attempts: i64,
}

/// What is due on channel `$1`. With `$2` set, paced reports wait until their batch has ended.
fn due() -> String {
    format!(
        "FROM outbox WHERE channel = $1 AND due_at <= @now AND (paced = 0 OR $2 = 0 OR created_at + {} < @now
           OR NOT EXISTS (SELECT 1 FROM incidents WHERE requested > settled AND lane >= {}))",
        millis(PACED_HOLD),
        Lane::Admitted as i64
    )
}

impl Store {
    pub async fn has_due_deliveries(&self, channel: &str, hold_paced: bool) -> Result<bool> {
        let any = self
            .sql(&format!("SELECT attempts {} LIMIT 1", due()))
            .bind(channel.to_owned())
            .bind(i64::from(hold_paced));
        Ok(any.value::<i64>(&self.reader).await?.is_some())
    }

    /// Takes due deliveries out of other pods' sight for `lease`.
    pub async fn take_deliveries(
        &self,
        channel: &str,
        hold_paced: bool,
        limit: i64,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        let take = format!(
            "UPDATE outbox SET due_at = @now + $4, attempts = attempts + 1
             WHERE channel = $1 AND (incident_id, generation) IN (SELECT incident_id, generation {} ORDER BY due_at LIMIT $3 @skip_locked)
             RETURNING incident_id, generation, attempts",
            due()
        );
        let take = self.sql(&take).bind(channel.to_owned()).bind(i64::from(hold_paced)).bind(limit).bind(millis(lease));
        take.all(&self.writer).await
    }

    /// Removes deliveries, or with `retry_in` puts them back.
    pub async fn settle_deliveries(
        &self,
        channel: &str,
        deliveries: &[Delivery],
        retry_in: Option<Duration>,
    ) -> Result<()> {
        let these = "WHERE channel = $2 AND (incident_id, generation) IN (
            SELECT CAST(value ->> 'incident_id' AS BIGINT), CAST(value ->> 'generation' AS BIGINT) FROM @rows)";
        let action = match retry_in {
            Some(wait) => format!("UPDATE outbox SET due_at = @now + {}", millis(wait)),
            None => "DELETE FROM outbox".into(),
        };
        let rows: Vec<_> = deliveries.iter().map(|delivery| delivery.job).collect();
        let settle = self.sql(&format!("{action} {these}")).persistent(retry_in.is_none());
        settle.bind(to_json(&rows)).bind(channel.to_owned()).execute(&self.writer).await.map(drop)
    }

    /// Grants one message per `interval` to the whole fleet, after a first `burst`.
    pub async fn take_turn(&self, channel: &str, interval: Duration, burst: u32) -> Result<bool> {
        let turn = "
            INSERT INTO channels AS c (id, busy_until) VALUES ($1, @now + $2) ON CONFLICT (id) DO UPDATE
            SET busy_until = $2 + CASE WHEN c.busy_until > @now THEN c.busy_until ELSE @now END WHERE c.busy_until <= @now + $3";
        let turn = self.sql(turn).bind(channel.to_owned()).bind(millis(interval)).bind(millis(interval * (burst - 1)));
        Ok(turn.execute(&self.writer).await? > 0)
    }
}
