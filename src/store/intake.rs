//! Turns a batch of notices into incidents, in one transaction and a fixed number of statements.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use sqlx::{FromRow, Row, any::AnyRow};

use super::{
    Locked, Result, Store, Tx,
    columns::{json, to_json},
};
use crate::domain::{
    Alert, IncidentId, Job, Lane, ReportStatus, Severity, Time,
    episode::{Episode, Notice, REUSE, Step},
    text,
};

/// In characters: how much of an alert a search can find.
const SEARCHED: usize = 2000;

#[derive(Debug, Default)]
pub struct Accepted {
    /// One per notice. A resolution of something unknown has no incident.
    pub incidents: Vec<Option<IncidentId>>,
    pub jobs: Vec<Job>,
}

/// The incident that holds a report, and when that became ready.
#[derive(Clone, Copy)]
struct ReportAt {
    source: IncidentId,
    ready_at: Time,
}

/// An incident while the batch works on it.
struct Draft<'a> {
    id: IncidentId,
    fingerprint: String,
    episode: Episode,
    severity: Severity,
    report: Option<ReportAt>,
    is_stored: bool,
    /// The alert to store: the one that opened it, or a more severe repeat.
    alert: Option<&'a Alert>,
    /// Whether it has fired since it was last judged not worth a run.
    deserves_a_look: bool,
}

impl FromRow<'_, AnyRow> for Draft<'_> {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let source = row.try_get("source")?;
        Ok(Self {
            id: row.try_get("id")?,
            fingerprint: row.try_get("fingerprint")?,
            episode: Episode {
                starts_at: row.try_get("starts_at")?,
                fired_at: row.try_get("fired_at")?,
                expires_at: row.try_get("expires_at")?,
                ended_at: row.try_get("ended_at")?,
                replicas: json(row, "replicas")?.unwrap_or_default(),
            },
            severity: row.try_get("severity")?,
            report: row.try_get::<Option<Time>, _>("ready_at")?.map(|ready_at| ReportAt { source, ready_at }),
            is_stored: true,
            alert: None,
            deserves_a_look: false,
        })
    }
}

/// A draft as the statements read it. Times are the database's milliseconds.
#[derive(Serialize)]
struct Written<'a> {
    id: IncidentId,
    expires_at: i64,
    ended_at: Option<i64>,
    replicas: Option<String>,
    #[serde(flatten)]
    alert: Option<WrittenAlert<'a>>,
}

#[derive(Serialize)]
struct WrittenAlert<'a> {
    fingerprint: &'a str,
    rule: &'a str,
    severity: i64,
    service: Option<&'a str>,
    device_id: Option<&'a str>,
    alert: String,
    words: String,
    starts_at: i64,
    fired_at: i64,
    requested: i64,
    state: ReportStatus,
}

#[derive(Serialize)]
struct Reuse {
    id: IncidentId,
    source: IncidentId,
}

/// A notice about an incident that is no longer its fingerprint's newest.
#[derive(Serialize)]
struct Late<'a> {
    place: usize,
    fingerprint: &'a str,
    starts_at: i64,
}

impl Draft<'_> {
    fn is_new_work(&self) -> bool {
        !self.is_stored && self.deserves_a_look && self.report.is_none()
    }

    fn written(&self) -> Written<'_> {
        let Episode { starts_at, fired_at, expires_at, ended_at, replicas } = &self.episode;
        Written {
            id: self.id,
            expires_at: expires_at.0,
            ended_at: ended_at.map(|at| at.0),
            replicas: (!replicas.is_empty()).then(|| to_json(replicas)),
            alert: self.alert.map(|alert| WrittenAlert {
                fingerprint: &self.fingerprint,
                rule: &alert.rule,
                severity: alert.severity as i64,
                service: alert.service.as_deref(),
                device_id: alert.device_id.as_deref(),
                alert: to_json(alert),
                words: words(alert),
                starts_at: starts_at.0,
                fired_at: fired_at.0,
                requested: self.is_new_work().into(),
                state: if self.is_new_work() { ReportStatus::Pending } else { ReportStatus::NotStarted },
            }),
        }
    }
}

fn words(alert: &Alert) -> String {
    let parts = [&alert.rule, &alert.summary].into_iter().chain(&alert.device_id).chain(alert.labels.values());
    text::clip(&parts.map(String::as_str).collect::<Vec<_>>().join(" "), SEARCHED).to_lowercase()
}

/// The incidents that a batch speaks of. New ones come last, in the order of their ids.
struct Batch<'a> {
    drafts: Vec<Draft<'a>>,
    /// Where each fingerprint's newest incident is in `drafts`.
    newest: HashMap<String, usize>,
    last_id: i64,
    now: Time,
}

