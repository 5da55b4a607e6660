//! The report that needs no model.

use super::Case;
use crate::{
    domain::{Action, Correlation, Danger, Engine, Evidence, Findings, Kind, Locale, Pinpoint, Signal, Suspect, text},
    tools::CORRELATE,
};

pub(super) fn gaps(correlation: &Correlation) -> impl Iterator<Item = String> {
    correlation.gaps.iter().map(|gap| format!("{}: {}", gap.source, gap.detail))
}

pub(super) fn findings(case: &Case<'_>) -> Findings {
    let Case { correlation, locale, .. } = *case;
    let zero = correlation.patient_zero();
    let digest = case.trail.first().map_or("", |step| &step.content);
    let evidence = zero.iter().flat_map(|suspect| &suspect.signals).filter_map(|signal| {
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
        root_cause: root_cause(correlation, locale),
        inconclusive: zero.is_none(),
        affected_window: Some(case.window()),
        pinpointed_target: zero.map(|suspect| Pinpoint { target: suspect.target.clone(), verified: true }),
        causal_chain: zero.map(|suspect| chain(case, suspect)).unwrap_or_default(),
        unavailable: gaps(correlation).collect(),
        evidence: evidence.collect(),
        suggested_actions: zero.map(|suspect| actions(case, suspect)).unwrap_or_default(),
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

fn root_cause(correlation: &Correlation, locale: &Locale) -> String {
    let about = |key: &str, suspect: &Suspect| {
        // A change is part of the story even where another signal is stronger.
        let change = suspect.signals.iter().skip(1).find(|signal| matches!(signal.kind, Kind::Change | Kind::Rollout));
        // The suspects' list has the metric's name, and a service's host.
        let unnamed =
            suspect.signals.iter().take(1).chain(change).map(|signal| Signal { name: String::new(), ..signal.clone() });
        let why = unnamed.map(|signal| signal.text(locale)).collect::<Vec<_>>().join("; ");
        let target = suspect.target.service.clone().unwrap_or_else(|| suspect.target.label());
        locale.fill(key, &[("target", &target), ("why", &why), ("time", &suspect.onset.clock())])
    };
    match correlation.suspects.first() {
        Some(first) if correlation.stands_out => about("report.cause", first),
        Some(first) => about("report.weak", first),
        None if correlation.sources.is_empty() => locale.text("report.no_source"),
        None if correlation.gaps.len() >= correlation.sources.len() => locale.text("report.no_data"),
        None => locale.text("report.nothing"),
    }
}

/// From the suspect, up through its callers, to the alert.
fn chain(case: &Case<'_>, zero: &Suspect) -> Vec<String> {
    let Case { incident, correlation, locale, .. } = *case;
    let link = |suspect: &Suspect| format!("{}: {}", suspect.target.name(), why(suspect, locale, 1));
    let graph = crate::correlate::Graph::new(&correlation.edges);
    let path = graph.path(incident.alert.service.as_deref().unwrap_or_default(), &zero.target.name());
    let mut chain = vec![link(zero)];
    for (caller, callee) in path.iter().rev() {
        let suspect = correlation.suspects.iter().find(|suspect| suspect.target.service.as_ref() == Some(caller));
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

/// A name goes into a command only if no shell gives any of its characters a meaning.
fn plain(name: &str) -> Option<&str> {
    Some(name)
        .filter(|name| !name.starts_with('-') && name.chars().all(|c| c.is_ascii_alphanumeric() || "._/:-".contains(c)))
}

fn actions(case: &Case<'_>, Suspect { target, signals, .. }: &Suspect) -> Vec<Action> {
    let action = |key: &str, command: Option<String>, danger| Action {
        label: case.locale.fill(key, &[("target", &target.name())]),
        command,
        danger,
    };
    let mut actions = Vec::new();
    if signals.iter().any(|signal| matches!(signal.kind, Kind::Change | Kind::Rollout)) {
        actions.push(action("action.review_change", None, Danger::Low));
    }
    if let Some(pid) = target.pid {
        actions.push(action(
            "action.inspect_process",
            Some(format!("ps -o pid,user,%cpu,rss,etime,args -p {pid}")),
            Danger::Low,
        ));
        actions.push(action("action.stop_process", Some(format!("kill {pid}")), Danger::High));
    } else if let Some(cmd) = &target.cmd {
        actions.push(action("action.inspect_process", plain(cmd).map(|cmd| format!("pgrep -a {cmd}")), Danger::Low));
    } else if let Some(file) = &target.file {
        actions.push(action(
            "action.inspect_disk",
            plain(file).filter(|file| file.starts_with('/')).map(|file| format!("du -xh -d 2 {file} | sort -h | tail")),
            Danger::Low,
        ));
    } else if let Some(pod) = target.pod.as_deref().and_then(plain) {
        actions.push(action(
            "action.inspect_pod",
            Some(format!("kubectl get pods -A -o wide --field-selector metadata.name={pod}")),
            Danger::Low,
        ));
    } else {
        actions.push(action("action.inspect", None, Danger::Low));
    }
    actions
}
