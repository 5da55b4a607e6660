//! Puts together the report that users see.

use sqlx::{FromRow, Row, any::AnyRow};

use super::{Result, Store, columns::json};
use crate::domain::{Incident, IncidentId, Job, Reason, Report, ReportStatus};

/// How far back a whole report is looked for.
const EARLIER: i64 = 20;
const SELECT: &str = "
    SELECT r.*, (SELECT COUNT(step) FROM chat_messages m WHERE m.incident_id = r.incident_id AND m.generation = r.generation) AS calls
    FROM investigation_reports r WHERE r.incident_id = $1";

impl FromRow<'_, AnyRow> for Report {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let report = Self {
            incident_id: row.try_get("incident_id")?,
            generation: row.try_get("generation")?,
            status: row.try_get("status")?,
            findings: json(row, "findings")?.unwrap_or_default(),
            correlation: json(row, "correlation")?.unwrap_or_default(),
            tool_call_count: row.try_get("calls")?,
            locale: row.try_get("locale")?,
            worker_id: row.try_get("worker_id")?,
            created_at: row.try_get("created_at")?,
            ready_at: row.try_get("ready_at")?,
            kept_from: row.try_get("kept_from")?,
            ..Self::default()
        };
        Ok(report.because(json(row, "reason")?))
    }
}

impl Store {
    /// One generation as it is stored, with nothing added.
    pub async fn stored_report(&self, job: Job) -> Result<Option<Report>> {
        self.job_sql(&format!("{SELECT} AND r.generation = $2"), job).optional(&self.reader).await
    }

    /// Newest first, without the runs that an earlier report stands in for.
    pub async fn ready_reports(&self, id: IncidentId, limit: i64) -> Result<Vec<Report>> {
        let ready = self.sql(&format!(
            "{SELECT} AND r.status = 'ready' AND r.kept_from IS NULL ORDER BY r.generation DESC LIMIT $2"
        ));
        ready.bind(id).bind(limit).all(&self.reader).await
    }

    /// The ready report that an incident shows, whatever has been requested since.
    pub async fn last_ready_report(&self, incident: &Incident) -> Result<Option<Report>> {
        if incident.root_cause.is_none() {
            return Ok(None);
        }
        let Some(last) = self.ready_reports(incident.reused_from.unwrap_or(incident.id), 1).await?.pop() else {
            return Ok(None);
        };
        self.with_verdicts(incident, Report { incident_id: incident.id, reused_from: incident.reused_from, ..last })
            .await
            .map(Some)
    }

    /// The newest generation, or the one asked for if it exists.
    pub async fn report(&self, incident: &Incident, generation: Option<i64>) -> Result<Option<Report>> {
        let job = Job { incident_id: incident.id, generation: generation.unwrap_or(incident.work.requested) };
        let stored = match self.stored_report(job).await? {
            Some(stored) => stored,
            None if job.generation == incident.work.requested => without_a_row(incident),
            None => return Ok(None),
        };
        let mut report = self.with_earlier(incident, stored).await?;
        if let (Some(window), None) = (&mut report.findings.affected_window, report.reused_from) {
            window.end = window.end.or(incident.resolved_at);
        }
        if report.status == ReportStatus::Skipped {
            report.same_suspect_as = self.investigated_with_same_suspect(incident).await?;
        }
        report.related_alerts = self.related_alerts(incident, &report.correlation.edges).await?;
        self.with_verdicts(incident, report).await.map(Some)
    }

    /// Adds the earlier report that stands in for this one, or that is worth reading beside it.
    async fn with_earlier(&self, incident: &Incident, mut report: Report) -> Result<Report> {
        if report.status != ReportStatus::Ready {
            return Ok(match self.last_ready_report(incident).await? {
                Some(reused) if report.generation == 0 => reused,
                last => Report { previous: last.map(Box::new), ..report },
            });
        }
        if report.reason.is_some() && report.generation > 1 {
            let mut earlier = self.ready_reports(incident.id, EARLIER).await?.into_iter();
            let whole = earlier.find(|earlier| earlier.generation < report.generation && earlier.reason.is_none());
            report.previous = whole.map(Box::new);
        }
        if report.kept_from.is_some()
            && let Some(kept) = self.stored_report(report.job()).await?
        {
            let Report { generation, kept_from, previous, reason, .. } = report;
            report = Report { generation, kept_from, previous, ..kept }.because(reason);
        }
        Ok(report)
    }
}

fn without_a_row(incident: &Incident) -> Report {
    let generation = incident.work.requested;
    let (status, reason) = match (incident.work.is_owed(), generation) {
        (true, _) => (ReportStatus::Pending, None),
        (false, 0) => (ReportStatus::NotStarted, Some(Reason::ResolvedOnArrival)),
        (false, _) => (ReportStatus::NotStarted, Some(Reason::BelowFloor)),
    };
    Report { incident_id: incident.id, generation, status, ..Report::default() }.because(reason)
}
