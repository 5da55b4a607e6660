//! From a run's ending to its findings: extraction, checking by code, and the reports that need no model.

mod actions;
mod computed;
mod confidence;
mod extract;
mod headline;
mod markdown;
mod verify;

use std::time::Duration;

pub use markdown::first_paragraph;

use crate::{
    domain::{
        AffectedWindow, Correlation, Engine, Findings, Incident, Locale, Message, Reason, Report, ReportStatus, Role,
        Time, text,
    },
    llm::{Meter, Model},
    tools::first_step,
};

/// How much of a trail a salvage reads.
const SALVAGED_MESSAGES: usize = 100;

/// All that a report is written from.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub incident: &'a Incident,
    pub correlation: &'a Correlation,
    pub trail: &'a [Message],
    pub locale: &'a Locale,
}

pub struct Summarizer<'a, 'b> {
    pub models: &'a [&'a Model],
    pub meter: &'a mut Meter<'b>,
    pub timeout: Duration,
}

/// The computed report of a diagnosis that no database holds.
pub fn unstored(incident: &Incident, correlation: Correlation, locale: &Locale) -> Report {
    let trail = [first_step(&correlation, &[], Duration::ZERO)];
    let findings = Case { incident, correlation: &correlation, trail: &trail, locale }.computed(&Reason::NoProvider);
    Report {
        incident_id: incident.id,
        generation: 1,
        status: ReportStatus::Ready,
        tool_call_count: 1,
        locale: Some(locale.clone()),
        ready_at: Some(Time::now()),
        findings,
        correlation,
        ..Report::default()
    }
}

impl Case<'_> {
    fn turns(&self) -> impl Iterator<Item = &Message> {
        self.trail.iter().filter(|message| message.role == Role::Assistant)
    }

    /// A report from the suspects alone.
    pub fn computed(&self, reason: &Reason) -> Findings {
        let mut findings = computed::findings(self);
        confidence::of_computed(&mut findings, self.correlation, reason);
        if *reason != Reason::NoProvider {
            findings.findings_md.insert_str(0, &self.note("note.computed", reason));
        }
        findings
    }

    /// A report from the model's own answer, which may have been `cut` off.
    pub async fn answered(&self, markdown: String, cut: Option<&Reason>, summarizer: Summarizer<'_, '_>) -> Findings {
        let extracted = extract::extract(self, &markdown, summarizer).await;
        let (findings, claimed) = extracted
            .unwrap_or_else(|| (Findings { root_cause: first_paragraph(&markdown), ..Findings::default() }, None));
        let findings_md = cut.map(|reason| self.note("note.salvaged", reason)).unwrap_or_default() + &markdown;
        self.checked(
            Findings { engine: Some(Engine::Model), salvaged: cut.is_some(), findings_md, ..findings },
            claimed,
        )
    }

    /// A report from a run that was cut short.
    pub async fn salvaged(&self, reason: &Reason, summarizer: Summarizer<'_, '_>) -> Findings {
        if self.turns().next().is_none() && *reason != Reason::Timeout {
            return self.computed(reason);
        }
        let computed = computed::findings(self);
        let markdown = self.what_we_found(&computed.root_cause);
        let findings_md = self.note("note.salvaged", reason) + &markdown;
        // With the budget gone, the summarizer would be refused too, or take the last of it.
        let extracted =
            if *reason == Reason::BudgetSpent { None } else { extract::extract(self, &findings_md, summarizer).await };
        match extracted {
            Some((findings, claimed)) => {
                self.checked(Findings { engine: Some(Engine::Model), salvaged: true, findings_md, ..findings }, claimed)
            }
            None => {
                let engine = Some(if self.turns().next().is_some() && *reason != Reason::BudgetSpent {
                    Engine::Model
                } else {
                    Engine::Computed
                });
                let mut findings =
                    Findings { engine, salvaged: true, findings_md, model: self.last_model(), ..computed };
                confidence::of_computed(&mut findings, self.correlation, reason);
                findings
            }
        }
    }

    fn checked(&self, mut findings: Findings, claimed: Option<f64>) -> Findings {
        let record = verify::Record::new(self.trail, &self.incident.alert);
        record.check(&mut findings);
        let names_the_unknown = record.lacks_a_name_in(&findings.root_cause);
        findings.model = self.last_model();
        findings.affected_window = findings.affected_window.or(Some(self.window()));
        findings.unavailable.extend(computed::gaps(self.correlation));
        let named = findings.pinpointed_target.as_ref().filter(|_| !findings.inconclusive);
        let zero = self
            .correlation
            .patient_zero()
            .zip(named)
            .filter(|(zero, named)| confidence::is_same(&named.target, &zero.target));
        findings.mechanism = zero.and_then(|(zero, _)| zero.mechanism);
        confidence::of_model(&mut findings, self.correlation, claimed, names_the_unknown);
        findings
    }

    fn last_model(&self) -> Option<String> {
        self.turns().last().and_then(|turn| turn.model.clone())
    }

    fn window(&self) -> AffectedWindow {
        let fired_at = self.incident.fired_at;
        AffectedWindow {
            start: self.correlation.onset.unwrap_or(fired_at).min(fired_at),
            end: self.incident.resolved_at,
        }
    }

    fn note(&self, key: &str, reason: &Reason) -> String {
        format!("> {}\n\n", self.locale.fill(key, &[("reason", &text::escape_markdown(&reason.text(self.locale)))]))
    }

    fn what_we_found(&self, summary: &str) -> String {
        let mut markdown =
            format!("## {}\n\n{}\n", self.locale.text("report.what_we_found"), text::escape_markdown(summary));
        for message in self.trail.iter().take(SALVAGED_MESSAGES) {
            if let Some(step) = message.step {
                let call =
                    text::code_span(&format!("{} {}", message.tool_name(), text::clip(message.arguments(), 200)));
                let title = self.locale.fill("report.step", &[("step", &step)]);
                markdown +=
                    &format!("\n### {title}: {call}\n\n{}\n", text::code_block(&text::clip(&message.content, 1200)));
            } else if message.role == Role::Assistant && !message.content.is_empty() {
                markdown += &format!("\n{}\n", text::escape_markdown(&text::clip(&message.content, 600)));
            }
        }
        markdown
    }
}
