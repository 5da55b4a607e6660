//! Finds and fetches the series worth ranking, with no per-metric setup.
//!
//! Four kinds of request: the metric names, a count of series per name, a probe of the scrape interval, and the
//! samples. A system within the budget is read whole. A larger one is screened first.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, future::try_join_all, stream};

use super::{
    Ask, off_thread, screen,
    selectors::{Counted, Selection, total},
};
use crate::{
    domain::{USUAL_WINDOW, Window, text},
    scene::{Metrics, Reading},
    sources::{Prometheus, Result},
};

const MOST_NAMES: usize = 5000;
const SERIES_PER_REQUEST: usize = 1500;
const REQUESTS_AT_ONCE: usize = 2;
const POINTS: u32 = 120;
const MOST_POINTS: u32 = 180;
/// In seconds.
const USUAL_INTERVALS: [u32; 11] = [1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300];
const DEFAULT_INTERVAL: u32 = 15;
const MINUTE: u32 = 60;

/// One request for samples.
pub(super) struct Fetch {
    pub expr: String,
    pub window: Window,
}

/// A window and a step that suit the scrape interval.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub window: Window,
    pub step: Duration,
}

/// Returns whether the source holds anything for the window.
pub(super) async fn read(server: &Prometheus, ask: &Ask<'_>, reading: &mut Reading) -> Result<bool> {
    let (listed, knowledge) = (server.metric_names(None, ask.window).await?, ask.knowledge.clone());
    let mut ranked: Vec<_> =
        off_thread(move || listed.into_iter().filter_map(|name| Some((knowledge.priority(&name)?, name))).collect())
            .await;
    ranked.sort_unstable();
    let mut metrics: Vec<_> = ranked.into_iter().map(|(_, name)| Counted { name, series: 0 }).collect();
    let beyond = metrics.split_off(metrics.len().min(MOST_NAMES));
    reading.metrics.coverage.left_out_metrics =
        beyond.into_iter().take(screen::NAMED).map(|metric| metric.name).collect();

    let budget = ask.config.correlate.series_budget.get();
    let metrics = match census(server, &Selection::everything(), &metrics, ask.window).await {
        Ok(counted) => counted,
        // Some servers refuse a query that touches too many series.
        Err(error) if error.has_status(422) || error.has_status(400) => {
            metrics.into_iter().map(|metric| Counted { series: budget, ..metric }).collect()
        }
        Err(error) => return Err(error),
    };
    let Some(probe) = probe_among(&metrics) else { return Ok(false) };
    let grid = grid(server, probe, ask.window).await?;
    (reading.window, reading.metrics.step_seconds) = (grid.window, grid.step.as_secs() as u32);
    if total(&metrics) > budget {
        return screen::read(server, ask, &metrics, grid, reading).await.map(|()| true);
    }
    fetch(server, plan(&Selection::everything(), &metrics, grid), grid.step, &mut reading.metrics).await?;
    Ok(!reading.is_empty())
}

/// The same metrics, with the series that they have at the window's end.
pub(super) async fn census(
    server: &Prometheus,
    selection: &Selection,
    metrics: &[Counted],
    window: Window,
) -> Result<Vec<Counted>> {
    let count = |batch: &[Counted]| {
        let expr = format!("count by (__name__) ({})", selection.of(batch, None));
        async move { server.instant(&expr, window.end).await }
    };
    let replies = try_join_all(selection.batches(metrics, usize::MAX).into_iter().map(count)).await?;
    let counted = replies.into_iter().flat_map(|reply| reply.series);
    let counts: HashMap<_, _> =
        counted.filter_map(|series| Some((series.name, series.samples.first()?.1 as usize))).collect();
    Ok(metrics
        .iter()
        .map(|metric| Counted { series: counts.get(&metric.name).copied().unwrap_or(0), ..metric.clone() })
        .collect())
}

/// A metric that is typical, and cheap to ask about.
fn probe_among(metrics: &[Counted]) -> Option<&str> {
    let cheap: Vec<_> = metrics.iter().filter(|metric| (1..=SERIES_PER_REQUEST).contains(&metric.series)).collect();
    let typical = cheap.iter().find(|metric| metric.name == "up").or(cheap.get(cheap.len() / 2)).copied();
    let smallest = || metrics.iter().min_by_key(|metric| (metric.series == 0, metric.series));
    typical.or_else(smallest).map(|metric| metric.name.as_str())
}

