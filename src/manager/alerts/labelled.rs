//! An alert as Alertmanager, Grafana, Prometheus or vmalert writes it.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Read, Reader, SUMMARIES,
    fields::{Doubts, Fields, Items, Text},
    pairs,
};
use crate::{
    domain::{
        Alert, Labels,
        episode::{Notice, Sender},
        fingerprint, first_of,
    },
    manager::error::ApiError,
};

const LONGEST_FINGERPRINT: usize = 64;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelledAlert<'a> {
    /// `firing` or `resolved`.
    #[serde(default)]
    #[schema(value_type = String)]
    status: Text,
    #[serde(default, borrow)]
    #[schema(value_type = BTreeMap<String, String>, required = true)]
    labels: Fields<'a>,
    #[serde(default, borrow)]
    #[schema(value_type = BTreeMap<String, String>)]
    annotations: Fields<'a>,
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Text,
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    ends_at: Text,
    #[serde(default, rename = "generatorURL")]
    #[schema(value_type = String)]
    generator_url: Text,
    #[serde(default)]
    #[schema(value_type = String)]
    fingerprint: Text,
    /// Grafana's results, by query.
    #[serde(default, borrow)]
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    values: Fields<'a>,
}

#[derive(Deserialize, ToSchema)]
pub struct Webhook<'a> {
    #[serde(default)]
    #[schema(value_type = String)]
    pub(super) status: Text,
    #[serde(borrow)]
    #[schema(value_type = Vec<LabelledAlert>)]
    pub(super) alerts: Items<'a>,
}

/// Grafana lists every query's result, its condition's among them, which is 1 while the alert fires. Where several
/// could be the measured one, none is.
fn measured(values: &Labels) -> Option<f64> {
    let mut numbers: Vec<f64> = values.values().filter_map(|value| value.parse().ok()).collect();
    numbers.retain(|number| number.is_finite());
    numbers.sort_by(f64::total_cmp);
    numbers.dedup();
    for flag in [1.0, 0.0] {
        if numbers.len() > 1 {
            numbers.retain(|number| *number != flag);
        }
    }
    numbers.first().copied().filter(|_| numbers.len() == 1)
}

fn rule(labels: &Labels) -> String {
    match (first_of(labels, &["alertname"]), first_of(labels, &["rulename"])) {
        (Some(failure), Some(rule)) if failure.starts_with("Datasource") => format!("{rule} ({failure})"),
        (name, _) => name.unwrap_or("Unnamed alert").into(),
    }
}

/// The link is parsed, and never fetched.
fn expression(generator_url: &str) -> Option<String> {
    let (_, query) = generator_url.split_once('?')?;
    url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "g0.expr").map(|(_, expr)| expr.into())
}

fn identity(given: &str, labels: &Labels) -> String {
    let is_plain = given.len() <= LONGEST_FINGERPRINT && given.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match given {
        "" => fingerprint(pairs(labels)),
        given if is_plain => given.into(),
        odd => fingerprint([("fingerprint", odd)]),
    }
}

impl Reader<'_> {
    pub(super) fn labelled(
        &self,
        sender: Sender,
        written: LabelledAlert<'_>,
        group_status: &str,
    ) -> Result<Read, ApiError> {
        let labels = written.labels.labels()?;
        if labels.is_empty() {
            return Err(ApiError::bad_request("labels: an alert needs at least one"));
        }
        let (mut annotations, values, mut doubts) =
            (written.annotations.texts(), written.values.texts(), Doubts::default());
        let annotated = |name| first_of(&annotations, &[name]).unwrap_or_default();
        let [value, threshold] = Doubts::default().figures(annotated("value"), annotated("threshold"));
        let value = measured(&values).or(value);
        if value.is_none() && !values.is_empty() {
            let all: Vec<_> = values.iter().map(|(query, value)| format!("{query}={value}")).collect();
            annotations.entry("values".into()).or_insert(all.join(", "));
        }
        let status = if written.status.0.is_empty() { group_status } else { &written.status.0 };
        let notice = Notice {
            sender,
            fingerprint: identity(&written.fingerprint.0, &labels),
            resolved: sender == Sender::Webhook && doubts.is_resolved(status),
            starts_at: doubts.time("startsAt", &written.starts_at.0),
            ends_at: doubts.time("endsAt", &written.ends_at.0),
            alert: Alert {
                rule: rule(&labels),
                severity: first_of(&labels, &self.names.severity)
                    .and_then(|word| word.parse().ok())
                    .unwrap_or_default(),
                value,
                threshold,
                summary: first_of(&annotations, &SUMMARIES).unwrap_or_default().into(),
                expr: expression(&written.generator_url.0),
                labels,
                annotations,
                ..Alert::default()
            },
        };
        Ok(self.finished(notice, doubts))
    }
}
