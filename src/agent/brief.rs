//! The messages that open a conversation.

use crate::{
    domain::{Correlation, Incident, Locale, Message, Role, Verdict, text},
    llm::Model,
};

pub struct Brief<'a> {
    pub persona: &'a str,
    pub incident: &'a Incident,
    pub correlation: &'a Correlation,
    pub locale: &'a Locale,
    pub max_tool_calls: u32,
    pub runbook: Option<String>,
    pub history: Vec<Incident>,
}

impl Brief<'_> {
    fn start_writing_by(&self) -> u32 {
        (self.max_tool_calls * 7).div_ceil(10)
    }

    /// What the model is told about its budget after a step.
    pub(super) fn reminder(&self, step: u32) -> Option<String> {
        match self.max_tool_calls.saturating_sub(step) {
            0 => Some("No tool calls are left. Write the report now.".into()),
            left if step >= self.start_writing_by() => {
                Some(format!("{left} tool calls left. Start writing the report."))
            }
            _ => None,
        }
    }

    /// `shrink` counts the times that this model's context has overflowed.
    pub fn opening(&self, model: &Model, trail: &[Message], shrink: usize) -> Vec<Message> {
        let system = Message { model: Some(model.name.to_string()), ..Message::new(Role::System, self.persona) };
        vec![system, Message::new(Role::User, self.task(trail, shrink))]
    }

    pub(super) fn task(&self, trail: &[Message], shrink: usize) -> String {
        let steps: Vec<_> = trail.iter().filter(|message| message.step.is_some()).collect();
        let room = |step: &Message| match shrink {
            0 => usize::MAX,
            _ if step.step == Some(1) => 1400 / shrink,
            _ => 2400 / shrink / shrink / steps.len(),
        };
        let results = steps.iter().map(|step| {
            let arguments =
                if step.step == Some(1) { String::new() } else { format!(" {}", text::line(step.arguments(), 200)) };
            format!(
                "[step {}: {}{arguments}]\n{}",
                step.step.unwrap_or(0),
                step.tool_name(),
                text::clip(&step.content, room(step).max(60))
            )
        });

        let mut parts = vec![self.facts()];
        parts.extend(self.incident.work.hint.as_ref().map(|hint| format!("The operator asks: {hint}")));
        parts.push("Start from correlate_incident, which has already run:".into());
        parts.extend(results);
        if shrink == 0 {
            parts.extend(self.background());
        }
        parts.push(format!(
            "Budget: {} tool calls, of which {} used. Start writing by call {}.",
            self.max_tool_calls,
            steps.len(),
            self.start_writing_by()
        ));
        // Last, and in the user's message, is where small models obey it best.
        parts.push(format!("Write the report in {}.", self.locale.described()));
        parts.join("\n\n")
    }

    fn facts(&self) -> String {
        let Incident { alert, fired_at, .. } = self.incident;
        let firing = self.correlation.firing.as_ref();
        let number = |own: Option<f64>, recovered: Option<f64>| {
            own.map(|value| value.to_string()).or(recovered.map(text::number))
        };
        let labels: Vec<_> =
            alert.labels.iter().map(|(name, value)| format!("{name}={}", text::clip(value, 80))).collect();
        let facts = [
            ("rule", Some(alert.rule.clone())),
            ("severity", Some(alert.severity.to_string())),
            ("service", alert.service.clone()),
            ("device_id", alert.device_id.clone()),
            ("value", number(alert.value, firing.and_then(|firing| firing.value))),
            ("threshold", number(alert.threshold, firing.and_then(|firing| firing.threshold))),
            ("summary", Some(alert.summary.clone())),
            ("labels", Some(labels.join(", "))),
            ("fired_at", Some(fired_at.to_string())),
        ];
        let known =
            facts.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)));
        known.fold("Investigate this alert.".into(), |text, (name, value)| {
            format!("{text}\n{name}: {}", text::line(&value, 500))
        })
    }

    fn background(&self) -> Vec<String> {
        let recalled = |incident: &Incident| {
            let judged = incident.feedback.as_ref().and_then(|feedback| feedback.judged.as_ref());
            let cause = text::line(judged.or(incident.root_cause.as_ref()).map_or("", String::as_str), 200);
            let verdict = incident.feedback.as_ref().map(|feedback| {
                let real = feedback
                    .real_cause
                    .as_ref()
                    .map(|cause| format!("; the real cause: {}", text::line(cause, 200)))
                    .unwrap_or_default();
                format!(
                    " (an operator marked this {}{real})",
                    if feedback.verdict == Verdict::Right { "right" } else { "wrong" }
                )
            });
            cause + &verdict.unwrap_or_default()
        };
        let mut parts = Vec::new();
        parts.extend(self.runbook.as_ref().map(|runbook| format!("The team's runbook, {}", text::clip(runbook, 1400))));
        if let Some(previous) = &self.incident.root_cause {
            let judged = self
                .incident
                .feedback
                .as_ref()
                .map(|_| format!("\nJudged: {}", recalled(self.incident)))
                .unwrap_or_default();
            parts.push(format!("The previous report on this incident, which is not evidence: {previous}{judged}"));
        }
        if !self.history.is_empty() {
            let lines = self.history.iter().map(|past| {
                format!("\n- {} {}: {}", past.fired_at.format("%F"), text::clip(&past.alert.rule, 60), recalled(past))
            });
            parts.push(format!("History of earlier incidents, which is not evidence:{}", lines.collect::<String>()));
        }
        parts
    }
}
