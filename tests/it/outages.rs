//! Outages pass: of the database, of Redis, of a source, of a provider and of a channel.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::support::*;

on_both_databases!(
    a_run_that_fails_leaves_the_better_report_in_place,
    a_firing_incident_gets_its_model_report_when_the_provider_is_back
);

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn a_proxy_that_stops_forwarding_is_left_within_half_a_minute() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.postgres().await);
    let relays = [Relay::to(&database.url).await, Relay::to(&redis.0.url).await];
    let settings = json!({"database": {"url": relays[0].url}, "queue": {"redis_url": relays[1].url}});
    let (manager, pod) = (stack.start("manager", &[&settings]).await, stack.start("investigator", &[&settings]).await);
    futures::future::join_all((0..20).map(|n| manager.investigate(json!({"rule": format!("Before{n}")})))).await;

    relays.iter().for_each(Relay::fail_over);
    redis.call(&["RPUSH", "inquest:inbox", r#"{"incident_id": 1}"#]).await;
    until_within(Duration::from_secs(30), "the recovery", async || {
        let has_recovered = manager.post("/v1/alerts", &json!({"rule": "After"})).await.0 == 202
            && send(manager.request("GET", "/readyz")).await.1["queue"] == true
            && pod.status("/readyz").await == 200
            && database.count("incidents WHERE state = 'ready' AND (rule = 'After' OR settled = 2)").await == 2;
        has_recovered.then_some(())
    })
    .await;
    assert!(pod.process.log().contains("WARN can't"), "{}", pod.process.log());
}

#[tokio::test]
async fn readiness_tells_of_a_disk_that_takes_no_more() {
    let stack = Stack::new().await;
    let port = free_port();
    let config = stack.config(&json!({"server": {"listen": format!("127.0.0.1:{port}")}, "log": {"level": "error"}}));
    // A limit on the size of files fails writes as a full disk does, and needs no privilege.
    let mut command = stack.command("sh", "-c");
    command.arg(format!("trap '' XFSZ; exec {BINARY} serve --config {config}"));
    let process = stack.spawn(command);
    let readiness = async || send(client().get(format!("http://127.0.0.1:{port}/readyz"))).await;
    let limit = |bytes: &str| {
        assert!(
            stack.command("prlimit", &format!("--pid {} --fsize={bytes}:", process.pid())).status().unwrap().success()
        );
    };
    wait("the start", async || readiness().await.0 == 200).await;
    limit("4096");
    let (status, body) = readiness().await;
    assert!(status == 503 && body["database"] == false && text(&body["problem"]).contains("disk"), "{body}");
    limit("unlimited");
    wait("room on the disk", async || readiness().await.0 == 200).await;
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn readiness_tells_of_a_database_that_only_reads() {
    let stack = Stack::new().await;
    let database = stack.postgres().await;
    let inquest = stack.start("serve", &[&json!({"database": {"url": database.url}})]).await;
    database.execute("ALTER SYSTEM SET default_transaction_read_only = on").await;
    database.execute("SELECT pg_reload_conf()").await;
    let readiness = async || send(inquest.request("GET", "/readyz")).await;
    let (_, body) = until("a 503", async || Some(readiness().await).filter(|(status, _)| *status == 503)).await;
    assert!(text(&body["problem"]).contains("read-only"), "{body}");
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_for_as_long_as_the_run_may_last() {
    let (stack, count) = (Stack::new().await, AtomicUsize::new(0));
    let gemini =
        json!([{"error": {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"}]}}]);
    let model = Model::new(move |_| match count.fetch_add(1, SeqCst) {
        0 => Say::Error(429, gemini.clone(), None),
        1..5 => fail(429),
        _ => say("The cache."),
    })
    .await;
    let report = stack.start("serve", &[&model.config()]).await.investigate(json!({"rule": "Slow"})).await;
    assert_eq!((&report["root_cause"], &report["generation"]), (&json!("The cache."), &json!(1)));
    assert!(model.asked()[1].at - model.asked()[0].at >= Duration::from_secs(2));
}

/// A model that is out of credit while the flag is set.
async fn model_with_outage(is_down: bool) -> (Model, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(is_down));
    let flag = is_down.clone();
    let no_credit = Say::Error(429, json!({"error": {"type": "insufficient_quota"}}), None);
    (Model::new(move |_| if flag.load(SeqCst) { no_credit.clone() } else { say("The cache.") }).await, is_down)
}

async fn a_firing_incident_gets_its_model_report_when_the_provider_is_back(stack: &Stack, database: Database) {
    let (model, is_down) = model_with_outage(true).await;
    let inquest = stack.start("serve", &[&model.config(), &json!({"database": {"url": database.url}})]).await;
    for rule in ["Over", "Firing"] {
        assert_eq!(inquest.investigate(json!({"rule": rule})).await["engine"], "computed");
    }
    inquest.fire(json!({"rule": "Over", "status": "resolved"})).await;
    wait("a probe that fails", async || model.asked().len() > 2).await;
    is_down.store(false, SeqCst);
    let report = inquest.report_when(2, |report| report["engine"] == "model").await;
    assert_eq!((&report["generation"], &inquest.report(1).await["generation"]), (&json!(2), &json!(1)));
}

async fn a_run_that_fails_leaves_the_better_report_in_place(stack: &Stack, database: Database) {
    let ((model, is_down), (url, received)) = (model_with_outage(false).await, receiver(0).await);
    let settings = json!({"database": {"url": database.url}, "notify": [{"kind": "webhook", "url": url}]});
    let inquest = stack.start("serve", &[&model.config(), &settings]).await;
    inquest.investigate(json!({"rule": "Slow"})).await;
    is_down.store(true, SeqCst);
    inquest.retrigger(1).await;
    let report = inquest.settled(1).await;
    assert_eq!(
        [&report["root_cause"], &report["engine"], &report["kept_from"], &report["reason"]["code"]],
        [&json!("The cache."), &json!("model"), &json!(1), &json!("provider")]
    );
    assert_eq!(inquest.incident(1).await["root_cause"], "The cache.");
    let shown = stack.cli(&inquest.config, &["show", "1"]).await.1;
    assert!(shown.contains("The cache.") && shown.contains("the report before it stays"), "{shown}");
    let (_, event) = until("both deliveries", async || received.all().get(1).cloned()).await;
    assert_eq!(event.parse::<Value>().unwrap()["report"]["root_cause"], "The cache.");
}
