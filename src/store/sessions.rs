//! Who is signed in. Every manager asks here, so that signing out counts on all of them.

use std::time::Duration;

use super::{Result, Store};
use crate::domain::millis;

impl Store {
    pub async fn begin_session(&self, id: String, length: Duration) -> Result<()> {
        self.sql("DELETE FROM sessions WHERE expires_at < @now").execute(&self.writer).await?;
        let begin = self.sql("INSERT INTO sessions (id, expires_at) VALUES ($1, @now + $2)");
        begin.bind(id).bind(millis(length)).execute(&self.writer).await.map(drop)
    }

    pub async fn has_session(&self, id: String) -> Result<bool> {
        let find = self.sql("SELECT id FROM sessions WHERE id = $1 AND expires_at > @now").bind(id);
        Ok(find.value::<String>(&self.reader).await?.is_some())
    }

    pub async fn end_session(&self, id: String) -> Result<()> {
        self.sql("DELETE FROM sessions WHERE id = $1").bind(id).execute(&self.writer).await.map(drop)
    }
}
