//! Notifications that are committed but not yet delivered.

use std::time::Duration;

use sqlx::{FromRow, Row, any::AnyRow};

use super::{
    Result, Store, Tx,
    columns::{json, to_json},
};
use crate::domain::{Job, Lane, Time, millis};

/// How long paced reports wait for the rest of their batch, at most.
const PACED_HOLD: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, FromRow)]
pub struct Delivery {
    #[sqlx(flatten)]
    pub job: Job,
    /// Including this one.
    pub attempts: i64,
    /// The channel that it was first meant for.
    pub first_channel: String,
}

/// A delivery to a channel that no live pod has.
pub struct Stray {
    pub job: Job,
    pub channel: String,
    /// Every channel that its report was meant for.
    pub recipients: Vec<String>,
    pub age: Duration,
}

impl FromRow<'_, AnyRow> for Stray {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            job: Job::from_row(row)?,
            channel: row.try_get("channel")?,
            recipients: json(row, "recipients")?.unwrap_or_default(),
            age: row.try_get::<Time, _>("now")?.since(row.try_get("created_at")?),
        })
    }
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
    pub(super) async fn post(&self, tx: &mut Tx, job: Job, channels: &[String], is_paced: bool) -> Result<()> {
        let post = "
            INSERT INTO outbox (incident_id, generation, channel, paced, recipients, created_at, due_at)
            VALUES ($1, $2, $3, $4, $5, @now, @now)";
        for channel in channels {
            let post = self.job_sql(post, job).bind(channel.clone()).bind(i64::from(is_paced));
            post.bind(to_json(&channels)).execute(&mut *tx).await?;
        }
        Ok(())
    }

    /// Up to `limit` of them, the newest first, since an old one that could move has done so.
    pub async fn stray_deliveries(&self, limit: i64) -> Result<Vec<Stray>> {
        let strays = "
            SELECT incident_id, generation, channel, recipients, created_at, @now AS now FROM outbox
            WHERE NOT EXISTS (SELECT 1 FROM pods WHERE alive_until > @now AND channels LIKE '%\"' || channel || '\"%')
            ORDER BY created_at DESC LIMIT $1";
        self.sql(strays).bind(limit).all(&self.reader).await
    }

    /// Gives a stray delivery to these channels, which may be none.
    pub async fn move_delivery(&self, stray: &Stray, heirs: &[String]) -> Result<()> {
        let this = "incident_id = $1 AND generation = $2 AND channel = $3";
        let copy = format!(
            "INSERT INTO outbox (incident_id, generation, channel, first_channel, recipients, paced, created_at, due_at)
             SELECT incident_id, generation, $4, CASE WHEN $6 = 1 THEN COALESCE(first_channel, channel) END, $5, paced,
                    created_at, @now
             FROM outbox WHERE {this} @for_update ON CONFLICT DO NOTHING"
        );
        let recipients = to_json(&[&stray.recipients, heirs].concat());
        let mut tx = self.writer.begin().await?;
        for heir in heirs {
            let copy = self.job_sql(&copy, stray.job).bind(stray.channel.clone()).bind(heir.clone());
            copy.bind(recipients.clone()).bind(i64::from(heirs.len() == 1)).execute(&mut tx).await?;
        }
        let delete = self.job_sql(&format!("DELETE FROM outbox WHERE {this}"), stray.job);
        delete.bind(stray.channel.clone()).execute(&mut tx).await?;
        tx.commit().await
    }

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
        // As a plain subquery, PostgreSQL may run it once per row, and take more than the limit.
        let take = format!(
            "WITH taken AS MATERIALIZED (SELECT incident_id, generation {} ORDER BY due_at LIMIT $3 @skip_locked)
             UPDATE outbox SET due_at = @now + $4, attempts = attempts + 1
             WHERE channel = $1 AND (incident_id, generation) IN (SELECT * FROM taken)
             RETURNING incident_id, generation, attempts, COALESCE(first_channel, channel) AS first_channel",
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
