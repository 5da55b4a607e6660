//! The report that needs no model.

use super::{Case, actions::actions, headline::root_cause};
use crate::{
    domain::{Correlation, Engine, Evidence, Findings, Locale, Pinpoint, Suspect, text},
    tools::CORRELATE,
};

pub(super) fn gaps(correlation: &Correlation) -> impl Iterator<Item = String> {
    correlation.gaps.iter().map(|gap| format!("{}: {}", gap.source, gap.detail))
}

pub(super) fn findings(case: &Case<'_>) -> Findings {
    let Case { correlation, locale, .. } = *case;
    let zero = correlation.patient_zero();
    let explained = zero.or(correlation.notice.as_ref());
    let digest = case.trail.first().map_or("", |step| &step.content);
    let evidence = explained.iter().flat_map(|suspect| &suspect.signals).filter_map(|signal| {
        let quote = signal.text(&Locale::default());
        let summary =
            locale.fill("report.since", &[("kind", &signal.kind.text(locale)), ("time", &signal.onset.clock())]);
        digest.contains(&quote).then(|| Evidence {
            step: Some(1),
            tool: CORRELATE.into(),
            quote,
            summary,
            verified: true,
        })
    });
    let mut findings = Findings {
        engine: Some(Engine::Computed),
        root_cause: root_cause(correlation, &case.incident.alert, locale),
        inconclusive: explained.is_none(),
        mechanism: explained.and_then(|suspect| suspect.mechanism),
        affected_window: Some(case.window()),
        pinpointed_target: zero.map(|suspect| Pinpoint { target: suspect.target.clone(), verified: true }),
        causal_chain: zero.map(|suspect| chain(case, suspect)).unwrap_or_default(),
        unavailable: gaps(correlation).collect(),
        evidence: evidence.collect(),
        suggested_actions: explained.map(|suspect| actions(suspect, locale)).unwrap_or_default(),
        ..Findings::default()
    };
    findings.findings_md = text::escape_markdown(&findings.root_cause) + "\n";
    if !correlation.suspects.is_empty() {
        findings.findings_md += &format!("\n## {}\n\n", locale.text("page.suspects"));
    }
    for (place, suspect) in (1..).zip(correlation.suspects.iter().take(5)) {
        findings.findings_md += &format!(
            "{place}. {}: {}\n",
            text::code_span(&suspect.target.label()),
            text::escape_markdown(&why(suspect, locale, 3))
        );
    }
    findings
}

fn why(suspect: &Suspect, locale: &Locale, signals: usize) -> String {
    suspect.signals.iter().take(signals).map(|signal| signal.text(locale)).collect::<Vec<_>>().join("; ")
}

/// From the suspect, up through its callers, to the alert.
fn chain(case: &Case<'_>, zero: &Suspect) -> Vec<String> {
    let Case { incident, correlation, locale, .. } = *case;
    let link = |suspect: &Suspect| format!("{}: {}", suspect.target.name(), why(suspect, locale, 1));
    let graph = crate::correlate::Graph::new(correlation.edges.iter().cloned());
    let path = graph.path(&incident.alert.service.clone().unwrap_or_default(), &zero.target.name());
    let mut chain = vec![link(zero)];
    for (caller, callee) in path.iter().rev() {
        let suspect = correlation.suspects.iter().find(|suspect| suspect.target.service.as_ref() == Some(*caller));
        chain
            .push(suspect.map_or_else(|| locale.fill("report.calls", &[("caller", caller), ("callee", callee)]), link));
    }
    let host = correlation
        .suspects
        .iter()
        .find(|suspect| suspect.target.service.is_none() && suspect.explained_by == Some(zero.target.name()));
    chain.extend(host.map(link));
    chain.push(locale.fill("report.fired", &[("rule", &incident.alert.rule), ("time", &incident.fired_at.clock())]));
    chain
}
