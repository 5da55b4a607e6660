//! One investigation from the command line, with no daemon and no database.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tokio_util::sync::CancellationToken;

use super::{firing, replay, retrigger::wait, scratch::Scratch, terminal};
use crate::{
    archive,
    config::{Config, Secret, SecretUrl, Source},
    domain::{
        Alert, Incident, Labels, Report, Severity, Target, Time,
        episode::{Notice, Sender},
        text,
    },
    gather::{Effort, Errand, Gatherer},
    investigator::Pod,
    report,
    scene::{Reading, Scene, SceneFile},
};

/// Clocks differ a little.
const FUTURE: Duration = Duration::from_secs(60);
const MOST_ALERTS: usize = 10;
const UNNAMED_RULE: &str = "Investigation";

#[derive(Args)]
pub struct Arguments {
    /// The address of a Prometheus, in place of a settings file
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// The address of a Loki
    #[arg(long, value_name = "URL")]
    loki: Option<String>,
    /// The service that was in trouble [default: those of the alerts that Prometheus had firing]
    #[arg(long)]
    service: Option<String>,
    #[arg(long)]
    namespace: Option<String>,
    #[arg(long)]
    cluster: Option<String>,
    /// The host that was in trouble
    #[arg(long)]
    host: Option<String>,
    /// The alert's name
    #[arg(long)]
    rule: Option<String>,
    /// The alert's PromQL, which tells when its symptom began
    #[arg(long)]
    expr: Option<String>,
    /// RFC 3339, or such as "2h ago" [default: now]
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    at: Option<Time>,
    /// Print each report as the API gives it, on one line
    #[arg(long)]
    json: bool,
    /// Also write the scene to this file, for `replay`
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
}

fn moment(written: &str) -> Result<Time, String> {
    let (now, lower) = (Time::now(), written.trim().to_lowercase());
    let ago = lower.strip_suffix("ago").or(lower.trim_start_matches("now").strip_prefix('-')).unwrap_or(&lower);
    let at = match humantime::parse_duration(ago.trim()) {
        _ if lower == "now" => now,
        Ok(ago) => now - ago,
        Err(_) => written.parse().map_err(|problem| format!("{problem}, or like \"2h ago\""))?,
    };
    if at.since(now) > FUTURE { Err(format!("{at} is in the future")) } else { Ok(at.min(now)) }
}

fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(String::from)
}

fn show_progress(reading: &Reading, took: Duration) {
    let lines: usize = reading.logs.streams.iter().map(|stream| stream.lines.len()).sum();
    let counts = [
        (reading.metrics.series.len(), "series"),
        (lines, "lines"),
        (reading.traces.len(), "traces"),
        (reading.kubernetes.iter().flat_map(|it| &it.pods).flatten().count(), "pods"),
    ];
    let found = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    let found: Vec<_> = found.chain(reading.gap.as_deref().map(|gap| text::line(gap, 300))).collect();
    let found = if found.is_empty() { "nothing notable".into() } else { found.join("; ") };
    eprintln!("  {}: {found} ({:.1} s)", reading.source, took.as_secs_f32());
}

impl Arguments {
    fn add_sources(&self, config: &mut Config) -> Result<()> {
        for (name, url) in [("prometheus", &self.prometheus), ("loki", &self.loki)] {
            let Some(url) = given(url) else { continue };
            let url =
                SecretUrl::try_from(Secret::new(&url)).map_err(|problem| anyhow::anyhow!("--{name}: {problem}"))?;
            config.sources.insert(name.into(), Source::at(Some(url)));
        }
        ensure!(
            !config.sources.is_empty(),
            "there is no source to read: add --prometheus URL, or name one in inquest.toml"
        );
        Ok(())
    }

    /// The alert that the arguments describe.
    fn alert(&self, config: &Config) -> Alert {
        let typed = given(&self.service).map(|name| Target::typed(&name)).unwrap_or_default();
        let scope = [
            (&config.labels.namespace, &self.namespace.clone().or(typed.namespace)),
            (&config.labels.cluster, &self.cluster),
        ];
        let labels: Labels =
            scope.into_iter().filter_map(|(names, value)| Some((names.first()?.clone(), given(value)?))).collect();
        let redactor = config.redactor("");
        Alert {
            rule: given(&self.rule).unwrap_or(UNNAMED_RULE.into()),
            severity: Severity::Warning,
            service: typed.service.or(typed.file),
            device_id: given(&self.host),
            expr: given(&self.expr).map(|expr| redactor.clean(&expr).into_owned()),
            labels,
            ..Alert::default()
        }
    }

