//! The map of the last half hour, as `doctor` prints it.

use std::sync::Arc;

use crate::{
    config::{Config, SourceKind},
    correlate::{Map, Survey},
    domain::{Alert, Time, text},
    gather::{Effort, Errand, Gatherer},
};

const MOST_SHOWN: usize = 40;
/// In characters.
const LONGEST_NAME: usize = 160;

fn listed(title: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let (count, shown): (_, Vec<_>) =
        (items.len(), items.take(MOST_SHOWN).map(|item| text::line(&item, LONGEST_NAME)).collect());
    let more = if count > shown.len() { format!(", and {} more", count - shown.len()) } else { String::new() };
    (count > 0).then(|| format!("      {title} ({count}): {}{more}", shown.join(", ")))
}

fn what_would_help(survey: &Survey, config: &Config) -> Option<&'static str> {
    let has = |kinds: &[SourceKind]| {
        config.sources.iter().any(|(name, source)| source.kind(name).is_some_and(|kind| kinds.contains(&kind)))
    };
    let advice = [
        (survey.services.is_empty(), "name the label that holds your services' names in `labels.service`"),
        (!survey.misspelt.is_empty(), "mend the names in `topology.edges`"),
        (!has(&[SourceKind::Prometheus]), "add your metrics under [sources.prometheus]"),
        (
            !has(&[SourceKind::Loki, SourceKind::Opensearch, SourceKind::Kubernetes]),
            "add your logs under [sources.loki] or [sources.opensearch], since they say why",
        ),
        (survey.unplaced.len() > 1, "list who calls the unplaced services in `topology.edges`, or add traces"),
        (!survey.unobserved.is_empty(), "scrape the services that are called and have no telemetry"),
    ];
    advice.into_iter().find_map(|(applies, advice)| applies.then_some(advice))
}

pub async fn describe(gatherer: &Gatherer, config: &Arc<Config>) -> String {
    let gathered = gatherer.gather(Errand::quiet(&Alert::default(), Time::now(), Effort::Usual)).await;
    let survey = Map::draw(&gathered.question, &gathered.observations().await, &gatherer.knowledge)
        .survey(&config.topology.edges);
    let misspelt = survey.misspelt.iter().map(|(name, meant)| match meant {
        Some(meant) => format!("{name} (did you mean {meant}?)"),
        None => name.clone(),
    });
    let lines = [
        Some("map   from the last half hour".into()),
        listed("services", survey.services.iter().cloned()),
        listed("hosts", survey.hosts.iter().cloned()),
        listed("calls", survey.calls.iter().map(|(caller, callee)| format!("{caller} → {callee}"))),
        listed("not placed, with no known call", survey.unplaced.iter().cloned()),
        listed("called, with no telemetry", survey.unobserved.iter().cloned()),
        listed("in topology.edges, and in no source", misspelt),
        what_would_help(&survey, config).map(|advice| format!("      What would help most: {advice}.")),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
