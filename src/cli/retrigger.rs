use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};

use super::{require_database, terminal};
use crate::{
    app::App,
    config::Config,
    domain::{Incident, IncidentId, Locale, Report, ReportStatus, Retrigger, text},
    queue::Event,
    store::{Bulk, Retriggered},
};

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true)))]
pub struct Arguments {
    /// Each stops its run, if it has one, and starts again at once
    #[arg(value_name = "ID", group = "which", value_delimiter = ',')]
    ids: Vec<IncidentId>,
    /// Every skipped incident, most severe first, as slots come free
    #[arg(long, group = "which")]
    skipped: bool,
    /// Every failed incident, likewise
    #[arg(long, group = "which")]
    failed: bool,
    /// Every incident whose report no model wrote, likewise
    #[arg(long, group = "which")]
    computed: bool,
    /// The report's language, such as de or zh-CN
    #[arg(long)]
    locale: Option<Locale>,
    /// Where to look, in plain words
    #[arg(long)]
    hint: Option<String>,
    /// Wait for the reports and print them; fails unless all are ready
    #[arg(long)]
    wait: bool,
}

pub async fn run(config: Config, arguments: Arguments) -> Result<()> {
    require_database(&config)?;
    let app = App::open(config).await?;
    let request = Retrigger { locale: arguments.locale, hint: app.note(arguments.hint) };
    let (mut requested, mut failures) = (Vec::new(), Vec::new());
    for id in arguments.ids {
        match app.retrigger(id, request.clone(), None).await? {
            Retriggered::Requested(_) => requested.push(id),
            Retriggered::BelowFloor => failures.push(format!("incident {id}: severity below floor")),
            Retriggered::NotFound => failures.push(format!("there is no incident {id}")),
        }
    }
    for (_, bulk) in
        [(arguments.skipped, Bulk::Skipped), (arguments.failed, Bulk::Failed), (arguments.computed, Bulk::Computed)]
            .into_iter()
            .filter(|(chosen, _)| *chosen)
    {
        let jobs = app.store.retrigger_in_bulk(bulk, &request, app.floor().await?, i64::MAX).await?;
        requested.extend(jobs.into_iter().map(|job| job.incident_id));
        app.queue.announce(Event::Owed).await;
    }
    match requested[..] {
        [id] => eprintln!("Incident {id} will be investigated again."),
        [] if !failures.is_empty() => {}
        _ => eprintln!("{} incidents will be investigated again.", requested.len()),
    }
    if !requested.is_empty() && app.store.fleet().await?.pods == 0 {
        eprintln!("No investigator is running. The work waits for one.");
    }
    for &id in requested.iter().filter(|_| arguments.wait) {
        let (incident, report) = wait(&app, id, requested.len() == 1).await?;
        let outcome = if report.status == ReportStatus::Ready {
            &report.findings.root_cause
        } else {
            report.status_reason.as_deref().unwrap_or_default()
        };
        let summary = format!("#{id} {}: {}", report.status.name(), text::line(outcome, 160));
        terminal::print(&if requested.len() == 1 {
            terminal::report(&app.config, &incident, &report)
        } else {
            summary.clone()
        })?;
        failures.extend((report.status != ReportStatus::Ready).then_some(summary));
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

/// Until the incident's newest generation has ended. Steps go to standard error as they happen.
pub async fn wait(app: &App, id: IncidentId, show_steps: bool) -> Result<(Incident, Report)> {
    let mut shown = 0;
    loop {
        let incident = app.store.incident(id).await?.with_context(|| format!("incident {id} is gone"))?;
        let report = app.store.report(&incident, None).await?.unwrap_or_default();
        if show_steps && report.tool_call_count > shown {
            for step in app
                .store
                .trail(report.job())
                .await?
                .iter()
                .filter(|message| message.step.is_some_and(|step| i64::from(step) > shown))
            {
                eprintln!(
                    "  step {}: {}",
                    step.step.unwrap_or(0),
                    text::line(&format!("{} {}", step.tool_name(), step.arguments().trim_start_matches("{}")), 110)
                );
            }
            shown = report.tool_call_count;
        }
        if report.status.is_final() {
            return Ok((incident, report));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
