//! The fleet's tokens per UTC day.

use std::ops::RangeInclusive;

use sqlx::FromRow;

use super::{Result, Store};

/// A part of one day's budget.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromRow)]
pub struct Tokens {
    /// Since the epoch.
    pub day: i64,
    pub count: i64,
}

impl Store {
    /// Reserves as much of `wanted` as the day's limit allows, after giving back the `unused` part of
    /// an earlier reservation of the same day.
    pub async fn reserve_tokens(
        &self,
        wanted: RangeInclusive<i64>,
        limit: i64,
        unused: Tokens,
    ) -> Result<Option<Tokens>> {
        let used = "(t.used - CASE WHEN t.day = $4 THEN $5 ELSE 0 END)";
        let grant = format!("CASE WHEN {used} + $2 <= $3 THEN $2 ELSE $3 - {used} END");
        let reserve = format!(
            "INSERT INTO token_usage AS t (day, used, last_grant) SELECT @now / 86400000, $2, $2 WHERE $1 <= $2
             ON CONFLICT (day) DO UPDATE SET used = {used} + {grant}, last_grant = {grant} WHERE {used} + $1 <= $3
             RETURNING day, last_grant AS count"
        );
        let reserve = self.sql(&reserve).bind(*wanted.start()).bind(limit.min(*wanted.end())).bind(limit);
        reserve.bind(unused.day).bind(unused.count).optional(&self.writer).await
    }

    /// The count is negative when a call cost more than was reserved.
    pub async fn return_tokens(&self, unused: Tokens) -> Result<()> {
        let give_back = self.sql("UPDATE token_usage SET used = used - $2 WHERE day = $1");
        give_back.bind(unused.day).bind(unused.count).execute(&self.writer).await.map(drop)
    }

    pub async fn tokens_today(&self) -> Result<i64> {
        let used = self.sql("SELECT used FROM token_usage WHERE day = @now / 86400000");
        Ok(used.value(&self.reader).await?.unwrap_or(0))
    }
}
