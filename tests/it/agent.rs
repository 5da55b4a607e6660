//! The loop against bad models: salvage, checking, budgets and redaction.

use std::time::Duration;

use crate::support::*;

fn detail() -> Say {
    call("get_incident_detail", json!({}))
}

async fn investigate(model: &Model, settings: Value, alert: Value) -> (Value, Vec<String>) {
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&model.config(), &settings]).await;
    let report = inquest.investigate(alert).await;
    assert_eq!(report["status"], "ready");
    let results = inquest.results(&report).await;
    (report, results)
}

#[tokio::test]
async fn a_run_that_is_cut_short_is_salvaged_with_its_cause_in_the_reports_language() {
    let extraction = json!({"root_cause": "Probably the disk.", "confidence": 1, "evidence": [{"step": 2, "quote": "DiskFull (warning)"}]});
    for (second_turn, settings, reason, note, calls) in [
        (detail(), json!({}), "exceeds max steps", "überschreitet die Schrittgrenze (exceeds max steps)", 10),
        (say("late").held(), json!({"timeout": "3s"}), "timeout", "Zeit für die Untersuchung", 2),
        (fail(503), json!({"timeout": "3s"}), "HTTP 503", "Modellanbieter ist ausgefallen", 2),
        (say(""), json!({}), "no answer", "nicht geantwortet", 2),
    ] {
        let (extraction, started) = (extraction.clone(), std::sync::atomic::AtomicBool::new(false));
        let model = Model::new(move |asked| match started.swap(true, std::sync::atomic::Ordering::SeqCst) {
            _ if asked.is_extraction() => say(&extraction),
            false => detail(),
            true => second_turn.clone(),
        })
        .await;
        let settings = json!({"investigator": merged(&[&settings, &json!({"locale": "de"})])});
        let (report, _) = investigate(&model, settings, json!({"rule": "DiskFull"})).await;
        let findings = text(&report["findings_md"]);
        assert!(text(&report["status_reason"]).contains(reason), "{report}");
        assert!(
            findings.lines().next().unwrap().contains(note) && findings.contains("DiskFull (warning)"),
            "{findings}"
        );
        assert_eq!(
            (&report["root_cause"], &report["confidence"], &report["tool_call_count"]),
            (&json!("Probably the disk."), &json!(0.5), &json!(calls))
        );
        assert!(model.asked().last().unwrap().prompt().contains("Was wir gefunden haben"));
    }
}

#[tokio::test]
async fn a_summarizer_that_hangs_or_rambles_leaves_the_markdown_and_its_first_paragraph() {
    const MARKDOWN: &str = "# Report\n**Symptom:**\nThe **cache** on web-1\nis full.\n\n## Next\nFlush it.";
    for extraction in [say("{}").held(), say("Sure, here you go!"), fail(401)] {
        let model =
            Model::new(move |asked| if asked.is_extraction() { extraction.clone() } else { say(MARKDOWN) }).await;
        let (report, _) =
            investigate(&model, json!({"models": {"summarizer_timeout": "1s"}}), json!({"rule": "Slow"})).await;
        assert_eq!(
            (&report["root_cause"], &report["findings_md"]),
            (&json!("The cache on web-1 is full."), &json!(MARKDOWN))
        );
    }
}

#[tokio::test]
async fn a_dead_provider_leaves_the_computed_report_and_never_shows_the_key() {
    let model =
        Model::new(|_| Say::Error(401, json!({"error": {"message": format!("Incorrect key {KEY}")}}), None)).await;
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&model.config(), &json!({"log": {"format": "json", "level": "trace"}})]).await;
    let report = inquest.investigate(json!({"rule": "Slow"})).await;
    assert_eq!((&report["engine"], model.asked().len()), (&json!("computed"), 1));
    assert!(text(&report["status_reason"]).contains("HTTP 401: Incorrect key [redacted:"));
    let written = until("the log line", async || {
        inquest.process.log().lines().find(|line| line.contains("report written")).map(String::from)
    })
    .await;
    assert_eq!(written.parse::<Value>().unwrap()["span"]["incident_id"], 1);
    assert!(!format!("{report}{}", inquest.process.log()).contains(KEY));
}

