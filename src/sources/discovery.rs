//! Finds and fetches the series worth ranking, with no per-metric setup.
//!
//! Four kinds of request: the metric names, a count of series per name, a probe of the scrape
//! interval, and the samples. A system within the budget is read whole. A larger one is read around
//! the alert first, and then as widely as the budget allows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Prometheus, Result};
use crate::{
    correlate::{Graph, edge_of, fetch_priority},
    domain::{Coverage, Edge, LabelNames, Series, Window, text},
};

const MAX_NAMES: usize = 1500;
const SERIES_PER_REQUEST: usize = 2000;
const POINTS: u32 = 120;

/// What some alerts are about.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    pub services: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
}

impl Scope {
    pub fn covers(&self, other: &Self) -> bool {
        other.services.is_subset(&self.services) && other.hosts.is_subset(&self.hosts)
    }

    /// Label matchers, any of which may hold: first for the things themselves, then for their namespaces.
    fn matchers(&self, names: &LabelNames, present: &[String], graph: &Graph<'_>) -> [Vec<String>; 2] {
        let near =
            self.services.iter().flat_map(|service| [graph.dependencies(service, 3), graph.dependents(service, 1)]);
        let services: BTreeSet<_> =
            self.services.iter().map(String::as_str).chain(near.flatten().map(|r| r.service).take(200)).collect();
        let hosts = self.hosts.iter().map(String::as_str).collect();
        let matcher = |label: &str, values: &BTreeSet<&str>, suffix: &str| {
            let alternatives: Vec<_> = values.iter().map(|value| regex::escape(value)).collect();
            let pattern = text::literal(&format!("({}){suffix}", alternatives.join("|")));
            (!values.is_empty() && present.iter().any(|name| name == label)).then(|| format!(",{label}=~{pattern}"))
        };
        let of_services =
            names.service.iter().map(String::as_str).chain(["server", "destination_workload", "container"]);
        let of_services =
            of_services.filter_map(|label| matcher(label, &services, if label == "pod" { "(-.*)?" } else { "" }));
        let of_hosts = names.host.iter().filter_map(|label| matcher(label, &hosts, "(:[0-9]+)?"));
        let of_namespaces = matcher("namespace", &self.namespaces.iter().map(String::as_str).collect(), "");
        [of_services.chain(of_hosts).collect(), of_namespaces.into_iter().collect()]
    }
}

#[derive(Default)]
pub struct Discovered {
    pub series: Vec<Series>,
    pub edges: Vec<Edge>,
    pub coverage: Coverage,
    /// Whether the whole system was read, so that any alert may use this.
    pub is_whole: bool,
    pub window: Window,
    pub step: Duration,
    /// Why a part is missing, when the rest could still be read.
    pub trouble: Option<String>,
}

/// Series counts by metric name, the first to fetch first.
type Census = Vec<(String, usize)>;

fn total(census: &Census) -> usize {
    census.iter().map(|(_, count)| count).sum()
}

/// As many whole metrics as fit.
fn within(census: &Census, mut budget: usize) -> Census {
    let fits = |(_, count): &&(String, usize)| budget.checked_sub(*count).map(|left| budget = left).is_some();
    census.iter().filter(fits).cloned().collect()
}

/// The latest sample within `lookback` of each named series that fits any of the matchers.
/// Unlike other functions, `last_over_time` keeps the name.
fn latest<'a>(names: impl IntoIterator<Item = &'a str>, matchers: &[String], lookback: Duration) -> String {
    let (names, millis) = (text::any_of(names), lookback.as_millis() - 1);
    matchers
        .iter()
        .map(|matcher| format!("last_over_time({{__name__=~{names}{matcher}}}[{millis}ms])"))
        .collect::<Vec<_>>()
        .join(" or ")
}

impl Prometheus {
    pub async fn discover(
        &self,
        window: Window,
        scope: &Scope,
        known: &[Edge],
        labels: &LabelNames,
        budget: usize,
    ) -> Result<Discovered> {
        let listed = self.metric_names(None, window).await?;
        let mut ranked: Vec<_> =
            listed.iter().filter_map(|name| Some((fetch_priority(name)?, name.as_str()))).collect();
        ranked.sort_unstable();
        let (names, beyond) = ranked.split_at(ranked.len().min(MAX_NAMES));
        let priorities: BTreeMap<_, _> = names.iter().map(|&(priority, name)| (name, priority)).collect();
        let mut found = Discovered { window, step: Duration::from_secs(15), ..Discovered::default() };
        if names.is_empty() {
            return Ok(Discovered { is_whole: true, ..found });
        }

        let everything = vec![String::new()];
        let whole = self.census(&priorities, &everything, window).await;
        found.is_whole = whole.as_ref().is_ok_and(|census| total(census) <= budget);
        let mut plan: Vec<(Vec<String>, Census)> = Vec::new();
        let mut left = budget;
        if !found.is_whole {
            found.edges = self.edges(window).await.unwrap_or_default();
            let graph = Graph::new(known.iter().chain(&found.edges));
            for matchers in scope.matchers(labels, &self.label_names(window).await?, &graph) {
                if !matchers.is_empty() {
                    let chosen = within(&self.census(&priorities, &matchers, window).await?, left / 2);
                    left -= total(&chosen);
                    plan.push((matchers, chosen));
                }
            }
        }
        let whole = match whole {
            Ok(whole) => whole,
            Err(error) if plan.is_empty() => return Err(error),
            Err(error) => {
                found.trouble = Some(format!("only series near the alert were read: {error}"));
                Census::new()
            }
        };
        let wide = within(&whole, left);
        let is_wide = |name: &str| wide.iter().any(|(chosen, _)| chosen == name);
        plan.iter_mut().for_each(|(_, chosen)| chosen.retain(|(name, _)| !is_wide(name)));
        let mut missing: Vec<_> = whole.iter().filter(|(name, _)| !is_wide(name)).collect();
        missing.sort_by_key(|(_, count)| usize::MAX - count);
        let missing = missing.into_iter().map(|(name, _)| name.as_str()).chain(beyond.iter().map(|(_, name)| *name));
        found.coverage.left_out_metrics = missing.take(5).map(String::from).collect();
        plan.push((everything, wide));

        let chosen: Vec<_> = plan.iter().flat_map(|(_, chosen)| chosen).collect();
        if let Some((probe, _)) = chosen.iter().find(|(name, _)| name == "up").or(chosen.get(chosen.len() / 2)) {
            (found.window, found.step) = self.grid(probe, window).await?;
        }
        found.series = self.fetch(&plan, found.window, found.step).await?;
        found.coverage.series = found.series.len();
        found.coverage.left_out = if found.is_whole { 0 } else { total(&whole).saturating_sub(found.series.len()) };
        Ok(found)
    }

