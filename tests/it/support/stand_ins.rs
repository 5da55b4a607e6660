//! Loki, Tempo and Slack, which can't be installed here. Each refuses what the real one refuses.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Query},
    http::{HeaderMap, Method, StatusCode, Uri},
    routing::{get, post},
};
use regex::Regex;

use super::*;

type Parameters = Query<HashMap<String, String>>;
type Refusal = (StatusCode, String);

fn bad(message: &str) -> Refusal {
    (StatusCode::BAD_REQUEST, message.into())
}

/// A tenant, a service, nanoseconds and a line.
type Entry = (String, String, i64, String);

pub struct Loki {
    pub url: String,
    entries: Arc<Mutex<Vec<Entry>>>,
}

fn tenant(headers: &HeaderMap) -> Result<String, Refusal> {
    Ok(headers.get("x-scope-orgid").ok_or((StatusCode::UNAUTHORIZED, "no org id\n".into()))?.to_str().unwrap().into())
}

/// A selector with line filters, as a test for a service and a test for a line.
fn logql(query: &str) -> Result<impl Fn(&str, &str) -> bool + use<>, Refusal> {
    const STRING: &str = r#""(?:[^"\\]|\\.)*"|`[^`]*`"#;
    let whole = Regex::new(&format!(
        r"^\{{((?:\s*\w+\s*(?:=~|!~|!=|=)\s*(?:{STRING})\s*,?)+)\}}((?:\s*(?:\|~|\|=|!~|!=)\s*(?:{STRING}))*)\s*$"
    ))
    .unwrap();
    let (_, [matchers, filters]) =
        whole.captures(query).ok_or_else(|| bad("parse error at line 1: syntax error"))?.extract();
    let part = Regex::new(&format!(r"(\w*)\s*(=~|!~|!=|\|~|\|=|=)\s*({STRING})")).unwrap();
    let compile = |parts: &str, anchored: bool| {
        let one = |found: regex::Captures<'_>| {
            let (_, [name, operator, literal]) = found.extract();
            let raw = literal.strip_prefix('`').map(|raw| Ok(raw.trim_end_matches('`').to_owned()));
            let value: String = raw.unwrap_or_else(|| {
                serde_json::from_str(literal).map_err(|_| bad("parse error at line 1: invalid char escape"))
            })?;
            let pattern = if operator.ends_with('~') { value } else { regex::escape(&value) };
            let pattern = Regex::new(&if anchored { format!("^(?:{pattern})$") } else { pattern })
                .map_err(|_| bad("error parsing regexp"))?;
            Ok((name.starts_with("service"), operator.starts_with('!'), pattern))
        };
        part.captures_iter(parts).map(one).collect::<Result<Vec<_>, Refusal>>()
    };
    let (matchers, filters) = (compile(matchers, true)?, compile(filters, false)?);
    if matchers.iter().all(|(_, negated, pattern)| *negated || pattern.is_match("")) {
        return Err(bad(
            "parse error : queries require at least one regexp or equality matcher that does not have an empty-compatible value",
        ));
    }
    Ok(move |service: &str, line: &str| {
        matchers.iter().all(|(known, negated, pattern)| pattern.is_match(if *known { service } else { "" }) != *negated)
            && filters.iter().all(|(_, negated, pattern)| pattern.is_match(line) != *negated)
    })
}

