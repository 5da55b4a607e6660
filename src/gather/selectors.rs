//! PromQL that selects many metrics at once, within the length that every server takes.

use std::time::Duration;

use crate::domain::text;

/// In bytes. VictoriaMetrics refuses a query of more than 16,384.
pub(super) const LONGEST_QUERY: usize = 14_000;

/// A metric, and how many series it has.
#[derive(Debug, Clone)]
pub(super) struct Counted {
    pub name: String,
    pub series: usize,
}

pub(super) fn total(metrics: &[Counted]) -> usize {
    metrics.iter().map(|metric| metric.series).sum()
}

/// Label matchers such as `,service="cart"`, any of which may hold.
#[derive(Debug, Clone)]
pub(super) struct Selection(pub Vec<String>);

impl Selection {
    pub fn everything() -> Self {
        Self(vec![String::new()])
    }

    /// Splits the metrics so that no query is too long, and none but a single metric's has more than `most` series.
    pub fn batches<'a>(&self, mut metrics: &'a [Counted], most: usize) -> Vec<&'a [Counted]> {
        let matchers: usize = self.0.iter().map(String::len).sum();
        let room = LONGEST_QUERY.saturating_sub(matchers) / self.0.len().max(1);
        let mut batches = Vec::new();
        while !metrics.is_empty() {
            let (mut series, mut bytes) = (0, 0);
            let fitting = metrics.iter().take_while(|metric| {
                series += metric.series;
                bytes += text::any_of([metric.name.as_str()]).len();
                series <= most && bytes <= room
            });
            batches.extend(metrics.split_off(..fitting.count().max(1)));
        }
        batches
    }

    /// With a lookback, the latest sample within it. Unlike other functions, `last_over_time` keeps the name.
    pub fn of(&self, metrics: &[Counted], lookback: Option<Duration>) -> String {
        let names = text::any_of(metrics.iter().map(|metric| metric.name.as_str()));
        let selector = |matcher: &String| match lookback {
            Some(lookback) => format!("last_over_time({{__name__=~{names}{matcher}}}[{}ms])", lookback.as_millis() - 1),
            None => format!("{{__name__=~{names}{matcher}}}"),
        };
        self.0.iter().map(selector).collect::<Vec<_>>().join(" or ")
    }
}
