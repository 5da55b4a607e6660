//! The fleet's tokens per UTC day.

use std::ops::RangeInclusive;

use sqlx::Row;

use super::{Result, Store};

impl Store {
    /// Reserves as much of `wanted` as the day's limit allows, after giving back `unused` tokens of
    /// an earlier reservation of the same day. Returns the day and the grant.
    pub async fn reserve_tokens(
        &self,
        wanted: RangeInclusive<i64>,
        limit: i64,
        (day, unused): (i64, i64),
    ) -> Result<Option<(i64, i64)>> {
        let used = "(t.used - CASE WHEN t.day = $4 THEN $5 ELSE 0 END)";
        let grant = format!("CASE WHEN {used} + $2 <= $3 THEN $2 ELSE $3 - {used} END");
        let reserve = format!(
            "INSERT INTO token_usage AS t (day, used, last_grant) SELECT @now / 86400000, $2, $2 WHERE $1 <= $2
             ON CONFLICT (day) DO UPDATE SET used = {used} + {grant}, last_grant = {grant} WHERE {used} + $1 <= $3
             RETURNING day, last_grant"
        );
        let reserve = self.sql(&reserve).bind(*wanted.start()).bind(limit.min(*wanted.end())).bind(limit);
        let rows = reserve.bind(day).bind(unused).fetch_all(&self.writer).await?;
        rows.first().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
    }

    /// `unused` is negative when a call cost more than was reserved.
    pub async fn return_tokens(&self, (day, unused): (i64, i64)) -> Result<()> {
        let give_back = self.sql("UPDATE token_usage SET used = used - $2 WHERE day = $1").bind(day).bind(unused);
        give_back.execute(&self.writer).await.map(drop)
    }

    pub async fn tokens_today(&self) -> Result<i64> {
        let row =
            self.sql("SELECT used FROM token_usage WHERE day = @now / 86400000").fetch_optional(&self.reader).await?;
        row.map_or(Ok(0), |row| row.try_get(0))
    }
}
