//! From the webhook to the report.

use std::time::Instant;

use sqlx::AssertSqlSafe;

use crate::{millis_since, percentile, support::*, timed};

pub fn unlimited(slots: usize) -> Value {
    json!({"investigator": {"max_concurrent": slots}, "budget": {"daily_tokens": 4_000_000_000_u32}})
}

/// Three tool calls, an answer and the extraction.
pub async fn instant_model() -> Model {
    let calls = [
        ("get_incident_detail", json!({})),
        ("list_changes", json!({})),
        ("expand_topology", json!({"service": "web"})),
    ];
    Model::playing(
        calls.into_iter().map(|(name, arguments)| call(name, arguments)).chain([say("The cache.")]).collect(),
        json!({"root_cause": "The cache."}),
    )
    .await
}

pub async fn latency() {
    let stack = Stack::new().await;
    let (redis, database, model) =
        (stack.redis().await, stack.postgres().await, Model::playing(vec![say("Done.")], json!(null)).await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let _pod = stack.start("investigator", &[&fleet(&database, &redis), &model.config()]).await;
    let mut answered = Vec::new();
    for n in 0..300 {
        let id = manager.burst(&format!("R{n}-"), 1).await[0];
        answered.push(Instant::now());
        tokio::time::sleep(std::time::Duration::from_millis(40)).await;
        manager.settled(id).await;
    }
    let first_requests = model.asked().into_iter().filter(|asked| !asked.is_extraction());
    let mut waits: Vec<_> =
        first_requests.zip(answered).map(|(asked, answered)| (asked.at - answered).as_secs_f64() * 1e3).collect();

    database.execute("CREATE TABLE floor (n BIGINT)").await;
    let pool = database.pool().await.unwrap();
    let mut connection =
        redis::Client::open(redis.0.url.as_str()).unwrap().get_multiplexed_async_connection().await.unwrap();
    let floor = timed(300, async || {
        sqlx::query("INSERT INTO floor VALUES (1)").execute(&pool).await.unwrap();
        redis::cmd("PING").exec_async(&mut connection).await.unwrap();
    })
    .await;
    let (p50, p99) = (percentile(&mut waits, 0.5), percentile(&mut waits, 0.99));
    println!(
        "webhook answered → first model request: p50 {p50:.1} ms, p99 {p99:.1} ms; one commit and one Redis round trip: {floor:.2} ms; ratio {:.1}",
        p50 / floor
    );
}

pub async fn throughput() {
    let stack = Stack::new().await;
    let (redis, database, model) = (stack.redis().await, stack.postgres().await, instant_model().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let _pod = stack.start("investigator", &[&fleet(&database, &redis), &model.config(), &unlimited(200)]).await;
    let start = Instant::now();
    for round in 0..20 {
        manager.burst(&format!("R{round}-"), 100).await;
        wait("the round", async || {
            manager.count("pending").await == 0 && manager.metric("inquest_fleet_slots_busy").await <= 30.0
        })
        .await;
    }
    manager.until_count("running", 0).await;
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(database.count("incidents WHERE engine = 'model'").await, 2000);
    println!("whole investigations, of five model requests each: {:.0} a second", 2000.0 / seconds);
}

fn group(round: usize) -> Vec<Value> {
    let labels = |n| json!({"alertname": "HighErrorRate", "severity": "critical", "service": format!("service-{n}"), "pod": format!("pod-{round}-{n}")});
    (0..100).map(|n| json!({"labels": labels(n), "annotations": {"summary": "The error ratio is 0.31"}})).collect()
}

pub async fn intake() {
    let stack = Stack::new().await;
    let rate = |millis: f64| 100.0 / millis * 1e3;
    for (name, database) in [("SQLite", stack.sqlite().await), ("PostgreSQL", stack.postgres().await)] {
        let redis = stack.redis().await;
        let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
        let pool = database.pool().await.unwrap();
        // The same table and indexes, filled with the same rows by one prepared statement per group.
        let columns = "id, fingerprint, rule, severity, service, alert, words, starts_at, fired_at, expires_at, requested, requested_at, state";
        let rows: Vec<_> = (0..100).map(|n| format!("($1 - {n}, '{n}' || $2, 'HighErrorRate', 5, 'service-{n}', $3, $2, $4, $4, $4 * 2, 1, $4, 'pending')")).collect();
        let insert = format!("INSERT INTO incidents ({columns}) VALUES {}", rows.join(", "));
        let (mut ours, mut plain) = (Vec::new(), Vec::new());
        for round in 0..200 {
            let body = json!({"alerts": group(round)}).to_string();
            let start = Instant::now();
            assert_eq!(send(manager.request("POST", "/v1/alerts/webhook").body(body)).await.0, 202);
            ours.push(millis_since(start));
            let row = manager.incident(1).await.to_string();
            let query = sqlx::query(AssertSqlSafe(insert.as_str()))
                .bind(-100 * round as i64 - 1)
                .bind(format!("{:x}", rand::random::<u64>()));
            let start = Instant::now();
            query.bind(row).bind(i64::from(now()) * 1000).execute(&pool).await.unwrap();
            plain.push(millis_since(start));
        }
        let (ours, plain) = (rate(percentile(&mut ours, 0.5)), rate(percentile(&mut plain, 0.5)));
        println!("{name}: {ours:.0} alerts a second; plain batched inserts {plain:.0}; ratio {:.2}", ours / plain);
    }
    let (alertmanager, client, mut groups) = (stack.alertmanager(json!([])).await, client(), (0..200).map(group));
    let post = async || {
        assert_eq!(send(client.post(format!("{}/api/v2/alerts", alertmanager.url)).json(&groups.next())).await.0, 200)
    };
    println!("Alertmanager, which keeps them in memory: {:.0} alerts a second", rate(timed(200, post).await));
}

pub async fn concurrent() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.postgres().await);
    let model = Model::playing(
        vec![call("get_incident_detail", json!({})), say("The cache.").held()],
        json!({"root_cause": "The cache."}),
    )
    .await;
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let pod = stack.start("investigator", &[&fleet(&database, &redis), &model.config(), &unlimited(500)]).await;
    let idle = pod.process.memory("VmRSS");
    manager.burst("Slow", 500).await;
    model.until_held(500).await;
    tokio::time::sleep(std::time::Duration::from_secs(16)).await;
    model.release();
    manager.until_count("ready", 500).await;
    let missed = pod.metric("inquest_missed_heartbeats_total").await;
    println!(
        "500 investigations at once: peak {:.0} MiB, idle {idle:.0} MiB, {missed} missed heartbeats",
        pod.process.memory("VmHWM")
    );
}

