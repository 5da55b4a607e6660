use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, When, from_each, listed};
use crate::{
    correlate::{SelfTime, deepest_failures, self_times},
    domain::{Incident, Proof, Unit, lenient, text},
    sources::{TraceQuery, TraceStore},
};

pub(super) const NAME: &str = "search_traces";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Arguments {
    service: Option<String>,
    #[serde(deserialize_with = "lenient::parsed")]
    errors_only: Option<bool>,
    #[serde(deserialize_with = "lenient::parsed")]
    min_duration_ms: Option<u32>,
    #[serde(flatten)]
    when: When,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(
        NAME,
        "Samples traces around the alert. Gives the deepest failing spans and where the time goes.",
    )
}

pub(super) async fn run(
    stores: Vec<(&str, &(dyn TraceStore + 'static))>,
    incident: &Incident,
    arguments: Arguments,
) -> Result<Output, ToolError> {
    let query = TraceQuery {
        service: arguments.service.filter(|service| !service.is_empty()).or(incident.alert.service.clone()),
        window: arguments.when.window(incident)?,
        errors_only: arguments.errors_only.unwrap_or(false),
        slower_than: arguments.min_duration_ms.filter(|ms| *ms > 0).map(|ms| Duration::from_millis(ms.into())),
        limit: 20,
    };
    let (traces, missing) = from_each(stores, |store| store.search(&query)).await?;
    let traces: Vec<_> = traces.into_iter().flatten().collect();
    if traces.is_empty() {
        return Ok((format!("No trace matched.{missing}"), Proof::Observed));
    }
    let (mut failures, mut times) = (BTreeMap::new(), BTreeMap::new());
    for trace in &traces {
        for (service, span) in deepest_failures(trace) {
            failures.entry((service, &span.operation)).or_insert((0_usize, span, &trace.id)).0 += 1;
        }
        for SelfTime { service, span, seconds } in self_times(trace) {
            *times.entry((service, &span.operation)).or_insert(0.0) += f64::from(seconds) / traces.len() as f64;
        }
    }
    let (mut failures, mut times): (Vec<_>, Vec<_>) = (failures.into_iter().collect(), times.into_iter().collect());
    failures.sort_by_key(|(_, (count, ..))| std::cmp::Reverse(*count));
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    let failures = failures.into_iter().map(|((service, operation), (count, span, id))| {
        format!(
            "{count}× {service} {}: {} (trace {id})",
            text::line(operation, 80),
            text::line(span.error.as_deref().unwrap_or_default(), 200)
        )
    });
    let times = times.into_iter().map(|((service, operation), seconds)| {
        format!("{service} {}: {}", text::line(operation, 80), Unit::Seconds.show(seconds))
    });
    let failures = Some(listed(failures, 5, "")).filter(|list| !list.is_empty()).unwrap_or("none".into());
    Ok((
        format!(
            "{} traces.\nDeepest failing spans:\n{failures}\nMean self time per trace:\n{}{missing}",
            traces.len(),
            listed(times, 6, "")
        ),
        Proof::Observed,
    ))
}
