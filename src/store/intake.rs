//! Turns a batch of notifications into incidents, in one transaction and a fixed number of statements.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sqlx::Row;

use super::{Columns, Result, Store, Tx, to_json};
use crate::domain::{
    Alert, IncidentId, Job, Severity, Time,
    episode::{Episode, Notification, REUSE, Step},
    text,
};

#[derive(Debug, Default)]
pub struct Accepted {
    /// One per notification. A resolution of something unknown has no incident.
    pub incidents: Vec<Option<IncidentId>>,
    pub jobs: Vec<Job>,
}

/// An incident while the batch works on it.
struct Draft<'a> {
    id: i64,
    episode: Episode,
    severity: Severity,
    /// The incident that holds this one's report, and when that became ready.
    report: Option<(i64, Time)>,
    /// What opened it, unless it is stored already.
    opened_by: Option<&'a Notification>,
    escalated_by: Option<&'a Alert>,
    touched: bool,
}

impl Draft<'_> {
    fn wants_run(&self) -> bool {
        self.opened_by.is_some_and(|notification| !notification.resolved) && self.report.is_none()
    }
}

fn words(alert: &Alert) -> String {
    let parts = [&alert.rule, &alert.summary].into_iter().chain(&alert.device_id).chain(alert.labels.values());
    text::clip(&parts.map(String::as_str).collect::<Vec<_>>().join(" "), 2000).to_lowercase()
}

impl Store {
    pub async fn accept(&self, notifications: &[Notification]) -> Result<Accepted> {
        let mut tx = self.begin().await?;
        let (now, first_id) = self.lock_installation(&mut tx).await?;
        let mut last_id = first_id;
        let mut episodes = self.newest_episodes(&mut tx, notifications).await?;
        let mut accepted = Accepted::default();

        for notification in notifications {
            let drafts = episodes.entry(notification.fingerprint.clone()).or_default();
            let starts_at = notification.starts_at.unwrap_or(now);
            let ends_at = notification.ends_at.unwrap_or(now).min(now);
            let step = notification.step(drafts.last().map(|draft| draft.episode), now);
            match (step, drafts.last_mut()) {
                (Step::Open | Step::Record, last) => {
                    let recent = last.as_ref().and_then(|last| last.report).filter(|(_, at)| now.since(*at) < REUSE);
                    if let Some(last) = last.filter(|last| last.episode.ended_at.is_none()) {
                        last.episode.ended_at = Some(starts_at.min(last.episode.expires_at).min(now));
                        last.touched = true;
                    }
                    last_id += 1;
                    let ended_at = notification.resolved.then_some(ends_at);
                    drafts.push(Draft {
                        id: last_id,
                        episode: Episode { starts_at, expires_at: notification.expires_at(now), ended_at },
                        severity: notification.alert.severity,
                        report: recent,
                        opened_by: Some(notification),
                        escalated_by: None,
                        touched: false,
                    });
                }
                (Step::Repeat, Some(last)) => {
                    last.episode.expires_at = notification.expires_at(now);
                    last.touched = true;
                    if notification.alert.severity > last.severity {
                        (last.severity, last.escalated_by) = (notification.alert.severity, Some(&notification.alert));
                    }
                }
                (Step::Resolve, Some(last)) => (last.episode.ended_at, last.touched) = (Some(ends_at), true),
                _ => {}
            }
            let mut id = drafts.last().map(|draft| draft.id);
            if step == Step::Nothing && drafts.last().is_some_and(|last| last.episode.starts_at > starts_at) {
                let earlier = "SELECT MAX(id) FROM incidents WHERE fingerprint = $1 AND starts_at = $2";
                let earlier = self.sql(earlier).bind(notification.fingerprint.clone()).bind(starts_at.0);
                id = earlier.fetch_one(&mut *tx).await?.try_get(0)?;
            }
            accepted.incidents.push(id.map(IncidentId));
        }

        let drafts: BTreeMap<_, _> = episodes.values().flatten().map(|draft| (draft.id, draft)).collect();
        let drafts: Vec<_> = drafts.into_values().collect();
        self.update_episodes(&mut tx, &drafts).await?;
        if last_id > first_id {
            self.insert_incidents(&mut tx, &drafts, now).await?;
            self.sql("UPDATE installation SET last_incident_id = $1").bind(last_id).execute(&mut *tx).await?;
        }
        for draft in drafts {
            if draft.wants_run() {
                accepted.jobs.push(Job { incident_id: IncidentId(draft.id), generation: 1 });
            }
            if let Some(alert) = draft.escalated_by {
                accepted.jobs.extend(self.escalate(&mut tx, draft.id, alert).await?);
            }
        }
        tx.commit().await?;
        Ok(accepted)
    }

