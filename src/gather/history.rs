//! The last day of the few series that matter: it shows what happens at this time every day, and slow leaks.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Ask, SharedReading, off_thread, selectors::LONGEST_QUERY};
use crate::{
    correlate::Observations,
    domain::{Series, Window, text},
    scene::Reading,
    sources::Prometheus,
};

const LENGTH: Duration = Duration::from_secs(25 * 3600);
const STEP: Duration = Duration::from_secs(120);
/// The report does without it, so it is not worth a long wait.
const PATIENCE: Duration = Duration::from_secs(3);
/// `or` would take series that differ only in their name for one, so each gets a label of its own.
const TAG: &str = "inquest_series";

fn selector(series: &Series, server: &Prometheus) -> String {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let own = series.labels.iter().filter(|(name, _)| is_plain(name) && !server.marks().contains_key(*name));
    let matchers: String = own.map(|(name, value)| format!(",{name}={}", text::literal(value))).collect();
    format!("{{__name__={}{matchers}}}", text::literal(&series.name))
}

async fn read(server: &Prometheus, wanted: &[&Series], window: Window) -> Vec<Series> {
    let mut parts = Vec::new();
    let mut length = 0;
    for (place, series) in wanted.iter().enumerate() {
        let part = format!("label_replace({}, \"{TAG}\", \"{place}\", \"\", \"\")", selector(series, server));
        length += part.len() + " or ".len();
        parts.extend((length < LONGEST_QUERY).then_some(part));
    }
    let reply = server.range(&parts.join(" or "), Window::ending(window.end, LENGTH), STEP).await;
    let mut history = reply.map(|reply| reply.series).unwrap_or_default();
    history.iter_mut().for_each(|series| drop(series.labels.remove(TAG)));
    // A selector also finds series that have more labels, such as the parts of a sum.
    history.retain(|found| wanted.iter().any(|series| (&series.name, &series.labels) == (&found.name, &found.labels)));
    history.retain(|series| series.samples.first().is_some_and(|first| first.0 < window.start.secs()));
    history.sort_by(|a, b| (&a.name, &a.labels).cmp(&(&b.name, &b.labels)));
    history
}

pub(super) async fn add(server: &Prometheus, ask: &Ask<'_>, reading: Reading, deadline: Instant) -> SharedReading {
    let (config, knowledge, end) = (ask.config.clone(), ask.knowledge.clone(), ask.window.end);
    let observe = move || (Observations::of(&reading, end, &config.labels, &knowledge), reading);
    let (mut observations, mut reading) = off_thread(observe).await;
    let wanted: Vec<_> =
        observations.worth_recalling().into_iter().map(|place| &reading.metrics.series[place]).collect();
    if !wanted.is_empty() {
        let history = timeout_at(deadline.min(Instant::now() + PATIENCE), read(server, &wanted, reading.window)).await;
        reading.metrics.history = history.unwrap_or_default();
        observations.recall(&reading.metrics.history, &ask.config.labels, ask.knowledge);
    }
    SharedReading::observed(reading, end, observations)
}
