//! A system that is too large to read whole.
//!
//! Prometheus first sums every metric per service or host, at a few moments. Then the alert's own subject and the few
//! that moved most are read in full, and the other movers and the subject's dependencies as such sums.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use futures::{StreamExt, stream};

use super::{
    Ask,
    metrics::{Fetch, Grid, census, fetch, plan},
    off_thread,
    selectors::{Counted, Selection, total},
};
use crate::{
    correlate::{self, CALL_LABELS, Graph, Screened},
    domain::{Target, text},
    knowledge::About,
    scene::Reading,
    sources::{Prometheus, Result},
};

const MOMENTS: u32 = 8;
const SERIES_PER_REQUEST: usize = 100_000;
const REQUESTS_AT_ONCE: usize = 2;
const READ_IN_FULL: usize = 6;
const READ_AS_SUMS: usize = 40;
/// Each target that is read in full may take this part of what is left of the budget.
const SHARE: usize = 3;
/// How many of the largest metrics that were left out the coverage names.
pub(super) const NAMED: usize = 5;

/// The labels that a sum keeps.
struct Folding<'a> {
    ask: &'a Ask<'a>,
    present: Vec<String>,
}

/// Metrics that are summed in the same way.
type Folds = BTreeMap<(&'static str, String), Vec<Counted>>;

impl Folding<'_> {
    /// The labels that say whose series it is and what it means. `None` for a metric that only checks need.
    fn labels_of(&self, metric: &str) -> Option<String> {
        let (names, rows) = (&self.ask.config.labels, self.ask.knowledge.rows(metric));
        let usual = rows.usual()?;
        let is_local = matches!(usual.about(), About::Host | About::Process | About::Volume);
        let of_service = |label: &String| {
            names.service.contains(label) && label != "pod"
                || ["exported_service", "container"].contains(&label.as_str())
        };
        let is_kept = |label: &&String| {
            let owns = if is_local {
                names.host.contains(label)
            } else {
                of_service(label) || CALL_LABELS.contains(&label.as_str())
            };
            let scopes = names.namespace.contains(label) || names.cluster.contains(label);
            owns || scopes || usual.named_by().contains(label) || rows.ask_for(label)
        };
        let is_plain = |label: &&String| label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        Some(
            self.present
                .iter()
                .filter(is_kept)
                .filter(is_plain)
                .fold("__name__".into(), |all, label| format!("{all}, {label}")),
        )
    }

    /// Counters add up. The mean of gauges keeps their scale.
    fn folds(&self, metrics: &[Counted]) -> Folds {
        let mut folds = Folds::new();
        for metric in metrics.iter().filter(|metric| metric.series > 0) {
            let operator = if correlate::is_named_as_counter(&metric.name) { "sum" } else { "avg" };
            if let Some(labels) = self.labels_of(&metric.name) {
                folds.entry((operator, labels)).or_default().push(metric.clone());
            }
        }
        // A histogram's sum and count go into one request.
        folds.values_mut().for_each(|metrics| metrics.sort_by(|a, b| a.name.cmp(&b.name)));
        folds
    }

    fn sums(&self, selection: &Selection, metrics: &[Counted], grid: Grid) -> Vec<Fetch> {
        let mut fetches = Vec::new();
        for ((operator, labels), metrics) in self.folds(metrics).iter().filter(|_| !selection.0.is_empty()) {
            let expr = |batch| format!("{operator} by ({labels}) ({})", selection.of(batch, Some(grid.step)));
            fetches.extend(
                selection
                    .batches(metrics, usize::MAX)
                    .into_iter()
                    .map(|batch| Fetch { expr: expr(batch), window: grid.window }),
            );
        }
        fetches
    }

    /// The series of these services, and of the hosts of the other targets.
    fn selection(&self, targets: &[Target]) -> Selection {
        let names = &self.ask.config.labels;
        let services: BTreeSet<_> = targets.iter().filter_map(|target| target.service.as_deref()).collect();
        let machines = targets.iter().filter(|target| target.service.is_none());
        let hosts: BTreeSet<_> = machines.filter_map(|target| target.device_id.as_deref()).collect();
        let matcher = |label: &str, values: &BTreeSet<&str>| {
            let (prefix, suffix) = match label {
                "pod" | "job_name" => ("", "(-.*)?"),
                "job" => ("(.*/)?", ""),
                _ if names.host.iter().any(|name| name == label) => ("", "(:[0-9]+)?"),
                _ => ("", ""),
            };
            let alternatives: Vec<_> = values.iter().map(|value| regex::escape(value)).collect();
            let pattern = text::literal(&format!("{prefix}({}){suffix}", alternatives.join("|")));
            (!values.is_empty() && self.present.iter().any(|name| name == label))
                .then(|| format!(",{label}=~{pattern}"))
        };
        let others = ["exported_service", "server", "destination_workload", "container", "job_name"];
        let of_services =
            names.service.iter().map(String::as_str).chain(others).filter_map(|label| matcher(label, &services));
        Selection(of_services.chain(names.host.iter().filter_map(|label| matcher(label, &hosts))).collect())
    }
}

