use super::{Columns, Result, Store, to_json};
use crate::domain::{Change, Window, hmac_sha256};

impl Store {
    /// Sending the same change twice stores it once.
    pub async fn record_change(&self, change: &Change) -> Result<()> {
        let json = to_json(change);
        let record = self.sql("INSERT INTO changes (id, at, change) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        record
            .bind(hmac_sha256(b"change", &[json.as_bytes()]))
            .bind(change.at.0)
            .bind(json)
            .execute(&self.writer)
            .await
            .map(drop)
    }

    /// The newest 500 in the window, newest first.
    pub async fn changes(&self, window: Window) -> Result<Vec<Change>> {
        let read = self.sql("SELECT change FROM changes WHERE at BETWEEN $1 AND $2 ORDER BY at DESC LIMIT 500");
        let rows = read.bind(window.start.0).bind(window.end.0).fetch_all(&self.reader).await?;
        rows.iter().filter_map(|row| row.json("change").transpose()).collect()
    }
}