impl Loki {
    pub async fn new() -> Self {
        let entries: Arc<Mutex<Vec<Entry>>> = Arc::default();
        let (read, written) = (entries.clone(), entries.clone());
        let query = async move |headers: HeaderMap, Query(given): Parameters| {
            let (tenant, matches) = (tenant(&headers)?, logql(&given["query"])?);
            let limit: usize = given.get("limit").map_or(100, |limit| limit.parse().unwrap());
            if limit > 5000 {
                return Err(bad("max entries limit per query exceeded"));
            }
            let [start, end] = ["start", "end"].map(|name| given[name].parse::<i64>().unwrap());
            let entries = read.lock().unwrap();
            let mut found: Vec<_> = entries
                .iter()
                .filter(|(of, service, at, line)| *of == tenant && (start..end).contains(at) && matches(service, line))
                .collect();
            found.sort_by_key(|entry| {
                if given.get("direction").is_some_and(|direction| direction == "forward") { entry.2 } else { -entry.2 }
            });
            let mut streams: HashMap<&str, Vec<Value>> = HashMap::new();
            found.iter().take(limit).for_each(|(_, service, at, line)| {
                streams.entry(service).or_default().push(json!([at.to_string(), line]))
            });
            let result: Value = streams.iter().map(|(service, values)| json!({"stream": {"service": service, "service_name": service}, "values": values})).collect();
            Ok(Json(json!({"status": "success", "data": {"resultType": "streams", "result": result}})))
        };
        let push = async move |headers: HeaderMap, Json(body): Json<Value>| {
            for stream in items(&body["streams"]) {
                for value in items(&stream["values"]) {
                    let entry = (
                        tenant(&headers)?,
                        text(&stream["stream"]["service"]).into(),
                        text(&value[0]).parse().unwrap(),
                        text(&value[1]).into(),
                    );
                    written.lock().unwrap().push(entry);
                }
            }
            Ok::<_, Refusal>(StatusCode::NO_CONTENT)
        };
        let labelled = entries.clone();
        let labels = async move |headers: HeaderMap| {
            let tenant = tenant(&headers)?;
            let has_lines = labelled.lock().unwrap().iter().any(|entry| entry.0 == tenant);
            Ok::<_, Refusal>(Json(if has_lines {
                json!({"status": "success", "data": ["service", "service_name"]})
            } else {
                json!({"status": "success"})
            }))
        };
        let named = entries.clone();
        let values = async move |headers: HeaderMap| {
            let (tenant, entries) = (tenant(&headers)?, named.lock().unwrap());
            let services: std::collections::BTreeSet<_> =
                entries.iter().filter(|entry| entry.0 == tenant).map(|entry| &entry.1).collect();
            Ok::<_, Refusal>(Json(json!({"status": "success", "data": services})))
        };
        let api = Router::new()
            .route("/labels", get(labels))
            .route("/label/{name}/values", get(values))
            .route("/query_range", get(query))
            .route("/push", post(push));
        Self { url: serve(Router::new().nest("/loki/api/v1", api)).await, entries }
    }

    pub fn log(&self, service: &str, seconds: f64, line: impl ToString) {
        self.entries.lock().unwrap().push((
            "prod".into(),
            service.into(),
            (seconds * 1e6) as i64 * 1000,
            line.to_string(),
        ));
    }

    pub fn config(&self) -> Value {
        json!({"sources": {"loki": {"url": self.url, "headers": {"X-Scope-OrgID": "prod"}}}})
    }
}

/// Serves traces that are given as Zipkin spans.
pub async fn tempo(spans: Vec<Value>) -> String {
    let (searched, read) = (spans.clone(), spans);
    let search = async move |Query(given): Parameters| {
        let condition = r#"(resource\.service\.name = "[^"]*"|status = error|duration > \d+ms)"#;
        if !Regex::new(&format!(r"^\{{ ({condition}( && {condition})*)? \}}$")).unwrap().is_match(&given["q"]) {
            return Err(bad("invalid TraceQL query"));
        }
        let bound = |name: &str| {
            given[name].parse::<u32>().map(u64::from).map_err(|_| bad("invalid start: value out of range"))
        };
        let (seconds, q) = (bound("start")?..bound("end")?, &given["q"]);
        // Tempo 3 moves a search's end back by its `query_end_cutoff`.
        let seconds = seconds.start..seconds.end.min(u64::from(now()) - 30);
        if seconds.is_empty() {
            return Err(bad("http parameter start must be before end"));
        }
        let hits = searched.iter().filter(|span| {
            seconds.contains(&(span["timestamp"].as_u64().unwrap() / 1_000_000))
                && (!q.contains("service") || q.contains(&span["localEndpoint"]["serviceName"].to_string()))
                && (!q.contains("error") || span["tags"]["error"].is_string())
        });
        let traces: Value = hits
            .take(bound("limit")? as usize)
            .map(|span| json!({"traceID": text(&span["traceId"]).trim_start_matches('0')}))
            .collect();
        Ok(Json(json!({"traces": traces})))
    };
    let trace = async move |Path(id): Path<String>| {
        let batch = |span: &Value| {
            let (start, length) =
                (span["timestamp"].as_u64().unwrap() * 1000, span["duration"].as_u64().unwrap() * 1000);
            let status = span["tags"]["error"]
                .as_str()
                .map_or(json!({}), |message| json!({"code": "STATUS_CODE_ERROR", "message": message}));
            let written = json!({"spanId": span["id"], "parentSpanId": span["parentId"], "name": span["name"], "kind": "SPAN_KIND_SERVER",
                "startTimeUnixNano": start.to_string(), "endTimeUnixNano": (start + length).to_string(), "status": status});
            let service =
                json!({"key": "service.name", "value": {"stringValue": span["localEndpoint"]["serviceName"]}});
            json!({"resource": {"attributes": [service]}, "scopeSpans": [{"spans": [written]}]})
        };
        let batches: Vec<_> =
            read.iter().filter(|span| text(&span["traceId"]).trim_start_matches('0') == id).map(batch).collect();
        if batches.is_empty() { Err(StatusCode::NOT_FOUND) } else { Ok(Json(json!({"batches": batches}))) }
    };
    serve(Router::new().route("/api/search", get(search)).route("/api/traces/{id}", get(trace))).await
}

