//! `chat_messages`: each run's turns, written as they happen.

use sqlx::{Any, Executor};

use super::{Columns, Lease, Result, Store, Written, runs::STILL_OWNER, to_json};
use crate::domain::{Correlation, Job, Message};

impl Store {
    /// Stores the suspects and the first messages together.
    pub async fn open_trail_if_still_owner(
        &self,
        lease: Lease,
        correlation: &Correlation,
        messages: &[Message],
    ) -> Result<Written> {
        let mut tx = self.begin().await?;
        self.note_top_suspect(&mut tx, lease.job, correlation).await?;
        let save = format!("UPDATE investigation_reports SET correlation = $4 WHERE {STILL_OWNER}");
        self.lease_sql(&save, lease).bind(to_json(correlation)).execute(&mut *tx).await?;
        let written = self.append(&mut *tx, lease, 0, messages).await?;
        if written == Written::Yes {
            tx.commit().await?;
        }
        Ok(written)
    }

    /// Safe to repeat when the answer to a commit was lost.
    pub async fn append_if_still_owner(&self, lease: Lease, first_seq: usize, messages: &[Message]) -> Result<Written> {
        self.append(&self.writer, lease, first_seq, messages).await
    }

    async fn append(
        &self,
        on: impl Executor<'_, Database = Any>,
        lease: Lease,
        first_seq: usize,
        messages: &[Message],
    ) -> Result<Written> {
        // The row lock makes a new owner wait for this write, or this write see the new owner.
        let append = format!(
            "INSERT INTO chat_messages (incident_id, generation, fence, seq, role, step, message, raw)
             SELECT $1, $2, $3, CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT), value ->> 3, value ->> 4
             FROM @rows_in_4 WHERE EXISTS (SELECT 1 FROM investigation_reports WHERE {STILL_OWNER} @for_share)
             ON CONFLICT (incident_id, generation, seq) DO UPDATE SET fence = excluded.fence"
        );
        let row = |(seq, message): (usize, &Message)| {
            (seq, message.role.name(), message.step, to_json(message), message.raw.as_ref().map(to_json))
        };
        let rows: Vec<_> = (first_seq..).zip(messages).map(row).collect();
        Ok(Written::of(self.lease_sql(&append, lease).bind(to_json(&rows)).execute(on).await?.rows_affected()))
    }

    pub async fn trail(&self, job: Job) -> Result<Vec<Message>> {
        let read = "SELECT message, raw FROM chat_messages WHERE incident_id = $1 AND generation = $2 ORDER BY seq";
        let rows = self.job_sql(read, job).fetch_all(&self.reader).await?;
        rows.iter()
            .map(|row| Ok(Message { raw: row.json("raw")?, ..row.json("message")?.unwrap_or_default() }))
            .collect()
    }
}
