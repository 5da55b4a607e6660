//! The bodies that senders post, read into notifications.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::error::ApiError;
use crate::domain::{
    Alert, LabelNames, Labels, Redactor, Time,
    episode::{Notification, Sender},
    fingerprint, first_of,
    lenient::{self, Scalar},
    text,
};

const MAX_ALERTS: usize = 10_000;
const MAX_LABELS: usize = 256;
/// In bytes, for a label's name or value.
const MAX_LABEL: usize = 16 << 10;
/// In characters. Longer annotations are cut, since they don't name the alert.
const MAX_ANNOTATION: usize = 8000;

const SUMMARIES: [&str; 3] = ["summary", "description", "message"];

type Written = BTreeMap<String, Scalar>;
/// Each alert, or why it was refused.
pub type Parsed = Vec<Result<Notification, ApiError>>;

/// An alert as Alertmanager, Grafana, Prometheus or vmalert writes it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelledAlert {
    /// `firing` or `resolved`.
    #[serde(deserialize_with = "lenient::text")]
    status: String,
    #[serde(deserialize_with = "lenient::or_default")]
    #[schema(value_type = BTreeMap<String, String>, required = true)]
    labels: Written,
    #[serde(deserialize_with = "lenient::or_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    annotations: Written,
    #[serde(deserialize_with = "lenient::parsed")]
    starts_at: Option<Time>,
    #[serde(deserialize_with = "lenient::parsed")]
    ends_at: Option<Time>,
    #[serde(rename = "generatorURL", deserialize_with = "lenient::text")]
    generator_url: String,
    #[serde(deserialize_with = "lenient::text")]
    fingerprint: String,
    /// Grafana's results, by query.
    #[serde(deserialize_with = "lenient::or_default")]
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    values: Written,
}

#[derive(Deserialize, ToSchema)]
pub struct Webhook<'a> {
    #[serde(default, deserialize_with = "lenient::text")]
    status: String,
    #[serde(borrow)]
    #[schema(value_type = Vec<LabelledAlert>)]
    alerts: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
pub struct PlainAlert {
    #[serde(deserialize_with = "lenient::text")]
    #[schema(required = true, min_length = 1)]
    rule: String,
    #[serde(deserialize_with = "lenient::text")]
    severity: String,
    #[serde(deserialize_with = "lenient::parsed")]
    service: Option<String>,
    #[serde(deserialize_with = "lenient::parsed")]
    device_id: Option<String>,
    #[schema(value_type = Option<f64>)]
    value: Scalar,
    #[schema(value_type = Option<f64>)]
    threshold: Scalar,
    #[serde(deserialize_with = "lenient::text")]
    summary: String,
    #[serde(deserialize_with = "lenient::or_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    labels: Written,
    #[serde(deserialize_with = "lenient::parsed")]
    fired_at: Option<Time>,
    /// `firing`, the default, or `resolved`.
    #[serde(deserialize_with = "lenient::text")]
    status: String,
    /// Other fields are kept as annotations.
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

/// Prometheus holds a label with no value to be absent.
pub fn labels(written: Written) -> Result<Labels, ApiError> {
    if written.len() > MAX_LABELS {
        return Err(ApiError::too_large(format!("{} labels are more than the limit of {MAX_LABELS}", written.len())));
    }
    if let Some((name, _)) = written.iter().find(|(name, value)| name.len().max(value.0.len()) > MAX_LABEL) {
        return Err(ApiError::too_large(format!(
            "the label `{}` is longer than the limit of {MAX_LABEL} bytes",
            text::clip(name, 60)
        )));
    }
    Ok(written.into_iter().map(|(name, value)| (name, value.0)).filter(|(_, value)| !value.is_empty()).collect())
}

fn number(text: &str) -> Result<Option<f64>, std::num::ParseFloatError> {
    let text = text.trim().trim_end_matches('%').trim_end();
    Ok((!text.is_empty()).then(|| text.parse::<f64>()).transpose()?.filter(|number| number.is_finite()))
}

fn is_resolved(status: &str) -> Result<bool, ApiError> {
    match status.trim().to_lowercase().as_str() {
        "" | "firing" | "open" | "alerting" | "active" => Ok(false),
        "resolved" | "ok" | "closed" => Ok(true),
        other => Err(ApiError::bad_request(format!(
            "status: expected firing or resolved, but found `{}`",
            text::clip(other, 40)
        ))),
    }
}

fn pairs(labels: &Labels) -> impl Iterator<Item = (&str, &str)> {
    labels.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

pub struct Reader<'a> {
    pub names: &'a LabelNames,
    pub redactor: &'a Redactor,
    pub now: Time,
}

impl Reader<'_> {
    pub fn read(&self, sender: Sender, body: &[u8]) -> Result<Parsed, ApiError> {
        let (status, alerts) = match sender {
            Sender::Plain => {
                return Ok(vec![
                    lenient::object(body).map_err(ApiError::bad_request).and_then(|alert| self.plain(alert)),
                ]);
            }
            Sender::Direct => lenient::json(body).map(|alerts| (String::new(), alerts)),
            Sender::Webhook => lenient::object(body).map(|Webhook { status, alerts }| (status, alerts)),
        }
        .map_err(ApiError::bad_request)?;
        if alerts.len() > MAX_ALERTS {
            return Err(ApiError::too_large(format!(
                "{} alerts are more than the limit of {MAX_ALERTS} per request",
                alerts.len()
            )));
        }
        let read = |raw: &RawValue| {
            self.labelled(sender, lenient::object(raw.get().as_bytes()).map_err(ApiError::bad_request)?, &status)
        };
        Ok(alerts.into_iter().map(read).collect())
    }

