//! The bodies that senders post, read into notices.
//!
//! An alert is refused only when it can't be named. A field that is not understood costs that field, with a warning.

mod fields;
mod labelled;
mod plain;

pub use fields::Fields;
use fields::{Doubts, Items, MAX_ALERTS, MAX_LABEL};
pub use labelled::{LabelledAlert, Webhook};
pub use plain::PlainAlert;
use serde_json::value::RawValue;

use super::error::ApiError;
use crate::domain::{
    LabelNames, Labels, Redactor,
    episode::{Notice, Sender},
    lenient, text,
};

/// In characters. Longer annotations are cut, since they don't name the alert.
const MAX_ANNOTATION: usize = 8000;
/// In characters, for a rule, a service, a host or an annotation's name.
const MAX_NAME: usize = 200;
/// In characters. Redacting this much more than is kept lets it see the whole of a secret that the cut would halve.
const REDACTED_BEYOND: usize = 16 << 10;

const SUMMARIES: [&str; 3] = ["summary", "description", "message"];

/// A body's alerts, each still as text.
pub struct Group<'a> {
    pub sender: Sender,
    status: String,
    pub alerts: Vec<&'a RawValue>,
}

impl<'a> Group<'a> {
    pub fn split(sender: Sender, body: &'a [u8]) -> Result<Self, ApiError> {
        let (status, alerts) = match sender {
            Sender::Plain => lenient::object(body).map(|alert| (String::new(), Items { kept: vec![alert], count: 1 })),
            Sender::Direct => lenient::json(body).map(|alerts| (String::new(), alerts)),
            Sender::Webhook => lenient::object(body).map(|Webhook { status, alerts }| (status.0, alerts)),
        }
        .map_err(ApiError::bad_request)?;
        if alerts.count > MAX_ALERTS {
            let count = alerts.count;
            return Err(ApiError::too_large(format!(
                "{count} alerts are more than the limit of {MAX_ALERTS} per request"
            )));
        }
        Ok(Self { sender, status, alerts: alerts.kept })
    }
}

#[derive(Debug, PartialEq)]
pub struct Read {
    pub notice: Notice,
    pub warnings: Vec<String>,
}

fn pairs(labels: &Labels) -> impl Iterator<Item = (&str, &str)> {
    labels.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

pub struct Reader<'a> {
    pub names: &'a LabelNames,
    pub redactor: &'a Redactor,
}

