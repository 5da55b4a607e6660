//! What people said of each generation of a report. A later verdict counts, and the earlier ones are kept.

use sqlx::{FromRow, Row, any::AnyRow};

use super::{
    Result, Store,
    columns::{json, to_json},
};
use crate::domain::{Feedback, Incident, IncidentId, Job, Report, Verdict};

/// The verdicts that no later one on the same report has replaced.
const STANDING: &str = "
    verdicts v WHERE NOT EXISTS (
        SELECT 1 FROM verdicts later WHERE later.incident_id = v.incident_id AND later.seq > v.seq
           AND later.written_for = v.written_for AND later.generation = v.generation)";

pub struct Judged {
    pub incident_id: IncidentId,
    /// The run that wrote the report.
    pub job: Job,
    pub feedback: Feedback,
}

impl FromRow<'_, AnyRow> for Judged {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            incident_id: row.try_get("incident_id")?,
            job: Job { incident_id: row.try_get("written_for")?, generation: row.try_get("generation")? },
            feedback: json(row, "feedback")?.ok_or(sqlx::Error::RowNotFound)?,
        })
    }
}

impl Judged {
    fn is_about(&self, report: &Report) -> bool {
        match self.feedback.generation {
            Some(_) => self.job == report.job(),
            None => self.feedback.judged.as_ref() == Some(&report.findings.root_cause),
        }
    }
}

impl Store {
    pub async fn save_verdict(&self, Judged { incident_id, job, feedback }: &Judged) -> Result<()> {
        let mut tx = self.writer.begin().await?;
        let newest = self.sql("UPDATE incidents SET feedback = $2 WHERE id = $1");
        newest.bind(*incident_id).bind(to_json(feedback)).execute(&mut tx).await?;
        let add = "
            INSERT INTO verdicts (written_for, generation, incident_id, verdict, feedback, seq)
            SELECT $1, $2, $3, $4, $5, COALESCE(MAX(seq), 0) + 1 FROM verdicts WHERE incident_id = $3";
        let add = self.job_sql(add, *job).bind(*incident_id).bind(feedback.verdict.name().to_owned());
        add.bind(to_json(feedback)).execute(&mut tx).await?;
        tx.commit().await
    }

    /// Oldest first.
    pub async fn verdicts(&self, id: IncidentId) -> Result<Vec<Judged>> {
        self.sql("SELECT * FROM verdicts WHERE incident_id = $1 ORDER BY seq").bind(id).all(&self.reader).await
    }

    /// Gives a report, and the earlier one that it shows, their own verdicts.
    pub(super) async fn with_verdicts(&self, incident: &Incident, mut report: Report) -> Result<Report> {
        let all = if incident.feedback.is_some() { self.verdicts(incident.id).await? } else { Vec::new() };
        let on =
            |report: &Report| all.iter().rfind(|judged| judged.is_about(report)).map(|judged| judged.feedback.clone());
        report.feedback = on(&report);
        report.previous.iter_mut().for_each(|previous| previous.feedback = on(previous));
        Ok(report)
    }

    pub async fn standing_verdicts(&self) -> Result<Vec<Judged>> {
        self.sql(&format!("SELECT * FROM {STANDING} ORDER BY incident_id, seq")).all(&self.reader).await
    }

    /// How many reports stand judged so.
    pub async fn count_verdicts(&self, verdict: Verdict) -> Result<i64> {
        let count = self.sql(&format!("SELECT COUNT(*) FROM {STANDING} AND verdict = $1"));
        count.bind(verdict.name().to_owned()).value(&self.reader).await.map(Option::unwrap_or_default)
    }
}