    fn labelled(&self, sender: Sender, written: LabelledAlert, group_status: &str) -> Result<Notification, ApiError> {
        let labels = labels(written.labels)?;
        if labels.is_empty() {
            return Err(ApiError::bad_request("labels: an alert needs at least one"));
        }
        // Go writes the year 1 for a time that is not set.
        let [starts_at, ends_at] = [written.starts_at, written.ends_at].map(|time| time.filter(|time| time.0 > 0));
        let resolved = match sender {
            Sender::Direct => ends_at.is_some_and(|end| end <= self.now),
            _ => is_resolved(if written.status.is_empty() { group_status } else { &written.status })?,
        };
        let fingerprint = match written.fingerprint.trim() {
            "" => fingerprint(pairs(&labels)),
            given if given.len() <= 64 && given.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => given.into(),
            odd => fingerprint([("fingerprint", odd)]),
        };
        let annotations: Labels =
            written.annotations.into_iter().take(MAX_LABELS).map(|(name, value)| (name, value.0)).collect();
        let annotated = |name: &str| number(annotations.get(name)?).ok()?;
        let rule = match (first_of(&labels, &["alertname"]), first_of(&labels, &["rulename"])) {
            (Some(failure), Some(rule)) if failure.starts_with("Datasource") => format!("{rule} ({failure})"),
            (name, _) => name.unwrap_or("Unnamed alert").into(),
        };
        // The link is parsed, and never fetched.
        let query = written.generator_url.split_once('?').map_or("", |(_, query)| query);
        let alert = Alert {
            rule,
            severity: first_of(&labels, &self.names.severity).and_then(|word| word.parse().ok()).unwrap_or_default(),
            value: written.values.values().find_map(|value| number(&value.0).ok()?).or(annotated("value")),
            threshold: annotated("threshold"),
            summary: first_of(&annotations, &SUMMARIES).unwrap_or_default().into(),
            expr: url::form_urlencoded::parse(query.as_bytes())
                .find(|(name, _)| name == "g0.expr")
                .map(|(_, expr)| expr.into()),
            labels,
            annotations,
            ..Alert::default()
        };
        Ok(Notification { sender, fingerprint, resolved, starts_at, ends_at, alert: self.finished(alert) })
    }

    fn plain(&self, mut written: PlainAlert) -> Result<Notification, ApiError> {
        if written.others.contains_key("alerts") && written.rule.is_empty() {
            return Err(ApiError::bad_request("this is a webhook's body: post it to /v1/alerts/webhook"));
        }
        let as_text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let others = written.others.iter().filter(|(_, value)| !value.is_null()).take(MAX_LABELS);
        let annotations: Labels = others.map(|(name, value)| (name.to_lowercase(), as_text(value))).collect();
        // Left out of the identity, a `host` would merge the alerts of different hosts.
        written.device_id = written.device_id.or(first_of(&annotations, &self.names.host).map(String::from));
        let (rule, mut labels) = (written.rule.trim(), labels(written.labels)?);
        if rule.is_empty() {
            return Err(ApiError::bad_request("rule: this field is needed"));
        }
        labels.extend(written.service.map(|service| ("service".into(), service)));
        let figure = |name: &str, Scalar(text): &Scalar| {
            number(text).map_err(|_| {
                ApiError::bad_request(format!(
                    "{name}: expected a number such as 1234.5, but found `{}`",
                    text::clip(text, 40)
                ))
            })
        };
        let named = || first_of(&labels, &self.names.severity).or(first_of(&annotations, &self.names.severity));
        let severity = Some(written.severity.as_str()).filter(|word| !word.is_empty()).or_else(named);
        let summary =
            Some(written.summary.trim()).filter(|text| !text.is_empty()).or(first_of(&annotations, &SUMMARIES));
        let identity = [("rule", rule), ("device_id", written.device_id.as_deref().unwrap_or_default())];
        Ok(Notification {
            sender: Sender::Plain,
            fingerprint: fingerprint(identity.into_iter().chain(pairs(&labels))),
            resolved: is_resolved(&written.status)?,
            starts_at: written.fired_at.filter(|time| time.0 > 0),
            ends_at: None,
            alert: self.finished(Alert {
                rule: rule.into(),
                severity: severity.and_then(|word| word.parse().ok()).unwrap_or_default(),
                device_id: written.device_id,
                value: figure("value", &written.value)?,
                threshold: figure("threshold", &written.threshold)?,
                summary: summary.unwrap_or_default().into(),
                annotations,
                labels,
                ..Alert::default()
            }),
        })
    }