impl<'a> Batch<'a> {
    /// Returns the notice's incident, unless that is an earlier one or none.
    fn take(&mut self, notice: &'a Notice) -> Option<IncidentId> {
        let mut last = self.newest.get(&notice.fingerprint).map(|&place| &mut self.drafts[place]);
        let had_ended = last.as_ref().is_some_and(|last| last.episode.ended_at.is_some());
        match (notice.apply(last.as_mut().map(|last| &mut last.episode), self.now), last) {
            (Step::Next(episode), last) => {
                let report = last.and_then(|last| last.report).filter(|at| self.now.since(at.ready_at) < REUSE);
                Some(self.open(notice, episode, report))
            }
            (Step::Firing, Some(last)) => {
                last.deserves_a_look |= had_ended;
                if notice.alert.severity > last.severity {
                    (last.severity, last.alert) = (notice.alert.severity, Some(&notice.alert));
                    last.deserves_a_look = true;
                }
                Some(last.id)
            }
            (Step::Nothing, Some(last)) if notice.starts_at.is_some_and(|start| start < last.episode.starts_at) => None,
            (_, last) => last.map(|last| last.id),
        }
    }

    fn open(&mut self, notice: &'a Notice, episode: Episode, report: Option<ReportAt>) -> IncidentId {
        self.last_id += 1;
        self.newest.insert(notice.fingerprint.clone(), self.drafts.len());
        self.drafts.push(Draft {
            id: IncidentId(self.last_id),
            fingerprint: notice.fingerprint.clone(),
            deserves_a_look: episode.ended_at.is_none(),
            episode,
            severity: notice.alert.severity,
            report,
            is_stored: false,
            alert: Some(&notice.alert),
        });
        IncidentId(self.last_id)
    }
}

impl Store {
    pub async fn accept(&self, notices: &[Notice]) -> Result<Accepted> {
        let mut tx = self.writer.begin().await?;
        let Locked { now, last_incident_id } = self.lock_installation(&mut tx).await?;
        let drafts = self.newest_incidents(&mut tx, notices).await?;
        let newest = drafts.iter().enumerate().map(|(place, draft)| (draft.fingerprint.clone(), place)).collect();
        let mut batch = Batch { drafts, newest, last_id: last_incident_id, now };
        let mut incidents: Vec<_> = notices.iter().map(|notice| batch.take(notice)).collect();

        let (stored, new) = batch.drafts.split_at(batch.drafts.partition_point(|draft| draft.is_stored));
        self.update_incidents(&mut tx, stored).await?;
        self.insert_incidents(&mut tx, new, now).await?;
        let first_runs = new.iter().filter(|draft| draft.is_new_work());
        let mut jobs: Vec<_> = first_runs.map(|draft| Job { incident_id: draft.id, generation: 1 }).collect();
        jobs.extend(self.request_if_never_started(&mut tx, stored).await?);
        self.find_earlier_incidents(&mut tx, notices, &mut incidents).await?;
        tx.commit().await?;
        Ok(Accepted { incidents, jobs })
    }

    async fn newest_incidents<'a>(&self, tx: &mut Tx, notices: &[Notice]) -> Result<Vec<Draft<'a>>> {
        let fingerprints: BTreeSet<_> = notices.iter().map(|notice| [&notice.fingerprint]).collect();
        let newest = "
            SELECT id, fingerprint, severity, starts_at, fired_at, expires_at, ready_at, replicas,
                   CASE WHEN expired = 0 THEN resolved_at END AS ended_at, COALESCE(reused_from, id) AS source
            FROM incidents WHERE id IN (
                SELECT (SELECT id FROM incidents WHERE fingerprint = value ->> 0 ORDER BY fingerprint DESC, id DESC LIMIT 1)
                FROM @rows)";
        self.sql(newest).bind(to_json(&fingerprints)).all(tx).await
    }