    async fn newest_episodes<'a>(
        &self,
        tx: &mut Tx,
        batch: &[Notification],
    ) -> Result<HashMap<String, Vec<Draft<'a>>>> {
        let fingerprints: BTreeSet<_> = batch.iter().map(|notification| [&notification.fingerprint]).collect();
        let newest = "
            SELECT id, fingerprint, severity, starts_at, expires_at, ready_at,
                   CASE WHEN expired = 0 THEN resolved_at END AS ended_at, COALESCE(reused_from, id) AS source
            FROM incidents WHERE id IN (
                SELECT (SELECT id FROM incidents WHERE fingerprint = value ->> 0 ORDER BY fingerprint DESC, id DESC LIMIT 1)
                FROM @rows)";
        let rows = self.sql(newest).bind(to_json(&fingerprints)).fetch_all(&mut **tx).await?;
        rows.iter()
            .map(|row| {
                let draft = Draft {
                    id: row.try_get("id")?,
                    episode: Episode {
                        starts_at: Time(row.try_get("starts_at")?),
                        expires_at: Time(row.try_get("expires_at")?),
                        ended_at: row.time("ended_at")?,
                    },
                    severity: row.variant("severity", &Severity::ALL)?,
                    report: Some(row.try_get("source")?).zip(row.time("ready_at")?),
                    opened_by: None,
                    escalated_by: None,
                    touched: false,
                };
                Ok((row.try_get("fingerprint")?, vec![draft]))
            })
            .collect()
    }

    async fn update_episodes(&self, tx: &mut Tx, drafts: &[&Draft<'_>]) -> Result<()> {
        let changed = drafts.iter().filter(|draft| draft.touched && draft.opened_by.is_none());
        let rows: Vec<_> = changed.map(|d| (d.id, d.episode.expires_at.0, d.episode.ended_at.map(|at| at.0))).collect();
        if !rows.is_empty() {
            let update = "
                UPDATE incidents
                SET expires_at = CAST(r.value ->> 1 AS BIGINT), resolved_at = CAST(r.value ->> 2 AS BIGINT), expired = 0
                FROM @rows AS r WHERE incidents.id = CAST(r.value ->> 0 AS BIGINT)";
            self.sql(update).bind(to_json(&rows)).execute(&mut **tx).await?;
        }
        Ok(())
    }

    async fn insert_incidents<'a>(&self, tx: &mut Tx, drafts: &[&Draft<'a>], now: Time) -> Result<()> {
        let row = |draft: &&Draft<'a>| {
            let Notification { fingerprint, alert, .. } = draft.opened_by?;
            let Episode { starts_at, expires_at, ended_at } = draft.episode;
            Some((
                draft.id,
                fingerprint,
                &alert.rule,
                alert.severity as i64,
                &alert.service,
                &alert.device_id,
                to_json(alert),
                starts_at.0,
                starts_at.min(now).0,
                expires_at.0,
                ended_at.map(|at| at.0),
                i64::from(draft.wants_run()),
                if draft.wants_run() { "pending" } else { "not_started" },
                words(alert),
            ))
        };
        let insert = "
            INSERT INTO incidents (id, fingerprint, rule, severity, service, device_id, alert, starts_at, fired_at,
                                   expires_at, resolved_at, requested, state, words, requested_at)
            SELECT CAST(value ->> 0 AS BIGINT), value ->> 1, value ->> 2, CAST(value ->> 3 AS BIGINT), value ->> 4,
                   value ->> 5, value ->> 6, CAST(value ->> 7 AS BIGINT), CAST(value ->> 8 AS BIGINT),
                   CAST(value ->> 9 AS BIGINT), CAST(value ->> 10 AS BIGINT), CAST(value ->> 11 AS BIGINT), value ->> 12,
                   value ->> 13, $2
            FROM @rows";
        let rows: Vec<_> = drafts.iter().filter_map(row).collect();
        self.sql(insert).bind(to_json(&rows)).bind(now.0).execute(&mut **tx).await?;

        let reusing: Vec<_> =
            drafts.iter().filter_map(|d| d.opened_by.and(d.report).map(|(source, _)| (d.id, source))).collect();
        if !reusing.is_empty() {
            let reuse = "
                UPDATE incidents
                SET state = 'ready', reused_from = s.id, recheck_at = $2, engine = s.engine, root_cause = s.root_cause,
                    top_suspect = s.top_suspect, ready_at = s.ready_at, modelless_at = s.modelless_at
                FROM @rows AS r JOIN incidents AS s ON s.id = CAST(r.value ->> 1 AS BIGINT)
                WHERE incidents.id = CAST(r.value ->> 0 AS BIGINT)";
            self.sql(reuse).bind(to_json(&reusing)).bind((now + REUSE).0).execute(&mut **tx).await?;
        }
        Ok(())
    }

    /// A repeat that is more severe replaces the alert, and may lift it over the floor.
    async fn escalate(&self, tx: &mut Tx, id: i64, alert: &Alert) -> Result<Option<Job>> {
        let replace = self.sql("UPDATE incidents SET severity = $2, alert = $3, words = $4 WHERE id = $1");
        replace.bind(id).bind(alert.severity as i64).bind(to_json(alert)).bind(words(alert)).execute(&mut **tx).await?;
        let request = "
            UPDATE incidents SET requested = requested + 1, requested_at = @now, lane = 0, state = 'pending'
            WHERE id = $1 AND state = 'not_started' RETURNING id, requested";
        self.sql(request).bind(id).fetch_optional(&mut **tx).await?.as_ref().map(Columns::job).transpose()
    }
}
