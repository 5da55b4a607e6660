//! Scenes: `investigate`, `export`, `replay`, `eval` and verdicts.

use crate::support::*;

async fn json_of(stack: &Stack, config: &str, arguments: &[&str]) -> Value {
    let (code, output) = stack.cli(config, &[arguments, &["--json"]].concat()).await;
    assert_eq!(code, 0, "{output}");
    output.lines().next().unwrap().parse().unwrap()
}

async fn a_replay_gives_the_live_suspects_with_the_sources_gone(stack: &Stack, database: Database) {
    let (prometheus, loki, end) = (stack.prometheus(json!({})).await, Loki::new().await, now());
    prometheus.store(&shop(end)).await;
    (0..60).for_each(|n| loki.log("db", f64::from(end - n * 3), "ERROR slow query, password=hunter2"));
    let settings = json!({"database": {"url": database.url}, "sources": {"prometheus": {"url": prometheus.url}}});
    let inquest = stack.start("serve", &[&settings, &loki.config()]).await;
    let ids = inquest
        .webhook((0..20).map(|n| alert(json!({"alertname": format!("Slow{n}"), "service": "web"}), end)).collect())
        .await;
    wait("every scene, also the skipped", async || database.count("scenes").await == 20).await;
    assert_eq!(database.count("readings").await, 2);
    drop(prometheus);

    for id in [ids[0], ids[19]] {
        let live =
            inquest.report_when(id, |report| report["suspects"][0].is_object() && report["status"] != "running").await;
        assert_eq!(
            stack.cli(&inquest.config, &["export", &id.to_string(), "--output", "a.scene"]).await,
            (0, String::new())
        );
        for name in [id.to_string(), "a.scene".into()] {
            let replayed = json_of(stack, &inquest.config, &["replay", &name]).await;
            assert_eq!(
                (&replayed["suspects"], text(&replayed["pinpointed_target"]["service"])),
                (&live["suspects"], "db")
            );
        }
    }
    let unpacked =
        String::from_utf8(zstd::decode_all(std::fs::File::open(stack.path("a.scene")).unwrap()).unwrap()).unwrap();
    assert!(unpacked.contains("slow query") && !unpacked.contains("hunter2"));
}

async fn a_verdict_belongs_to_one_generation_and_keeps_its_scene(stack: &Stack, database: Database) {
    let prometheus = stack.prometheus(json!({})).await;
    prometheus.store(&shop(now())).await;
    let settings = json!({"database": {"url": database.url}, "sources": {"prometheus": {"url": prometheus.url}}});
    let inquest = stack.start("serve", &[&settings]).await;
    let judge =
        async |id: i64, verdict: Value| inquest.post(&format!("/v1/alerts/incidents/{id}/feedback"), &verdict).await;
    for rule in ["Slow", "Slower"] {
        inquest.investigate(json!({"rule": rule, "service": "web"})).await;
    }
    assert_eq!(judge(1, json!({"verdict": "right"})).await.0, 200);
    assert_eq!(
        judge(1, json!({"verdict": "wrong", "real_target": "cart"})).await.1["real_target"],
        json!({"service": "cart"})
    );
    inquest.retrigger(1).await;
    assert_eq!(inquest.settled(1).await["feedback"], Value::Null);
    assert_eq!(judge(1, json!({"verdict": "right"})).await.1["generation"], 2);
    assert_eq!(judge(1, json!({"verdict": "right", "generation": 3})).await.0, 409);
    assert_eq!(inquest.get(&format!("{}?generation=1", investigation(1))).await["feedback"]["verdict"], "wrong");
    assert_eq!(items(&inquest.get("/v1/alerts/incidents/1/feedback").await).len(), 3);
    for verdict in ["right", "wrong"] {
        assert_eq!(inquest.metric(&format!("inquest_verdicts{{verdict=\"{verdict}\"}}")).await, 1.0);
    }

    assert_eq!(judge(1, json!({"verdict": "right", "real_target": "cart"})).await.0, 400);
    let never = json!({"database": {"url": "sqlite://never.db", "scene_retention": "0s"}});
    let forgetful = stack.start("serve", &[&settings, &never]).await;
    forgetful.investigate(json!({"rule": "Slow", "service": "web"})).await;
    assert!(stack.cli(&forgetful.config, &["replay", "1"]).await.1.contains("has no scene"));

    for table in ["scenes", "readings"] {
        database.execute(&format!("UPDATE {table} SET stored_at = stored_at - 2700000000")).await;
    }
    drop(inquest);
    let inquest = stack.start("serve", &[&settings]).await;
    wait("the scene that nobody judged to go", async || database.count("scenes").await == 2).await;
    let (code, output) = stack.cli(&inquest.config, &["replay", "2"]).await;
    assert!(code == 1 && output.contains("database.scene_retention"), "{output}");
    let (_, output) = stack.cli(&inquest.config, &["eval"]).await;
    assert!(
        output.contains("names db; it was cart") && output.contains("right 1 (50%), wrong 1 (50%), silent 0"),
        "{output}"
    );
}