    async fn census(&self, priorities: &BTreeMap<&str, u8>, matchers: &[String], window: Window) -> Result<Census> {
        let expr =
            format!("count by (__name__) ({})", latest(priorities.keys().copied(), matchers, Duration::from_secs(900)));
        let counted = self.instant(&expr, window.end).await?.series.into_iter();
        let mut census: Census =
            counted.filter_map(|series| Some((series.name, series.samples.first()?.1 as usize))).collect();
        census.sort_by_cached_key(|(name, count)| (priorities.get(name.as_str()).copied(), *count, name.clone()));
        Ok(census)
    }

    /// The calls that service-graph and mesh metrics know of.
    async fn edges(&self, window: Window) -> Result<Vec<Edge>> {
        let expr = "count by (client, server, source_workload, destination_workload, deployment, dst_deployment) \
                    ({__name__=~\"traces_service_graph_request_total|istio_requests_total|request_total\"})";
        Ok(self.instant(expr, window.end).await?.series.iter().filter_map(|series| edge_of(&series.labels)).collect())
    }

    /// A window and a step that suit the scrape interval: longer for sparse data, finer for young data.
    async fn grid(&self, probe: &str, window: Window) -> Result<(Window, Duration)> {
        let expr = format!("quantile(0.5, count_over_time({{__name__={}}}[59999ms]))", text::literal(probe));
        let reply = self.range(&expr, window, Duration::from_secs(60)).await?;
        let per_minute = reply.series.first().map_or(&[][..], |series| &series.samples);
        let most = per_minute.iter().map(|sample| sample.1).fold(0.0, f64::max);
        let apart = per_minute.windows(2).map(|pair| pair[1].0 - pair[0].0).min().unwrap_or(60);
        let measured = if most > 1.0 { 60.0 / most } else { f64::from(apart) };
        let distance = |seconds: &u32| (f64::from(*seconds) / measured).ln().abs();
        let usual = [1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300].into_iter();
        let interval = usual.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(15);

        let history = per_minute.first().map_or(0, |first| window.end.secs().saturating_sub(first.0)) + 60;
        let length = if interval < 15 { history.min(1800) } else { interval * POINTS };
        // Sparse samples drift against a grid of their own interval, which would drop some and date all late.
        let step =
            if interval >= 60 { interval / 2 } else { length.div_ceil(POINTS * 3 / 2).next_multiple_of(interval) };
        Ok((Window::ending(window.end, Duration::from_secs(length.into())), Duration::from_secs(step.into())))
    }

    async fn fetch(&self, plan: &[(Vec<String>, Census)], window: Window, step: Duration) -> Result<Vec<Series>> {
        let mut requests = Vec::new();
        for (matchers, chosen) in plan {
            let mut size = 0;
            let same_request = |a: &(String, usize), b: &(String, usize)| {
                size += a.1;
                let fits = size + b.1 <= SERIES_PER_REQUEST;
                size *= usize::from(fits);
                fits
            };
            for batch in chosen.chunk_by(same_request) {
                let expr = latest(batch.iter().map(|(name, _)| name.as_str()), matchers, step);
                // One metric can be too large for one reply, so it is read in stretches of time.
                let parts = batch[0].1.div_ceil(SERIES_PER_REQUEST).min(POINTS as usize) as u32;
                let points = ((window.length().as_secs() / step.as_secs()) as u32 + 1).div_ceil(parts);
                let stretch = |part: u32| Window::ending(window.end - step * points * part, step * (points - 1));
                requests.extend((0..parts).rev().map(|part| (expr.clone(), stretch(part))));
            }
        }
        let replies =
            stream::iter(requests).map(|(expr, stretch)| async move { self.range(&expr, stretch, step).await });
        let mut series: Vec<_> = replies.buffered(2).map_ok(|reply| reply.series).try_concat().await?;
        series.sort_by(|a, b| (&a.name, &a.labels).cmp(&(&b.name, &b.labels)));
        series.dedup_by(|later, kept| {
            let is_same = (&later.name, &later.labels) == (&kept.name, &kept.labels);
            if is_same {
                let last = kept.samples.last().map_or(0, |sample| sample.0);
                kept.samples.extend(later.samples.iter().filter(|sample| sample.0 > last));
            }
            is_same
        });
        Ok(series)
    }
}
