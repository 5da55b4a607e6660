//! Block Kit messages. Outside text goes only into `plain_text`, escaped, where it can mention nobody.

use serde_json::{Value, json};

use crate::{
    config::Config,
    domain::{Incident, Locale, Report, text},
};

/// The incidents that a digest names.
pub(super) const LISTED: usize = 10;

/// At most `limit` characters once escaped, and never half an entity.
fn escaped(text: &str, limit: usize) -> String {
    let mut out = String::new();
    let mut length = 0;
    for c in text::line(text, limit).chars() {
        let piece = match c {
            '&' => "&amp;".into(),
            '<' => "&lt;".into(),
            '>' => "&gt;".into(),
            // A client that parses names on its own would still find a bare @channel.
            '@' => "@\u{200b}".into(),
            c => c.to_string(),
        };
        length += piece.encode_utf16().count();
        if length >= limit {
            return out + "…";
        }
        out += &piece;
    }
    if out.is_empty() { "–".into() } else { out }
}

fn plain(text: &str, limit: usize) -> Value {
    json!({"type": "plain_text", "text": escaped(text, limit), "emoji": false})
}

fn link(url: &str, label: &str) -> Value {
    json!({"type": "context", "elements": [{"type": "mrkdwn", "verbatim": true, "text": format!("<{}|{label}>", url.replace('&', "&amp;"))}]})
}

fn title(incident: &Incident) -> String {
    let about = incident
        .alert
        .service
        .as_ref()
        .or(incident.alert.device_id.as_ref())
        .map(|name| format!(" · {name}"))
        .unwrap_or_default();
    format!("[{}] {}{about}", incident.alert.severity, incident.alert.rule)
}

fn cause(report: &Report, locale: &Locale) -> String {
    match &report.reason {
        Some(reason) if report.findings.root_cause.is_empty() => reason.text(locale),
        _ => report.findings.root_cause.clone(),
    }
}

fn envelope(summary: &str, blocks: Vec<Value>) -> Value {
    json!({"text": escaped(summary, 300), "blocks": blocks, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

pub(super) fn message(config: &Config, incident: &Incident, report: &Report) -> Value {
    let (locale, findings) = (report.locale.clone().unwrap_or_default(), &report.findings);
    let mark = |verified| locale.text(if verified { "page.verified" } else { "page.unverified" });
    let mut fields = Vec::new();
    if let Some(pinpoint) = &findings.pinpointed_target {
        fields.push(plain(
            &format!("{} ({}): {}", locale.text("page.patient_zero"), mark(pinpoint.verified), pinpoint.target.label()),
            500,
        ));
    }
    fields.push(plain(&format!("{}: {:.0}%", locale.text("page.confidence"), findings.confidence * 100.0), 100));
    let mut blocks = vec![
        json!({"type": "header", "text": plain(&title(incident), 150)}),
        json!({"type": "section", "text": plain(&cause(report, &locale), 2000), "fields": fields}),
    ];
    let shown = findings.evidence.iter().enumerate().filter(|(place, evidence)| *place < 3 || !evidence.verified);
    let evidence =
        shown.map(|(_, evidence)| evidence).map(|evidence| format!("{}: {}", mark(evidence.verified), evidence.quote));
    let notes = evidence.chain(report.reason.as_ref().map(|reason| reason.text(&locale)));
    blocks.extend(notes.map(|note| json!({"type": "context", "elements": [plain(&note, 400)]})));
    blocks.push(link(&config.incident_url(incident.id), &locale.text("slack.open")));
    envelope(&format!("{}: {}", title(incident), cause(report, &locale)), blocks)
}

pub(super) fn digest(config: &Config, reports: &[(Incident, Report)], total: usize) -> Value {
    let locale = &config.investigator.locale;
    let heading = locale.fill("slack.digest", &[("count", &total)]);
    let mut blocks = vec![json!({"type": "header", "text": plain(&heading, 150)})];
    for (incident, report) in reports {
        let findings = &report.findings;
        let is_doubtful = findings.evidence.iter().any(|evidence| !evidence.verified)
            || findings.pinpointed_target.as_ref().is_some_and(|p| !p.verified);
        let doubt = if is_doubtful { format!(", {}", locale.text("page.unverified")) } else { String::new() };
        let line =
            format!("{} ({:.0}%{doubt}): {}", title(incident), findings.confidence * 100.0, cause(report, locale));
        blocks.extend([
            json!({"type": "section", "text": plain(&line, 400)}),
            link(&config.incident_url(incident.id), &locale.text("slack.open")),
        ]);
    }
    blocks.push(link(&format!("{}/alerts/incidents", config.public_url()), &locale.text("page.all_incidents")));
    envelope(&heading, blocks)
}
