//! The last day of the few series that matter: it shows what happens at this time every day, and slow leaks.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;

use tokio::time::{Instant, timeout_at};

use super::{Ask, SharedReading, off_thread, selectors::LONGEST_QUERY};
use crate::{
    correlate::Observations,
    domain::{Series, Window, text},
    scene::{self, PackedReading, Reading},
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

/// Packing takes about as long as finding what moved, so the two go side by side.
pub(super) async fn add(server: &Prometheus, ask: &Ask<'_>, reading: Reading, deadline: Instant) -> SharedReading {
    let (config, knowledge, end) = (ask.config.clone(), ask.knowledge.clone(), ask.window.end);
    let reading = Arc::new(reading);
    let (to_observe, to_pack) =
        (reading.clone(), (!config.database.scene_retention.is_zero()).then(|| reading.clone()));
    let recall = async {
        let observations = off_thread(move || Observations::of(&to_observe, end, &config.labels, &knowledge)).await;
        let wanted: Vec<_> =
            observations.worth_recalling().into_iter().map(|place| &reading.metrics.series[place]).collect();
        let history = (!wanted.is_empty())
            .then(|| timeout_at(deadline.min(Instant::now() + PATIENCE), read(server, &wanted, reading.window)));
        (observations, OptionFuture::from(history).await.and_then(Result::ok).unwrap_or_default())
    };
    let ((mut observations, history), packed) =
        tokio::join!(recall, off_thread(move || to_pack.map(|reading| PackedReading::of(&reading))));
    observations.recall(&history, &ask.config.labels, ask.knowledge);
    let packed = packed.map(|packed| PackedReading { history: scene::pack(&history), ..packed });
    let mut reading = Arc::unwrap_or_clone(reading);
    reading.metrics.history = history;
    SharedReading::observed(reading, end, observations, packed)
}
