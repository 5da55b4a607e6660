use super::{
    Result, Store,
    columns::{Json, to_json},
};
use crate::domain::{Change, Window, hmac_sha256};

impl Store {
    /// Sending the same change twice stores it once.
    pub async fn record_change(&self, change: &Change) -> Result<()> {
        let json = to_json(change);
        let id = hmac_sha256(b"change", &[json.as_bytes()]);
        let record = self.sql("INSERT INTO changes (id, at, change) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        record.bind(id).bind(change.at).bind(json).execute(&self.writer).await.map(drop)
    }

    /// The newest 500 in the window, newest first.
    pub async fn changes(&self, window: Window) -> Result<Vec<Change>> {
        let read = self.sql("SELECT change FROM changes WHERE at BETWEEN $1 AND $2 ORDER BY at DESC LIMIT 500");
        let changes = read.bind(window.start).bind(window.end).column(&self.reader).await?;
        Ok(changes.into_iter().map(|Json(change)| change).collect())
    }
}
