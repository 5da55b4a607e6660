//! One alert from a script, or from a monitor whose webhook has a template.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Read, Reader, SUMMARIES,
    fields::{Doubts, Fields, as_text},
    pairs,
};
use crate::{
    domain::{
        Alert, Labels, Time,
        episode::{Notice, Sender},
        fingerprint, first_of, lenient,
    },
    manager::error::ApiError,
};

/// What other monitors call the rule.
const RULE_NAMES: [&str; 5] = ["alertname", "alert", "title", "name", "check"];

/// Names may be in any letter case. Other fields are kept as annotations.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes the body, which is read field by field")]
pub struct PlainAlert {
    #[schema(min_length = 1)]
    rule: String,
    severity: Option<String>,
    service: Option<String>,
    device_id: Option<String>,
    value: Option<f64>,
    threshold: Option<f64>,
    summary: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    fired_at: Option<Time>,
    /// `firing`, the default, or `resolved`.
    status: Option<String>,
}

/// The fields that are not read yet.
struct Unread<'a>(BTreeMap<String, &'a RawValue>);

impl Unread<'_> {
    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).map(as_text).unwrap_or_default().trim().to_owned()
    }

    /// Labels that are no object stay, as an annotation.
    fn take_labels(&mut self) -> Result<Labels, ApiError> {
        let Some(written) = self.0.get("labels").filter(|written| written.get().starts_with('{')) else {
            return Ok(Labels::new());
        };
        let labels = lenient::json::<Fields<'_>>(written.get().as_bytes()).map_err(ApiError::bad_request)?.labels();
        self.0.remove("labels");
        labels
    }

    fn into_annotations(self) -> Labels {
        self.0.into_iter().map(|(name, value)| (name, as_text(value))).filter(|(_, value)| !value.is_empty()).collect()
    }
}

fn filled(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

impl Reader<'_> {
    pub(super) fn plain(&self, written: Fields<'_>) -> Result<Read, ApiError> {
        let mut unread = Unread(written.kept.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect());
        let [rule, severity, service, device_id, value, threshold, summary, fired_at, status] =
            ["rule", "severity", "service", "device_id", "value", "threshold", "summary", "fired_at", "status"]
                .map(|name| unread.take(name));
        if rule.is_empty() && unread.0.contains_key("alerts") {
            return Err(ApiError::bad_request("this is a webhook's body: post it to /v1/alerts/webhook"));
        }
        let mut labels = unread.take_labels()?;
        labels.extend(filled(&service).map(|service| ("service".into(), service.into())));
        let annotations = unread.into_annotations();
        let rule = filled(&rule).or(first_of(&annotations, &RULE_NAMES));
        let rule = rule.ok_or_else(|| ApiError::bad_request("rule: this field is needed"))?;
        // Left out of the identity, a `host` would merge the alerts of different hosts.
        let device_id = filled(&device_id).or(first_of(&annotations, &self.names.host));
        let identity = [("rule", rule), ("device_id", device_id.unwrap_or_default())];
        let named = || first_of(&labels, &self.names.severity).or(first_of(&annotations, &self.names.severity));

        let mut doubts = Doubts::default();
        let [value, threshold] = doubts.figures(&value, &threshold);
        let notice = Notice {
            sender: Sender::Plain,
            fingerprint: fingerprint(identity.into_iter().chain(pairs(&labels))),
            resolved: doubts.is_resolved(&status),
            starts_at: doubts.time("fired_at", &fired_at),
            ends_at: None,
            alert: Alert {
                rule: rule.into(),
                severity: filled(&severity).or_else(named).and_then(|word| word.parse().ok()).unwrap_or_default(),
                device_id: device_id.map(String::from),
                value,
                threshold,
                summary: filled(&summary).or(first_of(&annotations, &SUMMARIES)).unwrap_or_default().into(),
                annotations,
                labels,
                ..Alert::default()
            },
        };
        Ok(self.finished(notice, doubts))
    }
}