/// Each way in, on a short and on a long trail.
pub async fn interfaces() {
    for calls in [3, 200] {
        let stack = Stack::new().await;
        let (redis, database, prometheus) =
            (stack.redis().await, stack.postgres().await, stack.prometheus(json!({})).await);
        prometheus.store(&shop(now())).await;
        let queries = (0..calls)
            .map(|n| ("query_promql".into(), json!({"expr": format!("request_latency_seconds + {n}")}).to_string()));
        let model =
            Model::playing(vec![Say::Calls(queries.collect()), say("The cache.\n\n".repeat(calls))], json!(null)).await;
        let settings =
            json!({"sources": {"prometheus": {"url": prometheus.url}}, "investigator": {"max_tool_calls": 300}});
        let inquest = stack.start("serve", &[&fleet(&database, &redis), &model.config(), &settings]).await;
        inquest.investigate(json!({"rule": "Slow", "service": "web"})).await;
        println!("a report of {calls} tool calls, in ms:");
        for path in [
            "/healthz",
            "/metrics",
            "/v1/alerts/incidents",
            &investigation(1),
            &format!("{}/messages", investigation(1)),
            "/alerts/incidents",
            "/alerts/incidents/1",
        ] {
            println!(
                "  GET {path}: {:.2}",
                timed(50, async || inquest.request("GET", path).send().await.unwrap().bytes().await).await
            );
        }
        for (path, body) in [
            ("/v1/changes", json!({"service": "a", "summary": "b"})),
            ("/v1/alerts/incidents/1/feedback", json!({"verdict": "right"})),
        ] {
            println!("  POST {path}: {:.2}", timed(50, async || inquest.post(path, &body).await).await);
        }
        for arguments in [&["--version"][..], &["list"], &["show", "1"], &["retrigger", "1", "--wait"]] {
            println!(
                "  inquest {}: {:.1}",
                arguments.join(" "),
                timed(9, async || stack.cli(&inquest.config, arguments).await).await
            );
        }
        let by_inbox = timed(9, async || {
            let before = inquest.report(1).await["generation"].clone();
            redis.call(&["RPUSH", "inquest:inbox", r#"{"incident_id": 1}"#]).await;
            inquest.report_when(1, |report| report["generation"] != before).await
        });
        println!("  inbox entry → re-triggered: {:.1}", by_inbox.await);
    }
}