    /// Redacts, and only then cuts: half a secret would not be recognised.
    fn finished(&self, mut alert: Alert) -> Alert {
        self.redactor.clean_labels(&mut alert.labels);
        self.redactor.clean_labels(&mut alert.annotations);
        let tidy = |text: &str| text::line(&self.redactor.clean(text), 200);
        alert.service = self.names.service_of(&alert.labels).map(tidy);
        alert.rule = tidy(&alert.rule);
        alert.device_id = alert.device_id.as_deref().or(self.names.host_of(&alert.labels)).map(tidy);
        [&mut alert.summary].into_iter().chain(&mut alert.expr).for_each(|text| self.redactor.clean_in_place(text));
        for long in
            alert.annotations.values_mut().chain([&mut alert.summary]).filter(|text| text.len() > MAX_ANNOTATION)
        {
            *long = text::clip(long, MAX_ANNOTATION).into_owned();
        }
        alert.expr = alert.expr.filter(|expr| !expr.trim().is_empty() && expr.len() <= MAX_LABEL);
        alert
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{domain::Severity, mangle::mangled};

    const WEBHOOK: &str = include_str!("../../tests/fixtures/alertmanager/firing.json");
    const PLAIN: &str = r#"{"rule":" Disk ","severity":"SEV-1","device_id":7,"value":"93%","threshold":90,"fired_at":1798873002,"labels":{"机房":"北京"}}"#;

    fn read(sender: Sender, body: &[u8]) -> Result<Parsed, ApiError> {
        Reader { names: &LabelNames::default(), redactor: &Redactor::new("", &[], &[]), now: Time(1_798_873_010_000) }
            .read(sender, body)
    }

    fn one(sender: Sender, body: &str) -> Notification {
        read(sender, body.as_bytes()).unwrap().remove(0).unwrap()
    }

    #[test]
    fn prometheus_and_alertmanager_describe_the_same_alert() {
        let (webhook, direct) = (
            one(Sender::Webhook, WEBHOOK),
            one(Sender::Direct, include_str!("../../tests/fixtures/direct/prometheus-firing.json")),
        );
        assert_eq!((&webhook.fingerprint, &webhook.alert, webhook.ends_at), (&direct.fingerprint, &direct.alert, None));
        assert_eq!(webhook.alert.expr.unwrap(), r#"db_pool_in_use{service=~"pay.+"} + 0 >= 50"#);
        assert_eq!(
            (webhook.alert.service.unwrap(), webhook.alert.device_id.unwrap()),
            ("payments".into(), "app.example.com".into())
        );
    }

    #[test]
    fn vmalerts_repeated_key_is_read() {
        assert_eq!(
            one(Sender::Direct, include_str!("../../tests/fixtures/direct/vmalert-firing.json")).alert.rule,
            "PoolExhausted"
        );
    }

    #[test]
    fn grafana_gives_its_value_and_the_rule_behind_a_datasource_alert() {
        let body = r#"{"alerts":[{"labels":{"alertname":"DatasourceNoData","rulename":"Slow"},"values":{"B":44.5,"C":1},"annotations":null}]}"#;
        let alert = one(Sender::Webhook, body).alert;
        assert_eq!(
            (alert.rule.as_str(), alert.value, alert.severity),
            ("Slow (DatasourceNoData)", Some(44.5), Severity::Warning)
        );
    }

    #[test]
    fn an_untidy_plain_alert_reads_like_a_clean_one() {
        let clean = r#"{"rule":"Disk","severity":"critical","device_id":"7","value":93,"threshold":90,"fired_at":"2027-01-02T06:56:42Z","labels":{"机房":"北京"}}"#;
        assert_eq!(one(Sender::Plain, &format!("\u{feff}{PLAIN}\r\n")), one(Sender::Plain, clean));
    }

    #[test]
    fn a_plain_alerts_other_fields_are_kept() {
        let [one, two] = ["db-1", "db-2"].map(|host| {
            one(Sender::Plain, &format!(r#"{{"rule":"A","Severity":"P1","host":"{host}","message":"full"}}"#))
        });
        assert_eq!(
            (one.alert.severity, one.alert.device_id.as_deref(), one.alert.summary.as_str()),
            (Severity::Critical, Some("db-1"), "full")
        );
        assert_ne!(one.fingerprint, two.fingerprint);
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_can_be_stored(webhook in mangled(WEBHOOK), plain in mangled(PLAIN)) {
            for notification in [read(Sender::Webhook, &webhook), read(Sender::Plain, &plain)].into_iter().flatten().flatten().flatten() {
                prop_assert!(!serde_json::to_string(&notification.alert).unwrap().contains("\\u0000") && !notification.fingerprint.contains('\0'));
            }
        }
    }
}