/// Longer for sparse data, and finer for young data.
async fn grid(server: &Prometheus, probe: &str, asked: Window) -> Result<Grid> {
    let expr = format!("quantile(0.5, count_over_time({{__name__={}}}[59999ms]))", text::literal(probe));
    let reply =
        server.survey(&expr, Window::ending(asked.end, USUAL_WINDOW), Duration::from_secs(MINUTE.into())).await?;
    let per_minute = reply.series.first().map_or(&[][..], |series| &series.samples);
    let most = per_minute.iter().map(|sample| sample.1).fold(0.0, f64::max);
    let apart = per_minute.windows(2).map(|pair| pair[1].0 - pair[0].0).min().unwrap_or(MINUTE);
    let measured = if most > 1.0 { f64::from(MINUTE) / most } else { f64::from(apart) };
    let distance = |seconds: &u32| (f64::from(*seconds) / measured).ln().abs();
    let interval =
        USUAL_INTERVALS.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(DEFAULT_INTERVAL);

    let age = per_minute.first().map_or(0, |first| asked.end.secs().saturating_sub(first.0)) + MINUTE;
    let is_young = interval < DEFAULT_INTERVAL && u64::from(age) < USUAL_WINDOW.as_secs();
    let length = if is_young { age } else { (interval * POINTS).max(asked.length().as_secs() as u32) };
    // Sparse samples drift against a grid of their own interval, which would drop some and date all late.
    let step = match length.div_ceil(MOST_POINTS).next_multiple_of(interval) {
        step if step == interval && interval >= MINUTE => interval / 2,
        step => step,
    };
    Ok(Grid {
        window: Window::ending(asked.end, Duration::from_secs(length.into())),
        step: Duration::from_secs(step.into()),
    })
}

pub(super) fn plan(selection: &Selection, metrics: &[Counted], Grid { window, step }: Grid) -> Vec<Fetch> {
    let mut fetches = Vec::new();
    for batch in selection.batches(metrics, SERIES_PER_REQUEST) {
        let expr = selection.of(batch, Some(step));
        // One metric can be too large for one reply, so it is read in stretches of time.
        let parts = total(batch).div_ceil(SERIES_PER_REQUEST).clamp(1, POINTS as usize) as u32;
        let points = ((window.length().as_secs() / step.as_secs()) as u32 + 1).div_ceil(parts);
        let stretch = |part: u32| Window::ending(window.end - step * points * part, step * (points - 1));
        fetches.extend((0..parts).rev().map(|part| Fetch { expr: expr.clone(), window: stretch(part) }));
    }
    fetches
}

/// Goes on after a failure, and returns the first.
pub(super) async fn fetch(server: &Prometheus, fetches: Vec<Fetch>, step: Duration, into: &mut Metrics) -> Result<()> {
    let replies = stream::iter(fetches).map(|fetch| async move { server.range(&fetch.expr, fetch.window, step).await });
    let (mut replies, mut outcome) = (replies.buffered(REQUESTS_AT_ONCE), Ok(()));
    while let Some(reply) = replies.next().await {
        outcome = outcome.and(reply.map(|reply| into.series.extend(reply.series)));
    }
    outcome
}

/// Sorts the series, and joins the stretches of each.
pub(super) fn tidy(metrics: &mut Metrics) {
    metrics.series.retain(|series| !series.samples.is_empty());
    metrics.series.sort_by(|a, b| (&a.name, &a.labels).cmp(&(&b.name, &b.labels)));
    metrics.series.dedup_by(|later, kept| {
        let is_same = (&later.name, &later.labels) == (&kept.name, &kept.labels);
        if is_same {
            let last = kept.samples.last().map_or(0, |sample| sample.0);
            let new = &later.samples[later.samples.partition_point(|sample| sample.0 <= last)..];
            kept.samples.reserve_exact(new.len());
            kept.samples.extend(new);
        }
        is_same
    });
    metrics.coverage.series = metrics.series.len();
}
