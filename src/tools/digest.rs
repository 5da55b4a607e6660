//! `correlate_incident`'s result as a model reads it.

use std::time::Duration;

use super::CORRELATE;
use crate::domain::{Correlation, Locale, Message, Proof, RelatedAlert, Role, Suspect, ToolCall, millis, text};

/// In bytes: about 700 tokens of text that is dense in names and numbers.
const LIMIT: usize = 2200;

fn suspect_lines(place: usize, suspect: &Suspect) -> Vec<String> {
    let symptom = suspect
        .explained_by
        .as_ref()
        .map(|cause| format!(", likely a symptom of {}", text::clip(cause, 60)))
        .unwrap_or_default();
    let unlinked = if suspect.unlinked { ", no known link to the alert" } else { "" };
    let head = format!(
        "{place}. {}, score {}, since {}{symptom}{unlinked}",
        suspect.target.label(),
        suspect.score,
        suspect.onset.clock()
    );
    let signals = suspect
        .signals
        .iter()
        .take(if place == 1 { 3 } else { 2 })
        .map(|signal| format!("   {}", signal.text(&Locale::default())));
    [head].into_iter().chain(signals).collect()
}

/// Tool call 1, which no model has to ask for.
pub fn first_step(correlation: &Correlation, related: &[RelatedAlert], took: Duration) -> Message {
    Message {
        call: Some(ToolCall { id: None, name: CORRELATE.into(), arguments: "{}".into() }),
        step: Some(1),
        proof: Proof::Observed,
        duration_ms: millis(took),
        ..Message::new(Role::Tool, digest(correlation, related))
    }
}

fn digest(correlation: &Correlation, related: &[RelatedAlert]) -> String {
    let Correlation { suspects, coverage, sources, .. } = correlation;
    let mut lines = vec![match (correlation.onset, suspects.is_empty()) {
        (Some(onset), _) => format!("Onset {onset}. Suspects, best first:"),
        (None, false) => "Nothing stands out from ordinary noise. Weak suspects:".into(),
        (None, true) if sources.is_empty() => {
            "No telemetry source is configured for this alert, so there are no suspects.".into()
        }
        (None, true) if correlation.is_blind() => "No source gave any data, so nothing is known.".into(),
        (None, true) if !correlation.gaps.is_empty() => "No suspects in the part that could be read.".into(),
        (None, true) => "Nothing stands out: no suspects.".into(),
    }];
    if let Some(notice) = &correlation.notice {
        let said = notice.signals.iter().map(|signal| signal.text(&Locale::default()));
        lines.splice(
            0..0,
            said.map(|said| {
                format!("The alert warns of this, and nothing is broken by it yet: {}: {said}", notice.target.label())
            }),
        );
    }

    let mut context = Vec::new();
    if let Some(firing) = &correlation.firing {
        let show = |name: &str, value: Option<f64>| {
            value.map(|value| format!(", {name} {}", text::number(value))).unwrap_or_default()
        };
        context.push(format!(
            "Firing series: {}{}{}",
            text::clip(&firing.chart.name, 160),
            show("value", firing.value),
            show("threshold", firing.threshold)
        ));
    }
    context.extend(
        correlation.gaps.iter().map(|gap| format!("Not available: {} ({})", gap.source, text::clip(&gap.detail, 100))),
    );
    if !coverage.left_out_metrics.is_empty() {
        context.push(format!(
            "Examined {} series; left out {}, such as {}.",
            coverage.series, coverage.left_out, coverage.left_out_metrics[0]
        ));
    }
    let mut list = |title: &str, items: Vec<String>| {
        context.extend((!items.is_empty()).then(|| text::line(&format!("{title}: {}", items.join("; ")), 260)))
    };
    list(
        "Changes",
        correlation
            .changes
            .iter()
            .map(|change| format!("{} {}: {}", change.at.clock(), change.service, text::clip(&change.summary, 60)))
            .collect(),
    );
    list("Calls", correlation.edges.iter().map(|(caller, callee)| format!("{caller} → {callee}")).collect());
    let about = |alert: &RelatedAlert| alert.service.clone().or(alert.device_id.clone()).unwrap_or_default();
    list(
        "Related alerts",
        related.iter().map(|alert| format!("{} {} {}", alert.fired_at.clock(), alert.rule, about(alert))).collect(),
    );

    // The first suspect always goes in, then the context, and then as many other suspects as fit.
    let size = |lines: &[String]| lines.iter().map(|line| line.len() + 1).sum::<usize>();
    let mut described = suspects.iter().take(5).enumerate().map(|(index, suspect)| suspect_lines(index + 1, suspect));
    lines.extend(described.next().into_iter().flatten());
    while size(&lines) + size(&context) > LIMIT && context.pop().is_some() {}
    for more in described {
        if size(&lines) + size(&more) + size(&context) > LIMIT {
            break;
        }
        lines.extend(more);
    }
    lines.extend(context);
    lines.join("\n")
}