/// What the sums show, and the first failure among them.
async fn survey(
    server: &Prometheus,
    folding: &Folding<'_>,
    metrics: &[Counted],
    grid: Grid,
    reading: &mut Reading,
) -> (Screened, Result<()>) {
    let (everything, step) = (Selection::everything(), (grid.window.length() / MOMENTS).max(grid.step));
    let mut queries = Vec::new();
    for ((operator, labels), metrics) in &folding.folds(metrics) {
        let mut batches: Vec<Vec<Counted>> = Vec::new();
        for batch in everything.batches(metrics, SERIES_PER_REQUEST) {
            let stem = batch[0].name.strip_suffix("_sum");
            match batches
                .last_mut()
                .filter(|last| stem.is_some() && last[last.len() - 1].name.strip_suffix("_count") == stem)
            {
                Some(with_its_count) => with_its_count.extend_from_slice(batch),
                None => batches.push(batch.into()),
            }
        }
        queries.extend(
            batches
                .iter()
                .map(|batch| (format!("{operator} by ({labels}) ({})", everything.of(batch, None)), total(batch))),
        );
    }
    let screen = |(expr, size): (String, usize)| async move {
        let (config, knowledge) = (folding.ask.config.clone(), folding.ask.knowledge.clone());
        let reply = server.survey(&expr, grid.window, step).await?;
        Result::Ok((off_thread(move || correlate::screen(&reply.series, &config.labels, &knowledge)).await, size))
    };
    reading.metrics.coverage.unscreened = queries.iter().map(|(_, size)| size).sum();
    let mut replies = stream::iter(queries).map(screen).buffered(REQUESTS_AT_ONCE);
    let (mut screened, mut outcome) = (Screened::default(), Ok(()));
    while let Some(reply) = replies.next().await {
        outcome = outcome.and(reply.map(|(part, size)| {
            screened.add(part);
            reading.metrics.coverage.unscreened -= size;
        }));
    }
    (screened, outcome)
}

/// As many whole metrics as fit, the telling ones first, and the rest.
fn split(metrics: Vec<Counted>, mut budget: usize) -> (Vec<Counted>, Vec<Counted>) {
    metrics.into_iter().partition(|metric| budget.checked_sub(metric.series).map(|left| budget = left).is_some())
}

pub(super) async fn read(
    server: &Prometheus,
    ask: &Ask<'_>,
    metrics: &[Counted],
    grid: Grid,
    reading: &mut Reading,
) -> Result<()> {
    let mut largest: Vec<_> = metrics.iter().collect();
    largest.sort_by_key(|metric| Reverse(metric.series));
    reading.metrics.coverage.left_out_metrics = largest.iter().take(NAMED).map(|metric| metric.name.clone()).collect();
    reading.metrics.coverage.left_out = total(metrics);

    let folding = Folding { ask, present: server.label_names(grid.window).await? };
    let (screened, mut outcome) = survey(server, &folding, metrics, grid, reading).await;
    reading.edges = screened.edges.iter().cloned().collect();
    let graph = Graph::new(ask.config.topology.edges.iter().chain(&reading.edges).cloned());
    let called = ask.subject.service.iter().flat_map(|service| graph.dependencies(service, usize::MAX));
    let called: Vec<_> = called.map(|reached| Target::service(reached.node)).collect();
    let movers = screened.movers(ask.subject, &called);

    let own = [ask.subject.service.as_deref().map(Target::service), ask.subject.device_id.clone().map(Target::host)];
    let mut wanted: Vec<Target> = Vec::new();
    for target in own.into_iter().flatten().chain(movers.iter().cloned()) {
        wanted.extend((!wanted.contains(&target)).then_some(target));
    }
    let mut summed = wanted.split_off(wanted.len().min(READ_IN_FULL));
    reading.metrics.coverage.moved_but_unread = summed.len().saturating_sub(READ_AS_SUMS);
    summed.extend(called.into_iter().filter(|target| !wanted.contains(target)));
    summed.truncate(READ_AS_SUMS);

    let mut left = ask.config.correlate.series_budget.get();
    let mut fetches = Vec::new();
    for selection in
        wanted.chunks(1).map(|target| folding.selection(target)).filter(|selection| !selection.0.is_empty())
    {
        let (whole, too_large) = split(census(server, &selection, metrics, grid.window).await?, left / SHARE);
        left -= total(&whole);
        reading.metrics.coverage.left_out = reading.metrics.coverage.left_out.saturating_sub(total(&whole));
        fetches.extend(plan(&selection, &whole, grid).into_iter().chain(folding.sums(&selection, &too_large, grid)));
    }
    fetches.extend(folding.sums(&folding.selection(&summed), metrics, grid));
    outcome = outcome.and(fetch(server, fetches, grid.step, &mut reading.metrics).await);
    outcome
}