    async fn incidents(&self, config: &Config, gatherer: &Gatherer) -> Result<Vec<Incident>> {
        let (alert, at) = (self.alert(config), self.at.unwrap_or_else(Time::now));
        if alert.service.is_some() || alert.device_id.is_some() || alert.expr.is_some() {
            return Ok(vec![Incident { alert, fired_at: at, ..Incident::default() }]);
        }
        let (mut firing, wanted) =
            (firing::at(at, &gatherer.sources.metrics(&alert), config).await?, config.labels.subject_of(&alert));
        let is_named = |it: &Incident| given(&self.rule).is_none_or(|rule| rule.eq_ignore_ascii_case(&it.alert.rule));
        firing.retain(|it| is_named(it) && config.labels.subject_of(&it.alert).may_share_scope_with(&wanted));
        ensure!(
            !firing.is_empty(),
            "Prometheus had no such alert firing at {at}: name what was in trouble with --service or --host"
        );
        eprintln!("Firing at {at}:");
        firing
            .iter()
            .for_each(|it| eprintln!("  {} since {}", terminal::title(&it.alert), it.fired_at.format("%F %T UTC")));
        if firing.len() > MOST_ALERTS {
            eprintln!("Investigating the first {MOST_ALERTS}. Choose others with --rule or --namespace.");
        }
        firing.truncate(MOST_ALERTS);
        Ok(firing)
    }
}

async fn compute(config: &Config, gatherer: &Gatherer, incident: &Incident) -> (Report, Option<Scene>) {
    let errand =
        Errand { alert: &incident.alert, fired_at: incident.fired_at, effort: Effort::Usual, progress: &show_progress };
    let gathered = gatherer.gather(errand).await;
    (report::unstored(incident, gathered.diagnose().await, &config.investigator.locale), Some(gathered.scene()))
}

/// A model's run keeps its trail in a database, which here lasts only as long as the command.
async fn ask_model(Scratch { app, .. }: &Scratch, incident: &Incident) -> Result<(Report, Option<Scene>)> {
    let fingerprint = hex::encode(rand::random::<[u8; 8]>());
    let (alert, starts_at) = (incident.alert.clone(), Some(incident.fired_at));
    let notice = Notice { sender: Sender::Plain, fingerprint, resolved: false, starts_at, ends_at: None, alert };
    let jobs = app.store.accept(&[notice]).await?.jobs;
    app.queue.push(&jobs).await;
    let (_, report) = wait(app, jobs.first().context("the alert opened no incident")?.incident_id, true).await?;
    let scene = archive::recall(&app.store, report.job()).await?;
    Ok((report, scene))
}

pub async fn run(mut config: Config, arguments: Arguments) -> Result<()> {
    arguments.add_sources(&mut config)?;
    let redactor = Arc::new(config.redactor(&hex::encode(rand::random::<[u8; 16]>())));
    let mut unstored = config.clone();
    unstored.database.scene_retention = Duration::ZERO;
    let gatherer = Gatherer::new(Arc::new(unstored), redactor)?;
    let incidents = arguments.incidents(&config, &gatherer).await?;
    ensure!(
        arguments.export.is_none() || incidents.len() == 1,
        "--export writes one scene: choose one alert with --rule or --service"
    );
    let mut scratch = None;
    if config.models.investigator.is_some() {
        let app = &scratch.insert(Scratch::open(config.clone()).await?).app;
        tokio::spawn(Pod::boot(app.clone(), CancellationToken::new()).await?.work());
    }
    for incident in &incidents {
        eprintln!(
            "Reading what surrounds {} at {}",
            terminal::title(&incident.alert),
            incident.fired_at.format("%F %T UTC")
        );
        let (report, scene) = match &scratch {
            Some(scratch) => ask_model(scratch, incident).await?,
            None => compute(&config, &gatherer, incident).await,
        };
        if let Some((path, scene)) = arguments.export.as_ref().zip(scene) {
            replay::write(path, &SceneFile { verdict: None, scene })?;
        }
        terminal::print(&if arguments.json {
            serde_json::to_string(&report)?
        } else {
            terminal::unstored_report(incident, &report)
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_as_people_write_it() {
        for written in ["2h ago", " 2 hours ago", "2H AGO", "1h 60m ago", "-2h", "now-2h", "2h"] {
            assert_eq!(Time::now().since(moment(written).unwrap()).as_secs() / 60, 120, "{written}");
        }
        assert_eq!(moment("2026-01-02T04:00:00+01:00"), "2026-01-02T03:00:00Z".parse());
        assert!(moment("2026-01-02 03:00").unwrap_err().contains("zone"));
        assert!(moment("2999-01-01T00:00:00Z").unwrap_err().contains("future"));
    }
}
