//! The query API of Prometheus and of the servers compatible with it.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{Lens, Result, Server};
use crate::domain::{Labels, Series, Time, Window};

/// For a query that touches every series of a large system.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(35);
const TIMEOUT: Duration = Duration::from_secs(15);
/// Lets the server say itself that it ran out of time.
const GRACE: Duration = Duration::from_secs(3);

pub struct Prometheus(pub(super) Server);

#[derive(Debug, Deserialize)]
pub struct AlertingRule {
    pub name: String,
    pub query: String,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: Data<T>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    infos: Vec<String>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: T,
}

#[derive(Deserialize)]
struct Written {
    #[serde(default)]
    metric: Labels,
    #[serde(default)]
    values: Vec<(Seconds, Number)>,
    value: Option<(Seconds, Number)>,
    #[serde(default)]
    histograms: Vec<(Seconds, Histogram)>,
    histogram: Option<(Seconds, Histogram)>,
}

#[derive(Deserialize)]
struct Histogram {
    count: Number,
    sum: Number,
}

#[derive(Deserialize, Clone, Copy)]
struct Seconds(f64);

#[derive(Clone, Copy)]
struct Number(f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        <&str>::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

fn samples(written: Vec<(Seconds, Number)>) -> Vec<(u32, f64)> {
    let mut samples: Vec<_> =
        written.into_iter().map(|(at, value)| (at.0 as u32, value.0)).filter(|sample| sample.1.is_finite()).collect();
    samples.shrink_to_fit();
    if !samples.is_sorted_by_key(|sample| sample.0) {
        samples.sort_by_key(|sample| sample.0);
    }
    samples
}

pub(super) fn parse(body: &[u8], lens: &Lens) -> Result<Reply> {
    let Envelope { data, mut warnings, infos } =
        serde_json::from_str::<Envelope<Vec<Written>>>(&String::from_utf8_lossy(body))?;
    warnings.extend(infos);
    let mut series = Vec::with_capacity(data.result.len());
    for Written { metric: mut labels, mut values, value, mut histograms, histogram } in data.result {
        let name = labels.remove("__name__").unwrap_or_default();
        lens.mark(&mut labels);
        values.extend(value);
        histograms.extend(histogram);
        if histograms.is_empty() {
            series.push(Series { name, labels, samples: samples(values) });
        } else {
            // A native histogram reads like the sum and count of a classic one.
            let part = |suffix: &str, pick: fn(&Histogram) -> Number| Series {
                name: format!("{name}_{suffix}"),
                labels: labels.clone(),
                samples: samples(histograms.iter().map(|(at, histogram)| (*at, pick(histogram))).collect()),
            };
            series.extend([part("sum", |histogram| histogram.sum), part("count", |histogram| histogram.count)]);
        }
    }
    Ok(Reply { series, warnings })
}

impl Prometheus {
    /// The labels that this source adds to what it returns. The server knows nothing of them.
    pub fn marks(&self) -> &Labels {
        &self.0.lens.marks
    }

    async fn query(&self, path: &str, form: &[(&str, &str)], timeout: Duration) -> Result<Reply> {
        let seconds = format!("{}s", timeout.as_secs());
        // Without the offset, VictoriaMetrics repeats one value for the last 30 s.
        let form = [form, &[("timeout", &seconds), ("latency_offset", "1s")]].concat();
        self.0.read(self.0.endpoint.post(&["api", "v1", path]).form(&form).timeout(timeout + GRACE), parse).await
    }

    /// For an expression that yields a vector.
    pub async fn instant(&self, expr: &str, at: Time) -> Result<Reply> {
        self.query("query", &[("query", expr), ("time", &at.secs().to_string())], SURVEY_TIMEOUT).await
    }

    /// The last point falls on the window's end.
    pub async fn range(&self, expr: &str, window: Window, step: Duration) -> Result<Reply> {
        self.range_within(expr, window, step, TIMEOUT).await
    }

    /// Like [`Self::range`], for an aggregate of very many series.
    pub async fn survey(&self, expr: &str, window: Window, step: Duration) -> Result<Reply> {
        self.range_within(expr, window, step, SURVEY_TIMEOUT).await
    }

    async fn range_within(&self, expr: &str, window: Window, step: Duration, timeout: Duration) -> Result<Reply> {
        let (end, step) = (u64::from(window.end.secs()), step.as_secs().max(1));
        let start = end.saturating_sub(window.length().as_secs() / step * step);
        let [start, end, step] = [start, end, step].map(|number| number.to_string());
        self.query("query_range", &[("query", expr), ("start", &start), ("end", &end), ("step", &step)], timeout).await
    }

    pub async fn alerting_rules(&self) -> Result<Vec<AlertingRule>> {
        #[derive(Deserialize)]
        struct Listed {
            data: Groups,
        }
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            rules: Vec<AlertingRule>,
        }
        let listed: Listed =
            self.0.json(self.0.endpoint.get(&["api", "v1", "rules"]).query(&[("type", "alert")])).await?;
        let rules = listed.data.groups.into_iter().flat_map(|group| group.rules);
        Ok(rules.map(|rule| AlertingRule { query: self.0.lens.clean(&rule.query), ..rule }).collect())
    }

    pub async fn metric_names(&self, selector: Option<&str>, window: Window) -> Result<Vec<String>> {
        self.list(&["api", "v1", "label", "__name__", "values"], selector, window).await
    }

    pub async fn label_names(&self, window: Window) -> Result<Vec<String>> {
        self.list(&["api", "v1", "labels"], None, window).await
    }

    async fn list(&self, path: &[&str], selector: Option<&str>, window: Window) -> Result<Vec<String>> {
        let request = self.0.endpoint.get(path).query(&[("start", window.start.secs()), ("end", window.end.secs())]);
        self.0.list(request.query(selector.map(|selector| ("match[]", selector)).as_slice())).await
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = r#"{"status":"success","warnings":["partial"],"data":{"resultType":"matrix","result":[
        {"metric":{"__name__":"errors_total","service":"a"},
         "values":[[10,"1"],[20.5,"NaN"],[30,"3"],[40,"+Inf"],[50,"4"],[60,"5"],[70,"6"],[80,"90"],[90,"200"]]},
        {"metric":{"__name__":"latency_seconds","service":"a"},"histograms":[[10,{"count":"4","sum":"2.5","buckets":[]}]]}]}}"#;

    #[test]
    fn odd_values_are_dropped_and_native_histograms_are_split() {
        let reply = parse(REPLY.as_bytes(), &Lens::default()).unwrap();
        let read: Vec<_> =
            reply.series.iter().map(|series| (series.name.as_str(), series.samples.len(), series.samples[0])).collect();
        assert_eq!(
            read,
            [
                ("errors_total", 7, (10, 1.0)),
                ("latency_seconds_sum", 1, (10, 2.5)),
                ("latency_seconds_count", 1, (10, 4.0))
            ]
        );
        assert_eq!(reply.warnings, ["partial"]);
    }
}
