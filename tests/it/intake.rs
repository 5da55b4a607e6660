//! Untidy senders, limits and credentials.

use inquest::domain::hmac_sha256;

use crate::support::*;

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let many = json!({"alerts": vec![json!({"labels": {"a": "b"}}); 10_001]}).to_string();
    for (path, body, status, cause) in [
        ("/v1/alerts", r#"{"rule": "A""#.into(), 400, "EOF while parsing"),
        ("/v1/alerts", "[]".into(), 400, "found a list"),
        ("/v1/alerts", r#"{"summary": "x"}"#.into(), 400, "rule"),
        ("/v1/alerts", json!({"rule": "A", "labels": {"a": "x".repeat(20_000)}}).to_string(), 413, "label `a`"),
        ("/v1/alerts", " ".repeat(9 << 20), 413, "8 MiB"),
        ("/v1/alerts/webhook", many, 413, "10000 per request"),
        ("/v1/alerts/webhook", "{}".into(), 400, "missing field `alerts`"),
        ("/v1/changes", r#"{"service": "a", "summary": " "}"#.into(), 400, "a summary"),
        ("/v1/alerts/incidents/x/investigation", String::new(), 400, "Cannot parse"),
        ("/v1/alerts/incidents/7/investigation", String::new(), 404, "no incident 7"),
    ] {
        let (got, error) = send(inquest.request("POST", path).body(body)).await;
        assert!(
            got == status && text(&error["message"]).contains(cause) && error["code"].is_string(),
            "{path}: {got} {error}"
        );
    }
    assert_eq!(inquest.get("/v1/alerts/incidents").await, json!({"incidents": [], "next": null}));
}

#[tokio::test]
async fn an_untidy_group_keeps_every_alert_that_can_be_read() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&json!({"labels": {"service": ["team_app"]}, "intake": {"ignore": [["env=dev", "alertname=~\"Noisy.*\""]]}})]).await;
    let early = json!({"status": "resolved", "labels": {"alertname": "Early"}, "startsAt": "2027-01-01T10:00:00+02:00", "endsAt": 1_798_790_460});
    let alerts = json!([
        {"labels": {"alertname": "Watchdog", "severity": "none"}},
        {"labels": "oops"},
        {"labels": {"alertname": "NoisyOne", "env": "dev"}},
        {"labels": {"alertname": "磁盘\u{0}", "severity": "P1", "team_app": "카트", "port": 80}, "startsAt": 1_798_790_400_000_i64},
        early,
    ]);
    let (status, receipt) = inquest.post("/v1/alerts/webhook", &json!({"alerts": alerts, "new_field": 1})).await;
    assert_eq!(
        (status, &receipt["incidents"], &receipt["rejected"][0]["index"]),
        (202, &json!([1, null, null, 2, 3]), &json!(1))
    );
    assert_eq!(inquest.settled(1).await["reason"]["code"], "below_floor");
    let incident = inquest.incident(2).await;
    assert_eq!(
        (&incident["severity"], &incident["service"], &incident["fired_at"]),
        (&json!("critical"), &json!("카트"), &json!("2027-01-01T08:00:00Z"))
    );
    assert_eq!(
        (&inquest.incident(3).await["resolved_at"], &inquest.report(3).await["reason"]["code"]),
        (&json!("2027-01-01T08:01:00Z"), &json!("resolved_on_arrival"))
    );
}

