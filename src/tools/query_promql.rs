use std::{sync::LazyLock, time::Duration};

use regex::Regex;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, When, from_each, listed};
use crate::{
    correlate::{is_counter, rates, step_in},
    domain::{Incident, Proof, Series, Time, text, text::number},
    gather::off_thread,
    net::HttpError,
    sources::Prometheus,
};

pub(super) const NAME: &str = "query_promql";
const SHOWN: usize = 8;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    #[serde(alias = "query")]
    expr: String,
    #[serde(flatten)]
    when: When,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(
        NAME,
        "Runs PromQL over the 30 min around the alert. Gives each series' level, change and onset.",
    )
}

/// A line about one series, and how much it deserves to be shown.
fn summary(series: &Series, end: Time) -> Option<((f32, f64), String)> {
    let is_rate =
        series.name.ends_with("_total") && series.samples.len() > 1 && is_counter(&series.name, &series.samples);
    let samples = if is_rate { rates(&series.samples) } else { series.samples.clone() };
    let (&(first_at, _), &(last_at, last)) = (samples.first()?, samples.last()?);
    let (low, high) = samples.iter().fold((last, last), |(low, high), sample| (low.min(sample.1), high.max(sample.1)));
    let shift = step_in(&samples.iter().map(|&(at, value)| (at, value as f32)).collect::<Vec<_>>());
    let mut line = format!(
        "{}{}: last {}",
        text::clip(&series.selector(), 240),
        if is_rate { " per second" } else { "" },
        number(last)
    );
    line += &match shift {
        _ if low == high => ", flat".into(),
        Some(shift) => format!(
            ", went from {} to {} at {}",
            number(shift.before.into()),
            number(shift.after.into()),
            Time::from_secs(shift.at).clock()
        ),
        None => ", no lasting change".into(),
    };
    if low < high {
        line += &format!(", min {}, max {}", number(low), number(high));
    }
    if end.secs().saturating_sub(last_at) > 60 || last_at - first_at < 600 {
        line += &format!(", seen {} to {}", Time::from_secs(first_at).clock(), Time::from_secs(last_at).clock());
    }
    Some(((shift.map_or(0.0, |shift| shift.strength), last.abs()), line))
}

/// Whether the query can make up labels or values of its own.
fn can_echo(expr: &str) -> bool {
    static MAKERS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"label_|absent|vector\s*\(|count_values|clamp|\*\s*0\s*[-+)]|(^|[^\w.])0\s*\*|^[^A-Za-z]*$")
            .expect("a valid pattern")
    });
    MAKERS.is_match(expr)
}

pub(super) async fn run(
    servers: Vec<(&str, &Prometheus)>,
    incident: &Incident,
    Arguments { expr, when }: Arguments,
) -> Result<Output, ToolError> {
    let window = when.window(incident)?;
    let step = (window.length() / 120).max(Duration::from_secs(1));
    let (replies, missing) = match from_each(servers, |server| server.range(&expr, window, step)).await {
        Err(ToolError::Source(error @ HttpError::TooLarge(_))) => {
            return Err(ToolError::Other(format!("{error}; aggregate or add label matchers")));
        }
        reply => reply?,
    };
    let proof = if can_echo(&expr) { Proof::MayEcho } else { Proof::Observed };
    let summarise = move || {
        let mut lines: Vec<_> =
            replies.iter().flat_map(|reply| &reply.series).filter_map(|series| summary(series, window.end)).collect();
        lines.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let warnings: String = replies
            .iter()
            .flat_map(|reply| &reply.warnings)
            .take(3)
            .map(|warning| format!("\nWarning: {}", text::line(warning, 200)))
            .collect();
        match lines.len() {
            0 => format!("No series matched. That does not mean healthy: check the name with list_metrics.{warnings}"),
            count => format!(
                "{count} series, most changed first:\n{}{warnings}",
                listed(lines.into_iter().map(|line| line.1), SHOWN, "; narrow the query")
            ),
        }
    };
    Ok((off_thread(summarise).await + &missing, proof))
}
