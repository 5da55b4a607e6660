//! An alert goes in, and a report comes out.

use crate::support::*;

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_prometheus_rule_ends_as_a_report_from_a_separate_investigator() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.postgres().await);
    let auth = json!({"auth": {"token": "operator-secret-1", "ingest_token": "sender-secret-1"}});
    let manager = stack.start("manager", &[&fleet(&database, &redis), &auth]).await;
    let credentials = json!({"authorization": {"credentials": "sender-secret-1"}});
    let alertmanager = stack
        .alertmanager(json!([{"url": format!("{}/v1/alerts/webhook", manager.url), "http_config": credentials}]))
        .await;
    let rule = json!({"alert": "WebSlow", "expr": "request_latency_seconds{service=\"web\"} > 1", "labels": {"severity": "page"}, "annotations": {"summary": "The shop is slow"}});
    let prometheus = stack
        .prometheus(json!({
            "global": {"evaluation_interval": "1s", "external_labels": {"cluster": "prod"}},
            "rule_files": [stack.write("rules.yml", json!({"groups": [{"name": "shop", "rules": [rule]}]}).to_string())],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address()]}]}]},
        }))
        .await;
    let query = call("query_promql", json!({"expr": "process_cpu_seconds_total{service=\"db\"}"}));
    let extraction = json!({"root_cause": "db is out of CPU.", "pinpointed_target": {"service": "db"}, "evidence": [{"step": 2, "quote": "went from 0.3 to 1.9"}]});
    let model = Model::playing(vec![query, say("db is out of CPU.")], extraction).await;
    let _investigator = stack
        .start(
            "investigator",
            &[&fleet(&database, &redis), &model.config(), &json!({"sources": {"prometheus": {"url": prometheus.url}}})],
        )
        .await;
    prometheus.store(&shop(now())).await;

    let report = manager.settled(1).await;
    assert_eq!(
        (&report["status"], &report["engine"], &report["tool_call_count"]),
        (&json!("ready"), &json!("model"), &json!(2))
    );
    assert_eq!(report["pinpointed_target"], json!({"service": "db", "verified": true}));
    assert_eq!((&report["evidence"][0]["verified"], &report["confidence"]), (&json!(true), &json!(0.95)), "{report:#}");
    assert_eq!(
        (&report["suspects"][0]["target"]["service"], &report["firing"]["threshold"]),
        (&json!("db"), &json!(1.0))
    );
    assert!(items(&report["firing"]["samples"]).len() > 100);

    let asked = model.asked();
    assert_eq!(asked.iter().map(Asked::model).collect::<Vec<_>>(), ["worker", "worker", "summarizer"]);
    assert!(text(&asked[0].messages()[0]["content"]).contains("patient zero"));
    let prompt = asked[0].prompt();
    for expected in [
        "rule: WebSlow",
        "severity: critical",
        "device_id: web-1",
        "value: 2.",
        "threshold: 1",
        "summary: The shop is slow",
        "Start from correlate_incident",
        "1. db",
        "10 tool calls",
        "by call 7",
    ] {
        assert!(prompt.contains(expected), "no `{expected}` in {prompt}");
    }
    assert!(prompt.ends_with("English (en).") && asked[0].bytes < 7500, "{} bytes", asked[0].bytes);
    assert_eq!(database.count("chat_messages").await, 6);
}

#[tokio::test]
async fn a_repeat_is_the_same_incident_and_a_refiring_is_a_new_one() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let post = async |body: &'static str| send(inquest.request("POST", "/v1/alerts/webhook").body(body)).await;
    let one = (202, json!({"incidents": [1]}));
    assert_eq!(post(include_str!("../fixtures/alertmanager/firing.json")).await, one);
    let report = inquest.settled(1).await;
    assert_eq!(
        (&report["status"], &report["engine"], &report["tool_call_count"]),
        (&json!("ready"), &json!("computed"), &json!(1))
    );
    assert!(text(&report["root_cause"]).contains("no telemetry source is configured"));

    assert_eq!(post(include_str!("../fixtures/alertmanager/repeat.json")).await, one);
    assert_eq!(post(include_str!("../fixtures/alertmanager/resolved.json")).await, one);
    assert_eq!(inquest.incident(1).await["status"], "resolved");
    assert!(inquest.report(1).await["affected_window"]["end"].is_string());

    assert_eq!(post(include_str!("../fixtures/alertmanager/refired.json")).await.1["incidents"][0], 2);
    let reused = inquest.report(2).await;
    assert_eq!(
        (&reused["status"], &reused["reused_from"], &reused["root_cause"]),
        (&json!("ready"), &json!(1), &report["root_cause"])
    );
    assert_eq!(post(include_str!("../fixtures/alertmanager/resolved.json")).await, one);
    assert_eq!(inquest.incident(2).await["status"], "open");
    assert_eq!(inquest.metric(r#"inquest_gate_outcomes_total{outcome="run"}"#).await, 1.0);

    stack.sqlite().await.execute("UPDATE incidents SET recheck_at = 1 WHERE id = 2").await;
    inquest.report_when(2, |report| report["status"] == "ready" && report["reused_from"].is_null()).await;
}

#[tokio::test]
async fn an_alert_below_the_floor_gets_no_row_until_it_becomes_severe() {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[]).await;
    let report = inquest.investigate(json!({"rule": "Chatter", "severity": "INFO"})).await;
    assert_eq!((&report["status"], &report["status_reason"]), (&json!("not_started"), &json!("severity below floor")));
    assert_eq!(stack.sqlite().await.count("investigation_reports").await, 0);
    assert_eq!(
        send(inquest.request("POST", &investigation(1))).await,
        (400, json!({"code": "below_floor", "message": "severity below floor"}))
    );
    assert_eq!(
        stack.cli(&inquest.config, &["retrigger", "1"]).await,
        (1, "error: incident 1: severity below floor\n".into())
    );

    let report = inquest.investigate(json!({"rule": "Chatter", "severity": "critical"})).await;
    assert_eq!((&report["incident_id"], &report["status"]), (&json!(1), &json!("ready")));
}

