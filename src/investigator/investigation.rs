//! One investigation: correlate, investigate, extract, verify.

use tokio::time::Instant;

use super::Pod;
use crate::{
    agent::{Agent, Brief, Ending, Stale, Trail, patiently},
    domain::{Correlation, Incident, Locale, Message, Proof, Reason, Role, ToolCall, millis},
    llm::Meter,
    report::{Case, Summarizer},
    store::{Lease, Outcome},
    tools::{CORRELATE, Effort, digest},
};

impl Pod {
    pub(super) async fn run(&self, lease: Lease, incident: &Incident) -> Result<Outcome, Stale> {
        let (config, store, locale) = (&self.app.config, &self.app.store, &self.locale_of(incident));
        let deadline = Instant::now() + config.investigator.timeout;
        let models = self.models.investigators(incident.alert.severity);
        let outcome = |findings, reason| Outcome {
            findings: Some(findings),
            reason,
            channels: self.notifier.route(&incident.alert),
            paced: incident.work.lane.is_paced(),
        };

        let mut trail = Trail::load(store, lease).await;
        let (correlation, mut opening) = match trail.messages() {
            [] => self.correlate(incident).await,
            _ => (patiently(|| store.stored_report(lease.job)).await.unwrap_or_default().correlation, Vec::new()),
        };
        let brief = self.brief(incident, &correlation, locale).await;
        if !opening.is_empty() {
            opening.extend(models.first().map(|model| brief.opening(model, &opening, 0)).unwrap_or_default());
            trail.open(&correlation, opening).await?;
        }
        if models.is_empty() {
            let case = Case { incident, correlation: &correlation, trail: trail.messages(), locale };
            return Ok(outcome(case.computed(&Reason::NoProvider), Some(Reason::NoProvider)));
        }

        let (tools, unavailable) = self.toolbox.specs().await;
        let mut meter = Meter::new(store, &config.budget, trail.messages());
        let agent = Agent { incident, brief: &brief, models: &models, toolbox: &self.toolbox, tools: &tools, deadline };
        let ending = agent.investigate(&mut trail, &mut meter).await?;

        let case = Case { incident, correlation: &correlation, trail: trail.messages(), locale };
        let summarizer = Summarizer {
            models: &self.models.summarizers(),
            meter: &mut meter,
            timeout: config.models.summarizer_timeout,
        };
        let (mut findings, reason) = match ending {
            Ending::Answered(markdown, cut) => (case.answered(markdown, cut.as_ref(), summarizer).await, cut),
            Ending::CutShort(reason) => (case.salvaged(&reason, summarizer).await, Some(reason)),
        };
        findings.unavailable.extend(unavailable);
        findings.usage = meter.close().await;
        Ok(outcome(findings, reason))
    }

    /// Tool call 1, which no model has to ask for.
    async fn correlate(&self, incident: &Incident) -> (Correlation, Vec<Message>) {
        let started = Instant::now();
        let effort =
            if incident.work.requested > 1 && !incident.work.lane.is_paced() { Effort::Fresh } else { Effort::Usual };
        let correlation = patiently(|| self.toolbox.correlate(incident, effort)).await;
        let related = patiently(|| self.app.store.related_alerts(incident, &correlation.edges)).await;
        let step = Message {
            call: Some(ToolCall { id: None, name: CORRELATE.into(), arguments: "{}".into() }),
            step: Some(1),
            proof: Proof::Observed,
            duration_ms: millis(started.elapsed()),
            ..Message::new(Role::Tool, digest(&correlation, &related))
        };
        (correlation, vec![step])
    }

    async fn brief<'a>(
        &'a self,
        incident: &'a Incident,
        correlation: &'a Correlation,
        locale: &'a Locale,
    ) -> Brief<'a> {
        let max_tool_calls = self.app.config.investigator.max_tool_calls.get().min(1000) as u32;
        let mut brief = Brief {
            persona: &self.persona,
            incident,
            correlation,
            locale,
            max_tool_calls,
            runbook: None,
            history: Vec::new(),
        };
        if self.claimant.has_model {
            let suspect = correlation.patient_zero().map(|suspect| suspect.target.name());
            brief.history = patiently(|| self.app.store.history(incident, suspect.clone())).await;
            if let Some(runbooks) = &self.toolbox.runbooks {
                brief.runbook =
                    runbooks.named(&incident.alert.rule).await.map(|text| self.app.redactor.clean(&text).into_owned());
            }
        }
        brief
    }
}