#[tokio::test]
async fn each_token_opens_only_its_own_doors() {
    let stack = Stack::new().await;
    let auth = json!({"token": "operator-1", "ingest_token": "sender-1", "grafana_hmac_secret": "grafana-1", "grafana_timestamp_header": "X-At"});
    let inquest = stack.start("serve", &[&json!({"auth": auth})]).await;
    let post = |path: &str, body: &str| client().post(format!("{}{path}", inquest.url)).body(body.to_owned());
    let get = |path: &str| client().get(format!("{}{path}", inquest.url));
    let (plain, change) = (r#"{"rule": "A"}"#, r#"{"service": "a", "summary": "v2"}"#);
    let grafana = r#"{"version": "1", "alerts": [{"status": "firing", "labels": {"alertname": "TestAlert", "instance": "Grafana"}, "values": null}]}"#;
    let signed = |path: &str, at: u32, body: &str| {
        post(path, body)
            .header("x-at", at)
            .header("x-grafana-alerting-signature", hmac_sha256(b"grafana-1", &[format!("{at}:{grafana}").as_bytes()]))
    };
    for (place, (request, expected)) in [
        (post("/v1/alerts", plain), 401),
        (post("/v1/alerts", plain).bearer_auth("sender-"), 401),
        (post("/v1/alerts", plain).bearer_auth("sender-1"), 202),
        (post("/v1/changes", change).basic_auth("anyone", Some("sender-1")), 202),
        (post("/v1/alerts", plain).bearer_auth("operator-1"), 202),
        (signed("/v1/alerts/webhook", now(), grafana), 202),
        (signed("/v1/alerts/webhook", now() - 600, grafana), 401),
        (signed("/v1/alerts/webhook", now(), &grafana.replace("Test", "Fake")), 401),
        (signed("/v1/alerts", now(), plain), 401),
        (get("/v1/alerts/incidents"), 401),
        (get("/v1/alerts/incidents").bearer_auth("sender-1"), 403),
        (get("/alerts/incidents/1").bearer_auth("sender-1"), 403),
        (post(&investigation(1), "").bearer_auth("sender-1"), 403),
        (get("/v1/alerts/incidents").bearer_auth("operator-1"), 200),
        (get("/alerts/incidents/1/report.md"), 303),
        (get("/metrics"), 200),
        (get("/openapi.json"), 200),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(send(request).await.0, expected, "request {place}");
    }
}

#[tokio::test]
async fn without_a_token_foreign_hosts_and_origins_are_refused() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    for (method, path) in [
        ("POST", "/v1/alerts"),
        ("GET", "/v1/alerts/incidents"),
        ("GET", "/alerts/incidents"),
        ("POST", "/alerts/incidents/1/retrigger"),
    ] {
        for (name, value) in [("host", "rebound.example:8750"), ("origin", "http://127.0.0.1:1"), ("origin", "null")] {
            assert_eq!(send(inquest.request(method, path).header(name, value)).await.0, 403, "{path} {value}");
        }
    }
    let (code, output) = stack.cli(&stack.config(&json!({"server": {"listen": "0.0.0.0:0"}})), &["serve"]).await;
    assert!(code == 1 && output.contains("set auth.token"), "{output}");
}

#[tokio::test]
async fn a_field_that_is_not_understood_gets_a_warning_and_its_alert_is_kept() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let (status, receipt) =
        inquest.post("/v1/alerts", &json!({"rule": "A", "status": "PROBLEM", "value": "1,5"})).await;
    let warning = json!({"index": 0, "message": "value: expected a number such as 1234.5. It is kept as text"});
    assert_eq!((status, receipt), (202, json!({"incidents": [1], "warnings": [warning]})));
    assert_eq!(inquest.fire(json!({"rule": "A", "status": "Recovered", "value": "1.2 GB"})).await, 1);
    assert_eq!(inquest.incident(1).await["status"], "resolved");
}

