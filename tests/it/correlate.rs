//! The ranking: its rules on made-up series, and its sources through real servers.

use inquest::{
    correlate::{Observations, Question, rank},
    domain::{Alert, Change, Correlation, Kind, LabelNames, Series, Time},
};

use crate::support::*;

const END: u32 = 1_800_000_000;
const MIB: f64 = 1_048_576.0;

fn ranked(all: Vec<Series>, labels_of_alert: &str, changes: &[Change]) -> Correlation {
    let (names, labels) = (LabelNames::default(), labels(labels_of_alert));
    let alert = Alert {
        service: names.service_of(&labels).map(Into::into),
        device_id: names.host_of(&labels).map(Into::into),
        ..Alert::default()
    };
    rank(
        &[&Observations::from_series(all, &names)],
        &Question { alert: &alert, fired_at: Time::from_secs(END), edges: &[], changes },
    )
}

fn verdict(correlation: &Correlation) -> Option<(String, Kind)> {
    correlation.patient_zero().map(|suspect| (suspect.target.label(), suspect.signals[0].kind))
}

fn gauge(name: &str, pairs: &str, value: impl Fn(u32) -> f64) -> Series {
    series(name, pairs, END, 15, value)
}

fn flag(before: f64, after: f64) -> impl Fn(u32) -> f64 {
    move |back| if back <= 180 { after } else { before }
}

#[test]
fn the_cause_comes_before_its_symptoms_and_its_onset_is_found() {
    let found = ranked(shop(END), "service=web", &[]);
    assert_eq!(
        (verdict(&found), found.onset),
        (Some(("db (host db-1)".into(), Kind::Cpu)), Some(Time::from_secs(END - 180)))
    );
    assert!(found.suspects[1..].iter().all(|suspect| suspect.explained_by.as_deref() == Some("db")), "{found:?}");
    assert_eq!(found.edges, [("web".into(), "cart".into()), ("cart".into(), "db".into())]);
}

#[test]
fn noise_a_counter_reset_and_an_improvement_are_inconclusive() {
    let mut reset = counter(gauge("requests_total", "service=a", step(50.0, 50.0)));
    let offset = reset.samples[110].1;
    reset.samples[111..].iter_mut().for_each(|sample| sample.1 -= offset);
    let spiky = gauge("latency_seconds", "service=b", |back| if back % 240 == 0 { 3.0 } else { 0.1 });
    assert_eq!(
        verdict(&ranked(vec![reset, spiky, gauge("latency_seconds", "service=c", step(2.0, 0.1))], "service=a", &[])),
        None
    );
}

#[test]
fn a_busy_host_leads_to_its_process_or_its_mount_point() {
    let host = |extra: &str| format!("instance=h:9100 job=node {extra}");
    let process = |name: &str| format!("instance=h:9256 job=process groupname={name} mode=user memtype=resident");
    let bystander = counter(gauge("namedprocess_namegroup_cpu_seconds_total", &process("backup"), |back| {
        f64::from(back / 45 % 2) * 0.6
    }));
    let cpu = vec![
        counter(gauge("node_cpu_seconds_total", &host("cpu=0 mode=user"), step(0.2, 0.7))),
        counter(gauge("node_cpu_seconds_total", &host("cpu=1 mode=user"), step(0.2, 0.7))),
        counter(gauge("namedprocess_namegroup_cpu_seconds_total", &process("miner"), flag(f64::NAN, 1.0))),
    ];
    let leak = vec![
        gauge("node_memory_MemAvailable_bytes", &host(""), |back| (1000.0 + f64::from(back)) * MIB),
        gauge("namedprocess_namegroup_memory_bytes", &process("java"), |back| (2300.0 - f64::from(back)) * MIB),
    ];
    let disk = vec![gauge("node_filesystem_avail_bytes", &host("mountpoint=/var"), |back| {
        (900.0 + f64::from(back.min(600))) * MIB
    })];
    for (mut all, target, kind) in [
        (cpu, "miner (host h)", Kind::Cpu),
        (leak, "java (host h)", Kind::Memory),
        (disk, "/var (host h)", Kind::DiskSpace),
    ] {
        all.extend([bystander.clone(), gauge("up", &host(""), |_| 1.0)]);
        assert_eq!(verdict(&ranked(all, &host(""), &[])), Some((target.into(), kind)));
    }
}

