//! Puts together the report that users see.

use sqlx::{FromRow, Row, any::AnyRow};

use super::{Result, Store, columns::json};
use crate::domain::{Incident, IncidentId, Job, Reason, Report, ReportStatus};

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

    /// Newest first.
    pub async fn ready_reports(&self, id: IncidentId, limit: i64) -> Result<Vec<Report>> {
        let ready = self.sql(&format!("{SELECT} AND r.status = 'ready' ORDER BY r.generation DESC LIMIT $2"));
        ready.bind(id).bind(limit).all(&self.reader).await
    }

    /// The newest generation, or the one asked for if it exists.
    pub async fn report(&self, incident: &Incident, generation: Option<i64>) -> Result<Option<Report>> {
        let job = Job { incident_id: incident.id, generation: generation.unwrap_or(incident.work.requested) };
        let mut report = match self.stored_report(job).await? {
            Some(report) => report,
            None if job.generation != incident.work.requested => return Ok(None),
            None => {
                let (status, reason) = match (incident.work.is_owed(), job.generation) {
                    (true, _) => (ReportStatus::Pending, None),
                    (false, 0) => (ReportStatus::NotStarted, Some(Reason::ResolvedOnArrival)),
                    (false, _) => (ReportStatus::NotStarted, Some(Reason::BelowFloor)),
                };
                Report { incident_id: incident.id, generation: job.generation, status, ..Report::default() }
                    .because(reason)
            }
        };
        if report.status != ReportStatus::Ready && incident.root_cause.is_some() {
            let last = self.ready_reports(incident.reused_from.unwrap_or(incident.id), 1).await?.pop();
            match last.map(|last| Report { incident_id: incident.id, reused_from: incident.reused_from, ..last }) {
                Some(reused) if job.generation == 0 => report = reused,
                last => report.previous = last.map(Box::new),
            }
        }
        // A re-trigger that met a dead provider or a spent budget must not hide a model's whole report.
        if report.status == ReportStatus::Ready && report.reason.is_some() && job.generation > 1 {
            let mut earlier = self.ready_reports(incident.id, 20).await?.into_iter();
            report.previous =
                earlier.find(|earlier| earlier.generation < job.generation && earlier.reason.is_none()).map(Box::new);
        }
        if let (Some(window), None) = (&mut report.findings.affected_window, report.reused_from) {
            window.end = window.end.or(incident.resolved_at);
        }
        if report.status == ReportStatus::Skipped {
            report.same_suspect_as = self.investigated_with_same_suspect(incident).await?;
        }
        report.related_alerts = self.related_alerts(incident, &report.correlation.edges).await?;
        report.feedback = incident.feedback.clone();
        Ok(Some(report))
    }
}