#[tokio::test]
async fn a_compressed_body_is_read_and_counts_by_its_real_size() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let post = async |encoding: &str, body: &[u8]| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut packed, body).unwrap();
        let request = inquest.request("POST", "/v1/alerts").header("content-encoding", encoding);
        let (status, answer) = send(request.body(packed.finish().unwrap())).await;
        (status, text(&answer["code"]).to_owned())
    };
    assert_eq!(post("gzip", br#"{"rule": "A"}"#).await, (202, String::new()));
    assert_eq!(post("gzip", &vec![b' '; 9 << 20]).await, (413, "too_large".into()));
    assert_eq!(post("compress", b"{}").await, (415, "unsupported_encoding".into()));
}

#[tokio::test]
async fn stalled_uploads_shut_nobody_out() {
    use tokio::io::AsyncWriteExt;
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let mut uploads = Vec::new();
    for sent in [[0; 8], [(8 << 20) - 1; 8]].concat() {
        let mut upload = tokio::net::TcpStream::connect(inquest.url.trim_start_matches("http://")).await.unwrap();
        let head = "POST /v1/alerts HTTP/1.1\r\nhost: localhost\r\ncontent-length: 8388608\r\n\r\n";
        upload.write_all((head.to_owned() + &" ".repeat(sent)).as_bytes()).await.unwrap();
        uploads.push(upload);
    }
    inquest.fire(json!({"rule": "Small"})).await;
    inquest.fire(json!({"rule": "Large", "padding": "x".repeat(1 << 20)})).await;
}

#[tokio::test]
async fn the_largest_bodies_stay_within_the_shipped_memory_limit() {
    let stack = Stack::alone().await;
    let no_redis = json!({"queue": {"redis_url": format!("redis://127.0.0.1:{}", free_port())}});
    let inquest = stack.start("manager", &[&no_redis]).await;
    let post = async |path: &str, body: String| send(inquest.request("POST", path).body(body)).await.0;
    let many = |item: &str| vec![item; (8 << 20) / (item.len() + 1) - 10].join(",");
    let names: Vec<_> = (0..600_000).map(|n| format!(r#""{n}":0"#)).collect();
    assert_eq!(post("/v1/alerts", format!(r#"{{"rule":"A","extra":[{}]}}"#, many(r#"{"a":0}"#))).await, 202);
    assert_eq!(post("/v1/alerts", format!(r#"{{"rule":"A","labels":{{{}}}}}"#, names.join(","))).await, 413);
    assert_eq!(post("/api/v2/alerts", format!("[{}]", many("0"))).await, 413);

    let group = |group: usize| {
        let one = |n| json!({"labels": {"alertname": "Down", "pod": format!("pod-{group}-{n}")}, "annotations": {"summary": "down ".repeat(60)}});
        post("/v1/alerts/webhook", json!({"alerts": (0..10_000).map(one).collect::<Value>()}).to_string())
    };
    assert_eq!(futures::future::join_all((0..8).map(group)).await, [202; 8]);
    assert_eq!(stack.sqlite().await.count("incidents").await, 80_001);
    assert!(inquest.process.memory("VmHWM") < 240.0, "{} MiB", inquest.process.memory("VmHWM"));
}

#[tokio::test]
async fn signing_out_ends_the_session_on_every_manager() {
    let stack = Stack::new().await;
    let auth = json!({"auth": {"token": "operator-1"}});
    let (one, other) = (stack.start("serve", &[&auth]).await, stack.start("serve", &[&auth]).await);
    let sign_in = async || {
        let answer =
            client().post(format!("{}/signin", one.url)).form(&[("token", "operator-1")]).send().await.unwrap();
        answer.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let (cookie, colleagues) = (sign_in().await, sign_in().await);
    let with = async |cookie: &str, method: &str, url: String| {
        let request = client().request(method.parse().unwrap(), url).header("sec-fetch-site", "same-origin");
        send(request.header("cookie", cookie)).await.0
    };
    let list = || format!("{}/v1/alerts/incidents", other.url);
    assert_eq!(with(&cookie, "GET", list()).await, 200);
    assert_eq!(with(&cookie, "POST", format!("{}/signout", one.url)).await, 303);
    assert_eq!(with(&cookie, "GET", list()).await, 401);
    assert_eq!(with(&cookie, "POST", format!("{}{}", other.url, investigation(1))).await, 401);
    assert_eq!(with(&colleagues, "GET", list()).await, 200);
}

#[tokio::test]
async fn guessing_tokens_is_slowed_down_while_alerts_still_come_in() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&json!({"auth": {"token": "operator-1", "ingest_token": "sender-1"}})]).await;
    let (list, alerts) = (format!("{}/v1/alerts/incidents", inquest.url), format!("{}/v1/alerts", inquest.url));
    let client = client();
    let tries = async |token: fn(usize) -> String| {
        let all = futures::future::join_all((0..60).map(|n| send(client.get(&list).bearer_auth(token(n))))).await;
        [401, 429].map(|status| all.iter().filter(|(got, _)| *got == status).count())
    };
    assert_eq!(tries(|_| "outdated".into()).await, [60, 0]);
    let alert = send(client.post(alerts).bearer_auth("sender-1").body(r#"{"rule": "A"}"#));
    let ([examined, refused], (accepted, _)) = tokio::join!(tries(|n| format!("guess-{n}")), alert);
    assert!(examined < 20 && examined + refused == 60 && accepted == 202, "{examined} {refused} {accepted}");
    assert_eq!(inquest.status("/v1/alerts/incidents").await, 200);
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn what_alertmanager_shows_as_firing_is_open_through_a_gap_and_with_two_replicas() {
    use inquest::domain::Time;
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let alertmanager = stack.alertmanager(json!([{"url": format!("{}/v1/alerts/webhook", inquest.url)}])).await;
    let post = async |rule: &str, start: u32, end: u32| {
        let alert =
            json!({"labels": {"alertname": rule}, "startsAt": Time::from_secs(start), "endsAt": Time::from_secs(end)});
        assert_eq!(send(client().post(format!("{}/api/v2/alerts", alertmanager.url)).json(&[alert])).await.0, 200);
    };
    let becomes = async |id: i64, status: &str| {
        let path = format!("/v1/alerts/incidents/{id}");
        wait(status, async || send(inquest.request("GET", &path)).await.1["status"] == status).await;
    };
    let start = now() - 60;
    post("Gap", start, now() + 2).await;
    becomes(1, "resolved").await;
    post("Gap", start, now() + 600).await;
    becomes(1, "open").await;

    post("Replicas", start + 7, now() + 600).await;
    becomes(2, "open").await;
    post("Replicas", start, now() + 600).await;
    post("Replicas", start, now()).await;
    becomes(2, "resolved").await;
}

#[tokio::test]
async fn a_sender_whose_clock_is_wrong_gets_an_open_incident_and_a_report() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let behind = json!([{"labels": {"alertname": "Behind"}, "startsAt": now() - 300, "endsAt": now() - 60}]);
    assert_eq!(inquest.post("/api/v2/alerts", &behind).await.1["incidents"][0], 1);
    assert_eq!(
        (&inquest.settled(1).await["status"], &inquest.incident(1).await["status"]),
        (&json!("ready"), &json!("open"))
    );

    let ahead = alert(json!({"alertname": "Ahead"}), now() + 600);
    let resolved = merged(&[&ahead, &json!({"status": "resolved"})]);
    assert_eq!(inquest.webhook(vec![ahead, resolved]).await, [2, 2]);
    assert_eq!(inquest.webhook(vec![alert(json!({"alertname": "Ahead"}), now())]).await, [3]);

    let late = alert(json!({"alertname": "Late"}), now());
    for sent in [merged(&[&late, &json!({"status": "resolved"})]), late] {
        assert_eq!(inquest.webhook(vec![sent]).await, [4]);
    }
    assert_eq!(inquest.settled(4).await["status"], "ready");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn prometheus_and_vmalert_post_directly_and_a_restart_is_the_same_incident() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let rules = |name: &str| {
        stack.write(
            name,
            json!({"groups": [{"name": "g", "interval": "1s", "rules": [{"alert": name, "expr": "fault > 0"}]}]})
                .to_string(),
        )
    };
    let alerting =
        json!({"alertmanagers": [{"static_configs": [{"targets": [inquest.url.trim_start_matches("http://")]}]}]});
    let mut prometheus = stack.prometheus(json!({"rule_files": [rules("FromPrometheus")], "alerting": alerting})).await;
    prometheus.store(&[series("fault", "job=app", now(), 15, |_| 1.0)]).await;
    inquest.settled(1).await;

    let accepted = async || inquest.metric(r#"inquest_alerts_total{outcome="accepted"}"#).await;
    let before = accepted().await;
    prometheus.process.end(Signal::SIGTERM).await;
    prometheus.process.start_again();
    wait("the alert to come again", async || accepted().await > before).await;

    let arguments = format!(
        "-rule={} -datasource.url={} -notifier.url={} -httpListenAddr={{address}}",
        rules("FromVmalert"),
        prometheus.url,
        inquest.url
    );
    let _vmalert = stack.web_server("vmalert", &arguments, "/health").await;
    inquest.settled(2).await;
    assert_eq!(
        (&inquest.incident(1).await["expr"], &inquest.incident(2).await["rule"]),
        (&json!("fault > 0"), &json!("FromVmalert"))
    );
    prometheus.store(&[series("fault", "job=app", now(), 15, |back| if back == 0 { 0.0 } else { f64::NAN })]).await;
    for id in [1, 2] {
        wait("the resolution", async || inquest.incident(id).await["status"] == "resolved").await;
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn schemathesis_finds_no_server_error_and_no_mismatch() {
    let stack = Stack::new().await;
    let model = Model::playing(
        vec![call("get_incident_detail", json!({})), say("Done.")],
        json!({"root_cause": "Done.", "evidence": ["x"]}),
    )
    .await;
    let inquest = stack.start("serve", &[&model.config()]).await;
    inquest.investigate(json!({"rule": "A"})).await;
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
    let arguments = format!(
        "run {}/openapi.json --checks {checks} --max-examples 15 --seed 1 --phases examples,coverage,fuzzing --no-color",
        inquest.url
    );
    let run = tokio::process::Command::from(stack.command("schemathesis", &arguments))
        .output()
        .await
        .expect("schemathesis; tests/run installs it");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
}
