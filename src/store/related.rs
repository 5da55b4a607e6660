//! Other incidents that bear on one: those around it in time, and those like it in the past.

use std::time::Duration;

use sqlx::{FromRow, Row, any::AnyRow};

use super::{Result, Store};
use crate::domain::{Edge, Incident, IncidentId, IncidentStatus, RelatedAlert, Shares};

const NEAR: Duration = Duration::from_secs(15 * 60);
/// With nothing else in common, alerts are related only when they fire this close together.
const TOGETHER: Duration = Duration::from_secs(5 * 60);

const MOST_RELATED: usize = 20;

impl FromRow<'_, AnyRow> for RelatedAlert {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            incident_id: row.try_get("id")?,
            rule: row.try_get("rule")?,
            severity: row.try_get("severity")?,
            status: IncidentStatus::of(row.try_get("resolved_at")?),
            fired_at: row.try_get("fired_at")?,
            service: row.try_get("service")?,
            device_id: row.try_get("device_id")?,
            shares: Shares::Time,
        })
    }
}

impl Store {
    /// Up to 100 incidents on each side in time, whatever they are about.
    pub async fn alerts_around(&self, of: &Incident) -> Result<Vec<RelatedAlert>> {
        let columns = "SELECT id, rule, severity, service, device_id, fired_at, resolved_at FROM incidents";
        let around = format!(
            "SELECT * FROM ({columns} WHERE fired_at >= $1 AND fired_at < $2 ORDER BY fired_at DESC LIMIT 100) AS earlier
             UNION ALL SELECT * FROM ({columns} WHERE fired_at >= $2 AND fired_at <= $3 ORDER BY fired_at LIMIT 101) AS later"
        );
        let around = self.sql(&around).bind(of.fired_at - NEAR).bind(of.fired_at).bind(of.fired_at + NEAR);
        let mut alerts: Vec<RelatedAlert> = around.all(&self.reader).await?;
        alerts.retain(|alert| alert.incident_id != of.id);
        Ok(alerts)
    }

    /// The closest, those that share a service, a host or a call first.
    pub async fn related_alerts(&self, of: &Incident, edges: &[Edge]) -> Result<Vec<RelatedAlert>> {
        let mut alerts = self.alerts_around(of).await?;
        let apart = |alert: &RelatedAlert| alert.fired_at.since(of.fired_at).max(of.fired_at.since(alert.fired_at));
        for alert in &mut alerts {
            let service = alert.service.as_ref();
            if service.is_some() && service == of.alert.service.as_ref() {
                alert.shares = Shares::Service;
            } else if alert.device_id.is_some() && alert.device_id == of.alert.device_id {
                alert.shares = Shares::Host;
            } else if edges.iter().any(|(caller, callee)| service == Some(caller) || service == Some(callee)) {
                alert.shares = Shares::Edge;
            }
        }
        alerts.retain(|alert| alert.shares != Shares::Time || apart(alert) <= TOGETHER);
        alerts.sort_by_key(|alert| (alert.shares == Shares::Time, apart(alert), alert.incident_id));
        alerts.truncate(MOST_RELATED);
        Ok(alerts)
    }

    pub(super) async fn investigated_with_same_suspect(&self, of: &Incident) -> Result<Option<IncidentId>> {
        let Some(suspect) = &of.top_suspect else { return Ok(None) };
        let find = "
            SELECT id FROM incidents
            WHERE top_suspect = $1 AND fired_at BETWEEN $2 AND $3 AND (state || '') IN ('ready', 'running') AND id <> $4
            ORDER BY fired_at LIMIT 1";
        let find = self.sql(find).bind(suspect.clone()).bind(of.fired_at - NEAR).bind(of.fired_at + NEAR);
        find.bind(of.id).value(&self.reader).await
    }

    /// Earlier investigated incidents of the same rule or suspect, those with a verdict first.
    pub async fn history(&self, of: &Incident, suspect: Option<String>) -> Result<Vec<Incident>> {
        let recent = "
            SELECT * FROM incidents WHERE id IN (
                SELECT id FROM (SELECT id FROM incidents WHERE rule = $1 AND id < $2 ORDER BY rule DESC, id DESC LIMIT 30) AS by_rule
                UNION SELECT id FROM (
                    SELECT id FROM incidents WHERE top_suspect = $3 AND id < $2 ORDER BY fired_at DESC LIMIT 30) AS by_suspect)
              AND root_cause IS NOT NULL AND reused_from IS NULL
            ORDER BY CASE WHEN feedback IS NULL THEN 1 ELSE 0 END, fired_at DESC LIMIT 3";
        let recent = self.sql(recent).bind(of.alert.rule.clone()).bind(of.id.0).bind(suspect);
        recent.all(&self.reader).await
    }
}
