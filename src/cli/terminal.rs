//! Incidents and reports as text. Outside text is put on one line, with no control character.

use std::io::Write;

use anyhow::Result;

use crate::{
    config::Config,
    domain::{Alert, Incident, Report, ReportStatus, Time, text::line},
    store::Page,
};

/// Unlike `println!`, does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout().lock(), "{}", text.trim_end())?)
}

/// An error and its causes, leaving out a cause that the one before has already quoted.
pub fn explain(error: &anyhow::Error) -> String {
    let causes = error.chain().map(ToString::to_string);
    causes
        .reduce(|text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
        .unwrap_or_default()
}

fn age(at: Time) -> String {
    match Time::now().since(at).as_secs() {
        seconds @ ..90 => format!("{seconds}s"),
        seconds @ ..5400 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn list(page: &Page) -> Result<String> {
    if page.incidents.is_empty() {
        return Ok("No incidents.".into());
    }
    let mut table = tabwriter::TabWriter::new(Vec::new());
    writeln!(table, "ID\tAGE\tSEVERITY\tSTATUS\tREPORT\tRULE\tABOUT\tCAUSE")?;
    for Incident { id, alert, fired_at, status, investigation, root_cause, .. } in &page.incidents {
        let about = line(
            alert.labels.get("pod").or(alert.service.as_ref()).or(alert.device_id.as_ref()).map_or("-", String::as_str),
            28,
        );
        let (rule, cause) = (line(&alert.rule, 32), line(root_cause.as_deref().unwrap_or("-"), 72));
        writeln!(
            table,
            "{id}\t{}\t{}\t{}\t{}\t{rule}\t{about}\t{cause}",
            age(*fired_at),
            alert.severity,
            status.name(),
            investigation.name()
        )?;
    }
    let more = page.next.map(|next| format!("\nFor older ones, add --before {next}")).unwrap_or_default();
    Ok(String::from_utf8(table.into_inner()?)? + &more)
}

pub fn title(alert: &Alert) -> String {
    let about: String = alert.service.iter().chain(&alert.device_id).map(|name| format!(" · {name}")).collect();
    line(&format!("{} [{}]{about}", alert.rule, alert.severity), 700)
}

pub fn report(config: &Config, incident: &Incident, report: &Report) -> String {
    let locale = report.locale.clone().unwrap_or_default();
    let [fired, status, state] =
        ["fired", incident.status.name(), report.status.name()].map(|key| locale.text(&format!("page.{key}")));
    let head = format!(
        "#{} {}\n{fired} {} · {status} · {state}",
        incident.id,
        title(&incident.alert),
        incident.fired_at.format("%F %T UTC")
    );
    format!("{head}\n{}\n{}", sections(report), config.incident_url(incident.id))
}

/// A report that has no page.
pub fn unstored_report(incident: &Incident, report: &Report) -> String {
    format!("{} · {}\n{}", title(&incident.alert), incident.fired_at.format("%F %T UTC"), sections(report))
}

fn sections(report: &Report) -> String {
    let (locale, mut text) = (&report.locale.clone().unwrap_or_default(), String::new());
    let label = |key: &str| locale.text(&format!("page.{key}"));
    let mark = |verified| label(if verified { "verified" } else { "unverified" });
    let mut section =
        |key: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                text += &format!("\n{}\n", label(key));
                // Only our own line breaks remain.
                text.extend(lines.iter().flat_map(|entry| entry.split('\n').enumerate()).map(|(place, part)| {
                    format!("{}{}\n", if place == 0 { "  " } else { "      " }, line(part, 2000))
                }));
            }
        };

    let written = report.readable();
    if let Some(Report { findings, .. }) = written {
        section(
            if report.status == ReportStatus::Ready { "root_cause" } else { "previous_cause" },
            vec![findings.root_cause.clone()],
        );
        section(
            "patient_zero",
            findings.pinpointed_target.iter().map(|p| format!("{} [{}]", p.target.label(), mark(p.verified))).collect(),
        );
        let author = findings
            .model
            .as_ref()
            .map_or(label("by_computation"), |model| locale.fill("page.by_model", &[("model", model)]));
        section("confidence", vec![format!("{:.0}% · {author}", findings.confidence * 100.0)]);
        section("chain", (1..).zip(&findings.causal_chain).map(|(place, link)| format!("{place}. {link}")).collect());
        section(
            "evidence",
            findings
                .evidence
                .iter()
                .map(|e| format!("[{}] {}\n{}", mark(e.verified), e.summary, e.quote).trim().into())
                .collect(),
        );
        section("unavailable", findings.unavailable.clone());
        let actions = findings.suggested_actions.iter().map(|action| {
            let command = action.command.as_ref().map(|command| format!("\n$ {command}")).unwrap_or_default();
            format!("[{}] {}{command}", label(&format!("danger_{}", action.danger.name())), action.label)
        });
        section("actions", actions.collect());
    }
    let suspects = written.unwrap_or(report).correlation.suspects.iter().take(5).map(|suspect| {
        format!(
            "{:.2} {}\n{}",
            suspect.score,
            suspect.target.label(),
            suspect.signals.first().map(|signal| signal.text(locale)).unwrap_or_default()
        )
    });
    section("suspects", suspects.collect());
    let note = report.reason.iter().map(|reason| format!("{}. {}", reason.text(locale), reason.remedy(locale)));
    section("note", report.kept_from.iter().map(|_| label("kept")).chain(note).collect());
    text
}
