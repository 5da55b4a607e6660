//! The alerts that Prometheus had firing at a moment, from its `ALERTS` series.

use std::{cmp::Reverse, time::Duration};

use anyhow::{Context, Result};

use crate::{
    config::Config,
    domain::{Alert, Incident, Series, Severity, Time, Window},
    sources::{AlertingRule, Prometheus},
};

const FIRING: &str = r#"ALERTS{alertstate="firing"}"#;
/// How far back an alert's beginning is looked for.
const LOOK_BACK: Duration = Duration::from_secs(24 * 3600);
const STEP: Duration = Duration::from_secs(15);
/// People remember a time roughly.
const ABOUT_THEN: Duration = Duration::from_secs(5 * 60);

/// When its last stretch of firing began.
fn began(series: &Series) -> Option<Time> {
    let mut stretches = series.samples.chunk_by(|earlier, later| u64::from(later.0 - earlier.0) <= 2 * STEP.as_secs());
    Some(Time::from_secs(stretches.next_back()?.first()?.0))
}

fn incident(mut series: Series, rules: &[AlertingRule], config: &Config) -> Option<Incident> {
    let fired_at = began(&series)?;
    series.labels.remove("alertstate");
    let (labels, names) = (series.labels, &config.labels);
    let rule = labels.get("alertname")?.clone();
    // One name often has a rule for each severity.
    let agreement =
        |known: &&AlertingRule| known.labels.iter().filter(|(name, value)| labels.get(*name) == Some(value)).count();
    let alert = Alert {
        expr: rules.iter().filter(|known| known.name == rule).max_by_key(agreement).map(|known| known.query.clone()),
        severity: labels.get("severity").and_then(|severity| severity.parse().ok()).unwrap_or(Severity::Warning),
        service: names.service_of(&labels).map(String::from),
        device_id: names.host_of(&labels).map(String::from),
        rule,
        labels,
        ..Alert::default()
    };
    Some(Incident { alert, fired_at, ..Incident::default() })
}

/// The most severe first, and then the newest. Those that the settings ignore are left out.
pub async fn at(moment: Time, servers: &[(&str, &Prometheus)], config: &Config) -> Result<Vec<Incident>> {
    anyhow::ensure!(
        !servers.is_empty(),
        "only a Prometheus can list its alerts: name what was in trouble with --service or --host"
    );
    let mut incidents = Vec::new();
    for (name, server) in servers {
        let recent = format!("{FIRING} and last_over_time({FIRING}[{}s] @ {})", ABOUT_THEN.as_secs(), moment.secs());
        let reply = server
            .range(&recent, Window::ending(moment, LOOK_BACK), STEP)
            .await
            .with_context(|| format!("can't ask {name} for its alerts"))?;
        // A server that only stores has no rules, and an investigation can do without them.
        let rules = server.alerting_rules().await.unwrap_or_default();
        incidents.extend(reply.series.into_iter().filter_map(|series| incident(series, &rules, config)));
    }
    incidents.retain(|incident| !config.ignores(&incident.alert));
    incidents.sort_by_key(|incident| Reverse((incident.alert.severity, incident.fired_at)));
    Ok(incidents)
}