#[tokio::test]
async fn an_invented_report_is_marked_and_ends_at_low_confidence() {
    let extraction = json!({
        "root_cause": "ghost-7 ran out of memory.", "confidence": 0.99, "pinpointed_target": {"device_id": "ghost-7"},
        "evidence": [{"step": 2, "quote": "ghost-7 killed by OOM"}, {"step": 3, "quote": "OOM on ghost-7"}],
    });
    let echoes = vec![
        call("expand_topology", json!({"service": "ghost-7 killed by OOM"})),
        call("OOM on ghost-7", json!({})),
        say("ghost-7 did it."),
    ];
    let (report, _) = investigate(&Model::playing(echoes, extraction).await, json!({}), json!({"rule": "Slow"})).await;
    let marks =
        [&report["pinpointed_target"], &report["evidence"][0], &report["evidence"][1]].map(|item| &item["verified"]);
    assert_eq!((marks, &report["confidence"]), ([&json!(false); 3], &json!(0.2)));
    assert_eq!(
        report["confidence_factors"],
        json!([{"name": "base", "effect": 0.3}, {"name": "unverified_evidence", "effect": -0.1}])
    );
}

#[tokio::test]
async fn a_small_models_mistakes_are_answered_with_corrections() {
    let turns = vec![
        say(r#"<think>hm</think><tool_call>{"name": "get_incident_detail", "arguments": {}}</tool_call>"#),
        Say::Calls(vec![
            ("expand_topology".into(), "{\"service\": ".into()),
            ("kubectl".into(), "{}".into()),
            ("get_incident_detail".into(), "{ }".into()),
        ]),
        Say::CutOff(call("expand_topology", json!({"service": "web"})).into()),
        Say::Calls(vec![("expand_topology".into(), r#"{"service": "WEB", "depth": "1"}"#.into()); 3]),
        say("<think>so</think>It is the cart."),
    ];
    let model = Model::playing(turns, json!(null)).await;
    let settings = json!({"investigator": {"max_tool_calls": 8}, "topology": {"edges": [["edge", "web"], ["web", "cart"], ["cart", "db"]]}});
    let (report, results) = investigate(&model, settings, json!({"rule": "Slow"})).await;
    assert_eq!(
        (&report["findings_md"], &report["tool_call_count"], &report["status_reason"]),
        (&json!("It is the cart."), &json!(8), &Value::Null)
    );
    let topology = "Dependencies of web:\nweb → cart\nBlast radius:\nedge → web";
    let starts = [
        "No telemetry",
        "Slow (warning)",
        "Error: bad arguments",
        "Error: unknown tool",
        "Slow (warning)",
        "Not run: your reply",
        topology,
        topology,
        "Not run: the tool budget",
    ];
    assert!(
        results.len() == starts.len() && results.iter().zip(starts).all(|(result, start)| result.starts_with(start)),
        "{results:#?}"
    );
}

#[tokio::test]
async fn parallel_calls_run_side_by_side_and_a_repeat_is_answered_from_the_trail() {
    let (both, count) = (std::sync::Arc::new(tokio::sync::Barrier::new(2)), std::sync::Arc::new(Log::default()));
    let seen = count.clone();
    let range = async move || {
        seen.push(());
        both.wait().await;
        r#"{"data": {"result": []}}"#
    };
    let source =
        serve(axum::Router::new().route("/api/v1/query_range", axum::routing::post(range)).fallback(async || "{}"))
            .await;
    let queries = Say::Calls(["a", "b"].map(|expr| ("query_promql".into(), json!({"expr": expr}).to_string())).into());
    let model = Model::playing(vec![queries.clone(), queries, say("Done.")], json!(null)).await;
    let (_, results) =
        investigate(&model, json!({"sources": {"prometheus": {"url": source}}}), json!({"rule": "Slow"})).await;
    assert!(
        count.count() == 2
            && results.len() == 5
            && results[1..].iter().all(|result| result.starts_with("No series matched")),
        "{results:?}"
    );
}

#[tokio::test]
async fn a_context_overflow_starts_a_smaller_conversation() {
    let overflow: Value = include_str!("../fixtures/llama-server/context-overflow-400.json").parse().unwrap();
    let model = Model::new(move |asked| match asked.prompt().contains("[step 2") {
        _ if asked.turn() > 0 => Say::Error(400, overflow.clone(), None),
        true => say("It fits now."),
        false => detail(),
    })
    .await;
    let (report, _) = investigate(&model, json!({}), json!({"rule": "Slow", "labels": {"a": "x ".repeat(500)}})).await;
    assert_eq!(
        (&report["root_cause"], &report["status_reason"], &report["tool_call_count"]),
        (&json!("It fits now."), &Value::Null, &json!(2))
    );
}

#[tokio::test]
async fn tokens_are_reserved_before_each_call_and_a_spent_budget_gives_computed_reports() {
    let stack = Stack::new().await;
    let model = Model::playing(vec![say("The cache.")], json!({"root_cause": "The cache."})).await;
    let prices = json!({"scripted/worker": {"input": 2, "output": 10, "cached_input": 1}});
    let inquest = stack
        .start("serve", &[&model.config(), &json!({"budget": {"daily_tokens": 4000}, "models": {"prices": prices}})])
        .await;
    let mut reports = Vec::new();
    for rule in ["A", "B", "C", "D", "E"] {
        reports.push(inquest.investigate(json!({"rule": rule})).await);
    }
    let asked = model.asked();
    let used: usize = asked.iter().map(|asked| asked.bytes / 4 + 30).sum();
    assert!(used <= 4000 && asked.iter().all(|asked| asked.body["max_tokens"].as_u64().unwrap() < 4000));
    assert_eq!(inquest.metric("inquest_tokens_today").await, used as f64);
    assert_eq!(
        reports.iter().map(|report| report["usage"]["total_tokens"].as_u64().unwrap()).sum::<u64>(),
        used as u64
    );
    assert_eq!(
        reports[0]["usage"]["cost"].as_f64().unwrap(),
        ((asked[0].bytes / 4 - 100) * 2 + 100 + 300) as f64 / 1e6
    );
    assert_eq!(
        (&reports[0]["engine"], &reports[4]["engine"], &reports[4]["reason"]["code"]),
        (&json!("model"), &json!("computed"), &json!("budget_spent"))
    );
}

#[tokio::test]
async fn a_model_that_loops_stops_at_the_runs_token_cap() {
    let model = Model::playing(vec![detail()], json!(null)).await;
    let (report, _) = investigate(
        &model,
        json!({"budget": {"run_tokens": 5000}, "investigator": {"max_tool_calls": 500}}),
        json!({"rule": "Slow"}),
    )
    .await;
    assert!(
        report["reason"]["code"] == "run_tokens" && report["usage"]["total_tokens"].as_u64().unwrap() <= 5000,
        "{report}"
    );
}

#[tokio::test]
async fn secrets_in_alerts_and_logs_reach_neither_the_model_nor_the_database() {
    let stack = Stack::new().await;
    let (loki, (trap, sprung)) = (Loki::new().await, receiver(0).await);
    loki.log(
        "db",
        f64::from(now() - 60),
        format!("error: postgres://app:hunter2@db/x refused jo@example.org, order ORD-77; fetch {trap}"),
    );
    let redirect = axum::response::Redirect::temporary(&trap);
    let source = serve(axum::Router::new().fallback(async move || redirect)).await;
    let turns = vec![
        call("search_logs", json!({"service": "db", "url": trap})),
        detail(),
        call("query_promql", json!({"expr": trap})),
        say("Done."),
    ];
    let model = Model::playing(turns, json!(null)).await;
    let settings = json!({"redact": {"patterns": ["ORD-\\d+"]}, "sources": {"prometheus": {"url": source}}});
    let mut inquest = stack.start("serve", &[&model.config(), &loki.config(), &settings]).await;
    let mut fired =
        alert(json!({"alertname": "Unit", "api_key": "hunter2", "unit": "postgresql@15-main.service"}), now());
    (fired["annotations"], fired["generatorURL"]) =
        (json!({"summary": "login --password hunter2"}), json!(format!("{trap}/graph?g0.expr=up")));
    inquest.settled(inquest.webhook(vec![fired]).await[0]).await;
    inquest.process.end(Signal::SIGTERM).await;

    let sent: String = model.asked().iter().map(|asked| asked.body.to_string()).collect();
    let files = std::fs::read_dir(&stack.folder)
        .unwrap()
        .flatten()
        .filter(|file| file.file_name().to_string_lossy().starts_with("inquest.db"));
    let stored: String =
        files.map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()).collect();
    for place in [&sent, &stored] {
        assert!(place.contains("postgresql@15-main.service") && place.contains("refused [redacted:"));
        assert!(["hunter2", "jo@example.org", "ORD-77"].iter().all(|secret| !place.contains(secret)));
    }
    assert_eq!(sprung.count(), 0);
}

#[tokio::test]
async fn an_endless_reply_from_a_source_is_cut_off() {
    let endless = async || {
        axum::body::Body::from_stream(futures::stream::iter(
            (0..500).map(|_| Ok::<_, std::io::Error>(vec![b' '; 1 << 20])),
        ))
    };
    let source = serve(axum::Router::new().fallback(endless)).await;
    let model = Model::playing(vec![call("query_promql", json!({"expr": "up"})), say("Done.")], json!(null)).await;
    let stack = Stack::new().await;
    let inquest = stack.start("serve", &[&model.config(), &json!({"sources": {"prometheus": {"url": source}}})]).await;
    let report = inquest.investigate(json!({"rule": "Slow"})).await;
    assert!(inquest.results(&report).await.iter().all(|result| result.contains("larger than 24 MiB")));
    assert!(inquest.process.memory("VmHWM") < 250.0);
}

#[tokio::test]
async fn the_model_is_given_the_runbook_and_what_operators_said_of_earlier_reports() {
    let stack = Stack::new().await;
    stack.write("runbooks/web/high-latency.md", "\u{feff}# Slow pages\r\nLook at the queue first.");
    stack.write("runbooks/all.md", "# Disks\nPrune the logs.\n# Cache eviction\nWarm the cache.");
    let model = Model::playing(
        vec![call("search_runbooks", json!({"query": "cache eviction"})), say("The network.")],
        json!(null),
    )
    .await;
    let inquest = stack.start("serve", &[&model.config(), &json!({"runbooks": {"folder": "runbooks"}})]).await;
    let report = inquest.investigate(json!({"rule": "HighLatency", "device_id": "a"})).await;
    assert_eq!(inquest.results(&report).await[1], "all.md:\n# Cache eviction\nWarm the cache.");
    let (status, _) =
        inquest.post("/v1/alerts/incidents/1/feedback", &json!({"verdict": "wrong", "real_cause": "A cron job"})).await;
    assert_eq!((status, &inquest.report(1).await["feedback"]["verdict"]), (200, &json!("wrong")));

    inquest.investigate(json!({"rule": "HighLatency", "device_id": "b"})).await;
    let prompt = model.asked()[3].prompt().to_owned();
    for expected in [
        "Look at the queue first.",
        "not evidence",
        "The network. (an operator marked this wrong; the real cause: A cron job)",
    ] {
        assert!(prompt.contains(expected), "{prompt}");
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn only_the_listed_tools_of_a_real_mcp_server_are_offered_and_called() {
    let stack = Stack::new().await;
    let (script, port) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp_server.py"), free_port());
    let _http = stack.spawn(stack.command("python3", &format!("{script} {port}")));
    let url = format!("http://127.0.0.1:{port}/mcp");
    wait("the MCP server", async || send(client().get(&url).timeout(Duration::from_secs(1))).await.0 != 0).await;
    for transport in [json!({"command": ["python3", script]}), json!({"url": url})] {
        let database = json!({"database": {"url": format!("sqlite://{}.db", free_port())}});
        let turns = vec![
            call("kube_describe", json!({"pod": "cart-1"})),
            call("kube_delete", json!({"pod": "cart-1"})),
            say("Done."),
        ];
        let model = Model::playing(
            turns,
            json!({"root_cause": "OOM.", "evidence": [{"step": 2, "quote": "was killed for lack of memory"}]}),
        )
        .await;
        let servers = json!({"kube": merged(&[&transport, &json!({"read_only_tools": ["describe"]})]), "gone": {"command": ["no-such-program"], "read_only_tools": ["x"]}});
        let inquest = stack.start("serve", &[&model.config(), &database, &json!({"mcp": servers})]).await;
        let report = inquest.investigate(json!({"rule": "Crash"})).await;
        let results = inquest.results(&report).await;
        assert!(
            results[1].starts_with("cart-1 was killed for lack of memory; DB_PASSWORD=[redacted:")
                && results[2].contains("unknown tool"),
            "{results:?}"
        );
        assert!(
            report["evidence"][0]["verified"] == true && text(&report["unavailable"][0]).starts_with("MCP server gone"),
            "{report}"
        );
        assert!(!model.asked()[0].body["tools"].to_string().contains("delete"));
    }
}

#[tokio::test]
async fn an_answer_that_is_cut_off_says_so_and_does_not_hide_the_whole_report_before_it() {
    let stack = Stack::new().await;
    let is_again = |asked: &Asked| asked.prompt().contains("previous report");
    let model = Model::new(
        move |asked| if is_again(asked) { Say::CutOff(say("It was the").into()) } else { say("The cache.") },
    )
    .await;
    let inquest = stack.start("serve", &[&model.config()]).await;
    inquest.investigate(json!({"rule": "Slow"})).await;
    inquest.retrigger(1).await;
    let report = inquest.settled(1).await;
    assert_eq!(
        (&report["reason"]["code"], &report["previous"]["root_cause"]),
        (&json!("cut_off"), &json!("The cache."))
    );
    assert!(text(&report["findings_md"]).starts_with("> Cut short"));
}
