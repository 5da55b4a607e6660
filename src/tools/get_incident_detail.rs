use super::{NoArguments, Output, ToolError, ToolSpec, Toolbox, listed};
use crate::domain::{Incident, Labels, Proof, text};

pub(super) const NAME: &str = "get_incident_detail";

pub(super) fn spec() -> ToolSpec {
    super::spec::<NoArguments>(NAME, "The alert's labels, annotations and rule, and the alerts around it.")
}

pub(super) async fn run(tools: &Toolbox, incident: &Incident) -> Result<Output, ToolError> {
    let alert = &incident.alert;
    let pairs = |labels: &Labels| {
        labels.iter().map(|(name, value)| format!("{name}={}", text::line(value, 300))).collect::<Vec<_>>().join(", ")
    };
    let ended = incident.resolved_at.map_or("still firing".into(), |at| format!("resolved {at}"));
    let mut lines = vec![format!("{} ({}), fired {}, {ended}", alert.rule, alert.severity, incident.fired_at)];
    let details = [
        ("summary", text::line(&alert.summary, 500)),
        ("value", alert.value.map(text::number).unwrap_or_default()),
        ("threshold", alert.threshold.map(text::number).unwrap_or_default()),
        ("expr", text::line(alert.expr.as_deref().unwrap_or_default(), 600)),
        ("labels", pairs(&alert.labels)),
        ("annotations", pairs(&alert.annotations)),
    ];
    lines.extend(
        details.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}")),
    );
    let related = tools.store.related_alerts(incident, &[]).await?.into_iter().map(|other| {
        let about: Vec<_> = other.service.into_iter().chain(other.device_id).collect();
        format!(
            "related: {} {} ({}, {}) {}",
            other.fired_at.clock(),
            other.rule,
            other.severity,
            other.status.name(),
            about.join(" on ")
        )
    });
    lines.push(listed(related, 10, ""));
    Ok((lines.join("\n").trim_end().into(), Proof::Observed))
}
