//! Tempo's search and trace API.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{PEER_KEYS, Result, Server, TraceQuery};
use crate::{
    domain::{Redactor, Span, Trace, lenient::Scalar, text},
    net::HttpError,
};

pub struct Tempo(pub(super) Server);

/// Tempo leaves out every field whose value is zero.
macro_rules! otlp {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($(#[$attribute])* $field: $type),* }
    )*};
}

otlp! {
    Found { traces: Vec<Hit> }
    Hit { #[serde(rename = "traceID")] id: String }
    Body { batches: Vec<Batch> }
    Batch { resource: Resource, scope_spans: Vec<ScopeSpans> }
    Resource { attributes: Vec<Attribute> }
    Attribute { key: String, value: HashMap<String, Value> }
    ScopeSpans { spans: Vec<WrittenSpan> }
    Status { code: String, message: String }
    WrittenSpan {
        span_id: String, parent_span_id: Option<String>, name: String, kind: String,
        start_time_unix_nano: Scalar, end_time_unix_nano: Scalar, attributes: Vec<Attribute>, status: Status
    }
}

fn attribute<'a>(attributes: &'a [Attribute], keys: &[&str]) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| attributes.iter().find(|attribute| attribute.key == *key)?.value.get("stringValue")?.as_str())
}

pub(super) fn parse(body: &[u8], redactor: &Redactor) -> Result<Vec<Span>> {
    let clean = |text: &str| redactor.clean(text).into_owned();
    let micros = |nanos: &Scalar| nanos.0.parse::<i64>().unwrap_or(0) / 1000;
    let mut spans = Vec::new();
    for Batch { resource, scope_spans } in serde_json::from_slice::<Body>(body)?.batches {
        let service = clean(attribute(&resource.attributes, &["service.name"]).unwrap_or("unknown"));
        spans.extend(scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
            service: service.clone(),
            operation: clean(&span.name),
            start_micros: micros(&span.start_time_unix_nano),
            micros: micros(&span.end_time_unix_nano) - micros(&span.start_time_unix_nano),
            error: (span.status.code == "STATUS_CODE_ERROR").then(|| clean(&span.status.message)),
            peer: attribute(&span.attributes, &PEER_KEYS).map(clean),
            is_client: span.kind == "SPAN_KIND_CLIENT",
            id: span.span_id,
            parent: span.parent_span_id,
        }));
    }
    Ok(spans)
}

impl Tempo {
    pub(super) async fn search(&self, query: &TraceQuery) -> Result<Vec<Trace>> {
        let conditions = [
            query.service.as_ref().map(|service| format!("resource.service.name = {}", text::literal(service))),
            query.errors_only.then(|| "status = error".into()),
            query.slower_than.map(|least| format!("duration > {}ms", least.as_millis())),
        ];
        let traceql = format!("{{ {} }}", conditions.into_iter().flatten().collect::<Vec<_>>().join(" && "));
        let bounds =
            [("start", query.window.start.secs()), ("end", query.window.end.secs() + 1), ("limit", query.limit as u32)];
        let request = self.0.endpoint.get(&["api", "search"]).query(&[("q", traceql)]).query(&bounds);
        let found: Found = self.0.read(request, |body, _| Ok(serde_json::from_slice(body)?)).await?;
        let mut traces = Vec::new();
        for Hit { id } in found.traces.into_iter().take(query.limit) {
            match self.0.read(self.0.endpoint.get(&["api", "traces", &id]), parse).await {
                Ok(spans) => traces.push(Trace { id, spans }),
                Err(HttpError::Status { status, .. }) if status == 404 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(traces)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = include_str!("../../tests/fixtures/tempo/trace.json");

    #[test]
    fn self_time_leaves_out_what_children_cover() {
        let trace = Trace { id: String::new(), spans: parse(REPLY.as_bytes(), &Redactor::new("", &[], &[])).unwrap() };
        let times: Vec<_> =
            crate::correlate::self_times(&trace).into_iter().map(|(service, _, seconds)| (service, seconds)).collect();
        assert_eq!(times, [("checkout", 0.0), ("payments", 3.0), ("cart", 1.0)]);
    }
}
