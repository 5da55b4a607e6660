//! Loki's query API.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Result, Server};
use crate::{
    correlate::TROUBLE_WORDS,
    domain::{LabelNames, Labels, LogLine, LogSample, Redactor, Time, Window, first_of, text},
    net::HttpError,
};

const PAGE: usize = 3000;
const FIRST_LINES: usize = 500;
const ROUNDS: usize = 4;

pub struct Loki {
    pub(super) server: Server,
    pub(super) names: LabelNames,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum From {
    Oldest,
    Newest,
}

/// Oldest first. A line's service is the value of `label`, or else what its other labels say.
pub(super) fn parse(body: &[u8], redactor: &Redactor, names: &LabelNames, label: &str) -> Result<Vec<LogLine>> {
    #[derive(Deserialize)]
    struct Envelope {
        data: Data,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Data {
        result_type: String,
        result: Vec<Stream>,
    }
    #[derive(Deserialize)]
    struct Stream {
        #[serde(default)]
        stream: Labels,
        values: Vec<Vec<Value>>,
    }
    let Envelope { data } = serde_json::from_slice(body)?;
    if data.result_type != "streams" {
        return Err(HttpError::Malformed("this is a metric query; ask for lines instead".into()));
    }
    let mut lines = Vec::new();
    for Stream { stream, values } in &data.result {
        let service =
            redactor.clean(first_of(stream, &[label]).or_else(|| names.service_of(stream)).unwrap_or("unknown"));
        lines.extend(values.iter().filter_map(|entry| {
            let at = Time(entry.first()?.as_str()?.parse::<i64>().ok()?.max(0) / 1_000_000);
            let text = text::clip(&redactor.clean(entry.get(1)?.as_str()?), 1000).into_owned();
            Some(LogLine { at, service: service.to_string(), text })
        }));
    }
    lines.sort_by_key(|line| line.at);
    Ok(lines)
}

/// In nanoseconds, with an end that Loki leaves out.
fn bounds(window: Window) -> [(&'static str, String); 2] {
    [("start", format!("{}000000", window.start.0)), ("end", format!("{}000000", window.end.0 + 1))]
}

impl Loki {
    async fn lines(&self, query: &str, label: &str, window: Window, from: From, limit: usize) -> Result<Vec<LogLine>> {
        let direction = if from == From::Oldest { "forward" } else { "backward" };
        let request = self.server.endpoint.get(&["loki", "api", "v1", "query_range"]).query(&bounds(window));
        let request = request.query(&[("query", query), ("direction", direction), ("limit", &limit.to_string())]);
        let (names, label) = (self.names.clone(), label.to_owned());
        self.server.read(request, move |body, redactor| parse(body, redactor, &names, &label)).await
    }

    /// The label that tells services apart, unless the window holds no line at all.
    pub async fn service_label(&self, window: Window) -> Result<Option<String>> {
        let present =
            self.server.list(self.server.endpoint.get(&["loki", "api", "v1", "labels"]).query(&bounds(window))).await?;
        // Loki gives every stream a `service_name`, while other labels may be on some streams only.
        let preferred =
            ["service_name"].into_iter().chain(self.names.service.iter().chain(&self.names.host).map(String::as_str));
        let mut known = preferred.filter(|name| present.iter().any(|label| label == name)).map(String::from);
        Ok(known.next().or_else(|| present.iter().find(|label| !label.starts_with("__")).cloned()))
    }

    /// The lines of a LogQL query, oldest first: all of them, or else the first and the last `half`.
    /// The flag says whether some between were left out.
    pub async fn search(&self, query: &str, label: &str, window: Window, half: usize) -> Result<(Vec<LogLine>, bool)> {
        let mut lines = self.lines(query, label, window, From::Oldest, half).await?;
        let Some(last) = lines.last().filter(|_| lines.len() >= half) else { return Ok((lines, false)) };
        let rest =
            self.lines(query, label, Window { start: Time(last.at.0 + 1), ..window }, From::Newest, half).await?;
        let is_cut = rest.len() >= half;
        lines.extend(rest);
        Ok((lines, is_cut))
    }

    /// The troubled lines of every service. One that fills the page is read at both ends of the
    /// window only, and the others are asked for again without it.
    pub async fn sample(&self, window: Window) -> Result<LogSample> {
        let mut sample = LogSample { window, ..LogSample::default() };
        let Some(label) = self.service_label(window).await? else { return Ok(sample) };
        let oldest = self.lines(&format!("{{{label}=~\".+\"}}"), &label, window, From::Oldest, 1).await?;
        sample.window.start = oldest.first().map_or(window.start, |line| line.at);
        let troubled = |matchers: String| format!("{{{matchers}}} |~ {}", text::literal(TROUBLE_WORDS));

        for round in 1..=ROUNDS {
            let done = sample.unread.iter().map(|(service, _)| service.as_str());
            let others =
                if sample.unread.is_empty() { String::new() } else { format!(", {label}!~{}", text::any_of(done)) };
            let page =
                self.lines(&troubled(format!("{label}=~\".+\"{others}")), &label, window, From::Newest, PAGE).await?;
            if page.len() < PAGE {
                sample.lines.extend(page);
                break;
            }
            let mut counts: BTreeMap<String, usize> = BTreeMap::new();
            page.iter().for_each(|line| *counts.entry(line.service.clone()).or_default() += 1);
            let most = counts.values().copied().max().unwrap_or(0);
            let mut chatty: Vec<_> =
                counts.into_iter().filter(|(_, count)| round == ROUNDS || count * 4 >= most).collect();
            chatty.sort_by_key(|(_, count)| usize::MAX - count);
            let earlier = Window { end: Time(page[0].at.0 - 1), ..window };
            for (place, (service, _)) in chatty.into_iter().enumerate() {
                sample.lines.extend(page.iter().filter(|line| line.service == service).cloned());
                let mut unread = earlier;
                if place < 5 {
                    let query = troubled(format!("{label}={}", text::literal(&service)));
                    let first = self.lines(&query, &label, earlier, From::Oldest, FIRST_LINES).await?;
                    unread.start =
                        first.last().filter(|_| first.len() >= FIRST_LINES).map_or(earlier.end, |line| line.at);
                    sample.lines.extend(first);
                }
                sample.unread.push((service, unread));
            }
        }
        Ok(sample)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = r#"{"status":"success","data":{"resultType":"streams","result":[
        {"stream":{"app":"checkout"},"values":[["1798874412000000000","error: password=hunter2"]]},
        {"stream":{"service":"payments"},"values":[["1798874382000000000","pool exhausted",{"structuredMetadata":{}}]]}]}}"#;

    #[test]
    fn streams_are_merged_by_time_and_redacted() {
        let lines = parse(REPLY.as_bytes(), &Redactor::new("", &[], &[]), &LabelNames::default(), "app").unwrap();
        let read: Vec<_> =
            lines.iter().map(|line| (line.at.secs(), line.service.as_str(), line.text.contains("hunter2"))).collect();
        assert_eq!(read, [(1_798_874_382, "payments", false), (1_798_874_412, "checkout", false)]);
    }
}