#[tokio::test]
async fn of_twenty_alerts_five_run_and_fifteen_are_skipped_without_waiting() {
    let stack = Stack::alone().await;
    let model = Model::slow().await;
    let inquest = stack.start("serve", &[&model.config()]).await;
    let ids = inquest.burst("Storm", 20).await;
    until_within(std::time::Duration::from_secs(2), "15 skips", async || {
        (inquest.count("skipped").await == 15).then_some(())
    })
    .await;
    model.until_held(5).await;
    model.release();
    let mut reasons = Vec::new();
    for id in ids {
        reasons.extend(inquest.settled(id).await["status_reason"].as_str().map(String::from));
    }
    assert_eq!(reasons, ["concurrency limit reached (5 workers in flight)"; 15]);
}

#[tokio::test]
async fn a_retrigger_stops_the_run_and_writes_a_report_in_the_language_asked_for() {
    let stack = Stack::new().await;
    let model = Model::new(|asked| {
        if asked.prompt().contains("Chinese (zh-CN)") {
            say("**现象**\n缓存满了。")
        } else {
            say("English.").held()
        }
    })
    .await;
    let persona =
        json!({"investigator": {"max_concurrent": 1, "persona_file": stack.write("persona.md", "You are our own.")}});
    let inquest = stack.start("serve", &[&model.config(), &persona]).await;
    let id = inquest.fire(json!({"rule": "Slow"})).await;
    model.until_held(1).await;

    let request = inquest
        .request("POST", &investigation(id))
        .header("accept-language", "en;q=0.4, zh-CN;q=0.9")
        .header("content-type", "application/json");
    assert_eq!(send(request).await.0, 202);
    let report = inquest.settled(id).await;
    assert_eq!(
        (&report["locale"], &report["root_cause"], &report["findings_md"]),
        (&json!("zh-CN"), &json!("缓存满了。"), &json!("**现象**\n缓存满了。"))
    );
    model.until_held(0).await;
    assert_eq!(model.asked()[0].messages()[0]["content"], "You are our own.");

    let (code, _) =
        stack.cli(&inquest.config, &["retrigger", "1", "--locale", "pt-BR", "--hint", "look at the cache"]).await;
    model.until_held(1).await;
    let prompt = model.asked().last().unwrap().prompt().to_owned();
    assert!(
        code == 0 && prompt.contains("look at the cache") && prompt.contains("缓存满了") && prompt.ends_with("pt-BR."),
        "{prompt}"
    );
    assert_eq!(inquest.report(id).await["previous"]["root_cause"], "缓存满了。");
}

#[tokio::test]
async fn adding_a_provider_and_restarting_gives_every_open_incident_a_model_report() {
    let stack = Stack::new().await;
    let hanging =
        serve(axum::Router::new().fallback(async || tokio::time::sleep(std::time::Duration::from_secs(1)).await)).await;
    let mut before = stack.start("serve", &[&json!({"sources": {"prometheus": {"url": hanging}}})]).await;
    let old = before.fire(json!({"rule": "Old", "fired_at": now() - 25 * 3600})).await;
    let closed = before.fire(json!({"rule": "Closed"})).await;
    before.fire(json!({"rule": "Closed", "status": "resolved"})).await;
    let storm = before.burst("Storm", 30).await;
    for &id in storm.iter().chain(&[old, closed]) {
        before.settled(id).await;
    }
    assert!(before.count("skipped").await > 0 && before.count("ready").await > 0);
    assert!(before.process.end(Signal::SIGTERM).await.success());

    let model = Model::slow().await;
    let after = stack.start("serve", &[&model.config(), &json!({"investigator": {"backfill_limit": 28}})]).await;
    model.until_held(4).await;
    let live = after.fire(json!({"rule": "Live"})).await;
    model.until_held(5).await;
    model.release();
    let mut written = Vec::new();
    for &id in storm.iter().chain(&[old, closed, live]) {
        written.push(after.settled(id).await["engine"] == "model");
    }
    assert_eq!(written, [vec![false; 2], vec![true; 28], vec![false, false, true]].concat());
    assert!(after.process.log().contains("requested=28 left_out=2"));
}

#[tokio::test]
async fn skipped_incidents_are_taken_up_most_severe_first_on_request_or_with_catch_up() {
    for catch_up in [false, true] {
        let stack = Stack::new().await;
        let model = Model::slow().await;
        let inquest = stack
            .start("serve", &[&model.config(), &json!({"investigator": {"max_concurrent": 1, "catch_up": catch_up}})])
            .await;
        inquest.fire(json!({"rule": "First"})).await;
        model.until_held(1).await;
        for severity in ["warning", "critical", "error"] {
            assert_eq!(inquest.investigate(json!({"rule": severity, "severity": severity})).await["status"], "skipped");
        }
        model.release();
        if !catch_up {
            inquest.settled(1).await;
            assert_eq!(inquest.count("skipped").await, 3);
            assert_eq!(stack.cli(&inquest.config, &["retrigger", "--skipped", "--wait"]).await.0, 0);
        }
        inquest.until_count("ready", 4).await;
        let order: Vec<_> =
            model.asked().iter().filter(|asked| !asked.is_extraction()).map(|asked| asked.rule().to_owned()).collect();
        assert_eq!(order, ["First", "critical", "error", "warning"]);
    }
}
