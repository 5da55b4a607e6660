//! One investigation: correlate, investigate, extract, verify.

use anyhow::Context;
use tokio::time::Instant;

use crate::{
    agent::{Agent, Brief, Ending, PERSONA, Stale, Trail, patiently},
    app::App,
    archive,
    domain::{Correlation, Incident, Locale, Message, Reason},
    gather::{Effort, Gathered},
    llm::{Meter, Model, Models},
    report::{Case, Summarizer},
    store::{Lease, Outcome},
    tools::{Toolbox, first_step},
};

const MOST_TOOL_CALLS: usize = 1000;

/// What all of a pod's investigations share.
pub(super) struct Investigator {
    app: App,
    persona: String,
    pub toolbox: Toolbox,
    pub models: Models,
}

impl Investigator {
    pub fn new(app: App) -> anyhow::Result<Self> {
        let App { config, store, redactor, metrics, .. } = app.clone();
        let persona = match &config.investigator.persona_file {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("bad setting `investigator.persona_file`: can't read {}", path.display()))?,
            None => PERSONA.into(),
        };
        anyhow::ensure!(!persona.trim().is_empty(), "bad setting `investigator.persona_file`: the file is empty");
        let models = Models::new(&config, &redactor, &metrics)?;
        Ok(Self {
            persona: persona.replace('\0', ""),
            toolbox: Toolbox::new(config, store, redactor, metrics)?,
            models,
            app,
        })
    }

    pub fn locale_of(&self, incident: &Incident) -> Locale {
        incident.work.locale.clone().unwrap_or_else(|| self.app.config.investigator.locale.clone())
    }

    pub async fn run(&self, lease: Lease, incident: &Incident) -> Result<Outcome, Stale> {
        let run = Investigation {
            investigator: self,
            lease,
            incident,
            locale: self.locale_of(incident),
            models: self.models.investigators(incident.alert.severity),
            deadline: Instant::now() + self.app.config.investigator.timeout,
        };
        let mut trail = Trail::load(&self.app.store, lease).await;
        if !trail.messages().is_empty() {
            let stored = patiently(|| self.app.store.stored_report(lease.job)).await.unwrap_or_default();
            return run.investigate(&stored.correlation, None, &mut trail).await;
        }
        let (started, work) = (Instant::now(), &incident.work);
        let effort = if work.requested > 1 && !work.lane.is_paced() { Effort::Fresh } else { Effort::Usual };
        let gathered = patiently(|| self.toolbox.gather(incident, effort)).await;
        let (correlation, first_step) = run.correlate(gathered, started).await;
        run.investigate(&correlation, Some(first_step), &mut trail).await
    }
}

struct Investigation<'a> {
    investigator: &'a Investigator,
    lease: Lease,
    incident: &'a Incident,
    locale: Locale,
    /// The first choice, then the fallback.
    models: Vec<&'a Model>,
    deadline: Instant,
}

impl Investigation<'_> {
    /// The scene is stored while it is ranked, and let go before a model begins.
    async fn correlate(&self, gathered: Gathered, started: Instant) -> (Correlation, Message) {
        let store = &self.investigator.app.store;
        let (correlation, ()) =
            tokio::join!(gathered.diagnose(), archive::keep(&self.investigator.app, self.lease.job, &gathered));
        let related = patiently(|| store.related_alerts(self.incident, &correlation.edges)).await;
        let step = first_step(&correlation, &related, started.elapsed());
        (correlation, step)
    }

    /// A resumed run has its first step already.
    async fn investigate(
        &self,
        correlation: &Correlation,
        first_step: Option<Message>,
        trail: &mut Trail<'_>,
    ) -> Result<Outcome, Stale> {
        let brief = self.brief(correlation).await;
        if let Some(first_step) = first_step {
            trail.open(correlation, self.opening(first_step, &brief)).await?;
        }
        let outcome = self.conclude(&brief, trail).await?;
        Ok(self.unless_worse_than_before(outcome, correlation).await)
    }

    async fn brief<'a>(&'a self, correlation: &'a Correlation) -> Brief<'a> {
        let Investigator { app, persona, toolbox, .. } = self.investigator;
        let mut brief = Brief {
            persona,
            incident: self.incident,
            correlation,
            locale: &self.locale,
            max_tool_calls: app.config.investigator.max_tool_calls.get().min(MOST_TOOL_CALLS) as u32,
            runbook: None,
            history: Vec::new(),
        };
        if !self.models.is_empty() {
            let suspect = correlation.patient_zero().map(|suspect| suspect.target.name());
            brief.history = patiently(|| app.store.history(self.incident, suspect.clone())).await;
            if let Some(runbooks) = &toolbox.runbooks {
                let runbook = runbooks.named(&self.incident.alert.rule).await;
                brief.runbook = runbook.map(|text| app.redactor.clean(&text).into_owned());
            }
        }
        brief
    }

    fn opening(&self, first_step: Message, brief: &Brief<'_>) -> Vec<Message> {
        let mut opening = vec![first_step];
        opening.extend(self.models.first().map(|model| brief.opening(model, &opening, 0)).unwrap_or_default());
        opening
    }

    async fn conclude(&self, brief: &Brief<'_>, trail: &mut Trail<'_>) -> Result<Outcome, Stale> {
        let Investigator { app, toolbox, models, .. } = self.investigator;
        let Brief { incident, correlation, locale, .. } = *brief;
        if self.models.is_empty() {
            let findings =
                Case { incident, correlation, trail: trail.messages(), locale }.computed(&Reason::NoProvider);
            return Ok(Outcome { findings: Some(findings), reason: Some(Reason::NoProvider), ..Outcome::default() });
        }
        let (tools, unavailable) = toolbox.specs().await;
        let mut meter = Meter::new(&app.store, &app.config.budget, trail.messages());
        let agent = Agent { incident, brief, models: &self.models, toolbox, tools: &tools, deadline: self.deadline };
        let ending = agent.investigate(trail, &mut meter).await?;

        let case = Case { incident, correlation, trail: trail.messages(), locale };
        let timeout = app.config.models.summarizer_timeout;
        let summarizer = Summarizer { models: &models.summarizers(), meter: &mut meter, timeout };
        let is_unserved = matches!(ending, Ending::Unserved(_));
        let (mut findings, reason) = match ending {
            Ending::Answered(markdown, cut) => (case.answered(markdown, cut.as_ref(), summarizer).await, cut),
            Ending::CutShort(reason) | Ending::Unserved(reason) => {
                (case.salvaged(&reason, summarizer).await, Some(reason))
            }
        };
        findings.unavailable.extend(unavailable);
        findings.usage = meter.close().await;
        Ok(Outcome { findings: Some(findings), reason, is_unserved, ..Outcome::default() })
    }

    /// A run that went wrong leaves a better report in its place.
    async fn unless_worse_than_before(&self, mut outcome: Outcome, correlation: &Correlation) -> Outcome {
        let earlier = patiently(|| self.investigator.app.store.last_ready_report(self.incident)).await;
        let own = earlier.filter(|earlier| earlier.reused_from.is_none());
        if let Some((earlier, findings)) = own.zip(outcome.findings.as_ref())
            && earlier.outranks(findings, outcome.reason.as_ref(), &correlation.gaps)
        {
            let unread: Vec<_> = correlation.gaps.iter().map(|gap| gap.source.as_str()).collect();
            let failure = outcome.reason.take().filter(|reason| *reason != Reason::NoProvider);
            outcome.reason = failure.or(Some(Reason::Sources(unread.join(", "))));
            outcome.kept_from = Some(earlier.generation);
        }
        outcome
    }
}
