//! `QUEUE:inbox`, the list that operators push re-triggers to.

use std::sync::LazyLock;

use redis::{RedisResult, Script};
use serde::Deserialize;

use super::redis_queue::{RedisQueue, script};
use crate::{
    domain::{IncidentId, Locale, Retrigger, lenient},
    metrics::Tally,
};

static INBOX: LazyLock<Script> = LazyLock::new(|| script(include_str!("inbox.lua")));

pub struct Inbox {
    redis: RedisQueue,
    rejected: Tally,
}

/// The first entry, on loan. It stays in the list until [`Inbox::remove`].
pub struct Entry {
    /// The same each time that this entry is lent.
    pub request_id: String,
    pub request: Result<(IncidentId, Retrigger), String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"incident_id\": 42}")]
struct Written {
    #[serde(deserialize_with = "lenient::parsed")]
    incident_id: Option<IncidentId>,
    #[serde(default, deserialize_with = "lenient::parsed")]
    locale: Option<Locale>,
    #[serde(default, deserialize_with = "lenient::parsed")]
    hint: Option<String>,
}

fn parse(body: &[u8]) -> Result<(IncidentId, Retrigger), String> {
    let Written { incident_id, locale, hint } = lenient::object(body)?;
    Ok((incident_id.ok_or("incident_id is empty")?, Retrigger { locale, hint }))
}

impl Inbox {
    pub(super) fn new(redis: RedisQueue, rejected: Tally) -> Self {
        Self { redis, rejected }
    }

    async fn call(&self, verb: &str, request_id: &str, reason: Option<&str>) -> RedisResult<Option<Entry>> {
        let mut connection = self.redis.connection.clone();
        let (rejected, id, body): (u64, Option<String>, Option<Vec<u8>>) =
            INBOX.arg(&self.redis.name).arg(verb).arg(request_id).arg(reason).invoke_async(&mut connection).await?;
        self.rejected.add("inbox", rejected);
        Ok(id.zip(body).map(|(request_id, body)| Entry { request_id, request: parse(&body) }))
    }

    pub async fn peek(&self) -> RedisResult<Option<Entry>> {
        self.call("peek", &hex::encode(rand::random::<[u8; 12]>()), None).await
    }

    /// With a reason, the entry goes to `QUEUE:rejected`.
    pub async fn remove(&self, entry: &Entry, rejected_because: Option<&str>) -> RedisResult<()> {
        self.call("done", &entry.request_id, rejected_because).await.map(drop)
    }
}