    async fn update_incidents(&self, tx: &mut Tx, drafts: &[Draft<'_>]) -> Result<()> {
        if drafts.is_empty() {
            return Ok(());
        }
        // One that silence has closed stays closed unless it was heard firing.
        let is_silent = "r.value ->> 'ended_at' IS NULL AND CAST(r.value ->> 'expires_at' AS BIGINT) <= @now";
        let update = format!(
            "UPDATE incidents
             SET expires_at = CAST(r.value ->> 'expires_at' AS BIGINT), replicas = r.value ->> 'replicas',
                 resolved_at = CASE WHEN {is_silent} THEN resolved_at ELSE CAST(r.value ->> 'ended_at' AS BIGINT) END,
                 expired = CASE WHEN {is_silent} THEN expired ELSE 0 END,
                 severity = COALESCE(CAST(r.value ->> 'severity' AS BIGINT), severity),
                 alert = COALESCE(r.value ->> 'alert', alert), words = COALESCE(r.value ->> 'words', words)
             FROM @rows AS r WHERE incidents.id = CAST(r.value ->> 'id' AS BIGINT)"
        );
        let rows: Vec<_> = drafts.iter().map(Draft::written).collect();
        self.sql(&update).bind(to_json(&rows)).execute(tx).await.map(drop)
    }

    async fn insert_incidents(&self, tx: &mut Tx, drafts: &[Draft<'_>], now: Time) -> Result<()> {
        let Some(last) = drafts.last() else { return Ok(()) };
        let insert = "
            INSERT INTO incidents (id, fingerprint, rule, severity, service, device_id, alert, words, starts_at, fired_at,
                                   expires_at, resolved_at, replicas, requested, state, requested_at)
            SELECT CAST(value ->> 'id' AS BIGINT), value ->> 'fingerprint', value ->> 'rule',
                   CAST(value ->> 'severity' AS BIGINT), value ->> 'service', value ->> 'device_id', value ->> 'alert',
                   value ->> 'words', CAST(value ->> 'starts_at' AS BIGINT), CAST(value ->> 'fired_at' AS BIGINT),
                   CAST(value ->> 'expires_at' AS BIGINT), CAST(value ->> 'ended_at' AS BIGINT), value ->> 'replicas',
                   CAST(value ->> 'requested' AS BIGINT), value ->> 'state', $2
            FROM @rows";
        let rows = to_json(&drafts.iter().map(Draft::written).collect::<Vec<_>>());
        self.sql(insert).bind(rows).bind(now).execute(&mut *tx).await?;
        self.sql("UPDATE installation SET last_incident_id = $1").bind(last.id).execute(&mut *tx).await?;
        self.reuse_reports(tx, drafts, now).await
    }

    async fn reuse_reports(&self, tx: &mut Tx, drafts: &[Draft<'_>], now: Time) -> Result<()> {
        let reuse = |draft: &Draft<'_>| Some(Reuse { id: draft.id, source: draft.report?.source });
        let rows: Vec<_> = drafts.iter().filter_map(reuse).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let reuse = "
            UPDATE incidents
            SET state = 'ready', reused_from = s.id, recheck_at = $2, engine = s.engine, root_cause = s.root_cause,
                top_suspect = s.top_suspect, ready_at = s.ready_at, modelless_at = s.modelless_at
            FROM @rows AS r JOIN incidents AS s ON s.id = CAST(r.value ->> 'source' AS BIGINT)
            WHERE incidents.id = CAST(r.value ->> 'id' AS BIGINT)";
        self.sql(reuse).bind(to_json(&rows)).bind(now + REUSE).execute(tx).await.map(drop)
    }

    /// A rise in severity may lift an incident over the floor, and one that arrived resolved may turn out to fire.
    async fn request_if_never_started(&self, tx: &mut Tx, drafts: &[Draft<'_>]) -> Result<Vec<Job>> {
        let ids: Vec<_> = drafts.iter().filter(|draft| draft.deserves_a_look).map(|draft| [draft.id]).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let request = "
            UPDATE incidents SET requested = requested + 1, requested_at = @now, lane = $2, state = 'pending'
            WHERE id IN (SELECT CAST(value ->> 0 AS BIGINT) FROM @rows) AND state || '' = 'not_started'
            RETURNING id AS incident_id, requested AS generation";
        self.sql(request).bind(to_json(&ids)).bind(Lane::Live).all(tx).await
    }

    /// Fills in the incidents of late resolutions, by their start.
    async fn find_earlier_incidents(
        &self,
        tx: &mut Tx,
        notices: &[Notice],
        ids: &mut [Option<IncidentId>],
    ) -> Result<()> {
        let unplaced = notices.iter().enumerate().filter(|(place, _)| ids[*place].is_none());
        let late: Vec<_> = unplaced
            .filter_map(|(place, notice)| {
                Some(Late { place, fingerprint: &notice.fingerprint, starts_at: notice.starts_at?.0 })
            })
            .collect();
        if late.is_empty() {
            return Ok(());
        }
        let find = "
            SELECT CAST(value ->> 'place' AS BIGINT), (
                SELECT MAX(id) FROM incidents
                WHERE fingerprint = value ->> 'fingerprint' AND starts_at = CAST(value ->> 'starts_at' AS BIGINT))
            FROM @rows";
        for (place, id) in self.sql(find).bind(to_json(&late)).all::<(i64, Option<IncidentId>)>(tx).await? {
            ids[place as usize] = id;
        }
        Ok(())
    }
}
