//! Several processes on one Redis, and the faults that they meet.

use crate::support::*;

on_both_databases!(
    #[ignore = "needs servers: tests/run"]
    three_pods_add_up_and_skip_only_what_is_over,
    #[ignore = "needs servers: tests/run"]
    a_run_resumes_from_its_trail_after_a_kill_a_pause_or_a_shutdown,
    #[ignore = "needs servers: tests/run"]
    a_retrigger_at_the_cap_inherits_the_slot_even_when_its_message_is_lost,
    #[ignore = "needs servers: tests/run"]
    alerts_are_investigated_when_redis_is_down_or_loses_everything,
    #[ignore = "needs servers: tests/run"]
    a_backfill_runs_once_beside_pods_with_no_provider,
);

async fn pods(stack: &Stack, count: usize, layers: &[&Value]) -> Vec<Inquest> {
    futures::future::join_all((0..count).map(|_| stack.start("investigator", layers))).await
}

async fn three_pods_add_up_and_skip_only_what_is_over(stack: &Stack, database: Database) {
    let (redis, model) = (stack.redis().await, Model::slow().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let _pods = pods(stack, 3, &[&fleet(&database, &redis), &model.config()]).await;
    let ids = manager.burst("Storm", 40).await;
    model.until_held(15).await;
    manager.until_count("skipped", 25).await;
    model.release();
    for id in ids {
        let report = manager.settled(id).await;
        assert!(
            report["status"] == "ready"
                || report["status_reason"] == "concurrency limit reached (15 workers in flight)",
            "{report}"
        );
    }
    assert_eq!(manager.count("ready").await, 15);
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_fleet_wide_cap_holds_across_pods() {
    let stack = Stack::new().await;
    let (redis, database, model) = (stack.redis().await, stack.postgres().await, Model::slow().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let _pods = pods(
        &stack,
        2,
        &[&fleet(&database, &redis), &model.config(), &json!({"investigator": {"fleet_max_concurrent": 7}})],
    )
    .await;
    manager.burst("Storm", 12).await;
    manager.until_count("skipped", 5).await;
    model.until_held(7).await;
}

async fn a_run_resumes_from_its_trail_after_a_kill_a_pause_or_a_shutdown(stack: &Stack, database: Database) {
    let redis = stack.redis().await;
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    for (signal, crashes) in [(Signal::SIGKILL, 1), (Signal::SIGSTOP, 1), (Signal::SIGTERM, 0)] {
        let model =
            Model::playing(vec![call("get_incident_detail", json!({})), say("The cache.").held()], json!(null)).await;
        let settings = merged(&[
            &fleet(&database, &redis),
            &model.config(),
            &json!({"investigator": {"lease": "3s", "shutdown_grace": "100ms"}}),
        ]);
        let mut first = stack.start("investigator", &[&settings]).await;
        let id = manager.fire(json!({"rule": signal.as_str()})).await;
        model.until_held(1).await;
        let second = stack.start("investigator", &[&settings]).await;
        if signal == Signal::SIGSTOP {
            // On SQLite, a process that is paused in a write would block every other.
            let lock = database
                .pool()
                .await
                .unwrap()
                .begin_with(if database.server.is_some() { "BEGIN" } else { "BEGIN IMMEDIATE" })
                .await
                .unwrap();
            first.process.signal(signal);
            lock.rollback().await.unwrap();
        } else {
            first.process.signal(signal);
        }
        wait("the resumed turn", async || model.asked().len() == 3).await;
        model.release();
        let report = manager.settled(id).await;
        first.process.signal(Signal::SIGCONT);
        first.process.end(Signal::SIGTERM).await;

        assert_eq!(manager.report(id).await, report);
        assert!(text(&report["worker_id"]).contains(&format!("-{}-", second.process.pid())));
        assert_eq!((&report["root_cause"], &report["tool_call_count"]), (&json!("The cache."), &json!(2)));
        assert_eq!(model.asked().iter().map(Asked::turn).collect::<Vec<_>>(), [0, 1, 1, 0]);
        assert_eq!(
            database
                .column::<i64>(&format!("SELECT crashes FROM investigation_reports WHERE incident_id = {id}"))
                .await,
            [crashes]
        );
    }
}

async fn a_retrigger_at_the_cap_inherits_the_slot_even_when_its_message_is_lost(stack: &Stack, database: Database) {
    let (redis, model) = (stack.redis().await, Model::slow().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let cut_off = stack
        .start(
            "manager",
            &[
                &fleet(&database, &redis),
                &json!({"queue": {"redis_url": format!("redis://127.0.0.1:{}", free_port())}}),
            ],
        )
        .await;
    let _pods = pods(
        stack,
        2,
        &[&fleet(&database, &redis), &model.config(), &json!({"investigator": {"max_concurrent": 1, "lease": "5s"}})],
    )
    .await;
    let id = manager.burst("Busy", 2).await[0];
    model.until_held(2).await;
    for (requests, manager) in [(3, &manager), (4, &cut_off)] {
        manager.retrigger(id).await;
        wait("the new run", async || model.asked().len() == requests).await;
        model.until_held(2).await;
    }
    model.release();
    let report = manager.settled(id).await;
    assert_eq!((&report["status"], &report["generation"]), (&json!("ready"), &json!(3)));
}

async fn alerts_are_investigated_when_redis_is_down_or_loses_everything(stack: &Stack, database: Database) {
    let mut redis = stack.redis().await;
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let flushed = manager.fire(json!({"rule": "Flushed"})).await;
    wait("the job", async || redis.run::<u32>(&["HLEN", "inquest:data"]).await == Ok(1)).await;
    redis.call(&["FLUSHALL"]).await;
    let mut pod = stack.start("investigator", &[&fleet(&database, &redis)]).await;
    assert_eq!(manager.settled(flushed).await["status"], "ready");

    redis.0.process.end(Signal::SIGKILL).await;
    assert_eq!(manager.investigate(json!({"rule": "Unpushed"})).await["status"], "ready");
    assert_eq!((pod.status("/readyz").await, &manager.get("/readyz").await["queue"]), (503, &json!(false)));

    redis.start_again().await;
    pod.ready().await;
    redis.call(&["RPUSH", "inquest:inbox", r#"{"incident_id": 1, "locale": "de"}"#]).await;
    let report = manager.report_when(1, |report| report["locale"] == "de" && report["status"] == "ready").await;
    assert!(text(&report["root_cause"]).starts_with("Nicht eindeutig"));
    wait("the janitor", async || redis.run::<Vec<String>>(&["KEYS", "inquest:[dm][ae]t*"]).await == Ok(Vec::new()))
        .await;
}

async fn a_backfill_runs_once_beside_pods_with_no_provider(stack: &Stack, database: Database) {
    let redis = stack.redis().await;
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let _old = pods(stack, 1, &[&fleet(&database, &redis)]).await;
    manager.burst("Early", 100).await;
    wait("the old pod", async || database.count("incidents WHERE requested > settled").await == 0).await;

    let model = Model::playing(vec![say("The cache.")], json!(null)).await;
    let _new = pods(stack, 3, &[&fleet(&database, &redis), &model.config()]).await;
    wait("100 model reports", async || database.count("incidents WHERE engine = 'model'").await == 100).await;
    assert_eq!((model.asked().len(), database.count("investigation_reports WHERE generation > 1").await), (200, 100));
    for n in 0..8 {
        let id = manager.fire(json!({"rule": format!("Late{n}")})).await;
        manager.report_when(id, |report| report["engine"] == "model").await;
    }
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn garbage_in_redis_is_set_aside_with_its_reason() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.sqlite().await);
    let inquest = stack.start("serve", &[&fleet(&database, &redis)]).await;
    let (id, orphan) = ("01ARZ3NDEKTSV4RRFFQ69G5FAV", "01ARZ3NDEKTSV4RRFFQ69G5FAW");
    redis.call(&["HSET", "inquest:data", id, "not json"]).await;
    redis
        .call(&["HSET", &format!("inquest:meta:{id}"), "attempts", "0", "max_attempts", "25", "status", "Pending"])
        .await;
    let garbage: [(&[&str], &str); 8] = [
        (&["RPUSH", "inquest:inbox", "{nope"], "key must be a string"),
        (&["RPUSH", "inquest:inbox", r#"{"incident_id": "99"}"#], "there is no incident 99"),
        (&["RPUSH", "inquest:inbox", r#"{"incident": 1}"#], "unknown field `incident`"),
        (&["SET", "inquest:inbox", "x"], "is a string, not a list"),
        (&["RPUSH", "inquest:active", id], "expected"),
        (&["RPUSH", "inquest:active", "007"], "is not a job id"),
        (&["ZADD", "inquest:scheduled", "1", orphan], "has no data"),
        (&["SET", "inquest:active", "x"], "is a string, not a list"),
    ];
    for (count, (words, reason)) in (1..).zip(garbage) {
        redis.call(words).await;
        let entries = until(reason, async || {
            redis
                .run::<Vec<String>>(&["LRANGE", "inquest:rejected", "0", "-1"])
                .await
                .ok()
                .filter(|all| all.len() == count)
        })
        .await;
        assert!(entries[count - 1].contains(reason), "{entries:?}");
    }
    for source in ["inbox", "queue"] {
        wait("the count", async || {
            inquest.metric(&format!("inquest_rejected_entries_total{{source=\"{source}\"}}")).await == 4.0
        })
        .await;
    }
    assert_eq!(inquest.investigate(json!({"rule": "After"})).await["status"], "ready");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn pods_ride_out_a_database_restart_and_the_inbox_keeps_its_entry_meanwhile() {
    let stack = Stack::new().await;
    let (redis, mut database, model) = (stack.redis().await, stack.postgres().await, Model::slow().await);
    let mut inquest = stack.start("serve", &[&fleet(&database, &redis), &model.config()]).await;
    let ids = inquest.burst("Running", 2).await;
    model.until_held(2).await;
    database.stop().await;
    model.release();
    redis.call(&["RPUSH", "inquest:inbox", r#"{"incident_id": 1}"#]).await;
    let (status, error) = inquest.post("/v1/alerts", &json!({"rule": "Refused"})).await;
    assert_eq!(
        (status, &error["code"], inquest.status("/readyz").await, inquest.status("/healthz").await),
        (503, &json!("unavailable"), 503, 200)
    );
    assert_eq!(redis.run(&["LLEN", "inquest:inbox"]).await, Ok(1));

    database.start_again().await;
    inquest.ready().await;
    inquest.report_when(ids[0], |report| report["status"] == "ready" && report["generation"] == 2).await;
    assert_eq!(inquest.settled(ids[1]).await["root_cause"], "It was the cache.");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_process_on_another_database_refuses_the_queue() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.sqlite().await);
    let _manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let stray = json!({"database": {"url": "sqlite://other.db"}, "investigator": {"listen": format!("127.0.0.1:{}", free_port())}});
    let (code, output) =
        stack.cli(&stack.config(&merged(&[&fleet(&database, &redis), &stray])), &["investigator"]).await;
    assert!(code == 1 && output.contains("belongs to another database"), "{output}");
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn redis_postgresql_and_a_source_work_over_tls_with_a_private_ca() {
    let stack = Stack::new().await;
    let new_key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for arguments in [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        assert!(stack.command("openssl", &format!("{new_key} {arguments}")).output().unwrap().status.success());
    }
    stack.give_to_postgres("key.pem", 0o600);
    let database = stack.postgres_with("--ssl=on --ssl_cert_file=../cert.pem --ssl_key_file=../key.pem").await;
    let (tls, https) = (free_port(), free_port());
    let _redis = stack
        .redis_with(&format!("--tls-port {tls} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"))
        .await;
    stack.write("web.yml", "tls_server_config: {cert_file: cert.pem, key_file: key.pem}");
    stack.write("empty.yml", "");
    let prometheus = stack.spawn(stack.command("prometheus", &format!("--config.file=empty.yml --storage.tsdb.path=data --web.config.file=web.yml --web.listen-address=127.0.0.1:{https}")));
    wait("Prometheus", async || prometheus.log().contains("Server is ready")).await;
    let settings = json!({
        "database": {"url": format!("{}?sslmode=verify-full&sslrootcert=ca.pem", database.url)},
        "queue": {"redis_url": format!("rediss://127.0.0.1:{tls}"), "ca_file": "ca.pem"},
        "sources": {"prometheus": {"url": format!("https://127.0.0.1:{https}"), "ca_file": "ca.pem"}},
    });
    let (manager, _pod) = (stack.start("manager", &[&settings]).await, stack.start("investigator", &[&settings]).await);
    let report = manager.investigate(json!({"rule": "Secure"})).await;
    assert!(text(&report["unavailable"][0]).starts_with("prometheus: it holds no series"), "{report}");

    let untrusting =
        stack.config(&json!({"sources": {"prometheus": {"url": settings["sources"]["prometheus"]["url"]}}}));
    assert!(stack.cli(&untrusting, &["doctor"]).await.1.contains("name its CA in ca_file"));
}
