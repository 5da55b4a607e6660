//! Each source, through a real server wherever one installs.

use inquest::domain::Series;

use crate::support::*;

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn scrape_intervals_from_a_second_to_five_minutes_give_the_same_suspect() {
    let stack = Stack::new().await;
    for (interval, history, fault) in [(1, 60, 20), (10, 1800, 180), (60, 7200, 180), (300, 36_000, 600)] {
        let (prometheus, end) = (stack.prometheus(json!({})).await, now());
        let cpu = |service: &str, after: f64| {
            let rates = (0..history / interval).rev().map(|back| {
                (end - back * interval, step(0.2, after)(if back * interval < fault { back % 100 } else { 999 + back }))
            });
            counter(Series {
                name: "process_cpu_seconds_total".into(),
                labels: labels(&format!("job={service}")),
                samples: rates.collect(),
            })
        };
        prometheus.store(&[cpu("calm", 0.2), cpu("hog", 2.0)]).await;
        let settings = json!({"database": {"url": format!("sqlite://{interval}.db")}, "sources": {"prometheus": {"url": prometheus.url}}});
        let report = stack.start("serve", &[&settings]).await.investigate(json!({"rule": "Slow"})).await;
        assert_eq!(report["pinpointed_target"]["service"], "hog", "{interval} s: {report}");
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn victoria_metrics_with_1500_metric_names_gives_the_same_suspect() {
    let stack = Stack::new().await;
    let server =
        stack.web_server("victoria-metrics", "-httpListenAddr={address} -storageDataPath=victoria", "/health").await;
    let others = (0..1500).map(|n| {
        series(&format!("shop_some_rather_long_metric_name_{n}_total"), "service=other", now() - 60, 15, |_| 1.0)
    });
    server.store(&others.chain(shop(now() - 60)).collect::<Vec<_>>()).await;
    let count = format!("{}/api/v1/query?query=count(request_latency_seconds)&nocache=1", server.url);
    wait("the samples", async || send(client().get(&count)).await.1["data"]["result"][0]["value"][1] == "4").await;
    let inquest = stack.start("serve", &[&json!({"sources": {"prometheus": {"url": server.url}}})]).await;
    let report = inquest.investigate(json!({"rule": "Slow", "service": "web"})).await;
    assert_eq!(report["pinpointed_target"]["service"], "db", "{report}");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_system_over_the_budget_is_read_around_the_alert_and_a_storm_shares_the_reading() {
    let stack = Stack::new().await;
    let (prometheus, end, model) = (stack.prometheus(json!({})).await, now(), Model::slow().await);
    let crowd = (0..300).flat_map(|n| {
        ["request_latency_seconds", "process_cpu_seconds_total"]
            .map(|name| series(name, &format!("service=other{n}"), end, 15, |_| 1.0))
    });
    prometheus.store(&shop(end).into_iter().chain(crowd).collect::<Vec<_>>()).await;
    let mut costs = Vec::new();
    for alerts in [1, 100] {
        let (url, passed) = proxy(&prometheus.url, "/prometheus").await;
        let source =
            json!({"url": url, "username": "me", "password": "secret-1", "headers": {"X-Scope-OrgID": "prod"}});
        let settings = json!({"database": {"url": format!("sqlite://{alerts}.db")}, "sources": {"prometheus": source}, "correlate": {"series_budget": 200}});
        let inquest = stack.start("serve", &[&settings, &model.config()]).await;
        let labels = |n: usize| json!({"alertname": format!("Slow{n}"), "service": (["web", "cart"][n % 2]), "cluster": "matches-nothing"});
        for id in inquest.webhook((0..alerts).map(|n| alert(labels(n), end)).collect()).await {
            let report = inquest
                .report_when(id, |report| {
                    report["suspects"][0].is_object()
                        && (report["status"] == "running" || report["same_suspect_as"].is_i64())
                })
                .await;
            assert_eq!(
                (&report["suspects"][0]["target"]["service"], report["coverage"]["left_out"].as_u64() >= Some(600)),
                (&json!("db"), true),
                "{report}"
            );
            assert_eq!(items(&report["related_alerts"]).len(), (alerts - 1).min(20));
        }
        assert!(passed.all().iter().all(|request| request.headers["x-scope-orgid"] == "prod"
            && request.headers["authorization"] == "Basic bWU6c2VjcmV0LTE="));
        costs.push(passed.count());
    }
    assert!(costs[1] <= 3 * costs[0], "{costs:?}");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn the_metric_tools_answer_with_summaries_and_a_dead_source_is_a_gap() {
    let stack = Stack::new().await;
    let (prometheus, fired) = (stack.prometheus(json!({})).await, now() - 5 * 3600);
    prometheus.store(&shop(fired)).await;
    let calls = [
        ("list_metrics", json!({"contains": "LATENCY"})),
        ("query_promql", json!({"query": "request_latency_seconds"})),
        ("query_promql", json!({"expr": "sum("})),
        ("expand_topology", json!({"service": "cart"})),
        ("list_changes", json!({})),
    ];
    let model = Model::playing(
        calls.into_iter().map(|(name, arguments)| call(name, arguments)).chain([say("Done.")]).collect(),
        json!(null),
    )
    .await;
    let sources =
        json!({"prometheus": {"url": prometheus.url}, "loki": {"url": format!("http://127.0.0.1:{}", free_port())}});
    let inquest = stack.start("serve", &[&model.config(), &json!({"sources": sources})]).await;
    assert_eq!(
        inquest.post("/v1/changes", &json!({"service": "db", "summary": "New index", "at": fired - 200})).await.0,
        202
    );
    let report = inquest.investigate(json!({"rule": "Slow", "service": "web", "fired_at": fired})).await;
    let results = inquest.results(&report).await;
    let expected = [
        "Not available: loki",
        "request_latency_seconds",
        "service=\"db\"}: last 1.9, went from 0.01",
        "HTTP 400",
        "cart → db\nBlast radius:\nweb → cart",
        "db: New index",
    ];
    assert!(
        results.iter().zip(expected).all(|(result, part)| result.contains(part))
            && results[0].contains("Change: \"New index\""),
        "{results:#?}"
    );
    assert!(!model.asked()[0].body["tools"].to_string().contains("search_traces"));
}

#[tokio::test]
async fn a_new_log_pattern_is_found_beside_a_chatty_service() {
    let stack = Stack::new().await;
    let (loki, end) = (Loki::new().await, f64::from(now()));
    for n in 0..9000 {
        loki.log("chatty", end - f64::from(n) / 5.0, format!("WARN retry {n} failed"));
    }
    loki.log("payments", end - 900.0, r#"{"level":"info","msg":"paid","error":null}"#);
    for n in 0..30 {
        loki.log("payments", end - 200.0 + f64::from(n) * 6.0, format!("ERROR pool exhausted: request {n} waited"));
    }
    let model = Model::playing(
        vec![
            call("search_logs", json!({"query": "POOL exhausted"})),
            call("search_logs", json!({"query": "{service=~\".*\"}"})),
            call("search_logs", json!({"service": "payments"})),
            say("Done."),
        ],
        json!(null),
    )
    .await;
    let inquest = stack.start("serve", &[&model.config(), &loki.config()]).await;
    let report = inquest.investigate(json!({"rule": "Errors"})).await;
    let first = &report["suspects"][0];
    assert_eq!(
        (&report["stands_out"], &first["target"]["service"], &first["signals"][0]["quote"]),
        (&json!(true), &json!("payments"), &json!("ERROR pool exhausted: request 29 waited"))
    );
    let results = inquest.results(&report).await;
    assert!(
        results[1].starts_with("30 lines in 1 patterns:\n30× payments")
            && results[2].contains("empty-compatible")
            && results[3] == results[1],
        "{results:?}"
    );
}

/// Requests from `web` through `cart` to `db`. For the last 150 s, `db` fails or else `cart` is slow.
fn spans(end: u32, fails: bool) -> Vec<Value> {
    let trace = |n: u32| {
        let (is_late, start) = (n * 5 < 150, u64::from(end - n * 5) * 1_000_000);
        let delay = if is_late && !fails { 900_000 } else { 0 };
        [("web", 60_000 + delay), ("cart", 40_000 + delay), ("db", 10_000)].into_iter().zip(1_u64..).map(move |((service, micros), depth)| {
            let tags = if is_late && fails { json!({"error": "too many connections"}) } else { json!({}) };
            let parent = (depth > 1).then(|| format!("{:016x}", depth - 1));
            json!({"traceId": format!("{:032x}", n + 1), "id": format!("{depth:016x}"), "parentId": parent, "name": "handle", "kind": "SERVER",
                "timestamp": start + depth * 1000, "duration": micros, "localEndpoint": {"serviceName": service}, "tags": tags})
        })
    };
    (0..300).flat_map(trace).collect()
}

async fn traces_name_the_cause(stack: &Stack, sources: Value, fails: bool) {
    let model = Model::playing(
        vec![
            call("search_traces", json!({"errors_only": fails, "start": "-2m"})),
            call("expand_topology", json!({"service": "web"})),
            say("Done."),
        ],
        json!(null),
    )
    .await;
    let settings = json!({"database": {"url": format!("sqlite://{}.db", free_port())}, "sources": sources});
    let inquest = stack.start("serve", &[&model.config(), &settings]).await;
    let report = inquest.investigate(json!({"rule": "Errors", "service": "web"})).await;
    let (service, kind, found) = if fails {
        ("db", "failed_span", "× db handle: too many connections")
    } else {
        ("cart", "self_time", "cart handle: 930 ms")
    };
    let first = &report["suspects"][0];
    assert_eq!(
        (&report["stands_out"], text(&first["target"]["service"]), text(&first["signals"][0]["kind"])),
        (&json!(true), service, kind),
        "{first}"
    );
    let results = inquest.results(&report).await;
    assert!(results[1].contains(found) && results[2].contains("web → cart\ncart → db"), "{results:?}");
}

#[tokio::test]
async fn tempo_traces_give_the_deepest_failure_and_the_grown_self_time() {
    let stack = Stack::new().await;
    for fails in [true, false] {
        traces_name_the_cause(&stack, json!({"tempo": {"url": tempo(spans(now(), fails)).await}}), fails).await;
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn jaeger_traces_give_the_deepest_failure_and_the_grown_self_time() {
    let stack = Stack::new().await;
    for fails in [true, false] {
        let (jaeger, zipkin) = stack.jaeger().await;
        wait("Jaeger to take spans", async || send(client().post(&zipkin).json(&spans(now(), fails))).await.0 == 202)
            .await;
        let all = format!("{}/api/traces?service=db&limit=1000", jaeger.url);
        wait("the spans", async || items(&send(client().get(&all)).await.1["data"]).len() == 300).await;
        for url in [jaeger.url.clone(), only_v3(&jaeger.url).await] {
            traces_name_the_cause(&stack, json!({"jaeger": {"url": url}}), fails).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn opensearch_documents_of_three_shapes_need_no_settings() {
    let stack = Stack::new().await;
    let (server, end) = (stack.opensearch().await, now());
    type Shape = fn(&str, &str, &str, String) -> Value;
    let shapes: [(&str, Shape); 3] = [
        (
            "logs-ecs",
            |service, level, line, at| json!({"@timestamp": at, "service": {"name": service}, "log.level": level, "message": line}),
        ),
        (
            "ss4o_logs-otel",
            |service, level, line, at| json!({"@timestamp": at, "resource": {"service.name": service}, "severity": {"text": level}, "body": line}),
        ),
        ("fluent-bit", |service, level, line, at| {
            let kubernetes = json!({"pod_name": format!("{service}-7d9c5b6f4d-x2k9p"), "namespace_name": "shop", "container_name": "app"});
            json!({"@timestamp": at, "kubernetes": kubernetes, "log": format!("{level} {line}\n")})
        }),
    ];
    for (index, shape) in shapes {
        let at = |back: u32| inquest::domain::Time::from_secs(end - back).to_string();
        let usual = (0..340).flat_map(|n| {
            [shape("order-api", "INFO", "served", at(n * 5)), shape("chatty", "ERROR", "retry failed", at(n * 5))]
        });
        let new = (0..30)
            .map(|n| shape("order-api", "ERROR", &format!("no stock for item {n}, password=hunter2"), at(n * 6)));
        let bulk: String = usual.chain(new).map(|document| format!("{{\"create\":{{}}}}\n{document}\n")).collect();
        let request = client()
            .post(format!("{}/{index}/_bulk?refresh=true", server.url))
            .header("content-type", "application/x-ndjson");
        assert_eq!(send(request.body(bulk)).await.1["errors"], false);

        let search = call("search_logs", json!({"service": "order-api", "query": "NO stock"}));
        let model = Model::playing(vec![search, say("Done.")], json!(null)).await;
        let source = json!({"elasticsearch": {"url": server.url, "index": index}});
        let settings = json!({"database": {"url": format!("sqlite://{index}.db")}, "sources": source});
        let inquest = stack.start("serve", &[&model.config(), &settings]).await;
        let report = inquest.investigate(json!({"rule": "Errors"})).await;
        let first = &report["suspects"][0];
        assert_eq!(
            (&report["stands_out"], text(&first["target"]["service"])),
            (&json!(true), "order-api"),
            "{index}: {report}"
        );
        assert!(
            text(&first["signals"][0]["quote"]).contains("no stock for item")
                && !report.to_string().contains("hunter2")
        );
        let results = inquest.results(&report).await;
        assert!(results[1].starts_with("30 lines in 1 patterns:\n30× order-api"), "{index}: {results:?}");
    }
    for (index, gap) in [("nothing-*", "holds no log line"), ("nothing", "no such index")] {
        let config = stack.config(&json!({"sources": {"opensearch": {"url": server.url, "index": index}}}));
        let (_, output) = stack.cli(&config, &["investigate", "--service", "a"]).await;
        assert!(output.contains(gap) && output.contains("could not be read"), "{output}");
    }
    let (code, output) =
        stack.cli(&stack.config(&json!({"sources": {"opensearch": {"url": server.url}}})), &["doctor"]).await;
    assert!(code == 0 && output.contains("order-api"), "{output}");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn each_clusters_alert_is_looked_for_in_its_own_prometheus() {
    let stack = Stack::new().await;
    let (eu, us, end) = (stack.prometheus(json!({})).await, stack.prometheus(json!({})).await, now());
    eu.store(&shop(end)).await;
    us.store(&[series("request_latency_seconds", "service=web", end, 15, step(0.1, 0.1))]).await;
    let source = |url: &str, cluster: &str| json!({"kind": "prometheus", "url": url, "labels": {"cluster": cluster}});
    let inquest =
        stack.start("serve", &[&json!({"sources": {"eu": source(&eu.url, "eu"), "us": source(&us.url, "us")}})]).await;
    let about =
        async |cluster: Value| inquest.investigate(json!({"rule": "Slow", "service": "web", "labels": cluster})).await;
    let (in_eu, in_us, anywhere) =
        (about(json!({"cluster": "eu"})).await, about(json!({"cluster": "us"})).await, about(json!({})).await);
    assert_eq!(
        (text(&in_eu["pinpointed_target"]["service"]), text(&in_eu["pinpointed_target"]["cluster"])),
        ("db", "eu")
    );
    assert_eq!((&in_us["inconclusive"], &in_us["sources"]), (&json!(true), &json!(["us"])));
    assert_eq!(
        (&anywhere["sources"], text(&anywhere["suspects"][0]["target"]["cluster"])),
        (&json!(["eu", "us"]), "eu"),
        "{}",
        anywhere["suspects"]
    );
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_sources_hiccup_is_tried_again_and_its_failure_is_not_kept_for_the_next_alert() {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };
    let stack = Stack::new().await;
    let prometheus = stack.prometheus(json!({})).await;
    prometheus.store(&shop(now())).await;
    let failures = Arc::new(AtomicUsize::new(usize::MAX));
    let (left, target) = (failures.clone(), prometheus.url.clone());
    let flaky = async move |request: axum::extract::Request| {
        if left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return (axum::http::StatusCode::SERVICE_UNAVAILABLE, Default::default());
        }
        let (head, body) = request.into_parts();
        let request = client().request(head.method, format!("{target}{}", head.uri)).headers(head.headers);
        let reply = request.body(axum::body::to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
        (reply.status(), reply.bytes().await.unwrap())
    };
    let url = serve(axum::Router::new().fallback(flaky)).await;
    let inquest = stack.start("serve", &[&json!({"sources": {"prometheus": {"url": url}}})]).await;
    let blind = inquest.investigate(json!({"rule": "First", "service": "web"})).await;
    assert!(
        text(&blind["root_cause"]).contains("could not be read") && text(&blind["unavailable"][0]).contains("503"),
        "{blind}"
    );
    failures.store(1, SeqCst);
    let next = inquest.investigate(json!({"rule": "Second", "service": "web"})).await;
    assert_eq!((text(&next["pinpointed_target"]["service"]), &next["gaps"]), ("db", &json!([])), "{next}");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_fault_among_services_with_no_edges_is_found_over_the_budget() {
    let stack = Stack::new().await;
    let (prometheus, end) = (stack.prometheus(json!({})).await, now());
    let latency = |n: u32, route: u32| {
        let after = [(0, 0.3), (77, 2.0)].into_iter().find(|(slow, _)| *slow == n).map_or(0.1, |(_, after)| after);
        series("request_latency_seconds", &format!("service=s{n} route=/{route}"), end, 30, step(0.1, after))
    };
    prometheus.store(&(0..100).flat_map(|n| (0..20).map(move |route| latency(n, route))).collect::<Vec<_>>()).await;
    let settings = json!({"sources": {"prometheus": {"url": prometheus.url}}, "correlate": {"series_budget": 300}});
    let report = stack.start("serve", &[&settings]).await.investigate(json!({"rule": "Slow", "service": "s0"})).await;
    assert_eq!(report["pinpointed_target"]["service"], "s77", "{report}");
    assert!(
        report["confidence"].as_f64() <= Some(0.7) && report["coverage"]["series"].as_u64() <= Some(300),
        "{report}"
    );
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn the_reading_goes_back_to_where_the_symptom_began_and_knows_a_daily_job() {
    let stack = Stack::new().await;
    let (prometheus, end) = (stack.prometheus(json!({})).await, now());
    let long = |name: &str, pairs: &str, value: &dyn Fn(u32) -> f64| Series {
        samples: (0..26 * 60).rev().map(|minutes| (end - minutes * 60, value(minutes))).collect(),
        ..series(name, pairs, end, 60, |_| 0.0)
    };
    let since = |minutes: u32, before: f64, after: f64| move |back: u32| if back <= minutes { after } else { before };
    prometheus
        .store(&[
            long("request_latency_seconds", "service=web", &since(62, 0.1, 2.0)),
            long("request_latency_seconds", "service=db", &since(62, 0.01, 1.9)),
            long("cpu_usage", "service=cache", &since(4, 5.0, 90.0)),
            long("request_latency_seconds", "service=api", &since(5, 0.1, 1.0)),
            long("cpu_usage", "service=nightly", &|back| {
                if back <= 5 || (1425..=1445).contains(&back) { 95.0 } else { 1.0 }
            }),
            long("request_latency_seconds", "service=search", &since(5, 0.1, 0.9)),
        ])
        .await;
    let edges = json!([["web", "db"], ["web", "cache"], ["api", "nightly"], ["api", "search"]]);
    let config =
        stack.config(&json!({"sources": {"prometheus": {"url": prometheus.url}}, "topology": {"edges": edges}}));
    for (service, cause) in [("web", "db"), ("api", "search")] {
        let expr = format!(r#"request_latency_seconds{{service="{service}"}} > 0.5"#);
        let (_, output) = stack.cli(&config, &["investigate", "--service", service, "--expr", &expr]).await;
        assert!(output.contains(&format!("{cause} is the likeliest cause")), "{output}");
    }
}
