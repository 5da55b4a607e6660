//! `chat_messages`: each run's turns, written as they happen.

use serde::Serialize;
use serde_json::Value;
use sqlx::FromRow;

use super::{
    Lease, Result, Store, Written,
    columns::{Json, to_json},
    connection::Place,
    runs::STILL_OWNER,
};
use crate::domain::{Correlation, Job, Message, Role};

#[derive(Serialize)]
struct NewMessage {
    seq: usize,
    role: Role,
    step: Option<u32>,
    message: String,
    raw: Option<String>,
}

#[derive(FromRow)]
struct StoredMessage {
    message: Json<Message>,
    raw: Option<Json<Value>>,
}

impl Store {
    /// Stores the suspects and the first messages together.
    pub async fn open_trail_if_still_owner(
        &self,
        lease: Lease,
        correlation: &Correlation,
        messages: &[Message],
    ) -> Result<Written> {
        let mut tx = self.writer.begin().await?;
        self.note_top_suspect(&mut tx, lease.job, correlation).await?;
        let save = format!("UPDATE investigation_reports SET correlation = $4 WHERE {STILL_OWNER}");
        self.lease_sql(&save, lease).bind(to_json(correlation)).execute(&mut tx).await?;
        let written = self.append(Place::Tx(&mut tx), lease, 0, messages).await?;
        if written == Written::Yes {
            tx.commit().await?;
        }
        Ok(written)
    }

    /// Safe to repeat when the answer to a commit was lost.
    pub async fn append_if_still_owner(&self, lease: Lease, first_seq: usize, messages: &[Message]) -> Result<Written> {
        self.append(Place::Pool(&self.writer), lease, first_seq, messages).await
    }

    async fn append(&self, on: Place<'_>, lease: Lease, first_seq: usize, messages: &[Message]) -> Result<Written> {
        // The row lock makes a new owner wait for this write, or this write see the new owner.
        let append = format!(
            "INSERT INTO chat_messages (incident_id, generation, fence, seq, role, step, message, raw)
             SELECT $1, $2, $3, CAST(value ->> 'seq' AS BIGINT), value ->> 'role', CAST(value ->> 'step' AS BIGINT),
                    value ->> 'message', value ->> 'raw'
             FROM @rows_in_4 WHERE EXISTS (SELECT 1 FROM investigation_reports WHERE {STILL_OWNER} @for_share)
             ON CONFLICT (incident_id, generation, seq) DO UPDATE SET fence = excluded.fence"
        );
        let row = |(seq, message): (usize, &Message)| NewMessage {
            seq,
            role: message.role,
            step: message.step,
            message: to_json(message),
            raw: message.raw.as_ref().map(to_json),
        };
        let rows: Vec<_> = (first_seq..).zip(messages).map(row).collect();
        Ok(Written::of(self.lease_sql(&append, lease).bind(to_json(&rows)).execute(on).await?))
    }

    pub async fn trail(&self, job: Job) -> Result<Vec<Message>> {
        let read = "SELECT message, raw FROM chat_messages WHERE incident_id = $1 AND generation = $2 ORDER BY seq";
        let stored = self.job_sql(read, job).all(&self.reader).await?.into_iter();
        Ok(stored.map(|StoredMessage { message, raw }| Message { raw: raw.map(|raw| raw.0), ..message.0 }).collect())
    }
}