/// A Jaeger that has only its v3 API.
pub async fn only_v3(jaeger: &str) -> String {
    let (target, client) = (jaeger.to_owned(), client());
    let forward = async move |uri: Uri| {
        // Those that have only v3 take the attributes as JSON, and the one that installs as a map.
        let uri =
            uri.to_string().replace("query.attributes=%7B%22error%22%3A%22true%22%7D", "query.attributes[error]=true");
        let reply = client.get(format!("{target}{uri}")).send().await.unwrap();
        (reply.status(), reply.bytes().await.unwrap())
    };
    serve(Router::new().route("/api/v3/{*rest}", get(forward))).await
}

/// Takes webhooks. It answers the first `failures` with 503, and holds `/slack` to Block Kit's limits.
pub async fn receiver(failures: usize) -> (String, Arc<Log<(HeaderMap, String)>>) {
    let log = Arc::new(Log::default());
    let received = log.clone();
    let take = async move |uri: Uri, headers: HeaderMap, body: String| {
        let message: Value = body.parse().unwrap();
        let fits = |object: &Value, limit: usize| (1..=limit).contains(&text(&object["text"]).chars().count());
        let is_valid = |block: &Value| match text(&block["type"]) {
            "header" => fits(&block["text"], 150) && block["text"]["type"] == "plain_text",
            "section" => {
                fits(&block["text"], 3000)
                    && items(&block["fields"]).len() <= 10
                    && items(&block["fields"]).iter().all(|field| fits(field, 2000))
            }
            "context" => (1..=10).contains(&items(&block["elements"]).len()),
            _ => false,
        };
        if uri.path() == "/slack"
            && (items(&message["blocks"]).len() > 50 || !items(&message["blocks"]).iter().all(is_valid))
        {
            return (StatusCode::BAD_REQUEST, "invalid_blocks");
        }
        received.push((headers, body));
        if received.count() <= failures { (StatusCode::SERVICE_UNAVAILABLE, "") } else { (StatusCode::OK, "ok") }
    };
    (serve(Router::new().fallback(take)).await, log)
}

/// What passed through a proxy.
#[derive(Clone)]
pub struct Passed {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub reply_bytes: usize,
}

/// Serves `target` under `prefix`, as a gateway does.
pub async fn proxy(target: &str, prefix: &'static str) -> (String, Arc<Log<Passed>>) {
    let (log, target, client) = (Arc::new(Log::default()), target.to_owned(), client());
    let passed = log.clone();
    let forward = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let path = uri.to_string().strip_prefix(prefix).ok_or(StatusCode::NOT_FOUND)?.to_owned();
        let reply = client
            .request(method.clone(), format!("{target}{path}"))
            .headers(headers.clone())
            .body(body.clone())
            .send()
            .await
            .unwrap();
        let (status, reply) = (reply.status(), reply.bytes().await.unwrap());
        passed.push(Passed { method, path, headers, body, reply_bytes: reply.len() });
        Ok::<_, StatusCode>((status, reply))
    };
    (serve(Router::new().fallback(forward)).await + prefix, log)
}

/// A TCP proxy that can stop forwarding on the connections that are open, as one does after a failover.
pub struct Relay {
    /// The target's address, with the relay's port.
    pub url: String,
    failovers: tokio::sync::watch::Sender<()>,
}

impl Relay {
    pub async fn to(target: &str) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = url::Url::parse(target).unwrap();
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let failovers = tokio::sync::watch::Sender::new(());
        let announced = failovers.clone();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut failover = announced.subscribe();
                tokio::spawn(async move {
                    let Ok(mut far) = tokio::net::TcpStream::connect(("127.0.0.1", port)).await else { return };
                    let _ = (near.set_nodelay(true), far.set_nodelay(true));
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                        _ = failover.changed() => std::future::pending().await,
                    }
                });
            }
        });
        Self { url: url.into(), failovers }
    }

    pub fn fail_over(&self) {
        self.failovers.send_replace(());
    }
}
