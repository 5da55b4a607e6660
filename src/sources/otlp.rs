//! Traces in OpenTelemetry's JSON, as Tempo and Jaeger's v3 API send them.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Lens, Result,
    traces::{NAMESPACE_KEYS, PEER_KEYS},
};
use crate::domain::{Span, Trace, lenient::Scalar};

/// Every field whose value is zero is left out.
macro_rules! messages {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($(#[$attribute])* $field: $type),* }
    )*};
}

messages! {
    Body {
        #[serde(alias = "batches")] resource_spans: Vec<Batch>,
        #[serde(alias = "trace")] result: Option<Box<Body>>
    }
    Batch { resource: Resource, #[serde(alias = "instrumentationLibrarySpans")] scope_spans: Vec<ScopeSpans> }
    Resource { attributes: Vec<Attribute> }
    Attribute { key: String, value: HashMap<String, Value> }
    ScopeSpans { spans: Vec<WrittenSpan> }
    Status { code: Scalar, message: String }
    WrittenSpan {
        trace_id: String, span_id: String, parent_span_id: Option<String>, name: String, kind: Scalar,
        start_time_unix_nano: Scalar, end_time_unix_nano: Scalar, attributes: Vec<Attribute>, status: Status
    }
}

/// An enum is written as its name or as its number.
const ERROR: [&str; 2] = ["STATUS_CODE_ERROR", "2"];
const CLIENT: [&str; 2] = ["SPAN_KIND_CLIENT", "3"];

fn attribute<'a>(attributes: &'a [Attribute], keys: &[&str]) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| attributes.iter().find(|attribute| attribute.key == *key)?.value.get("stringValue")?.as_str())
}

fn span(written: WrittenSpan, resource: &Resource, lens: &Lens) -> Span {
    let micros = |nanos: &Scalar| nanos.0.parse::<i64>().unwrap_or(0) / 1000;
    Span {
        service: lens.clean(attribute(&resource.attributes, &["service.name"]).unwrap_or("unknown")),
        namespace: attribute(&resource.attributes, &NAMESPACE_KEYS).map(|namespace| lens.clean(namespace)),
        operation: lens.clean(&written.name),
        start_micros: micros(&written.start_time_unix_nano),
        micros: micros(&written.end_time_unix_nano) - micros(&written.start_time_unix_nano),
        error: ERROR.contains(&&*written.status.code.0).then(|| {
            let said = Some(written.status.message.as_str()).filter(|message| !message.is_empty());
            lens.clean(
                said.or(attribute(&written.attributes, &["error.message", "exception.message"])).unwrap_or_default(),
            )
        }),
        peer: attribute(&written.attributes, &PEER_KEYS).map(|peer| lens.clean(peer)),
        is_client: CLIENT.contains(&&*written.kind.0),
        id: written.span_id,
        parent: written.parent_span_id,
    }
}

/// The reply may be a stream of several bodies.
pub(super) fn parse(reply: &[u8], lens: &Lens) -> Result<Vec<Trace>> {
    let mut traces: BTreeMap<String, Vec<Span>> = BTreeMap::new();
    for body in serde_json::Deserializer::from_slice(reply).into_iter::<Body>() {
        let body = body?;
        for Batch { resource, scope_spans } in body.result.map_or(body.resource_spans, |inner| inner.resource_spans) {
            for written in scope_spans.into_iter().flat_map(|scope| scope.spans) {
                traces.entry(written.trace_id.clone()).or_default().push(span(written, &resource, lens));
            }
        }
    }
    Ok(traces.into_iter().map(|(id, spans)| Trace { id, spans }).collect())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const REPLY: &str = include_str!("../../tests/fixtures/tempo/trace.json");

    #[test]
    fn self_time_leaves_out_what_children_cover() {
        let traces = parse(REPLY.as_bytes(), &Lens::default()).unwrap();
        let times: Vec<_> =
            crate::correlate::self_times(&traces[0]).iter().map(|own| (own.service, own.seconds)).collect();
        assert_eq!(times, [("checkout", 0.0), ("payments", 3.0), ("cart", 1.0)]);
    }
}