impl Reader<'_> {
    pub fn read(&self, group: &Group<'_>, alert: &RawValue) -> Result<Read, ApiError> {
        let written = alert.get().as_bytes();
        match group.sender {
            Sender::Plain => self.plain(lenient::object(written).map_err(ApiError::bad_request)?),
            sender => self.labelled(sender, lenient::object(written).map_err(ApiError::bad_request)?, &group.status),
        }
    }

    /// Redacts, and only then cuts: half a secret would not be recognised.
    fn tidy(&self, text: &str, limit: usize) -> String {
        text::clip(&self.redactor.clean(&text::clip(text, limit + REDACTED_BEYOND)), limit).into_owned()
    }

    fn annotations(&self, written: impl Iterator<Item = (String, String)>) -> Labels {
        let roughly = |value: String| text::clip(&value, MAX_ANNOTATION + REDACTED_BEYOND).into_owned();
        let mut annotations = written.map(|(name, value)| (self.tidy(&name, MAX_NAME), roughly(value))).collect();
        self.redactor.clean_labels(&mut annotations);
        for long in annotations.values_mut().filter(|text| text.len() > MAX_ANNOTATION) {
            *long = text::clip(long, MAX_ANNOTATION).into_owned();
        }
        annotations
    }

    fn finished(&self, mut notice: Notice, doubts: Doubts) -> Read {
        let alert = &mut notice.alert;
        self.redactor.clean_labels(&mut alert.labels);
        alert.annotations = self.annotations(doubts.kept.into_iter().chain(std::mem::take(&mut alert.annotations)));
        let name = |text: &str| text::line(&self.tidy(text, MAX_ANNOTATION), MAX_NAME);
        alert.service = self.names.service_of(&alert.labels).map(name);
        alert.rule = name(&alert.rule);
        alert.device_id = alert.device_id.as_deref().or(self.names.host_of(&alert.labels)).map(name);
        alert.summary = self.tidy(&alert.summary, MAX_ANNOTATION);
        let expr = alert.expr.take().filter(|expr| !expr.trim().is_empty() && expr.len() <= MAX_LABEL);
        alert.expr = expr.map(|expr| self.redactor.clean(&expr).into_owned());
        Read { notice, warnings: doubts.warnings }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{domain::Severity, mangle::mangled};

    const WEBHOOK: &str = include_str!("../../../tests/fixtures/alertmanager/firing.json");
    const PLAIN: &str = r#"{"rule":" Disk ","severity":"SEV-1","device_id":7,"value":"93%","threshold":90,"fired_at":1798873002,"labels":{"机房":"北京"}}"#;

    fn read(sender: Sender, body: &[u8]) -> Vec<Read> {
        let reader = Reader { names: &LabelNames::default(), redactor: &Redactor::new("", &[], &[]) };
        let groups = Group::split(sender, body);
        groups.iter().flat_map(|group| group.alerts.iter().filter_map(|alert| reader.read(group, alert).ok())).collect()
    }

    fn one(sender: Sender, body: &str) -> Notice {
        read(sender, body.as_bytes()).remove(0).notice
    }

    fn plain(fields: &str) -> Read {
        read(Sender::Plain, format!(r#"{{"rule": "A", {fields}}}"#).as_bytes()).remove(0)
    }

    #[test]
    fn other_monitors_words_for_a_status_are_known_and_an_unknown_one_fires() {
        let resolves = |status: &str| plain(&format!(r#""Status": "{status}""#)).notice.resolved;
        assert_eq!(["PROBLEM", "Triggered", "ALARM", "Re-Triggered", "hm"].map(resolves), [false; 5]);
        assert_eq!(["Recovered", "OK", "RESOLVED", "recovery", " Up "].map(resolves), [true; 5]);
        let unknown = plain(r#""status": "INSUFFICIENT_DATA""#);
        assert_eq!(unknown.notice.alert.annotations["status"], "INSUFFICIENT_DATA");
        assert_eq!(unknown.warnings, ["status: expected firing or resolved. It counts as firing"]);
    }

    #[test]
    fn a_figure_that_is_not_a_plain_number_keeps_its_text() {
        for (fields, value, threshold, kept, warnings) in [
            (r#""value": "1.2 GB", "threshold": "1GB""#, Some(1.2), Some(1.0), Some("1.2 GB"), 0),
            (r#""value": "1,234.5", "threshold": "1e3""#, Some(1234.5), Some(1000.0), None, 0),
            (r#""value": "900 MB", "threshold": "1 GB""#, None, None, Some("900 MB"), 1),
            (r#""value": "1,5", "threshold": 1"#, None, Some(1.0), Some("1,5"), 1),
            (r#""value": "1.234,5""#, None, None, Some("1.234,5"), 1),
            (r#""value": {"p99": 3}"#, None, None, Some(r#"{"p99": 3}"#), 1),
        ] {
            let Read { notice: Notice { alert, .. }, warnings: given } = plain(fields);
            let text = alert.annotations.get("value").map(String::as_str);
            assert_eq!(
                (alert.value, alert.threshold, text, given.len()),
                (value, threshold, kept, warnings),
                "{fields}"
            );
        }
    }

    #[test]
    fn a_time_or_labels_that_cannot_be_read_do_not_cost_the_alert() {
        let Read { notice, warnings } = plain(r#""fired_at": "2027-01-02 03:00", "labels": ["a", "b"]"#);
        assert!(notice.starts_at.is_none() && warnings[0].contains("is not a time with a zone"));
        assert_eq!(notice.alert.annotations.keys().collect::<Vec<_>>(), ["fired_at", "labels"]);
    }

    #[test]
    fn an_annotations_name_is_cut_too() {
        let alert = plain(&format!(r#""{}": "{}""#, "n".repeat(99_000), "v".repeat(99_000))).notice.alert;
        let lengths = alert.annotations.iter().map(|(name, value)| (name.chars().count(), value.chars().count()));
        assert_eq!(lengths.collect::<Vec<_>>(), [(MAX_NAME, MAX_ANNOTATION)]);
    }

    #[test]
    fn grafanas_value_is_the_measured_one_and_not_its_condition() {
        for (values, expected) in [
            (r#"{"Condition": 1, "Usage": 93.5}"#, Some(93.5)),
            (r#"{"A": 0.97, "B": 0.97, "C": 1}"#, Some(0.97)),
            (r#"{"Alerting": 1, "Up": 0}"#, Some(0.0)),
            (r#"{"B": 1, "C": 1}"#, Some(1.0)),
            (r#"{"Errors": 20, "Requests": 500, "Z": 1}"#, None),
        ] {
            let body = format!(r#"{{"alerts": [{{"labels": {{"alertname": "A"}}, "values": {values}}}]}}"#);
            let alert = one(Sender::Webhook, &body).alert;
            assert_eq!((alert.value, alert.annotations.contains_key("values")), (expected, expected.is_none()));
        }
    }

    #[test]
    fn prometheus_and_alertmanager_describe_the_same_alert() {
        let (webhook, direct) = (
            one(Sender::Webhook, WEBHOOK),
            one(Sender::Direct, include_str!("../../../tests/fixtures/direct/prometheus-firing.json")),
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
            one(Sender::Direct, include_str!("../../../tests/fixtures/direct/vmalert-firing.json")).alert.rule,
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
            for Read { notice, .. } in read(Sender::Webhook, &webhook).into_iter().chain(read(Sender::Plain, &plain)) {
                prop_assert!(!serde_json::to_string(&notice.alert).unwrap().contains("\\u0000") && !notice.fingerprint.contains('\0'));
            }
        }
    }
}