#[test]
fn a_pod_leads_to_its_oom_kill_its_crash_loop_or_its_new_image() {
    let pod = |extra: &str| format!("job=kube-state-metrics instance=10.0.0.1:8080 pod=cart-7d9c5b6f4d-x2k9p {extra}");
    let restarts = gauge("kube_pod_container_status_restarts_total", &pod(""), flag(0.0, 3.0));
    let slow = gauge("latency_seconds", "service=web", step(0.1, 2.0));
    for (fault, kind) in [
        (
            gauge("kube_pod_container_status_last_terminated_reason", &pod("reason=OOMKilled"), flag(f64::NAN, 1.0)),
            Kind::Oom,
        ),
        (
            gauge("kube_pod_container_status_waiting_reason", &pod("reason=CrashLoopBackOff"), flag(f64::NAN, 1.0)),
            Kind::Down,
        ),
    ] {
        assert_eq!(
            verdict(&ranked(vec![fault, restarts.clone(), slow.clone()], "service=web", &[])),
            Some(("cart (pod cart-7d9c5b6f4d-x2k9p)".into(), kind))
        );
    }
    let images = [("image=cart:1", flag(1.0, f64::NAN)), ("image=cart:2", flag(f64::NAN, 1.0))]
        .map(|(image, value)| gauge("kube_pod_container_info", &pod(image), value));
    let found = ranked([&images[..], &[restarts, slow]].concat(), "service=web", &[]);
    assert!(found.suspects[0].signals.iter().any(|signal| signal.quote.as_deref() == Some("cart:2")), "{found:?}");
}

#[test]
fn a_target_that_is_down_or_silent_and_errors_that_appear_are_signals() {
    let steady = gauge("latency_seconds", "service=web", step(0.1, 0.1));
    let means = [("rpc_duration_seconds_sum", 40.0), ("rpc_duration_seconds_count", 10.0)];
    for (fault, kind) in [
        (vec![gauge("up", "job=db", flag(1.0, 0.0))], Kind::Down),
        (vec![gauge("queue_length", "job=db", flag(1.0, f64::NAN))], Kind::Vanished),
        (vec![counter(gauge("http_requests_total", "job=db code=503", flag(f64::NAN, 8.0)))], Kind::Errors),
        (
            means
                .map(|(name, after)| {
                    counter(gauge(name, "job=db", flag(if after > 10.0 { 0.5 } else { after }, after)))
                })
                .into(),
            Kind::Latency,
        ),
    ] {
        assert_eq!(
            verdict(&ranked([fault, vec![steady.clone()]].concat(), "service=web", &[])),
            Some(("db".into(), kind))
        );
    }
}

#[test]
fn a_dependency_with_no_metrics_is_suspected_when_calls_to_it_slow_down() {
    let calls = counter(gauge("traces_service_graph_request_total", "client=web server=db", step(9.0, 9.0)));
    let slow = ["http_server_latency_seconds", "http_client_latency_seconds"]
        .map(|name| gauge(name, "service=web", step(0.02, 2.0)));
    assert_eq!(ranked([&slow[..], &[calls]].concat(), "service=web", &[]).suspects[0].target.name(), "db");
}

#[test]
fn a_change_just_before_the_onset_decides_between_equals() {
    let all = ["a", "b"].map(|service| gauge("latency_seconds", &format!("service={service}"), step(0.1, 2.0)));
    let change = |service: &str, back| Change {
        service: service.into(),
        summary: "v2".into(),
        at: Time::from_secs(END - back),
        labels: labels(""),
        url: None,
    };
    for (first, second) in [("a", "b"), ("b", "a")] {
        assert_eq!(
            ranked(all.to_vec(), "", &[change(first, 240), change(second, 20), change("c", 200)]).suspects[0]
                .target
                .name(),
            first
        );
    }
}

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
async fn victoria_metrics_gives_the_same_suspect() {
    let stack = Stack::new().await;
    let server =
        stack.web_server("victoria-metrics", "-httpListenAddr={address} -storageDataPath=victoria", "/health").await;
    server.store(&shop(now() - 60)).await;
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
                (&report["suspects"][0]["target"]["service"], &report["coverage"]["left_out"]),
                (&json!("db"), &json!(600)),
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
    for n in 0..30 {
        loki.log("payments", end - 200.0 + f64::from(n) * 6.0, format!("ERROR pool exhausted: request {n} waited"));
    }
    let model = Model::playing(
        vec![
            call("search_logs", json!({"query": "POOL exhausted"})),
            call("search_logs", json!({"query": "{service=~\".*\"}"})),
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
        (&json!(true), &json!("payments"), &json!("ERROR pool exhausted: request 0 waited"))
    );
    let results = inquest.results(&report).await;
    assert!(
        results[1].starts_with("30 lines in 1 patterns:\n30× payments") && results[2].contains("empty-compatible"),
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
    let settings = json!({"database": {"url": format!("sqlite://{fails}.db")}, "sources": sources});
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
        traces_name_the_cause(&stack, json!({"jaeger": {"url": jaeger.url}}), fails).await;
    }
}