on_both_databases!(
    #[ignore = "needs servers: tests/run"]
    a_replay_gives_the_live_suspects_with_the_sources_gone,
    #[ignore = "needs servers: tests/run"]
    a_verdict_belongs_to_one_generation_and_keeps_its_scene,
);

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn investigate_needs_only_an_address_and_names_a_time_without_data() {
    let stack = Stack::new().await;
    let rule = json!({"alert": "Slow", "expr": r#"request_latency_seconds{service="web"} > 1"#});
    let rules = stack.write("rules.yml", json!({"groups": [{"name": "a", "rules": [rule]}]}).to_string());
    let (prometheus, then) = (stack.prometheus(json!({"rule_files": [rules]})).await, now() - 7200);
    let firing = series("ALERTS", "alertname=Slow alertstate=firing service=web", then, 15, |back| {
        if back <= 60 { 1.0 } else { f64::NAN }
    });
    prometheus.store(&[shop(then), vec![firing]].concat()).await;
    let (config, address) = (stack.write("none.toml", ""), ["investigate", "--prometheus", &prometheus.url]);
    let with = |more: &[&'static str]| [&address[..], more].concat();

    let (code, output) = stack.cli(&config, &with(&["--service", "cart", "--at", "2h ago"])).await;
    assert!(
        code == 0 && output.contains("db is the likeliest cause: CPU") && output.contains("prometheus: 11 series"),
        "{output}"
    );
    let listed = json_of(&stack, &config, &with(&["--at", "2h ago", "--export", "a.scene"])).await;
    assert_eq!((text(&listed["pinpointed_target"]["service"]), &listed["firing"]["threshold"]), ("db", &json!(1.0)));
    assert_eq!(json_of(&stack, &config, &["replay", "a.scene"]).await["suspects"], listed["suspects"]);

    let too_old = json_of(&stack, &config, &with(&["--service", "cart", "--at", "40 days ago"])).await;
    assert!(
        text(&too_old["unavailable"][0]).contains("retention") && !text(&too_old["root_cause"]).contains("stands out"),
        "{too_old}"
    );
    let (code, output) = stack.cli(&config, &with(&["--at", "1h ago"])).await;
    assert!(code == 1 && output.contains("--service"), "{output}");

    let model = Model::playing(vec![call("list_metrics", json!({})), say("It is db.")], json!(null)).await;
    let asked = json_of(&stack, &stack.config(&model.config()), &with(&["--service", "cart", "--at", "2h ago"])).await;
    assert_eq!(
        (text(&asked["engine"]), &asked["tool_call_count"], text(&asked["suspects"][0]["target"]["service"])),
        ("model", &json!(2), "db")
    );
    assert!(!stack.path("inquest.db").exists());
}

#[tokio::test]
async fn a_wrong_tenant_is_a_named_gap() {
    let (stack, loki) = (Stack::new().await, Loki::new().await);
    loki.log("web", now().into(), "hello");
    let config =
        stack.config(&merged(&[&loki.config(), &json!({"sources": {"loki": {"headers": {"X-Scope-OrgID": "prdo"}}}})]));
    let report = json_of(&stack, &config, &["investigate", "--service", "web"]).await;
    assert!(
        text(&report["unavailable"][0]).contains("tenant") && !text(&report["root_cause"]).contains("stands out"),
        "{report}"
    );
}

#[tokio::test]
#[ignore = "needs servers: tests/run"]
async fn doctor_prints_the_map_and_a_misspelt_edge() {
    let stack = Stack::new().await;
    let prometheus = stack.prometheus(json!({})).await;
    prometheus.store(&[shop(now()), vec![series("up", "job=mailer", now(), 15, |_| 1.0)]].concat()).await;
    let settings =
        json!({"sources": {"prometheus": {"url": prometheus.url}}, "topology": {"edges": [["web", "serach"]]}});
    let (_, output) = stack.cli(&stack.config(&settings), &["doctor"]).await;
    for part in [
        "cart → db",
        "no known call (1): mailer",
        "serach (did you mean search?)",
        "What would help most: mend the names",
    ] {
        assert!(output.contains(part), "{part}: {output}");
    }
}
